//! Collections in JDK 8's format. The flags are read at each event, so `jinfo -flag +PrintGC` takes effect at once.

use std::fmt::Write;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use vmd_heap::{Cause, CollectionEvent, CollectionKind, CollectionStart, ConcurrentPhase, ConcurrentReport, Times};
use vmd_runtime::{flags, vm};

use super::file::{LogFile, Rotation, Sink};
use crate::clock::{self, Zone};
use crate::memory::{self, Collection};
use crate::names::names;

static SINK: Mutex<Sink> = Mutex::new(Sink::Stdout);

/// Sends the log to the file of `-Xloggc`.
pub fn redirect(path: &str) -> Result<(), String> {
    let rotation = match (flags::USE_GC_LOG_FILE_ROTATION.get(), flags::NUMBER_OF_GC_LOG_FILES.get()) {
        (false, _) => Rotation::None,
        (true, 0) => return Err("-XX:+UseGCLogFileRotation needs -XX:NumberOfGCLogFiles=<count>".into()),
        (true, files) => Rotation::Current { files, bytes: flags::GC_LOG_FILE_SIZE.get() },
    };
    let path = path.replace("%p", "pid%p");
    let file = LogFile::create(&path, rotation).map_err(|error| format!("Cannot open file {path}: {error}"))?;
    *SINK.lock() = Sink::File(file);
    Ok(())
}

pub fn write(text: &str) {
    SINK.lock().write(text);
}

pub fn started_up() {
    if matches!(*SINK.lock(), Sink::File(_)) {
        let (name, version) = (crate::property("java.vm.name"), crate::property("java.vm.version"));
        write(&format!("{name} ({version}) for linux-amd64\nCommandLine flags: {}", crate::settings::changed_flags()));
    }
}

fn stamps(moment: Instant) -> String {
    let uptime = clock::uptime_at(moment);
    let mut text = String::new();
    if flags::PRINT_GC_DATE_STAMPS.get() {
        let _ = write!(text, "{}: ", clock::iso_8601(std::time::SystemTime::now() - moment.elapsed(), Zone::Local));
    }
    if flags::PRINT_GC_TIME_STAMPS.get() {
        let _ = write!(text, "{:.3}: ", uptime.as_secs_f64());
    }
    text
}

pub(super) fn prefix(moment: Instant, id: u64) -> String {
    stamps(moment) + &if flags::PRINT_GC_ID.get() { format!("#{id}: ") } else { String::new() }
}

fn change(from: usize, to: usize, size: usize) -> String {
    format!("{}K->{}K({}K)", from >> 10, to >> 10, size >> 10)
}

pub(super) fn times(times: &Times) -> String {
    let [user, system, real] = [times.user, times.system, times.real].map(|time| time.as_secs_f64());
    format!(" [Times: user={user:.2} sys={system:.2}, real={real:.2} secs] ")
}

pub fn finished(collection: &Collection) {
    let (details, event) = (flags::PRINT_GC_DETAILS.get(), &collection.event);
    let (kind, before, after) = (event.start.kind, &event.start.before, &event.after);
    let shows_ages = kind == CollectionKind::Young && flags::PRINT_TENURING_DISTRIBUTION.get();
    if !(details || shows_ages || flags::PRINT_GC.get()) {
        return;
    }
    let in_cycle = memory::is_part_of_cycle(kind);
    let prefix = prefix(event.start.time, if in_cycle { memory::cycle_id() } else { event.start.id });
    let mut line = format!("{prefix}[{}", if kind == CollectionKind::Full { "Full GC" } else { "GC" });
    if flags::PRINT_GC_CAUSE.get() {
        let _ = write!(line, " ({}) ", event.start.cause.name());
    }
    let ages = if shows_ages { tenuring(collection) } else { String::new() };
    line += &match details {
        false => ages,
        true if in_cycle => marking_details(event, &prefix),
        true if vm().heap.settings().collector.is_parallel() => ages + &parallel_details(event),
        true => generation_details(event, &prefix, &ages),
    };
    if in_cycle {
        let _ = write!(line, " {}K({}K)", after.used() >> 10, after.capacity() >> 10);
    } else {
        let _ = write!(line, " {}", change(before.used(), after.used(), after.capacity()));
    }
    if details && kind == CollectionKind::Full {
        line += &metaspace(collection);
    }
    let _ = write!(line, ", {:.7} secs]", event.times.real.as_secs_f64());
    if details {
        line += &times(&event.times);
    }
    write(&(line + "\n"));
}

pub(super) fn metaspace(collection: &Collection) -> String {
    let (before, after) = (collection.outside_before.all_metadata, collection.outside_after.all_metadata);
    format!(", [Metaspace: {}]", change(before.used, after.used, after.reserved))
}

pub(super) fn tenuring(collection: &Collection) -> String {
    let event = &collection.event;
    let (size, threshold, max) = (event.desired_survivor_size, event.tenuring_threshold, event.max_tenuring_threshold);
    let mut text = format!("\nDesired survivor size {size} bytes, new threshold {threshold} (max {max})\n");
    // The Parallel collector does not tenure by the table of ages.
    if !vm().heap.settings().collector.is_parallel() {
        collection.age_lines().for_each(|age| text += &(age + "\n"));
    }
    text
}

/// The changes of the young and the old generation.
fn generations(CollectionEvent { start: CollectionStart { before, .. }, after, .. }: &CollectionEvent) -> [String; 2] {
    [
        change(before.young_used(), after.young_used(), after.young_capacity()),
        change(before.old.used, after.old.used, after.old.capacity),
    ]
}

fn generation_details(event: &CollectionEvent, prefix: &str, ages: &str) -> String {
    let index = memory::collector_index(event.start.kind);
    let failure = match event.start.cause {
        _ if event.promotion_failed => " (promotion failed) ",
        _ if !event.interrupted_cycle => "",
        Cause::AllocationFailure => " (concurrent mode failure)",
        _ => " (concurrent mode interrupted)",
    };
    let (name, seconds) = (names().generations[index], event.times.real.as_secs_f64());
    format!("{prefix}[{name}{failure}{ages}: {}, {seconds:.7} secs]", generations(event)[index])
}

fn parallel_details(event: &CollectionEvent) -> String {
    let ([young_name, old_name], [young, old]) = (names().generations, generations(event));
    match event.start.kind {
        CollectionKind::Full => format!("[{young_name}: {young}] [{old_name}: {old}]"),
        _ => format!("{}[{young_name}: {young}]", if event.promotion_failed { "--" } else { "" }),
    }
}

fn marking_details(event: &CollectionEvent, prefix: &str) -> String {
    let usage = &event.after;
    let old = format!("{}K({}K)", usage.old.used >> 10, usage.old.capacity >> 10);
    if event.start.kind == CollectionKind::InitialMark {
        return format!("[1 CMS-initial-mark: {old}]");
    }
    let mut text = format!("[YG occupancy: {} K ({} K)]", usage.young_used() >> 10, usage.young_capacity() >> 10);
    for &(name, time) in &event.phases {
        let name = match name {
            "Rescan" => "Rescan (non-parallel) ",
            "Reference Processing" => "weak refs processing",
            // The weak roots are mostly interned strings.
            "Weak Processing" => "scrub string table",
            other => other,
        };
        let _ = write!(text, "{prefix}[{name}, {:.7} secs]", time.as_secs_f64());
    }
    format!("{text}[1 CMS-remark: {old}]")
}

fn write_concurrent(phase: ConcurrentPhase, rest: &str) {
    let name = match phase {
        ConcurrentPhase::Mark => "mark",
        ConcurrentPhase::Preclean => "preclean",
        ConcurrentPhase::AbortablePreclean => "abortable-preclean",
        ConcurrentPhase::Sweep => "sweep",
        ConcurrentPhase::Reset => "reset",
        // JDK 8 has no ZGC.
        _ => return,
    };
    if flags::PRINT_GC_DETAILS.get() {
        write(&format!("{}[CMS-concurrent-{name}{rest}\n", prefix(Instant::now(), memory::cycle_id())));
    }
}

pub fn concurrent_phase_started(phase: ConcurrentPhase) {
    write_concurrent(phase, "-start]");
}

pub fn concurrent_phase_finished(report: &ConcurrentReport) {
    let (working, real) = (report.working.as_secs_f64(), report.times.real.as_secs_f64());
    write_concurrent(report.phase, &format!(": {working:.3}/{real:.3} secs]{}", times(&report.times)));
}

pub fn paused(stopped: Duration, stopping: Duration) {
    if flags::PRINT_GC_APPLICATION_STOPPED_TIME.get() {
        write(&format!(
            "{}Total time for which application threads were stopped: {:.7} seconds, Stopping threads took: {:.7} seconds\n",
            stamps(Instant::now()),
            stopped.as_secs_f64(),
            stopping.as_secs_f64()
        ));
    }
}

pub fn exiting() {
    if flags::PRINT_GC_DETAILS.get() {
        write(&format!("Heap\n{}", memory::summary()));
    }
}
