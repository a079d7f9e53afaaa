//! Where everything is in the state directory.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::sys::stat::Mode;
use nix::unistd::{geteuid, mkfifo};
use serde::{Deserialize, Serialize};

use super::document::{self, Versioned};

/// Other users may pass through, to reach `ca.pem` and their services' directories, but not look around.
const PASSABLE: u32 = 0o711;
const PRIVATE: u32 = 0o700;

/// Marks a state directory and versions its layout.
#[derive(Serialize, Deserialize)]
struct Layout {}

impl Versioned for Layout {
    const VERSION: u32 = 1;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StateDir(PathBuf);

impl StateDir {
    /// Opens the directory, and creates what is missing of it.
    pub fn open(path: &Path) -> Result<Self> {
        Self::prepare(path).with_context(|| format!("cannot use the state directory {}", path.display()))
    }

    fn prepare(path: &Path) -> Result<Self> {
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent)?;
        }
        make_dir(path, PASSABLE)?;
        let state = Self(path.canonicalize()?);
        // Whoever can write here can have code run as the daemon's user.
        let found = state.0.metadata()?;
        ensure!(found.uid() == geteuid().as_raw(), "it belongs to user {}; run vmd as that user", found.uid());
        ensure!(found.mode() & 0o002 == 0, "every user may write to it");
        let marker = state.0.join("layout.json");
        if document::read::<Layout>(&marker)?.is_none() {
            document::write(&marker, &Layout {})?;
        }
        make_dir(&state.services(), PASSABLE)?;
        for private in [state.tokens(), state.events(), state.audit(), state.history(), state.tls()] {
            make_dir(&private, PRIVATE)?;
        }
        Ok(state)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn daemon_lock(&self) -> PathBuf {
        self.0.join("daemon.lock")
    }

    pub fn daemon_log(&self) -> PathBuf {
        self.0.join("daemon.log")
    }

    pub fn ca_certificate(&self) -> PathBuf {
        self.0.join("ca.pem")
    }

    pub fn tls(&self) -> PathBuf {
        self.0.join("tls")
    }

    pub fn tokens(&self) -> PathBuf {
        self.0.join("tokens")
    }

    pub fn events(&self) -> PathBuf {
        self.0.join("events")
    }

    pub fn audit(&self) -> PathBuf {
        self.0.join("audit")
    }

    pub fn history(&self) -> PathBuf {
        self.0.join("history")
    }

    pub fn services(&self) -> PathBuf {
        self.0.join("services")
    }

    /// `name` must be a checked service name, or one that the daemon made up.
    pub fn service(&self, name: &str) -> ServiceDir {
        ServiceDir(self.services().join(name))
    }
}

/// One service's files. Only `dumps` and `work` belong to the service's user.
#[derive(Clone, Debug)]
pub struct ServiceDir(PathBuf);

impl ServiceDir {
    /// Creates whatever is missing: a backup, for one, leaves out FIFOs.
    pub fn create(&self) -> io::Result<()> {
        make_dir(&self.0, PASSABLE)?;
        for private in [self.logs(), self.dumps(), self.work()] {
            make_dir(&private, PRIVATE)?;
        }
        for fifo in [self.output(), self.wake()].iter().filter(|fifo| !fifo.exists()) {
            mkfifo(fifo, Mode::S_IRUSR | Mode::S_IWUSR)?;
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn record(&self) -> PathBuf {
        self.0.join("service.json")
    }

    pub fn status(&self) -> PathBuf {
        self.0.join("status.json")
    }

    pub fn lock(&self) -> PathBuf {
        self.0.join("keeper.lock")
    }

    pub fn output(&self) -> PathBuf {
        self.0.join("output.fifo")
    }

    pub fn wake(&self) -> PathBuf {
        self.0.join("wake.fifo")
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub fn dumps(&self) -> PathBuf {
        self.0.join("dumps")
    }

    pub fn work(&self) -> PathBuf {
        self.0.join("work")
    }
}

/// Creates a directory with exactly this mode, whatever the umask. One that exists is left as it is.
pub fn make_dir(path: &Path, mode: u32) -> io::Result<()> {
    match DirBuilder::new().mode(mode).create(path) {
        Ok(()) => fs::set_permissions(path, Permissions::from_mode(mode)),
        Err(_) if path.is_dir() => Ok(()),
        Err(error) => Err(error),
    }
}
