//! Stopping the world.
//!
//! A thread is either *running* (in Java or in the VM, free to hold raw references) or *safe* (in native code or
//! blocked, touching no object). Both that and any request to the thread live in one word, its poll word.
//!
//! 1. The requester takes the lock on the thread list, so that threads neither start nor end.
//! 2. It sets `STOP` in every other poll word, and waits until each also shows `SAFE`.
//! 3. A running thread sees `STOP` at its next poll and turns safe. A safe thread that wants to run waits while
//!    `STOP` is set.
//! 4. The requester does its work on its own stack, clears `STOP` and wakes the waiters.
//!
//! A running thread must therefore never wait for anything that a stopped thread may hold: it either waits inside
//! [`Thread::blocked`], or takes a lock that nobody keeps across a safepoint.

use super::{Thread, futex};
use crate::events::Pause;
use crate::{Handle, java, vm};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Instant;

pub(super) const SAFE: u32 = 1;
const STOP: u32 = 2;
/// Another thread left a throwable for this one (`Thread.stop`).
pub(super) const ASYNC_EXCEPTION: u32 = 4;
/// The thread is to wait at its next poll in Java code (`Thread.suspend`).
const SUSPENDED: u32 = 8;
/// Compiled code skipped an access to a mapped file that has been cut short.
const FAULTED: u32 = 16;

/// Spins before sleeping: most threads reach a poll within microseconds.
const SPINS: u32 = 200;

/// Proof that every other thread is stopped.
pub struct World<'a> {
    /// All attached threads, the requester included, oldest first.
    pub threads: &'a [&'static Thread],
}

impl Thread {
    /// Whether the thread should call [`Thread::poll`]. Compiled code tests the same word against zero.
    #[inline(always)]
    pub fn poll_requested(&self) -> bool {
        self.poll_word.load(Relaxed) != 0
    }

    /// Stops here if the world is being stopped.
    #[inline]
    pub fn safepoint(&self) {
        if self.poll_word.load(Relaxed) & STOP != 0 {
            self.blocked(|| ());
        }
    }

    /// A poll in Java code: a safepoint that also delivers `Thread.suspend` and `Thread.stop`.
    #[cold]
    pub fn poll(&self) -> crate::Result<()> {
        self.safepoint();
        while let word = self.poll_word.load(Acquire)
            && word & SUSPENDED != 0
        {
            self.blocked(|| futex::wait(&self.poll_word, word | SAFE, None));
        }
        if self.poll_word.load(Relaxed) & FAULTED != 0 {
            self.poll_word.fetch_and(!FAULTED, Relaxed);
            return self.throw(java::INTERNAL, "a fault occurred in a recent unsafe memory access operation");
        } else if self.poll_word.load(Acquire) & ASYNC_EXCEPTION == 0 {
            return Ok(());
        }
        self.poll_word.fetch_and(!ASYNC_EXCEPTION, AcqRel);
        self.pending_exception.set(self.async_exception.take());
        Err(crate::Thrown)
    }

    /// Makes the thread throw an `InternalError` at its next poll. For its own signal handler.
    pub fn note_memory_fault(&self) {
        self.poll_word.fetch_or(FAULTED, Relaxed);
    }

    pub fn is_suspended(&self) -> bool {
        self.poll_word.load(Relaxed) & SUSPENDED != 0
    }

    /// `Thread.suspend` and `Thread.resume`, for the thread of `target`.
    pub fn set_suspended(&self, target: Handle, suspended: bool) {
        // The pause brings a target that is running Java code to a poll before this returns.
        self.stop_the_world("ThreadSuspend", |_| match Thread::of(target) {
            Some(thread) if suspended => thread.poll_word.fetch_or(SUSPENDED, AcqRel),
            Some(thread) => thread.poll_word.fetch_and(!SUSPENDED, AcqRel),
            None => 0,
        });
    }

    /// Runs `wait` as a safe thread: collections go ahead meanwhile, so it must not use handles.
    #[inline]
    pub fn blocked<R>(&self, wait: impl FnOnce() -> R) -> R {
        self.turn_safe();
        let result = wait();
        self.turn_running();
        result
    }

    /// The reverse of [`Thread::blocked`], for calls from native code into the VM.
    #[inline]
    pub fn running<R>(&self, work: impl FnOnce() -> R) -> R {
        self.turn_running();
        let result = work();
        self.turn_safe();
        result
    }

    /// Until the matching [`Thread::leave_critical`] the thread never turns safe, so no object moves.
    pub fn enter_critical(&self) {
        self.critical_depth.set(self.critical_depth.get() + 1);
    }

    pub fn leave_critical(&self) {
        self.critical_depth.set(self.critical_depth.get().saturating_sub(1));
    }

    #[inline]
    pub fn turn_safe(&self) {
        // Release: the collector must see this thread's frames and heap writes.
        if self.critical_depth.get() == 0 && self.poll_word.fetch_add(SAFE, AcqRel) & STOP != 0 {
            futex::wake(&self.poll_word, i32::MAX);
        }
    }

    #[inline]
    pub fn turn_running(&self) {
        if self.poll_word.compare_exchange(SAFE, 0, Acquire, Relaxed).is_err() {
            self.wait_for_world();
        }
    }

    #[cold]
    fn wait_for_world(&self) {
        loop {
            let word = self.poll_word.load(Acquire);
            if word & SAFE == 0 {
                return; // inside a critical region
            } else if word & STOP != 0 {
                futex::wait(&self.poll_word, word, None);
            } else if self.poll_word.compare_exchange(word, word & !SAFE, Acquire, Relaxed).is_ok() {
                return;
            }
        }
    }

    fn await_safe(&self) {
        for attempt in 0u32.. {
            let word = self.poll_word.load(Acquire);
            if word & SAFE != 0 {
                return;
            } else if attempt < SPINS {
                std::hint::spin_loop();
            } else {
                futex::wait(&self.poll_word, word, None);
            }
        }
    }

    /// Runs `operation` with every other thread stopped. `name` is HotSpot's for the same operation.
    ///
    /// The operation may use handles, but must not allocate in the Java heap, load a class or run Java code.
    pub fn stop_the_world<R>(&self, name: &'static str, operation: impl FnOnce(&World) -> R) -> R {
        self.stop_the_world_unless(name, || None, operation)
    }

    /// Like [`Thread::stop_the_world`], but when its turn comes `shortcut` may give the result without a pause.
    pub fn stop_the_world_unless<R>(
        &self,
        name: &'static str,
        shortcut: impl FnOnce() -> Option<R>,
        operation: impl FnOnce(&World) -> R,
    ) -> R {
        let threads = vm().threads.lock(self);
        if let Some(result) = shortcut() {
            return result;
        }
        let others = || threads.live.iter().filter(|other| !std::ptr::eq(**other, self));
        let requested = Instant::now();
        for other in others() {
            other.poll_word.fetch_or(STOP, AcqRel);
        }
        others().for_each(|other| other.await_safe());
        let reached = Instant::now();
        let result = crate::sampling::in_pause(name, || operation(&World { threads: &threads.live }));
        let ended = Instant::now();
        for other in others() {
            other.poll_word.fetch_and(!STOP, Release);
        }
        others().for_each(|other| futex::wake(&other.poll_word, i32::MAX));
        vm().events.paused(&Pause { name, requested, reached, ended });
        result
    }
}
