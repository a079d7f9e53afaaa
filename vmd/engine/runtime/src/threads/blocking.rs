//! Sleeping, parking and interrupts, and the thread status that tools see meanwhile.

use super::safepoint::ASYNC_EXCEPTION;
use super::{Status, Thread};
use crate::exceptions::java;
use crate::jdk::thread as fields;
use crate::{Handle, Result};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::time::{Duration, Instant};

impl Thread {
    pub fn status(&self) -> Status {
        // SAFETY: only `set_status` writes the word, and `Status::New` is 0.
        unsafe { std::mem::transmute(self.status.load(Relaxed)) }
    }

    pub(super) fn set_status(&self, status: Status) {
        self.status.store(status as u32, Relaxed);
        if let Some(object) = self.object() {
            object.set(&fields::STATUS, status as i32);
        }
    }

    pub(super) fn begin_waiting(&self, status: Status, object: Option<Handle>) {
        let on_monitor = status == Status::Blocked;
        (if on_monitor { &self.blocked_on_monitors } else { &self.waited }).count.fetch_add(1, Relaxed);
        self.waiting_since.set(Some((Instant::now(), on_monitor)));
        // SAFETY: the reference goes straight into a root.
        self.waiting_on.set(object.map(|object| unsafe { object.raw() }));
        self.set_status(status);
    }

    pub(super) fn end_waiting(&self) {
        if let Some((since, on_monitor)) = self.waiting_since.take() {
            let delays = if on_monitor { &self.blocked_on_monitors } else { &self.waited };
            delays.nanos.fetch_add(since.elapsed().as_nanos() as u64, Relaxed);
        }
        self.waiting_on.set(None);
        self.set_status(Status::Runnable);
    }

    /// How long the thread has been blocked on monitors and how long it has waited, its present wait included.
    pub fn delay_times(&self, _: &super::World) -> [Duration; 2] {
        [(&self.blocked_on_monitors, true), (&self.waited, false)].map(|(delays, on_monitor)| {
            let present = self.waiting_since.get().filter(|wait| wait.1 == on_monitor).map(|wait| wait.0.elapsed());
            Duration::from_nanos(delays.nanos.load(Relaxed)) + present.unwrap_or_default()
        })
    }

    pub(super) fn waiting<R>(&self, status: Status, object: Option<Handle>, wait: impl FnOnce() -> R) -> R {
        self.begin_waiting(status, object);
        let result = self.blocked(wait);
        self.end_waiting();
        result
    }

    fn is_interrupted(&self) -> bool {
        fence(SeqCst);
        self.object().is_some_and(|object| object.get::<bool>(&fields::INTERRUPTED))
    }

    pub(super) fn should_wake(&self) -> bool {
        self.is_interrupted() || self.poll_word.load(SeqCst) & ASYNC_EXCEPTION != 0
    }

    /// Reads and clears the interrupt status.
    pub(super) fn take_interrupt(&self) -> bool {
        let interrupted = self.is_interrupted();
        if let (true, Some(object)) = (interrupted, self.object()) {
            object.set(&fields::INTERRUPTED, false);
        }
        interrupted
    }

    /// Wakes the thread from any wait. Java code has set its interrupt status already.
    pub fn interrupt(&self) {
        self.wakeup.grant();
        self.parking.grant();
    }

    /// `Thread.sleep`.
    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let deadline = Instant::now().checked_add(duration);
        if duration.is_zero() {
            self.blocked(std::thread::yield_now);
        } else {
            self.begin_waiting(Status::Sleeping, None);
            while !self.should_wake() && self.blocked(|| self.wakeup.take(deadline)) {}
            self.end_waiting();
        }
        self.poll()?;
        if self.take_interrupt() { self.throw(java::INTERRUPTED, "sleep interrupted") } else { Ok(()) }
    }

    /// `LockSupport.park`.
    pub fn park(&self, timeout: Option<Duration>) {
        if self.parking.try_take() || self.should_wake() || timeout == Some(Duration::ZERO) {
            return;
        }
        let status = if timeout.is_some() { Status::TimedParked } else { Status::Parked };
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        self.waiting(status, None, || self.parking.take(deadline));
    }

    pub fn unpark(&self) {
        self.parking.grant();
    }

    /// `Thread.stop`: makes the thread of `target` throw `throwable` at its next poll.
    pub fn throw_in(&self, target: Handle, throwable: Handle) {
        self.stop_the_world("ThreadStop", |_| match Thread::of(target) {
            Some(thread) => {
                // SAFETY: the reference goes straight into a root.
                thread.async_exception.set(Some(unsafe { throwable.raw() }));
                thread.poll_word.fetch_or(ASYNC_EXCEPTION, SeqCst);
                thread.interrupt();
            }
            None => target.set(&fields::STILLBORN, true),
        });
    }
}
