//! ZGC in JDK 17's format.

use std::time::Duration;

use vmd_heap::{CollectionEvent, CollectionKind, CollectionStart, ConcurrentReport, CycleReport, HeapSettings};
use vmd_runtime::{Thread, flags, jdk, metaspace, strings, vm};

use super::gc17::{millis, phase_name};
use super::{Level, Topic, enabled, gc8, info};
use crate::clock;
use crate::names::names;

/// JDK 8 has no format for these lines, so its flags ask for them as they are.
fn headline(text: &str) {
    info(Topic::Gc, format_args!("{text}"));
    if flags::PRINT_GC.get() || flags::PRINT_GC_DETAILS.get() {
        gc8::write(&format!("[{:.3}s][info][gc] {text}\n", clock::uptime().as_secs_f64()));
    }
}

pub fn started_up(settings: &HeapSettings, processors: usize) {
    let init = |text: String| info(Topic::GcInit, format_args!("{text}"));
    init(format!("Initializing {}", names().title));
    init(format!("Version: {}", crate::property("java.vm.version")));
    init(format!("CPUs: {processors} available"));
    init(format!("GC Workers: {} (static)", settings.parallel_gc_threads));
    init(format!("Address Space Size: {}M", settings.reserved_size() >> 20));
    for (name, size) in [("Min", settings.initial_size), ("Initial", settings.initial_size), ("Max", settings.max_size)]
    {
        init(format!("{name} Capacity: {}M", size >> 20));
    }
    init(format!("Uncommit: {}", if settings.z.uncommit_delay.is_some() { "Enabled" } else { "Disabled" }));
    settings.z.uncommit_delay.inspect(|delay| init(format!("Uncommit Delay: {}s", delay.as_secs())));
    headline(&format!("Using {}", names().title));
}

pub fn pause_started(start: &CollectionStart) {
    if start.kind == CollectionKind::InitialMark {
        let id = vm().heap.finished_cycles();
        info(Topic::GcStart, format_args!("GC({id}) Garbage Collection ({})", start.cause.name()));
        info(Topic::GcTask, format_args!("GC({id}) Using {} workers", vm().heap.settings().parallel_gc_threads));
    }
}

fn phase(kind: &str, name: &str, time: Duration) {
    info(Topic::GcPhases, format_args!("GC({}) {kind} {name} {:.3}ms", vm().heap.finished_cycles(), millis(time)));
}

pub fn pause_finished(event: &CollectionEvent) {
    let name = match event.start.kind {
        CollectionKind::InitialMark => "Mark Start",
        CollectionKind::Remark => "Mark End",
        _ => "Relocate Start",
    };
    phase("Pause", name, event.times.real);
}

pub fn concurrent_phase_finished(report: &ConcurrentReport) {
    phase("Concurrent", phase_name(report.phase), report.times.real);
}

/// Megabytes, and their share of the greatest heap.
fn share(bytes: usize) -> (usize, String) {
    (bytes >> 20, format!("({:.0}%)", bytes as f64 * 100.0 / vm().heap.settings().max_size as f64))
}

fn size(bytes: usize) -> String {
    let (megabytes, percent) = share(bytes);
    format!("{megabytes}M{percent}")
}

pub fn cycle_finished(cycle: &CycleReport) {
    let (id, metadata) = (cycle.id, metaspace::usage());
    let [used, committed, reserved] = [metadata.used, metadata.committed, metadata.reserved].map(|bytes| bytes >> 20);
    info(
        Topic::GcMetaspace,
        format_args!("GC({id}) Metaspace: {used}M used, {committed}M committed, {reserved}M reserved"),
    );
    for (kind, name) in ["Soft", "Weak", "Final", "Phantom"].iter().enumerate() {
        let [met, found, enqueued] = [cycle.encountered, cycle.discovered, cycle.enqueued].map(|counts| counts[kind]);
        info(Topic::GcRef, format_args!("GC({id}) {name}: {met} encountered, {found} discovered, {enqueued} enqueued"));
    }
    for (name, pages) in [("Small", cycle.small_pages), ("Large", cycle.large_pages)] {
        let [size, empty, relocated] = [pages.size, pages.empty, pages.relocated].map(|bytes| bytes >> 20);
        let counts = format_args!("{} / {size}M, Empty: {empty}M, Relocated: {relocated}M, In-Place: 0", pages.count);
        info(Topic::GcReloc, format_args!("GC({id}) {name} Pages: {counts}"));
    }
    info(Topic::GcReloc, format_args!("GC({id}) Forwarding Usage: {}M", cycle.forwarding_bytes >> 20));
    if enabled(Topic::GcHeap, Level::Info) {
        heap_table(cycle).iter().for_each(|line| info(Topic::GcHeap, format_args!("GC({id}) {line}")));
    }
    let [before, .., after] = cycle.occupancy.map(|moment| size(moment.used));
    headline(&format!("GC({id}) Garbage Collection ({}) {before}->{after}", cycle.cause.name()));
}

fn heap_table(cycle: &CycleReport) -> Vec<String> {
    let (settings, [low, high]) = (vm().heap.settings(), cycle.extremes);
    let row = |name: &str, cells: [Option<usize>; 4], extremes: [Option<usize>; 2]| {
        let cell = |bytes: &Option<usize>| match bytes.map(share) {
            Some((megabytes, percent)) => format!("{megabytes:>8}M {percent:<9}"),
            None => format!("{:>9} {:9}", "-", ""),
        };
        format!("{:>10} {}", format!("{name}:"), cells.iter().chain(&extremes).map(cell).collect::<String>())
    };
    let capacities = cycle.occupancy.map(|moment| moment.capacity);
    let used = cycle.occupancy.map(|moment| moment.used);
    let allocated = cycle.occupancy.map(|moment| moment.allocated);
    let reclaimed = [0, 1, 2, 3].map(|at| (used[0] + allocated[at]).saturating_sub(used[at]));
    let garbage = reclaimed.map(|reclaimed| used[0].saturating_sub(cycle.live + reclaimed));
    let from = |first: usize, cells: [usize; 4]| [0, 1, 2, 3].map(|at| (at >= first).then_some(cells[at]));
    let free = |used: usize| Some(settings.max_size - used);
    let titles = ["Mark Start", "Mark End", "Relocate Start", "Relocate End", "High", "Low"];
    vec![
        format!("Min Capacity: {}", size(settings.initial_size)),
        format!("Max Capacity: {}", size(settings.max_size)),
        format!("Soft Max Capacity: {}", size(cycle.soft_max_size)),
        format!("{:11}{}", "", titles.map(|title| format!("{title:^19}")).concat()),
        row("Capacity", from(0, capacities), [capacities.into_iter().max(), capacities.into_iter().min()]),
        row("Free", used.map(free), [free(low), free(high)]),
        row("Used", from(0, used), [Some(high), Some(low)]),
        row("Live", from(1, [cycle.live; 4]), [None; 2]),
        row("Allocated", from(1, allocated), [None; 2]),
        row("Garbage", from(1, garbage), [None; 2]),
        row("Reclaimed", from(2, reclaimed), [None; 2]),
    ]
}

pub fn allocation_stalled(thread: &Thread, time: Duration, is_satisfied: bool) {
    let name = thread.scope(|| thread.object()?.object(thread, &jdk::thread::NAME).map(strings::to_string));
    let name = name.as_deref().or(thread.system_name()).unwrap_or_default();
    headline(&format!("Allocation Stall ({name}) {:.3}ms", millis(time)));
    if !is_satisfied {
        headline(&format!("Out Of Memory ({name})"));
    }
}
