//! G1's predictions, and what follows from them: the size of eden and of the heap, and when to mark.
//!
//! A pause is taken to cost a fixed time, plus a time for each unit of *work*: a byte copied, or two bytes of cards
//! scanned. Each factor is a running average, padded by its deviation.

use std::time::{Duration, Instant};

use super::candidates::WASTE_PERCENT;
use super::evacuate::Tally;
use super::options::{MAX_YOUNG_PERCENT, MIN_YOUNG_PERCENT};
use super::regions::{RegionRole::*, Regions};
use crate::generational::policy::{self as generational, Average};
use crate::{EvacuationKind, HeapSettings};

/// Stands in until a pause has done enough work to be timed.
const INITIAL_NANOS_PER_WORK: f64 = 2.0;
const LEAST_TIMED_WORK: usize = 256 << 10;
/// Eden grows, up to a quarter of the heap, while pauses take more than this share of the time.
const NEGLIGIBLE_OVERHEAD: f64 = 0.01;
/// The heap grows once this many pauses have missed `GCTimeRatio`.
const MISSES_BEFORE_GROWTH: u32 = 4;
/// The threshold for marking adapts once this many cycles have been timed.
const CYCLES_BEFORE_ADAPTING: u32 = 3;

pub(super) fn work_of(copied_bytes: usize, scanned_bytes: usize) -> usize {
    copied_bytes + scanned_bytes / 2
}

/// What one evacuation pause did.
pub(super) struct Evacuated<'a> {
    pub kind: EvacuationKind,
    pub started: Instant,
    /// The part of the pause that grows with the work.
    pub copying: Duration,
    /// The bytes that eden and the survivor regions held.
    pub collected: [usize; 2],
    pub tally: &'a Tally,
}

pub(super) struct Policy {
    goal: Duration,
    pub tenuring: generational::Policy,
    /// The next pause should start a cycle.
    pub wants_marking: bool,
    nanos_per_work: Average,
    fixed_nanos: Average,
    /// The shares of eden and of the survivor regions that survive a collection.
    survival: [Average; 2],
    scanned_per_eden_byte: Average,
    /// The share of the time that pauses take.
    overhead: Average,
    misses: u32,
    /// The eden, in regions, that has been enough to keep that share low.
    ample_eden: usize,
    last_pause_end: Instant,
    /// In bytes a second, and the regions that there were after the last pause.
    old_growth: Average,
    old_regions: usize,
    /// From the start of a cycle until it can free something.
    marking_seconds: Average,
    marking_since: Option<Instant>,
    timed_cycles: u32,
}

fn old_regions(regions: &Regions) -> usize {
    regions.count(Old) + regions.count(Humongous)
}

/// The capacity at which `percent` of the heap would be free.
fn leaving_free(regions: &Regions, percent: usize) -> usize {
    ((regions.in_use() - regions.count(Eden)) * 100).checked_div(100 - percent).unwrap_or(usize::MAX)
}

impl Policy {
    pub fn new(settings: &HeapSettings) -> Policy {
        Policy {
            goal: settings.g1.max_gc_pause,
            tenuring: generational::Policy::new(settings),
            wants_marking: false,
            nanos_per_work: Average::default(),
            fixed_nanos: Average::default(),
            survival: Default::default(),
            scanned_per_eden_byte: Average::default(),
            overhead: Average::default(),
            misses: 0,
            ample_eden: 1,
            last_pause_end: Instant::now(),
            old_growth: Average::default(),
            old_regions: 0,
            marking_seconds: Average::default(),
            marking_since: None,
            timed_cycles: 0,
        }
    }

    /// The work that fits in the pause goal.
    pub fn affordable_work(&self) -> f64 {
        let cost = if self.nanos_per_work.is_empty() { INITIAL_NANOS_PER_WORK } else { self.nanos_per_work.padded() };
        (self.goal.as_nanos() as f64 - self.fixed_nanos.padded()) / cost
    }

    /// How much is likely to be alive, of so many bytes in eden and in survivor regions.
    pub fn young_survivors(&self, bytes: [usize; 2]) -> f64 {
        self.survival.iter().zip(bytes).map(|(share, bytes)| share.padded().min(1.0) * bytes as f64).sum()
    }

    pub fn young_work(&self, bytes: [usize; 2]) -> f64 {
        let scanned = self.scanned_per_eden_byte.padded() * bytes[0] as f64;
        work_of(self.young_survivors(bytes) as usize, scanned as usize) as f64
    }

    pub fn record(&mut self, settings: &HeapSettings, regions: &Regions, pause: &Evacuated, survivor_limit: usize) {
        let (tally, time, [eden, _]) = (pause.tally, pause.started.elapsed(), pause.collected);
        self.tenuring.record_ages(tally.ages, settings, survivor_limit * regions.size());
        // A failed evacuation says little about the cost of the next one.
        if tally.failed_regions.is_empty() {
            let work = work_of(tally.alive.iter().sum(), tally.scanned_bytes);
            let variable = if work < LEAST_TIMED_WORK { Duration::ZERO } else { pause.copying };
            self.fixed_nanos.sample((time - variable).as_nanos() as f64);
            if !variable.is_zero() {
                self.nanos_per_work.sample(variable.as_nanos() as f64 / work as f64);
            }
        }
        for ((share, alive), bytes) in self.survival.iter_mut().zip(tally.alive).zip(pause.collected) {
            if bytes >= regions.size() / 2 {
                share.sample(alive as f64 / bytes as f64);
            }
        }
        if eden >= regions.size() / 2 && pause.kind != EvacuationKind::Mixed {
            self.scanned_per_eden_byte.sample(tally.scanned_bytes as f64 / eden as f64);
        }

        let period = std::mem::replace(&mut self.last_pause_end, Instant::now()).elapsed().as_secs_f64().max(1e-6);
        let growth =
            old_regions(regions).saturating_sub(std::mem::replace(&mut self.old_regions, old_regions(regions)));
        if pause.kind != EvacuationKind::Mixed {
            self.old_growth.sample((growth * regions.size()) as f64 / period);
        }
        match pause.kind {
            EvacuationKind::ConcurrentStart => self.marking_since = Some(pause.started),
            EvacuationKind::PrepareMixed => self.record_marking_end(),
            EvacuationKind::Normal | EvacuationKind::Mixed => {}
        }
        self.overhead.sample(time.as_secs_f64() / period);
        self.adapt_to_overhead(settings, regions, eden / regions.size());
    }

    /// Memory is taken only for as long as it buys time: first for eden, and then for the whole heap.
    fn adapt_to_overhead(&mut self, settings: &HeapSettings, regions: &Regions, eden: usize) {
        let capacity = regions.capacity();
        if self.overhead.mean > NEGLIGIBLE_OVERHEAD {
            self.ample_eden = self.ample_eden.max((2 * eden).min(capacity / 4));
        }
        let is_missed = self.overhead.mean * (1.0 + f64::from(settings.g1.gc_time_ratio)) > 1.0;
        self.misses = if is_missed { self.misses + 1 } else { 0 };
        if self.misses >= MISSES_BEFORE_GROWTH {
            self.misses = 0;
            self.ample_eden = self.ample_eden.max(eden + eden.div_ceil(2));
            regions.grow_to(leaving_free(regions, settings.max_heap_free_ratio).min(capacity + capacity.div_ceil(2)));
        }
    }

    pub fn record_marking_end(&mut self) {
        if let Some(start) = self.marking_since.take() {
            self.marking_seconds.sample(start.elapsed().as_secs_f64());
            self.timed_cycles = self.timed_cycles.saturating_add(1);
        }
    }

    /// Fits the capacity to the free ratios, after a remark or a full collection.
    ///
    /// # Safety
    /// The world is stopped.
    pub unsafe fn resize(&mut self, settings: &HeapSettings, regions: &Regions, (min_free, max_free): (usize, usize)) {
        self.old_regions = old_regions(regions);
        regions.grow_to(leaving_free(regions, min_free));
        // SAFETY: the caller's contract.
        unsafe { regions.shrink_to(leaving_free(regions, max_free).max(settings.initial_size / regions.size())) };
    }

    /// The next eden in regions, when that pause also takes old regions with so many living bytes and so much work.
    pub fn eden_target(
        &self,
        settings: &HeapSettings,
        regions: &Regions,
        survivor_bytes: usize,
        (old_live, old_work): (usize, usize),
    ) -> usize {
        let (size, capacity, survivors) = (regions.size(), regions.capacity(), regions.count(Survivor));
        let bound = |given: Option<usize>, percent: usize| given.map_or(capacity * percent / 100, |bytes| bytes / size);
        let most = bound(settings.g1.max_young_size, MAX_YOUNG_PERCENT);
        let least = bound(settings.g1.min_young_size, MIN_YOUNG_PERCENT);
        let least = if settings.g1.min_young_size.is_some() { least } else { least.min(most) };

        let spare_work = self.affordable_work() - self.young_work([0, survivor_bytes]) - old_work as f64;
        let within_goal = (spare_work / self.young_work([size, 0]).max(1.0)) as usize;
        let reserve = (capacity * settings.g1.reserve_percent).div_ceil(100);
        let unreserved = capacity.saturating_sub(regions.in_use() + reserve);
        let wanted = self.ample_eden.min(within_goal).min(unreserved).min(most.saturating_sub(survivors));

        // Whatever the bounds say, the survivors need somewhere to go: that is a region of each role at least.
        let room = (regions.count(Free).saturating_sub(2) * size) as f64;
        let room = room - self.young_survivors([0, survivor_bytes]) - old_live as f64;
        let safe = (room / (size as f64 + self.young_survivors([size, 0]))) as usize;
        wanted.max(least.saturating_sub(survivors)).min(safe).max(1)
    }

    /// The old and humongous regions, in bytes, beyond which a cycle should start.
    pub fn marking_threshold(&self, settings: &HeapSettings, regions: &Regions, eden: usize) -> usize {
        let (options, capacity) = (&settings.g1, regions.capacity() * regions.size());
        if !options.use_adaptive_ihop || self.timed_cycles < CYCLES_BEFORE_ADAPTING {
            return capacity * options.initiating_heap_occupancy_percent / 100;
        }
        let usable = capacity * 100usize.saturating_sub(options.reserve_percent + WASTE_PERCENT) / 100;
        let during_marking = (self.old_growth.padded() * self.marking_seconds.padded()) as usize;
        usable.saturating_sub(during_marking.saturating_add((eden * regions.size()).min(capacity / 4)))
    }
}
