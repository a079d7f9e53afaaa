//! The keeper: a small detached process, one for each active service, that is the parent of its VM.
//!
//! It launches the VM, copies its output to the log, stops it, records how it ended and restarts it.
//! None of that needs the daemon, which may be killed at any moment. These rules keep a VM from
//! being lost or started twice:
//!
//! 1. The daemon takes the service's lock and hands it to the keeper as its standard input, so the
//!    lock is never free between the decision to start a keeper and that keeper's death.
//! 2. The daemon asks for things only by replacing the record. It then wakes the keeper, which
//!    also rereads the record every second in case the daemon died in between.
//! 3. A new VM's process writes itself into the status before it becomes a VM, while it still
//!    shares the lock. So if a keeper is killed, its successor finds the VM and adopts it.
//! 4. A keeper serves one generation of the record and then exits, so a restart after an upgrade
//!    also renews the keeper.

pub mod cgroup;
mod inbox;
mod launch;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::{ForkResult, dup2_stdin, fork};
use serde::{Deserialize, Serialize};

use self::inbox::Inbox;
use crate::process::{self, Process};
use crate::service::{Event, EventKind, Exit, Intent, Phase, Record, Restart, Status, dumps};
use crate::store::journal::Rotation;
use crate::store::{Moment, ServiceDir, StateDir, document};

const IDLE_TICK: Duration = Duration::from_secs(1);
/// The end of a process that is not our child sends no signal, so it is looked for this often.
const WATCH_TICK: Duration = Duration::from_millis(100);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A VM that ran this long starts the back-off afresh.
const STEADY_RUN: Duration = Duration::from_secs(30);

/// What the daemon tells a keeper on its command line. Both are the same executable.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub name: String,
    pub state: StateDir,
    pub builtin_engine: PathBuf,
    pub cgroup_root: PathBuf,
    pub logs: Rotation,
    pub kept_dumps: usize,
}

/// Starts a keeper and gives it the service's lock.
pub fn spawn(orders: &Orders, lock: File) -> Result<()> {
    // This path leads to our executable even after an upgrade has replaced its file.
    let status = Command::new("/proc/self/exe")
        .arg0("vmd-keeper")
        .args(["keeper", &serde_json::to_string(orders)?])
        .current_dir("/")
        .stdin(lock)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .context("cannot start a keeper")?;
    ensure!(status.success(), "the keeper ended at once ({status})");
    Ok(())
}

/// The keeper's `main`. The process must have one thread.
pub fn run(orders: &str) -> Result<()> {
    let orders: Orders = serde_json::from_str(orders)?;
    process::detach()?;
    // SAFETY: there is one thread, so the child may do whatever the parent could.
    if let ForkResult::Parent { .. } = unsafe { fork() }? {
        return Ok(());
    }
    prctl::set_name(c"vmd-keeper")?;
    prctl::set_child_subreaper(true)?;
    // This copy is closed on exec, which is exactly as long as rule 3 needs it.
    let _lock = io::stdin().as_fd().try_clone_to_owned()?;
    dup2_stdin(File::open("/dev/null")?)?;
    Keeper::new(orders)?.serve();
    Ok(())
}

struct Keeper {
    orders: Orders,
    dir: ServiceDir,
    record: Record,
    status: Status,
    /// The status on disk is behind, because the disk is full.
    unsaved: bool,
    inbox: Inbox,
    announced_dumps: HashSet<String>,
}

impl Keeper {
    fn new(orders: Orders) -> Result<Self> {
        let dir = orders.state.service(&orders.name);
        let record: Record = document::read(&dir.record())?.context("the service is gone")?;
        Ok(Self {
            status: document::read(&dir.status())?.unwrap_or_default(),
            unsaved: false,
            inbox: Inbox::open(&dir, orders.logs)?,
            announced_dumps: dumps::list(&dir, record.spec.account.uid).into_iter().map(|dump| dump.name).collect(),
            orders,
            dir,
            record,
        })
    }

    fn serve(&mut self) {
        self.status.phase = self.run_vms();
        self.save();
        while self.unsaved && !self.inbox.told_to_quit {
            self.wait(IDLE_TICK);
        }
        cgroup::remove(&self.orders, &self.record.spec.limits);
    }

    /// Runs one VM after another for as long as they are wanted, and returns the phase to rest in.
    fn run_vms(&mut self) -> Phase {
        let mut adopted = self.status.live_vm().cloned();
        if adopted.is_none() {
            if self.status.exits < self.status.starts {
                self.record_exit(Exit::unseen());
            }
            self.status.generation = self.record.intent.generation;
        }
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let vm = match (adopted.take(), self.interruption()) {
                (Some(vm), _) => Some(vm),
                (None, Some(phase)) => return phase,
                (None, None) => self.launch(),
            };
            let mut succeeded = false;
            if let Some(vm) = vm {
                if let Some(phase) = self.keep(&vm) {
                    return phase;
                }
                succeeded = self.status.last_exit.is_some_and(|exit| exit.code == Some(0));
            }
            match (self.record.spec.restart, succeeded) {
                (Restart::No | Restart::OnFailure, true) => return Phase::Exited,
                (Restart::No, false) => return Phase::Failed,
                (Restart::OnFailure, false) | (Restart::Always, _) => {}
            }
            if began.elapsed() >= STEADY_RUN {
                pause = FIRST_PAUSE;
            }
            self.back_off(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    fn back_off(&mut self, pause: Duration) {
        self.status.phase = Phase::Waiting;
        self.save();
        let until = Instant::now() + pause;
        while Instant::now() < until && self.interruption().is_none() {
            self.wait(until.saturating_duration_since(Instant::now()).min(IDLE_TICK));
        }
    }

    /// If this keeper should run no VM any more, the phase to rest in.
    fn interruption(&self) -> Option<Phase> {
        let intent = fs::read(self.dir.record()).ok().and_then(|json| serde_json::from_slice::<Intent>(&json).ok());
        let ours = Intent { generation: self.status.generation, run: true };
        if intent.map_or_else(|| !self.dir.path().exists(), |intent| intent != ours) {
            Some(Phase::Stopped)
        } else {
            // The host is shutting down. The service stays active, so that the next daemon starts it.
            self.inbox.told_to_quit.then_some(Phase::Waiting)
        }
    }

    fn launch(&mut self) -> Option<Process> {
        match launch::launch(&self.orders, &self.record.spec, &self.status) {
            Ok(status) => {
                self.status = status;
                self.publish(if self.status.starts == 1 { EventKind::Started } else { EventKind::Restarted }, None);
                self.status.vm.clone()
            }
            Err(error) => {
                let reason = format!("{error:#}");
                self.inbox.note(&reason);
                self.publish(EventKind::LaunchFailed, Some(reason.clone()));
                self.status.launch_error = Some(reason);
                None
            }
        }
    }

    /// Sees one VM and its children to their end. Returns the interruption, if that was the cause.
    fn keep(&mut self, vm: &Process) -> Option<Phase> {
        self.status.phase = Phase::Running;
        self.save();
        let interruption = loop {
            self.collect_dumps(vm);
            let interruption = self.interruption();
            if interruption.is_some() || !vm.is_alive() {
                break interruption;
            }
            self.wait(if self.inbox.has_children() { IDLE_TICK } else { WATCH_TICK });
        };
        self.end_processes(vm);
        self.wait(Duration::ZERO);
        self.collect_dumps(vm);
        let exit = self.inbox.take_exit(vm.pid).unwrap_or_else(Exit::unseen);
        self.record_exit(exit);
        interruption
    }

    /// SIGTERM for the VM and all that it started, then SIGKILL for what remains after the stop timeout.
    fn end_processes(&mut self, vm: &Process) {
        let mut remaining = process::dependants(vm.pid);
        if remaining.is_empty() {
            return;
        }
        self.status.phase = Phase::Stopping;
        self.save();
        remaining.iter().for_each(|process| process.signal(Signal::SIGTERM));
        let deadline = Instant::now() + self.record.spec.stop_timeout();
        while !remaining.is_empty() {
            if Instant::now() >= deadline {
                remaining.iter().for_each(|process| process.signal(Signal::SIGKILL));
            }
            self.wait(WATCH_TICK);
            // An adopted VM's children are not our descendants, so those once seen are remembered.
            remaining.retain(Process::is_alive);
            if remaining.is_empty() || Instant::now() >= deadline {
                let all: HashSet<Process> = remaining.into_iter().chain(process::dependants(vm.pid)).collect();
                remaining = all.into_iter().collect();
            }
        }
    }

    fn record_exit(&mut self, exit: Exit) {
        self.status.last_exit = Some(exit);
        self.status.exits = self.status.starts;
        self.publish(EventKind::Exited, None);
    }

    /// Announces dumps that have been finished, and drops the oldest of each kind.
    fn collect_dumps(&mut self, vm: &Process) {
        let found = dumps::list(&self.dir, self.record.spec.account.uid);
        self.announced_dumps.retain(|name| found.iter().any(|dump| dump.name == *name));
        for (index, dump) in found.iter().enumerate() {
            if !self.announced_dumps.contains(&dump.name) {
                if dumps::is_being_written(&self.dir, dump, vm.pid) {
                    continue;
                }
                self.announced_dumps.insert(dump.name.clone());
                let kind = match dump.kind {
                    dumps::Kind::HeapDump => EventKind::HeapDump,
                    dumps::Kind::CrashReport => EventKind::CrashReport,
                };
                self.publish(kind, Some(dump.name.clone()));
            }
            let newer = found[index + 1..].iter().filter(|other| other.kind == dump.kind).count();
            if newer >= self.orders.kept_dumps
                && let Err(error) = dumps::remove(&self.dir, dump)
            {
                self.inbox.note(&format!("cannot remove {}: {error}", dump.name));
            }
        }
    }

    fn publish(&mut self, kind: EventKind, detail: Option<String>) {
        let event = Event {
            time_ms: Moment::now(),
            service: self.orders.name.clone(),
            uid: self.record.spec.account.uid,
            kind,
            pid: self.status.vm.as_ref().map(|vm| vm.pid).filter(|_| !matches!(kind, EventKind::LaunchFailed)),
            exit: self.status.last_exit.filter(|_| matches!(kind, EventKind::Exited)),
            detail,
        };
        if let Err(error) = event.publish(&self.orders.state) {
            self.inbox.note(&format!("cannot record an event: {error}"));
        }
    }

    fn save(&mut self) {
        self.unsaved = document::write(&self.dir.status(), &self.status).is_err() && self.dir.path().exists();
    }

    fn wait(&mut self, longest: Duration) {
        self.inbox.wait(longest, self.status.vm.as_ref().map(|vm| vm.pid));
        if self.unsaved {
            self.save();
        }
    }
}
