//! Reads a stopped `vmd-java`, or its core file, with no help from the VM.
//!
//! All that this crate knows of the engine's structures comes from a table that the engine exports ([`table`]). The
//! target's memory is untrusted: every count is bounded, and what makes no sense is an error.

mod class_file;
mod classes;
mod compiled;
mod core_file;
mod dump;
mod heap;
mod libraries;
mod memory;
mod objects;
mod pages;
mod process;
mod regions;
mod reports;
mod stacks;
mod table;
mod thread_dump;
mod threads;
mod unwind;

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use memory::{Image, Memory};
use table::Table;

/// The most text in one report.
const MAX_REPORT_BYTES: usize = 120 << 20;

/// Each error prints as one line that names the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {0}: {1}")]
    Io(String, io::Error),
    #[error("{0}")]
    Unusable(String),
    #[error(
        "the core file is truncated: it has {actual} of its {expected} bytes (was `ulimit -c` or the disk too small?)"
    )]
    Truncated { actual: u64, expected: u64 },
    #[error("this vmd-java describes itself in format {0}, and these tools read format {known}: use the tools of its release", known = table::VERSION)]
    Version(u64),
    #[error("the VM was stopped in the middle of a garbage collection, so its objects cannot be read")]
    Collecting,
    #[error("the VM's memory at {0:#x} cannot be read")]
    Unreadable(u64),
    #[error("the VM's memory is damaged, or was being changed: {0}")]
    Damaged(&'static str),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

fn cannot(action: impl Into<String>) -> impl FnOnce(io::Error) -> Error {
    |cause| Error::Io(action.into(), cause)
}

fn ensure(holds: bool, problem: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Damaged(problem)) }
}

/// A VM at one moment. A live one stays stopped until this is dropped.
pub struct Vm {
    memory: Memory,
    table: Table,
    /// Under ZGC.
    pages: Option<pages::Pages>,
    classes: RefCell<HashMap<u64, Rc<classes::Class>>>,
    /// Objects may be half moved, so none is looked at.
    is_collecting: bool,
}

impl Vm {
    pub fn of_core(executable: &Path, core: &Path) -> Result<Self> {
        Self::of(core_file::open(executable, core)?)
    }

    /// Stops the process whose directory in `/proc` this is. One that is collecting gets `patience` to finish.
    pub fn of_process(directory: &Path, patience: Duration) -> Result<Self> {
        let started = Instant::now();
        loop {
            let vm = Self::of(process::stop(directory)?)?;
            if !vm.is_collecting || started.elapsed() >= patience {
                return Ok(vm);
            }
            drop(vm);
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn of(image: Image) -> Result<Self> {
        let memory = Memory::new(image);
        let table = Table::find(&memory)?;
        let is_collecting = memory.u8(table.heap_collecting, 0)? != 0;
        let has_pages = table.heap_space_count == 0 && table.heap_spaces != 0;
        let pages = has_pages.then(|| pages::Pages::read(&memory, table.heap_spaces)).transpose()?;
        Ok(Self { memory, table, pages, classes: RefCell::default(), is_collecting })
    }

    /// The data and length of the Rust vector at this place.
    fn vector(&self, base: u64, offset: u64, max_length: u64) -> Result<(u64, u64)> {
        self.sequence(base, [offset + self.table.vec_data, offset + self.table.vec_length], max_length)
    }

    /// Likewise for a slice.
    fn slice(&self, base: u64, offset: u64, max_length: u64) -> Result<(u64, u64)> {
        self.sequence(base, [offset + self.table.slice_data, offset + self.table.slice_length], max_length)
    }

    fn sequence(&self, base: u64, [data, length]: [u64; 2], max_length: u64) -> Result<(u64, u64)> {
        let length = self.memory.u64(base, length)?;
        ensure(length <= max_length, "a list is too long")?;
        Ok((self.memory.pointer(base, data)?, length))
    }

    /// The bytes of a name or descriptor.
    fn name(&self, base: u64, offset: u64) -> Result<Vec<u8>> {
        let (data, length) = self.slice(base, offset, 1 << 17)?;
        self.memory.bytes(data, length)
    }
}

fn text(modified_utf8: &[u8]) -> String {
    cesu8::from_java_cesu8(modified_utf8).unwrap_or_else(|_| String::from_utf8_lossy(modified_utf8)).into_owned()
}

fn check_size(report: &str) -> Result<()> {
    if report.len() <= MAX_REPORT_BYTES {
        return Ok(());
    }
    Err(Error::Unusable(format!("the report exceeds {} MiB", MAX_REPORT_BYTES >> 20)))
}
