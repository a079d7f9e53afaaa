//! The figures of one cycle, in bytes.

use std::time::Instant;

use crate::{Cause, HeapUsage};

#[derive(Clone, Copy, Debug, Default)]
pub struct Occupancy {
    pub capacity: usize,
    pub used: usize,
    /// The pages that the program has taken since mark start.
    pub allocated: usize,
}

/// The pages of one kind that were there at mark start.
#[derive(Clone, Copy, Debug, Default)]
pub struct PageCounts {
    pub count: usize,
    pub size: usize,
    pub empty: usize,
    pub relocated: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct CycleReport {
    /// Counts cycles from 0.
    pub id: u64,
    pub cause: Cause,
    pub started: Instant,
    pub before: HeapUsage,
    /// At mark start, mark end, relocate start and the end.
    pub occupancy: [Occupancy; 4],
    /// The least and the most that was in use.
    pub extremes: [usize; 2],
    pub soft_max_size: usize,
    pub live: usize,
    pub small_pages: PageCounts,
    pub large_pages: PageCounts,
    pub forwarding_bytes: usize,
    /// Counts of references, indexed by [`ReferenceKind`](crate::ReferenceKind).
    pub encountered: [usize; 4],
    pub discovered: [usize; 4],
    pub enqueued: [usize; 4],
}

impl CycleReport {
    pub(super) fn new(id: u64, cause: Cause, before: HeapUsage, soft_max_size: usize) -> CycleReport {
        CycleReport {
            id,
            cause,
            started: Instant::now(),
            before,
            occupancy: Default::default(),
            extremes: [0; 2],
            soft_max_size,
            live: 0,
            small_pages: PageCounts::default(),
            large_pages: PageCounts::default(),
            forwarding_bytes: 0,
            encountered: [0; 4],
            discovered: [0; 4],
            enqueued: [0; 4],
        }
    }

    /// What would be in use had the program allocated nothing during the cycle.
    pub(super) fn retained(&self) -> usize {
        self.occupancy[3].used.saturating_sub(self.occupancy[3].allocated)
    }
}
