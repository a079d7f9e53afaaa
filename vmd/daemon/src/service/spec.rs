//! How a service should run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::unistd::{Uid, User, getegid, geteuid};
use serde::{Deserialize, Serialize};

use crate::store::document::Versioned;

pub const DEFAULT_STOP_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_NAME: usize = 64;

pub fn check_name(name: &str) -> Result<()> {
    ensure!(name.len() <= MAX_NAME, "a service's name has at most {MAX_NAME} characters");
    ensure!(
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_'),
        "{name:?} is not a service name: use a letter, then letters, digits, - and _"
    );
    Ok(())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Engine {
    #[default]
    Builtin,
    Hotspot,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Restart {
    #[default]
    No,
    OnFailure,
    Always,
}

/// The ids that a VM runs under.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
}

impl Account {
    pub fn current() -> Self {
        Self { uid: geteuid().as_raw(), gid: getegid().as_raw() }
    }

    /// By name or by id. An id that has no entry in the user database gets the group of the same number.
    pub fn find(user: &str) -> Result<Self> {
        let of = |user: User| Self { uid: user.uid.as_raw(), gid: user.gid.as_raw() };
        // To the kernel, an id of -1 means "leave unchanged".
        match user.parse().ok().filter(|&uid| uid != u32::MAX) {
            Some(uid) => Ok(User::from_uid(Uid::from_raw(uid))?.map_or(Self { uid, gid: uid }, of)),
            None => User::from_name(user)?.map(of).with_context(|| format!("there is no user {user:?}")),
        }
    }

    pub fn entry(self) -> Option<User> {
        User::from_uid(Uid::from_raw(self.uid)).ok().flatten()
    }

    pub fn name(self) -> String {
        self.entry().map_or_else(|| self.uid.to_string(), |user| user.name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub open_files: Option<u64>,
    pub core_bytes: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub cpus: Option<f64>,
}

impl Limits {
    pub fn need_cgroup(&self) -> bool {
        self.memory_bytes.is_some() || self.cpus.is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub engine: Engine,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub dir: Option<PathBuf>,
    pub account: Account,
    pub java_home: Option<PathBuf>,
    pub restart: Restart,
    pub stop_timeout_ms: u64,
    pub limits: Limits,
}

impl Spec {
    pub fn stop_timeout(&self) -> Duration {
        Duration::from_millis(self.stop_timeout_ms)
    }

    /// Looks at no file, since the daemon's rights are not the service's. Messages quote no argument or value.
    pub fn check(&self) -> Result<()> {
        ensure!(!self.args.is_empty(), "there are no Java arguments: name a main class, or -jar and a file");
        ensure!(!self.args.iter().any(|arg| arg.contains('\0')), "an argument holds a NUL character");
        for (name, value) in &self.env {
            ensure!(!name.is_empty() && !name.contains(['=', '\0']), "a variable's name is empty or holds = or NUL");
            ensure!(!value.contains('\0'), "the variable {name:?} holds a NUL character");
        }
        for path in [&self.dir, &self.java_home].into_iter().flatten() {
            ensure!(path.is_absolute(), "{path:?} must be an absolute path on the daemon's host");
        }
        ensure!(self.stop_timeout_ms <= 86_400_000, "the stop timeout is at most a day");
        ensure!(self.limits.cpus.is_none_or(|cpus| (0.01..=4096.0).contains(&cpus)), "CPUs go from 0.01 to 4096");
        ensure!(self.limits.memory_bytes.is_none_or(|bytes| bytes >= 1 << 20), "the memory limit is at least 1m");
        let own = Account::current();
        ensure!(
            own.uid == 0 || own.uid == self.account.uid,
            "the daemon runs as {}, and only root can start services as {}",
            own.name(),
            self.account.name()
        );
        Ok(())
    }
}

/// The part of a record that a running keeper watches. Keepers outlive upgrades, so it is read
/// whatever the record's version, and its two fields keep their names and meanings for good.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    /// Raised to ask for a fresh VM.
    pub generation: u64,
    pub run: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub intent: Intent,
    /// Whether the configuration file declares the service.
    pub declared: bool,
    pub spec: Spec,
}

impl Versioned for Record {
    const VERSION: u32 = 1;
}
