//! What the heap reports about itself: the source of counters, logs and management beans.

use std::time::{Duration, Instant};

use crate::Address;
use crate::layout::MAX_AGE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CollectionKind {
    Young,
    Full,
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
        }
    }
}

/// One space, in bytes. It occupies `bottom..bottom + capacity` and may grow to `max`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SpaceUsage {
    pub bottom: Address,
    pub used: usize,
    pub capacity: usize,
    /// The initial capacity, below which the space never shrinks.
    pub min: usize,
    pub max: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HeapUsage {
    pub eden: SpaceUsage,
    pub from: SpaceUsage,
    pub to: SpaceUsage,
    pub old: SpaceUsage,
    /// Which survivor space (0 or 1) is `from`.
    pub from_index: usize,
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
    /// Counts collections of both kinds from 0.
    pub id: u64,
    pub kind: CollectionKind,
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
    /// The steps of a full collection, in order.
    pub phases: Vec<(&'static str, Duration)>,
    pub promoted_bytes: usize,
    /// The old generation ran out during this young collection; a full one follows at once.
    pub promotion_failed: bool,
    /// As of the latest young collection.
    pub ages: AgeTable,
    /// For the next young collection.
    pub tenuring_threshold: u32,
    pub max_tenuring_threshold: u32,
    pub desired_survivor_size: usize,
    /// How many references became pending, indexed by [`ReferenceKind`](crate::ReferenceKind).
    pub enqueued_references: [usize; 4],
}
