//! The heap dumps and crash reports that a service's VMs leave in its `dumps` directory.
//!
//! The service's user can put anything there. So only plain files that this user owns count,
//! and no link, symbolic or hard, leads the daemon to another's file.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use nix::libc;

use crate::store::{Moment, ServiceDir};

/// Bounds the work that a user can cause by filling the directory.
const MAX_ENTRIES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    HeapDump,
    CrashReport,
}

#[derive(Debug)]
pub struct Dump {
    pub name: String,
    pub kind: Kind,
    pub bytes: u64,
    pub written: Moment,
}

fn kind_of(name: &str) -> Option<Kind> {
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        None
    } else if name.contains(".hprof") && !name.rsplit('.').next()?.starts_with('p') {
        // The second test leaves out the parts, `.p0` and so on, that JDK 25 joins into a dump.
        Some(Kind::HeapDump)
    } else {
        (name.starts_with("hs_err") && name.ends_with(".log")).then_some(Kind::CrashReport)
    }
}

fn describe(name: &str, found: &Metadata, owner: u32) -> Option<Dump> {
    let kind = kind_of(name).filter(|_| found.is_file() && found.uid() == owner)?;
    Some(Dump { name: name.into(), kind, bytes: found.len(), written: found.modified().ok()?.into() })
}

/// Oldest first.
pub fn list(dir: &ServiceDir, owner: u32) -> Vec<Dump> {
    let entries = fs::read_dir(dir.dumps()).into_iter().flatten().flatten().take(MAX_ENTRIES);
    let mut dumps: Vec<Dump> =
        entries.filter_map(|entry| describe(entry.file_name().to_str()?, &entry.metadata().ok()?, owner)).collect();
    dumps.sort_by_key(|dump| dump.written);
    dumps
}

pub fn open(dir: &ServiceDir, owner: u32, name: &str) -> Option<(File, Dump)> {
    kind_of(name)?;
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = OpenOptions::new().read(true).custom_flags(flags).open(dir.dumps().join(name)).ok()?;
    let dump = describe(name, &file.metadata().ok()?, owner)?;
    Some((file, dump))
}

pub fn remove(dir: &ServiceDir, dump: &Dump) -> io::Result<()> {
    fs::remove_file(dir.dumps().join(&dump.name))
}

/// Whether the process `pid` still has the dump open.
pub fn is_being_written(dir: &ServiceDir, dump: &Dump, pid: u32) -> bool {
    let path = dir.dumps().join(&dump.name);
    let mut descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.any(|descriptor| fs::read_link(descriptor.path()).is_ok_and(|target| target == path))
}
