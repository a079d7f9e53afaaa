//! The decisions of a generational heap: when to tenure, when a young collection is too risky, and how large to be.

use super::Generations;
use crate::collector::Outcome;
use crate::config::align_down;
use crate::{AgeTable, HeapSettings, HeapUsage, SpaceUsage};

/// The weight of the newest sample in the running averages.
const SAMPLE_WEIGHT: f64 = 0.25;
/// A cautious estimate is the average plus this many deviations.
const PADDING: f64 = 3.0;
/// The percentage of the excess that each full collection in a row gives back. The first gives none, so that one
/// `System.gc()` between two phases of a program does not undo the heap's growth.
const SHRINK_STEPS: [usize; 4] = [0, 10, 40, 100];

/// A running average that favours recent samples.
#[derive(Default)]
pub(crate) struct Average {
    pub mean: f64,
    deviation: f64,
    samples: u32,
}

impl Average {
    /// Starts from zero, so that one sample counts for little.
    fn sample_from_zero(&mut self, value: f64) {
        self.add(value, SAMPLE_WEIGHT);
    }

    /// Starts as the plain average of the first few samples.
    pub fn sample(&mut self, value: f64) {
        self.add(value, SAMPLE_WEIGHT.max(1.0 / (f64::from(self.samples) + 1.0)));
    }

    fn add(&mut self, value: f64, weight: f64) {
        self.samples = self.samples.saturating_add(1);
        self.mean += weight * (value - self.mean);
        self.deviation += weight * ((value - self.mean).abs() - self.deviation);
    }

    pub fn is_empty(&self) -> bool {
        self.samples == 0
    }

    pub fn padded(&self) -> f64 {
        self.mean + PADDING * self.deviation
    }
}

pub(crate) struct Policy {
    pub tenuring_threshold: u32,
    pub ages: AgeTable,
    promoted: Average,
    shrink_step: usize,
}

impl Policy {
    pub fn new(settings: &HeapSettings) -> Policy {
        Policy {
            tenuring_threshold: settings.initial_tenuring_threshold(),
            ages: AgeTable::default(),
            promoted: Average::default(),
            shrink_step: 0,
        }
    }

    fn desired_survivor_size(settings: &HeapSettings, survivor_capacity: usize) -> usize {
        survivor_capacity * settings.target_survivor_ratio / 100
    }

    /// Tenures from the age at which the younger survivors alone exceed the desired size.
    pub fn record_ages(&mut self, ages: AgeTable, settings: &HeapSettings, survivor_capacity: usize) {
        let desired = Policy::desired_survivor_size(settings, survivor_capacity);
        let mut total = 0;
        let overflowing = ages.iter().position(|bytes| {
            total += bytes;
            total > desired
        });
        self.ages = ages;
        self.tenuring_threshold = settings.max_tenuring_threshold.min(overflowing.unwrap_or(ages.len()) as u32);
    }

    pub fn record_promotion(&mut self, bytes: usize) {
        self.promoted.sample_from_zero(bytes as f64);
    }

    pub fn expected_promotion(&self) -> usize {
        self.promoted.padded() as usize
    }

    /// Whether the old generation can probably take what a young collection would promote.
    pub fn young_collection_is_safe(&self, usage: &HeapUsage) -> bool {
        usage.to.used == 0 && usage.old.max - usage.old.used >= self.expected_promotion().min(usage.young_used())
    }

    /// The old generation's capacity after a full collection, when it has to hold `needed` bytes.
    pub fn old_capacity(&mut self, old: &SpaceUsage, needed: usize, (min_free, max_free): (usize, usize)) -> usize {
        let leaving_free = |percent: usize| (needed * 100).checked_div(100 - percent).unwrap_or(old.max);
        let (least, most) = (leaving_free(min_free), leaving_free(max_free).max(old.min));
        let step = std::mem::take(&mut self.shrink_step);
        if old.capacity <= most {
            return old.capacity.max(least);
        }
        self.shrink_step = (step + 1).min(SHRINK_STEPS.len() - 1);
        old.capacity - (old.capacity - most) * SHRINK_STEPS[step] / 100
    }

    /// Sizes both generations after a full collection, when the old one has to hold `needed` bytes.
    ///
    /// # Safety
    /// The world is stopped.
    pub unsafe fn resize(
        &mut self,
        generations: &Generations,
        settings: &HeapSettings,
        needed: usize,
        free_ratios: (usize, usize),
    ) {
        let old = &generations.old;
        // SAFETY: the caller's contract.
        unsafe {
            old.resize(self.old_capacity(&old.usage(), needed, free_ratios));
            generations.resize_young(Policy::young_size(settings, &old.usage()));
        }
    }

    /// Adds the state of tenuring to a collection's report.
    pub fn report(&self, generations: &Generations, settings: &HeapSettings, outcome: Outcome) -> Outcome {
        self.report_ages(generations.to().capacity(), settings, outcome)
    }

    pub fn report_ages(&self, survivor_capacity: usize, settings: &HeapSettings, outcome: Outcome) -> Outcome {
        let desired_survivor_size = Policy::desired_survivor_size(settings, survivor_capacity);
        Outcome { ages: self.ages, tenuring_threshold: self.tenuring_threshold, desired_survivor_size, ..outcome }
    }

    /// The young generation follows the old one.
    pub fn young_size(settings: &HeapSettings, old: &SpaceUsage) -> usize {
        if old.capacity == old.max {
            return settings.max_new_size;
        }
        align_down(old.capacity / settings.new_ratio.max(1)).clamp(settings.new_size, settings.max_new_size)
    }
}
