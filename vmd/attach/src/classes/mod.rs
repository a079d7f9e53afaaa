//! Lists, fetches and redefines a VM's classes, and observes their calls. HotSpot can only list them.

pub(crate) mod calls;
mod listing;

pub(crate) use listing::list;

use vmd_proto::v1::LoadedClass;

use crate::error::{Error, Result};
use crate::process::is_engine;
use crate::socket::{Patience, Target};

/// `ability` completes "only vmd-java can".
fn require_engine(target: &Target, ability: &str) -> Result<()> {
    let process = &target.process;
    if is_engine(&process.path("exe")) {
        return Ok(());
    } else if process.mappings()?.libjvm.is_none() {
        return Err(process.not_java());
    }
    Err(Error::Unsupported(format!("{} runs HotSpot, and only vmd-java can {ability}", process.pid)))
}

pub(crate) fn get(target: &Target, name: &str, loader: &str) -> Result<Vec<u8>> {
    require_engine(target, "give a class's bytes")?;
    target.execute("getclass", [name, loader, ""], Patience::Brief)
}

pub(crate) fn redefine(target: &Target, files: &[Vec<u8>], loader: &str) -> Result<Vec<LoadedClass>> {
    require_engine(target, "redefine classes without an agent")?;
    let payload: Vec<u8> = files
        .iter()
        .flat_map(|file| (file.len() as u32).to_be_bytes().into_iter().chain(file.iter().copied()))
        .collect();
    let stream = target.send("redefine", [&files.len().to_string(), loader, ""], &payload)?;
    // Verifying runs the application's class loaders, and any agent's transformers.
    Ok(listing::from_engine(&String::from_utf8_lossy(&target.receive(stream, Patience::Long)?)))
}
