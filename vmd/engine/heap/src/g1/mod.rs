//! Garbage-First: a heap of equal [`regions`], collected a few at a time, within a goal for the pauses.
//!
//! A [`young`] pause [evacuates](evacuate) eden and the survivor regions. Once the old regions fill enough of the heap,
//! such a pause also starts a [`cycle`]:
//!
//! 1. Concurrent start, with the world stopped: takes the snapshot, and turns the pre-write [`barrier`] on.
//! 2. Concurrent [`mark`], from the survivor regions and the roots.
//! 3. Remark, with the world stopped: finishes the marking, turns that barrier off, processes references, unloads
//!    classes, frees the regions with nothing alive, and fits the capacity to what is left.
//! 4. Concurrent [`rebuild`] of the [`remembered`] sets of the regions with much garbage.
//! 5. Cleanup, with the world stopped: ranks those [`candidates`].
//!
//! The next pauses are *mixed*: they evacuate the best candidates too. The [`policy`] sizes every pause. One that runs
//! out of regions leaves objects where they are ([`failure`]). If that frees nothing, a [`full`] collection follows.

pub(crate) mod barrier;
mod candidates;
mod cycle;
mod evacuate;
mod failure;
mod full;
mod mark;
pub(crate) mod options;
mod policy;
mod rebuild;
pub(crate) mod regions;
mod remembered;
mod young;

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use self::candidates::Candidates;
use self::cycle::Cycle;
use self::policy::Policy;
use self::regions::{RegionRole::*, RegionUsage, Regions};
use crate::access::{self, BarrierKind, with_width};
use crate::collector::{Collector, Outcome, Pause};
use crate::gang::Gang;
use crate::{
    Address, Cause, CollectionKind, ConcurrentStep, Heap, HeapError, HeapSettings, HeapUsage, ObjRef, RegionCounts,
    SpaceUsage,
};

/// Pauses and concurrent steps write the atomics. Other threads only report them or steer by them, so they are relaxed.
pub(crate) struct G1 {
    regions: Box<Regions>,
    settings: HeapSettings,
    gang: Gang,
    concurrent_gang: Gang,
    survivor_bytes: AtomicUsize,
    /// Without the humongous regions.
    old_bytes: AtomicUsize,
    /// How many survivor regions the next pause may fill.
    survivor_limit: AtomicUsize,
    /// A humongous allocation that takes the old and humongous regions beyond this many bytes starts a cycle.
    marking_threshold: AtomicUsize,
    /// A full collection counts as a whole cycle.
    cycles_started: AtomicU64,
    cycles_finished: AtomicU64,
    /// Held for a pause or a concurrent step, which never overlap.
    state: Mutex<State>,
}

struct State {
    cycle: Cycle,
    candidates: Candidates,
    policy: Policy,
    /// The old region that promotions left partly filled.
    promotion_region: Option<usize>,
    last_collection: Instant,
    periodic_interval: Option<Duration>,
    /// What `cycles_finished` was when a concurrent step last told of it.
    announced_cycles: u64,
}

impl G1 {
    pub fn new(start: Address, settings: &HeapSettings) -> Result<G1, HeapError> {
        let regions = Box::new(Regions::new(start, settings)?);
        access::set_mode(settings.use_compressed_oops, BarrierKind::Snapshot, regions.cards.bias());
        let g1 = G1 {
            regions,
            settings: settings.clone(),
            gang: Gang::new(settings.parallel_gc_threads),
            concurrent_gang: Gang::named("G1 Conc", settings.conc_gc_threads),
            survivor_bytes: AtomicUsize::new(0),
            old_bytes: AtomicUsize::new(0),
            survivor_limit: AtomicUsize::new(0),
            marking_threshold: AtomicUsize::new(0),
            cycles_started: AtomicU64::new(0),
            cycles_finished: AtomicU64::new(0),
            state: Mutex::new(State {
                cycle: Cycle::default(),
                candidates: Candidates::default(),
                policy: Policy::new(settings),
                promotion_region: None,
                last_collection: Instant::now(),
                periodic_interval: settings.g1.periodic_gc_interval,
                announced_cycles: 0,
            }),
        };
        g1.plan_next_collection(&mut g1.state.lock());
        Ok(g1)
    }

    fn count_used_bytes(&self) {
        for (bytes, role) in [(&self.survivor_bytes, Survivor), (&self.old_bytes, Old)] {
            bytes.store(self.regions.with_role(role).map(|region| region.space.used()).sum(), Relaxed);
        }
    }

    /// With what a humongous allocation of `bytes` would add.
    fn old_occupancy(&self, bytes: usize) -> usize {
        let regions = &self.regions;
        (regions.count(Old) + regions.count(Humongous) + bytes.div_ceil(regions.size())) * regions.size()
    }

    fn plan_next_collection(&self, state: &mut State) {
        let (regions, survivor_bytes) = (&*self.regions, self.survivor_bytes.load(Relaxed));
        let eden = state.policy.eden_target(&self.settings, regions, survivor_bytes, state.candidates.next_minimum());
        let eden = eden.max(regions.count(Eden));
        regions.eden_target.store(eden, Relaxed);
        regions.grow_to(regions.in_use() - regions.count(Eden) + eden);
        self.survivor_limit.store((eden + regions.count(Survivor)).div_ceil(self.settings.survivor_ratio), Relaxed);
        self.plan_marking(state);
    }

    fn plan_marking(&self, state: &mut State) {
        let threshold = match state.cycle.is_idle() && state.candidates.is_empty() {
            true => {
                state.policy.marking_threshold(&self.settings, &self.regions, self.regions.eden_target.load(Relaxed))
            }
            false => usize::MAX,
        };
        self.marking_threshold.store(threshold, Relaxed);
        state.policy.wants_marking = self.passes_threshold(0);
    }

    /// Ends every pause.
    fn report(&self, state: &mut State, outcome: Outcome) -> Outcome {
        state.last_collection = Instant::now();
        state.policy.tenuring.report_ages(
            self.survivor_limit.load(Relaxed) * self.regions.size(),
            &self.settings,
            outcome,
        )
    }

    fn collect_full(&self, pause: &mut Pause, state: &mut State, cause: Cause, clear_soft: bool, is_thorough: bool) {
        let (regions, free_ratios) = (&*self.regions, pause.heap.free_ratios());
        pause.record(CollectionKind::Full, cause, clear_soft, |roots| {
            let interrupted_cycle = state.cycle.abandon(regions);
            state.candidates = Candidates::default();
            regions.retire_eden();
            let outcome = with_width!(W => full::run::<W>(regions, &self.gang, roots, is_thorough));
            state.promotion_region = regions.with_role(Old).min_by_key(|it| it.space.used()).map(|it| it.index);
            self.cycles_finished.store(self.cycles_started.fetch_add(1, Relaxed) + 1, Relaxed);
            // SAFETY: the pause shows that the world is stopped.
            unsafe { state.policy.resize(&self.settings, regions, free_ratios) };
            self.count_used_bytes();
            self.plan_next_collection(state);
            // Marking at once would find nothing that this collection has not.
            state.policy.wants_marking = false;
            self.report(state, Outcome { interrupted_cycle, ..outcome })
        });
    }

    /// Even if that grows the heap or calls for a cycle.
    fn allocate_anyway(&self, bytes: usize) -> Option<Address> {
        match self.regions.is_humongous(bytes) {
            true => self.regions.allocate_humongous(bytes),
            false => Some(self.regions.allocate_young(bytes, bytes)?.0),
        }
    }

    fn passes_threshold(&self, humongous_bytes: usize) -> bool {
        self.old_occupancy(humongous_bytes) > self.marking_threshold.load(Relaxed)
    }

    fn exceeds_capacity(&self, humongous_bytes: usize) -> bool {
        self.regions.in_use() + humongous_bytes.div_ceil(self.regions.size()) > self.regions.capacity()
    }

    /// After a pause, which may have freed enough humongous arrays to make both of these needless.
    fn prepare_for_humongous(&self, state: &mut State, bytes: usize) {
        let regions = &self.regions;
        if self.passes_threshold(bytes) {
            state.cycle.requested.get_or_insert(Cause::G1Humongous);
        }
        // With some to spare, so that a growing heap does not pause for each array.
        if self.exceeds_capacity(bytes) && bytes / regions.size() < regions.count(Free) {
            regions.grow_to(regions.in_use() + regions.in_use() / 8 + bytes.div_ceil(regions.size()));
        }
    }
}

impl Drop for G1 {
    fn drop(&mut self) {
        barrier::stop_marking();
    }
}

impl Collector for G1 {
    fn allocate_buffer(&self, needed: usize, wanted: usize) -> Option<(Address, usize)> {
        let most = self.regions.size() / 2;
        (needed <= most).then(|| self.regions.allocate_young(needed, wanted.min(most)))?
    }

    fn allocate_object(&self, bytes: usize) -> Option<Address> {
        let needs_pause =
            self.regions.is_humongous(bytes) && (self.passes_threshold(bytes) || self.exceeds_capacity(bytes));
        if needs_pause { None } else { self.allocate_anyway(bytes) }
    }

    fn collect(&self, pause: &mut Pause, kind: CollectionKind, cause: Cause) {
        let state = &mut *self.state.lock();
        match kind {
            CollectionKind::Young => self.collect_young(pause, state, cause),
            _ => self.collect_full(pause, state, cause, cause == Cause::MetadataClearSoftReferences, false),
        }
    }

    fn collect_for_allocation(&self, pause: &mut Pause, bytes: usize) -> Option<Address> {
        // Another thread may have collected while this one waited to stop the world.
        if let Some(memory) = self.allocate_object(bytes) {
            return Some(memory);
        }
        let (state, is_humongous) = (&mut *self.state.lock(), self.regions.is_humongous(bytes));
        self.collect_young(pause, state, if is_humongous { Cause::G1Humongous } else { Cause::G1Evacuation });
        if is_humongous {
            self.prepare_for_humongous(state, bytes);
        }
        self.allocate_anyway(bytes).or_else(|| {
            [false, true].into_iter().find_map(|is_last| {
                self.collect_full(pause, state, Cause::G1Compaction, is_last, is_last || is_humongous);
                self.allocate_anyway(bytes)
            })
        })
    }

    fn usage(&self) -> HeapUsage {
        let (regions, settings) = (&self.regions, &self.settings);
        let (size, [eden, survivor, old, humongous]) =
            (regions.size(), [Eden, Survivor, Old, Humongous].map(|role| regions.count(role)));
        let (eden_target, survivor_limit) = (regions.eden_target.load(Relaxed), self.survivor_limit.load(Relaxed));
        let capacity = regions.capacity().max(eden + survivor + old + humongous);
        let eden_capacity = eden_target.max(eden).min(capacity - survivor - old - humongous);
        // Any region can be old, so the old generation stands for all that the young one does not have at present.
        let space = |used: usize, count: usize, min: usize, max: usize| SpaceUsage {
            bottom: regions.grid.start,
            used: used.min(count * size),
            capacity: count * size,
            min,
            max,
            reserved: settings.max_size,
        };
        let (old_bytes, old_min) =
            (self.old_bytes.load(Relaxed), settings.initial_size.saturating_sub(settings.new_size));
        HeapUsage {
            eden: space(regions.eden_used(), eden_capacity, settings.new_size, 0),
            from: space(self.survivor_bytes.load(Relaxed), survivor, 0, 0),
            to: SpaceUsage { reserved: 0, ..space(0, 0, 0, 0) },
            old: space(old_bytes + humongous * size, capacity - survivor - eden_capacity, old_min, settings.max_size),
            from_index: 1,
            regions: RegionCounts { size, eden, survivor, old, humongous, eden_target, survivor_limit },
        }
    }

    fn set_periodic_interval(&self, interval: Duration) {
        self.state.lock().periodic_interval = Some(interval).filter(|interval| !interval.is_zero());
    }

    fn region_map(&self) -> Option<Vec<RegionUsage>> {
        Some(self.regions.map())
    }

    fn request_concurrent_cycle(&self) -> bool {
        self.state.lock().cycle.requested.get_or_insert(Cause::MetadataThreshold);
        true
    }

    fn request_cycle(&self, cause: Cause) -> Option<u64> {
        let is_explicit = matches!(cause, Cause::SystemGc | Cause::DiagnosticCommand);
        (is_explicit && self.settings.g1.explicit_gc_invokes_concurrent).then(|| {
            self.state.lock().cycle.requested = Some(cause);
            self.cycles_started.load(Relaxed) + 1
        })
    }

    fn finished_cycles(&self) -> u64 {
        self.cycles_finished.load(Relaxed)
    }

    fn concurrent_step(&self, _: &Heap) -> ConcurrentStep {
        self.step(&mut self.state.lock())
    }

    fn concurrent_pause(&self, pause: &mut Pause) {
        self.pause(pause, &mut self.state.lock());
    }

    fn outline(&self) -> crate::Outline {
        self.regions.outline()
    }

    fn used_ranges(&self) -> Vec<Range<Address>> {
        self.regions.used_ranges()
    }

    fn audit_object(&self, object: ObjRef) -> Result<(), String> {
        self.regions.audit_object(object)
    }

    fn audit_reference(&self, slot: Address, target: ObjRef) -> Result<(), String> {
        self.regions.audit_reference(slot, target)
    }
}
