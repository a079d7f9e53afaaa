//! `vmd profile`.

use std::fs::Permissions;
use std::io::{Write, stderr, stdout};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, bail, ensure};
use tempfile::NamedTempFile;
use vmd_proto::v1;
use vmd_tools::client::VmId;
use vmd_tools::profile;

use super::output;
use crate::units::Span;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Event {
    /// Processor time
    Cpu,
    /// Allocated bytes; needs vmd-java
    Alloc,
}

#[derive(clap::Args)]
pub struct Command {
    /// A pid, a service's name or a part of a main class, optionally followed by @HOST:PORT
    vmid: VmId,
    /// What to sample
    #[arg(short, long, value_enum, default_value = "cpu")]
    event: Event,
    /// How long to sample, at most 30m
    #[arg(short, long, default_value = "10s")]
    duration: Span,
    /// Samples of processor time in a second, at most 1000 [default: 100, and 20 on HotSpot]
    #[arg(long, value_name = "HERTZ")]
    frequency: Option<u32>,
    /// A flame graph (.svg) or collapsed stacks (.txt); an existing file is replaced
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let path = &self.output;
        let render = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "svg" => profile::flame_graph,
            Some(extension) if extension == "txt" => profile::collapsed,
            _ => bail!("{} must end in .svg, for a flame graph, or in .txt, for collapsed stacks", path.display()),
        };
        let duration_ms = self.duration.0.as_millis() as u64;
        // In a request, zero asks for the default.
        ensure!(duration_ms > 0, "the duration is at least 1ms");
        ensure!(self.frequency != Some(0), "the frequency is at least 1 Hz");
        let cannot_write = || format!("cannot write {}", path.display());
        // Found out now, and not once the recording is over.
        ensure!(!path.is_dir(), "{} is a directory", path.display());
        file_beside(path).with_context(cannot_write)?;

        let event = match self.event {
            Event::Cpu => v1::profile::Event::Cpu,
            Event::Alloc => v1::profile::Event::Alloc,
        };
        let frequency_hz = self.frequency.unwrap_or(0);
        let request = v1::RecordProfileRequest { vm: self.vmid.vm, event: event.into(), duration_ms, frequency_hz };
        let profile = profile::record(self.vmid.address.as_ref(), request).await.map_err(Error::msg)?;
        replace(path, &render(&profile)).with_context(cannot_write)?;
        for warning in &profile.warnings {
            writeln!(stderr(), "vmd: {}", output::printable(warning))?;
        }
        Ok(writeln!(stdout(), "{}: {}", path.display(), profile::summary(&profile))?)
    }
}

fn file_beside(path: &Path) -> std::io::Result<NamedTempFile> {
    tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(path.parent().unwrap_or(path))
}

fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let mut file = file_beside(path)?;
    file.write_all(text.as_bytes())?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
