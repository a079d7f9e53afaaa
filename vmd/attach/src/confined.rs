//! Parses what a target controls in a child that has only its owner's ids, and little memory.
//!
//! Unlike the children of [`crate::owner`], this one allocates. It is made with libc's `fork`, which leaves `malloc`
//! usable in the copy of a threaded program. The work must take no other lock.

use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::unistd::{ForkResult, fork};

use crate::error::{Context, Error, Result};
use crate::owner::{Child, Owner, close_all_but};
use crate::socket::{MAX_REPLY_BYTES, Patience, Target};

const CHECK_INTERVAL_MS: u8 = 50;
/// The last byte of the child's answer. Any other ending means that it died.
const SUCCEEDED: u8 = 0;
const FAILED: u8 = 1;

pub(crate) struct Confinement<'a> {
    /// Completes "cannot ...".
    pub action: &'a str,
    /// What the child may allocate.
    pub memory_bytes: u64,
    /// The descriptors that the work uses. The child has no others.
    pub descriptors: &'a [RawFd],
}

impl Confinement<'_> {
    /// The child is killed when nobody wants its result any more, or when we die.
    pub fn run(&self, target: &Target, work: impl FnOnce() -> Result<Vec<u8>, String>) -> Result<Vec<u8>> {
        let action = || self.action.to_owned();
        let (answers, mut answer) = io::pipe().cannot(action)?;
        // SAFETY: the child keeps to system calls and `malloc`, and leaves without running our destructors.
        let child = match unsafe { fork() }.cannot(action)? {
            ForkResult::Parent { child } => Child(child.as_raw()),
            ForkResult::Child => {
                let _ = catch_unwind(AssertUnwindSafe(|| {
                    let entered = self.enter(&target.process.owner, &answer);
                    let outcome =
                        entered.map_err(|error| format!("cannot {}: {error}", self.action)).and_then(|()| work());
                    let (bytes, ending) = outcome.map_or_else(|why| (why.into_bytes(), FAILED), |ok| (ok, SUCCEEDED));
                    answer.write_all(&bytes).and_then(|()| answer.write_all(&[ending]))
                }));
                // SAFETY: `_exit` has no preconditions.
                unsafe { libc::_exit(0) }
            }
        };
        drop(answer);
        let answer = self.collect(target, answers);
        // Its end also lets go of any thread that it still traces.
        child.kill();
        if answer.is_ok() {
            child.wait();
        } else {
            // It may be stuck in a file system of the owner's.
            std::thread::spawn(move || child.wait());
        }
        let mut bytes = answer?;
        match bytes.pop() {
            Some(SUCCEEDED) => Ok(bytes),
            Some(FAILED) => Err(Error::Refused(String::from_utf8_lossy(&bytes).into_owned())),
            _ => Err(Error::Limit(format!(
                "cannot {}: the process that did so was killed, or needed more than {} MiB",
                self.action,
                self.memory_bytes >> 20
            ))),
        }
    }

    fn enter(&self, owner: &Owner, answer: &PipeWriter) -> io::Result<()> {
        const PAGE_BYTES: u64 = 4096;
        let sizes = std::fs::read_to_string("/proc/self/statm")?;
        let pages: u64 =
            sizes.split(' ').nth(5).and_then(|data| data.parse().ok()).ok_or(io::ErrorKind::InvalidData)?;
        close_all_but(&mut [self.descriptors, &[answer.as_raw_fd()]].concat());
        let limit = |resource, bytes: u64| {
            let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
            // SAFETY: both calls take a valid `rlimit`.
            Errno::result(unsafe {
                libc::getrlimit(resource, &mut limit);
                limit.rlim_cur = limit.rlim_cur.min(bytes);
                libc::setrlimit(resource, &limit)
            })
        };
        limit(libc::RLIMIT_DATA, pages * PAGE_BYTES + self.memory_bytes)?;
        owner.assume_for_good()?;
        // SAFETY: these take integers, and a full signal set is valid.
        unsafe {
            // Our memory may hold keys, so the owner must not trace the child or get its core.
            Errno::result(libc::prctl(libc::PR_SET_DUMPABLE, 0))?;
            Errno::result(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))?;
            let mut all = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::sigprocmask(libc::SIG_SETMASK, &all, std::ptr::null_mut());
        }
        Ok(())
    }

    fn collect(&self, target: &Target, mut answers: io::PipeReader) -> Result<Vec<u8>> {
        let deadline = Instant::now() + Duration::from_secs(Patience::Long as u64);
        let (mut bytes, mut buffer) = (Vec::new(), vec![0; 1 << 16]);
        while Instant::now() < deadline && bytes.len() <= MAX_REPLY_BYTES {
            target.check_wanted()?;
            if poll(&mut [PollFd::new(answers.as_fd(), PollFlags::POLLIN)], CHECK_INTERVAL_MS) == Ok(1) {
                match answers.read(&mut buffer).cannot(|| self.action.to_owned())? {
                    0 => return Ok(bytes),
                    length => bytes.extend(&buffer[..length]),
                }
            }
        }
        Err(Error::Limit(format!("cannot {} within an hour and {} MiB of text", self.action, MAX_REPLY_BYTES >> 20)))
    }
}
