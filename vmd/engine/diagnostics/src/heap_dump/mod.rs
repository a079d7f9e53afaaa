//! Heap dumps.
//!
//! 1. With the world stopped, [`Contents`] gathers everything that needs one of the runtime's locks: classes, roots
//!    and stacks.
//! 2. The process forks, if memory allows, and the world goes on.
//! 3. The child (or else the stopped VM) marks what is live, if asked to, and writes the file. It changes no object.

mod contents;
mod marks;
mod snapshot;

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use vmd_hprof::BlockGzip;
use vmd_runtime::{Thread, World, flags};

use contents::Contents;
use snapshot::Child;

pub struct Request<'a> {
    pub path: &'a str,
    /// Leave out unreachable objects.
    pub live: bool,
    pub gzip_level: Option<u32>,
    pub overwrite: bool,
}

/// The size of the file, or what went wrong.
pub type Outcome = Result<u64, String>;

pub fn check_gzip_level(level: i64) -> Result<u32, String> {
    if (1..=9).contains(&level) {
        Ok(level as u32)
    } else {
        Err(format!("Compression level out of range (1-9): {level}"))
    }
}

/// HotSpot's words for an error: the system's, without Rust's suffix.
fn reason(error: &io::Error) -> String {
    error.to_string().split(" (os error").next().unwrap_or_default().to_owned()
}

fn conclusion(started: Instant, outcome: Outcome) -> String {
    let seconds = started.elapsed().as_secs_f64();
    outcome.map_or_else(|problem| problem, |size| format!("Heap dump file created [{size} bytes in {seconds:.3} secs]"))
        + "\n"
}

impl Request<'_> {
    /// Dumps, and returns what `jmap` prints.
    pub fn narrate(&self, thread: &Thread) -> String {
        format!("Dumping heap to {} ...\n{}", self.path, conclusion(Instant::now(), self.write(thread)))
    }

    pub fn write(&self, thread: &Thread) -> Outcome {
        // Opening a pipe waits for its reader.
        let file = thread.blocked(|| self.create())?;
        let fork = flags::DUMP_HEAP_FROM_SNAPSHOT.get() && snapshot::is_affordable();
        let child = thread.stop_the_world("HeapDumper", |world| {
            let contents = Contents::gather(thread, world);
            let write = || self.fill(&file, &contents);
            fork.then(|| Child::fork(&file, write).ok()).flatten().ok_or_else(write)
        });
        child.map_or_else(|written| written, |child| thread.blocked(|| child.wait())).map_err(incomplete)
    }

    pub fn write_stopped(&self, thread: &Thread, world: &World) -> Outcome {
        self.fill(&self.create()?, &Contents::gather(thread, world)).map_err(incomplete)
    }

    fn create(&self) -> Result<File, String> {
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(true).create_new(!self.overwrite).mode(0o600);
        options.open(self.path).map_err(|error| format!("Unable to create {}: {}", self.path, reason(&error)))
    }

    fn fill(&self, file: &File, contents: &Contents) -> io::Result<u64> {
        let mut counted = Counted { file, bytes: 0 };
        let buffered = BufWriter::with_capacity(1 << 16, &mut counted);
        match self.gzip_level {
            Some(level) => contents.write(&mut BlockGzip::new(buffered, level), self.live)?,
            None => contents.write(&mut { buffered }, self.live)?,
        }
        Ok(counted.bytes)
    }
}

fn incomplete(error: io::Error) -> String {
    format!("Dump file is incomplete: {}", reason(&error))
}

/// A pipe has no size to ask for.
struct Counted<'a> {
    file: &'a File,
    bytes: u64,
}

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|written| self.bytes += *written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A dump that a flag asked for. It goes to `HeapDumpPath`, with a number appended after the first, and is reported on
/// standard output.
pub fn automatic(write: impl FnOnce(&Request) -> Outcome) {
    static EARLIER: AtomicU32 = AtomicU32::new(0);
    let gzip_level = check_gzip_level(flags::HEAP_DUMP_GZIP_LEVEL.get()).ok();
    let pid = std::process::id();
    let name = format!("java_pid{pid}.hprof{}", if gzip_level.is_some() { ".gz" } else { "" });
    let mut path = match flags::HEAP_DUMP_PATH.get().map(|path| path.replace("%p", &pid.to_string())) {
        Some(directory) if Path::new(&directory).is_dir() => format!("{}/{name}", directory.trim_end_matches('/')),
        file => file.unwrap_or(name),
    };
    if let number @ 1.. = EARLIER.fetch_add(1, Relaxed) {
        path += &format!(".{number}");
    }
    crate::print(&format!("Dumping heap to {path} ...\n"));
    crate::print(&conclusion(
        Instant::now(),
        write(&Request { path: &path, live: false, gzip_level, overwrite: false }),
    ));
}
