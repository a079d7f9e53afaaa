//! G1's pauses and cycles, in the formats of JDK 17 and of JDK 8.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use vmd_heap::{
    CollectionEvent, CollectionKind, CollectionStart, ConcurrentPhase, ConcurrentReport, EvacuationKind, HeapSettings,
};
use vmd_runtime::{flags, vm};

use super::gc17::{self, millis};
use super::{Level, Topic, enabled, gc8, info, write};
use crate::memory::{Collection, is_part_of_cycle};

/// A cycle has a number of its own, which its two pauses share.
struct Numbers {
    next: u64,
    pause: u64,
    cycle: u64,
    /// When the cycle began, and then its marking.
    cycle_starts: Option<[Instant; 2]>,
}

static NUMBERS: Mutex<Numbers> = Mutex::new(Numbers { next: 0, pause: 0, cycle: 0, cycle_starts: None });

pub fn started_up(settings: &HeapSettings) {
    info(Topic::GcInit, format_args!("Heap Region Size: {}M", settings.g1.region_size >> 20));
    info(Topic::GcInit, format_args!("Concurrent Workers: {}", settings.conc_gc_threads));
    let periodic = if settings.g1.periodic_gc_interval.is_some() { "Enabled" } else { "Disabled" };
    info(Topic::GcInit, format_args!("Periodic GC: {periodic}"));
}

fn title(start: &CollectionStart) -> String {
    let cause = start.cause.name();
    match (start.evacuation, start.kind) {
        (Some(EvacuationKind::Normal), _) => format!("Pause Young (Normal) ({cause})"),
        (Some(EvacuationKind::ConcurrentStart), _) => format!("Pause Young (Concurrent Start) ({cause})"),
        (Some(EvacuationKind::PrepareMixed), _) => format!("Pause Young (Prepare Mixed) ({cause})"),
        (Some(EvacuationKind::Mixed), _) => format!("Pause Young (Mixed) ({cause})"),
        (None, CollectionKind::Remark) => "Pause Remark".into(),
        (None, CollectionKind::Cleanup) => "Pause Cleanup".into(),
        (None, _) => format!("Pause Full ({cause})"),
    }
}

pub fn pause_started(start: &CollectionStart) {
    let mut numbers = NUMBERS.lock();
    let is_its_own = !is_part_of_cycle(start.kind);
    numbers.pause = if is_its_own { numbers.next } else { numbers.cycle };
    numbers.next += u64::from(is_its_own);
    if enabled(Topic::GcStart, Level::Info) {
        info(Topic::GcStart, format_args!("GC({}) {}", numbers.pause, title(start)));
    }
}

pub fn pause_finished(collection: &Collection) {
    let (event, mut numbers) = (&collection.event, NUMBERS.lock());
    let (id, cycle) = (numbers.pause, numbers.cycle);
    write_as_jdk_8(collection, id);
    write_steps(event, id);
    if !is_part_of_cycle(event.start.kind) {
        gc17::write_ages(collection, id);
        write_regions(event, id);
        gc17::write_metaspace(collection, id);
    }
    if event.evacuation_failed {
        info(Topic::Gc, format_args!("GC({id}) To-space exhausted"));
    }
    if enabled(Topic::Gc, Level::Info) {
        let [before, after, size] =
            [event.start.before.used(), event.after.used(), event.after.capacity()].map(|it| it >> 20);
        let (title, time) = (title(&event.start), millis(event.times.real));
        info(Topic::Gc, format_args!("GC({id}) {title} {before}M->{after}M({size}M) {time:.3}ms"));
    }
    gc17::write_times(id, &event.times);

    if event.start.evacuation == Some(EvacuationKind::ConcurrentStart) {
        (numbers.cycle, numbers.cycle_starts) = (numbers.next, Some([Instant::now(); 2]));
        numbers.next += 1;
        info(Topic::Gc, format_args!("GC({}) Concurrent Mark Cycle", numbers.cycle));
    } else if let (CollectionKind::Remark, Some([_, marking])) = (event.start.kind, numbers.cycle_starts) {
        info(Topic::GcMarking, format_args!("GC({id}) Concurrent Mark {:.3}ms", millis(marking.elapsed())));
    } else if event.interrupted_cycle {
        info(Topic::GcMarking, format_args!("GC({cycle}) Concurrent Mark Abort"));
        write_concurrent_as_jdk_8(cycle, "mark-abort");
        end_cycle(&mut numbers);
    }
}

fn end_cycle(numbers: &mut Numbers) {
    if let Some([start, _]) = numbers.cycle_starts.take() {
        info(Topic::Gc, format_args!("GC({}) Concurrent Mark Cycle {:.3}ms", numbers.cycle, millis(start.elapsed())));
    }
}

fn write_steps(event: &CollectionEvent, id: u64) {
    let steps = event.phases.iter().map(|&(name, time)| (name, millis(time)));
    let write_workers = |task: &str| {
        let all = vm().heap.settings().parallel_gc_threads;
        info(Topic::GcTask, format_args!("GC({id}) Using {} workers of {all} for {task}", event.workers));
    };
    match event.start.kind {
        CollectionKind::Young => {
            write_workers("evacuation");
            let other = event.times.real.saturating_sub(event.phases.iter().map(|phase| phase.1).sum::<Duration>());
            for (name, time) in steps.chain([("Other", millis(other))]) {
                info(Topic::GcPhases, format_args!("GC({id})   {name}: {time:.2}ms"));
            }
        }
        CollectionKind::Full => {
            write_workers("full compaction");
            for (number, (name, time)) in (1..).zip(steps) {
                info(Topic::GcPhases, format_args!("GC({id}) Phase {number}: {name} {time:.3}ms"));
            }
        }
        _ => steps
            .for_each(|(name, time)| write(Topic::GcPhases, Level::Debug, format_args!("GC({id}) {name} {time:.3}ms"))),
    }
}

fn write_regions(event: &CollectionEvent, id: u64) {
    let (before, after) = (event.start.before.regions, event.after.regions);
    let line = |text: std::fmt::Arguments| info(Topic::GcHeap, format_args!("GC({id}) {text}"));
    line(format_args!("Eden regions: {}->{}({})", before.eden, after.eden, after.eden_target));
    line(format_args!("Survivor regions: {}->{}({})", before.survivor, after.survivor, before.survivor_limit));
    line(format_args!("Old regions: {}->{}", before.old, after.old));
    line(format_args!("Humongous regions: {}->{}", before.humongous, after.humongous));
}

/// The phase's name in JDK 17, and in JDK 8 if it has one there.
fn phase_names(phase: ConcurrentPhase) -> (&'static str, Option<&'static str>) {
    match phase {
        ConcurrentPhase::Mark => ("Mark From Roots", Some("mark")),
        ConcurrentPhase::ScanRootRegions => (gc17::phase_name(phase), Some("root-region-scan")),
        _ => (gc17::phase_name(phase), None),
    }
}

pub fn concurrent_phase_started(phase: ConcurrentPhase) {
    let (mut numbers, (name, older_name)) = (NUMBERS.lock(), phase_names(phase));
    let (id, is_marking) = (numbers.cycle, phase == ConcurrentPhase::Mark);
    older_name.inspect(|name| write_concurrent_as_jdk_8(id, &format!("{name}-start")));
    if let Some([_, marking]) = numbers.cycle_starts.as_mut().filter(|_| is_marking) {
        *marking = Instant::now();
        info(Topic::GcMarking, format_args!("GC({id}) Concurrent Mark"));
    }
    info(Topic::GcMarking, format_args!("GC({id}) Concurrent {name}"));
    if is_marking {
        let threads = vm().heap.settings().conc_gc_threads;
        info(Topic::GcTask, format_args!("GC({id}) Using {threads} workers of {threads} for marking"));
    }
}

pub fn concurrent_phase_finished(report: &ConcurrentReport) {
    let (mut numbers, (name, older_name), time) = (NUMBERS.lock(), phase_names(report.phase), report.times.real);
    let id = numbers.cycle;
    older_name.inspect(|name| write_concurrent_as_jdk_8(id, &format!("{name}-end, {:.7} secs", time.as_secs_f64())));
    info(Topic::GcMarking, format_args!("GC({id}) Concurrent {name} {:.3}ms", millis(time)));
    if report.phase == ConcurrentPhase::CleanupForNextMark {
        end_cycle(&mut numbers);
    }
}

fn logs_as_jdk_8() -> bool {
    flags::PRINT_GC.get() || flags::PRINT_GC_DETAILS.get()
}

fn write_concurrent_as_jdk_8(id: u64, text: &str) {
    if logs_as_jdk_8() {
        gc8::write(&format!("{}[GC concurrent-{text}]\n", gc8::prefix(Instant::now(), id)));
    }
}

/// In the largest unit of which there are at least ten.
fn scaled(bytes: usize, decimals: usize) -> String {
    let (shift, unit) =
        [(30, 'G'), (20, 'M'), (10, 'K')].into_iter().find(|(shift, _)| bytes >> shift >= 10).unwrap_or((0, 'B'));
    let count = if decimals == 0 { (bytes >> shift) as f64 } else { bytes as f64 / (1u64 << shift) as f64 };
    format!("{count:.decimals$}{unit}")
}

fn write_as_jdk_8(collection: &Collection, id: u64) {
    let (event, details) = (&collection.event, flags::PRINT_GC_DETAILS.get());
    let (start, before, after) = (&event.start, &event.start.before, &event.after);
    let shows_ages = start.kind == CollectionKind::Young && flags::PRINT_TENURING_DISTRIBUTION.get();
    if !(logs_as_jdk_8() || shows_ages) {
        return;
    }
    let cause = if flags::PRINT_GC_CAUSE.get() { format!(" ({})", start.cause.name()) } else { String::new() };
    let mut text = gc8::prefix(start.time, id);
    text += &match (start.evacuation, start.kind) {
        (Some(EvacuationKind::Mixed), _) => format!("[GC pause{cause} (mixed)"),
        (Some(EvacuationKind::ConcurrentStart), _) => format!("[GC pause{cause} (young) (initial-mark)"),
        (Some(_), _) => format!("[GC pause{cause} (young)"),
        (None, CollectionKind::Remark) => "[GC remark".into(),
        (None, CollectionKind::Cleanup) => "[GC cleanup".into(),
        (None, _) => format!("[Full GC{cause} "),
    };
    if shows_ages {
        text += &gc8::tenuring(collection);
    }
    if event.evacuation_failed {
        text += if details { " (to-space exhausted)" } else { "--" };
    }
    if start.kind != CollectionKind::Remark && !(details && start.kind == CollectionKind::Young) {
        let [before, after, size] = [before.used(), after.used(), after.capacity()].map(|bytes| scaled(bytes, 0));
        text += &format!(" {before}->{after}({size})");
    }
    text += &format!(", {:.7} secs]\n", event.times.real.as_secs_f64());
    if details && !is_part_of_cycle(start.kind) {
        let change = |sizes: [usize; 4]| {
            let [used, size, now_used, now_size] = sizes.map(|bytes| scaled(bytes, 1));
            format!("{used}({size})->{now_used}({now_size})")
        };
        let eden = change([before.eden.used, before.eden.capacity, after.eden.used, after.eden.capacity]);
        let heap = change([before.used(), before.capacity(), after.used(), after.capacity()]);
        let [survivors, now_survivors] = [before, after].map(|usage| scaled(usage.from.capacity, 1));
        text += &format!("   [Eden: {eden} Survivors: {survivors}->{now_survivors} Heap: {heap}]");
        if start.kind == CollectionKind::Full {
            text += &gc8::metaspace(collection);
        }
        text += "\n";
    }
    if details {
        text += &(gc8::times(&event.times) + "\n");
    }
    gc8::write(&text);
}
