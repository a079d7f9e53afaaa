//! `jmap -dump`: fetches a dump into a temporary file, checks it, and only then gives it its name.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::signal::unix::{SignalKind, signal};
use tonic::{Code, Status, Streaming};
use vmd_attach::Inspection;
use vmd_hprof::BlockGzip;
use vmd_proto::v1::heap_dump_part::{Chunk, Part};
use vmd_proto::v1::{DumpHeapRequest, HeapDumpPart, ReleaseHeapDumpRequest, ResumeHeapDumpRequest};

use super::{Setting, Subject, absolute, invalid, unable_to_create};
use crate::cli::{self, Failure, Result, usage};
use crate::client::VmId;
use crate::session::{Destination, Session};

/// How long to keep trying after a connection breaks. A local one rarely comes back.
const RESUME_OVER_TCP: Duration = Duration::from_secs(60);
const RESUME_LOCALLY: Duration = Duration::from_secs(3);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CHUNK_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Options {
    path: PathBuf,
    live: bool,
    redact: bool,
    gzip_level: Option<u32>,
}

impl Options {
    pub fn parse<'a>(settings: impl Iterator<Item = Setting<'a>>) -> Result<Self> {
        let mut options = Self::default();
        for setting in settings {
            match setting {
                ("all", None) | ("format", Some("b")) => {}
                ("live", None) => options.live = true,
                ("redact", None) => options.redact = true,
                ("file", Some(path)) => options.path = absolute(path)?,
                ("gz", Some(level)) => match level.parse() {
                    Ok(level @ 1..=9) => options.gzip_level = Some(level),
                    _ => return usage(format_args!("Compression level out of range (1-9): {level}")),
                },
                _ => return invalid(setting),
            }
        }
        if options.path.as_os_str().is_empty() { usage("-dump needs file=FILE") } else { Ok(options) }
    }
}

pub(super) async fn run(options: Options, subject: Subject<'_>, json: bool) -> Result {
    let started = Instant::now();
    let path = &options.path;
    let failed = |error: io::Error| unable_to_create(path, &error);
    // Before the VM is stopped for nothing.
    if path.symlink_metadata().is_ok() {
        return Err(failed(nix::errno::Errno::EEXIST.into()));
    }
    let directory = path.parent().unwrap_or(path);
    fs::metadata(directory).map_err(failed)?;
    let interrupted = interruption()?;
    let partial = tempfile::Builder::new().prefix(".jmap-").suffix(".part").tempfile_in(directory).map_err(failed)?;
    let mut output: Box<dyn Write> = match options.gzip_level {
        Some(level) => Box::new(BlockGzip::new(partial.as_file(), level)),
        None => Box::new(partial.as_file()),
    };
    if !json {
        cli::print(format!("Dumping heap to {} ...\n", path.display()))?;
    }
    match subject {
        Subject::Core { .. } if options.live || options.redact => return usage("live and redact need a running VM"),
        Subject::Core { executable, core } => {
            let scratch = tempfile::Builder::new().prefix(".jmap-").tempdir_in(directory).map_err(failed)?;
            let plain = scratch.path().join("heap.hprof");
            vmd_attach::inspect_core(executable, core, &Inspection::HeapDump(plain.clone()))?;
            let kept = match options.gzip_level {
                Some(_) => File::open(plain).and_then(|mut file| io::copy(&mut file, &mut output)).map(drop),
                None => fs::set_permissions(&plain, Permissions::from_mode(0o600))
                    .and_then(|()| fs::rename(plain, partial.path())),
            };
            kept.map_err(failed)?;
        }
        Subject::Vm { vmid, force } => {
            let id: VmId = vmid.parse()?;
            let replaceable = options.gzip_level.is_none().then(|| partial.path());
            let session =
                Session::open_for_dump(id.address.as_ref(), Some(Destination { directory, replaceable })).await?;
            let (live, redact, compress) = (options.live, options.redact, session.crosses_network);
            let request = DumpHeapRequest { vm: id.vm, live, compress, force, redact };
            keep_freed_memory();
            let mut download = Download::new(session, path, &partial, &mut output);
            let result = tokio::select! {
                result = download.fetch(request) => result,
                () = interrupted => Err(Failure::Message("interrupted: no dump was written".to_owned())),
            };
            download.finish().await;
            result?;
        }
    }
    output.flush().map_err(failed)?;
    drop(output);
    partial.persist_noclobber(path).map_err(|error| failed(error.error))?;
    let (bytes, seconds) = (path.metadata().map_err(failed)?.len(), started.elapsed().as_secs_f64());
    if json {
        cli::print_json(json!({"file": path.to_string_lossy(), "bytes": bytes, "seconds": seconds}))
    } else {
        cli::print(format!("Heap dump file created [{bytes} bytes in {seconds:.3} secs]\n"))
    }
}

/// By default glibc returns each chunk's buffers to the system, and faulting them in again costs as much as the rest.
fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    for parameter in [nix::libc::M_MMAP_THRESHOLD, nix::libc::M_TRIM_THRESHOLD] {
        // SAFETY: `mallopt` takes the allocator's lock, and these parameters only tune it.
        unsafe { nix::libc::mallopt(parameter, 16 << 20) };
    }
}

/// From this call on, SIGINT and SIGTERM end the returned future instead of the process, so that it can clean up.
fn interruption() -> Result<impl Future<Output = ()>> {
    let listen = |kind| signal(kind).map_err(|error| Failure::Message(format!("cannot catch signals: {error}")));
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

struct Download<'a> {
    session: Session,
    path: &'a Path,
    partial: &'a NamedTempFile,
    output: &'a mut dyn Write,
    /// Known once the host has the whole dump.
    id: Option<String>,
    size: u64,
    received: u64,
    checksum: crc32fast::Hasher,
    /// Draws only on a terminal.
    progress: ProgressBar,
}

impl<'a> Download<'a> {
    fn new(session: Session, path: &'a Path, partial: &'a NamedTempFile, output: &'a mut dyn Write) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}");
        let progress = ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        Self {
            session,
            path,
            partial,
            output,
            id: None,
            size: 0,
            received: 0,
            checksum: crc32fast::Hasher::new(),
            progress,
        }
    }

    async fn fetch(&mut self, request: DumpHeapRequest) -> Result {
        let compress = request.compress;
        let patience = if self.session.over_tcp { RESUME_OVER_TCP } else { RESUME_LOCALLY };
        let mut stream = self.session.client.dump_heap(request).await;
        let mut last_progress = Instant::now();
        loop {
            let before = (self.id.is_some(), self.received);
            let broken = match stream {
                Ok(stream) => self.receive(stream.into_inner()).await?,
                Err(status) => Some(status),
            };
            let Some(status) = broken else { return Ok(()) };
            if (self.id.is_some(), self.received) != before {
                last_progress = Instant::now();
            }
            let is_transport =
                matches!(status.code(), Code::Unavailable | Code::Unknown | Code::Internal | Code::Cancelled);
            let Some(id) = self.id.clone().filter(|_| is_transport && last_progress.elapsed() < patience) else {
                return Err(status.into());
            };
            tokio::time::sleep(RETRY_PAUSE).await;
            let resume =
                self.session.client.resume_heap_dump(ResumeHeapDumpRequest { id, offset: self.received, compress });
            stream = tokio::time::timeout(CALL_TIMEOUT, resume).await.unwrap_or(Err(status));
        }
    }

    /// Takes parts up to the trailer, or returns why the stream broke before it.
    async fn receive(&mut self, mut stream: Streaming<HeapDumpPart>) -> Result<Option<Status>> {
        loop {
            match stream.message().await.map(|message| message.map(|message| message.part)) {
                Ok(Some(Some(Part::Header(header)))) => {
                    (self.id, self.size) = (Some(header.id), header.size);
                    if self.is_in_place() {
                        return Ok(None);
                    }
                    self.progress.set_length(header.size);
                }
                Ok(Some(Some(Part::Chunk(chunk)))) => self.write(chunk)?,
                Ok(Some(Some(Part::Trailer(trailer)))) => {
                    let whole = self.received == self.size && self.checksum.clone().finalize() == trailer.crc32;
                    return if whole { Ok(None) } else { Err(damaged("its checksum is wrong")) };
                }
                // A kind of part that a later release added.
                Ok(Some(None)) => {}
                Ok(None) => return Ok(Some(Status::unavailable("the dump's stream ended early"))),
                Err(status) => return Ok(Some(status)),
            }
        }
    }

    /// Whether the service has put the whole dump in the place of our empty file.
    fn is_in_place(&self) -> bool {
        let (named, opened) = (self.partial.path().symlink_metadata(), self.partial.as_file().metadata());
        named.is_ok_and(|named| named.len() == self.size && opened.is_ok_and(|opened| opened.ino() != named.ino()))
    }

    fn write(&mut self, Chunk { offset, mut data, compressed }: Chunk) -> Result {
        if compressed {
            data = zstd::bulk::decompress(&data, MAX_CHUNK_BYTES).map_err(damaged)?;
        }
        if offset != self.received || offset + data.len() as u64 > self.size {
            return Err(damaged("a chunk is out of place"));
        }
        self.output.write_all(&data).map_err(|error| unable_to_create(self.path, &error))?;
        self.checksum.update(&data);
        self.received += data.len() as u64;
        self.progress.set_position(self.received);
        Ok(())
    }

    /// Frees the host's copy. If that fails, the host frees it a little later by itself.
    async fn finish(mut self) {
        self.progress.finish_and_clear();
        if let Some(id) = self.id {
            let release = self.session.client.release_heap_dump(ReleaseHeapDumpRequest { id });
            let _ = tokio::time::timeout(CALL_TIMEOUT, release).await;
        }
    }
}

fn damaged(cause: impl std::fmt::Display) -> Failure {
    Failure::Message(format!("the dump was damaged on its way: {cause}"))
}
