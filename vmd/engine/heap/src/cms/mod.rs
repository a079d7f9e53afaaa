//! Concurrent Mark Sweep: parallel young collections, over an old generation that is collected while the program runs.
//!
//! 1. Initial mark, with the world stopped: finds the old objects that the roots and the young generation point to.
//! 2. Concurrent [`mark`]: traces from those. The barrier is the card mark that every store has anyway.
//! 3. Preclean: traces from the cards dirtied meanwhile. Its abortable form repeats that until eden has been emptied.
//! 4. Remark, with the world stopped: does 1 to 3 once more, processes references and clears weak roots.
//! 5. Concurrent sweep: puts the gaps between marked objects on the free lists of the [`old`] generation.
//! 6. Reset: clears the tables.
//!
//! Young collections go on throughout. If the old generation fills up first (a concurrent mode failure), or has no
//! chunk for an object that has to be promoted (a promotion failure), the cycle is dropped for a full collection.

mod cycle;
mod free_lists;
mod mark;
mod old;
mod trigger;

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use self::cycle::Stage;
use self::mark::Marking;
use self::old::MarkSweepHeap;
use self::trigger::Trigger;
use crate::access::with_width;
use crate::cards::CardTable;
use crate::collector::{Collector, Outcome, Pause, Phases, Roots};
use crate::gang::Gang;
use crate::generational::plan::Tables;
use crate::generational::policy::Policy;
use crate::parallel::{self, scavenge};
use crate::{
    Address, Cause, CmsOptions, CollectionKind, ConcurrentStep, Heap, HeapError, HeapSettings, HeapUsage, ObjRef,
    serial,
};

pub(crate) struct Cms {
    heap: MarkSweepHeap,
    /// The cards that a marking has yet to scan again.
    modified: CardTable,
    settings: HeapSettings,
    gang: Gang,
    /// Held for a pause or a concurrent step, which never overlap.
    state: Mutex<State>,
}

struct State {
    stage: Stage,
    marking: Marking,
    trigger: Trigger,
    policy: Policy,
    tables: Tables,
    /// The full collections that have only swept, since the last compaction or complete cycle.
    sweeps_in_a_row: u64,
    started_cycles: u64,
    /// The number of the last cycle that ran to its end.
    finished_cycles: u64,
    /// The last cycle that `System.gc()` has asked for. Up to it, the remark waits for no young collection.
    awaited_cycle: u64,
}

impl Cms {
    pub fn new(start: Address, settings: &HeapSettings) -> Result<Cms, HeapError> {
        Ok(Cms {
            heap: MarkSweepHeap::new(start, settings)?,
            modified: CardTable::new(start, settings.reserved_size())?,
            settings: settings.clone(),
            gang: Gang::new(settings.parallel_gc_threads),
            state: Mutex::new(State {
                stage: Stage::Idle,
                marking: Marking::default(),
                trigger: Trigger::new(settings),
                policy: Policy::new(settings),
                tables: Tables::new(start, settings.reserved_size())?,
                sweeps_in_a_row: 0,
                started_cycles: 0,
                finished_cycles: 0,
                awaited_cycle: 0,
            }),
        })
    }

    fn report(&self, state: &State, outcome: Outcome) -> Outcome {
        state.policy.report(&self.heap.generations, &self.settings, outcome)
    }

    fn young_collection_is_safe(&self, state: &State) -> bool {
        let is_safe = || state.policy.young_collection_is_safe(&self.heap.usage());
        // The rest of a sweep is far cheaper than the full collection that it may save.
        is_safe() || {
            self.heap.finish_sweep();
            is_safe()
        }
    }

    /// Returns false after a promotion failure, when a compaction must follow.
    fn collect_young(&self, pause: &mut Pause, state: &mut State, cause: Cause) -> bool {
        let generations = &self.heap.generations;
        let (before, mut failed) = (generations.usage(), false);
        pause.record(CollectionKind::Young, cause, false, |roots| {
            if state.stage.is_marking() {
                generations.cards.preclean(generations.old.used_range(), &self.modified);
            }
            let (outcome, promoted) = with_width!(W => {
                let remembered = self.heap.take_remembered::<W>(&self.gang);
                scavenge::run_into::<W>(generations, &self.gang, roots, state.policy.tenuring_threshold, &self.heap, &remembered)
            });
            if state.stage.is_marking() {
                state.marking.promoted.extend(promoted);
            }
            failed = outcome.promotion_failed;
            state.policy.record_ages(outcome.ages, &self.settings, before.to.capacity);
            state.policy.record_promotion(outcome.promoted_bytes);
            state.trigger.record_scavenge(outcome.promoted_bytes);
            state.trigger.grew |= generations.old.capacity() > before.old.capacity;
            if !failed {
                // SAFETY: the pause shows that the world is stopped.
                unsafe { generations.resize_young(Policy::young_size(&self.settings, &generations.old.usage())) };
            }
            self.report(state, outcome)
        });
        !failed
    }

    /// A young collection, after a full one that only sweeps if that is needed and allowed. Returns false if a
    /// compaction must follow.
    fn empty_eden(&self, pause: &mut Pause, state: &mut State, cause: Cause) -> bool {
        let is_safe = self.young_collection_is_safe(state)
            || self.sweep_if_allowed(pause, state, cause) && self.young_collection_is_safe(state);
        is_safe && self.collect_young(pause, state, cause)
    }

    /// Records a full collection, which drops any cycle that is under way.
    fn collect_full(
        &self,
        pause: &mut Pause,
        state: &mut State,
        (cause, clear_soft): (Cause, bool),
        run: impl FnOnce(&mut State, Roots) -> Outcome,
    ) {
        pause.record(CollectionKind::Full, cause, clear_soft, |roots| {
            let interrupted_cycle = std::mem::replace(&mut state.stage, Stage::Idle).is_collecting();
            state.trigger.record_end(interrupted_cycle);
            self.heap.abandon_sweep();
            // A thread that waits for the dropped cycle gets another.
            state.trigger.requested |= state.awaited_cycle > state.finished_cycles;
            self.clear_marking(state);
            let outcome = run(state, roots);
            self.report(state, Outcome { interrupted_cycle, ..outcome })
        });
    }

    /// A full collection that moves nothing, if the options ask for one now.
    fn sweep_if_allowed(&self, pause: &mut Pause, state: &mut State, cause: Cause) -> bool {
        let (options, heap) = (&self.settings.cms, pause.heap);
        if options.compact_at_full_collection && state.sweeps_in_a_row >= options.full_gcs_before_compaction {
            return false;
        }
        self.collect_full(pause, state, (cause, false), |state, Roots { host, pending, discovery }| {
            let mut phases = Phases::start();
            let marked =
                with_width!(W => parallel::mark::run::<W>(&self.gang, &self.heap.marks, host, pending, discovery));
            self.remember_pending(*pending, heap);
            phases.finish("Mark live objects");
            self.heap.sweep_young();
            self.heap.start_sweep();
            self.heap.finish_sweep();
            self.grow_after_sweep(heap);
            self.clear_marking(state);
            state.sweeps_in_a_row += 1;
            phases.finish("Sweep");
            let parallel::mark::Marked { enqueued_references, workers, .. } = marked;
            Outcome { phases: phases.finished, enqueued_references, workers, ..Outcome::default() }
        });
        true
    }

    /// The marking of a full collection links the pending list with no barrier, and may link old to young.
    fn remember_pending(&self, mut next: Option<ObjRef>, heap: &Heap) {
        while let Some((reference, layout)) = next.zip(heap.reference_layout.get()) {
            self.heap.generations.cards.dirty(reference.field(layout.discovered));
            // SAFETY: the list holds references, which have this field.
            next = unsafe { crate::access::load(reference, layout.discovered) };
        }
    }

    /// Serial's full collection. Sizes the heap for an allocation of `wanted` bytes to follow.
    fn compact(&self, pause: &mut Pause, state: &mut State, cause: Cause, clear_soft: bool, wanted: usize) {
        let (generations, free_ratios) = (&self.heap.generations, pause.heap.free_ratios());
        self.collect_full(pause, state, (cause, clear_soft), |state, roots| {
            let outcome = with_width!(W => serial::compact::run::<W>(generations, &mut state.tables, roots));
            // Without this sample, one large promotion could rule out young collections for good.
            state.policy.record_promotion(outcome.promoted_bytes);
            state.sweeps_in_a_row = 0;
            let needed = generations.needed_in_old(&self.settings, wanted);
            // SAFETY: the pause shows that the world is stopped.
            unsafe { state.policy.resize(generations, &self.settings, needed, free_ratios) };
            outcome
        });
    }
}

impl Collector for Cms {
    fn allocate_buffer(&self, needed: usize, wanted: usize) -> Option<(Address, usize)> {
        self.heap.generations.eden.allocate(needed, wanted)
    }

    fn allocate_object(&self, bytes: usize) -> Option<Address> {
        let generations = &self.heap.generations;
        if generations.belongs_in_old(&self.settings, bytes) {
            self.heap.allocate(bytes, false)
        } else {
            generations.allocate_young(bytes)
        }
    }

    fn collect(&self, pause: &mut Pause, kind: CollectionKind, cause: Cause) {
        let state = &mut *self.state.lock();
        if kind != CollectionKind::Young || !self.empty_eden(pause, state, cause) {
            self.compact(pause, state, cause, cause == Cause::MetadataClearSoftReferences, 0);
        }
    }

    fn collect_for_allocation(&self, pause: &mut Pause, bytes: usize) -> Option<Address> {
        // Another thread may have collected while this one waited to stop the world.
        if let Some(memory) = self.allocate_object(bytes) {
            return Some(memory);
        }
        let (generations, state, cause) = (&self.heap.generations, &mut *self.state.lock(), Cause::AllocationFailure);
        let memory = if generations.belongs_in_old(&self.settings, bytes) {
            state.trigger.grew = true;
            let allocate = || self.heap.allocate(bytes, true);
            allocate().or_else(|| self.sweep_if_allowed(pause, state, cause).then(allocate)?)
        } else {
            self.empty_eden(pause, state, cause).then(|| self.allocate_object(bytes)).flatten()
        };
        memory.or_else(|| {
            [false, true].into_iter().find_map(|clear_soft| {
                self.compact(pause, state, cause, clear_soft, bytes);
                generations.allocate_anywhere(&self.settings, bytes)
            })
        })
    }

    fn usage(&self) -> HeapUsage {
        self.heap.usage()
    }

    fn swept_bytes(&self) -> usize {
        self.heap.swept_bytes.load(Relaxed)
    }

    fn request_concurrent_cycle(&self) -> bool {
        self.state.lock().trigger.requested = true;
        true
    }

    fn request_cycle(&self, cause: Cause) -> Option<u64> {
        let is_explicit = matches!(cause, Cause::SystemGc | Cause::DiagnosticCommand);
        (is_explicit && self.settings.cms.explicit_gc_invokes_concurrent).then(|| {
            let state = &mut *self.state.lock();
            (state.trigger.requested, state.awaited_cycle) = (true, state.started_cycles + 1);
            state.awaited_cycle
        })
    }

    fn finished_cycles(&self) -> u64 {
        self.state.lock().finished_cycles
    }

    fn retime_cms(&self, options: CmsOptions) {
        self.state.lock().trigger.options = options;
    }

    fn concurrent_step(&self, heap: &Heap) -> ConcurrentStep {
        self.step(heap, &mut self.state.lock())
    }

    fn concurrent_pause(&self, pause: &mut Pause) {
        self.pause(pause, &mut self.state.lock());
    }

    fn outline(&self) -> crate::Outline {
        self.heap.outline()
    }

    fn used_ranges(&self) -> Vec<Range<Address>> {
        self.heap.used_ranges()
    }

    fn audit_object(&self, object: ObjRef) -> Result<(), String> {
        self.heap.generations.audit_object(object)
    }

    fn audit_reference(&self, slot: Address, target: ObjRef) -> Result<(), String> {
        self.heap.generations.audit_reference(slot, target)
    }
}
