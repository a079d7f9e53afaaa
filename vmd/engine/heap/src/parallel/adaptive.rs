//! `UseAdaptiveSizePolicy`, and the GC overhead limit.
//!
//! After each collection the generation that it collected is resized for the first of these goals that is not met:
//!
//! 1. Pauses within `MaxGCPauseMillis`: it shrinks.
//! 2. Time within `GCTimeRatio`: it grows, in proportion to its part of the cost.
//! 3. A small footprint: it shrinks.
//!
//! The survivor spaces are sized for what survives, and tenuring shifts work towards the cheaper kind of collection.

use std::cmp::Ordering;
use std::time::Duration;

use crate::config::{SPACE_ALIGNMENT, align_down};
use crate::generational::policy::Average;
use crate::{CollectionKind, HeapSettings, HeapUsage, ParallelOptions};

const GROWTH: f64 = 0.2;
/// Added to `GROWTH` at first, and halved at every `SUPPLEMENT_HALF_LIFE` collections.
const STARTUP_SUPPLEMENT: f64 = 0.8;
const SUPPLEMENT_HALF_LIFE: u32 = 8;
const SHRINKAGE: f64 = 0.05;
/// One kind of collection has to cost this many times the other before tenuring changes.
const COST_TOLERANCE: f64 = 1.1;
/// This many full collections in a row have to break the overhead limit.
const OVERHEAD_STRIKES: u32 = 5;

/// The history of one kind of collection, in seconds.
#[derive(Default)]
struct Cost {
    pause: Average,
    /// From the end of one to the end of the next.
    period: Average,
    /// Since the end of the last.
    elapsed: f64,
    count: u32,
}

impl Cost {
    /// The fraction of the time that they take. It fades while there are none.
    fn share(&self) -> f64 {
        if self.count == 0 { 0.0 } else { self.pause.mean / self.period.mean.max(self.elapsed).max(f64::MIN_POSITIVE) }
    }
}

pub(super) struct Adaptive {
    options: ParallelOptions,
    young: Cost,
    full: Cost,
    survived: Average,
    /// The room that the last full collection left for promotions.
    old_room: usize,
    strikes: u32,
}

impl Adaptive {
    pub fn new(settings: &HeapSettings) -> Adaptive {
        Adaptive {
            options: settings.parallel,
            young: Cost::default(),
            full: Cost::default(),
            survived: Average::default(),
            old_room: settings.initial_size - settings.new_size,
            strikes: 0,
        }
    }

    /// `running` is the time between the previous collection and this one.
    pub fn record(&mut self, kind: CollectionKind, running: Duration, pause: Duration) {
        for cost in [&mut self.young, &mut self.full] {
            cost.elapsed += (running + pause).as_secs_f64();
        }
        let cost = if kind == CollectionKind::Young { &mut self.young } else { &mut self.full };
        cost.pause.sample(pause.as_secs_f64());
        cost.period.sample(std::mem::take(&mut cost.elapsed));
        cost.count = cost.count.saturating_add(1);
    }

    fn total_share(&self) -> f64 {
        (self.young.share() + self.full.share()).min(1.0)
    }

    /// The factor for the size of the generation whose collections have this cost.
    fn scale(&self, cost: &Cost) -> f64 {
        if self.options.max_gc_pause.is_some_and(|goal| cost.pause.mean > goal.as_secs_f64()) {
            1.0 - SHRINKAGE
        } else if self.total_share() > 1.0 / (1.0 + f64::from(self.options.gc_time_ratio)) {
            let supplement = STARTUP_SUPPLEMENT / f64::from(cost.count / SUPPLEMENT_HALF_LIFE).exp2();
            1.0 + (GROWTH + supplement) * (cost.share() / self.total_share()).min(1.0)
        } else {
            1.0 - SHRINKAGE
        }
    }

    /// The sizes of eden and of a survivor space after a young collection. `survived` includes any overflow.
    pub fn young_sizes(&mut self, settings: &HeapSettings, eden: usize, survived: usize) -> (usize, usize) {
        self.survived.sample(survived as f64);
        let survivor = (self.survived.padded() as usize).max(1).next_multiple_of(SPACE_ALIGNMENT);
        let survivor = survivor.min(settings.max_survivor_size());
        let scaled = (eden as f64 * self.scale(&self.young)) as usize;
        let scaled = if scaled > eden { scaled.next_multiple_of(SPACE_ALIGNMENT) } else { align_down(scaled) };
        // An eden smaller than a survivor space could never fill one.
        (scaled.max(settings.new_size.saturating_sub(2 * survivor)).max(survivor), survivor)
    }

    pub fn tenuring_threshold(&self, settings: &HeapSettings, current: u32, overflowed: bool) -> u32 {
        let (young, full) = (self.young.share(), self.full.share());
        let change =
            if overflowed || young > full * COST_TOLERANCE { -1 } else { i32::from(full > young * COST_TOLERANCE) };
        current.saturating_add_signed(change).max(1).min(settings.max_tenuring_threshold)
    }

    /// The old generation's capacity after a full collection, when it has to hold `needed` bytes.
    pub fn old_capacity(&mut self, needed: usize, promotion: usize, max: usize, free_ratios: (usize, usize)) -> usize {
        let scale = self.scale(&self.full);
        let room = (self.old_room as f64 * scale) as usize;
        // A full collection costs in proportion to what is alive, so the room has to keep up with that.
        let room = match scale.total_cmp(&1.0) {
            Ordering::Less => room,
            _ => room.max(needed / 3 * 2),
        };
        self.old_room = room.max(2 * promotion).min(max);
        let leaving_free = |percent: usize| (needed * 100).checked_div(100 - percent).unwrap_or(max);
        (needed + self.old_room).min(leaving_free(free_ratios.1)).max(leaving_free(free_ratios.0))
    }

    /// Judges a full collection that the program did not ask for.
    pub fn record_overhead(&mut self, after: &HeapUsage) {
        let ParallelOptions { use_gc_overhead_limit, gc_time_limit, gc_heap_free_limit, .. } = self.options;
        let is_full =
            [after.old, after.eden].iter().all(|space| (space.max - space.used) * 100 < space.max * gc_heap_free_limit);
        let is_over = use_gc_overhead_limit && is_full && self.total_share() * 100.0 > gc_time_limit as f64;
        self.strikes = if is_over { self.strikes + 1 } else { 0 };
    }

    /// Whether the next full collection is the last chance, and so has to clear the soft references.
    pub fn is_near_overhead_limit(&self) -> bool {
        self.strikes + 1 >= OVERHEAD_STRIKES
    }

    /// Whether the allocation should fail. The count then starts again, so that the program can handle the error.
    pub fn take_overhead_verdict(&mut self) -> bool {
        let exceeded = self.strikes >= OVERHEAD_STRIKES;
        if exceeded {
            self.strikes = 0;
        }
        exceeded
    }
}
