//! Sleeping on a word of memory, and the one-permit signal built on it.

use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// Sleeps while `word` holds `expected`. May return early for no reason.
pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
    let timeout = timeout.map(|timeout| libc::timespec {
        tv_sec: timeout.as_secs().min(i32::MAX as u64) as i64,
        tv_nsec: timeout.subsec_nanos().into(),
    });
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: both pointers outlive the call, and the kernel only reads through them.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, expected, timeout) };
}

pub(crate) fn wake(word: &AtomicU32, threads: i32) {
    // SAFETY: the kernel uses the address only as a key.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, threads) };
}

/// One permit, granted by any thread and taken only by the thread that owns it.
#[derive(Default)]
pub(crate) struct Permit(AtomicU32);

const ABSENT: u32 = 0;
const GRANTED: u32 = 1;
const AWAITED: u32 = 2;

impl Permit {
    pub fn grant(&self) {
        if self.0.swap(GRANTED, SeqCst) == AWAITED {
            wake(&self.0, 1);
        }
    }

    pub fn try_take(&self) -> bool {
        self.0.swap(ABSENT, SeqCst) == GRANTED
    }

    /// Waits for the permit; false if the deadline came first.
    pub fn take(&self, deadline: Option<Instant>) -> bool {
        while self.0.swap(AWAITED, SeqCst) != GRANTED {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                return self.try_take();
            }
            wait(&self.0, AWAITED, left);
        }
        // A swap, so that whatever a second granter wrote before its grant is visible too.
        self.0.swap(ABSENT, SeqCst);
        true
    }
}
