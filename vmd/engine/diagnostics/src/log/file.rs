//! Where log lines go: a standard stream, or a file that may rotate.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};

use crate::clock::{self, Zone};

#[derive(Clone, Copy, Debug)]
pub enum Rotation {
    None,
    /// `-Xlog`'s: `name` is written, and renamed to `name.N` when full.
    Archive {
        files: u64,
        bytes: u64,
    },
    /// JDK 8's: `name.N.current` is written, and renamed to `name.N` when full.
    Current {
        files: u64,
        bytes: u64,
    },
}

pub enum Sink {
    Stdout,
    Stderr,
    File(LogFile),
}

impl Sink {
    /// A log that cannot be written must not disturb the program, so a failure is only reported, and once.
    pub fn write(&mut self, text: &str) {
        match self {
            Sink::Stdout => crate::print(text),
            Sink::Stderr => drop(io::stderr().write_all(text.as_bytes())),
            Sink::File(file) => {
                let outcome = file.write(text);
                if let (Err(error), false) = (&outcome, std::mem::replace(&mut file.failing, outcome.is_err())) {
                    crate::warn(&format!("could not write the log {}: {error}", file.name));
                }
            }
        }
    }
}

pub struct LogFile {
    name: String,
    rotation: Rotation,
    file: File,
    written: u64,
    /// The number that the file being written will get.
    number: u64,
    failing: bool,
}

impl LogFile {
    /// `%p` in the name stands for the pid, and `%t` for the start time.
    pub fn create(pattern: &str, mut rotation: Rotation) -> io::Result<LogFile> {
        let started = clock::format(clock::start_time(), Zone::Local, c"%Y-%m-%d_%H-%M-%S");
        let name = pattern.replace("%p", &std::process::id().to_string()).replace("%t", &started);
        let mut number = 0;
        match (fs::symlink_metadata(&name), rotation) {
            // Renaming a link such as `/dev/stdout`, or a pipe, would be no kindness.
            (Ok(existing), _) if !existing.is_file() => rotation = Rotation::None,
            (Ok(_), Rotation::Archive { files, .. }) => {
                let age = |number: &u64| fs::metadata(format!("{name}.{number}")).and_then(|file| file.modified()).ok();
                let oldest = (0..files).min_by_key(age).unwrap_or(0);
                fs::rename(&name, format!("{name}.{oldest}"))?;
                number = (oldest + 1) % files;
            }
            _ => {}
        }
        let file = open(&active_name(&name, rotation, number))?;
        Ok(LogFile { name, rotation, file, written: 0, number, failing: false })
    }

    pub fn rotate(&mut self) -> io::Result<()> {
        let (Rotation::Archive { files, .. } | Rotation::Current { files, .. }) = self.rotation else { return Ok(()) };
        let (full, archive) = (active_name(&self.name, self.rotation, self.number), self.number);
        self.number = (self.number + 1) % files;
        self.written = 0;
        match fs::rename(full, format!("{}.{archive}", self.name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => self.file = open(&active_name(&self.name, self.rotation, self.number))?,
        }
        if let Rotation::Current { .. } = self.rotation {
            // The new file replaces the archive of the same number, if there is one yet.
            drop(fs::remove_file(format!("{}.{}", self.name, self.number)));
        }
        Ok(())
    }

    fn write(&mut self, text: &str) -> io::Result<()> {
        self.file.write_all(text.as_bytes())?;
        self.written += text.len() as u64;
        match self.rotation {
            Rotation::Archive { bytes, .. } | Rotation::Current { bytes, .. }
                if (1..=self.written).contains(&bytes) =>
            {
                self.rotate()
            }
            _ => Ok(()),
        }
    }
}

fn active_name(name: &str, rotation: Rotation, number: u64) -> String {
    match rotation {
        Rotation::Current { .. } => format!("{name}.{number}.current"),
        _ => name.to_owned(),
    }
}

/// Appends, so that `logrotate`'s `copytruncate` leaves no hole.
fn open(name: &str) -> io::Result<File> {
    let file = OpenOptions::new().create(true).append(true).open(name)?;
    if fs::symlink_metadata(name)?.is_file() {
        file.set_len(0)?;
    }
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files_after_seven_lines(rotation: Rotation) -> Vec<String> {
        let directory = tempfile::tempdir().unwrap();
        let name = directory.path().join("gc.log");
        fs::write(&name, "old").unwrap();
        let mut log = LogFile::create(name.to_str().unwrap(), rotation).unwrap();
        (1..=7).for_each(|line| log.write(&line.to_string()).unwrap());
        let describe =
            |file: fs::DirEntry| format!("{}={}", file.file_name().display(), fs::read_to_string(file.path()).unwrap());
        let mut files: Vec<_> = directory.path().read_dir().unwrap().flatten().map(describe).collect();
        files.sort();
        files
    }

    #[test]
    fn both_kinds_of_rotation_keep_the_newest_files() {
        assert_eq!(files_after_seven_lines(Rotation::None), ["gc.log=1234567"]);
        let archive = files_after_seven_lines(Rotation::Archive { files: 3, bytes: 4 });
        assert_eq!(archive, ["gc.log.0=old", "gc.log.1=1234", "gc.log=567"]);
        let current = files_after_seven_lines(Rotation::Current { files: 2, bytes: 2 });
        assert_eq!(current, ["gc.log.0=56", "gc.log.1.current=7", "gc.log=old"]);
    }
}
