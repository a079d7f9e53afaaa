//! The daemon's side of hosting: it edits services' records, and sees to it that each service that
//! needs a keeper has one. It holds nothing in memory that is not also on disk.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};

use anyhow::Context;
use nix::libc;

use crate::config::Settings;
use crate::keeper::{self, Orders, cgroup};
use crate::service::{Intent, Phase, Record, Spec, Status, check_name};
use crate::store::document::{self, UNFINISHED};
use crate::store::{ServiceDir, StateDir, lock};

#[derive(Debug)]
pub enum Error {
    NotFound(String),
    AlreadyExists(String),
    /// The request is wrong in itself.
    Invalid(anyhow::Error),
    /// The request does not fit the state of the service or the host.
    Unfit(String),
    TooMany(usize),
    Storage(anyhow::Error),
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Storage(error)
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::NotFound(name) => write!(out, "there is no service named {name}"),
            Self::AlreadyExists(name) => {
                write!(out, "a service named {name} already exists; restart it, or remove it with `vmd rm {name}`")
            }
            Self::Invalid(error) | Self::Storage(error) => write!(out, "{error:#}"),
            Self::Unfit(reason) => out.write_str(reason),
            Self::TooMany(limit) => write!(out, "the daemon hosts its limit of {limit} services; remove one first"),
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// A service as it was on disk at one moment.
pub struct Service {
    pub name: String,
    pub dir: ServiceDir,
    pub record: Record,
    pub status: Status,
}

impl Service {
    /// The keeper's phase, corrected for what it has been asked but has not yet done.
    pub fn phase(&self) -> Phase {
        let Intent { generation, run } = self.record.intent;
        let answered = self.status.generation == generation;
        match self.status.phase {
            phase if answered && (run || !phase.is_active()) => phase,
            phase if phase.has_processes() => Phase::Stopping,
            _ if run => Phase::Starting,
            _ => Phase::Stopped,
        }
    }

    pub fn uid(&self) -> u32 {
        self.record.spec.account.uid
    }

    pub fn has_keeper(&self) -> bool {
        lock::is_held(&self.dir.lock())
    }

    pub fn lacks_keeper(&self) -> bool {
        (self.status.phase.is_active() || self.phase().is_active()) && !self.has_keeper()
    }
}

pub struct Supervisor {
    pub state: StateDir,
    builtin_engine: PathBuf,
    settings: RwLock<Settings>,
    /// Held while a record is changed or a keeper started; never while waiting for a VM.
    editing: Mutex<()>,
}

impl Supervisor {
    /// The caller must hold the state directory's lock.
    pub fn new(state: StateDir, settings: Settings) -> anyhow::Result<Self> {
        document::remove_unfinished(&state.services()).context("cannot tidy the state directory")?;
        let builtin_engine = std::env::current_exe()?.with_file_name("vmd-java");
        Ok(Self { state, builtin_engine, settings: RwLock::new(settings), editing: Mutex::new(()) })
    }

    pub fn settings(&self) -> Settings {
        self.settings.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set_settings(&self, settings: Settings) {
        *self.settings.write().unwrap_or_else(PoisonError::into_inner) = settings;
    }

    fn edit(&self) -> MutexGuard<'_, ()> {
        self.editing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// With `only_uid`, other users' services do not exist.
    pub fn get(&self, name: &str, only_uid: Option<u32>) -> Result<Service> {
        check_name(name).map_err(Error::Invalid)?;
        let dir = self.state.service(name);
        let record = document::read::<Record>(&dir.record())?
            .filter(|record| only_uid.is_none_or(|uid| uid == record.spec.account.uid))
            .ok_or_else(|| Error::NotFound(name.into()))?;
        Ok(Service { name: name.into(), status: document::read(&dir.status())?.unwrap_or_default(), dir, record })
    }

    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.state.services()).into_iter().flatten().flatten();
        let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.retain(|name| check_name(name).is_ok());
        names.sort();
        names
    }

    /// Leaves out services that cannot be read, so that one damaged file does not hide the rest.
    pub fn list(&self, only_uid: Option<u32>) -> Vec<Service> {
        self.names().iter().filter_map(|name| self.get(name, only_uid).ok()).collect()
    }

    /// Returns without waiting for the VM.
    pub fn create(&self, name: &str, spec: Spec) -> Result<Intent> {
        check_name(name).and_then(|()| spec.check()).map_err(Error::Invalid)?;
        let settings = self.settings();
        cgroup::prepare(&settings.cgroup_root, &spec.limits).map_err(|error| Error::Unfit(format!("{error:#}")))?;
        let _editing = self.edit();
        if self.state.service(name).path().exists() {
            return Err(Error::AlreadyExists(name.into()));
        }
        if self.names().len() >= settings.limits.services {
            return Err(Error::TooMany(settings.limits.services));
        }
        self.insert(name, spec, false)
    }

    /// Builds the service's directory under another name, so that it appears whole.
    fn insert(&self, name: &str, spec: Spec, declared: bool) -> Result<Intent> {
        let record = Record { intent: Intent { generation: 1, run: true }, declared, spec };
        let draft = self.state.service(&format!("{UNFINISHED}-{name}"));
        let build = || {
            document::remove_unfinished(&self.state.services())?;
            draft.create()?;
            document::write(&draft.record(), &record)?;
            fs::rename(draft.path(), self.state.service(name).path())?;
            anyhow::Ok(File::open(self.state.services())?.sync_all()?)
        };
        if let Err(error) = build() {
            fs::remove_dir_all(draft.path()).ok();
            return Err(error.context(format!("cannot create {name} in {}", self.state.path().display())).into());
        }
        self.start_keeper(name)?;
        Ok(record.intent)
    }

    /// Returns the service as it was, without waiting for the VM.
    pub fn stop(&self, name: &str, only_uid: Option<u32>) -> Result<Service> {
        let _editing = self.edit();
        let service = self.get(name, only_uid)?;
        if service.record.intent.run {
            let intent = Intent { run: false, ..service.record.intent };
            self.update(name, &Record { intent, ..service.record.clone() })?;
        }
        Ok(service)
    }

    /// Returns without waiting for the VM.
    pub fn restart(&self, name: &str, only_uid: Option<u32>) -> Result<Record> {
        let _editing = self.edit();
        let mut record = self.get(name, only_uid)?.record;
        record.intent = Intent { generation: record.intent.generation + 1, run: true };
        self.update(name, &record)?;
        Ok(record)
    }

    fn update(&self, name: &str, record: &Record) -> Result<()> {
        let dir = self.state.service(name);
        document::write(&dir.record(), record)?;
        // This fails if there is no keeper, or if it has enough wake-up calls waiting already.
        let fifo = OpenOptions::new().write(true).custom_flags(libc::O_NONBLOCK).open(dir.wake());
        fifo.and_then(|mut fifo| fifo.write(b"!")).ok();
        self.start_keeper(name)
    }

    pub fn delete(&self, name: &str, only_uid: Option<u32>) -> Result<()> {
        let _editing = self.edit();
        let service = self.get(name, only_uid)?;
        if service.record.declared {
            return Err(Error::Unfit(format!("{name} is declared in the configuration file; take it out there first")));
        }
        if service.phase().is_active() || service.has_keeper() {
            return Err(Error::Unfit(format!("{name} is still running; stop it first with `vmd stop {name}`")));
        }
        let remove = || {
            document::remove_unfinished(&self.state.services())?;
            let doomed = self.state.service(&format!("{UNFINISHED}-{name}"));
            fs::rename(service.dir.path(), doomed.path())?;
            File::open(self.state.services())?.sync_all()?;
            fs::remove_dir_all(doomed.path())
        };
        Ok(remove().with_context(|| format!("cannot remove the files of {name}"))?)
    }

    /// Starts a keeper if the service needs one and has none.
    pub fn revive(&self, name: &str) -> Result<()> {
        let _editing = self.edit();
        self.start_keeper(name)
    }

    fn start_keeper(&self, name: &str) -> Result<()> {
        let service = self.get(name, None)?;
        if !service.lacks_keeper() {
            return Ok(());
        }
        let lock = lock::try_acquire(&service.dir.lock()).with_context(|| format!("cannot lock {name}"))?;
        let Some(lock) = lock else { return Ok(()) };
        let tidied = document::remove_unfinished(service.dir.path()).and_then(|()| service.dir.create());
        tidied.with_context(|| format!("cannot prepare the directory of {name}"))?;
        let Settings { cgroup_root, logs, kept_dumps, .. } = self.settings();
        let (state, builtin_engine) = (self.state.clone(), self.builtin_engine.clone());
        Ok(keeper::spawn(&Orders { name: name.into(), state, builtin_engine, cgroup_root, logs, kept_dumps }, lock)?)
    }

    /// Makes the services match the configuration file, and returns what could not be done.
    /// A service that has left the file is stopped, but its logs and dumps stay until it is removed.
    pub fn declare(&self, declared: &BTreeMap<String, Spec>) -> Vec<Error> {
        let _editing = self.edit();
        let dropped =
            self.list(None).into_iter().filter(|old| old.record.declared && !declared.contains_key(&old.name));
        let dropped = dropped.map(|Service { name, record, .. }| {
            self.update(&name, &Record { intent: Intent { run: false, ..record.intent }, declared: false, ..record })
        });
        let kept = declared.iter().map(|(name, spec)| {
            let old = match self.get(name, None) {
                Err(Error::NotFound(_)) => return self.insert(name, spec.clone(), true).map(drop),
                found => found?.record,
            };
            let intent = match (old.spec == *spec, old.declared) {
                (true, true) => return Ok(()),
                (true, false) if old.intent.run => old.intent,
                _ => Intent { generation: old.intent.generation + 1, run: true },
            };
            self.update(name, &Record { intent, declared: true, spec: spec.clone() })
        });
        dropped.chain(kept).filter_map(Result::err).collect()
    }
}
