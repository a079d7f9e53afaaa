//! What the heap reports about itself: the source of counters, logs and management beans.

use std::time::{Duration, Instant};

use crate::Address;
use crate::layout::MAX_AGE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CollectionKind {
    Young,
    Full,
    /// The pause that starts a concurrent marking.
    InitialMark,
    /// The pause that ends one. It frees nothing yet, but clears references and weak roots and unloads classes.
    Remark,
    /// The pause after which ZGC moves objects.
    RelocateStart,
    /// The pause in which G1 chooses the old regions for its mixed collections. It looks at no root.
    Cleanup,
}

/// What else one of G1's young collections does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvacuationKind {
    Normal,
    /// Starts a cycle.
    ConcurrentStart,
    /// Sizes eden for the first mixed collection.
    PrepareMixed,
    /// Empties some old regions too.
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    AllocationFailure,
    SystemGc,
    DiagnosticCommand,
    HeapInspection,
    HeapDump,
    GcLocker,
    MetadataThreshold,
    /// The last try before metaspace is exhausted; clears every soft reference that it can.
    MetadataClearSoftReferences,
    /// Forced by a stress flag.
    ScavengeAlot,
    FullGcAlot,
    /// The old generation is unlikely to take the next promotions.
    Ergonomics,
    CmsInitialMark,
    CmsFinalRemark,
    /// A pause that finishes what another began.
    NoGc,
    G1Evacuation,
    G1Humongous,
    G1Compaction,
    G1Periodic,
    // Why ZGC starts a cycle.
    Timer,
    Warmup,
    AllocationRate,
    AllocationStall,
    Proactive,
    HighUsage,
}

impl Cause {
    /// HotSpot's name for the cause.
    pub fn name(self) -> &'static str {
        match self {
            Cause::AllocationFailure => "Allocation Failure",
            Cause::SystemGc => "System.gc()",
            Cause::DiagnosticCommand => "Diagnostic Command",
            Cause::HeapInspection => "Heap Inspection Initiated GC",
            Cause::HeapDump => "Heap Dump Initiated GC",
            Cause::GcLocker => "GCLocker Initiated GC",
            Cause::MetadataThreshold => "Metadata GC Threshold",
            Cause::MetadataClearSoftReferences => "Metadata GC Clear Soft References",
            Cause::ScavengeAlot => "ScavengeAlot",
            Cause::FullGcAlot => "FullGCAlot",
            Cause::Ergonomics => "Ergonomics",
            Cause::CmsInitialMark => "CMS Initial Mark",
            Cause::CmsFinalRemark => "CMS Final Remark",
            Cause::NoGc => "No GC",
            Cause::G1Evacuation => "G1 Evacuation Pause",
            Cause::G1Humongous => "G1 Humongous Allocation",
            Cause::G1Compaction => "G1 Compaction Pause",
            Cause::G1Periodic => "G1 Periodic Collection",
            Cause::Timer => "Timer",
            Cause::Warmup => "Warmup",
            Cause::AllocationRate => "Allocation Rate",
            Cause::AllocationStall => "Allocation Stall",
            Cause::Proactive => "Proactive",
            Cause::HighUsage => "High Usage",
        }
    }
}

/// One space, in bytes. It occupies `bottom..bottom + capacity` and may grow to `max`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SpaceUsage {
    pub bottom: Address,
    pub used: usize,
    pub capacity: usize,
    /// The initial capacity. Only adaptive sizing shrinks a space below it, to the gain of another young space.
    pub min: usize,
    pub max: usize,
    /// The most that `max` can ever be. The two differ only under adaptive sizing.
    pub reserved: usize,
}

/// How many of G1's regions have each role.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegionCounts {
    /// Of one region, in bytes.
    pub size: usize,
    pub eden: usize,
    pub survivor: usize,
    pub old: usize,
    pub humongous: usize,
    /// How many eden regions there may be before the next pause, and how many survivor regions after it.
    pub eden_target: usize,
    pub survivor_limit: usize,
}

/// ZGC has only `old`, and G1 no `to`. Their spaces lie in no one range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HeapUsage {
    pub eden: SpaceUsage,
    pub from: SpaceUsage,
    pub to: SpaceUsage,
    pub old: SpaceUsage,
    /// Which survivor space (0 or 1) is `from`.
    pub from_index: usize,
    /// All zero except under G1.
    pub regions: RegionCounts,
}

impl HeapUsage {
    /// The survivor spaces in address order: jstat's S0 and S1.
    pub fn survivors(&self) -> [SpaceUsage; 2] {
        if self.from_index == 0 { [self.from, self.to] } else { [self.to, self.from] }
    }

    pub fn young_used(&self) -> usize {
        self.eden.used + self.from.used + self.to.used
    }

    /// Leaves out `to`, which programs cannot fill.
    pub fn young_capacity(&self) -> usize {
        self.eden.capacity + self.from.capacity
    }

    pub fn used(&self) -> usize {
        self.young_used() + self.old.used
    }

    /// `Runtime.totalMemory()`.
    pub fn capacity(&self) -> usize {
        self.young_capacity() + self.old.capacity
    }

    /// `Runtime.maxMemory()`.
    pub fn max(&self) -> usize {
        self.eden.max + self.from.max + self.old.max
    }
}

/// Bytes in the survivor space, indexed by age.
pub type AgeTable = [usize; MAX_AGE as usize + 1];

#[derive(Clone, Copy, Debug)]
pub struct CollectionStart {
    /// Counts collections of all kinds from 0.
    pub id: u64,
    pub kind: CollectionKind,
    pub evacuation: Option<EvacuationKind>,
    pub cause: Cause,
    pub time: Instant,
    pub before: HeapUsage,
}

/// Processor time of the whole process, and time on the clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub user: Duration,
    pub system: Duration,
    pub real: Duration,
}

#[derive(Clone, Debug)]
pub struct CollectionEvent {
    pub start: CollectionStart,
    pub after: HeapUsage,
    pub times: Times,
    /// The steps of a full collection or a remark, in order.
    pub phases: Vec<(&'static str, Duration)>,
    pub promoted_bytes: usize,
    /// The old generation ran out during this young collection; a full one follows at once.
    pub promotion_failed: bool,
    /// G1 ran out of regions, and left some objects where they were.
    pub evacuation_failed: bool,
    /// This full collection took the place of a concurrent cycle that was under way.
    pub interrupted_cycle: bool,
    /// How many threads shared the work; 0 for a collection that is never shared.
    pub workers: usize,
    /// As of the latest young collection.
    pub ages: AgeTable,
    /// For the next young collection.
    pub tenuring_threshold: u32,
    pub max_tenuring_threshold: u32,
    pub desired_survivor_size: usize,
    /// How many references became pending, indexed by [`ReferenceKind`](crate::ReferenceKind).
    pub enqueued_references: [usize; 4],
}

/// A part of a cycle that runs beside the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConcurrentPhase {
    Mark,
    Preclean,
    AbortablePreclean,
    Sweep,
    Reset,
    // With `Mark`, those of G1.
    ScanRootRegions,
    RebuildRememberedSets,
    CleanupForNextMark,
    // With `Mark`, those of ZGC.
    MarkContinue,
    MarkFree,
    ProcessReferences,
    ResetRelocationSet,
    SelectRelocationSet,
    Relocate,
}

#[derive(Clone, Copy, Debug)]
pub struct ConcurrentReport {
    pub phase: ConcurrentPhase,
    /// The time spent on the work itself, without waits and pauses.
    pub working: Duration,
    pub times: Times,
}

/// What [`Heap::concurrent_step`](crate::Heap::concurrent_step) did, and what it wants next.
#[derive(Clone, Copy, Debug)]
pub enum ConcurrentStep {
    /// There is nothing to do until a collection ends, or this much time passes.
    Wait(Duration),
    Worked,
    Started(ConcurrentPhase),
    Finished(ConcurrentReport),
    /// A [`Stall`](crate::Stall) may find memory now.
    Freed,
    /// [`Heap::finished_cycles`](crate::Heap::finished_cycles) has risen.
    CycleFinished,
    /// Stop the world and call [`Heap::concurrent_pause`](crate::Heap::concurrent_pause).
    NeedsPause,
}
