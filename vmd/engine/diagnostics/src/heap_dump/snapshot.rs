//! A forked copy of the stopped VM, which writes a dump while the original runs on.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsRawFd;

use vmd_runtime::vm;

/// Whether the machine, or the container, could hold a second copy of every page in use in the heap.
pub fn is_affordable() -> bool {
    let bytes = |file: &str, key: &str| {
        let text = std::fs::read_to_string(file).ok()?;
        let kilobytes = text.lines().find_map(|line| line.strip_prefix(key))?.trim().strip_suffix(" kB")?;
        Some(kilobytes.parse::<usize>().ok()? << 10)
    };
    let (Some(available), Some(resident)) =
        (bytes("/proc/meminfo", "MemAvailable:"), bytes("/proc/self/status", "VmRSS:"))
    else {
        return false;
    };
    let (heap, limit) = (vm().heap.usage(), vm().options.heap.physical_memory.unwrap_or(usize::MAX));
    heap.old.used + heap.young_capacity() < available.min(limit.saturating_sub(resident))
}

pub struct Child {
    pid: libc::pid_t,
    /// Yields the dump's size, or a negated `errno`.
    result: PipeReader,
}

impl Child {
    /// `write` runs in the child, where no other thread exists: it may allocate, but must take no other lock.
    pub fn fork(file: &File, write: impl FnOnce() -> io::Result<u64>) -> io::Result<Child> {
        let (result, mut report) = io::pipe()?;
        // SAFETY: the C library keeps `malloc` usable in the child, which needs nothing else and leaves by `_exit`.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                let mut kept = [file.as_raw_fd(), report.as_raw_fd()].map(i32::cast_unsigned);
                kept.sort_unstable();
                // SAFETY: the child uses no other descriptor. Holding the program's would keep its connections open.
                unsafe {
                    for (first, end) in [(3, kept[0]), (kept[0] + 1, kept[1]), (kept[1] + 1, u32::MAX)] {
                        libc::syscall(libc::SYS_close_range, first, end.saturating_sub(1), 0);
                    }
                    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM, libc::SIGSEGV, libc::SIGBUS] {
                        libc::signal(signal, libc::SIG_DFL);
                    }
                    libc::signal(libc::SIGQUIT, libc::SIG_IGN);
                }
                // Should memory run out after all, the kernel is to kill this process and not the program.
                drop(std::fs::write("/proc/self/oom_score_adj", "1000"));
                let outcome =
                    write().map_or_else(|error| (-error.raw_os_error().unwrap_or(libc::EIO)).into(), u64::cast_signed);
                let status = i32::from(report.write_all(&outcome.to_ne_bytes()).is_err());
                // SAFETY: `_exit` runs none of the parent's exit handlers.
                unsafe { libc::_exit(status) }
            }
            pid => Ok(Child { pid, result }),
        }
    }

    pub fn wait(mut self) -> io::Result<u64> {
        let mut bytes = [0; 8];
        let reported = self.result.read_exact(&mut bytes);
        // SAFETY: the pid is this process's own child.
        while unsafe { libc::waitpid(self.pid, std::ptr::null_mut(), 0) } < 0
            && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
        {}
        reported.map_err(|_| io::Error::other("the process that was writing it died"))?;
        match i64::from_ne_bytes(bytes) {
            size @ 0.. => Ok(size.cast_unsigned()),
            errno => Err(io::Error::from_raw_os_error(-errno as i32)),
        }
    }
}
