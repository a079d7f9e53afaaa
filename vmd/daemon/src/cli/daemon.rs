//! Reaching a daemon, and starting a local one.

use std::env;
use std::fs::{self, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use vmd_proto::v1::services_client::ServicesClient;
use vmd_tools::client::{Address, Connection, connect_default, default_state_dir};

use crate::process;
use crate::store::{StateDir, lock};

const START_PATIENCE: Duration = Duration::from_secs(20);
const START_POLL: Duration = Duration::from_millis(10);

pub type Client = ServicesClient<Connection>;

fn client(connection: Connection) -> Client {
    // A list of services holds all their command lines.
    ServicesClient::new(connection).max_decoding_message_size(usize::MAX)
}

/// Whether the daemon shares our file system.
pub fn is_local() -> Result<bool> {
    Ok(!matches!(Address::from_env()?, Some(Address::Tcp { .. })))
}

pub async fn connect() -> Result<Client> {
    match connect_default(None).await? {
        Some(connection) => Ok(client(connection)),
        None => bail!("no daemon is running at {}; `vmd serve` or `vmd start` starts one", Address::local()?),
    }
}

pub async fn connect_or_start() -> Result<Client> {
    reach_or_start().await.map(client)
}

pub async fn reach_or_start() -> Result<Connection> {
    if let Some(connection) = connect_default(None).await? {
        return Ok(connection);
    }
    let state = StateDir::open(&default_state_dir()?)?;
    let log = OpenOptions::new().append(true).create(true).mode(0o600).open(state.daemon_log())?;
    let mut command = Command::new(env::current_exe()?);
    command.args(["serve", "--state-dir"]).arg(state.path()).current_dir("/");
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    // SAFETY: `detach` makes two system calls, and neither allocates nor locks.
    let mut daemon = unsafe { command.pre_exec(process::detach) }.spawn().context("cannot start a daemon")?;
    let began = Instant::now();
    loop {
        if let Some(connection) = connect_default(None).await? {
            return Ok(connection);
        }
        // If ours lost a race against another, that one will do.
        let is_coming = daemon.try_wait()?.is_none() || lock::is_held(&state.daemon_lock());
        if !is_coming {
            let log = fs::read(state.daemon_log())?;
            let log = String::from_utf8_lossy(&log);
            bail!("cannot start a daemon: {}", log.lines().last().unwrap_or_default().trim_start_matches("vmd: "));
        }
        ensure!(
            began.elapsed() < START_PATIENCE,
            "a daemon uses {} but does not answer at {}; if it listens elsewhere, set VMD_ADDR",
            state.path().display(),
            Address::local()?
        );
        tokio::time::sleep(START_POLL).await;
    }
}
