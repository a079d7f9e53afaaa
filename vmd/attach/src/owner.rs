//! Acts with the rights of a target's owner and no more.
//!
//! Ids belong to a process, so the work happens in a child. That child is a copy of a threaded program: it may make
//! system calls, but must not allocate or take a lock.

use std::ffi::{CStr, CString};
use std::io::{self, PipeWriter, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;
use std::{ptr, thread};

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::stat::Mode;
use nix::unistd::{Uid, UnlinkatFlags, User, geteuid, unlinkat};

/// A file system that the owner controls can make any call hang.
const CHILD_TIMEOUT_MS: u16 = 5000;

/// The effective ids of a process.
#[derive(Clone, Debug)]
pub(crate) struct Owner {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

impl Owner {
    pub fn name(&self) -> String {
        User::from_uid(Uid::from_raw(self.uid)).ok().flatten().map_or_else(|| self.uid.to_string(), |user| user.name)
    }

    /// Whether acting as the owner means changing ids, which only root can do.
    pub fn differs(&self) -> bool {
        geteuid().is_root() && (self.uid, self.gid) != (0, nix::unistd::getegid().as_raw())
    }

    /// Opens `path` as if `root` were `/`, so that no link leads out of it. A link in the last place is not followed.
    pub fn open(&self, root: BorrowedFd<'_>, path: impl AsRef<Path>, flags: OFlag) -> io::Result<OwnedFd> {
        let path = CString::new(path.as_ref().as_os_str().as_bytes())?;
        let follow = if flags.contains(OFlag::O_DIRECTORY) { OFlag::empty() } else { OFlag::O_NOFOLLOW };
        // Opening a planted FIFO or terminal must neither block nor give us a controlling terminal.
        let passive = if flags.contains(OFlag::O_PATH) { OFlag::empty() } else { OFlag::O_NONBLOCK | OFlag::O_NOCTTY };
        let mode = if flags.contains(OFlag::O_CREAT) { Mode::S_IRUSR | Mode::S_IWUSR } else { Mode::empty() };
        let how = OpenHow::new()
            .flags(flags | follow | passive | OFlag::O_CLOEXEC)
            .mode(mode)
            .resolve(ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS);
        let fd = self.run(|| openat2(root, path.as_c_str(), how).map(IntoRawFd::into_raw_fd))?;
        // SAFETY: the descriptor was just opened in our table, and nothing else owns it.
        Ok(unsafe { OwnedFd::from_raw_fd(fd) })
    }

    pub fn remove_file(&self, directory: BorrowedFd<'_>, name: &str) -> io::Result<()> {
        let name = CString::new(name)?;
        self.run(|| unlinkat(directory, name.as_c_str(), UnlinkatFlags::NoRemoveDir).map(|()| 0)).map(drop)
    }

    /// Runs `call`, which must only make system calls, as the owner. Descriptors that it opens are ours.
    pub fn run(&self, call: impl FnOnce() -> nix::Result<i32>) -> io::Result<i32> {
        if !self.differs() {
            return Ok(call()?);
        }
        let (mut answers, answer) = io::pipe()?;
        let child = Child::spawn(libc::CLONE_FILES, || {
            let result = self.assume().and_then(|()| call()).unwrap_or_else(|errno| -(errno as i32));
            let _ = nix::unistd::write(&answer, &result.to_ne_bytes());
        })?;
        let ready = loop {
            match poll(&mut [PollFd::new(answers.as_fd(), PollFlags::POLLIN)], CHILD_TIMEOUT_MS) {
                Err(Errno::EINTR) => {}
                other => break other == Ok(1),
            }
        };
        if !ready {
            child.kill();
            // The child shares our descriptors, so the pipe stays open until it is gone.
            thread::spawn(move || (child.wait(), answers, answer));
            return Err(io::ErrorKind::TimedOut.into());
        }
        child.wait();
        let mut result = [0; 4];
        answers.read_exact(&mut result)?;
        let result = i32::from_ne_bytes(result);
        if result < 0 { Err(io::Error::from_raw_os_error(-result)) } else { Ok(result) }
    }

    /// Changes the effective ids only: the real ones keep the owner from signalling or tracing the child.
    fn assume(&self) -> nix::Result<()> {
        const UNCHANGED: u32 = u32::MAX;
        self.change_ids(UNCHANGED, UNCHANGED)
    }

    /// Changes all ids, with no way back. Tracing goes by the real ones.
    pub fn assume_for_good(&self) -> nix::Result<()> {
        self.change_ids(self.uid, self.gid)
    }

    /// The arguments are the real and saved ids.
    fn change_ids(&self, uid: u32, gid: u32) -> nix::Result<()> {
        if !self.differs() {
            return Ok(());
        }
        // SAFETY: the pointer and length describe `groups`. These are the bare calls because libc's wrappers would
        // wait for threads that the child does not have.
        unsafe {
            Errno::result(libc::syscall(libc::SYS_setgroups, self.groups.len(), self.groups.as_ptr()))?;
            Errno::result(libc::syscall(libc::SYS_setresgid, gid, self.gid, gid))?;
            Errno::result(libc::syscall(libc::SYS_setresuid, uid, self.uid, uid)).map(drop)
        }
    }
}

/// A process that removes a directory and its one file when this is dropped, or when we die, even of SIGKILL.
pub(crate) struct Janitor {
    alive: Option<PipeWriter>,
    child: Child,
}

impl Janitor {
    /// A VM may still be writing other files there, which it removes itself, so the janitor keeps trying this long.
    const ATTEMPTS: u32 = 3600;
    const PAUSE: Duration = Duration::from_secs(1);

    pub fn start(owner: &Owner, parent: BorrowedFd<'_>, directory: &CStr, file: &CStr) -> io::Result<Self> {
        let (watch, alive) = io::pipe()?;
        let child = Child::spawn(0, || {
            close_all_but(&mut [watch.as_raw_fd(), parent.as_raw_fd()]);
            // Leaving the session keeps Ctrl-C away.
            if nix::unistd::setsid().is_err() || owner.assume().is_err() {
                return;
            }
            while nix::unistd::read(&watch, &mut [0]) == Err(Errno::EINTR) {}
            let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW;
            let Ok(inside) = nix::fcntl::openat(parent, directory, flags, Mode::empty()) else { return };
            for _ in 0..Self::ATTEMPTS {
                let _ = unlinkat(&inside, file, UnlinkatFlags::NoRemoveDir);
                if unlinkat(parent, directory, UnlinkatFlags::RemoveDir) != Err(Errno::ENOTEMPTY) {
                    return;
                }
                thread::sleep(Self::PAUSE);
            }
        })?;
        Ok(Self { alive: Some(alive), child })
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        self.alive.take();
        let child = self.child;
        thread::spawn(move || child.wait());
    }
}

pub(crate) fn close_all_but(keep: &mut [i32]) {
    keep.sort_unstable();
    let firsts = [0].into_iter().chain(keep.iter().map(|fd| fd + 1));
    for (first, last) in firsts.zip(keep.iter().map(|fd| fd - 1).chain([i32::MAX])) {
        if first <= last {
            // SAFETY: only a child calls this, and it never again uses or drops what owns these descriptors.
            unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
        }
    }
}

/// A forked child that has not been waited for.
#[derive(Clone, Copy)]
pub(crate) struct Child(pub libc::pid_t);

impl Child {
    /// The child sends no SIGCHLD, so that other code which waits for children never sees it.
    fn spawn(flags: i32, work: impl FnOnce()) -> io::Result<Self> {
        // SAFETY: without CLONE_VM this is a fork. The child runs `work`, which keeps to system calls, with signals
        // blocked so that none of our handlers runs in it, and leaves without running destructors.
        unsafe {
            let pid = Errno::result(libc::syscall(
                libc::SYS_clone,
                libc::c_long::from(flags),
                0usize,
                0usize,
                0usize,
                0usize,
            ))?;
            if pid == 0 {
                let mut all = std::mem::zeroed();
                libc::sigfillset(&mut all);
                libc::sigprocmask(libc::SIG_SETMASK, &all, ptr::null_mut());
                work();
                libc::_exit(0);
            }
            Ok(Self(pid as libc::pid_t))
        }
    }

    pub fn kill(self) {
        // SAFETY: the child has not been waited for, so the pid is still its own.
        unsafe { libc::kill(self.0, libc::SIGKILL) };
    }

    pub fn wait(self) {
        // SAFETY: a null status pointer is allowed.
        while Errno::result(unsafe { libc::waitpid(self.0, ptr::null_mut(), libc::__WALL) }) == Err(Errno::EINTR) {}
    }
}
