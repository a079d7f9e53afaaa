//! The profiler: samples of where threads spend processor time, and of where they allocate.
//!
//! For processor time:
//! 1. Each thread gets a timer on its own CPU clock, which sends it SIGPROF ([`timers`]).
//! 2. The handler reads the stack where the signal found it, so safepoints bias nothing ([`walk`]). It may neither lock
//!    nor allocate, and so leaves the addresses of the methods in a free slot ([`slots`]).
//! 3. The recording thread empties the slots into a [`Tally`], which names the methods. So does a collection that is
//!    about to unload classes.
//!
//! Allocations are sampled outside any handler, and go straight to their tally ([`allocation`]).

mod allocation;
mod arch;
mod slots;
mod tally;
mod timers;
mod walk;

pub(crate) use allocation::{NextSample, allocated};
pub use tally::{FrameKind, Tally};
pub(crate) use timers::thread_started;

use crate::Thread;
use parking_lot::Mutex;
use std::cell::Cell;
use std::io;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};
use std::time::Duration;

/// How often the recording thread empties the slots and looks for new threads.
const UPKEEP_INTERVAL: Duration = Duration::from_millis(100);

/// Each is present while its event is recorded. Only running threads lock them, and never across a safepoint.
static PROCESSOR: Mutex<Option<Tally>> = Mutex::new(None);
static ALLOCATIONS: Mutex<Option<Tally>> = Mutex::new(None);

thread_local! {
    /// Whether this thread has stopped the world. The name is two words, so it is written only while this is false.
    static IS_PAUSING: Cell<bool> = const { Cell::new(false) };
    static PAUSE_NAME: Cell<&'static str> = const { Cell::new("") };
}

#[derive(Clone, Copy)]
pub enum Event {
    /// Weights count periods of a thread's processor time.
    Processor { period: Duration },
    /// Weights are bytes.
    Allocation,
}

/// Samples until `wait` returns false. It is given the longest that it may take, and runs as a safe thread.
pub fn record(thread: &Thread, event: Event, mut wait: impl FnMut(Duration) -> bool) -> io::Result<Tally> {
    let tally = if matches!(event, Event::Allocation) { &ALLOCATIONS } else { &PROCESSOR };
    match &mut *tally.lock() {
        Some(_) => return Err(io::Error::other("another profile of this event is being recorded")),
        vacant => *vacant = Some(Tally::default()),
    }
    let outcome = match event {
        Event::Processor { period } => record_processor(thread, period, wait),
        Event::Allocation => {
            allocation::start();
            while thread.blocked(|| wait(UPKEEP_INTERVAL)) {
                allocation::adapt();
            }
            allocation::stop();
            Ok(())
        }
    };
    let tally = tally.lock().take().expect("only its recorder takes a tally");
    outcome.map(|()| tally)
}

fn record_processor(thread: &Thread, period: Duration, mut wait: impl FnMut(Duration) -> bool) -> io::Result<()> {
    slots::prepare()?;
    thread.blocked(|| timers::start(period))?;
    while thread.blocked(|| wait(UPKEEP_INTERVAL).then(timers::follow_threads).is_some()) {
        PROCESSOR.lock().iter_mut().for_each(slots::drain);
    }
    let missed_threads = thread.blocked(timers::stop);
    for tally in PROCESSOR.lock().iter_mut() {
        slots::drain(tally);
        tally.missed_threads = missed_threads;
    }
    Ok(())
}

/// Names the methods of all samples so far, and forgets their addresses. The world is stopped, and classes that have
/// died are still listed.
pub(crate) fn before_unloading() {
    PROCESSOR.lock().iter_mut().for_each(slots::drain);
    [&PROCESSOR, &ALLOCATIONS].iter().for_each(|tally| tally.lock().iter_mut().for_each(Tally::forget_addresses));
}

/// Has this thread's samples show the pause while `operation` runs.
pub(crate) fn in_pause<R>(name: &'static str, operation: impl FnOnce() -> R) -> R {
    PAUSE_NAME.set(name);
    compiler_fence(SeqCst);
    IS_PAUSING.set(true);
    let result = operation();
    IS_PAUSING.set(false);
    result
}

/// For the signal handler.
fn current_pause() -> Option<&'static str> {
    IS_PAUSING.get().then(|| PAUSE_NAME.get())
}
