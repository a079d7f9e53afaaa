//! The counters that `jps` and `jstat` read, under HotSpot's names. A tick is a nanosecond.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use vmd_heap::{Cause, CollectionKind, CollectionStart, CollectorKind, HeapUsage, SpaceUsage, layout};
use vmd_perfdata::Variability::{Constant, Monotonic, Variable};
use vmd_perfdata::{DEFAULT_SIZE, LongCounter, PerfMemory, StringCounter, Unit, Variability};
use vmd_runtime::compiler_counts::{COMPILER_COUNTS, Compilation};
use vmd_runtime::events::CounterValue;
use vmd_runtime::metaspace::Usage;
use vmd_runtime::{flags, vm};

use crate::memory::{Collection, Outside, collector_index, is_part_of_cycle};
use crate::names::{is_g1, is_z, names};
use crate::{clock, events, property};

const NO_CAUSE: &str = "No GC";
const PROPERTIES: [&str; 13] = [
    "java.vm.specification.version",
    "java.vm.specification.name",
    "java.vm.specification.vendor",
    "java.vm.version",
    "java.vm.name",
    "java.vm.vendor",
    "java.vm.info",
    "jdk.debug",
    "java.library.path",
    "java.class.path",
    "java.home",
    "sun.boot.library.path",
    "sun.java.launcher",
];

type Reading = Box<dyn Fn(&HeapUsage, &Outside) -> u64 + Send + Sync>;

struct Counters {
    memory: PerfMemory,
    /// Refreshed every 50 ms and after each collection.
    sampled: Vec<(LongCounter, Reading)>,
    /// Young, full and concurrent, where the collector has them.
    collectors: [Option<Collector>; 3],
    cause: StringCounter,
    last_cause: StringCounter,
    /// The threshold and the desired survivor size, if there are generations.
    tenuring: Option<[LongCounter; 2]>,
    /// The survivors' bytes, by age. Empty without generations.
    ages: Vec<LongCounter>,
    last_method: StringCounter,
    last_failed_method: StringCounter,
}

struct Collector {
    invocations: LongCounter,
    time: LongCounter,
    last_entry: LongCounter,
    last_exit: LongCounter,
}

static COUNTERS: OnceLock<Counters> = OnceLock::new();

fn ticks(time: Duration) -> i64 {
    time.as_nanos() as i64
}

/// The memory that holds the counters, unless they are turned off.
pub fn perf_memory() -> Option<&'static PerfMemory> {
    COUNTERS.get().map(|counters| &counters.memory)
}

pub fn create() {
    if !flags::USE_PERF_DATA.get() {
        return;
    }
    let shared = (!flags::PERF_DISABLE_SHARED_MEM.get()).then(|| PerfMemory::create(DEFAULT_SIZE));
    // As on HotSpot, a read-only /tmp costs only the tools' view.
    let Ok(memory) = shared.and_then(Result::ok).map_or_else(|| PerfMemory::private(DEFAULT_SIZE), Ok) else { return };
    let mut table = Table { memory: &memory, sampled: Vec::new() };
    table.add_process();
    table.add_heap();
    table.add_metadata_and_classes();
    table.add_compiler();
    let sampled = table.sampled;
    let long = |name: &str, unit, variability| memory.add_long(name, unit, variability, 0);
    let collectors = [0, 1, 2].map(|index| {
        let name = Some(names().counter_collectors[index]).filter(|name| !name.is_empty())?;
        memory.add_constant_string(&format!("sun.gc.collector.{index}.name"), name);
        let add = |name, unit, variability| long(&format!("sun.gc.collector.{index}.{name}"), unit, variability);
        Some(Collector {
            invocations: add("invocations", Unit::Events, Monotonic),
            time: add("time", Unit::Ticks, Monotonic),
            last_entry: add("lastEntryTime", Unit::Ticks, Variable),
            last_exit: add("lastExitTime", Unit::Ticks, Variable),
        })
    });
    let settings = vm().heap.settings();
    let target_percent = if settings.collector.is_parallel() { 100 } else { settings.target_survivor_ratio };
    let desired = vm().heap.usage().from.capacity * target_percent / 100;
    let threshold = settings.initial_tenuring_threshold().into();
    COUNTERS.get_or_init(|| Counters {
        collectors,
        cause: memory.add_string("sun.gc.cause", Variable, 80, NO_CAUSE),
        last_cause: memory.add_string("sun.gc.lastCause", Variable, 80, NO_CAUSE),
        tenuring: (!is_z()).then(|| {
            [
                memory.add_long("sun.gc.policy.tenuringThreshold", Unit::None, Variable, threshold),
                memory.add_long("sun.gc.policy.desiredSurvivorSize", Unit::Bytes, Variable, desired as i64),
            ]
        }),
        ages: if is_z() { Vec::new() } else { add_age_table(&memory) },
        last_method: memory.add_string("sun.ci.lastMethod", Variable, 160, ""),
        last_failed_method: memory.add_string("sun.ci.lastFailedMethod", Variable, 160, ""),
        sampled,
        memory,
    });
}

fn add_age_table(memory: &PerfMemory) -> Vec<LongCounter> {
    const TABLE: &str = "sun.gc.generation.0.agetable";
    let size = vmd_heap::AgeTable::default().len();
    memory.add_long(&format!("{TABLE}.size"), Unit::None, Constant, size as i64);
    (0..size).map(|age| memory.add_long(&format!("{TABLE}.bytes.{age:02}"), Unit::Bytes, Variable, 0)).collect()
}

struct Table<'a> {
    memory: &'a PerfMemory,
    sampled: Vec<(LongCounter, Reading)>,
}

impl Table<'_> {
    fn constant(&self, name: &str, unit: Unit, value: usize) {
        self.memory.add_long(name, unit, Constant, value as i64);
    }

    fn sampled(&mut self, name: &str, unit: Unit, variability: Variability, read: fn() -> u64) {
        self.sampled.push((self.memory.add_long(name, unit, variability, 0), Box::new(move |_, _| read())));
    }

    fn size(&mut self, name: String, read: impl Fn(&HeapUsage, &Outside) -> usize + Send + Sync + 'static) {
        let counter = self.memory.add_long(&name, Unit::Bytes, Variable, 0);
        self.sampled.push((counter, Box::new(move |heap, outside| read(heap, outside) as u64)));
    }

    fn add_process(&mut self) {
        let text = |name, text: &str| self.memory.add_constant_string(name, text);
        text("sun.rt.javaCommand", property("sun.java.command"));
        text("java.rt.vmArgs", &vm().options.vm_arguments.join(" "));
        let from_files = flags::ALL.iter().filter(|flag| flag.origin() == flags::Origin::ConfigFile);
        text("java.rt.vmFlags", &from_files.map(|flag| flag.as_argument().split_off(4)).collect::<Vec<_>>().join(" "));
        text("sun.rt.jvmCapabilities", &format!("{:0<64}", u8::from(!flags::DISABLE_ATTACH_MECHANISM.get())));
        for key in PROPERTIES {
            let namespace = if key.starts_with("java.") { "java" } else { "sun" };
            self.memory.add_constant_string(&format!("{namespace}.property.{key}"), property(key));
        }
        let library_version = property("java.vm.version").split(['+', '-']).next().unwrap_or_default();
        text("java.property.java.version", library_version);
        self.constant("sun.os.hrt.frequency", Unit::Hertz, 1_000_000_000);
        self.constant("sun.rt.createVmBeginTime", Unit::None, clock::epoch_millis(clock::start_time()) as usize);
        self.sampled("sun.os.hrt.ticks", Unit::Ticks, Monotonic, || clock::uptime().as_nanos() as u64);
        self.sampled("sun.rt.safepoints", Unit::Events, Monotonic, || events::PAUSES.count.load(Relaxed));
        self.sampled("sun.rt.safepointTime", Unit::Ticks, Monotonic, || events::PAUSES.nanos.load(Relaxed));
        self.sampled("sun.rt.safepointSyncTime", Unit::Ticks, Monotonic, || {
            events::PAUSES.stopping_nanos.load(Relaxed)
        });
        self.sampled("sun.rt.applicationTime", Unit::Ticks, Monotonic, events::application_nanos);
        self.sampled("java.threads.started", Unit::Events, Monotonic, || vm().threads.counts.started.load(Relaxed));
        self.sampled("java.threads.live", Unit::None, Variable, || vm().threads.counts.live.load(Relaxed));
        self.sampled("java.threads.livePeak", Unit::None, Variable, || vm().threads.counts.peak.load(Relaxed));
        self.sampled("java.threads.daemon", Unit::None, Variable, || vm().threads.counts.daemons.load(Relaxed));
    }

    fn add_heap(&mut self) {
        type Space = (&'static str, fn(&HeapUsage) -> SpaceUsage);
        const YOUNG: &[Space] =
            &[("eden", |heap| heap.eden), ("s0", |heap| heap.survivors()[0]), ("s1", |heap| heap.survivors()[1])];
        const OLD: &[Space] = &[("old", |heap| heap.old)];
        const ONLY: &[Space] = &[("space", |heap| heap.old)];
        let now = vm().heap.usage();
        let generations = match vm().heap.settings().collector {
            CollectorKind::Z => vec![(1, "old", ONLY)],
            CollectorKind::G1 => vec![(0, "young", YOUNG), (1, "old", ONLY)],
            _ => vec![(0, "new", YOUNG), (1, "old", OLD)],
        };
        // G1's spaces can be without a region. As on HotSpot, a word is added so that jstat does not divide by zero.
        let padding = if is_g1() { layout::OBJECT_ALIGNMENT } else { 0 };
        for (index, name, spaces) in generations {
            let generation = format!("sun.gc.generation.{index}");
            let sum = move |heap: &HeapUsage, part: fn(SpaceUsage) -> usize| {
                spaces.iter().map(|space| part(space.1(heap)) + padding).sum()
            };
            self.memory.add_constant_string(&format!("{generation}.name"), name);
            self.constant(&format!("{generation}.spaces"), Unit::None, spaces.len());
            self.constant(&format!("{generation}.minCapacity"), Unit::Bytes, sum(&now, |space| space.min));
            let max = if is_g1() { now.max() + spaces.len() * padding } else { sum(&now, |space| space.max) };
            self.constant(&format!("{generation}.maxCapacity"), Unit::Bytes, max);
            self.size(format!("{generation}.capacity"), move |heap, _| sum(heap, |space| space.capacity));
            for (index, &(name, read)) in spaces.iter().enumerate() {
                let space = format!("{generation}.space.{index}");
                self.memory.add_constant_string(&format!("{space}.name"), name);
                self.constant(&format!("{space}.initCapacity"), Unit::Bytes, read(&now).min + padding);
                self.constant(&format!("{space}.maxCapacity"), Unit::Bytes, read(&now).reserved + padding);
                self.size(format!("{space}.capacity"), move |heap, _| read(heap).capacity + padding);
                self.size(format!("{space}.used"), move |heap, _| read(heap).used);
            }
        }
        if is_z() {
            return;
        }
        self.memory.add_constant_string("sun.gc.policy.name", names().policy);
        self.constant("sun.gc.policy.collectors", Unit::None, if is_g1() { 1 } else { 2 });
        self.constant("sun.gc.policy.generations", Unit::None, 2);
        let threshold = vm().heap.settings().max_tenuring_threshold as usize;
        self.constant("sun.gc.policy.maxTenuringThreshold", Unit::None, threshold);
    }

    fn add_metadata_and_classes(&mut self) {
        type Part = (&'static str, fn(&Outside) -> Usage);
        const PARTS: [Part; 2] =
            [("metaspace", |now| now.all_metadata), ("compressedclassspace", |now| now.class_space)];
        for (name, read) in PARTS {
            self.constant(&format!("sun.gc.{name}.minCapacity"), Unit::Bytes, 0);
            self.size(format!("sun.gc.{name}.maxCapacity"), move |_, outside| read(outside).reserved);
            self.size(format!("sun.gc.{name}.capacity"), move |_, outside| read(outside).committed);
            self.size(format!("sun.gc.{name}.used"), move |_, outside| read(outside).used);
        }
        self.sampled("java.cls.loadedClasses", Unit::Events, Monotonic, || vm().class_counts.loaded.load(Relaxed));
        self.sampled("java.cls.unloadedClasses", Unit::Events, Monotonic, || vm().class_counts.unloaded.load(Relaxed));
        self.sampled("sun.cls.loadedBytes", Unit::Bytes, Monotonic, || vm().class_counts.loaded_bytes.load(Relaxed));
        self.sampled("sun.cls.unloadedBytes", Unit::Bytes, Monotonic, || {
            vm().class_counts.unloaded_bytes.load(Relaxed)
        });
        self.sampled("sun.cls.initializedClasses", Unit::Events, Monotonic, || {
            vm().class_counts.initialized.load(Relaxed)
        });
        self.sampled("sun.cls.time", Unit::Ticks, Monotonic, || vm().class_counts.nanos.load(Relaxed));
        // jstat adds these to the figures above. No class comes from a shared archive.
        for shared in ["Loaded", "Unloaded"] {
            self.constant(&format!("java.cls.shared{shared}Classes"), Unit::Events, 0);
            self.constant(&format!("sun.cls.shared{shared}Bytes"), Unit::Bytes, 0);
        }
    }

    fn add_compiler(&mut self) {
        /// 0 for none, 1 for a whole method, 2 for a running loop.
        fn kind(compilation: &Option<Compilation>) -> u64 {
            compilation.as_ref().map_or(0, |compilation| 1 + u64::from(compilation.on_stack_replacement))
        }
        self.sampled("sun.ci.totalCompiles", Unit::Events, Monotonic, || COMPILER_COUNTS.compiled.load(Relaxed));
        self.sampled("sun.ci.totalBailouts", Unit::Events, Monotonic, || COMPILER_COUNTS.failed.load(Relaxed));
        self.sampled("sun.ci.totalInvalidates", Unit::Events, Monotonic, || COMPILER_COUNTS.invalidated.load(Relaxed));
        self.sampled("java.ci.totalTime", Unit::Ticks, Monotonic, || COMPILER_COUNTS.nanos.load(Relaxed));
        self.sampled("sun.ci.lastType", Unit::None, Variable, || kind(&COMPILER_COUNTS.last.lock()));
        self.sampled("sun.ci.lastFailedType", Unit::None, Variable, || kind(&COMPILER_COUNTS.last_failed.lock()));
        self.sampled("sun.ci.lastSize", Unit::Bytes, Variable, || {
            COMPILER_COUNTS.last.lock().as_ref().map_or(0, |last| last.bytecode_size as u64)
        });
    }
}

/// Adds a counter that the class library keeps, and returns the bytes of its value.
pub fn add_for_library(name: &str, variability: u8, unit: u8, value: CounterValue) -> Option<*mut [u8]> {
    let (memory, variability) = (perf_memory()?, Variability::from_code(variability)?);
    Some(match value {
        CounterValue::Long(number) => {
            let counter = memory.add_long(name, Unit::from_code(unit)?, variability, number);
            std::ptr::slice_from_raw_parts_mut(counter.as_ptr().cast(), size_of::<i64>())
        }
        CounterValue::Text { text, capacity } => {
            memory.add_string(name, variability, capacity, &String::from_utf8_lossy(text)).as_ptr()
        }
    })
}

/// Lets tools trust the file and attach.
pub fn started_up() {
    sample();
    if let Some(memory) = perf_memory() {
        let now = clock::epoch_millis(std::time::SystemTime::now());
        memory.add_long("sun.rt.createVmEndTime", Unit::None, Constant, now);
        memory.mark_accessible();
    }
}

/// The caller is a running thread, so no collection is half done.
pub fn sample() {
    let Some(counters) = COUNTERS.get() else { return };
    let (heap, outside) = (vm().heap.usage(), Outside::now());
    counters.sampled.iter().for_each(|(counter, read)| counter.set(read(&heap, &outside).cast_signed()));
    for (counter, last) in
        [(counters.last_method, &COMPILER_COUNTS.last), (counters.last_failed_method, &COMPILER_COUNTS.last_failed)]
    {
        last.lock().iter().for_each(|last| counter.set(&last.method));
    }
}

impl Counters {
    fn collector(&self, kind: CollectionKind) -> &Collector {
        let concurrent = self.collectors[2].as_ref().filter(|_| is_part_of_cycle(kind));
        concurrent.or(self.collectors[collector_index(kind)].as_ref()).expect("each kind of pause has a name")
    }
}

pub fn collection_started(start: &CollectionStart) {
    let Some(counters) = COUNTERS.get() else { return };
    let collector = counters.collector(start.kind);
    counters.cause.set(start.cause.name());
    collector.invocations.add(1);
    collector.last_entry.set(ticks(clock::uptime_at(start.time)));
}

pub fn collection_finished(Collection { event, .. }: &Collection) {
    let Some(counters) = COUNTERS.get() else { return };
    let collector = counters.collector(event.start.kind);
    collector.time.add(ticks(event.times.real));
    collector.last_exit.set(ticks(clock::uptime_at(event.start.time + event.times.real)));
    if event.start.cause != Cause::NoGc {
        counters.last_cause.set(event.start.cause.name());
    }
    counters.cause.set(NO_CAUSE);
    if let Some([threshold, desired_size]) = counters.tenuring.filter(|_| event.start.kind == CollectionKind::Young) {
        threshold.set(event.tenuring_threshold.into());
        desired_size.set(event.desired_survivor_size as i64);
        counters.ages.iter().zip(event.ages).for_each(|(counter, bytes)| counter.set(bytes as i64));
    }
    sample();
}

/// A failure is left for the next attempt.
pub fn restore_file() {
    drop(perf_memory().map(PerfMemory::restore));
}

pub fn remove_file() {
    perf_memory().into_iter().for_each(PerfMemory::remove);
}
