//! The decisions of a generational heap: when to tenure, when a young collection is too risky, and how large to be.

use crate::config::align_down;
use crate::{AgeTable, HeapSettings, HeapUsage, SpaceUsage};

/// The weight of the newest sample in the running averages.
const SAMPLE_WEIGHT: f64 = 0.25;
/// The promotion estimate is the average plus this many deviations.
const PROMOTION_PADDING: f64 = 3.0;
/// The percentage of the excess that each full collection in a row gives back. The first gives none, so that one
/// `System.gc()` between two phases of a program does not undo the heap's growth.
const SHRINK_STEPS: [usize; 4] = [0, 10, 40, 100];

pub(crate) struct Policy {
    pub tenuring_threshold: u32,
    pub ages: AgeTable,
    promoted_average: f64,
    promoted_deviation: f64,
    shrink_step: usize,
}

impl Policy {
    pub fn new(settings: &HeapSettings) -> Policy {
        Policy {
            tenuring_threshold: settings.max_tenuring_threshold,
            ages: AgeTable::default(),
            promoted_average: 0.0,
            promoted_deviation: 0.0,
            shrink_step: 0,
        }
    }

    pub fn desired_survivor_size(settings: &HeapSettings, survivor_capacity: usize) -> usize {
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
        let error = bytes as f64 - self.promoted_average;
        self.promoted_average += SAMPLE_WEIGHT * error;
        self.promoted_deviation += SAMPLE_WEIGHT * ((error * (1.0 - SAMPLE_WEIGHT)).abs() - self.promoted_deviation);
    }

    /// Whether the old generation can probably take what a young collection would promote.
    pub fn young_collection_is_safe(&self, usage: &HeapUsage) -> bool {
        let expected = (self.promoted_average + PROMOTION_PADDING * self.promoted_deviation) as usize;
        usage.to.used == 0 && usage.old.max - usage.old.used >= expected.min(usage.young_used())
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

    /// The young generation follows the old one.
    pub fn young_size(settings: &HeapSettings, old: &SpaceUsage) -> usize {
        if old.capacity == old.max {
            return settings.max_new_size;
        }
        align_down(old.capacity / settings.new_ratio.max(1)).clamp(settings.new_size, settings.max_new_size)
    }
}
