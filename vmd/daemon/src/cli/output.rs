//! What the commands print. Scripts rely on these columns and keys: add to them, but change none.

use std::io::{Write, stdout};
use std::time::SystemTime;

use anyhow::Result;
use nix::sys::signal::Signal;
use prost_types::Timestamp;
use serde_json::{Value, json};
use vmd_proto::v1;
use vmd_proto::v1::service_exit::Cause;

pub const SERVICE_COLUMNS: [&str; 8] = ["NAME", "STATE", "ENGINE", "PID", "UPTIME", "RESTARTS", "HEAP", "LAST EXIT"];

pub fn print_table<const N: usize>(columns: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Result<()> {
    let rows: Vec<_> = std::iter::once(columns.map(String::from)).chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|i| rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0));
    for row in rows {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        writeln!(stdout(), "{}", cells.join("  ").trim_end())?;
    }
    Ok(())
}

pub fn print_json(items: impl Iterator<Item = Value>) -> Result<()> {
    Ok(writeln!(stdout(), "{:#}", Value::Array(items.collect()))?)
}

/// `KIND_HEAP_DUMP` becomes `heap-dump`.
pub fn word(constant: &str) -> String {
    let name =
        ["STATE_", "ENGINE_", "KIND_", "RESTART_POLICY_"].iter().find_map(|prefix| constant.strip_prefix(prefix));
    name.unwrap_or(constant).to_lowercase().replace('_', "-")
}

pub fn time(time: impl Into<SystemTime>) -> String {
    humantime::format_rfc3339_seconds(time.into()).to_string()
}

pub fn timestamp(stamp: Option<Timestamp>) -> Option<String> {
    SystemTime::try_from(stamp?).ok().map(time)
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{}K", bytes.div_ceil(1 << 10)),
        0x10_0000..0x4000_0000 => format!("{:.1}M", bytes as f64 / f64::from(1 << 20)),
        _ => format!("{:.1}G", bytes as f64 / f64::from(1 << 30)),
    }
}

fn uptime(seconds: i64) -> String {
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{}m{}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}h{}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{}d{}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub fn exit(exit: &v1::ServiceExit) -> String {
    match exit.cause {
        Some(Cause::Code(code)) => format!("code {code}"),
        Some(Cause::Signal(number)) => {
            Signal::try_from(number).map_or(format!("signal {number}"), |known| known.to_string())
        }
        None => "unknown".into(),
    }
}

fn exit_json(exit: v1::ServiceExit) -> Value {
    let (code, signal) = match exit.cause {
        Some(Cause::Code(code)) => (Some(code), None),
        Some(Cause::Signal(signal)) => (None, Some(signal)),
        None => (None, None),
    };
    json!({ "time": timestamp(exit.time), "code": code, "signal": signal })
}

/// A message may quote a path that someone else chose.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "?")
}

fn present(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

pub fn service_row(service: &v1::Service) -> [String; 8] {
    [
        service.name.clone(),
        word(service.state().as_str_name()),
        or_dash(service.spec.as_ref().map(|spec| word(spec.engine().as_str_name()))),
        or_dash(service.uptime.and(Some(service.pid))),
        or_dash(service.uptime.map(|span| uptime(span.seconds))),
        service.restarts.to_string(),
        or_dash(service.heap_used_bytes.map(size)),
        or_dash(present(&service.launch_error).map(printable).or(service.last_exit.as_ref().map(exit))),
    ]
}

pub fn service_json(service: &v1::Service) -> Value {
    let spec = service.spec.clone().unwrap_or_default();
    json!({
        "name": service.name,
        "state": word(service.state().as_str_name()),
        "engine": word(spec.engine().as_str_name()),
        "pid": service.uptime.and(Some(service.pid)),
        "start_time": timestamp(service.start_time),
        "uptime_seconds": service.uptime.map(|span| span.seconds),
        "restarts": service.restarts,
        "heap_used_bytes": service.heap_used_bytes,
        "last_exit": service.last_exit.map(exit_json),
        "launch_error": present(&service.launch_error),
        "restart": word(spec.restart().as_str_name()),
        "user": spec.user,
        "dir": present(&spec.dir),
        "args": spec.args,
        "declared": service.declared,
    })
}

pub fn event_line(event: &v1::Event) -> String {
    let words = [
        timestamp(event.time),
        Some(event.service.clone()),
        Some(word(event.kind().as_str_name())),
        (event.pid != 0).then(|| format!("pid {}", event.pid)),
        event.exit.as_ref().map(exit),
        present(&event.detail).map(printable),
    ];
    Vec::from_iter(words.into_iter().flatten()).join("  ")
}

pub fn event_json(event: &v1::Event) -> Value {
    json!({
        "time": timestamp(event.time),
        "service": event.service,
        "kind": word(event.kind().as_str_name()),
        "pid": Some(event.pid).filter(|&pid| pid != 0),
        "exit": event.exit.map(exit_json),
        "detail": present(&event.detail),
    })
}
