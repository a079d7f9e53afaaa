//! The one record of memory use and of collections, which the counters, both logs and the beans all report from.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use vmd_heap::{CollectionEvent, CollectionKind, SpaceUsage};
use vmd_runtime::compiler_counts::COMPILER_COUNTS;
use vmd_runtime::metaspace::{self, Usage};
use vmd_runtime::{flags, vm};

/// The memory that the VM manages outside the heap.
#[derive(Clone, Copy)]
pub struct Outside {
    pub all_metadata: Usage,
    pub class_space: Usage,
    pub code: Usage,
}

impl Outside {
    pub fn now() -> Outside {
        let (used, committed) = (COMPILER_COUNTS.code_used.load(Relaxed), COMPILER_COUNTS.code_committed.load(Relaxed));
        let code = Usage { used, committed, reserved: flags::RESERVED_CODE_CACHE_SIZE.get() as usize };
        Outside { class_space: metaspace::class_space_usage(), all_metadata: metaspace::usage(), code }
    }

    /// Bytes used and committed.
    pub fn metaspace(&self) -> (usize, usize) {
        (self.all_metadata.used, self.all_metadata.committed)
    }

    pub fn classes(&self) -> (usize, usize) {
        (self.class_space.used, self.class_space.committed)
    }

    pub fn non_class(&self) -> (usize, usize) {
        let (all, classes) = (self.metaspace(), self.classes());
        (all.0.saturating_sub(classes.0), all.1.saturating_sub(classes.1))
    }
}

#[derive(Clone)]
pub struct Collection {
    pub event: CollectionEvent,
    pub outside_before: Outside,
    pub outside_after: Outside,
    /// Counts the collections of its kind from 1.
    pub number: u64,
}

impl Collection {
    /// The survivors by age, as both log formats print them.
    pub fn age_lines(&self) -> impl Iterator<Item = String> {
        self.event.ages.iter().enumerate().filter(|(_, bytes)| **bytes > 0).scan(0, |total, (age, bytes)| {
            *total += bytes;
            Some(format!("- age {age:3}: {bytes:10} bytes, {total:10} total"))
        })
    }
}

/// The collections of one kind so far.
#[derive(Clone)]
pub struct History {
    pub count: u64,
    pub time: Duration,
    pub last: Option<Collection>,
}

/// Young and full. Like the two below, written only while the world is stopped.
static HISTORIES: Mutex<[History; 2]> =
    Mutex::new([const { History { count: 0, time: Duration::ZERO, last: None } }; 2]);
static BEFORE: Mutex<Option<Outside>> = Mutex::new(None);
static FREED: AtomicUsize = AtomicUsize::new(0);

/// What all threads have allocated so far, their unfilled buffers included.
pub fn allocated_bytes() -> usize {
    FREED.load(Relaxed).wrapping_add(vm().heap.usage().used())
}

pub fn collection_started() {
    *BEFORE.lock() = Some(Outside::now());
}

pub fn collection_finished(event: &CollectionEvent) -> Collection {
    let history = &mut HISTORIES.lock()[event.start.kind as usize];
    FREED.fetch_add(event.start.before.used().wrapping_sub(event.after.used()), Relaxed);
    history.count += 1;
    history.time += event.times.real;
    let outside_after = Outside::now();
    let outside_before = BEFORE.lock().take().unwrap_or(outside_after);
    history
        .last
        .insert(Collection { event: event.clone(), outside_before, outside_after, number: history.count })
        .clone()
}

pub fn history(kind: CollectionKind) -> History {
    HISTORIES.lock()[kind as usize].clone()
}

/// The text of `GC.heap_info`.
pub fn summary() -> String {
    let (heap, outside) = (vm().heap.usage(), Outside::now());
    let bounds = |space: SpaceUsage| [0, space.used, space.capacity].map(|offset| space.bottom.as_usize() + offset);
    let range = |[bottom, top, end]: [usize; 3]| format!("[{bottom:#018x}, {top:#018x}, {end:#018x})");
    let space = |name: &str, space: SpaceUsage| {
        let percent = space.used * 100 / space.capacity.max(1);
        format!("  {name} space {}K, {percent:3}% used {}\n", space.capacity >> 10, range(bounds(space)))
    };
    let generation = |name: &str, total: usize, used: usize, spaces: &[SpaceUsage]| {
        let bottom = spaces.iter().map(|space| space.bottom.as_usize()).min().unwrap_or(0);
        let end =
            |size: fn(&SpaceUsage) -> usize| spaces.iter().map(|space| space.bottom.as_usize() + size(space)).max();
        let [committed, reserved] =
            [end(|space| space.capacity), end(|space| space.max)].map(Option::unwrap_or_default);
        format!(" {name:<20} total {}K, used {}K {}\n", total >> 10, used >> 10, range([bottom, committed, reserved]))
    };
    let metadata = |name: &str, Usage { used, committed, reserved }| {
        format!("{name:<16} used {}K, committed {}K, reserved {}K\n", used >> 10, committed >> 10, reserved >> 10)
    };
    [
        generation("def new generation", heap.young_capacity(), heap.young_used(), &[heap.eden, heap.from, heap.to]),
        space("eden", heap.eden),
        space("from", heap.from),
        space("to  ", heap.to),
        generation("tenured generation", heap.old.capacity, heap.old.used, &[heap.old]),
        space(" the", heap.old),
        metadata(" Metaspace", outside.all_metadata),
        metadata("  class space", outside.class_space),
    ]
    .concat()
}

pub fn code_cache_summary() -> String {
    let Usage { used, reserved, .. } = Outside::now().code;
    format!(
        "CodeCache: size={}Kb used={}Kb free={}Kb\n",
        reserved >> 10,
        used >> 10,
        reserved.saturating_sub(used) >> 10
    )
}
