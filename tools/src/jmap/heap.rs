//! `jmap -heap`: JDK 8's report, from flags and counters. Neither stops the VM.

use std::collections::HashMap;

use serde_json::{Value, json};
use vmd_proto::v1::{GetFlagsRequest, StreamCountersRequest, counter};

use crate::cli::{self, Result};
use crate::session::Session;

const MEGABYTE: u64 = 1 << 20;
const VERSION: &str = "java.property.java.vm.version";

const CONFIGURATION: [&str; 12] = [
    "MinHeapFreeRatio",
    "MaxHeapFreeRatio",
    "MaxHeapSize",
    "NewSize",
    "MaxNewSize",
    "OldSize",
    "NewRatio",
    "SurvivorRatio",
    "MetaspaceSize",
    "CompressedClassSpaceSize",
    "MaxMetaspaceSize",
    "G1HeapRegionSize",
];

#[derive(Clone, Copy, Default)]
struct Usage {
    capacity: u64,
    used: u64,
}

impl std::ops::Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { capacity: self.capacity.saturating_add(other.capacity), used: self.used.saturating_add(other.used) }
    }
}

/// A part of the report: the lines that head it, its JSON key and its figures.
type Space = (&'static str, &'static str, Usage);

struct Heap {
    flags: HashMap<String, String>,
    counters: HashMap<String, counter::Value>,
}

pub(super) async fn show(session: &mut Session, pid: u32, json: bool) -> Result {
    let request = GetFlagsRequest { vm: pid.to_string(), name: String::new(), all: true };
    let flags = session.client.get_flags(request).await?.into_inner().flags;
    let names = vec!["sun.gc.generation.".to_owned(), VERSION.to_owned()];
    let request = StreamCountersRequest { vm: pid.to_string(), names, ..StreamCountersRequest::default() };
    let sample = session.client.stream_counters(request).await?.into_inner().message().await?;
    let counters = sample.ok_or(vmd_attach::Error::NoProcess(pid))?.counters;
    let heap = Heap {
        flags: flags.into_iter().map(|flag| (flag.name, flag.value)).collect(),
        counters: counters.into_iter().filter_map(|counter| Some((counter.name, counter.value?))).collect(),
    };
    if json { cli::print_json(heap.to_json(pid)) } else { cli::print(heap.report()) }
}

impl Heap {
    fn is_on(&self, flag: &str) -> bool {
        self.flags.get(flag).is_some_and(|value| value == "true")
    }

    fn size(&self, flag: &str) -> Option<u64> {
        self.flags.get(flag)?.parse().ok()
    }

    fn region_size(&self) -> Option<u64> {
        self.size("G1HeapRegionSize").filter(|size| *size > 0 && self.is_on("UseG1GC"))
    }

    fn usage(&self, generation: u8, space: u8) -> Usage {
        let read = |name| match self.counters.get(&format!("sun.gc.generation.{generation}.space.{space}.{name}")) {
            Some(counter::Value::Number(number)) => u64::try_from(*number).unwrap_or(0),
            _ => 0,
        };
        // G1 pads its capacities by a few bytes, so that no reader divides by zero.
        let capacity = read("capacity");
        Usage { capacity: capacity - capacity % self.region_size().unwrap_or(1), used: read("used") }
    }

    /// The line that names the collector, and its spaces.
    fn layout(&self) -> (String, Vec<Space>) {
        let [eden, first, second, old] =
            [(0, 0), (0, 1), (0, 2), (1, 0)].map(|(generation, space)| self.usage(generation, space));
        let (from, to) = if second.used > first.used { (second, first) } else { (first, second) };
        let survivors = [("From Space:", "from", from), ("To Space:", "to", to)];
        let threaded = |name| match self.size("ParallelGCThreads") {
            Some(threads) => format!("{name} with {threads} thread(s)"),
            None => String::from(name),
        };
        if self.is_on("UseG1GC") {
            let spaces = vec![
                ("G1 Heap:", "heap", eden + from + to + old),
                ("G1 Young Generation:\nEden Space:", "eden", eden),
                ("Survivor Space:", "survivor", from + to),
                ("G1 Old Generation:", "old", old),
            ];
            (threaded("Garbage-First (G1) GC"), spaces)
        } else if self.is_on("UseParallelGC") {
            let (eden, old) = (("PS Young Generation\nEden Space:", "eden", eden), ("PS Old Generation", "old", old));
            (threaded("Parallel GC"), [&[eden][..], &survivors, &[old]].concat())
        } else if self.is_on("UseZGC") {
            (threaded("ZGC"), vec![("ZHeap:", "heap", eden + old)])
        } else if self.is_on("UseShenandoahGC") {
            (threaded("Shenandoah GC"), vec![("Shenandoah Heap:", "heap", eden + old)])
        } else if self.is_on("UseEpsilonGC") {
            ("Epsilon GC".to_owned(), vec![("Epsilon Heap:", "heap", old)])
        } else {
            let (collector, tenured) = match self.is_on("UseConcMarkSweepGC") {
                true => ("Concurrent Mark-Sweep GC", "concurrent mark-sweep generation:"),
                false => ("Mark Sweep Compact GC", "tenured generation:"),
            };
            let young =
                [("New Generation (Eden + 1 Survivor Space):", "young", eden + from), ("Eden Space:", "eden", eden)];
            (collector.to_owned(), [&young[..], &survivors, &[(tenured, "old", old)]].concat())
        }
    }

    fn report(&self) -> String {
        let (collector, spaces) = self.layout();
        let mut lines = Vec::new();
        if let Some(counter::Value::Text(version)) = self.counters.get(VERSION) {
            lines.push(format!("JVM version is {version}\n"));
        }
        lines.extend(self.is_on("UseParNewGC").then(|| "using parallel threads in the new generation.".to_owned()));
        lines.extend(self.is_on("UseTLAB").then(|| "using thread-local object allocation.".to_owned()));
        lines.push(format!("{collector}\n\nHeap Configuration:"));
        for name in CONFIGURATION {
            let Some(value) = self.size(name) else { continue };
            let value = match value {
                _ if name.ends_with("Ratio") => value.to_string(),
                // "No limit" is the largest unsigned value, which would be negative in Java.
                _ if value > i64::MAX as u64 => format!("{} MB", value / MEGABYTE),
                _ => bytes(value),
            };
            lines.push(format!("   {name:<24} = {value}"));
        }
        lines.push("\nHeap Usage:".to_owned());
        for (heading, key, Usage { capacity, used }) in spaces {
            lines.push(heading.to_owned());
            let regions = |size| if key == "heap" { capacity / size } else { used.div_ceil(size) };
            lines.extend(self.region_size().map(|size| format!("   regions  = {}", regions(size))));
            lines.push(format!("   capacity = {}\n   used     = {}", bytes(capacity), bytes(used)));
            lines.push(format!("   free     = {}", bytes(capacity.saturating_sub(used))));
            let percent = if capacity == 0 { 0.0 } else { used as f64 * 100.0 / capacity as f64 };
            lines.push(format!("   {}% used", java_double(percent)));
        }
        lines.join("\n") + "\n"
    }

    fn to_json(&self, pid: u32) -> Value {
        let (collector, spaces) = self.layout();
        let configuration = CONFIGURATION.iter().filter_map(|name| Some((*name, self.size(name)?)));
        let spaces =
            spaces.iter().map(|(_, key, usage)| (*key, json!({"capacity": usage.capacity, "used": usage.used})));
        json!({
            "pid": pid,
            "collector": collector,
            "configuration": configuration.collect::<Value>(),
            "spaces": spaces.collect::<Value>(),
        })
    }
}

fn bytes(count: u64) -> String {
    format!("{count} ({}MB)", java_double(count as f64 / MEGABYTE as f64))
}

/// As `Double.toString` writes it.
fn java_double(value: f64) -> String {
    if value == 0.0 || (1e-3..1e7).contains(&value) {
        // Of two equally short forms Java takes the even one, as rounding to a given precision does.
        let decimals = format!("{value:?}").split_once('.').map_or(1, |(_, decimals)| decimals.len());
        return format!("{value:.decimals$}");
    }
    let text = format!("{value:E}");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}
