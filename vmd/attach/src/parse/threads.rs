//! Reads the thread dumps of HotSpot 8 to 25 and of our engine.

use vmd_proto::v1::lock::Relation;
use vmd_proto::v1::{Deadlock, Frame, Lock, Thread};

const DEADLOCK_START: &str = "\nFound one Java-level deadlock:\n";

pub(crate) fn thread_dump(text: &str) -> (Vec<Thread>, Vec<Deadlock>) {
    let mut sections = text.split(DEADLOCK_START);
    (threads(sections.next().unwrap_or_default()), sections.map(deadlock).collect())
}

fn threads(text: &str) -> Vec<Thread> {
    let mut threads: Vec<Thread> = Vec::new();
    // A name may hold line breaks, so a heading runs from an opening quote to the line with the ids.
    let mut heading = String::new();
    for line in text.lines() {
        if !heading.is_empty() || line.starts_with('"') {
            heading.extend([line, "\n"]);
            if line.contains(" nid=") {
                threads.extend(thread(std::mem::take(&mut heading)));
            }
        } else if let Some(thread) = threads.last_mut().filter(|_| line.is_empty() || line.starts_with([' ', '\t'])) {
            thread.text.extend([line, "\n"]);
            add_line(thread, line.trim_start());
        }
    }
    for thread in &mut threads {
        thread.text.truncate(thread.text.trim_end_matches('\n').len() + 1);
    }
    threads
}

fn thread(heading: String) -> Option<Thread> {
    let (name, details) = heading.strip_prefix('"')?.rsplit_once("\" ")?;
    let field = |prefix| details.split_whitespace().find_map(|word| word.strip_prefix(prefix));
    let nid = field("nid=")?;
    Some(Thread {
        name: name.to_owned(),
        id: field("#").and_then(|id| id.parse().ok()),
        // Hexadecimal up to 17, decimal in 25.
        native_id: nid.strip_prefix("0x").map_or_else(|| nid.parse(), |hex| u32::from_str_radix(hex, 16)).ok()?,
        daemon: field("daemon").is_some(),
        priority: field("prio=").and_then(|priority| priority.parse().ok()),
        cpu_ms: field("cpu=").and_then(|time| time.strip_suffix("ms")?.parse().ok()),
        text: heading.clone(),
        ..Thread::default()
    })
}

fn add_line(thread: &mut Thread, line: &str) -> Option<()> {
    if let Some(state) = line.strip_prefix("java.lang.Thread.State: ") {
        thread.state = state.split(' ').next()?.to_owned();
    } else if let Some(location) = line.strip_prefix("at ") {
        thread.frames.push(frame(location)?);
    } else if line.starts_with("- <") {
        thread.owned_synchronizers.push(lock(line)?);
    } else if line.starts_with("- ") {
        thread.frames.last_mut()?.locks.push(lock(line)?);
    }
    Some(())
}

/// `class.method(module@version/File.java:line)`
fn frame(location: &str) -> Option<Frame> {
    let (name, source) = location.strip_suffix(')')?.rsplit_once('(')?;
    let (class_name, method) = name.rsplit_once('.')?;
    let (module, source) = source.split_once('/').unwrap_or(("", source));
    let (file, line) = source.rsplit_once(':').map_or((source, None), |(file, line)| (file, line.parse().ok()));
    Some(Frame {
        class_name: class_name.to_owned(),
        method: method.to_owned(),
        module: module.to_owned(),
        file: if matches!(file, "Native Method" | "Unknown Source") { String::new() } else { file.to_owned() },
        line,
        native: file == "Native Method",
        locks: Vec::new(),
    })
}

/// `- verb <0xaddress> (a class)`
fn lock(line: &str) -> Option<Lock> {
    let (verb, object) = line.strip_prefix('-')?.split_once('<')?;
    let relation = match verb.trim() {
        "" | "locked" => Relation::Held,
        "waiting to lock" | "waiting to re-lock in wait()" => Relation::Entering,
        "waiting on" => Relation::Waiting,
        "parking to wait for" => Relation::Parked,
        "eliminated" => Relation::Eliminated,
        _ => Relation::Unspecified,
    };
    let (address, class) = object.split_once('>')?;
    Some(Lock {
        relation: relation.into(),
        address: address.strip_prefix("0x").and_then(|hex| u64::from_str_radix(hex, 16).ok()).unwrap_or(0),
        class_name: class.strip_prefix(" (a ").and_then(|class| class.strip_suffix(')')).unwrap_or("").to_owned(),
    })
}

fn deadlock(section: &str) -> Deadlock {
    let cycle = section.lines().take_while(|line| !line.starts_with("Java stack information"));
    Deadlock {
        thread_names: cycle.filter_map(|line| line.strip_prefix('"')?.strip_suffix("\":")).map(str::to_owned).collect(),
    }
}
