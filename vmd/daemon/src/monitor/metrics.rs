//! The Prometheus page. Names and labels are those of Prometheus' Java client, for every figure that
//! the counters hold; a figure that they do not hold is left out, not guessed.

use std::collections::BTreeMap;
use std::fmt::Write;

use vmd_proto::v1::Vm;

use super::{Counters, Vms};
use crate::supervisor::Supervisor;

/// A metric's name, type and help.
type Family = (&'static str, &'static str, &'static str);

const HEAP_USED: Family = ("jvm_memory_used_bytes", "gauge", "Memory of an area that holds objects.");
const HEAP_COMMITTED: Family = ("jvm_memory_committed_bytes", "gauge", "Memory of an area that the VM has taken.");
const HEAP_MAX: Family = ("jvm_memory_max_bytes", "gauge", "The size that an area may grow to.");
const POOL_USED: Family = ("jvm_memory_pool_used_bytes", "gauge", "Memory of a pool that is in use.");
const POOL_COMMITTED: Family = ("jvm_memory_pool_committed_bytes", "gauge", "Memory of a pool that the VM has taken.");
const POOL_MAX: Family = ("jvm_memory_pool_max_bytes", "gauge", "The size that a pool may grow to.");
const COLLECTIONS: Family = ("jvm_gc_collection_seconds", "summary", "The pauses of a collector.");
const COMPILING: Family = ("jvm_compilation_time_seconds_total", "counter", "Time that the compilers have worked.");
const CLASSES: Family = ("jvm_classes_currently_loaded", "gauge", "Classes that are loaded now.");
const LOADED: Family = ("jvm_classes_loaded_total", "counter", "Classes loaded since the start.");
const UNLOADED: Family = ("jvm_classes_unloaded_total", "counter", "Classes unloaded since the start.");
const RUNTIME: Family = ("jvm_runtime_info", "gauge", "Always 1; the labels describe the VM.");
const START_TIME: Family = ("process_start_time_seconds", "gauge", "When the VM started, in Unix time.");
const SERVICE_UP: Family = ("vmd_service_up", "gauge", "1 if a hosted service has a running VM, else 0.");
const RESTARTS: Family = ("vmd_service_restarts_total", "counter", "VMs that a service has started after its first.");
const THREADS: [(Family, &str); 4] = [
    (("jvm_threads_current", "gauge", "Java threads that are alive."), "java.threads.live"),
    (("jvm_threads_daemon", "gauge", "Daemon threads that are alive."), "java.threads.daemon"),
    (("jvm_threads_peak", "gauge", "The most threads that were alive at once."), "java.threads.livePeak"),
    (("jvm_threads_started_total", "counter", "Threads started since the start."), "java.threads.started"),
];

/// What the management beans call a heap's parts. An empty name means that the heap has no such part.
struct Naming {
    /// Eden, survivor and old.
    pools: [&'static str; 3],
    /// By the collector's number in the counters.
    collectors: [&'static str; 3],
    /// Whether either generation can grow to the whole heap.
    shared: bool,
}

fn naming(counters: &Counters) -> Naming {
    let is_z = counters.text("sun.gc.collector.2.name").is_some_and(|name| name.starts_with('Z'));
    let (pools, collectors, shared) = match counters.text("sun.gc.policy.name").unwrap_or_default() {
        "Copy:MSC" => (["Eden Space", "Survivor Space", "Tenured Gen"], ["Copy", "MarkSweepCompact", ""], false),
        "ParScav:MSC" => {
            (["PS Eden Space", "PS Survivor Space", "PS Old Gen"], ["PS Scavenge", "PS MarkSweep", ""], false)
        }
        "ParNew:MSC" => {
            (["Par Eden Space", "Par Survivor Space", "Tenured Gen"], ["ParNew", "MarkSweepCompact", ""], false)
        }
        "ParNew:CMS" => {
            (["Par Eden Space", "Par Survivor Space", "CMS Old Gen"], ["ParNew", "ConcurrentMarkSweep", ""], false)
        }
        "GarbageFirst" => (
            ["G1 Eden Space", "G1 Survivor Space", "G1 Old Gen"],
            ["G1 Young Generation", "G1 Old Generation", "G1 Concurrent GC"],
            true,
        ),
        _ if is_z && counters.text("sun.gc.collector.0.name").is_some() => {
            (["ZGC Young Generation", "", "ZGC Old Generation"], ["ZGC Minor Pauses", "", "ZGC Major Pauses"], true)
        }
        _ if is_z => (["", "", "ZHeap"], ["", "", "ZGC Pauses"], true),
        _ => (["eden", "survivor", "old"], ["", "", ""], false),
    };
    Naming { pools, collectors, shared }
}

#[derive(Default)]
struct Page {
    families: BTreeMap<Family, String>,
    /// The labels that say whose figures are being added.
    owner: String,
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let escape = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    Vec::from_iter(pairs.iter().map(|(name, value)| format!("{name}=\"{}\"", escape(value)))).join(",")
}

impl Page {
    fn add(&mut self, family: Family, more: &[(&str, &str)], value: Option<f64>) {
        self.add_part(family, "", more, value);
    }

    fn add_part(&mut self, family: Family, suffix: &str, more: &[(&str, &str)], value: Option<f64>) {
        let Some(value) = value.filter(|value| value.is_finite()) else { return };
        let comma = if more.is_empty() { "" } else { "," };
        let line = format!("{}{suffix}{{{}{comma}{}}} {value}\n", family.0, self.owner, labels(more));
        self.families.entry(family).or_default().push_str(&line);
    }

    fn add_vm(&mut self, vm: &Vm, counters: &Counters) {
        let pid = vm.pid.to_string();
        self.owner = labels(&[("pid", &pid), ("service", &vm.service), ("main", &vm.main), ("user", &vm.user)]);
        let naming = naming(counters);
        self.add_memory(counters, &naming);

        let seconds = |name: &str| Some(counters.number(name)? / counters.number("sun.os.hrt.frequency")?);
        for (number, known) in naming.collectors.into_iter().enumerate() {
            let counter = |name| format!("sun.gc.collector.{number}.{name}");
            let Some(own_name) = counters.text(&counter("name")) else { continue };
            let gc = [("gc", if known.is_empty() { own_name } else { known })];
            self.add_part(COLLECTIONS, "_count", &gc, counters.number(&counter("invocations")));
            self.add_part(COLLECTIONS, "_sum", &gc, seconds(&counter("time")));
        }
        for (family, counter) in THREADS {
            self.add(family, &[], counters.number(counter));
        }
        let loaded = counters.sum(["java.cls.loadedClasses", "java.cls.sharedLoadedClasses"]);
        let unloaded = counters.sum(["java.cls.unloadedClasses", "java.cls.sharedUnloadedClasses"]);
        self.add(LOADED, &[], loaded);
        self.add(UNLOADED, &[], unloaded);
        self.add(CLASSES, &[], loaded.map(|loaded| loaded - unloaded.unwrap_or(0.0)));
        self.add(COMPILING, &[], seconds("java.ci.totalTime"));
        self.add(START_TIME, &[], counters.number("sun.rt.createVmBeginTime").map(|millis| millis / 1000.0));
        let vendor = counters.text("java.property.java.vm.vendor").unwrap_or_default();
        self.add(RUNTIME, &[("version", &vm.java_version), ("vendor", vendor), ("runtime", &vm.vm_name)], Some(1.0));
    }

    fn add_memory(&mut self, counters: &Counters, naming: &Naming) {
        // Only one survivor space can hold objects at a time, so the beans count the room of one.
        let room = |spaces: &[(u8, u8)], quantity| {
            spaces.iter().filter_map(|&space| counters.spaces(&[space], quantity)).reduce(f64::max)
        };
        let pools: [&[(u8, u8)]; 3] = [&[(0, 0)], &[(0, 1), (0, 2)], &[(1, 0)]];
        for (name, spaces) in naming.pools.into_iter().zip(pools).filter(|(name, _)| !name.is_empty()) {
            self.add(POOL_USED, &[("pool", name)], counters.spaces(spaces, "used"));
            self.add(POOL_COMMITTED, &[("pool", name)], room(spaces, "capacity"));
            self.add(POOL_MAX, &[("pool", name)], room(spaces, "maxCapacity"));
        }
        let generations =
            |quantity| counters.sum([0, 1].map(|number| format!("sun.gc.generation.{number}.{quantity}")));
        let (committed, most) = if naming.shared {
            // G1 pads each capacity by a few bytes, so that none is zero.
            let whole_pages = |bytes: f64| bytes - bytes % 4096.0;
            let most = counters.number("sun.gc.generation.1.maxCapacity");
            (generations("capacity").map(whole_pages), most.map(whole_pages))
        } else {
            let committed = pools.iter().filter_map(|spaces| room(spaces, "capacity")).reduce(|sum, bytes| sum + bytes);
            let most = generations("maxCapacity").map(|bytes| bytes - room(pools[1], "maxCapacity").unwrap_or(0.0));
            (committed, most.map(|most| most.max(committed.unwrap_or(0.0))))
        };
        self.add(HEAP_USED, &[("area", "heap")], counters.heap("used"));
        self.add(HEAP_COMMITTED, &[("area", "heap")], committed);
        self.add(HEAP_MAX, &[("area", "heap")], most);
        for (name, prefix) in
            [("Metaspace", "sun.gc.metaspace"), ("Compressed Class Space", "sun.gc.compressedclassspace")]
        {
            // HotSpot leaves these at zero until its first collection.
            let capacity = counters.number(&format!("{prefix}.capacity")).filter(|&bytes| bytes > 0.0);
            self.add(POOL_USED, &[("pool", name)], capacity.and(counters.number(&format!("{prefix}.used"))));
            self.add(POOL_COMMITTED, &[("pool", name)], capacity);
        }
    }
}

pub fn page(supervisor: &Supervisor, vms: &Vms) -> String {
    let mut page = Page::default();
    for vm in vms.list() {
        if let Some(counters) = Counters::read(vm.pid) {
            page.add_vm(&vm, &counters);
        }
    }
    for service in supervisor.list(None) {
        page.owner = labels(&[("service", &service.name)]);
        page.add(SERVICE_UP, &[], Some(service.status.live_vm().is_some().into()));
        page.add(RESTARTS, &[], Some(service.status.starts.saturating_sub(1) as f64));
    }
    page.families.into_iter().fold(String::new(), |mut text, ((name, kind, help), samples)| {
        write!(text, "# HELP {name} {help}\n# TYPE {name} {kind}\n{samples}").expect("a String takes any text");
        text
    })
}
