//! Streams that are fed from files. Each reads only as fast as its client does, and holds no thread meanwhile.

use std::fs::File;
use std::io::Read;

use ring::digest;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status};
use vmd_proto::v1;

use super::convert;
use super::waiting::{Handle, SLOW_POLL, blocking};
use crate::service::Event;
use crate::store::journal::Reader;
use crate::store::{Moment, StateDir, document};

const FILE_CHUNK: u64 = 256 << 10;

pub type Stream<T> = ReceiverStream<Result<T, Status>>;

struct Sink<T>(mpsc::Sender<Result<T, Status>>);

impl<T> Sink<T> {
    async fn send(&self, message: T) -> Result<(), Status> {
        self.0.send(Ok(message)).await.map_err(|_| Status::cancelled("the client has gone"))
    }
}

/// Runs `feed` until it ends or the client goes.
fn stream<T: Send + 'static, F>(feed: impl FnOnce(Sink<T>) -> F) -> Stream<T>
where
    F: Future<Output = Result<(), Status>> + Send + 'static,
{
    let (sender, receiver) = mpsc::channel(1);
    let feeding = feed(Sink(sender.clone()));
    tokio::spawn(async move {
        tokio::select! {
            outcome = feeding => if let Err(status) = outcome {
                sender.send(Err(status)).await.ok();
            },
            () = sender.closed() => {}
        }
    });
    ReceiverStream::new(receiver)
}

pub async fn logs(handle: Handle, follow: bool, tail: Option<u32>) -> Result<Stream<v1::LogChunk>, Status> {
    let dir = handle.get()?.dir.logs();
    let mut reader = match tail {
        Some(lines) => blocking(move || Reader::from_tail(&dir, lines)).await??,
        None => Reader::from_start(&dir),
    };
    Ok(stream(move |sink| async move {
        loop {
            // Asked before reading: a keeper logs everything before it records the end. Asked for every
            // chunk, since the name could pass to another user's service while a slow client reads.
            let (is_active, data) = match handle.get() {
                Err(removed) if removed.code() == Code::NotFound => (false, reader.read_open_file()?),
                found => (found?.phase().is_active(), reader.read()?),
            };
            if !data.is_empty() {
                sink.send(v1::LogChunk { data }).await?;
            } else if follow && is_active {
                sleep(SLOW_POLL).await;
            } else {
                return Ok(());
            }
        }
    }))
}

pub fn events(
    state: &StateDir,
    name: Option<String>,
    since: Option<Moment>,
    only_uid: Option<u32>,
) -> Result<Stream<v1::Event>, Status> {
    let mut reader = match since {
        Some(_) => Reader::from_start(&state.events()),
        None => Reader::from_tail(&state.events(), 0)?,
    };
    let is_wanted = move |event: &Event| {
        name.as_ref().is_none_or(|name| *name == event.service)
            && since.is_none_or(|since| event.time_ms >= since)
            && only_uid.is_none_or(|uid| uid == event.uid)
    };
    Ok(stream(move |sink| async move {
        let mut pending = Vec::new();
        loop {
            let chunk = reader.read()?;
            if chunk.is_empty() {
                sleep(SLOW_POLL).await;
            }
            pending.extend(chunk);
            let whole = pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
            for line in pending[..whole].split_inclusive(|&byte| byte == b'\n') {
                if let Some(event) = document::decode(line).ok().filter(&is_wanted) {
                    sink.send(convert::event(event)).await?;
                }
            }
            pending.drain(..whole);
        }
    }))
}

/// Hashes the first `size` bytes of the file, and sends those from `offset` on.
pub fn file(file: File, size: u64, offset: u64) -> Stream<v1::KeptDumpChunk> {
    stream(move |sink| async move {
        let mut progress = (file, digest::Context::new(&digest::SHA256));
        let mut position = 0;
        while position < size {
            let length = FILE_CHUNK.min(if position < offset { offset } else { size } - position);
            let mut data = vec![0; length as usize];
            (progress, data) = blocking(move || {
                progress.0.read_exact(&mut data)?;
                progress.1.update(&data);
                Ok::<_, std::io::Error>((progress, data))
            })
            .await??;
            if position >= offset {
                sink.send(v1::KeptDumpChunk { data, size_bytes: size, sha256: Vec::new() }).await?;
            }
            position += length;
        }
        let sha256 = progress.1.finish().as_ref().to_vec();
        sink.send(v1::KeptDumpChunk { data: Vec::new(), size_bytes: size, sha256 }).await
    })
}
