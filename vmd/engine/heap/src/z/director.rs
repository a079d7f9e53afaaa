//! When a cycle starts: in time to end before the free memory does, at the rate at which the program allocates.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::generational::policy::Average;
use crate::{Cause, ZOptions};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(10);
/// The allocation rate is the higher of its averages over these two spans.
const RATE_SPANS: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(1)];
/// The first cycles measure how long one takes. They start at one, two and three tenths of the heap.
const WARMUP_CYCLES: usize = 3;
/// A cycle starts at the latest when only this fraction of the heap is free.
const RESERVE_FRACTION: usize = 20;
/// A proactive cycle waits this many times as long as it takes, and for a tenth of the heap or the idle time.
const PROACTIVE_RATIO: f64 = 49.0;
const PROACTIVE_IDLE: Duration = Duration::from_secs(300);

pub(super) struct Director {
    options: ZOptions,
    /// Times and running totals of allocation, oldest first.
    samples: VecDeque<(Instant, usize)>,
    cycle_seconds: Average,
    last_seconds: f64,
    warmups: usize,
    last_end: Instant,
    used_at_end: usize,
    allocated_at_start: usize,
}

impl Director {
    pub fn new(options: ZOptions) -> Director {
        Director {
            options,
            samples: VecDeque::from([(Instant::now(), 0)]),
            cycle_seconds: Average::default(),
            last_seconds: 0.0,
            warmups: 0,
            last_end: Instant::now(),
            used_at_end: 0,
            allocated_at_start: 0,
        }
    }

    pub fn sample(&mut self, now: Instant, allocated: usize) {
        if self.samples.back().is_none_or(|last| now - last.0 >= SAMPLE_INTERVAL) {
            self.samples.push_back((now, allocated));
            while self.samples.get(1).is_some_and(|second| now - second.0 >= RATE_SPANS[1]) {
                self.samples.pop_front();
            }
        }
    }

    /// In bytes a second.
    fn rate(&self, now: Instant, allocated: usize) -> f64 {
        let over = |span: Duration| {
            let (then, before) = *self.samples.iter().rfind(|it| now - it.0 >= span).unwrap_or(&self.samples[0]);
            (allocated - before) as f64 / (now - then).max(SAMPLE_INTERVAL).as_secs_f64()
        };
        over(RATE_SPANS[0]).max(over(RATE_SPANS[1]))
    }

    pub fn record_start(&mut self, cause: Cause, allocated: usize) {
        self.warmups += usize::from(cause == Cause::Warmup);
        self.allocated_at_start = allocated;
    }

    pub fn record_end(&mut self, duration: Duration, used: usize) {
        self.last_seconds = duration.as_secs_f64();
        self.cycle_seconds.sample(self.last_seconds);
        (self.last_end, self.used_at_end) = (Instant::now(), used);
    }

    /// Why a cycle is due, or else the use at which to ask again. `size` is what the heap should stay within.
    pub fn decide(&self, size: usize, page_size: usize, used: usize, allocated: usize) -> Result<Cause, usize> {
        let (now, options) = (Instant::now(), &self.options);
        let idle = now - self.last_end;
        if options.collection_interval.is_some_and(|interval| idle >= interval) {
            return Ok(Cause::Timer);
        }
        // A heap that stays full must not be marked without a break while the program rests.
        if allocated - self.allocated_at_start < page_size {
            return Err(used + 1);
        }
        let (is_warm, seconds) = (self.warmups >= WARMUP_CYCLES, self.cycle_seconds.padded().max(self.last_seconds));
        let needed = (self.rate(now, allocated) * options.allocation_spike_tolerance * seconds) as usize;
        let high = size - size / RESERVE_FRACTION;
        let limits = [
            (Cause::Warmup, if is_warm { usize::MAX } else { size / 10 * (self.warmups + 1) }),
            (Cause::AllocationRate, if needed == 0 { usize::MAX } else { high.saturating_sub(needed) }),
            (Cause::HighUsage, high),
        ];
        if let Some(&(cause, _)) = limits.iter().find(|(_, limit)| used >= *limit) {
            return Ok(cause);
        }
        let has_garbage = used >= self.used_at_end + size / 10 || idle >= PROACTIVE_IDLE;
        if options.proactive && is_warm && has_garbage && idle.as_secs_f64() >= PROACTIVE_RATIO * seconds {
            return Ok(Cause::Proactive);
        }
        // The rate may rise meanwhile.
        Err(limits.iter().fold(used + size / RESERVE_FRACTION, |next, (_, limit)| next.min(*limit)))
    }
}
