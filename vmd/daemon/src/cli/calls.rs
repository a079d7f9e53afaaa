//! `vmd trace` and `vmd watch`.

use std::fmt::Write as _;
use std::io::{Write, stderr, stdout};
use std::time::{Duration, SystemTime};

use anyhow::{Error, Result, bail};
use serde_json::{Value, json};
use vmd_proto::v1::call_event::Event;
use vmd_proto::v1::observed_call::{Argument, Callee};
use vmd_proto::v1::{self, ObservedCall};
use vmd_tools::client::VmId;

use super::output::{self, printable};
use crate::units::Span;

/// How many of the observed methods are named at the start.
const METHODS_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Options {
    /// A pid, a service's name or a part of a main class, optionally followed by @HOST:PORT
    vmid: VmId,
    /// Such as com.example.Shop.checkOut; covers its overloads and overrides
    #[arg(value_name = "CLASS.METHOD")]
    method: String,
    /// Stop after this many calls [default: go on until interrupted]
    #[arg(short = 'n', long, value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Show only calls that take at least this long, such as 50ms
    #[arg(short, long, value_name = "DURATION")]
    threshold: Option<Span>,
    /// Only this loader's class: a word of its LOADER in `vmd class ls`
    #[arg(long)]
    loader: Option<String>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy)]
pub enum Detail {
    Callees,
    Values { depth: u32 },
}

pub async fn observe(options: Options, detail: Detail) -> Result<()> {
    let Options { vmid: VmId { vm, address }, method, count, threshold, loader, json } = options;
    let mut client = vmd_tools::attach_client(address.as_ref()).await.map_err(Error::msg)?;
    let threshold_nanos = threshold.map_or(0, |span| span.0.as_nanos() as u64);
    let filter =
        Some(v1::CallFilter { loader: loader.unwrap_or_default(), count: count.unwrap_or(0), threshold_nanos });
    let reply = match detail {
        Detail::Callees => client.trace_calls(v1::TraceCallsRequest { vm, method, filter }).await,
        Detail::Values { depth } => {
            client.watch_calls(v1::WatchCallsRequest { vm, method, filter, depth: Some(depth) }).await
        }
    };
    let (mut events, mut seen) = (reply?.into_inner(), 0);
    while let Some(event) = events.message().await? {
        match event.event {
            Some(Event::Started(started)) => {
                writeln!(stderr(), "vmd: waiting for calls of {}", listed(&started.methods))?
            }
            Some(Event::Call(call)) => {
                seen += 1;
                let text = if json { format!("{}\n", object(&call, detail)) } else { paragraph(&call, detail) };
                stdout().write_all(text.as_bytes())?;
            }
            None => {}
        }
    }
    if Some(seen) == count { Ok(()) } else { bail!("the VM has ended") }
}

fn listed(methods: &[String]) -> String {
    let (shown, rest) = methods.split_at(methods.len().min(METHODS_SHOWN));
    printable(&shown.join(", ")) + &if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) }
}

fn end_time(call: &ObservedCall) -> String {
    // The last moment that can be printed.
    const YEAR_9999_MS: i64 = 253_402_300_799_000;
    output::time(SystemTime::UNIX_EPOCH + Duration::from_millis(call.end_time_ms.clamp(0, YEAR_9999_MS) as u64))
}

fn millis(nanos: u64) -> String {
    format!("{:.3} ms", nanos as f64 / 1e6)
}

fn callee_text(callee: &Callee) -> String {
    let mut text = callee.method.clone();
    if callee.line != 0 {
        let _ = write!(text, " at line {}", callee.line);
    }
    if callee.count > 1 {
        let _ = write!(text, ", {} calls, the longest {}", callee.count, millis(callee.longest_nanos));
    }
    if callee.exceptions > 0 {
        let _ = write!(text, ", {} threw", callee.exceptions);
    }
    text
}

fn paragraph(call: &ObservedCall, detail: Detail) -> String {
    let mut lines = Vec::new();
    if call.skipped > 0 {
        lines.push(format!("({} calls came too fast to be shown)", call.skipped));
    }
    lines.push(format!("{} \"{}\" {} {}", end_time(call), call.thread, call.method, millis(call.duration_nanos)));
    if let Detail::Callees = detail {
        let share = |nanos: u64, what: String| {
            format!("  {:5.1}% {:>12}  {what}", 100.0 * nanos as f64 / call.duration_nanos.max(1) as f64, millis(nanos))
        };
        lines.extend(call.callees.iter().map(|callee| share(callee.total_nanos, callee_text(callee))));
        let own = call.callees.iter().fold(call.duration_nanos, |left, callee| left.saturating_sub(callee.total_nanos));
        lines.push(share(own, "its own code".to_owned()));
    }
    let labelled = |label: &str, text: &str| (!text.is_empty()).then(|| format!("  {label} {text}"));
    lines.extend(labelled("this =", &call.receiver));
    for (index, Argument { name, value }) in call.arguments.iter().enumerate() {
        lines.push(if name.is_empty() { format!("  arg{index} = {value}") } else { format!("  {name} = {value}") });
    }
    lines.extend([labelled("returned", &call.result), labelled("threw", &call.exception)].into_iter().flatten());
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn object(call: &ObservedCall, detail: Detail) -> Value {
    let present = |text: &str| if text.is_empty() { Value::Null } else { text.into() };
    let mut object = json!({
        "time": end_time(call),
        "thread": call.thread,
        "method": call.method,
        "duration_nanos": call.duration_nanos,
        "exception": present(&call.exception),
        "skipped": call.skipped,
    });
    let callee = |callee: &Callee| {
        json!({
            "method": callee.method,
            "line": Some(callee.line).filter(|line| *line != 0),
            "count": callee.count,
            "exceptions": callee.exceptions,
            "total_nanos": callee.total_nanos,
            "longest_nanos": callee.longest_nanos,
        })
    };
    let argument = |argument: &Argument| json!({ "name": present(&argument.name), "value": argument.value });
    match detail {
        Detail::Callees => object["callees"] = call.callees.iter().map(callee).collect(),
        Detail::Values { .. } => {
            object["receiver"] = present(&call.receiver);
            object["arguments"] = call.arguments.iter().map(argument).collect();
            object["result"] = present(&call.result);
        }
    }
    object
}
