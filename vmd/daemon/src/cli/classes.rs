//! `vmd class`.

use std::fs;
use std::io::{ErrorKind, Read, Write, stdout};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Error, Result, bail, ensure};
use serde_json::json;
use vmd_proto::v1;
use vmd_tools::client::VmId;

use super::output::{self, printable};

/// The daemon takes requests of 1 MiB, and the rest of this one needs some room.
const MAX_FILES_BYTES: usize = 1000 << 10;
/// What Debian and others call Procyon.
const DECOMPILERS: [&str; 2] = ["procyon", "procyon-decompiler"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the loaded classes, with their loaders and where they came from
    Ls {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
        /// A pid, a service's name or a part of a main class, optionally followed by @HOST:PORT
        vmid: VmId,
        /// Any part of a name, or a whole one in which * stands for any text
        pattern: Option<String>,
    },
    /// Fetch the class file that is now in force
    Get {
        vmid: VmId,
        /// Such as com.example.Shop or 'com.example.Shop$Cart'
        class: String,
        /// Where to put it; an existing file is replaced
        #[arg(short, long, value_name = "FILE", required_unless_present = "source")]
        output: Option<PathBuf>,
        /// Give Java source, made by the procyon on PATH
        #[arg(long)]
        source: bool,
        /// Which loader's class, if several have one: a word of its LOADER in `vmd class ls`
        #[arg(long)]
        loader: Option<String>,
    },
    /// Replace the method bodies of loaded classes, all at once or not at all
    Redefine {
        vmid: VmId,
        #[arg(required = true, value_name = "FILE.class")]
        files: Vec<PathBuf>,
        /// Which loader's classes, if several have them: a word of its LOADER in `vmd class ls`
        #[arg(long)]
        loader: Option<String>,
    },
}

fn row(class: &v1::LoadedClass) -> [String; 4] {
    let origin = output::or_dash(Some(printable(&class.origin)).filter(|origin| !origin.is_empty()));
    [printable(&class.name), printable(&class.loader), output::or_dash(class.redefinitions), origin]
}

fn object(class: &v1::LoadedClass) -> serde_json::Value {
    let origin = Some(&class.origin).filter(|origin| !origin.is_empty());
    json!({ "name": class.name, "loader": class.loader, "origin": origin, "redefinitions": class.redefinitions })
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let (Self::Ls { vmid, .. } | Self::Get { vmid, .. } | Self::Redefine { vmid, .. }) = &self;
        let (mut client, vm) =
            (vmd_tools::attach_client(vmid.address.as_ref()).await.map_err(Error::msg)?, vmid.vm.clone());
        match self {
            Self::Ls { json, pattern, .. } => {
                let request = v1::ListClassesRequest { vm, pattern: pattern.unwrap_or_default() };
                let classes = client.list_classes(request).await?.into_inner().classes;
                match json {
                    true => output::print_json(classes.iter().map(object)),
                    false => output::print_table(["CLASS", "LOADER", "REDEFINED", "ORIGIN"], classes.iter().map(row)),
                }
            }
            Self::Get { class, output, source, loader, .. } => {
                let request = v1::GetClassRequest { vm, name: class, loader: loader.unwrap_or_default() };
                let bytes = client.get_class(request).await?.into_inner().class_file;
                let bytes = if source { decompile(&bytes)? } else { bytes };
                match output {
                    Some(path) => fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display())),
                    None => Ok(stdout().write_all(&bytes)?),
                }
            }
            Self::Redefine { files, loader, .. } => {
                let class_files = read_class_files(&files)?;
                let request = v1::RedefineClassesRequest { vm, class_files, loader: loader.unwrap_or_default() };
                for class in client.redefine_classes(request).await?.into_inner().classes {
                    writeln!(stdout(), "redefined {}", printable(&class.name))?;
                }
                Ok(())
            }
        }
    }
}

fn read_class_files(paths: &[PathBuf]) -> Result<Vec<Vec<u8>>> {
    let mut room = MAX_FILES_BYTES;
    let read = |path: &PathBuf| {
        let mut bytes = Vec::new();
        let outcome = fs::File::open(path).and_then(|file| file.take(room as u64 + 1).read_to_end(&mut bytes));
        outcome.with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(bytes.starts_with(b"\xca\xfe\xba\xbe"), "{} is not a class file: javac makes those", path.display());
        let left = room.checked_sub(bytes.len());
        room = left.with_context(|| format!("the files may have {} KiB in all", MAX_FILES_BYTES >> 10))?;
        Ok(bytes)
    };
    paths.iter().map(read).collect()
}

fn decompile(class_file: &[u8]) -> Result<Vec<u8>> {
    // Debian's script splits its arguments at spaces, so the file is named from within its folder.
    let (folder, name) = (tempfile::tempdir().context("cannot make a temporary folder")?, Path::new("fetched.class"));
    fs::write(folder.path().join(name), class_file).context("cannot write a temporary file")?;
    for program in DECOMPILERS {
        match std::process::Command::new(program).arg(name).current_dir(&folder).stdin(Stdio::null()).output() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => bail!("cannot run {program}: {error}"),
            Ok(output) if output.status.success() && !output.stdout.is_empty() => return Ok(output.stdout),
            Ok(output) => {
                let complaint = String::from_utf8_lossy(&output.stderr);
                bail!("{program} failed: {}", printable(complaint.lines().next().unwrap_or("it gave no source")));
            }
        }
    }
    bail!("--source needs procyon on PATH: Debian has it in procyon-decompiler")
}
