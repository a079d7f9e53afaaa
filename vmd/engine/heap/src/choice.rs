//! The collectors, and the options that only some of them have.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CollectorKind {
    #[default]
    Serial,
    /// Serial, with its young collections on several threads.
    ParNew,
    Parallel,
    /// Parallel, with its full collections on one thread.
    ParallelWithSerialOld,
    /// ParNew's young collections over an old generation that is marked and swept while the program runs.
    Cms,
    /// Equal regions, a few of which each pause empties, chosen by a marking that runs beside the program.
    G1,
    /// One generation, which is marked and compacted while the program runs.
    Z,
}

impl CollectorKind {
    /// Whether `-XX:+UseParallelGC` is in effect.
    pub fn is_parallel(self) -> bool {
        matches!(self, CollectorKind::Parallel | CollectorKind::ParallelWithSerialOld)
    }

    /// Whether the runtime has to give [`Heap::concurrent_step`](crate::Heap::concurrent_step) a thread.
    pub fn is_concurrent(self) -> bool {
        matches!(self, CollectorKind::Cms | CollectorKind::G1 | CollectorKind::Z)
    }

    pub(crate) fn adapts(self, options: &ParallelOptions) -> bool {
        self.is_parallel() && options.use_adaptive_size_policy
    }
}

/// The options of the Parallel collector, under HotSpot's names and with its defaults.
#[derive(Clone, Copy, Debug)]
pub struct ParallelOptions {
    pub use_adaptive_size_policy: bool,
    pub max_gc_pause: Option<Duration>,
    /// The program should get this many times as much time as the collector.
    pub gc_time_ratio: u32,
    pub scavenge_before_full_gc: bool,
    pub use_gc_overhead_limit: bool,
    /// A percentage of the time.
    pub gc_time_limit: usize,
    /// A percentage of the heap.
    pub gc_heap_free_limit: usize,
}

impl Default for ParallelOptions {
    fn default() -> ParallelOptions {
        ParallelOptions {
            use_adaptive_size_policy: true,
            max_gc_pause: None,
            gc_time_ratio: 99,
            scavenge_before_full_gc: true,
            use_gc_overhead_limit: true,
            gc_time_limit: 98,
            gc_heap_free_limit: 2,
        }
    }
}

/// The options of CMS, under HotSpot's names and with its defaults.
#[derive(Clone, Copy, Debug)]
pub struct CmsOptions {
    /// A percentage of the old generation. By default it follows `MinHeapFreeRatio`.
    pub initiating_occupancy_fraction: Option<usize>,
    pub use_initiating_occupancy_only: bool,
    pub scavenge_before_remark: bool,
    pub class_unloading_enabled: bool,
    pub compact_at_full_collection: bool,
    pub full_gcs_before_compaction: u64,
    /// How long an idle collector goes without looking at the occupancy, if no young collection makes it.
    pub wait_duration: Duration,
    /// A cycle starts at the latest this long after the one before it started.
    pub trigger_interval: Option<Duration>,
    /// The rest between the passes of the abortable preclean.
    pub abortable_preclean_wait: Duration,
    pub explicit_gc_invokes_concurrent: bool,
    /// How long the remark waits for a young collection to empty eden.
    pub max_abortable_preclean_time: Duration,
}

impl Default for CmsOptions {
    fn default() -> CmsOptions {
        CmsOptions {
            initiating_occupancy_fraction: None,
            use_initiating_occupancy_only: false,
            scavenge_before_remark: false,
            class_unloading_enabled: true,
            compact_at_full_collection: true,
            full_gcs_before_compaction: 0,
            wait_duration: Duration::from_secs(2),
            trigger_interval: None,
            abortable_preclean_wait: Duration::from_millis(100),
            explicit_gc_invokes_concurrent: false,
            max_abortable_preclean_time: Duration::from_secs(5),
        }
    }
}

/// The options of ZGC, under HotSpot's names and with its defaults.
#[derive(Clone, Copy, Debug)]
pub struct ZOptions {
    /// The size that cycles are timed to stay within. By default the greatest.
    pub soft_max_size: Option<usize>,
    /// The memory that there is to have, such as a container's limit. The machine's by default.
    pub memory: Option<usize>,
    /// Cycles start early enough for this many times the allocation rate.
    pub allocation_spike_tolerance: f64,
    /// The percentage of garbage that a page may have without being emptied.
    pub fragmentation_limit: f64,
    pub collection_interval: Option<Duration>,
    pub proactive: bool,
    /// How long memory is free before it goes back to the system; `None` for ever.
    pub uncommit_delay: Option<Duration>,
}

impl Default for ZOptions {
    fn default() -> ZOptions {
        ZOptions {
            soft_max_size: None,
            memory: None,
            allocation_spike_tolerance: 2.0,
            fragmentation_limit: 25.0,
            collection_interval: None,
            proactive: true,
            uncommit_delay: Some(Duration::from_secs(300)),
        }
    }
}
