//! Holds a live process stopped with ptrace. It gets no signal, and one that was stopped before stays so.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::memory::{Image, MappedFile, OsThread, Registers, Source, entry_point};
use crate::{Error, Result, cannot};

/// How long threads get to stop. One that is stuck in the kernel never does, but then it changes nothing either.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

struct Traced {
    id: libc::pid_t,
    is_stopped: bool,
    /// The signal that the thread was about to take, or 0.
    signal: i32,
}

impl Traced {
    fn seize(id: libc::pid_t) -> io::Result<Self> {
        let thread = Self { id, is_stopped: false, signal: 0 };
        thread.request(libc::PTRACE_SEIZE, 0)?;
        thread.request(libc::PTRACE_INTERRUPT, 0)?;
        Ok(thread)
    }

    /// For requests whose data is no pointer.
    fn request(&self, request: libc::c_uint, data: usize) -> io::Result<()> {
        // SAFETY: such a request touches none of our memory.
        let result = unsafe { libc::ptrace(request, self.id, 0usize, data) };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    fn await_stop(&mut self, deadline: Instant) {
        let mut status = 0;
        // SAFETY: `status` is writable.
        while unsafe { libc::waitpid(self.id, &mut status, libc::__WALL | libc::WNOHANG) } == 0 {
            if Instant::now() >= deadline {
                return;
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        self.is_stopped = libc::WIFSTOPPED(status);
        if self.is_stopped && status >> 16 == 0 {
            self.signal = libc::WSTOPSIG(status);
        }
    }

    fn registers(&self) -> Option<Registers> {
        let mut registers = Registers([0; 27]);
        const { assert!(size_of::<Registers>() == size_of::<libc::user_regs_struct>()) };
        // SAFETY: the kernel writes one `user_regs_struct`, which has this size.
        let result = unsafe { libc::ptrace(libc::PTRACE_GETREGS, self.id, 0usize, registers.0.as_mut_ptr()) };
        (result == 0).then_some(registers)
    }
}

impl Drop for Traced {
    /// A thread that never stopped cannot be detached. It is let go when this process ends.
    fn drop(&mut self) {
        if self.is_stopped {
            let _ = self.request(libc::PTRACE_DETACH, self.signal as usize);
        }
    }
}

struct Stopped {
    memory: File,
    _threads: BTreeMap<libc::pid_t, Traced>,
}

impl Source for Stopped {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.memory.read_exact_at(buffer, address).map_err(|_| Error::Unreadable(address))
    }
}

pub(crate) fn stop(directory: &Path) -> Result<Image> {
    let traced = stop_threads(directory)?;
    let read = |entry: &str| fs::read(directory.join(entry)).map_err(cannot(format!("read the process's {entry}")));
    let describe = |thread: &Traced| {
        let status = read(&format!("task/{}/status", thread.id)).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
        let inner_id = field("NSpid:").and_then(|ids| ids.split_whitespace().last()?.parse().ok());
        let name = field("Name:").map(|name| name.trim().to_owned());
        Some((inner_id.unwrap_or(thread.id.cast_unsigned()), OsThread { name, registers: thread.registers() }))
    };
    let threads = traced.values().filter_map(describe).collect();
    let (executable, maps) = (directory.join("exe"), read("maps")?);
    let entry = entry_point(&read("auxv")?).ok_or(Error::Damaged("the process has no entry point"))?;
    let mut files: Vec<_> = String::from_utf8_lossy(&maps).lines().filter_map(|line| mapped(directory, line)).collect();
    // The executable may have been replaced on disk since the VM started.
    if let Some(own) = files.iter().find(|file| file.range.contains(&entry)).map(|file| file.path.clone()) {
        files.iter_mut().filter(|file| file.path == own).for_each(|file| file.path.clone_from(&executable));
    }
    let memory = File::open(directory.join("mem")).map_err(cannot("read the process's memory"))?;
    Ok(Image { source: Box::new(Stopped { memory, _threads: traced }), executable, entry, files, threads })
}

/// Goes round until no thread is left that could have started another.
fn stop_threads(directory: &Path) -> Result<BTreeMap<libc::pid_t, Traced>> {
    let (mut traced, deadline) = (BTreeMap::new(), Instant::now() + STOP_TIMEOUT);
    loop {
        let tasks = fs::read_dir(directory.join("task")).map_err(cannot("list the process's threads"))?;
        let ids = tasks.flatten().filter_map(|task| task.file_name().to_str()?.parse().ok());
        let (mut new, mut refusal) = (Vec::new(), None);
        for id in ids.filter(|id| !traced.contains_key(id)) {
            match Traced::seize(id) {
                Ok(thread) => new.push(thread),
                // A thread that is ending is refused too, but only for a moment.
                Err(error) => refusal = Some(error),
            }
        }
        new.iter_mut().for_each(|thread| thread.await_stop(deadline));
        let is_done = new.is_empty() && (refusal.is_none() || traced.is_empty()) || Instant::now() >= deadline;
        traced.extend(new.into_iter().map(|thread| (thread.id, thread)));
        match refusal {
            _ if !is_done => std::thread::yield_now(),
            None => return Ok(traced),
            Some(cause) => {
                let action = "trace the process (a debugger may hold it, or kernel.yama.ptrace_scope forbid it)";
                return Err(cannot(action)(cause));
            }
        }
    }
}

fn mapped(directory: &Path, line: &str) -> Option<MappedFile> {
    let path = &line[line.find('/')? + 1..];
    let mut columns = line.split(' ');
    let ((start, end), offset) = (columns.next()?.split_once('-')?, columns.nth(1)?);
    let [start, end, offset] = [start, end, offset].map(|number| u64::from_str_radix(number, 16).ok());
    let name = path.rsplit('/').next()?.to_owned();
    Some(MappedFile { range: start?..end?, offset: offset?, path: directory.join("root").join(path), name })
}
