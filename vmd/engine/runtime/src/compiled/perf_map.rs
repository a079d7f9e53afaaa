//! The file in which Linux's `perf` looks for the names of generated code.

use super::{Code, cache};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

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
        } else if replace {
            file.set_len(0)?;
        }
        file.write_all(text.as_bytes())
    };
    write().map_err(|error| format!("cannot write {path}: {error}"))
}

pub(super) fn append(code: &Code) {
    if let Err(message) = write(&line(code), false) {
        eprintln!("vmd-java: warning: {message}");
    }
}

/// Replaces the file by one that names all code of this moment. The caller must be running.
pub fn write_perf_map() -> Result<(), String> {
    cache::with_all_code(|all| write(&all.map(line).collect::<String>(), true))
}
