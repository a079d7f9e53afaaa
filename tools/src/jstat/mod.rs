//! `jstat`: prints counters, once or at an interval.

mod columns;
pub(crate) mod rates;

use std::collections::HashMap;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;
use vmd_attach::{Caller, CounterFile};
use vmd_proto::v1::counter::Value;
use vmd_proto::v1::{CounterSample, StreamCountersRequest};

use self::columns::{Column, Source};
use crate::cli::{self, Arguments, Result, parse_interval, usage};
use crate::client::VmId;
use crate::manual::Manual;
use crate::session::Session;

const MANUAL: Manual = Manual {
    name: "jstat",
    summary: "print the statistics of a Java virtual machine",
    synopses: &["-OPTION [-t] [-h LINES] [--since TIME] VMID|file:PATH [INTERVAL [COUNT]]", "-snap VMID", "-options"],
    options: &[
        ("-gcutil", "how full each space is, in percent, and the collections so far"),
        ("-gccause", "as -gcutil, with the causes of the last and the present collection"),
        ("-gc", "capacity and use of each space, in kilobytes"),
        ("-gccapacity", "least, greatest and present capacities"),
        ("-gcnew", "the young generation"),
        ("-gcnewcapacity", "its capacities"),
        ("-gcold", "the old generation and metaspace"),
        ("-gcoldcapacity", "the old generation's capacities"),
        ("-gcmetacapacity", "metaspace's capacities"),
        ("-gcrate", "allocation and promotion rates, and the share of time in pauses"),
        ("-class", "class loading"),
        ("-compiler", "the compiler's totals"),
        ("-printcompilation", "the last compilation"),
        ("-snap", "the stable counters; all of them with -J-Djstat.showUnsupported=true"),
        ("-options", "list the options above that print columns"),
        ("-t", "begin each line with the VM's uptime in seconds"),
        ("-h LINES", "repeat the heading after this many lines"),
        ("--since TIME", "begin with what the daemon recorded, such as in the last 10m"),
        ("INTERVAL", "time between samples: milliseconds, or a number with ms, s, m or h"),
        ("COUNT", "how many lines to print; without it, until the VM ends"),
    ],
};

/// One sample, by name.
#[derive(Clone)]
pub(crate) struct Counters {
    pub time_ms: i64,
    pub cpu_ms: Option<u64>,
    values: HashMap<String, Value>,
}

impl From<CounterSample> for Counters {
    fn from(sample: CounterSample) -> Self {
        let values = sample.counters.into_iter().filter_map(|counter| Some((counter.name, counter.value?))).collect();
        Self { time_ms: sample.time_ms, cpu_ms: sample.cpu_ms, values }
    }
}

impl Counters {
    pub fn number(&self, name: &str) -> Option<f64> {
        match self.values.get(name)? {
            Value::Number(number) => Some(*number as f64),
            Value::Text(_) => None,
        }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        match self.values.get(name)? {
            Value::Text(text) => Some(text),
            Value::Number(_) => None,
        }
    }
}

pub fn main() -> ExitCode {
    cli::main(&MANUAL, run)
}

async fn run(arguments: Arguments) -> Result {
    let json = arguments.json;
    let mut request = StreamCountersRequest::default();
    let (mut option, mut timestamp, mut heading_every, mut operands) = (None, false, 0, Vec::new());
    let mut words = arguments.words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let mut value =
            |name| word.strip_prefix(name).filter(|rest| !rest.is_empty()).or_else(|| words.next()).unwrap_or("");
        match word {
            "-t" => timestamp = true,
            _ if word == "--since" || word.starts_with("--since=") => {
                request.since_ms = parse_interval(value("--since").trim_start_matches('='))?.as_millis() as u64;
            }
            _ if word.starts_with("-h") => {
                let lines = value("-h");
                heading_every = lines.parse().or_else(|_| usage(format_args!("illegal -h argument: {lines}")))?;
            }
            _ if word.starts_with('-') && option.is_none() => option = Some(word),
            _ if word.starts_with('-') => return usage(format_args!("illegal argument: {word}")),
            _ => operands.push(word),
        }
    }
    let option = match (option, &operands[..]) {
        (None, []) if arguments.words.is_empty() => return cli::print(MANUAL.help()),
        (None, _) => return usage("-<option> required"),
        (Some("-options"), _) => {
            return columns::OPTIONS.iter().try_for_each(|(name, _)| cli::print(format!("{name}\n")));
        }
        (Some("-snap"), [vmid]) => {
            let all = arguments.java_options.iter().any(|option| option == "-Djstat.showUnsupported=true");
            return each_sample(vmid, request, |sample| print_snapshot(sample, all, json)).await;
        }
        (Some("-snap"), _) => return usage("-snap takes one VMID"),
        (Some(option), _) => option,
    };
    let Some(columns) = columns::of_option(option, timestamp) else {
        return usage(format_args!("Unknown option: {option}"));
    };
    let millis = |interval| Ok::<_, cli::Failure>((parse_interval(interval)?.as_millis() as u64).max(1));
    let needs_two = option == "-gcrate";
    (request.interval_ms, request.count) = match operands[..] {
        [_] => (if needs_two { 1000 } else { 0 }, 1),
        [_, interval] => (millis(interval)?, 0),
        [_, interval, count] => (
            millis(interval)?,
            count.parse::<u32>().or_else(|_| usage(format_args!("illegal count value: {count}")))?.into(),
        ),
        _ => return usage("name a VM, and then at most an interval and a count"),
    };
    request.count += u64::from(needs_two && request.count > 0);
    request.names = columns.iter().flat_map(|column| column.source.names()).collect();
    request.names.sort();
    request.names.dedup();
    let mut table = Table { columns, heading_every, json, needs_two, rows: 0, previous: None };
    each_sample(operands[0], request, |sample| table.print(sample)).await
}

async fn each_sample(
    vmid: &str,
    mut request: StreamCountersRequest,
    mut show: impl FnMut(CounterSample) -> Result,
) -> Result {
    if let Some(path) = vmid.strip_prefix("file:") {
        if request.since_ms > 0 {
            return usage("a file has no history");
        }
        let file = CounterFile::open_path(Path::new(path.strip_prefix("//").unwrap_or(path)))?;
        for taken in 1.. {
            show(file.sample(&request.names, &Caller::default())?)?;
            if request.interval_ms == 0 || taken == request.count {
                break;
            }
            std::thread::sleep(Duration::from_millis(request.interval_ms));
        }
        return Ok(());
    }
    let id: VmId = vmid.parse()?;
    request.vm = id.vm;
    let mut session = Session::open(id.address.as_ref()).await?;
    let mut samples = session.client.stream_counters(request).await?.into_inner();
    let first = samples.message().await?;
    show(first.ok_or_else(|| cli::Failure::Message(format!("{vmid} ended before its first sample")))?)?;
    while let Some(sample) = samples.message().await? {
        show(sample)?;
    }
    Ok(())
}

struct Table {
    columns: Vec<Column>,
    /// Zero prints the heading once.
    heading_every: u64,
    json: bool,
    /// Whether a row needs the sample before it.
    needs_two: bool,
    rows: u64,
    previous: Option<Counters>,
}

impl Table {
    fn print(&mut self, sample: CounterSample) -> Result {
        let (pid, now) = (sample.pid, Counters::from(sample));
        if self.previous.is_some() || !self.needs_two {
            if self.json {
                cli::print_json(self.object(pid, &now))?;
            } else {
                let heading = if self.rows.is_multiple_of(self.heading_every) { self.heading() } else { String::new() };
                cli::print(heading + &self.row(&now))?;
            }
            self.rows += 1;
        }
        self.previous = Some(now);
        Ok(())
    }

    fn line(&self, cell: impl Fn(&Column, usize) -> String) -> String {
        let cells = self.columns.iter().map(|column| cell(column, column.width.max(column.heading.len())));
        cells.collect::<Vec<_>>().join(" ") + "\n"
    }

    fn heading(&self) -> String {
        self.line(
            |Column { heading, heading_left, .. }, width| {
                if *heading_left { format!("{heading:<width$}") } else { format!("{heading:^width$}") }
            },
        )
    }

    fn row(&self, now: &Counters) -> String {
        self.line(|column, width| match (&column.source, column.source.number(self.previous.as_ref(), now)) {
            (Source::Text(name), _) => format!("{:<width$}", crate::jps::one_line(now.text(name).unwrap_or("-"))),
            (_, Some(number)) => format!("{number:>width$.decimals$}", decimals = column.decimals),
            (_, None) => format!("{:>width$}", "-"),
        })
    }

    fn object(&self, pid: u32, now: &Counters) -> serde_json::Value {
        let mut object = json!({"pid": (pid != 0).then_some(pid), "time_ms": now.time_ms});
        for column in &self.columns {
            object[column.json_key] = match (&column.source, column.source.number(self.previous.as_ref(), now)) {
                (Source::Text(name), _) => now.text(name).into(),
                (_, number) if column.decimals == 0 => number.map(|number| number as i64).into(),
                (_, number) => number.into(),
            };
        }
        object
    }
}

/// Prints `name=value` in order of name: every counter, or only those that the VM calls stable.
pub(crate) fn print_snapshot(sample: CounterSample, all: bool, json: bool) -> Result {
    let shown = sample.counters.into_iter().filter(|counter| all || counter.supported);
    let mut counters: Vec<_> = shown.filter_map(|counter| Some((counter.name, counter.value?))).collect();
    counters.sort_by(|a, b| a.0.cmp(&b.0));
    if json {
        let entry = |(name, value)| match value {
            Value::Number(number) => (name, json!(number)),
            Value::Text(text) => (name, json!(text)),
        };
        let counters: serde_json::Value = counters.into_iter().map(entry).collect();
        let pid = (sample.pid != 0).then_some(sample.pid);
        return cli::print_json(json!({"pid": pid, "time_ms": sample.time_ms, "counters": counters}));
    }
    let line = |(name, value)| match value {
        Value::Number(number) => format!("{name}={number}\n"),
        Value::Text(text) => format!("{name}=\"{text}\"\n"),
    };
    cli::print(counters.into_iter().map(line).collect::<String>())
}
