//! ZGC: marks and compacts the whole heap while the program runs.
//!
//! Each reference in the heap has a [`colour`], and one colour is good at a time. The load [`barrier`] repairs any
//! other before the program sees it, so the program only ever holds objects that are marked and in their final place.
//!
//! 1. Mark start, with the world stopped: makes the next marking colour the good one, and notes the roots.
//! 2. Concurrent [`mark`], which also redirects the references to whatever the previous cycle moved.
//! 3. Mark end, with the world stopped: confirms that nothing is left to mark, and clears the weak roots.
//! 4. Concurrent processing of [`references`].
//! 5. Concurrent selection: frees the empty [`pages`], and gives each sparse one a [`forwarding`] table.
//! 6. Relocate start, with the world stopped: makes "remapped" the good colour, and moves what the roots point to.
//! 7. Concurrent [`relocate`]: moves the rest, and frees each page as soon as it is empty.
//!
//! The pauses look at roots only. The [`director`] starts cycles, and a thread that finds no memory has to [`stall`].

pub(crate) mod barrier;
pub(crate) mod colour;
mod cycle;
mod director;
mod forwarding;
mod mark;
mod pages;
mod ranges;
mod references;
mod relocate;
mod report;
mod space;
mod stall;
mod walk;

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use self::cycle::State;
pub use self::report::{CycleReport, Occupancy, PageCounts};
use self::space::Space;
pub use self::stall::{Attempt, Stall};
use crate::access::{self, BarrierKind};
use crate::collector::{Collector, Pause};
use crate::{Address, Cause, CollectionKind, ConcurrentStep, Heap, HeapError, HeapSettings, HeapUsage, ObjRef};

pub(crate) use self::pages::reserved_size;

pub(crate) struct Z {
    /// Boxed, since the barrier keeps its address.
    space: Box<Space>,
    settings: HeapSettings,
    soft_max_size: AtomicUsize,
    /// The use at which an idle director wants to look again.
    alarm: AtomicUsize,
    request: Mutex<Option<Cause>>,
    /// Changes only while the world is stopped.
    started_cycles: AtomicU64,
    finished_cycles: AtomicU64,
    last_cycle: Mutex<Option<CycleReport>>,
    /// Held for a pause or a concurrent step, which never overlap.
    state: Mutex<State>,
}

impl Z {
    pub fn new(start: Address, settings: &HeapSettings) -> Result<Z, HeapError> {
        let space = Box::new(Space::new(start, settings)?);
        colour::reset();
        barrier::install(&space);
        access::set_mode(false, BarrierKind::Coloured, 0);
        Ok(Z {
            space,
            soft_max_size: AtomicUsize::new(settings.z.soft_max_size.unwrap_or(settings.max_size)),
            alarm: AtomicUsize::new(0),
            request: Mutex::new(None),
            started_cycles: AtomicU64::new(0),
            finished_cycles: AtomicU64::new(0),
            last_cycle: Mutex::new(None),
            state: Mutex::new(State::new(settings)),
            settings: settings.clone(),
        })
    }

    /// Takes the cycle on until `is_done`, without letting the world go on.
    fn run_until(&self, pause: &mut Pause, mut is_done: impl FnMut() -> bool) {
        while !is_done() {
            if matches!(self.concurrent_step(pause.heap), ConcurrentStep::NeedsPause) {
                self.concurrent_pause(pause);
            }
        }
    }
}

impl Collector for Z {
    fn allocate_buffer(&self, needed: usize, wanted: usize) -> Option<(Address, usize)> {
        self.space.pages.allocate_buffer(needed, wanted)
    }

    fn allocate_object(&self, bytes: usize) -> Option<Address> {
        self.space.pages.allocate_object(bytes, None)
    }

    fn collect(&self, pause: &mut Pause, _: CollectionKind, cause: Cause) {
        let awaited = self.request_cycle(cause);
        self.run_until(pause, || Some(self.finished_cycles()) >= awaited);
    }

    fn collect_for_allocation(&self, pause: &mut Pause, bytes: usize) -> Option<Address> {
        let (mut stall, mut attempt) = (Stall::new(self, bytes), Attempt::Wait);
        self.run_until(pause, || {
            attempt = stall.attempt();
            attempt != Attempt::Wait
        });
        if let Attempt::Allocated(memory) = attempt { Some(memory) } else { None }
    }

    fn usage(&self) -> HeapUsage {
        HeapUsage { old: self.space.pages.usage(), ..HeapUsage::default() }
    }

    fn swept_bytes(&self) -> usize {
        self.space.pages.taken().saturating_sub(self.usage().used())
    }

    fn request_concurrent_cycle(&self) -> bool {
        self.request_cycle(Cause::MetadataThreshold).is_some()
    }

    fn request_cycle(&self, cause: Cause) -> Option<u64> {
        let mut request = self.request.lock();
        if *request != Some(Cause::MetadataClearSoftReferences) {
            *request = Some(cause);
        }
        Some(self.started_cycles.load(Relaxed) + 1)
    }

    fn finished_cycles(&self) -> u64 {
        self.finished_cycles.load(Acquire)
    }

    fn concurrent_step(&self, heap: &Heap) -> ConcurrentStep {
        self.step(heap, &mut self.state.lock())
    }

    fn concurrent_pause(&self, pause: &mut Pause) {
        self.pause(pause, &mut self.state.lock());
    }

    fn as_z(&self) -> Option<&Z> {
        Some(self)
    }

    fn outline(&self) -> crate::Outline {
        crate::Outline { pages: self.space.outline(), ..crate::Outline::default() }
    }

    /// Garbage is never repaired, so a page cannot be read from end to end. See [`walk`] instead.
    fn used_ranges(&self) -> Vec<Range<Address>> {
        Vec::new()
    }

    fn audit_object(&self, object: ObjRef) -> Result<(), String> {
        self.space.audit_object(object)
    }

    fn audit_reference(&self, slot: Address, _: ObjRef) -> Result<(), String> {
        colour::audit(barrier::word(slot).load(Relaxed))
    }
}

/// What only ZGC has. Under another collector these do nothing.
impl Heap {
    /// Whether so much has been allocated that an idle [`Heap::concurrent_step`] should not wait its time out.
    pub fn take_alarm(&self) -> bool {
        self.collector.as_z().is_some_and(|z| {
            z.alarm.fetch_update(Relaxed, Relaxed, |at| (z.space.pages.used() >= at).then_some(usize::MAX)).is_ok()
        })
    }

    /// Where other collectors need [`Heap::collect_for_allocation`], ZGC has the thread wait.
    pub fn stall(&self, bytes: usize) -> Option<Stall<'_>> {
        self.collector.as_z().map(|z| Stall::new(z, bytes))
    }

    /// What the latest [`ConcurrentStep::CycleFinished`] was about.
    pub fn last_cycle(&self) -> Option<CycleReport> {
        *self.collector.as_z()?.last_cycle.lock()
    }

    /// `SoftMaxHeapSize`
    pub fn set_soft_max_size(&self, bytes: usize) -> Result<(), HeapError> {
        crate::config::check_soft_max_size(bytes, self.settings().max_size)?;
        self.collector.as_z().inspect(|z| z.soft_max_size.store(bytes, Relaxed));
        Ok(())
    }
}
