//! The attach operation `profile`, with the arguments `cpu` or `alloc`, milliseconds, and samples per second.
//!
//! Its reply has one item on each line. Frames are numbered from 0 as they come, and a stack's are outermost first.
//!
//! ```text
//! frame KIND NAME
//! stack WEIGHT FRAME...
//! warning TEXT
//! ```

use std::fmt::Write;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use vmd_runtime::Thread;
use vmd_runtime::sampling::{self, Event, FrameKind, Tally};

use crate::attach::hangs_up_within;
use crate::commands::Reply;

/// Samples for the whole time, unless `client` hangs up.
pub fn record(thread: &Thread, client: &UnixStream, [event, millis, frequency]: [&str; 3]) -> Reply {
    let event = match (event, frequency.parse::<u32>()) {
        ("cpu", Ok(frequency @ 1..=1000)) => Event::Processor { period: Duration::from_secs(1) / frequency },
        ("alloc", _) => Event::Allocation,
        _ => return Err(format!("Invalid event or frequency: {event} {frequency}")),
    };
    let millis: u32 = millis.parse().map_err(|_| format!("Invalid duration: {millis}"))?;
    let end = Instant::now() + Duration::from_millis(millis.into());
    let goes_on = |longest: Duration| {
        let left = end.saturating_duration_since(Instant::now());
        !hangs_up_within(client, left.min(longest)) && Instant::now() < end
    };
    let tally = sampling::record(thread, event, goes_on).map_err(|error| format!("cannot profile: {error}"))?;
    Ok(thread.blocked(|| describe(&tally)))
}

fn describe(tally: &Tally) -> String {
    let mut text = String::new();
    for (kind, name) in &tally.frames {
        let kind = match kind {
            FrameKind::Interpreted => "interpreted",
            FrameKind::Compiled => "compiled",
            FrameKind::Inlined => "inlined",
            FrameKind::Native => "native",
            FrameKind::Vm => "vm",
            FrameKind::Class => "class",
        };
        let _ = writeln!(text, "frame {kind} {}", name.replace(char::is_control, " "));
    }
    for (frames, weight) in &tally.stacks {
        let _ = write!(text, "stack {weight}");
        frames.iter().for_each(|frame| _ = write!(text, " {frame}"));
        text.push('\n');
    }
    if let missed @ 1.. = tally.missed_threads {
        let _ = writeln!(
            text,
            "warning {missed} threads are missing: the VM's limit on pending signals left them no timer."
        );
    }
    text
}
