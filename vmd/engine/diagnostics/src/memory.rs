//! The one record of memory use and of collections, which the counters, both logs and the beans all report from.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use vmd_heap::{CollectionEvent, CollectionKind, CollectorKind, EvacuationKind, SpaceUsage};
use vmd_runtime::compiler_counts::COMPILER_COUNTS;
use vmd_runtime::metaspace::{self, Usage};
use vmd_runtime::{flags, vm};

use crate::names::{is_g1, names};
use crate::regions;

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
    pub fn is_mixed(&self) -> bool {
        self.event.start.evacuation == Some(EvacuationKind::Mixed)
    }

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

/// Young and full. Like those below, written only by a thread that collects.
static HISTORIES: Mutex<[History; 2]> =
    Mutex::new([const { History { count: 0, time: Duration::ZERO, last: None } }; 2]);
/// What a pause began with: the memory outside the heap, and the bytes swept so far.
static BEFORE: Mutex<Option<(Outside, usize)>> = Mutex::new(None);
/// By pauses, other than through sweeping.
static FREED: AtomicUsize = AtomicUsize::new(0);
/// The initial mark of the latest concurrent cycle.
static CYCLE: Mutex<Option<Collection>> = Mutex::new(None);
static LAST_MIXED: Mutex<Option<Collection>> = Mutex::new(None);

/// What all threads have allocated so far, their unfilled buffers included.
pub fn allocated_bytes() -> usize {
    FREED.load(Relaxed).wrapping_add(vm().heap.swept_bytes()).wrapping_add(vm().heap.usage().used())
}

/// Which of HotSpot's two collectors a pause belongs to: 0 for the young generation's, 1 for the old one's.
pub fn collector_index(kind: CollectionKind) -> usize {
    usize::from(kind != CollectionKind::Young)
}

pub fn is_part_of_cycle(kind: CollectionKind) -> bool {
    !matches!(kind, CollectionKind::Young | CollectionKind::Full)
}

pub fn collection_started() {
    *BEFORE.lock() = Some((Outside::now(), vm().heap.swept_bytes()));
}

pub fn collection_finished(event: &CollectionEvent) -> Collection {
    let (outside_after, swept_after) = (Outside::now(), vm().heap.swept_bytes());
    let (outside_before, swept_before) = BEFORE.lock().take().unwrap_or((outside_after, swept_after));
    FREED.fetch_add(event.start.before.used().wrapping_sub(event.after.used() + swept_after - swept_before), Relaxed);
    let history = &mut HISTORIES.lock()[collector_index(event.start.kind)];
    // No bean counts the pauses of G1's cycles.
    if !(is_g1() && is_part_of_cycle(event.start.kind)) {
        history.time += event.times.real;
    }
    let collection = Collection { event: event.clone(), outside_before, outside_after, number: history.count + 1 };
    match event.start.kind {
        CollectionKind::InitialMark => *CYCLE.lock() = Some(collection.clone()),
        CollectionKind::Remark | CollectionKind::RelocateStart | CollectionKind::Cleanup => {}
        CollectionKind::Young | CollectionKind::Full => {
            (history.count, history.last) = (collection.number, Some(collection.clone()))
        }
    }
    if collection.is_mixed() {
        *LAST_MIXED.lock() = Some(collection.clone());
    }
    collection
}

pub fn last_mixed_collection() -> Option<Collection> {
    LAST_MIXED.lock().clone()
}

/// The number that the latest concurrent cycle is logged under.
pub fn cycle_id() -> u64 {
    CYCLE.lock().as_ref().map_or(0, |cycle| cycle.event.start.id)
}

/// To the beans, a concurrent cycle is one full collection from its initial mark to the end of its sweep, of which
/// only the pauses add to the collector's time.
pub fn cycle_finished() -> Option<Collection> {
    let mut cycle = CYCLE.lock().clone()?;
    let history = &mut HISTORIES.lock()[collector_index(CollectionKind::Full)];
    history.count += 1;
    (cycle.number, cycle.outside_after, cycle.event.after) = (history.count, Outside::now(), vm().heap.usage());
    (cycle.event.start.kind, cycle.event.times.real) = (CollectionKind::Full, cycle.event.start.time.elapsed());
    Some(history.last.insert(cycle).clone())
}

/// To the beans, a pause of ZGC is a collection of the lesser kind. Returns it as it was, and as they see it.
pub fn z_pause_finished(event: &CollectionEvent) -> [Collection; 2] {
    let mut event = event.clone();
    // That includes what the runtime has done since, such as unloading classes.
    event.times.real = event.start.time.elapsed();
    let kind = std::mem::replace(&mut event.start.kind, CollectionKind::Young);
    let lesser = collection_finished(&event);
    let mut pause = lesser.clone();
    pause.event.start.kind = kind;
    if kind == CollectionKind::InitialMark {
        *CYCLE.lock() = Some(pause.clone());
    }
    [pause, lesser]
}

/// Unlike CMS's, the whole of its cycle adds to the collector's time.
pub fn z_cycle_finished() -> Option<Collection> {
    cycle_finished().inspect(|cycle| HISTORIES.lock()[1].time += cycle.event.times.real)
}

pub fn history(kind: CollectionKind) -> History {
    HISTORIES.lock()[collector_index(kind)].clone()
}

/// The text of `GC.heap_info`.
pub fn summary() -> String {
    let (heap, outside) = (vm().heap.usage(), Outside::now());
    let bounds = |space: SpaceUsage| [0, space.used, space.capacity].map(|offset| space.bottom.as_usize() + offset);
    let range = |[bottom, top, end]: [usize; 3]| format!("[{bottom:#018x}, {top:#018x}, {end:#018x})");
    let (collector, [young_name, old_name]) = (vm().heap.settings().collector, names().summary_generations);
    // HotSpot's Parallel collector pads less.
    let (name_width, percent_width, comma) = if collector.is_parallel() { (15, 0, ",") } else { (20, 3, ", ") };
    let space = |name: &str, space: SpaceUsage| {
        let percent = space.used * 100 / space.capacity.max(1);
        let range = range(bounds(space)).replace(", ", comma);
        format!("  {name} space {}K, {percent:percent_width$}% used {range}\n", space.capacity >> 10)
    };
    let generation = |name: &str, total: usize, used: usize, spaces: &[SpaceUsage]| {
        let bottom = spaces.iter().map(|space| space.bottom.as_usize()).min().unwrap_or(0);
        let end =
            |size: fn(&SpaceUsage) -> usize| spaces.iter().map(|space| space.bottom.as_usize() + size(space)).max();
        let [committed, reserved] =
            [end(|space| space.capacity), end(|space| space.reserved)].map(Option::unwrap_or_default);
        format!(
            " {name:<name_width$} total {}K, used {}K {}\n",
            total >> 10,
            used >> 10,
            range([bottom, committed, reserved])
        )
    };
    let metadata = |name: &str, Usage { used, committed, reserved }| {
        format!("{name:<16} used {}K, committed {}K, reserved {}K\n", used >> 10, committed >> 10, reserved >> 10)
    };
    let outside = metadata(" Metaspace", outside.all_metadata) + &metadata("  class space", outside.class_space);
    if collector == CollectorKind::Z {
        let [used, capacity, max] = [heap.used(), heap.capacity(), heap.max()].map(|bytes| bytes >> 20);
        return format!(" {old_name:<15} used {used}M, capacity {capacity}M, max capacity {max}M\n{outside}");
    } else if collector == CollectorKind::G1 {
        return regions::summary(&heap) + &outside;
    }
    [
        generation(young_name, heap.young_capacity(), heap.young_used(), &[heap.eden, heap.from, heap.to]),
        space("eden", heap.eden),
        space("from", heap.from),
        space("to  ", heap.to),
        generation(old_name, heap.old.capacity, heap.old.used, &[heap.old]),
        match collector {
            CollectorKind::Serial | CollectorKind::ParNew => space(" the", heap.old),
            CollectorKind::Parallel | CollectorKind::ParallelWithSerialOld => space("object", heap.old),
            // Its objects do not lie in one run.
            CollectorKind::Cms | CollectorKind::G1 | CollectorKind::Z => String::new(),
        },
        outside,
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
