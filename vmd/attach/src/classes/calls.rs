//! Streams the calls that the engine observes. It does so for as long as the connection lasts, so dropping the stream
//! is all that ends a trace, and a client that reads slowly holds no thread.

use std::os::unix::net::UnixStream;
use std::time::Duration;

use futures_util::stream::{self, StreamExt};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tonic::Status;
use tonic::codegen::BoxStream;
use vmd_proto::v1::call_event::{Event, Started};
use vmd_proto::v1::observed_call::{Argument, Callee};
use vmd_proto::v1::{CallEvent, CallFilter, ObservedCall};

use crate::error::{Context, Error, Result};
use crate::socket::{Patience, Target};

/// Below the 4 MiB that gRPC clients accept by default.
const MAX_LINE_BYTES: u64 = 3 << 20;
const MAX_DEPTH: u32 = 4;

/// What to report of each call.
pub(crate) enum Detail {
    Callees,
    Values { depth: Option<u32> },
}

/// A connection on which the engine has been asked to observe.
pub(crate) struct Observation {
    pid: u32,
    stream: UnixStream,
}

pub(crate) fn request(target: &Target, method: &str, filter: CallFilter, detail: Detail) -> Result<Observation> {
    let CallFilter { loader, count, threshold_nanos } = filter;
    if !method.rsplit_once('.').is_some_and(|(class, name)| !class.is_empty() && !name.is_empty()) {
        return Err(Error::Invalid(format!("'{method}' is not CLASS.METHOD, as in com.example.Shop.checkOut")));
    }
    let options = match detail {
        Detail::Callees => format!("trace {count} {threshold_nanos}"),
        Detail::Values { depth: depth @ (None | Some(..=MAX_DEPTH)) } => {
            format!("watch {count} {threshold_nanos} {}", depth.unwrap_or(1))
        }
        Detail::Values { .. } => return Err(Error::Invalid(format!("the depth is at most {MAX_DEPTH}"))),
    };
    super::require_engine(target, "trace and watch methods")?;
    Ok(Observation { pid: target.process.pid, stream: target.send("observe", [method, &loader, &options], &[])? })
}

struct Lines {
    pid: u32,
    input: BufReader<tokio::net::UnixStream>,
}

impl Lines {
    /// `None` at the end, also if the VM ended in the middle of a line.
    async fn next(&mut self) -> Result<Option<String>> {
        let (pid, mut line) = (self.pid, Vec::new());
        let length = (&mut self.input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await;
        if length.cannot(|| format!("read from {pid}"))? as u64 == MAX_LINE_BYTES {
            return Err(Error::Limit(format!("a report of {pid} exceeds {} MiB", MAX_LINE_BYTES >> 20)));
        }
        Ok(line.strip_suffix(b"\n").map(|line| String::from_utf8_lossy(line).into_owned()))
    }

    async fn started(&mut self) -> Result<Started> {
        match (self.next().await?.as_deref(), self.next().await?) {
            (Some("0"), Some(methods)) => Ok(Started { methods: methods.split('\t').map(String::from).collect() }),
            (_, Some(reason)) => Err(Error::Refused(reason)),
            (_, None) => Err(Error::NoAnswer(self.pid)),
        }
    }
}

impl Observation {
    /// Returns once the methods are being observed.
    pub async fn into_events(self) -> Result<BoxStream<CallEvent>, Status> {
        let Observation { pid, stream } = self;
        let stream = stream.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(stream));
        let mut lines = Lines { pid, input: BufReader::new(stream.cannot(|| format!("wait for {pid}"))?) };
        let seconds = Patience::Brief as u64;
        let started = tokio::time::timeout(Duration::from_secs(seconds), lines.started()).await;
        let started = started.map_err(|_| Error::Silent { pid, what: "did not answer", seconds })??;
        let calls = stream::try_unfold(lines, move |mut lines| async move {
            let Some(line) = lines.next().await? else { return Ok(None) };
            let call =
                parse(&line).ok_or_else(|| Error::Refused(format!("{pid} sent a report that makes no sense")))?;
            Ok::<_, Status>(Some((Event::Call(call), lines)))
        });
        let events = stream::iter([Ok(Event::Started(started))]).chain(calls);
        Ok(Box::pin(events.map(|event| event.map(|event| CallEvent { event: Some(event) }))))
    }
}

fn parse(line: &str) -> Option<ObservedCall> {
    let fields: Vec<&str> = line.split('\t').collect();
    let [skipped, end, thread, method, nanos, exception, result, receiver, count, ref rest @ ..] = fields[..] else {
        return None;
    };
    let (arguments, callees) = rest.split_at_checked(count.parse::<usize>().ok()?.checked_mul(2)?)?;
    let argument = |&[name, value]: &[&str; 2]| Argument { name: name.into(), value: value.into() };
    let callee = |&[method, line, count, exceptions, total, longest]: &[&str; 6]| {
        Some(Callee {
            method: method.into(),
            line: line.parse().ok()?,
            count: count.parse().ok()?,
            exceptions: exceptions.parse().ok()?,
            total_nanos: total.parse().ok()?,
            longest_nanos: longest.parse().ok()?,
        })
    };
    Some(ObservedCall {
        method: method.into(),
        thread: thread.into(),
        end_time_ms: end.parse().ok()?,
        duration_nanos: nanos.parse().ok()?,
        exception: exception.into(),
        skipped: skipped.parse().ok()?,
        receiver: receiver.into(),
        arguments: arguments.as_chunks().0.iter().map(argument).collect(),
        result: result.into(),
        callees: callees.as_chunks().0.iter().map(callee).collect::<Option<_>>()?,
    })
}
