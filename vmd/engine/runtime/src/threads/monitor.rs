//! Java monitors.
//!
//! ```text
//! lock word   31                10 9           2 1 0
//! unlocked    0
//! thin        [ owner's id        | recursions  |0 0]
//! inflated    [ address of the Monitor          |0 1]
//! ```
//!
//! 1. An uncontended lock is taken and released with one compare-and-swap each.
//! 2. A contender, a waiter or a 256th recursion *inflates* it: swaps in a `Monitor` that records the thin owner.
//! 3. Contenders sleep on the monitor's owner word; waiters sleep on their own permit, queued in the monitor.
//! 4. Before each collection, idle monitors are detached from their objects and reused.

use super::{Status, Thread, futex};
use crate::exceptions::java;
use crate::metaspace;
use crate::{Handle, Result, World, vm};
use parking_lot::Mutex;
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::{Duration, Instant};
use vmd_heap::ObjRef;

pub const INFLATED: u32 = 1;
pub const ONE_RECURSION: u32 = 1 << 2;
pub const RECURSIONS: u32 = 0xff << 2;
pub const OWNER_SHIFT: u32 = 10;
/// In a monitor's owner word: somebody may be asleep on it.
pub(crate) const CONTENDED: u32 = 1;
/// How long a contender spins before each attempt, until it sleeps. Every attempt takes the line from the owner's cache.
const BACK_OFF: [u32; 8] = [0, 4, 8, 16, 32, 64, 128, 256];

#[repr(C)]
pub struct Monitor {
    /// The owner's thin lock word, or 0, with `CONTENDED`.
    pub owner: AtomicU32,
    /// Entries beyond the first. Only the owner touches it, once the monitor is published.
    pub recursions: AtomicU32,
    /// Threads that are entering or waiting. They count themselves before they turn safe, which holds deflation off.
    users: AtomicU32,
    object: Cell<Option<ObjRef>>,
    waiters: Mutex<VecDeque<&'static Thread>>,
}

// SAFETY: `object` is written before the monitor is published and otherwise only while the world is stopped.
unsafe impl Sync for Monitor {}

#[derive(Default)]
pub(crate) struct Monitors {
    used: Vec<&'static Monitor>,
    spare: Vec<&'static Monitor>,
}

impl Monitors {
    pub fn deflate_idle(&mut self, _: &World) {
        let Monitors { used, spare } = self;
        spare.extend(used.extract_if(.., |monitor| {
            let idle = monitor.owner.load(Relaxed) == 0 && monitor.users.load(Relaxed) == 0;
            if let (true, Some(object)) = (idle, monitor.object.get()) {
                object.lock_word().store(0, Relaxed);
            }
            idle
        }));
    }

    pub fn roots(&self) -> impl Iterator<Item = &Cell<Option<ObjRef>>> {
        self.used.iter().map(|monitor| &monitor.object)
    }
}

impl Monitor {
    fn of(word: u32) -> Option<&'static Monitor> {
        // SAFETY: an inflated lock word holds the address of a monitor, and monitors are never freed.
        (word & INFLATED != 0).then(|| unsafe { &*((word - INFLATED) as usize as *const Monitor) })
    }

    fn inflate(object: ObjRef) -> &'static Monitor {
        if let Some(monitor) = Monitor::of(object.lock_word().load(Acquire)) {
            return monitor;
        }
        let mut monitors = vm().monitors.lock();
        let fresh = monitors.spare.pop().unwrap_or_else(|| {
            let zero = || AtomicU32::new(0);
            let waiters = Mutex::default();
            metaspace::forever(Monitor {
                owner: zero(),
                recursions: zero(),
                users: zero(),
                object: None.into(),
                waiters,
            })
        });
        fresh.object.set(Some(object));
        let inflated = metaspace::address(fresh) | INFLATED;
        loop {
            let word = object.lock_word().load(Acquire);
            if let Some(monitor) = Monitor::of(word) {
                monitors.spare.push(fresh);
                return monitor;
            }
            fresh.owner.store(word & !RECURSIONS, Relaxed);
            fresh.recursions.store((word & RECURSIONS) / ONE_RECURSION, Relaxed);
            if object.lock_word().compare_exchange(word, inflated, AcqRel, Relaxed).is_ok() {
                monitors.used.push(fresh);
                return fresh;
            }
        }
    }

    fn owner(&self) -> u32 {
        self.owner.load(Relaxed) & !CONTENDED
    }

    fn try_enter(&self, thread: &Thread) -> bool {
        if self.owner() == thread.lock_word {
            self.recursions.store(self.recursions.load(Relaxed) + 1, Relaxed);
            return true;
        }
        self.owner.compare_exchange(0, thread.lock_word, Acquire, Relaxed).is_ok()
    }

    /// Sleeps until `thread` owns the monitor. The caller is counted in `users`.
    fn acquire(&self, thread: &Thread) {
        loop {
            let owner = self.owner.load(Relaxed);
            // Taken as contended, because others may still be asleep behind this thread.
            let wanted = if owner == 0 { thread.lock_word } else { owner } | CONTENDED;
            if self.owner.compare_exchange(owner, wanted, Acquire, Relaxed).is_ok() {
                if owner == 0 {
                    return;
                }
                futex::wait(&self.owner, wanted, None);
            }
        }
    }

    fn release(&self) {
        if self.owner.swap(0, Release) & CONTENDED != 0 {
            futex::wake(&self.owner, 1);
        }
    }
}

/// The id ([`Thread::id`]) of the thread that holds `object`'s monitor.
pub fn owner_id(object: ObjRef) -> Option<u32> {
    let word = object.lock_word().load(Acquire);
    let id = Monitor::of(word).map_or(word, Monitor::owner) >> OWNER_SHIFT;
    (id != 0).then_some(id)
}

impl Thread {
    /// Takes the monitor if that needs no waiting. Never reaches a safepoint.
    #[inline]
    pub fn try_lock(&self, object: ObjRef) -> bool {
        let Err(word) = object.lock_word().compare_exchange(0, self.lock_word, Acquire, Acquire) else {
            return true;
        };
        match Monitor::of(word) {
            Some(monitor) => monitor.try_enter(self),
            None => {
                word & !RECURSIONS == self.lock_word
                    && word & RECURSIONS != RECURSIONS
                    && object.lock_word().compare_exchange(word, word + ONE_RECURSION, Relaxed, Relaxed).is_ok()
            }
        }
    }

    pub fn lock(&self, object: Handle) {
        for spins in BACK_OFF {
            (0..spins).for_each(|_| std::hint::spin_loop());
            // SAFETY: `try_lock` reaches no safepoint.
            if self.try_lock(unsafe { object.raw() }) {
                return;
            }
        }
        // SAFETY: inflating reaches no safepoint.
        let monitor = Monitor::inflate(unsafe { object.raw() });
        if !monitor.try_enter(self) {
            monitor.users.fetch_add(1, Relaxed);
            self.waiting(Status::Blocked, Some(object), || monitor.acquire(self));
            monitor.users.fetch_sub(1, Relaxed);
        }
    }

    /// Leaves the monitor once; false if this thread does not hold it. Never reaches a safepoint.
    #[inline]
    pub fn unlock(&self, object: ObjRef) -> bool {
        let mut outcome = object.lock_word().compare_exchange(self.lock_word, 0, Release, Acquire);
        while let Err(word) = outcome {
            if let Some(monitor) = Monitor::of(word) {
                if monitor.owner() != self.lock_word {
                    return false;
                }
                match monitor.recursions.load(Relaxed) {
                    0 => monitor.release(),
                    count => monitor.recursions.store(count - 1, Relaxed),
                }
                return true;
            } else if word & !RECURSIONS != self.lock_word {
                return false;
            }
            outcome = object.lock_word().compare_exchange(word, word - ONE_RECURSION, Relaxed, Acquire);
        }
        true
    }

    pub fn holds_lock(&self, object: Handle) -> bool {
        // SAFETY: only the header is read.
        owner_id(unsafe { object.raw() }) == Some(self.id())
    }

    /// Runs `work` inside `object`'s monitor.
    pub fn synchronized<R>(&self, object: Handle, work: impl FnOnce() -> R) -> R {
        self.lock(object);
        let result = work();
        // SAFETY: `unlock` reaches no safepoint.
        self.unlock(unsafe { object.raw() });
        result
    }

    fn require_lock(&self, object: Handle) -> Result<()> {
        if self.holds_lock(object) {
            return Ok(());
        }
        self.throw(java::ILLEGAL_MONITOR_STATE, "current thread is not owner")
    }

    /// `Object.wait`.
    pub fn wait(&self, object: Handle, timeout: Option<Duration>) -> Result<()> {
        self.require_lock(object)?;
        if self.take_interrupt() {
            return self.throw_bare(java::INTERRUPTED);
        }
        // SAFETY: inflating reaches no safepoint.
        let monitor = Monitor::inflate(unsafe { object.raw() });
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        monitor.users.fetch_add(1, Relaxed);
        self.notified.store(false, Relaxed);
        monitor.waiters.lock().push_back(self.forever());
        let recursions = monitor.recursions.swap(0, Relaxed);
        let status = if timeout.is_some() { Status::TimedWaiting } else { Status::Waiting };
        self.begin_waiting(status, Some(object));
        monitor.release();
        let mut in_time = true;
        while in_time && !self.notified.load(Acquire) && !self.should_wake() {
            in_time = self.blocked(|| self.wakeup.take(deadline));
        }
        if !monitor.try_enter(self) {
            self.set_status(Status::Blocked);
            self.blocked(|| monitor.acquire(self));
        }
        self.end_waiting();
        monitor.recursions.store(recursions, Relaxed);
        monitor.users.fetch_sub(1, Relaxed);
        // A notified thread returns normally even if it was interrupted too, so that no notification is lost.
        if !self.notified.load(Relaxed) {
            monitor.waiters.lock().retain(|waiter| !std::ptr::eq(*waiter, self));
            self.poll()?;
            if self.take_interrupt() {
                return self.throw_bare(java::INTERRUPTED);
            }
        }
        Ok(())
    }

    /// `Object.notify`, or `notifyAll`.
    pub fn notify(&self, object: Handle, all: bool) -> Result<()> {
        self.require_lock(object)?;
        // SAFETY: only the header is read.
        let Some(monitor) = Monitor::of(unsafe { object.raw() }.lock_word().load(Acquire)) else {
            return Ok(()); // a thin lock has no waiters
        };
        let mut waiters = monitor.waiters.lock();
        let count = if all { waiters.len() } else { waiters.len().min(1) };
        for waiter in waiters.drain(..count) {
            waiter.set_status(Status::Blocked);
            waiter.blocked_on_monitors.count.fetch_add(1, Relaxed);
            waiter.notified.store(true, Release);
            waiter.wakeup.grant();
        }
        Ok(())
    }
}
