//! What the runtime tells the diagnostics.

use crate::{ClassRef, Thread, World};
use std::time::{Duration, Instant};
use vmd_heap::{CollectionEvent, CollectionStart, ConcurrentPhase, ConcurrentReport};

/// One stop of the world.
pub struct Pause {
    pub name: &'static str,
    pub requested: Instant,
    /// When the last thread had stopped.
    pub reached: Instant,
    pub ended: Instant,
}

/// The first value of a counter that Java code publishes.
#[derive(Clone, Copy)]
pub enum CounterValue<'a> {
    Long(i64),
    /// A terminating zero comes on top of the capacity.
    Text {
        text: &'a [u8],
        capacity: usize,
    },
}

/// Unless it says otherwise, a hook must not allocate in the Java heap, block or run Java code.
pub trait Events: Sync {
    /// The VM exists, but no class is loaded yet.
    fn created(&self) {}

    fn class_loaded(&self, _class: ClassRef, _source: Option<&str>) {}

    /// The world is stopped, and the class's mirror is gone.
    fn class_unloaded(&self, _class: ClassRef) {}

    /// The world is stopped. The heap is whole, unless the previous collection failed to promote.
    fn collection_started(&self, _thread: &Thread, _world: &World, _start: &CollectionStart) {}

    /// The world is still stopped, and the heap is whole again.
    fn collection_finished(&self, _thread: &Thread, _world: &World, _event: &CollectionEvent) {}

    /// On the thread of a concurrent collector, while the program runs.
    fn concurrent_phase_started(&self, _phase: ConcurrentPhase) {}

    fn concurrent_phase_finished(&self, _report: &ConcurrentReport) {}

    /// Likewise, for [`ConcurrentStep::CycleFinished`](vmd_heap::ConcurrentStep::CycleFinished).
    fn cycle_finished(&self) {}

    /// The thread has had to wait for memory, and may have got none.
    fn allocation_stalled(&self, _thread: &Thread, _time: Duration, _is_satisfied: bool) {}

    fn paused(&self, _pause: &Pause) {}

    /// An `OutOfMemoryError` for the heap or the metaspace is about to be thrown. May stop the world.
    fn out_of_memory(&self, _thread: &Thread, _message: &str) {}

    /// Publishes a counter, and gives the bytes of its value, which last for good. The codes are the counter file's.
    fn create_counter(&self, _name: &str, _variability: u8, _unit: u8, _value: CounterValue) -> Option<*mut [u8]> {
        None
    }

    /// The block of all published counters.
    fn counters(&self) -> Option<*mut [u8]> {
        None
    }

    /// The process is about to end. May stop the world.
    fn exiting(&self, _thread: &Thread) {}
}
