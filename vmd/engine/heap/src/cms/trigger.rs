//! When a concurrent cycle starts.

use std::time::{Duration, Instant};

use crate::generational::policy::Average;
use crate::{CmsOptions, HeapSettings, SpaceUsage};

/// By default a cycle starts when this percentage of the room that `MinHeapFreeRatio` leaves has been used.
const TRIGGER_RATIO: usize = 80;
/// The occupancy that starts the first cycle, when there is nothing to predict from.
const BOOTSTRAP_OCCUPANCY: usize = 50;

pub(super) struct Trigger {
    pub options: CmsOptions,
    occupancy: usize,
    pub requested: bool,
    /// The old generation has had to grow since the last cycle.
    pub grew: bool,
    /// A young collection has run since the last cycle.
    scavenged: bool,
    last_scavenge: Instant,
    last_start: Instant,
    /// When the current cycle started, or else when the last one ended.
    last_change: Instant,
    /// In bytes a second.
    promotion_rate: Average,
    cycle_seconds: Average,
}

impl Trigger {
    pub fn new(settings: &HeapSettings) -> Trigger {
        let by_default = 100 - settings.min_heap_free_ratio + settings.min_heap_free_ratio * TRIGGER_RATIO / 100;
        Trigger {
            options: settings.cms,
            occupancy: settings.cms.initiating_occupancy_fraction.unwrap_or(by_default),
            requested: false,
            grew: false,
            scavenged: false,
            last_scavenge: Instant::now(),
            last_start: Instant::now(),
            last_change: Instant::now(),
            promotion_rate: Average::default(),
            cycle_seconds: Average::default(),
        }
    }

    pub fn record_scavenge(&mut self, promoted: usize) {
        let period = std::mem::replace(&mut self.last_scavenge, Instant::now()).elapsed();
        self.promotion_rate.sample(promoted as f64 / period.as_secs_f64().max(1e-6));
        self.scavenged = true;
    }

    pub fn record_start(&mut self) {
        (self.requested, self.last_change) = (false, Instant::now());
        self.last_start = self.last_change;
    }

    fn rest_of_interval(&self) -> Duration {
        self.options
            .trigger_interval
            .map_or(Duration::MAX, |interval| interval.saturating_sub(self.last_start.elapsed()))
    }

    /// How long an idle collector can go without asking [`Trigger::is_due`].
    pub fn patience(&self) -> Duration {
        self.options.wait_duration.min(self.rest_of_interval())
    }

    /// `was_cycle` is false for a full collection that interrupted none.
    pub fn record_end(&mut self, was_cycle: bool) {
        let duration = std::mem::replace(&mut self.last_change, Instant::now()).elapsed();
        if was_cycle {
            self.cycle_seconds.sample(duration.as_secs_f64());
        }
        (self.grew, self.scavenged) = (false, false);
    }

    /// `promotion` is what one young collection is expected to promote.
    pub fn is_due(&self, old: &SpaceUsage, promotion: usize) -> bool {
        if self.requested || self.rest_of_interval().is_zero() {
            return true;
        }
        // A heap that stays above the threshold must not be marked without a break.
        if !self.scavenged && self.last_change.elapsed() < self.options.wait_duration {
            return false;
        }
        let exceeds = |percent: usize| old.used * 100 > old.capacity * percent;
        let room = old.max - old.used;
        let is_predicted = || match self.cycle_seconds.is_empty() {
            true => exceeds(BOOTSTRAP_OCCUPANCY),
            // The next chance to start is one promotion away, and the cycle has to leave room for another.
            false => {
                self.scavenged
                    && room < (self.promotion_rate.mean * self.cycle_seconds.padded()) as usize + 2 * promotion
            }
        };
        exceeds(self.occupancy) || !self.options.use_initiating_occupancy_only && (self.grew || is_predicted())
    }
}
