//! Everything that a keeper waits for: the VM's output, signals, and the daemon's wake-up call.

use std::fs::{File, OpenOptions};
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{Id, WaitPidFlag, waitid};

use crate::service::Exit;
use crate::store::journal::{Rotation, Writer};
use crate::store::{Moment, ServiceDir};

pub struct Inbox {
    output: File,
    wake: File,
    signals: SignalFd,
    log: Log,
    exit: Option<(u32, Exit)>,
    /// SIGTERM or SIGINT has arrived.
    pub told_to_quit: bool,
}

/// Open for writing too, so that it never reads as ended.
fn open_fifo(path: &Path) -> std::io::Result<File> {
    OpenOptions::new().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path)
}

impl Inbox {
    pub fn open(dir: &ServiceDir, rotation: Rotation) -> Result<Self> {
        let mask = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
        mask.thread_block()?;
        Ok(Self {
            output: open_fifo(&dir.output())?,
            wake: open_fifo(&dir.wake())?,
            signals: SignalFd::with_flags(&mask, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?,
            log: Log { dir: dir.logs(), rotation, writer: None, lost_bytes: 0 },
            exit: None,
            told_to_quit: false,
        })
    }

    /// Copies output until something else happens or `longest` has passed, then reaps children.
    pub fn wait(&mut self, longest: Duration, vm: Option<u32>) {
        let until = Instant::now() + longest;
        loop {
            let left = until.saturating_duration_since(Instant::now());
            let timeout = PollTimeout::try_from(left.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX);
            let sources = [self.output.as_fd(), self.wake.as_fd(), self.signals.as_fd()];
            let mut sources = sources.map(|source| PollFd::new(source, PollFlags::POLLIN));
            let only_output = poll(&mut sources, timeout) == Ok(1) && sources[0].any() == Some(true);
            self.copy_output();
            if !only_output || left.is_zero() {
                break;
            }
        }
        while self.wake.read(&mut [0; 64]).is_ok_and(|count| count > 0) {}
        while let Ok(Some(signal)) = self.signals.read_signal() {
            self.told_to_quit |= matches!(signal.ssi_signo.cast_signed(), libc::SIGTERM | libc::SIGINT);
        }
        self.reap(vm);
    }

    fn copy_output(&mut self) {
        let mut buffer = [0; 64 << 10];
        // As much as the largest pipe holds: enough to empty it, yet a flood cannot keep us here.
        for _ in 0..16 {
            match self.output.read(&mut buffer) {
                Ok(count @ 1..) => self.log.append(&buffer[..count]),
                _ => break,
            }
        }
    }

    fn reap(&mut self, vm: Option<u32>) {
        let mut status = 0;
        // SAFETY: `status` is a live integer. (nix's wrapper fails on a death by a real-time signal.)
        while let pid @ 1.. = unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG) } {
            if Some(pid.cast_unsigned()) == vm {
                let code = libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status));
                let signal = libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status));
                self.exit = Some((pid.cast_unsigned(), Exit { time_ms: Moment::now(), code, signal }));
            }
        }
    }

    pub fn has_children(&self) -> bool {
        waitid(Id::All, WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT) != Err(Errno::ECHILD)
    }

    pub fn take_exit(&mut self, vm: u32) -> Option<Exit> {
        self.exit.take().filter(|&(pid, _)| pid == vm).map(|(_, exit)| exit)
    }

    /// Puts a line of the keeper's own into the log.
    pub fn note(&mut self, text: &str) {
        self.log.append(format!("vmd: {text}\n").as_bytes());
    }
}

/// Drops what a full disk will not take, and says so later: a VM must not hang on its output.
struct Log {
    dir: PathBuf,
    rotation: Rotation,
    writer: Option<Writer>,
    lost_bytes: usize,
}

impl Log {
    fn append(&mut self, text: &[u8]) {
        if self.try_append(text).is_err() {
            self.lost_bytes += text.len();
        }
    }

    fn try_append(&mut self, text: &[u8]) -> std::io::Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            empty => empty.insert(Writer::open(&self.dir, self.rotation)?),
        };
        if self.lost_bytes > 0 {
            let notice = format!("\nvmd: up to {} bytes of output could not be written here\n", self.lost_bytes);
            writer.append(notice.as_bytes())?;
            self.lost_bytes = 0;
        }
        writer.append(text)
    }
}
