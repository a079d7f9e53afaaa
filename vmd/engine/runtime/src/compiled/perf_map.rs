//! The file in which Linux's `perf` looks for the names of generated code.

use super::{Code, cache};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Until then, the file may be that of an earlier process with this pid. The code cache's lock orders all writing.
static IS_WRITTEN: AtomicBool = AtomicBool::new(false);

fn line(code: &Code) -> String {
    let name = code.unit.method.external_name().replace(char::is_control, " ");
    format!("{:x} {:x} {name}\n", code.start, code.bytes)
}

fn write(text: &str, replace: bool) -> Result<(), String> {
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let write = || {
        // Anyone may have put something of this name into /tmp.
        let mode = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let mut file = File::options().create(true).append(true).custom_flags(mode).open(&path)?;
        let found = file.metadata()?;
        // SAFETY: `geteuid` has no preconditions.
        if !found.is_file() || found.nlink() > 1 || found.uid() != unsafe { libc::geteuid() } {
            return Err(io::Error::other("it is not a plain file of this user's"));
        } else if !IS_WRITTEN.swap(true, Relaxed) || replace {
            file.set_len(0)?;
        }
        file.write_all(text.as_bytes())
    };
    write().map_err(|error| format!("cannot write {path}: {error}"))
}

fn write_or_warn(text: &str, replace: bool) {
    if let Err(message) = write(text, replace) {
        eprintln!("vmd-java: warning: {message}");
    }
}

pub(super) fn append(code: &Code) {
    write_or_warn(&line(code), false);
}

/// Leaves only the names of `kept`, since other addresses are about to be reused.
pub(super) fn forget_freed<'a>(kept: impl Iterator<Item = &'a Code>) {
    write_or_warn(&kept.map(line).collect::<String>(), true);
}

/// Replaces the file by one that names all code of this moment. The caller must be running.
pub fn write_perf_map() -> Result<(), String> {
    cache::with_all_code(|all| write(&all.map(line).collect::<String>(), true))
}
