//! Collections in JDK 17's format.

use std::time::Duration;

use vmd_heap::{
    Cause, CollectionKind, CollectionStart, CollectorKind, ConcurrentPhase, ConcurrentReport, HeapSettings, Times,
};
use vmd_runtime::vm;

use super::{Level, Topic, enabled, info, write};
use crate::memory::{self, Collection};
use crate::names::names;

pub fn started_up(settings: &HeapSettings, processors: usize) {
    info(Topic::Gc, format_args!("Using {}", names().title));
    info(Topic::GcInit, format_args!("Version: {}", crate::property("java.vm.version")));
    info(Topic::GcInit, format_args!("CPUs: {processors} available"));
    let compressed = if settings.use_compressed_oops { "Enabled" } else { "Disabled" };
    info(Topic::GcInit, format_args!("Compressed Oops: {compressed}"));
    info(Topic::GcInit, format_args!("Heap Initial Capacity: {}M", settings.initial_size >> 20));
    info(Topic::GcInit, format_args!("Heap Max Capacity: {}M", settings.max_size >> 20));
    if settings.parallel_gc_threads > 0 {
        info(Topic::GcInit, format_args!("Parallel Workers: {}", settings.parallel_gc_threads));
    }
}

/// The pauses of a concurrent cycle share its number.
fn id_of(start: &CollectionStart) -> u64 {
    if start.kind == CollectionKind::Remark { memory::cycle_id() } else { start.id }
}

fn title(start: &CollectionStart) -> String {
    let (id, cause) = (id_of(start), start.cause.name());
    match start.kind {
        CollectionKind::Young => format!("GC({id}) Pause Young ({cause})"),
        CollectionKind::Full => format!("GC({id}) Pause Full ({cause})"),
        CollectionKind::InitialMark => format!("GC({id}) Pause Initial Mark"),
        CollectionKind::Remark => format!("GC({id}) Pause Remark"),
        CollectionKind::Cleanup => format!("GC({id}) Pause Cleanup"),
        CollectionKind::RelocateStart => format!("GC({id}) Pause Relocate Start"),
    }
}

pub(super) fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

pub(super) fn write_times(id: u64, times: &Times) {
    let [user, system, real] = [times.user, times.system, times.real].map(|time| time.as_secs_f64());
    info(Topic::GcCpu, format_args!("GC({id}) User={user:.2}s Sys={system:.2}s Real={real:.2}s"));
}

pub fn started(start: &CollectionStart) {
    if enabled(Topic::GcStart, Level::Info) {
        info(Topic::GcStart, format_args!("{}", title(start)));
    }
}

fn change((used, size): (usize, usize), (now_used, now_size): (usize, usize)) -> String {
    format!("{}K({}K)->{}K({}K)", used >> 10, size >> 10, now_used >> 10, now_size >> 10)
}

pub(super) fn write_ages(collection: &Collection, id: u64) {
    let event = &collection.event;
    if event.start.kind == CollectionKind::Young && enabled(Topic::GcAge, Level::Debug) {
        let (size, threshold, max) =
            (event.desired_survivor_size, event.tenuring_threshold, event.max_tenuring_threshold);
        let desired = format_args!(
            "GC({id}) Desired survivor size {size} bytes, new threshold {threshold} (max threshold {max})"
        );
        write(Topic::GcAge, Level::Debug, desired);
        write(
            Topic::GcAge,
            Level::Trace,
            format_args!("GC({id}) Age table with threshold {threshold} (max threshold {max})"),
        );
        collection.age_lines().for_each(|line| write(Topic::GcAge, Level::Trace, format_args!("GC({id}) {line}")));
    }
}

pub(super) fn write_metaspace(collection: &Collection, id: u64) {
    if enabled(Topic::GcMetaspace, Level::Info) {
        let (before, after) = (collection.outside_before, collection.outside_after);
        let [all, others, classes] = [memory::Outside::metaspace, memory::Outside::non_class, memory::Outside::classes]
            .map(|part| change(part(&before), part(&after)));
        info(Topic::GcMetaspace, format_args!("GC({id}) Metaspace: {all} NonClass: {others} Class: {classes}"));
    }
}

pub fn finished(collection: &Collection) {
    let event = &collection.event;
    let (id, before, after) = (id_of(&event.start), &event.start.before, &event.after);
    let in_cycle = memory::is_part_of_cycle(event.start.kind);
    let numbers_phases = !in_cycle && vm().heap.settings().collector != CollectorKind::Parallel;
    for (index, (name, time)) in event.phases.iter().enumerate() {
        let number = if numbers_phases { format!("Phase {}: ", index + 1) } else { String::new() };
        info(Topic::GcPhases, format_args!("GC({id}) {number}{name} {:.3}ms", millis(*time)));
    }
    write_ages(collection, id);
    if !in_cycle && enabled(Topic::GcHeap, Level::Info) {
        let [young_name, old_name] = names().generations;
        let young =
            change((before.young_used(), before.young_capacity()), (after.young_used(), after.young_capacity()));
        let [eden, from, old] = [(before.eden, after.eden), (before.from, after.from), (before.old, after.old)]
            .map(|(before, after)| change((before.used, before.capacity), (after.used, after.capacity)));
        info(Topic::GcHeap, format_args!("GC({id}) {young_name}: {young} Eden: {eden} From: {from}"));
        info(Topic::GcHeap, format_args!("GC({id}) {old_name}: {old}"));
    }
    if !in_cycle {
        write_metaspace(collection, id);
    }
    if enabled(Topic::Gc, Level::Info) {
        if event.promotion_failed {
            info(Topic::Gc, format_args!("GC({id}) Promotion failed"));
        }
        if event.interrupted_cycle {
            let outcome = if event.start.cause == Cause::AllocationFailure { "failure" } else { "interrupted" };
            info(Topic::Gc, format_args!("GC({id}) Concurrent mode {outcome}"));
        }
        let sizes = format!("{}M->{}M({}M)", before.used() >> 20, after.used() >> 20, after.capacity() >> 20);
        info(Topic::Gc, format_args!("{} {sizes} {:.3}ms", title(&event.start), millis(event.times.real)));
    }
    write_times(id, &event.times);
}

pub(super) fn phase_name(phase: ConcurrentPhase) -> &'static str {
    match phase {
        ConcurrentPhase::Mark => "Mark",
        ConcurrentPhase::Preclean => "Preclean",
        ConcurrentPhase::AbortablePreclean => "Abortable Preclean",
        ConcurrentPhase::Sweep => "Sweep",
        ConcurrentPhase::Reset => "Reset",
        ConcurrentPhase::ScanRootRegions => "Scan Root Regions",
        ConcurrentPhase::RebuildRememberedSets => "Rebuild Remembered Sets",
        ConcurrentPhase::CleanupForNextMark => "Cleanup for Next Mark",
        ConcurrentPhase::MarkContinue => "Mark Continue",
        ConcurrentPhase::MarkFree => "Mark Free",
        ConcurrentPhase::ProcessReferences => "Process Non-Strong References",
        ConcurrentPhase::ResetRelocationSet => "Reset Relocation Set",
        ConcurrentPhase::SelectRelocationSet => "Select Relocation Set",
        ConcurrentPhase::Relocate => "Relocate",
    }
}

fn phase_title(phase: ConcurrentPhase) -> String {
    format!("GC({}) Concurrent {}", memory::cycle_id(), phase_name(phase))
}

pub fn concurrent_phase_started(phase: ConcurrentPhase) {
    info(Topic::Gc, format_args!("{}", phase_title(phase)));
}

pub fn concurrent_phase_finished(report: &ConcurrentReport) {
    info(Topic::Gc, format_args!("{} {:.3}ms", phase_title(report.phase), millis(report.times.real)));
    write_times(memory::cycle_id(), &report.times);
}

pub fn cycle_finished(Collection { event, .. }: &Collection) {
    let [before, after, size] =
        [event.start.before.old.used, event.after.old.used, event.after.old.capacity].map(|bytes| bytes >> 10);
    info(Topic::GcHeap, format_args!("GC({}) Old: {before}K->{after}K({size}K)", event.start.id));
}

pub fn exiting() {
    if enabled(Topic::GcHeapExit, Level::Info) {
        format!("Heap\n{}", memory::summary()).lines().for_each(|line| info(Topic::GcHeapExit, format_args!("{line}")));
    }
}
