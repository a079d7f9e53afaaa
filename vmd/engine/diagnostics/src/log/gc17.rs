//! Collections in JDK 17's format.

use vmd_heap::{CollectionKind, CollectionStart, HeapSettings};

use super::{Level, Topic, enabled, info, write};
use crate::memory::{self, Collection};

pub fn started_up(settings: &HeapSettings, processors: usize) {
    info(Topic::Gc, format_args!("Using Serial"));
    info(Topic::GcInit, format_args!("Version: {}", crate::property("java.vm.version")));
    info(Topic::GcInit, format_args!("CPUs: {processors} available"));
    let compressed = if settings.use_compressed_oops { "Enabled" } else { "Disabled" };
    info(Topic::GcInit, format_args!("Compressed Oops: {compressed}"));
    info(Topic::GcInit, format_args!("Heap Initial Capacity: {}M", settings.initial_size >> 20));
    info(Topic::GcInit, format_args!("Heap Max Capacity: {}M", settings.max_size >> 20));
}

fn title(start: &CollectionStart) -> String {
    let kind = if start.kind == CollectionKind::Young { "Young" } else { "Full" };
    format!("GC({}) Pause {kind} ({})", start.id, start.cause.name())
}

pub fn started(start: &CollectionStart) {
    if enabled(Topic::GcStart, Level::Info) {
        info(Topic::GcStart, format_args!("{}", title(start)));
    }
}

pub fn finished(collection: &Collection) {
    let event = &collection.event;
    let (id, before, after) = (event.start.id, &event.start.before, &event.after);
    let millis = |time: std::time::Duration| time.as_secs_f64() * 1000.0;
    let change = |(used, size): (usize, usize), (now_used, now_size): (usize, usize)| {
        format!("{}K({}K)->{}K({}K)", used >> 10, size >> 10, now_used >> 10, now_size >> 10)
    };
    for (index, (name, time)) in event.phases.iter().enumerate() {
        info(Topic::GcPhases, format_args!("GC({id}) Phase {}: {name} {:.3}ms", index + 1, millis(*time)));
    }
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
    if enabled(Topic::GcHeap, Level::Info) {
        let young =
            change((before.young_used(), before.young_capacity()), (after.young_used(), after.young_capacity()));
        let [eden, from, old] = [(before.eden, after.eden), (before.from, after.from), (before.old, after.old)]
            .map(|(before, after)| change((before.used, before.capacity), (after.used, after.capacity)));
        info(Topic::GcHeap, format_args!("GC({id}) DefNew: {young} Eden: {eden} From: {from}"));
        info(Topic::GcHeap, format_args!("GC({id}) Tenured: {old}"));
    }
    if enabled(Topic::GcMetaspace, Level::Info) {
        let (before, after) = (collection.outside_before, collection.outside_after);
        let [all, others, classes] = [memory::Outside::metaspace, memory::Outside::non_class, memory::Outside::classes]
            .map(|part| change(part(&before), part(&after)));
        info(Topic::GcMetaspace, format_args!("GC({id}) Metaspace: {all} NonClass: {others} Class: {classes}"));
    }
    if enabled(Topic::Gc, Level::Info) {
        if event.promotion_failed {
            info(Topic::Gc, format_args!("GC({id}) Promotion failed"));
        }
        let sizes = format!("{}M->{}M({}M)", before.used() >> 20, after.used() >> 20, after.capacity() >> 20);
        info(Topic::Gc, format_args!("{} {sizes} {:.3}ms", title(&event.start), millis(event.times.real)));
    }
    let [user, system, real] = [event.times.user, event.times.system, event.times.real].map(|time| time.as_secs_f64());
    info(Topic::GcCpu, format_args!("GC({id}) User={user:.2}s Sys={system:.2}s Real={real:.2}s"));
}

pub fn exiting() {
    if enabled(Topic::GcHeapExit, Level::Info) {
        format!("Heap\n{}", memory::summary()).lines().for_each(|line| info(Topic::GcHeapExit, format_args!("{line}")));
    }
}
