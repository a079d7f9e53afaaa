//! What `/proc` says about one process. Everything goes through descriptors, so a reused pid misleads nothing.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::ptr;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, poll};
use nix::time::ClockId;

use crate::Caller;
use crate::error::{Context, Error, Result};
use crate::owner::Owner;

/// The unit of times in `/proc`, fixed by the kernel's ABI.
const CLOCK_TICK: Duration = Duration::from_millis(10);
/// A process younger than this may be a JVM that has not set itself up yet.
const START_UP: Duration = Duration::from_secs(3);

pub(crate) struct Process {
    pub pid: u32,
    /// The pid that the process knows itself by, which names its files.
    pub inner_pid: u32,
    pub owner: Owner,
    pub handle: Handle,
    pub directory: File,
}

/// A pidfd.
#[derive(Debug)]
pub(crate) struct Handle(OwnedFd);

impl Handle {
    pub fn has_exited(&self) -> bool {
        poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], 0u8) == Ok(1)
    }

    pub fn send_quit(&self) -> nix::Result<()> {
        let no_info = ptr::null::<libc::siginfo_t>();
        // SAFETY: the descriptor is open and the information may be null.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_pidfd_send_signal, self.0.as_raw_fd(), libc::SIGQUIT, no_info, 0)
        })
        .map(drop)
    }
}

/// The parts of the memory map that mark a JVM.
#[derive(Default)]
pub(crate) struct Mappings {
    /// HotSpot's library.
    pub libjvm: Option<PathBuf>,
    pub counters: Option<CounterMapping>,
}

pub(crate) struct CounterMapping {
    /// `hsperfdata_<user>/<pid>`.
    pub name: String,
    pub deleted: bool,
    pub address: u64,
    pub size: u64,
}

impl Process {
    /// Finds a process that the caller, and we, may inspect.
    pub fn open(pid: u32, caller: &Caller) -> Result<Self> {
        let directory = File::open(format!("/proc/{pid}")).map_err(|_| Error::NoProcess(pid))?;
        // SAFETY: the call takes two integers.
        let handle = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) })
            // SAFETY: on success the result is a new descriptor.
            .map(|fd| Handle(unsafe { OwnedFd::from_raw_fd(fd as i32) }));
        // Reading through the directory after taking the pidfd proves that both name the same process.
        let status = Status::read(&descriptor_path(&directory)).map_err(|_| Error::NoProcess(pid))?;
        let number = |name, index| status.numbers(name).nth(index).ok_or(Error::NoProcess(pid));
        let owner =
            Owner { uid: number("Uid", 1)?, gid: number("Gid", 1)?, groups: status.numbers("Groups").collect() };
        let ourselves = Some(nix::unistd::geteuid().as_raw()).filter(|uid| *uid != 0);
        let real_uid = number("Uid", 0)?;
        if [caller.only_uid, ourselves].into_iter().flatten().any(|uid| uid != owner.uid || uid != real_uid) {
            return Err(Error::OtherUser { pid, owner: owner.name() });
        }
        if number("Tgid", 0)? != pid {
            return Err(Error::Thread { pid, process: number("Tgid", 0)? });
        }
        let handle = handle.cannot(|| format!("open process {pid}"))?;
        if handle.has_exited() {
            return Err(Error::NoProcess(pid));
        }
        Ok(Self { pid, inner_pid: status.inner_pid().unwrap_or(pid), owner, handle, directory })
    }

    /// The path of an entry of this process's directory in `/proc`.
    pub fn path(&self, entry: &str) -> PathBuf {
        descriptor_path(&self.directory).join(entry)
    }

    /// Turns a failure to read `entry` into an error, which is mostly that the process has ended.
    pub fn check<T>(&self, entry: &str, result: io::Result<T>) -> Result<T> {
        if self.handle.has_exited() {
            return Err(Error::NoProcess(self.pid));
        }
        result.cannot(|| format!("read /proc/{}/{entry}", self.pid))
    }

    pub fn status(&self) -> Result<Status> {
        self.check("status", Status::read(&self.path("")))
    }

    /// Opens a path as the process sees it, with its owner's rights.
    pub fn open_inside(&self, path: impl AsRef<Path>, flags: OFlag) -> io::Result<OwnedFd> {
        let root = File::options().read(true).custom_flags(libc::O_PATH).open(self.path("root"))?;
        self.owner.open(root.as_fd(), path, flags)
    }

    /// Whether paths mean the same to the process as to us.
    pub fn shares_our_files(&self) -> bool {
        let identity = |path: &Path| fs::metadata(path).map(|found| (found.dev(), found.ino())).ok();
        ["root", "ns/mnt"]
            .iter()
            .all(|entry| identity(&self.path(entry)) == identity(&Path::new("/proc/self").join(entry)))
    }

    pub fn mappings(&self) -> Result<Mappings> {
        let read = || {
            let mut mappings = Mappings::default();
            for line in BufReader::new(File::open(self.path("maps"))?).split(b'\n') {
                self.note_mapping(&String::from_utf8_lossy(&line?), &mut mappings);
                if mappings.libjvm.is_some() && mappings.counters.is_some() {
                    break;
                }
            }
            Ok(mappings)
        };
        self.check("maps", read())
    }

    fn note_mapping(&self, line: &str, mappings: &mut Mappings) -> Option<()> {
        let path = &line[line.find('/')?..];
        let (path, deleted) = path.strip_suffix(" (deleted)").map_or((path, false), |path| (path, true));
        let (directory, file) = path.rsplit_once('/')?;
        let directory = directory.rsplit('/').next()?;
        if file == "libjvm.so" {
            mappings.libjvm = Some(path.into());
        } else if directory.starts_with("hsperfdata_") && file.parse() == Ok(self.inner_pid) {
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            let (address, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
            let name = format!("{directory}/{file}");
            mappings.counters.get_or_insert(CounterMapping { name, deleted, address, size: end - address });
        }
        Some(())
    }

    /// Whether the process runs HotSpot or our engine.
    pub fn is_jvm(&self, mappings: &Mappings) -> bool {
        mappings.libjvm.is_some() || is_engine(&self.path("exe"))
    }

    /// Whether the process is new, and either a JVM or the launcher that is about to load one.
    pub fn may_be_starting(&self, mappings: &Mappings) -> bool {
        let age = || {
            let started = CLOCK_TICK.mul_f64(Stat::read(&self.path(""))?.field(22)? as f64);
            Some(Duration::from(ClockId::CLOCK_BOOTTIME.now().ok()?).saturating_sub(started))
        };
        age().is_some_and(|age| age < START_UP) && (self.program() == "java" || self.is_jvm(mappings))
    }

    pub fn not_java(&self) -> Error {
        Error::NotJava { pid: self.pid, program: self.program() }
    }

    fn program(&self) -> String {
        let executable = fs::read_link(self.path("exe")).unwrap_or_default();
        executable.file_name().map_or("no program".into(), |name| name.to_string_lossy().into_owned())
    }

    /// The NUL-separated strings of `cmdline` or `environ`.
    pub fn strings(&self, entry: &str) -> Vec<String> {
        let mut bytes = Vec::new();
        let _ = File::open(self.path(entry)).and_then(|file| file.take(1 << 20).read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect()
    }

    /// Each thread's id and directory.
    pub fn threads(&self) -> Result<Vec<(u32, PathBuf)>> {
        let entries = self.check("task", fs::read_dir(self.path("task")))?.flatten();
        Ok(entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path()))).collect())
    }
}

/// A path that names whatever the descriptor names.
pub(crate) fn descriptor_path(fd: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_raw_fd()).into()
}

/// Our engine's executable stands in for HotSpot's library, and has its soname.
pub(crate) fn is_engine(executable: &Path) -> bool {
    const MAX_TABLE_BYTES: u64 = 4 << 20;
    let has_soname = || {
        let mut elf = elf::ElfStream::<elf::endian::AnyEndian, _>::open_stream(File::open(executable).ok()?).ok()?;
        let dynamic = *elf.section_headers().iter().find(|section| section.sh_type == elf::abi::SHT_DYNAMIC)?;
        let strings = *elf.section_headers().get(dynamic.sh_link as usize)?;
        if dynamic.sh_size.max(strings.sh_size) > MAX_TABLE_BYTES {
            return None;
        }
        let name = elf.dynamic().ok()??.iter().find(|entry| entry.d_tag == elf::abi::DT_SONAME)?.d_val();
        Some(elf.section_data_as_strtab(&strings).ok()?.get(name as usize).ok()? == "libjvm.so")
    };
    has_soname() == Some(true)
}

/// The `status` file of a process or thread.
pub(crate) struct Status(String);

impl Status {
    pub fn read(directory: &Path) -> io::Result<Self> {
        Ok(Self(String::from_utf8_lossy(&fs::read(directory.join("status"))?).into_owned()))
    }

    fn field(&self, name: &str) -> &str {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default().trim()
    }

    fn numbers(&self, name: &str) -> impl Iterator<Item = u32> {
        self.field(name).split_whitespace().filter_map(|number| number.parse().ok())
    }

    pub fn inner_pid(&self) -> Option<u32> {
        self.numbers("NSpid").last()
    }

    pub fn is_stopped(&self) -> bool {
        self.field("State").starts_with(['T', 't'])
    }

    pub fn catches_quit(&self) -> bool {
        u64::from_str_radix(self.field("SigCgt"), 16).is_ok_and(|mask| mask & (1 << (libc::SIGQUIT - 1)) != 0)
    }
}

/// The `stat` file of a process or thread, from its third field on: the second is a name that may hold anything.
pub(crate) struct Stat(String);

impl Stat {
    pub fn read(directory: &Path) -> Option<Self> {
        let bytes = fs::read(directory.join("stat")).ok()?;
        Some(Self(String::from_utf8_lossy(&bytes).rsplit_once(") ")?.1.to_owned()))
    }

    /// Numbered as in proc(5).
    fn field(&self, number: usize) -> Option<u64> {
        self.0.split(' ').nth(number - 3)?.parse().ok()
    }

    /// Whether it is on a processor, or waits for one.
    pub fn is_running(&self) -> bool {
        self.0.starts_with('R')
    }

    pub fn cpu_time(&self) -> Option<Duration> {
        Some(CLOCK_TICK.mul_f64((self.field(14)? + self.field(15)?) as f64))
    }
}
