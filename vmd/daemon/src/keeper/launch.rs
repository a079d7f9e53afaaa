//! Turns a service's description into a running VM.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{CString, OsString};
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};

use anyhow::{Context, Result, anyhow, bail};
use nix::libc;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::SigSet;
use nix::unistd::{self, ForkResult, Gid, Uid, User};

use super::{Orders, cgroup};
use crate::process::Process;
use crate::service::{Account, Engine, Phase, Spec, Status};
use crate::store::{Moment, ServiceDir, document};

const BUILTIN_JDK: &str = "17";
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Returns the status that the new VM's process wrote. The calling process must have one thread.
pub fn launch(orders: &Orders, spec: &Spec, before: &Status) -> Result<Status> {
    let dir = orders.state.service(&orders.name);
    let (mut complaints, mut complaint) = io::pipe()?;
    // SAFETY: a keeper has one thread, so the child may do whatever the parent could.
    if let ForkResult::Child = unsafe { unistd::fork() }.context("cannot create a process")? {
        let Err(error) = become_vm(orders, &dir, spec, before);
        let told = write!(complaint, "{error:#}");
        process::exit(if told.is_ok() { 126 } else { 127 });
    }
    drop(complaint);
    // A successful exec closes the pipe with nothing in it.
    let mut reason = String::new();
    complaints.read_to_string(&mut reason)?;
    if !reason.is_empty() {
        bail!(reason);
    }
    let status = document::read::<Status>(&dir.status())?;
    status.filter(|status| status.starts > before.starts).context("the VM's process was killed as it was set up")
}

fn become_vm(orders: &Orders, dir: &ServiceDir, spec: &Spec, before: &Status) -> Result<std::convert::Infallible> {
    unistd::setsid()?;
    let status = Status {
        phase: Phase::Starting,
        vm: Some(Process::find(process::id()).context("/proc is not mounted")?),
        start_time_ms: Some(Moment::now()),
        starts: before.starts + 1,
        launch_error: None,
        ..before.clone()
    };
    document::write(&dir.status(), &status)?;

    // Being a reader itself, the VM gets no SIGPIPE if its keeper is killed, and the pipe keeps its contents.
    let output = OpenOptions::new().read(true).write(true).open(dir.output())?;
    cgroup::join(orders, &spec.limits)?;
    for (resource, limit, what) in [
        (Resource::RLIMIT_NOFILE, spec.limits.open_files, "open files"),
        (Resource::RLIMIT_CORE, spec.limits.core_bytes, "core size"),
    ] {
        if let Some(limit) = limit {
            setrlimit(resource, limit, limit).with_context(|| format!("cannot limit {what} to {limit}"))?;
        }
    }
    let user = spec.account.entry();
    if spec.account.uid != Account::current().uid {
        for own in [dir.dumps(), dir.work()] {
            chown(own, Some(spec.account.uid), Some(spec.account.gid))?;
        }
        assume(spec.account, user.as_ref()).with_context(|| format!("cannot become {}", spec.account.name()))?;
    }

    // From here on every path is followed with the service's rights alone.
    let work = spec.dir.clone().unwrap_or_else(|| dir.work());
    env::set_current_dir(&work)
        .with_context(|| format!("{} cannot enter the directory {}", spec.account.name(), work.display()))?;
    let environment = environment(spec, user.as_ref());
    let (program, advice) = match (spec.engine, environment.get("JAVA_HOME")) {
        (Engine::Builtin, _) => (orders.builtin_engine.clone(), "install it beside vmd, or use --engine hotspot"),
        (Engine::Hotspot, Some(home)) => (PathBuf::from(home).join("bin/java"), "check --java-home and JAVA_HOME"),
        (Engine::Hotspot, None) => ("java".into(), "install a JDK, or give --java-home"),
    };
    if let (Engine::Builtin, Some(home)) = (spec.engine, &spec.java_home) {
        check_builtin_jdk(Path::new(home))?;
    }
    reset_signals()?;
    let dumps = dir.dumps();
    let error = Command::new(&program)
        .arg("-XX:+HeapDumpOnOutOfMemoryError")
        .arg(format!("-XX:HeapDumpPath={}", dumps.display()))
        .arg(format!("-XX:ErrorFile={}/hs_err_pid%p.log", dumps.display().to_string().replace('%', "%%")))
        .args(&spec.args)
        .env_clear()
        .envs(environment)
        .stdin(File::open("/dev/null")?)
        .stdout(output.try_clone()?)
        .stderr(output)
        .exec();
    let advice = if error.kind() == io::ErrorKind::NotFound { format!("; {advice}") } else { String::new() };
    Err(anyhow!("cannot run {}: {error}{advice}", program.display()))
}

/// The engine would pass over a JDK that it cannot run, and use another than the one that was asked for.
fn check_builtin_jdk(home: &Path) -> Result<()> {
    let release = home.join("release");
    let text = fs::read_to_string(&release)
        .with_context(|| format!("{} is not a JDK: cannot read {}", home.display(), release.display()))?;
    let version = text.lines().find_map(|line| line.strip_prefix("JAVA_VERSION=")).unwrap_or("").trim_matches('"');
    if version.split(['.', '-']).next() != Some(BUILTIN_JDK) {
        bail!(
            "the builtin engine needs JDK {BUILTIN_JDK}, and {} is version {version}; use --engine hotspot",
            home.display()
        );
    }
    Ok(())
}

fn assume(account: Account, user: Option<&User>) -> Result<()> {
    let gid = Gid::from_raw(account.gid);
    match user {
        Some(user) => unistd::initgroups(&CString::new(user.name.as_str())?, gid)?,
        None => unistd::setgroups(&[])?,
    }
    unistd::setgid(gid)?;
    Ok(unistd::setuid(Uid::from_raw(account.uid))?)
}

/// A daemon put in the background by a shell ignores SIGQUIT and SIGINT, and a VM must not inherit that.
fn reset_signals() -> nix::Result<()> {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    SigSet::empty().thread_set_mask()
}

/// Little of the daemon's environment passes, since the rest may be secret.
fn environment(spec: &Spec, user: Option<&User>) -> BTreeMap<String, OsString> {
    let passes = |name: &str| ["PATH", "JAVA_HOME", "LANG", "TZ"].contains(&name) || name.starts_with("LC_");
    let mut environment = BTreeMap::from([("PATH".to_owned(), OsString::from(DEFAULT_PATH))]);
    let inherited = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    environment.extend(inherited.filter(|(name, value)| passes(name) && !value.is_empty()));
    if let Some(user) = user {
        environment.insert("HOME".into(), user.dir.clone().into());
        environment.extend(["USER", "LOGNAME"].map(|name| (name.into(), user.name.clone().into())));
    }
    environment.extend(spec.env.iter().map(|(name, value)| (name.clone(), value.into())));
    environment.extend(spec.java_home.clone().map(|home| ("JAVA_HOME".into(), home.into())));
    environment
}
