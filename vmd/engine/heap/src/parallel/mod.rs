//! The Parallel collector: several threads, with the world stopped throughout.
//!
//! The spaces are Serial's. [`scavenge`] collects the young generation. [`compact`] collects everything: when asked, or
//! when the old generation is unlikely to take the next promotions. [`adaptive`] resizes the heap after each.

mod adaptive;
mod compact;
pub(crate) mod mark;
pub(crate) mod scavenge;

use std::ops::Range;
use std::time::Instant;

use parking_lot::Mutex;

use self::adaptive::Adaptive;
use crate::access::with_width;
use crate::collector::{Collector, Outcome, Pause};
use crate::gang::Gang;
use crate::generational::Generations;
use crate::generational::plan::Tables;
use crate::generational::policy::Policy;
use crate::{Address, Cause, CollectionKind, CollectorKind, HeapError, HeapSettings, HeapUsage, ObjRef, serial};

pub(crate) struct Parallel {
    generations: Generations,
    settings: HeapSettings,
    gang: Gang,
    /// Only pauses take this lock.
    state: Mutex<State>,
}

struct State {
    policy: Policy,
    adaptive: Adaptive,
    tables: Tables,
    /// When the previous collection ended.
    resumed: Instant,
    overhead_limit_exceeded: bool,
}

impl State {
    fn record_time(&mut self, kind: CollectionKind, started: Instant) {
        let previous = std::mem::replace(&mut self.resumed, Instant::now());
        self.adaptive.record(kind, started - previous, self.resumed - started);
    }
}

impl Parallel {
    pub fn new(start: Address, settings: &HeapSettings) -> Result<Parallel, HeapError> {
        Ok(Parallel {
            generations: Generations::new(start, settings)?,
            settings: settings.clone(),
            gang: Gang::new(settings.parallel_gc_threads),
            state: Mutex::new(State {
                policy: Policy::new(settings),
                adaptive: Adaptive::new(settings),
                tables: Tables::new(start, settings.reserved_size())?,
                resumed: Instant::now(),
                overhead_limit_exceeded: false,
            }),
        })
    }

    /// Returns whether that was enough; if not, a full collection must follow.
    fn collect_young(&self, pause: &mut Pause, state: &mut State, cause: Cause) -> bool {
        let generations = &self.generations;
        let before = generations.usage();
        if !state.policy.young_collection_is_safe(&before) {
            return false;
        }
        let mut failed = false;
        pause.record(CollectionKind::Young, cause, false, |roots| {
            let (started, threshold) = (Instant::now(), state.policy.tenuring_threshold);
            let outcome = with_width!(W => scavenge::run::<W>(generations, &self.gang, roots, threshold));
            failed = outcome.promotion_failed;
            state.policy.ages = outcome.ages;
            state.policy.record_promotion(outcome.promoted_bytes);
            state.record_time(CollectionKind::Young, started);
            // Collections that eden did not fill up for say nothing about the sizes that the program needs.
            if self.settings.adapts() && !failed && cause == Cause::AllocationFailure {
                self.adapt_young(state, outcome.promoted_bytes);
            }
            self.report(state, outcome)
        });
        let old = generations.old.usage();
        !failed && old.capacity == before.old.capacity && state.policy.expected_promotion() <= old.capacity - old.used
    }

    fn adapt_young(&self, state: &mut State, promoted: usize) {
        let HeapUsage { eden, from, .. } = self.generations.usage();
        // The ends of the threads' buffers keep a survivor space from ever being quite full.
        let overflowed = promoted > 0 && from.used > from.capacity / 8 * 7;
        let survived = from.used + if overflowed { promoted } else { 0 };
        let (eden, survivor) = state.adaptive.young_sizes(&self.settings, eden.capacity, survived);
        let threshold = &mut state.policy.tenuring_threshold;
        *threshold = state.adaptive.tenuring_threshold(&self.settings, *threshold, overflowed);
        // SAFETY: only collections get here.
        unsafe { self.generations.divide_young(eden, survivor) };
    }

    /// Sizes the heap for an allocation of `wanted` bytes to follow.
    fn collect_full(&self, pause: &mut Pause, state: &mut State, cause: Cause, clear_soft: bool, wanted: usize) {
        let (generations, free_ratios) = (&self.generations, pause.heap.free_ratios());
        pause.record(CollectionKind::Full, cause, clear_soft, |roots| {
            let started = Instant::now();
            let outcome = with_width!(W => match self.settings.collector {
                CollectorKind::ParallelWithSerialOld => serial::compact::run::<W>(generations, &mut state.tables, roots),
                _ => compact::run::<W>(generations, &self.gang, &mut state.tables, roots),
            });
            // Without this sample, one large promotion could rule out young collections for good.
            state.policy.record_promotion(outcome.promoted_bytes);
            state.record_time(CollectionKind::Full, started);
            let (old, needed) = (generations.old.usage(), generations.needed_in_old(&self.settings, wanted));
            let capacity = if self.settings.adapts() {
                state.adaptive.old_capacity(needed, state.policy.expected_promotion(), old.max, free_ratios)
            } else {
                state.policy.old_capacity(&old, needed, free_ratios)
            };
            // SAFETY: the pause shows that the world is stopped.
            unsafe {
                generations.old.resize(capacity);
                // With the old generation overflowing there will be no young collections, and no use for survivors.
                if self.settings.adapts() && generations.eden.used() > 0 {
                    generations.divide_young(self.settings.max_new_size, 0);
                }
            }
            self.report(state, outcome)
        });
    }

    fn report(&self, state: &State, outcome: Outcome) -> Outcome {
        let desired_survivor_size = self.generations.to().capacity();
        Outcome { desired_survivor_size, ..state.policy.report(&self.generations, &self.settings, outcome) }
    }

    /// Hands eden what the survivor spaces do not use, as the last resort of an allocation.
    fn allocate_in_whole_young(&self, _: &Pause, bytes: usize) -> Option<Address> {
        let generations = &self.generations;
        if !self.settings.adapts() || generations.usage().young_used() + bytes > self.settings.max_new_size {
            return None;
        }
        // SAFETY: the pause shows that the world is stopped.
        unsafe { generations.divide_young(generations.eden.capacity(), 0) };
        generations.allocate_anywhere(&self.settings, bytes)
    }
}

impl Collector for Parallel {
    fn allocate_buffer(&self, needed: usize, wanted: usize) -> Option<(Address, usize)> {
        self.generations.eden.allocate(needed, wanted)
    }

    fn allocate_object(&self, bytes: usize) -> Option<Address> {
        self.generations.allocate(&self.settings, bytes)
    }

    fn collect(&self, pause: &mut Pause, kind: CollectionKind, cause: Cause) {
        let state = &mut *self.state.lock();
        let is_young = kind == CollectionKind::Young;
        let was_enough =
            (is_young || self.settings.parallel.scavenge_before_full_gc) && self.collect_young(pause, state, cause);
        if !is_young {
            self.collect_full(pause, state, cause, cause == Cause::MetadataClearSoftReferences, 0);
        } else if !was_enough {
            self.collect_full(pause, state, Cause::Ergonomics, false, 0);
        }
    }

    fn collect_for_allocation(&self, pause: &mut Pause, bytes: usize) -> Option<Address> {
        let (generations, state) = (&self.generations, &mut *self.state.lock());
        state.overhead_limit_exceeded = false;
        // Another thread may have collected while this one waited to stop the world.
        if let Some(memory) = self.allocate_object(bytes) {
            return Some(memory);
        }
        let mut cause = Cause::AllocationFailure;
        if !generations.belongs_in_old(&self.settings, bytes) {
            if !self.collect_young(pause, state, cause) {
                cause = Cause::Ergonomics;
            } else if let Some(memory) = generations.allocate_anywhere(&self.settings, bytes) {
                return Some(memory);
            }
        }
        for (cause, clear_soft) in [(cause, state.adaptive.is_near_overhead_limit()), (Cause::AllocationFailure, true)]
        {
            self.collect_full(pause, state, cause, clear_soft, bytes);
            state.adaptive.record_overhead(&generations.usage());
            if state.adaptive.take_overhead_verdict() {
                state.overhead_limit_exceeded = true;
                return None;
            }
            if let Some(memory) = generations.allocate_anywhere(&self.settings, bytes) {
                return Some(memory);
            }
        }
        self.allocate_in_whole_young(pause, bytes)
    }

    fn usage(&self) -> HeapUsage {
        self.generations.usage()
    }

    fn overhead_limit_exceeded(&self) -> bool {
        self.state.lock().overhead_limit_exceeded
    }

    fn outline(&self) -> crate::Outline {
        self.generations.outline()
    }

    fn used_ranges(&self) -> Vec<Range<Address>> {
        self.generations.used_ranges()
    }

    fn audit_object(&self, object: ObjRef) -> Result<(), String> {
        self.generations.audit_object(object)
    }

    fn audit_reference(&self, slot: Address, target: ObjRef) -> Result<(), String> {
        self.generations.audit_reference(slot, target)
    }
}
