//! `vmd dumps`.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use ring::digest;
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::signal::unix::{SignalKind, signal};
use tonic::{Code, Status};
use vmd_proto::v1;

use super::daemon::{self, Client};
use super::output;

/// How long a transfer may go without progress before a broken connection ends it.
const RESUME_PATIENCE: Duration = Duration::from_secs(60);
const RESUME_PAUSE: Duration = Duration::from_millis(500);

#[derive(clap::Subcommand)]
pub enum Command {
    /// List them
    Ls {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
        /// Only this service's
        service: Option<String>,
    },
    /// Copy one to this machine, and print the copy's path
    Get {
        service: String,
        dump: String,
        /// Where to put it; an existing file is never replaced [default: the dump's name]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Remove one
    Rm { service: String, dump: String },
}

fn row(dump: &v1::KeptDump) -> [String; 5] {
    let written = output::or_dash(output::timestamp(dump.write_time));
    let kind = output::word(dump.kind().as_str_name());
    [dump.service.clone(), dump.name.clone(), kind, output::size(dump.size_bytes), written]
}

fn object(dump: &v1::KeptDump) -> serde_json::Value {
    json!({
        "service": dump.service,
        "name": dump.name,
        "kind": output::word(dump.kind().as_str_name()),
        "size_bytes": dump.size_bytes,
        "time": output::timestamp(dump.write_time),
    })
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let mut daemon = daemon::connect().await?;
        match self {
            Self::Ls { json, service } => {
                let request = v1::ListKeptDumpsRequest { service: service.unwrap_or_default() };
                let dumps = daemon.list_kept_dumps(request).await?.into_inner().dumps;
                match json {
                    true => output::print_json(dumps.iter().map(object)),
                    false => output::print_table(["SERVICE", "DUMP", "KIND", "SIZE", "WRITTEN"], dumps.iter().map(row)),
                }
            }
            Self::Get { service, dump, output } => {
                let path = output.unwrap_or_else(|| dump.clone().into());
                let request = v1::ReadKeptDumpRequest { service, name: dump, offset: 0 };
                let (mut interrupt, mut terminate) =
                    (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
                // Dropping the download removes its unfinished file.
                tokio::select! {
                    outcome = download(&mut daemon, request, &path) => outcome?,
                    _ = interrupt.recv() => bail!("interrupted"),
                    _ = terminate.recv() => bail!("terminated"),
                }
                Ok(writeln!(stdout(), "{}", path.display())?)
            }
            Self::Rm { service, dump } => {
                daemon.delete_kept_dump(v1::DeleteKeptDumpRequest { service, name: dump }).await?;
                Ok(())
            }
        }
    }
}

struct Download {
    /// Its offset is how much has arrived.
    request: v1::ReadKeptDumpRequest,
    file: NamedTempFile,
    hash: digest::Context,
    bar: ProgressBar,
    last_progress: Instant,
}

impl Download {
    async fn receive(&mut self, daemon: &mut Client) -> Result<()> {
        let mut chunks = daemon.read_kept_dump(self.request.clone()).await?.into_inner();
        while let Some(chunk) = chunks.message().await? {
            self.file.write_all(&chunk.data).context("cannot write the dump")?;
            self.hash.update(&chunk.data);
            self.request.offset += chunk.data.len() as u64;
            self.last_progress = Instant::now();
            self.bar.set_length(chunk.size_bytes);
            self.bar.set_position(self.request.offset);
            if !chunk.sha256.is_empty() {
                ensure!(
                    self.hash.clone().finish().as_ref() == chunk.sha256,
                    "the dump changed or was damaged on the way"
                );
                return Ok(());
            }
        }
        Err(Status::unavailable("the daemon ended the dump early").into())
    }
}

fn is_broken_connection(error: &anyhow::Error) -> bool {
    let is_broken = |status: &Status| status.code() == Code::Unavailable || std::error::Error::source(status).is_some();
    error.downcast_ref().is_some_and(is_broken)
}

async fn download(daemon: &mut Client, request: v1::ReadKeptDumpRequest, path: &Path) -> Result<()> {
    ensure!(!path.exists(), "{} already exists", path.display());
    let cannot_write = || format!("cannot write {}", path.display());
    let file = NamedTempFile::new_in(path.parent().unwrap_or(path)).with_context(cannot_write)?;
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {bytes_per_sec}")?;
    let bar = ProgressBar::no_length().with_style(style);
    let hash = digest::Context::new(&digest::SHA256);
    let mut download = Download { request, file, hash, bar, last_progress: Instant::now() };
    while let Err(error) = download.receive(daemon).await {
        if !is_broken_connection(&error) || download.last_progress.elapsed() > RESUME_PATIENCE {
            return Err(error);
        }
        tokio::time::sleep(RESUME_PAUSE).await;
    }
    download.file.as_file().sync_all().with_context(cannot_write)?;
    download.file.persist_noclobber(path).map_err(|failure| failure.error).with_context(cannot_write)?;
    Ok(())
}
