//! Collections in JDK 8's format. The flags are read at each event, so `jinfo -flag +PrintGC` takes effect at once.

use std::fmt::Write;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use vmd_heap::CollectionKind;
use vmd_runtime::flags;

use super::file::{LogFile, Rotation, Sink};
use crate::clock::{self, Zone};
use crate::memory::{self, Collection};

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

pub fn finished(collection: &Collection) {
    let details = flags::PRINT_GC_DETAILS.get();
    let event = &collection.event;
    let (before, after) = (&event.start.before, &event.after);
    let young = event.start.kind == CollectionKind::Young;
    let ages = young && flags::PRINT_TENURING_DISTRIBUTION.get();
    if !(details || ages || flags::PRINT_GC.get()) {
        return;
    }
    let change = |from: usize, to: usize, size: usize| format!("{}K->{}K({}K)", from >> 10, to >> 10, size >> 10);
    let seconds = event.times.real.as_secs_f64();
    let mut prefix = stamps(event.start.time);
    if flags::PRINT_GC_ID.get() {
        let _ = write!(prefix, "#{}: ", event.start.id);
    }
    let mut line = format!("{prefix}[{}", if young { "GC" } else { "Full GC" });
    if flags::PRINT_GC_CAUSE.get() {
        let _ = write!(line, " ({}) ", event.start.cause.name());
    }
    if details {
        let _ = write!(line, "{prefix}[{}", if young { "DefNew" } else { "Tenured" });
        if event.promotion_failed {
            line += " (promotion failed) ";
        }
    }
    if ages {
        let (size, threshold, max) =
            (event.desired_survivor_size, event.tenuring_threshold, event.max_tenuring_threshold);
        let _ = writeln!(line, "\nDesired survivor size {size} bytes, new threshold {threshold} (max {max})");
        collection.age_lines().for_each(|age| line += &(age + "\n"));
    }
    if details {
        let generation = match young {
            true => change(before.young_used(), after.young_used(), after.young_capacity()),
            false => change(before.old.used, after.old.used, after.old.capacity),
        };
        let _ = write!(line, ": {generation}, {seconds:.7} secs]");
    }
    let _ = write!(line, " {}", change(before.used(), after.used(), after.capacity()));
    if details && !young {
        let (before, after) = (collection.outside_before.all_metadata, collection.outside_after.all_metadata);
        let _ = write!(line, ", [Metaspace: {}]", change(before.used, after.used, after.reserved));
    }
    let _ = write!(line, ", {seconds:.7} secs]");
    if details {
        let (user, system) = (event.times.user.as_secs_f64(), event.times.system.as_secs_f64());
        let _ = write!(line, " [Times: user={user:.2} sys={system:.2}, real={seconds:.2} secs] ");
    }
    write(&(line + "\n"));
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
