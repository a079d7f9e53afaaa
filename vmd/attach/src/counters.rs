//! Reads a VM's counters with `pread`: a mapping would kill us when the owner truncated the file.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use nix::fcntl::OFlag;
use vmd_perfdata::{FormatError, Selection, Snapshot, Value};
use vmd_proto::v1::{Counter, CounterSample, counter};

use crate::Caller;
use crate::error::{Context, Error, Result};
use crate::process::{CounterMapping, Handle, Process};

/// HotSpot's own limit on `PerfDataMemorySize`.
const MAX_SIZE: u64 = 2 << 20;
const START_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) const COMMAND: &str = "sun.rt.javaCommand";
pub(crate) const VM_ARGUMENTS: &str = "java.rt.vmArgs";
pub(crate) const VM_FLAGS: &str = "java.rt.vmFlags";

/// The open counters of one VM, cheap to read again and again.
#[derive(Debug)]
pub struct CounterFile {
    pid: u32,
    /// The file or the process's memory, and where in it the counters begin.
    source: Mutex<(File, u64)>,
    size: usize,
    /// Absent when the counters were opened by path, or the caller holds the process.
    handle: Option<Handle>,
}

impl CounterFile {
    /// Opens the counters of a running VM. One that is still starting is refused at once, so that it delays no other.
    pub fn open(pid: u32) -> Result<Self> {
        Self::open_within(Process::open(pid, &Caller::default())?, Duration::ZERO)
    }

    /// Opens a saved counter file.
    pub fn open_path(path: &Path) -> Result<Self> {
        let action = || format!("read {}", path.display());
        let file = File::open(path).cannot(action)?;
        let size = file.metadata().cannot(action)?.len().min(MAX_SIZE) as usize;
        Ok(Self { pid: 0, source: Mutex::new((file, 0)), size, handle: None })
    }

    /// Waits for a VM that is still starting.
    pub(crate) fn open_process(process: Process) -> Result<Self> {
        Self::open_within(process, START_TIMEOUT)
    }

    fn open_within(process: Process, patience: Duration) -> Result<Self> {
        let deadline = Instant::now() + patience;
        loop {
            let mappings = process.mappings()?;
            match &mappings.counters {
                Some(mapping) => {
                    let counters = Self::open_mapping(&process, mapping)?;
                    match counters.with_snapshot(|snapshot| snapshot.accessible) {
                        Ok(true) => return Ok(Self { handle: Some(process.handle), ..counters }),
                        Err(error) if !process.may_be_starting(&mappings) => return Err(error),
                        _ => {}
                    }
                }
                None if process.may_be_starting(&mappings) => {}
                None if process.is_jvm(&mappings) => return Err(Error::NoCounters(process.pid)),
                None => return Err(process.not_java()),
            }
            if Instant::now() >= deadline {
                return Err(Error::Starting(process.pid));
            }
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Only a file that the process maps is its own: any other of that name is left from an earlier process.
    pub(crate) fn open_mapping(process: &Process, mapping: &CounterMapping) -> Result<Self> {
        let pid = process.pid;
        let by_name = || {
            let file = File::from(process.open_inside(format!("/tmp/{}", mapping.name), OFlag::O_RDONLY)?);
            let found = file.metadata()?;
            if found.is_file() && found.uid() == process.owner.uid {
                Ok(file)
            } else {
                Err(io::Error::other("it is not a plain file of the VM's owner"))
            }
        };
        let source = if mapping.deleted {
            let action = || format!("read the counters of {pid} from its memory, now that their file is deleted");
            (File::open(process.path("mem")).cannot(action)?, mapping.address)
        } else {
            (by_name().cannot(|| format!("open /tmp/{}, the counters of {pid}", mapping.name))?, 0)
        };
        Ok(Self { pid, source: Mutex::new(source), size: mapping.size.min(MAX_SIZE) as usize, handle: None })
    }

    fn read(&self, bytes: &mut [u8]) -> io::Result<usize> {
        let mut source = self.source.lock().unwrap_or_else(PoisonError::into_inner);
        // Our engine moves to a new file when a cleaner deletes the old one, which then stands still.
        if self.handle.is_some() && source.0.metadata()?.nlink() == 0 {
            let reopen = || {
                let process = Process::open(self.pid, &Caller::default()).ok()?;
                Self::open_mapping(&process, &process.mappings().ok()?.counters?).ok()?.source.into_inner().ok()
            };
            if let Some(current) = reopen() {
                *source = current;
            }
        }
        source.0.read_at(bytes, source.1)
    }

    pub(crate) fn with_snapshot<T>(&self, read: impl FnOnce(&Snapshot<'_>) -> T) -> Result<T> {
        self.parse_with(|bytes| Ok(read(&Snapshot::parse(bytes)?)))
    }

    fn parse_with<T>(&self, parse: impl FnOnce(&[u8]) -> Result<T, FormatError>) -> Result<T> {
        let mut bytes = vec![0; self.size];
        let length = self.read(&mut bytes);
        if self.handle.as_ref().is_some_and(Handle::has_exited) {
            return Err(Error::NoProcess(self.pid));
        }
        let parsed = length.and_then(|length| parse(&bytes[..length]).map_err(io::Error::other));
        parsed.cannot(|| "read the counters".to_owned())
    }

    /// Reads the counters that `names` selects, as in `StreamCountersRequest`. Fails with [`Error::NoProcess`] once
    /// the VM has ended.
    pub fn sample(&self, names: &[String], caller: &Caller) -> Result<CounterSample> {
        self.sample_again(&mut Selection::default(), names, caller)
    }

    /// As [`Self::sample`], and cheaper when `selection` comes from an earlier call with the same names.
    pub(crate) fn sample_again(
        &self,
        selection: &mut Selection,
        names: &[String],
        caller: &Caller,
    ) -> Result<CounterSample> {
        let convert = |found: &vmd_perfdata::Counter<'_>| Counter {
            name: found.name.to_owned(),
            value: Some(match found.value {
                Value::Long(number) => counter::Value::Number(number),
                Value::Text(text) => counter::Value::Text(String::from_utf8_lossy(text).into_owned()),
            }),
            unit: found.unit as i32,
            variability: found.variability as i32,
            supported: found.supported,
        };
        let mut counters: Vec<_> = self.parse_with(|bytes| {
            let snapshot = selection.parse(bytes, |name| selects(names, name))?;
            let prologue = snapshot.prologue.iter().filter(|found| selects(names, found.name));
            Ok(snapshot.counters.iter().chain(prologue).map(convert).collect())
        })?;
        if caller.hide_arguments {
            hide_arguments(&mut counters);
        }
        let time_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        Ok(CounterSample { pid: self.pid, time_ms, cpu_ms: self.cpu_ms(), counters })
    }

    fn cpu_ms(&self) -> Option<u64> {
        // A saved file has no process.
        self.handle.as_ref()?;
        let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(self.pid.cast_signed())).ok()?;
        Some(Duration::from(clock.now().ok()?).as_millis() as u64)
    }
}

pub(crate) fn selects(names: &[String], name: &str) -> bool {
    names.is_empty()
        || names.iter().any(|wanted| if wanted.ends_with('.') { name.starts_with(wanted) } else { name == wanted })
}

/// Keeps only the strings that the VM itself chose; any other may repeat a part of the command line.
pub(crate) fn hide_arguments(counters: &mut Vec<Counter>) {
    const HARMLESS: [&str; 6] = [
        "sun.gc.",
        "sun.ci.",
        "java.property.java.vm.",
        "java.property.java.version",
        "sun.rt.jvmCapabilities",
        "sun.rt.internalVersion",
    ];
    counters.retain_mut(|found| match &mut found.value {
        Some(counter::Value::Text(command)) if found.name == COMMAND => {
            command.truncate(command.find(' ').unwrap_or(command.len()));
            true
        }
        Some(counter::Value::Text(_)) => HARMLESS.iter().any(|prefix| found.name.starts_with(prefix)),
        _ => true,
    });
}

/// False only when the counters say that attaching is off.
pub(crate) fn allows_attach(snapshot: &Snapshot<'_>) -> bool {
    !snapshot.text("sun.rt.jvmCapabilities").is_some_and(|capabilities| capabilities.starts_with('0'))
}
