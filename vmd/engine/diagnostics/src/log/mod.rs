//! Logs. This module is JDK 17's unified logging (`-Xlog`); [`gc8`] writes JDK 8's format from the same events.

mod file;
pub(crate) mod g1;
pub(crate) mod gc17;
pub(crate) mod gc8;
pub(crate) mod z;

use std::fmt::{self, Write};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::SystemTime;

use parking_lot::Mutex;
use vmd_runtime::flags;

use crate::clock::{self, Zone};
use file::{LogFile, Rotation, Sink};

/// Every combination of tags that something logs under.
#[derive(Clone, Copy)]
pub(crate) enum Topic {
    Gc,
    GcInit,
    GcStart,
    GcPhases,
    GcAge,
    GcHeap,
    GcMetaspace,
    GcCpu,
    GcTask,
    GcRef,
    GcReloc,
    GcMarking,
    GcHeapExit,
    Safepoint,
    ClassLoad,
    ClassUnload,
}

/// In the order of [`Topic`].
const TAGS: [&str; 16] = [
    "gc",
    "gc,init",
    "gc,start",
    "gc,phases",
    "gc,age",
    "gc,heap",
    "gc,metaspace",
    "gc,cpu",
    "gc,task",
    "gc,ref",
    "gc,reloc",
    "gc,marking",
    "gc,heap,exit",
    "safepoint",
    "class,load",
    "class,unload",
];

/// An output takes the messages up to its own level.
#[derive(Clone, Copy)]
pub(crate) enum Level {
    Info = 3,
    Debug = 4,
    Trace = 5,
}

const LEVELS: [&str; 6] = ["off", "error", "warning", "info", "debug", "trace"];

/// Long and short names, in the order in which they are printed.
const DECORATORS: [(&str, &str); 12] = [
    ("time", "t"),
    ("utctime", "utc"),
    ("uptime", "u"),
    ("timemillis", "tm"),
    ("uptimemillis", "um"),
    ("timenanos", "tn"),
    ("uptimenanos", "un"),
    ("hostname", "hn"),
    ("pid", "p"),
    ("tid", "ti"),
    ("level", "l"),
    ("tags", "tg"),
];

struct Output {
    name: String,
    sink: Sink,
    levels: [u8; TAGS.len()],
    /// Each with the widest value so far, to which later ones are padded.
    decorators: Vec<(&'static str, usize)>,
}

static OUTPUTS: Mutex<Vec<Output>> = Mutex::new(Vec::new());
/// The highest level that any output takes, by topic. Written under the lock above; a stale value costs one line.
static WANTED: [AtomicU8; TAGS.len()] = [const { AtomicU8::new(0) }; TAGS.len()];

pub(crate) fn enabled(topic: Topic, level: Level) -> bool {
    WANTED[topic as usize].load(Relaxed) >= level as u8
}

pub(crate) fn info(topic: Topic, message: fmt::Arguments) {
    write(topic, Level::Info, message);
}

pub(crate) fn write(topic: Topic, level: Level, message: fmt::Arguments) {
    if !enabled(topic, level) {
        return;
    }
    for output in OUTPUTS.lock().iter_mut().filter(|output| output.levels[topic as usize] >= level as u8) {
        let mut line = String::new();
        for (decorator, width) in &mut output.decorators {
            let value = decoration(decorator, topic, level);
            *width = value.len().max(*width);
            let _ = write!(line, "[{value:width$}]", width = *width);
        }
        let _ = writeln!(line, "{}{message}", if line.is_empty() { "" } else { " " });
        output.sink.write(&line);
    }
}

fn decoration(name: &str, topic: Topic, level: Level) -> String {
    match name {
        "time" => clock::iso_8601(SystemTime::now(), Zone::Local),
        "utctime" => clock::iso_8601(SystemTime::now(), Zone::Utc),
        "uptime" => format!("{:.3}s", clock::uptime().as_secs_f64()),
        "timemillis" => format!("{}ms", clock::epoch_millis(SystemTime::now())),
        "uptimemillis" => format!("{}ms", clock::uptime().as_millis()),
        "timenanos" => {
            let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
            // SAFETY: `now` is writable.
            unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
            format!("{}ns", now.tv_sec * 1_000_000_000 + now.tv_nsec)
        }
        "uptimenanos" => format!("{}ns", clock::uptime().as_nanos()),
        "hostname" => std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned(),
        "pid" => std::process::id().to_string(),
        // SAFETY: `gettid` has no preconditions.
        "tid" => unsafe { libc::gettid() }.to_string(),
        "level" => LEVELS[level as usize].to_owned(),
        _ => TAGS[topic as usize].to_owned(),
    }
}

/// Applies what follows `-Xlog:`, which is `what[:output[:decorators[:options]]]`. Returns warnings.
pub fn configure(option: &str) -> Result<Vec<String>, String> {
    match option {
        "disable" => disable(),
        "async" => return Ok(vec!["ignoring -Xlog:async: logs are written at once".into()]),
        _ => {
            let mut quoted = false;
            let mut parts = option.split(|character| {
                quoted ^= character == '"';
                character == ':' && !quoted
            });
            let [what, output, decorators, options] = std::array::from_fn(|_| parts.next().unwrap_or_default());
            return configure_output(what, output, decorators, options);
        }
    }
    Ok(Vec::new())
}

/// Empty arguments stand for the defaults, or for what an existing output already has.
pub(crate) fn configure_output(what: &str, name: &str, decorators: &str, options: &str) -> Result<Vec<String>, String> {
    let mut warnings = Vec::new();
    let mut changes = Vec::new();
    for selection in if what.is_empty() { "all" } else { what }.split(',') {
        let (tags, level) = selection.split_once('=').unwrap_or((selection, "info"));
        let level = LEVELS.iter().position(|known| known.eq_ignore_ascii_case(level));
        let level = level.ok_or_else(|| format!("Invalid level in log selection '{selection}'."))?;
        let before = changes.len();
        changes.extend((0..TAGS.len()).filter(|topic| selects(tags, TAGS[*topic])).map(|topic| (topic, level as u8)));
        if changes.len() == before && level != 0 {
            warnings.push(format!("nothing is logged under '{tags}'; -Xlog:help lists the tags"));
        }
    }
    let chosen = parse_decorators(if decorators.is_empty() { "uptime,level,tags" } else { decorators })?;
    let mut outputs = OUTPUTS.lock();
    let name = match name {
        "" | "stdout" | "#0" => "stdout".to_owned(),
        "stderr" | "#1" => "stderr".to_owned(),
        _ => match name.strip_prefix('#').and_then(|number| number.parse::<usize>().ok()?.checked_sub(2)) {
            Some(index) => files(&outputs).nth(index).ok_or(format!("Invalid output index '{name}'"))?.name.clone(),
            None => format!("file={}", name.strip_prefix("file=").unwrap_or(name).trim_matches('"')),
        },
    };
    if !outputs.iter().any(|output| output.name == name) {
        let sink = match name.strip_prefix("file=") {
            Some(path) => Sink::File(
                LogFile::create(path, parse_rotation(options)?)
                    .map_err(|error| format!("Error opening log file '{path}': {error}"))?,
            ),
            None if name == "stdout" => Sink::Stdout,
            None => Sink::Stderr,
        };
        outputs.push(Output { name: name.clone(), sink, levels: [0; TAGS.len()], decorators: chosen.clone() });
    }
    for output in outputs.iter_mut().filter(|output| output.name == name) {
        changes.iter().for_each(|&(topic, level)| output.levels[topic] = level);
        if !decorators.is_empty() {
            output.decorators.clone_from(&chosen);
        }
    }
    publish(&outputs);
    Ok(warnings)
}

fn files(outputs: &[Output]) -> impl Iterator<Item = &Output> {
    outputs.iter().filter(|output| matches!(output.sink, Sink::File(_)))
}

/// Whether a selection such as `gc+heap` or `gc*` covers a topic's tags.
fn selects(selection: &str, tags: &str) -> bool {
    let (wanted, wildcard) = selection.strip_suffix('*').map_or((selection, false), |wanted| (wanted, true));
    let present = wanted.split('+').all(|wanted| tags.split(',').any(|tag| tag.eq_ignore_ascii_case(wanted)));
    wanted == "all" || present && (wildcard || wanted.split('+').count() == tags.split(',').count())
}

fn parse_decorators(list: &str) -> Result<Vec<(&'static str, usize)>, String> {
    let names = |decorator: &(&str, &str), given: &str| decorator.0 == given || decorator.1 == given;
    match list.split(',').find(|given| list != "none" && !DECORATORS.iter().any(|known| names(known, given))) {
        Some(unknown) => Err(format!("Invalid decorator '{unknown}'.")),
        None => Ok((DECORATORS.iter().filter(|known| list.split(',').any(|given| names(known, given))))
            .map(|(name, _)| (*name, 0))
            .collect()),
    }
}

fn parse_rotation(options: &str) -> Result<Rotation, String> {
    let (mut files, mut bytes) = (5, 20 << 20);
    for option in options.split(',').filter(|option| !option.is_empty()) {
        match option.split_once('=').map(|(key, value)| (key, flags::parse_size(value))) {
            Some(("filecount", Some(count @ ..=1000))) => files = count,
            Some(("filesize", Some(size))) => bytes = size,
            _ => return Err(format!("Invalid option '{option}' for log file output.")),
        }
    }
    Ok(if files == 0 { Rotation::None } else { Rotation::Archive { files, bytes } })
}

fn publish(outputs: &[Output]) {
    for (topic, wanted) in WANTED.iter().enumerate() {
        wanted.store(outputs.iter().map(|output| output.levels[topic]).max().unwrap_or(0), Relaxed);
    }
}

pub(crate) fn disable() {
    let mut outputs = OUTPUTS.lock();
    outputs.clear();
    publish(&outputs);
}

pub(crate) fn rotate() -> std::io::Result<()> {
    OUTPUTS.lock().iter_mut().try_for_each(|output| match &mut output.sink {
        Sink::File(file) => file.rotate(),
        _ => Ok(()),
    })
}

/// The text of `-Xlog:help`.
pub fn help() -> String {
    format!(
        "Usage: -Xlog[:[selections][:[output][:[decorators][:options]]]], or -Xlog:disable\n\
         A selection is tag[+tag...][*][=level]. An output is stdout, stderr or file=NAME, where %p is the pid and %t\n\
         the start time. Files take the options filecount= (5; 0 for no rotation) and filesize= (20m).\n\n{}",
        vocabulary()
    )
}

fn vocabulary() -> String {
    format!(
        "Available log levels: {}\nAvailable log decorators: {}\nAvailable tag sets: {}\n",
        LEVELS.join(", "),
        DECORATORS.map(|(long, short)| format!("{long} ({short})")).join(", "),
        TAGS.map(|tags| tags.replace(',', "+")).join(", ")
    )
}

/// The text of `VM.log list`.
pub(crate) fn describe() -> String {
    let mut text = vocabulary() + "Log output configuration:\n";
    let outputs = OUTPUTS.lock();
    let streams = ["stdout", "stderr"].map(|name| (name, outputs.iter().find(|output| output.name == name)));
    let all = streams.into_iter().chain(files(&outputs).map(|output| (output.name.as_str(), Some(output))));
    for (number, (name, output)) in all.enumerate() {
        let _ = write!(text, " #{number}: {name} all=off");
        if let Some(output) = output {
            for (tags, level) in TAGS.iter().zip(output.levels).filter(|(_, level)| *level != 0) {
                let _ = write!(text, ",{}={}", tags.replace(',', "+"), LEVELS[usize::from(level)]);
            }
            let decorators: Vec<_> = output.decorators.iter().map(|(name, _)| *name).collect();
            let _ = write!(text, " {}", if decorators.is_empty() { "none".into() } else { decorators.join(",") });
        }
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selection_is_exact_unless_it_ends_in_a_star() {
        let matches = |selection| TAGS.into_iter().filter(|tags| selects(selection, tags)).collect::<Vec<_>>();
        assert_eq!(matches("gc"), ["gc"]);
        assert_eq!(matches("heap+gc"), ["gc,heap"]);
        assert_eq!(matches("gc+heap*"), ["gc,heap", "gc,heap,exit"]);
        assert_eq!(matches("all").len(), TAGS.len());
    }

    #[test]
    fn bad_parts_are_named() {
        assert!(configure("gc=loud").unwrap_err().contains("gc=loud"));
        assert!(configure("gc::uptime,colour").unwrap_err().contains("colour"));
        assert!(configure("gc:x.log::filecount=many").unwrap_err().contains("filecount=many"));
        assert!(configure("gc:file=\"/no/such:dir/x\"").unwrap_err().contains("/no/such:dir/x"));
    }
}
