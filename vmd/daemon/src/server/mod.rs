//! `vmd serve`: starts the parts of the daemon, and reloads or ends on a signal.

mod connection;
mod http_port;
mod listen;
mod tls;

use std::collections::HashSet;
use std::fs::File;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tracing::{error, info, warn};
use vmd_tools::client::{Address, default_state_dir, socket_path};

use self::connection::{Protocol, Server};
pub use self::http_port::{HttpPort, host_name};
use self::listen::Listener;
use self::tls::Tls;
use crate::access::Gate;
use crate::api;
use crate::config::{Config, Fixed, Flags};
use crate::monitor::{Vms, history};
use crate::service::Account;
use crate::store::{StateDir, lock};
use crate::supervisor::{self, Supervisor};

const KEEPER_CHECK: Duration = Duration::from_secs(1);

pub fn serve(flags: &Flags) -> Result<()> {
    // Whatever becomes of standard error, the daemon goes on.
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false).init();
    let config = Config::load(flags)?;
    let state = StateDir::open(&config.fixed.state_dir.clone().map_or_else(default_state_dir, Ok)?)?;
    let _lock = claim(&state)?;
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;

    // Few workers keep the footprint the same on a host with many cores.
    let workers = thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?;
    let outcome = runtime.block_on(run(flags, config, state));
    // An attach to a stuck VM must not hold up the exit, and nothing needs saving.
    runtime.shutdown_timeout(Duration::from_secs(2));
    outcome
}

/// A daemon that was killed a moment ago may not have let go yet, so this tries for a second.
fn claim(state: &StateDir) -> Result<File> {
    for _ in 0..50 {
        let lock = lock::try_acquire(&state.daemon_lock());
        if let Some(lock) = lock.with_context(|| format!("cannot lock {}", state.daemon_lock().display()))? {
            return Ok(lock);
        }
        thread::sleep(Duration::from_millis(20));
    }
    bail!("another daemon is already using {}", state.path().display())
}

async fn run(flags: &Flags, config: Config, state: StateDir) -> Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

    let fixed = config.fixed.clone();
    let listeners = listen(&fixed, &state).await?;
    let is_remote = fixed.listen.iter().any(|address| matches!(address, Address::Tcp { .. }));
    if is_remote && config.settings.service_user.is_none() && Account::current().uid == 0 {
        warn!("no service user is set, so services that are started with an admin token run as root");
    }
    let supervisor = Arc::new(Supervisor::new(state, config.settings.clone())?);
    apply(&supervisor, config);
    let vms = Arc::new(Vms::new(supervisor.clone()));
    let http = listeners.iter().find(|(_, protocol)| *protocol == Protocol::Http);
    let (http_port, mut opened) = HttpPort::new(match (http, &fixed.http) {
        (Some((listener, _)), Some(Address::Tcp { host, .. })) => http_port::describe(listener, host),
        _ => None,
    });
    let routes = api::routes(&supervisor, &vms, Arc::new(http_port), &fixed).await?;
    let gate = Gate::new(supervisor.clone(), routes, fixed.socket_group.is_some());
    let server = Arc::new(Server::new(gate, supervisor.clone(), vms.clone()));

    let watched = supervisor.clone();
    thread::Builder::new().name("keepers".into()).spawn(move || watch_keepers(&watched))?;
    let recorded = supervisor.state.clone();
    thread::Builder::new().name("history".into()).spawn(move || history::record(&recorded, &vms))?;
    let accept = |(listener, protocol): (Listener, Protocol)| {
        info!("{} on {listener}", if protocol == Protocol::Grpc { "listening" } else { "serving metrics" });
        tokio::spawn(server.clone().accept(listener, protocol));
    };
    listeners.into_iter().for_each(accept);
    if let Err(error) = sd_notify::notify(false, &[NotifyState::Ready]) {
        warn!("cannot tell systemd that the daemon is ready: {error}");
    }

    loop {
        tokio::select! {
            Some(listener) = opened.recv() => accept((listener, Protocol::Http)),
            _ = hangup.recv() => reload(flags, &fixed, &supervisor),
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    info!("the daemon is ending; its VMs keep running");
    Ok(())
}

/// Binds the Unix sockets last, since scripts take one's appearance to mean that everything is ready.
async fn listen(fixed: &Fixed, state: &StateDir) -> Result<Vec<(Listener, Protocol)>> {
    let grpc = fixed.listen.iter().map(|address| (address, Protocol::Grpc));
    let (mut sockets, mut ports) = (Vec::new(), Vec::new());
    for (address, protocol) in grpc.chain(fixed.http.iter().map(|address| (address, Protocol::Http))) {
        match address {
            Address::Unix(path) => sockets.push(path.clone()),
            Address::Tcp { host, .. } => ports.push((host.as_str(), listen::resolve(address).await?, protocol)),
        }
    }
    if sockets.is_empty() {
        sockets.push(socket_path(state.path()));
    }
    let is_plain = |address: &std::net::SocketAddr, protocol| protocol == Protocol::Http && address.ip().is_loopback();
    let secured: Vec<_> = ports
        .iter()
        .filter(|(_, at, protocol)| !is_plain(at, *protocol))
        .map(|&(host, at, _)| (host, at.ip()))
        .collect();
    let tls = match &fixed.tls {
        Some((chain, key)) => Some(Arc::new(Tls::from_files(chain, key)?)),
        None if secured.is_empty() => None,
        None => Some(Arc::new(Tls::own(state, &secured).context("cannot make a certificate")?)),
    };
    let mut listeners = Vec::new();
    for (_, address, protocol) in ports {
        listeners.push((Listener::tcp(address, tls.clone().filter(|_| !is_plain(&address, protocol)))?, protocol));
    }
    for path in sockets {
        listeners.push((Listener::unix(&path, fixed.socket_group)?, Protocol::Grpc));
    }
    Ok(listeners)
}

fn apply(supervisor: &Supervisor, config: Config) {
    supervisor.set_settings(config.settings);
    for failure in config.services.iter().flat_map(|declared| supervisor.declare(declared)) {
        error!("{failure}");
    }
}

fn reload(flags: &Flags, running: &Fixed, supervisor: &Supervisor) {
    let Some(file) = &flags.config else { return info!("there is no configuration file to reload") };
    match Config::load(flags) {
        Err(mistake) => error!("{mistake:#}; nothing was changed"),
        Ok(config) => {
            if config.fixed != *running {
                warn!("new addresses, paths, socket group and spool limits wait until the daemon restarts");
            }
            apply(supervisor, config);
            info!("reloaded {}", file.display());
        }
    }
}

/// Replaces keepers that a reboot or a signal has taken. Each problem is logged when it first appears.
fn watch_keepers(supervisor: &Supervisor) -> ! {
    let mut known = HashSet::new();
    loop {
        let check = |name: &String| match supervisor.get(name, None) {
            Ok(service) if service.lacks_keeper() => supervisor.revive(name).err(),
            Ok(_) | Err(supervisor::Error::NotFound(_)) => None,
            Err(unreadable) => Some(unreadable),
        };
        let problems: HashSet<String> =
            supervisor.names().iter().filter_map(check).map(|problem| problem.to_string()).collect();
        problems.difference(&known).for_each(|problem| error!("{problem}"));
        known = problems;
        thread::sleep(KEEPER_CHECK);
    }
}
