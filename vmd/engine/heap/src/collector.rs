//! The interface between [`Heap`] and a collector, and the bookkeeping that surrounds every collection.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use crate::references::Discovery;
use crate::{
    Address, AgeTable, Cause, CollectionEvent, CollectionKind, CollectionStart, ConcurrentStep, EvacuationKind, Heap,
    HeapUsage, Host, ObjRef, RegionUsage, Times,
};

pub(crate) trait Collector: Send + Sync {
    /// Takes zeroed memory for an allocation buffer: `wanted` bytes, or at least `needed`.
    fn allocate_buffer(&self, needed: usize, wanted: usize) -> Option<(Address, usize)>;

    /// Takes zeroed memory for one object.
    fn allocate_object(&self, bytes: usize) -> Option<Address>;

    fn collect(&self, pause: &mut Pause, kind: CollectionKind, cause: Cause);

    fn collect_for_allocation(&self, pause: &mut Pause, bytes: usize) -> Option<Address>;

    fn usage(&self) -> HeapUsage;

    /// Whether the latest `collect_for_allocation` gave up because collecting takes nearly all the time.
    fn overhead_limit_exceeded(&self) -> bool {
        false
    }

    fn swept_bytes(&self) -> usize {
        0
    }

    fn retime_cms(&self, _: crate::CmsOptions) {}

    /// Returns whether the collector has such cycles.
    fn request_concurrent_cycle(&self) -> bool {
        false
    }

    /// See [`Heap::request_cycle`].
    fn request_cycle(&self, _: Cause) -> Option<u64> {
        None
    }

    fn finished_cycles(&self) -> u64 {
        0
    }

    fn set_periodic_interval(&self, _: Duration) {}

    fn region_map(&self) -> Option<Vec<RegionUsage>> {
        None
    }

    fn as_z(&self) -> Option<&crate::z::Z> {
        None
    }

    fn concurrent_step(&self, _: &Heap) -> ConcurrentStep {
        ConcurrentStep::Wait(Duration::MAX)
    }

    fn concurrent_pause(&self, _: &mut Pause) {}

    /// The ranges in which objects and fillers lie end to end, once all buffers are retired.
    fn used_ranges(&self) -> Vec<Range<Address>>;

    fn outline(&self) -> crate::Outline {
        crate::Outline::default()
    }

    /// Checks the collector's own records of an object.
    fn audit_object(&self, object: ObjRef) -> Result<(), String>;

    /// Checks that the collector knows all it must about a reference in the heap.
    fn audit_reference(&self, slot: Address, target: ObjRef) -> Result<(), String>;
}

/// Proof that the world is stopped and every allocation buffer is retired.
pub(crate) struct Pause<'a> {
    pub heap: &'a Heap,
    pub host: &'a mut dyn Host,
    /// After a promotion failure the heap holds stale copies, until the full collection that follows.
    is_verifiable: bool,
}

/// What one collection traces from.
pub(crate) struct Roots<'a> {
    pub host: &'a mut dyn Host,
    /// The head of the pending list: a strong root.
    pub pending: &'a mut Option<ObjRef>,
    pub discovery: Discovery,
}

/// The collector's part of a [`CollectionEvent`].
#[derive(Default)]
pub(crate) struct Outcome {
    pub phases: Vec<(&'static str, Duration)>,
    pub promoted_bytes: usize,
    pub promotion_failed: bool,
    pub evacuation_failed: bool,
    pub interrupted_cycle: bool,
    pub workers: usize,
    pub ages: AgeTable,
    pub tenuring_threshold: u32,
    pub desired_survivor_size: usize,
    pub enqueued_references: [usize; 4],
}

impl<'a> Pause<'a> {
    /// # Safety
    /// The world stays stopped while the result lives, and `host` reports every root and buffer.
    pub unsafe fn new(heap: &'a Heap, host: &'a mut dyn Host) -> Pause<'a> {
        host.visit_tlabs(&mut |tlab| {
            tlab.retire();
            // Threads that have gone quiet return to small buffers.
            tlab.last_size /= 4;
        });
        Pause { heap, host, is_verifiable: true }
    }

    /// Runs one collection, with its checks, clocks and reports.
    pub fn record(&mut self, kind: CollectionKind, cause: Cause, clear_soft: bool, run: impl FnOnce(Roots) -> Outcome) {
        self.record_as((kind, None), cause, clear_soft, run);
    }

    /// The same for one of G1's young or mixed collections.
    pub fn record_evacuation(&mut self, kind: EvacuationKind, cause: Cause, run: impl FnOnce(Roots) -> Outcome) {
        self.record_as((CollectionKind::Young, Some(kind)), cause, false, run);
    }

    fn record_as(
        &mut self,
        (kind, evacuation): (CollectionKind, Option<EvacuationKind>),
        cause: Cause,
        clear_soft: bool,
        run: impl FnOnce(Roots) -> Outcome,
    ) {
        let heap = self.heap;
        let id = heap.collections();
        self.check(heap.settings().verify_before_gc, "before", id);
        let soft_cutoff = if clear_soft { i64::MAX } else { self.soft_cutoff() };
        let discovery = Discovery::new(heap.reference_layout.get().copied(), soft_cutoff);
        let start = CollectionStart { id, kind, evacuation, cause, time: Instant::now(), before: heap.usage() };
        self.host.collection_started(&start);
        let stopwatch = Stopwatch::since(start.time);

        let mut pending = heap.pending();
        heap.is_collecting.store(true, SeqCst);
        let outcome = run(Roots { host: self.host, pending: &mut pending, discovery });
        heap.pending.store(ObjRef::to_bits(pending), Relaxed);

        let (times, after) = (stopwatch.read(), heap.usage());
        if matches!(kind, CollectionKind::Young | CollectionKind::Full) {
            heap.used_after_collection.store(after.used(), Relaxed);
        }
        heap.collections.store(id + 1, Relaxed);
        self.is_verifiable = !outcome.promotion_failed;
        self.host.collection_finished(&CollectionEvent {
            start,
            after,
            times,
            phases: outcome.phases,
            promoted_bytes: outcome.promoted_bytes,
            promotion_failed: outcome.promotion_failed,
            evacuation_failed: outcome.evacuation_failed,
            interrupted_cycle: outcome.interrupted_cycle,
            workers: outcome.workers,
            ages: outcome.ages,
            tenuring_threshold: outcome.tenuring_threshold,
            max_tenuring_threshold: heap.settings().max_tenuring_threshold,
            desired_survivor_size: outcome.desired_survivor_size,
            enqueued_references: outcome.enqueued_references,
        });
        heap.is_collecting.store(!self.is_verifiable, SeqCst);
        self.check(heap.settings().verify_after_gc, "after", id);
    }

    /// An unused soft reference lasts a set time for each megabyte that the last collection left free.
    fn soft_cutoff(&mut self) -> i64 {
        let settings = self.heap.settings();
        let free_megabytes = settings.max_size.saturating_sub(self.heap.used_after_collection.load(Relaxed)) >> 20;
        let lifetime = settings.soft_ref_lru_policy_ms_per_mb.saturating_mul(free_megabytes as u64);
        self.host.soft_reference_clock().saturating_sub_unsigned(lifetime)
    }

    fn check(&mut self, wanted: bool, when: &str, id: u64) {
        if wanted
            && self.is_verifiable
            && let Err(problem) = crate::verify::verify(self)
        {
            panic!("heap verification failed {when} GC({id}): {problem}");
        }
    }
}

/// Names and times the steps of a collection.
pub(crate) struct Phases {
    pub finished: Vec<(&'static str, Duration)>,
    since: Instant,
}

impl Phases {
    pub fn start() -> Phases {
        Phases { finished: Vec::new(), since: Instant::now() }
    }

    pub fn finish(&mut self, name: &'static str) {
        self.finished.push((name, std::mem::replace(&mut self.since, Instant::now()).elapsed()));
    }
}

pub(crate) struct Stopwatch {
    start: Instant,
    processor: (Duration, Duration),
}

impl Stopwatch {
    pub fn since(start: Instant) -> Stopwatch {
        Stopwatch { start, processor: processor_times() }
    }

    pub fn read(&self) -> Times {
        let (real, (user, system)) = (self.start.elapsed(), processor_times());
        Times { user: user.saturating_sub(self.processor.0), system: system.saturating_sub(self.processor.1), real }
    }
}

/// The user and system time of the process so far.
fn processor_times() -> (Duration, Duration) {
    // SAFETY: `rusage` is plain data, which the call fills in.
    let usage = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    (duration(usage.ru_utime), duration(usage.ru_stime))
}
