//! `jtop`: a dashboard of JVMs in the terminal.

mod dashboard;
mod readings;
mod table;
mod terminal;
mod view;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;

use self::readings::{Reader, Reading};
use crate::cli::{self, Arguments, Failure, Result, parse_interval, usage};
use crate::client::VmId;
use crate::manual::Manual;
use crate::session::Session;

const MANUAL: Manual = Manual {
    name: "jtop",
    summary: "watch Java virtual machines, their heaps and their busiest threads",
    synopses: &["[-d TIME] [VMID|@HOST:PORT]", "--json [-d TIME] [-n COUNT] [VMID|@HOST:PORT]"],
    options: &[
        ("-d TIME", "time between updates, from 100ms to 1m; the default is 2s"),
        ("-n COUNT", "with --json, end after this many updates"),
    ],
};

const DEFAULT_DELAY: Duration = Duration::from_secs(2);
/// A thread's time is counted in steps of 10 ms, and the API measures threads for at most a minute.
const DELAYS: std::ops::RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(60);

pub fn main() -> ExitCode {
    cli::main(&MANUAL, run)
}

async fn run(arguments: Arguments) -> Result {
    let (mut delay, mut count, mut operand) = (DEFAULT_DELAY, None, None);
    let mut words = arguments.words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        match word {
            "-d" => delay = parse_interval(words.next().unwrap_or(""))?,
            "-n" => count = Some(words.next().unwrap_or("").parse().or_else(|_| usage("-n takes a number"))?),
            _ if word.starts_with('-') || operand.is_some() => return usage(format_args!("illegal argument: {word}")),
            _ => operand = Some(word),
        }
    }
    if !DELAYS.contains(&delay) {
        return usage("-d takes a time from 100ms to 1m, such as 5s");
    } else if count.is_some() && !arguments.json {
        return usage("-n needs --json");
    }
    let VmId { vm, address } = match operand.map(|word| (word, word.strip_prefix('@'))) {
        Some((word, None)) => word.parse()?,
        Some((_, Some(address))) => VmId { vm: String::new(), address: Some(address.parse()?) },
        None => VmId { vm: String::new(), address: None },
    };
    let mut reader = Reader::new(Session::open(address.as_ref()).await?, vm);
    let first = reader.read().await?;
    if arguments.json {
        print_updates(reader, delay, count.unwrap_or(u64::MAX)).await
    } else if io::stdin().is_terminal() && io::stdout().is_terminal() {
        let shown = terminal::show(reader, first, delay).await;
        shown.map_err(|error| Failure::Message(format!("cannot use the terminal: {error}")))
    } else {
        usage("jtop needs a terminal, or --json")
    }
}

/// Ends when the JVMs that were named have.
async fn print_updates(mut reader: Reader, delay: Duration, count: u64) -> Result {
    for _ in 0..count {
        tokio::time::sleep(delay).await;
        let readings = reader.read().await?;
        if readings.is_empty() && reader.has_name() {
            break;
        }
        readings.iter().map(to_json).try_for_each(cli::print_json)?;
    }
    Ok(())
}

fn to_json(reading: &Reading) -> serde_json::Value {
    let (vm, heap) = (&reading.vm, reading.heap);
    json!({
        "pid": vm.pid,
        "user": vm.user,
        "service": Some(&vm.service).filter(|name| !name.is_empty()),
        "main": vm.main,
        "time_ms": reading.counters.as_ref().map(|counters| counters.time_ms),
        "cpu_percent": reading.cpu_percent,
        "heap_used_bytes": heap.map(|heap| heap.used as u64),
        "heap_committed_bytes": heap.map(|heap| heap.committed as u64),
        "heap_max_bytes": heap.and_then(|heap| heap.max).map(|max| max as u64),
        "allocated_bytes_per_second": reading.allocation_rate.map(|rate| rate as u64),
        "gc_percent": reading.gc_percent,
        "threads": reading.threads().map(|threads| threads as u64),
    })
}
