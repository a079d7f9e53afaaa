//! The target's address space, whether it is a process or a core file.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::{array, io};

use crate::{Error, Result, ensure};

pub(crate) const PAGE: u64 = 4096;
/// User space ends here, so sums of addresses that were read, offsets and lengths cannot overflow.
const ADDRESS_LIMIT: u64 = 1 << 56;
const CACHED_PAGES: usize = 256;
/// The most that is copied out in frames, names and class files, however often the target repeats one.
const COPY_BUDGET: u64 = 1 << 30;

pub(crate) trait Source {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()>;
}

/// A thread's registers, in the order of the kernel's `user_regs_struct`.
#[derive(Clone, Copy)]
pub(crate) struct Registers(pub [u64; 27]);

impl Registers {
    pub fn general(&self) -> &[u64] {
        &self.0[..15]
    }

    pub fn frame_pointer(&self) -> u64 {
        self.0[4]
    }

    pub fn pc(&self) -> u64 {
        self.0[16]
    }

    pub fn stack_pointer(&self) -> u64 {
        self.0[19]
    }
}

pub(crate) struct OsThread {
    /// A core file has no names.
    pub name: Option<String>,
    /// `None` if the thread is stuck in the kernel.
    pub registers: Option<Registers>,
}

pub(crate) struct MappedFile {
    pub range: Range<u64>,
    pub offset: u64,
    /// Where we can open it.
    pub path: PathBuf,
    pub name: String,
}

pub(crate) struct Image {
    pub source: Box<dyn Source>,
    pub executable: PathBuf,
    /// Where the executable's entry point is in memory.
    pub entry: u64,
    pub files: Vec<MappedFile>,
    /// By the ids that the VM knows them by.
    pub threads: BTreeMap<u32, OsThread>,
}

/// Finds the entry point in an auxiliary vector.
pub(crate) fn entry_point(auxiliary: &[u8]) -> Option<u64> {
    let words: Vec<u64> = words(auxiliary).collect();
    words.chunks_exact(2).find(|pair| pair[0] == libc::AT_ENTRY).map(|pair| pair[1])
}

pub(crate) fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

/// The target chooses these paths, and opening a FIFO or a device could block or do worse.
pub(crate) fn open_plain(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

pub(crate) struct Memory {
    pub image: Image,
    /// Each with its number, in the place that the number selects.
    pages: RefCell<[(Option<u64>, Vec<u8>); CACHED_PAGES]>,
    copied: Cell<u64>,
}

impl Memory {
    pub fn new(image: Image) -> Self {
        Self { image, pages: RefCell::new(array::from_fn(|_| Default::default())), copied: Cell::new(0) }
    }

    pub fn read(&self, mut address: u64, mut buffer: &mut [u8]) -> Result<()> {
        let mut pages = self.pages.borrow_mut();
        while !buffer.is_empty() {
            if address >= ADDRESS_LIMIT {
                return Err(Error::Unreadable(address));
            }
            let (number, within) = (address / PAGE, (address % PAGE) as usize);
            let (cached, bytes) = &mut pages[number as usize % CACHED_PAGES];
            if *cached != Some(number) {
                *cached = None;
                bytes.resize(PAGE as usize, 0);
                self.image.source.read(number * PAGE, bytes)?;
                *cached = Some(number);
            }
            let (part, rest) = buffer.split_at_mut(buffer.len().min(bytes.len() - within));
            part.copy_from_slice(&bytes[within..][..part.len()]);
            (address, buffer) = (address + part.len() as u64, rest);
        }
        Ok(())
    }

    /// Counts memory that is about to be taken on the target's word.
    pub fn charge(&self, bytes: u64) -> Result<()> {
        self.copied.set(self.copied.get().saturating_add(bytes));
        ensure(self.copied.get() <= COPY_BUDGET, "its stacks, names and classes exceed 1 GiB")
    }

    pub fn bytes(&self, address: u64, length: u64) -> Result<Vec<u8>> {
        self.charge(length)?;
        let mut bytes = vec![0; length as usize];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    /// An unsigned number of at most eight bytes.
    pub fn number(&self, base: u64, offset: u64, size: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        self.read(base.saturating_add(offset), &mut bytes[..size])?;
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn u8(&self, base: u64, offset: u64) -> Result<u64> {
        self.number(base, offset, 1)
    }

    pub fn u16(&self, base: u64, offset: u64) -> Result<u64> {
        self.number(base, offset, 2)
    }

    pub fn u32(&self, base: u64, offset: u64) -> Result<u64> {
        self.number(base, offset, 4)
    }

    pub fn u64(&self, base: u64, offset: u64) -> Result<u64> {
        self.number(base, offset, 8)
    }

    /// A word that must be null or an address.
    pub fn pointer(&self, base: u64, offset: u64) -> Result<u64> {
        let address = self.u64(base, offset)?;
        if address < ADDRESS_LIMIT { Ok(address) } else { Err(Error::Unreadable(address)) }
    }
}
