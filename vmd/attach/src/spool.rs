//! Has a VM dump its heap to a file, and keeps that file until a client has fetched it.
//!
//! The VM writes at the speed of its disk, so no client can lengthen its pause. It can only write where its own user
//! can, in its own file system: a fresh directory there takes the file. Once the dump is whole we hold it open and
//! unlink it; until then a janitor process stands ready to. Either way no crash leaves it behind.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::fs::{File, Permissions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, geteuid, unlinkat};
use vmd_proto::v1::DumpHeapRequest;

use crate::counters::CounterFile;
use crate::error::{Context, Error, Result};
use crate::outside::{self, Inspection};
use crate::owner::Janitor;
use crate::process::Process;
use crate::socket::{Patience, Target};
use crate::{Caller, parse, redact};

const FILE_NAME: &CStr = c"heap.hprof";

/// Bounds on heap dumps.
#[derive(Clone, Debug)]
pub struct DumpLimits {
    /// For all spool files together.
    pub quota_bytes: u64,
    /// How many VMs may be writing a dump at once.
    pub concurrent: usize,
    /// How long a dump that nobody reads is kept for resuming.
    pub keep: Duration,
}

impl Default for DumpLimits {
    fn default() -> Self {
        Self { quota_bytes: 64 << 30, concurrent: 2, keep: Duration::from_secs(120) }
    }
}

/// A whole dump, in a file with no name.
pub(crate) struct Dump {
    pub file: File,
    pub size: u64,
    uid: u32,
}

pub(crate) struct Spool {
    pub limits: DumpLimits,
    /// Tried in order, as the VM sees them.
    pub directories: Vec<PathBuf>,
    /// A file that a dump may replace, so that a client on this host need not copy it.
    pub destination: Option<PathBuf>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The expected sizes of the dumps being written.
    writing: HashMap<String, u64>,
    /// Finished dumps, and when each was last read.
    kept: HashMap<String, (Arc<Dump>, Instant)>,
}

impl State {
    fn bytes(&self) -> u64 {
        self.writing.values().chain(self.kept.values().map(|(dump, _)| &dump.size)).fold(0, |a, b| a.saturating_add(*b))
    }
}

impl Spool {
    pub fn new(limits: DumpLimits) -> Self {
        // /tmp comes second because it is often memory, which would count against the VM's own limit.
        Self { limits, directories: vec!["/var/tmp".into(), "/tmp".into()], destination: None, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Dumps the heap and returns the dump's id.
    pub fn create(&self, target: &Target, request: &DumpHeapRequest) -> Result<String> {
        let mut random = [0; 16];
        getrandom::getrandom(&mut random)
            .map_err(|error| io::Error::other(error.to_string()))
            .cannot(|| "name the dump".to_owned())?;
        let id = format!("{:032x}", u128::from_ne_bytes(random));
        let expected = expected_size(&target.process);
        {
            let mut state = self.state();
            if state.writing.len() >= self.limits.concurrent {
                let limit = self.limits.concurrent;
                return Err(Error::Limit(format!(
                    "the limit of {limit} concurrent heap dumps is reached: try again later"
                )));
            }
            self.check_quota(&state, expected)?;
            state.writing.insert(id.clone(), expected);
        }
        // Anyone can list the directory's name, so it gives away only half of the id.
        let dump = self.write(target, request, &format!(".vmd-dump-{}", &id[..16]), expected);
        let mut state = self.state();
        state.writing.remove(&id);
        let dump = dump?;
        target.check_wanted()?;
        self.check_quota(&state, dump.size)?;
        state.kept.insert(id.clone(), (Arc::new(dump), Instant::now()));
        Ok(id)
    }

    fn check_quota(&self, state: &State, size: u64) -> Result<()> {
        let left = self.limits.quota_bytes.saturating_sub(state.bytes());
        if size > left {
            let (size, left) = (size >> 20, left >> 20);
            return Err(Error::Limit(format!(
                "the dump needs about {size} MiB, and {left} MiB of the spool quota are left"
            )));
        }
        Ok(())
    }

    fn write(&self, target: &Target, request: &DumpHeapRequest, name: &str, expected: u64) -> Result<Dump> {
        let process = &target.process;
        // Another user could keep a way into the file, and a container cannot see the place.
        let is_ours = || process.owner.uid == geteuid().as_raw() && process.shares_our_files();
        let destination = self.destination.as_deref().filter(|_| is_ours());
        let directory = self.choose_directory(process, destination.and_then(Path::parent), name, expected)?;
        let path = directory.path.join(&*FILE_NAME.to_string_lossy());
        if request.force {
            outside::inspect_process(target, &Inspection::HeapDump(path.clone()))?;
        } else {
            let scope = if request.live { "-live" } else { "-all" };
            let reply = target.execute("dumpheap", [&path.to_string_lossy(), scope, ""], Patience::Long)?;
            if let Some(line) = parse::heap_dump_failure(&String::from_utf8_lossy(&reply)) {
                return Err(Error::Refused(format!("{} could not dump its heap: {line}", process.pid)));
            }
        }
        let open = || {
            let file = File::from(process.open_inside(&path, OFlag::O_RDWR)?);
            let found = file.metadata()?;
            if !found.is_file() || found.uid() != process.owner.uid {
                return Err(io::Error::other("it is not a plain file of the VM's owner"));
            }
            Ok(Dump { file, size: found.len(), uid: found.uid() })
        };
        let action = || format!("take over the dump {}", path.display());
        let dump = open().cannot(action)?;
        if request.redact {
            redact::redact(target, &dump.file)?;
        }
        if let Some(destination) = destination {
            dump.file.set_permissions(Permissions::from_mode(0o600)).cannot(action)?;
            // If it was spooled on another file system after all, the client fetches it.
            let _ = std::fs::rename(&path, destination);
        }
        directory.remove(process).cannot(action)?;
        Ok(dump)
    }

    fn choose_directory(
        &self,
        process: &Process,
        first: Option<&Path>,
        name: &str,
        expected: u64,
    ) -> Result<Directory> {
        let mut reasons = Vec::new();
        let others = self.directories.iter().map(PathBuf::as_path).filter(|other| Some(*other) != first);
        for parent in first.into_iter().chain(others) {
            match Directory::create(process, parent.to_owned(), name, expected) {
                Ok(directory) => return Ok(directory),
                Err(error) => reasons.push(format!("{}: {error}", parent.display())),
            }
        }
        let (pid, size) = (process.pid, expected >> 20);
        Err(Error::Limit(format!("{pid} has no place for a dump of about {size} MiB ({})", reasons.join("; "))))
    }

    /// A kept dump, which counts as read now.
    pub fn get(&self, id: &str, caller: &Caller) -> Result<Arc<Dump>, tonic::Status> {
        match self.state().kept.get_mut(id) {
            Some((dump, last_read)) if caller.only_uid.is_none_or(|uid| uid == dump.uid) => {
                *last_read = Instant::now();
                Ok(Arc::clone(dump))
            }
            _ => Err(tonic::Status::not_found("the host no longer has that dump")),
        }
    }

    pub fn release(&self, id: &str) {
        // Closing a large file takes a while, so it happens outside the lock.
        let dump = self.state().kept.remove(id);
        drop(dump);
    }

    /// Releases the dump once nobody has read it for the time that the limits allow.
    pub async fn expire(self: Arc<Self>, id: String) {
        loop {
            let Some(idle) = self.state().kept.get(&id).map(|(_, last_read)| last_read.elapsed()) else { return };
            match self.limits.keep.checked_sub(idle) {
                Some(left) => tokio::time::sleep(left).await,
                None => return self.release(&id),
            }
        }
    }
}

/// References grow from four bytes to eight in a dump, and class data comes on top of the heap.
fn expected_size(process: &Process) -> u64 {
    const CLASS_DATA: u64 = 8 << 20;
    let heap_used = |snapshot: &vmd_perfdata::Snapshot<'_>| {
        let names = snapshot.counters.iter().map(|counter| counter.name);
        let spaces = names.filter(|name| name.starts_with("sun.gc.generation.") && name.ends_with(".used"));
        spaces.take(16).filter_map(|name| u64::try_from(snapshot.long(name)?).ok()).fold(0, u64::saturating_add)
    };
    let used = || {
        let mapping = process.mappings().ok()?.counters?;
        CounterFile::open_mapping(process, &mapping).ok()?.with_snapshot(heap_used).ok()
    };
    (used().unwrap_or(0) / 2).saturating_mul(3).saturating_add(CLASS_DATA)
}

/// A private directory of the VM's owner, gone soon after this is dropped.
struct Directory {
    path: PathBuf,
    parent: OwnedFd,
    name: CString,
    _janitor: Janitor,
}

impl Directory {
    fn create(process: &Process, parent_path: PathBuf, name: &str, expected: u64) -> io::Result<Self> {
        let parent = process.open_inside(&parent_path, OFlag::O_PATH | OFlag::O_DIRECTORY)?;
        let space = nix::sys::statvfs::fstatvfs(&parent)?;
        let free = space.blocks_available().saturating_mul(space.fragment_size());
        if free < expected {
            return Err(io::Error::other(format!("only {} MiB free", free >> 20)));
        }
        let (path, name) = (parent_path.join(name), CString::new(name)?);
        let janitor = Janitor::start(&process.owner, parent.as_fd(), &name, FILE_NAME)?;
        process.owner.run(|| mkdirat(&parent, name.as_c_str(), Mode::S_IRWXU).map(|()| 0))?;
        Ok(Self { path, parent, name, _janitor: janitor })
    }

    /// Does the janitor's work at once, so that nothing is left when the client hears that the dump is done.
    fn remove(&self, process: &Process) -> io::Result<()> {
        let inside = process.open_inside(&self.path, OFlag::O_PATH | OFlag::O_DIRECTORY)?;
        let remove = || {
            // It may have been renamed. If it is still there, the next step fails.
            let _ = unlinkat(&inside, FILE_NAME, UnlinkatFlags::NoRemoveDir);
            unlinkat(&self.parent, self.name.as_c_str(), UnlinkatFlags::RemoveDir).map(|()| 0)
        };
        process.owner.run(remove).map(drop)
    }
}
