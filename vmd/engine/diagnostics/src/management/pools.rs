//! Memory pools and their managers, under HotSpot's names.

use std::ffi::c_char;
use std::sync::OnceLock;

use parking_lot::Mutex;
use vmd_heap::{CollectionKind, HeapUsage, SpaceUsage};
use vmd_runtime::foreign::{JBoolean, JObject};
use vmd_runtime::jdk::{KnownClass, KnownMethod};
use vmd_runtime::{Global, Handle, Loader, Result, Thread, Value, entry, flags, java, strings, vm};

use crate::clock;
use crate::memory::{self, Collection, Outside};
use crate::names::{is_g1, is_z, names};

static POOL_BEAN: KnownClass = KnownClass::new("java/lang/management/MemoryPoolMXBean");
static MANAGER_BEAN: KnownClass = KnownClass::new("java/lang/management/MemoryManagerMXBean");
pub static USAGE: KnownClass = KnownClass::new("java/lang/management/MemoryUsage");
static HELPER: KnownClass = KnownClass::new("sun/management/ManagementFactoryHelper");
static NEW_POOL: KnownMethod =
    HELPER.method("createMemoryPool", "(Ljava/lang/String;ZJJ)Ljava/lang/management/MemoryPoolMXBean;");
static NEW_MANAGER: KnownMethod =
    HELPER.method("createMemoryManager", "(Ljava/lang/String;)Ljava/lang/management/MemoryManagerMXBean;");
const COLLECTOR_FACTORY: &str = "(Ljava/lang/String;Ljava/lang/String;)Ljava/lang/management/GarbageCollectorMXBean;";
static NEW_PLAIN_COLLECTOR: KnownMethod = HELPER.method("createGarbageCollector", COLLECTOR_FACTORY);
const EXTENDED_COLLECTOR_NAME: &str = "com/sun/management/internal/GarbageCollectorExtImpl";
pub static EXTENDED_COLLECTOR: KnownClass = KnownClass::new(EXTENDED_COLLECTOR_NAME);
static NEW_EXTENDED_COLLECTOR: KnownMethod = EXTENDED_COLLECTOR.method("createGarbageCollector", COLLECTOR_FACTORY);

/// A `GcInfo` has one attribute beyond the standard ones: how many threads collected.
pub const EXTRA_ATTRIBUTES: i32 = 1;

pub fn collecting_threads() -> i32 {
    vm().heap.settings().parallel_gc_threads.max(1) as i32
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    initial: usize,
    pub used: usize,
    committed: usize,
    max: Option<usize>,
}

impl Usage {
    pub fn to_java(self, thread: &Thread) -> Result<Handle> {
        // The figures outside the heap are read one by one, and the constructor insists that they agree.
        let committed = self.committed.max(self.used);
        let max = self.max.map_or(-1, |max| max.max(committed) as i64);
        let figures = [self.initial as i64, self.used as i64, committed as i64, max].map(Value::Long);
        thread.construct(USAGE.load(thread)?, "(JJJJ)V", &figures)
    }
}

/// The bean behind `slot`, made at its first use. Of two threads that race, one's is kept.
fn bean(thread: &Thread, slot: &OnceLock<Global>, create: impl FnOnce() -> Result<Value>) -> Result<Option<Handle>> {
    if slot.get().is_none() {
        drop(slot.set(Global::new(create()?.object())));
    }
    Ok(slot.get().and_then(|global| global.get(thread)))
}

fn position(thread: &Thread, beans: &[OnceLock<Global>], object: JObject) -> Result<usize> {
    let object = Some(object.non_null(thread)?);
    let found = beans.iter().position(|slot| slot.get().and_then(|global| global.get(thread)) == object);
    found.map_or_else(|| thread.throw(java::ILLEGAL_ARGUMENT, "not one of this VM's memory beans"), Ok)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pool {
    Code,
    Metaspace,
    ClassSpace,
    Eden,
    Survivor,
    Tenured,
}

pub const POOLS: [Pool; 6] = [Pool::Code, Pool::Metaspace, Pool::ClassSpace, Pool::Eden, Pool::Survivor, Pool::Tenured];
static POOL_BEANS: [OnceLock<Global>; 6] = [const { OnceLock::new() }; 6];
/// The most used and the most committed. Use only falls in a collection, so it is enough to look before each.
static PEAKS: Mutex<[(usize, usize); 6]> = Mutex::new([(0, 0); 6]);

impl Pool {
    pub fn of(thread: &Thread, object: JObject) -> Result<Pool> {
        position(thread, &POOL_BEANS, object).map(|index| POOLS[index])
    }

    fn name(self) -> &'static str {
        let [eden, survivor, old] = names().pools;
        ["CodeCache", "Metaspace", "Compressed Class Space", eden, survivor, old][self as usize]
    }

    /// Those that the collector has, in the order of the beans.
    pub fn present() -> Vec<Pool> {
        POOLS.into_iter().filter(|pool| !pool.name().is_empty()).collect()
    }

    fn is_heap(self) -> bool {
        matches!(self, Pool::Eden | Pool::Survivor | Pool::Tenured)
    }

    pub fn is_collected_by(self, kind: CollectionKind) -> bool {
        self.is_heap() && (self != Pool::Tenured || kind == CollectionKind::Full)
    }

    pub fn usage_in(self, heap: &HeapUsage, outside: &Outside) -> Usage {
        let space = |space: SpaceUsage| (space.min, space.used, space.capacity, Some(space.max));
        let (initial, used, committed, max) = match self {
            Pool::Code => (0, outside.code.used, outside.code.committed, Some(outside.code.reserved)),
            Pool::Metaspace => (0, outside.metaspace().0, outside.metaspace().1, flags::MAX_METASPACE_SIZE.explicit()),
            Pool::ClassSpace => (0, outside.classes().0, outside.classes().1, Some(outside.class_space.reserved)),
            Pool::Eden => space(heap.eden),
            Pool::Survivor => space(heap.from),
            Pool::Tenured => space(heap.old),
        };
        // Any number of G1's regions can be young.
        let is_unbounded = is_g1() && matches!(self, Pool::Eden | Pool::Survivor);
        Usage { initial, used, committed, max: max.filter(|_| !is_unbounded) }
    }

    pub fn usage(self) -> Usage {
        self.usage_in(&vm().heap.usage(), &Outside::now())
    }

    /// Raises the peak to `usage`, and returns it.
    pub fn note_peak(self, usage: Usage) -> Usage {
        let peak = &mut PEAKS.lock()[self as usize];
        *peak = (peak.0.max(usage.used), peak.1.max(usage.committed));
        Usage { used: peak.0, committed: peak.1, ..usage }
    }

    pub fn reset_peak(self) {
        PEAKS.lock()[self as usize] = (0, 0);
    }

    fn bean(self, thread: &Thread) -> Result<Option<Handle>> {
        bean(thread, &POOL_BEANS[self as usize], || {
            let name = strings::from_str(thread, self.name())?;
            // A threshold of 0 is off, and -1 is unsupported: young spaces fill up by design.
            let threshold = |supported: bool| Value::Long(if supported { 0 } else { -1 });
            let (usage, collection) =
                (threshold(!matches!(self, Pool::Eden | Pool::Survivor)), threshold(self.is_heap()));
            NEW_POOL.call(thread, &[name.into(), self.is_heap().into(), usage, collection])
        })
    }
}

#[derive(Clone, Copy)]
pub enum Manager {
    Code,
    Metaspace,
    Young,
    Full,
}

const MANAGERS: [Manager; 4] = [Manager::Code, Manager::Metaspace, Manager::Young, Manager::Full];
static MANAGER_BEANS: [OnceLock<Global>; 4] = [const { OnceLock::new() }; 4];

impl Manager {
    pub fn for_kind(kind: CollectionKind) -> Manager {
        if kind == CollectionKind::Young { Manager::Young } else { Manager::Full }
    }

    /// The kind of collection that a collector's bean stands for.
    pub fn collector(thread: &Thread, object: JObject) -> Result<CollectionKind> {
        let index = position(thread, &MANAGER_BEANS[Manager::Young as usize..], object)?;
        Ok([CollectionKind::Young, CollectionKind::Full][index])
    }

    pub fn name(self) -> &'static str {
        let [young, full] = names().managers;
        ["CodeCacheManager", "Metaspace Manager", young, full][self as usize]
    }

    fn manages(self, pool: Pool) -> bool {
        match self {
            Manager::Code => pool == Pool::Code,
            Manager::Metaspace => matches!(pool, Pool::Metaspace | Pool::ClassSpace),
            Manager::Young if is_g1() || is_z() => pool.is_heap(),
            Manager::Young => pool.is_collected_by(CollectionKind::Young),
            Manager::Full => pool.is_collected_by(CollectionKind::Full),
        }
    }

    pub fn bean(self, thread: &Thread) -> Result<Option<Handle>> {
        bean(thread, &MANAGER_BEANS[self as usize], || {
            let name = strings::from_str(thread, self.name())?.into();
            match self {
                Manager::Code | Manager::Metaspace => NEW_MANAGER.call(thread, &[name]),
                // The module `jdk.management` may be absent.
                _ if Loader::of(None).find(thread, EXTENDED_COLLECTOR_NAME.as_bytes())?.is_some() => {
                    NEW_EXTENDED_COLLECTOR.call(thread, &[name, Value::NULL])
                }
                _ => NEW_PLAIN_COLLECTOR.call(thread, &[name, Value::NULL]),
            }
        })
    }
}

/// Every pool's usage before and after a collection.
pub fn usages_around(collection: &Collection) -> [Vec<Usage>; 2] {
    let Collection { event, outside_before, outside_after, .. } = collection;
    [(&event.start.before, outside_before), (&event.after, outside_after)]
        .map(|(heap, outside)| Pool::present().iter().map(|pool| pool.usage_in(heap, outside)).collect())
}

/// The uptime in milliseconds at its start and its end.
pub fn span(Collection { event, .. }: &Collection) -> [i64; 2] {
    [event.start.time, event.start.time + event.times.real].map(|moment| clock::uptime_at(moment).as_millis() as i64)
}

/// `jmmExtAttributeInfo`
#[repr(C)]
pub struct ExtraAttribute {
    name: *const c_char,
    type_letter: u8,
    description: *const c_char,
}

/// `jmmGCStat`
#[repr(C)]
pub struct CollectionRecord {
    number: u64,
    span: [i64; 2],
    /// Two arrays to fill, for before and after.
    usages: [JObject; 2],
    extra_capacity: i32,
    extra_values: *mut i64,
    extra_count: i32,
}

entry! {
    /// Those of one manager, or all.
    pub fn pools(thread, manager: JObject) -> Handle {
        let manager = manager.get().map(|_| position(thread, &MANAGER_BEANS, manager)).transpose()?;
        let chosen = Pool::present().into_iter().filter(|pool| manager.is_none_or(|index| MANAGERS[index].manages(*pool)));
        thread.new_array_from(POOL_BEAN.load(thread)?, chosen.collect::<Vec<_>>(), |pool| pool.bean(thread))
    }

    /// Those of one pool, or all.
    pub fn managers(thread, pool: JObject) -> Handle {
        let pool = pool.get().map(|_| Pool::of(thread, pool)).transpose()?;
        let order = if is_z() { [Manager::Code, Manager::Metaspace, Manager::Full, Manager::Young] } else { MANAGERS };
        let chosen = order.into_iter().filter(|manager| pool.is_none_or(|pool| manager.manages(pool)));
        thread.new_array_from(MANAGER_BEAN.load(thread)?, chosen.collect::<Vec<_>>(), |manager| manager.bean(thread))
    }

    pub fn pool_usage(thread, pool: JObject) -> Handle {
        Pool::of(thread, pool)?.usage().to_java(thread)
    }

    pub fn peak_usage(thread, pool: JObject) -> Handle {
        let pool = Pool::of(thread, pool)?;
        pool.note_peak(pool.usage()).to_java(thread)
    }

    pub fn collection_usage(thread, pool: JObject) -> Option<Handle> {
        let pool = Pool::of(thread, pool)?;
        let kinds = [CollectionKind::Young, CollectionKind::Full].into_iter().filter(|kind| pool.is_collected_by(*kind));
        let all = kinds.filter_map(|kind| memory::history(kind).last).chain(memory::last_mixed_collection());
        let latest = all.max_by_key(|last| last.event.start.time + last.event.times.real);
        let usage = match latest {
            Some(latest) => pool.usage_in(&latest.event.after, &latest.outside_after),
            None => Usage { used: 0, committed: 0, ..pool.usage() },
        };
        pool.is_heap().then(|| usage.to_java(thread)).transpose()
    }

    pub fn total_usage(thread, of_heap: JBoolean) -> Handle {
        let (heap, outside) = (vm().heap.usage(), Outside::now());
        let usage = if of_heap.get() {
            let initial = vm().heap.settings().initial_size;
            Usage { initial, used: heap.used(), committed: heap.capacity(), max: Some(heap.max()) }
        } else {
            // The class space is a part of the metaspace.
            let [code, metadata] = [Pool::Code, Pool::Metaspace].map(|pool| pool.usage_in(&heap, &outside));
            let max = code.max.zip(metadata.max).map(|(code, metadata)| code.saturating_add(metadata));
            Usage { initial: 0, used: code.used + metadata.used, committed: code.committed + metadata.committed, max }
        };
        usage.to_java(thread)
    }

    pub fn extra_attributes(_thread, _collector: JObject, attributes: *mut ExtraAttribute, capacity: i32) -> i32 {
        let (name, description) = (c"GcThreadCount".as_ptr(), c"Number of GC threads".as_ptr());
        if capacity >= EXTRA_ATTRIBUTES {
            // SAFETY: the caller has room for `capacity` entries.
            unsafe { attributes.write(ExtraAttribute { name, type_letter: b'I', description }) };
        }
        Ok(capacity.clamp(0, EXTRA_ATTRIBUTES))
    }

    /// A number of 0 says that there has been none.
    pub fn last_collection(thread, collector: JObject, record: &mut CollectionRecord) {
        record.number = 0;
        let Some(last) = memory::history(Manager::collector(thread, collector)?).last else { return Ok(()) };
        for (array, usages) in record.usages.into_iter().zip(usages_around(&last)) {
            let array = array.non_null(thread)?;
            for (index, usage) in usages.into_iter().enumerate().take(array.length()) {
                array.set_element(index, Some(usage.to_java(thread)?));
            }
        }
        (record.number, record.span, record.extra_count) = (last.number, span(&last), EXTRA_ATTRIBUTES);
        if record.extra_capacity >= EXTRA_ATTRIBUTES {
            // SAFETY: the caller has room for that many `jvalue`s.
            unsafe { record.extra_values.write(collecting_threads().into()) };
        }
        Ok(())
    }
}
