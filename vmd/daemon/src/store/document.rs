//! JSON files that carry their format's version and are replaced all at once or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Begins the name of everything unfinished, which is safe to remove once its writer is gone.
pub const UNFINISHED: &str = ".tmp";

/// A stored format. Adding an optional field needs no new version, since readers ignore unknown ones.
pub trait Versioned {
    const VERSION: u32;
}

#[derive(Serialize)]
struct Stamped<'a, T> {
    version: u32,
    #[serde(flatten)]
    content: &'a T,
}

/// One line of JSON, with its line end.
pub fn encode<T: Versioned + Serialize>(content: &T) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(&Stamped { version: T::VERSION, content })?;
    line.push(b'\n');
    Ok(line)
}

pub fn decode<T: Versioned + DeserializeOwned>(json: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Stamp {
        version: u32,
    }
    let Stamp { version } = serde_json::from_slice(json)?;
    ensure!(version <= T::VERSION, "a newer vmd wrote it (format {version}; this one reads up to {})", T::VERSION);
    Ok(serde_json::from_slice(json)?)
}

/// `None` if there is no such file.
pub fn read<T: Versioned + DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.into()),
        Ok(json) => decode(&json).map(Some),
    }
    .with_context(|| format!("cannot read {}", path.display()))
}

pub fn write<T: Versioned + Serialize>(path: &Path, content: &T) -> Result<()> {
    replace(path, &encode(content)?, 0o600)
}

pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let attempt = || -> io::Result<()> {
        let dir = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let mut draft = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(dir)?;
        draft.as_file_mut().write_all(bytes)?;
        draft.as_file().set_permissions(Permissions::from_mode(mode))?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        File::open(dir)?.sync_all()
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Removes what a killed writer left in `dir`. Nobody may be writing there.
pub fn remove_unfinished(dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(UNFINISHED) {
            if entry.file_type()?.is_dir() { fs::remove_dir_all(entry.path()) } else { fs::remove_file(entry.path()) }?;
        }
    }
    Ok(())
}
