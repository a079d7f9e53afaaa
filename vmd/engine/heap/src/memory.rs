//! Address space from the operating system. All of it is private, anonymous and unbacked until it is touched.

use std::io;
use std::sync::OnceLock;

use crate::{Address, HeapError, Shape};

const GB: usize = 1 << 30;
pub(crate) const PAGE_SIZE: usize = 4096;
pub(crate) const HUGE_PAGE_SIZE: usize = 2 << 20;
/// Where objects are allocated, this much comes first in small pages, so that a short program stays small.
pub(crate) const WITHOUT_HUGE_PAGES: usize = 2 * HUGE_PAGE_SIZE;
/// Shapes lie below this address and a heap with narrow references above it.
const METADATA_LIMIT: usize = 2 * GB;
const NARROW_LIMIT: usize = 32 * GB;
pub(crate) const MAX_NARROW_HEAP: usize = NARROW_LIMIT - METADATA_LIMIT;

/// Zeroed, writable memory that is unmapped on drop.
pub(crate) struct Mapping {
    start: Address,
    bytes: usize,
}

impl Mapping {
    fn map(at: Option<usize>, bytes: usize) -> io::Result<Mapping> {
        let placement = if at.is_some() { libc::MAP_FIXED_NOREPLACE } else { 0 };
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | placement;
        let hint = at.unwrap_or(0) as *mut libc::c_void;
        // SAFETY: a new anonymous mapping that replaces nothing.
        let start = unsafe { libc::mmap(hint, bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let mapping = Mapping { start: Address::from_ptr(start), bytes };
        // Kernels before 4.17 take the address as a mere hint.
        if at.is_some() && start != hint { Err(io::ErrorKind::AddrInUse.into()) } else { Ok(mapping) }
    }

    pub fn anywhere(what: &'static str, bytes: usize) -> Result<Mapping, HeapError> {
        Mapping::map(None, bytes).map_err(|cause| HeapError::Reserve { what, bytes, cause })
    }

    /// Memory that narrow references can reach, if there is room.
    pub fn narrow(bytes: usize) -> Option<Mapping> {
        let highest = NARROW_LIMIT.checked_sub(bytes)?;
        (METADATA_LIMIT..=highest).step_by(GB).find_map(|at| Mapping::map(Some(at), bytes).ok())
    }

    #[inline(always)]
    pub fn start(&self) -> Address {
        self.start
    }

    /// Zeroes everything by giving the pages back.
    ///
    /// # Safety
    /// Nobody needs the contents.
    pub unsafe fn clear(&self) {
        // SAFETY: the caller's contract; a mapping starts on a page.
        unsafe { release(self.start, self.bytes) }
    }

    pub fn leave_out_of_core_files(&self) {
        include_in_core_files(self.start, self.bytes, false);
    }

    pub fn contains(&self, address: Address) -> bool {
        (self.start..self.start + self.bytes).contains(&address)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and its users borrow from its owner.
        unsafe { libc::munmap(self.start.as_ptr(), self.bytes) };
    }
}

/// Gives whole pages back to the system; they read as zero afterwards.
///
/// # Safety
/// The range is page-aligned, part of a [`Mapping`], and holds nothing that is still needed.
pub(crate) unsafe fn release(start: Address, bytes: usize) {
    // SAFETY: the caller's contract. Locked pages cannot be dropped, but callers still rely on the zeros.
    unsafe {
        if libc::madvise(start.as_ptr(), bytes, libc::MADV_DONTNEED) != 0 {
            start.as_ptr::<u8>().write_bytes(0, bytes);
        }
    }
}

/// Asks for huge pages, which save page faults and TLB misses. A kernel without them refuses, which is harmless.
pub(crate) fn prefer_huge_pages(start: Address, bytes: usize) {
    // SAFETY: this advice changes no contents.
    unsafe { libc::madvise(start.as_ptr(), bytes, libc::MADV_HUGEPAGE) };
}

/// Has the system back a page-aligned range now, and not at its first use. Returns whether it could.
pub(crate) fn pre_touch(start: Address, bytes: usize) -> bool {
    // SAFETY: this advice changes no contents.
    unsafe { libc::madvise(start.as_ptr(), bytes, libc::MADV_POPULATE_WRITE) == 0 }
}

/// A debugger writes even untouched pages to a core file, unless they are left out.
pub(crate) fn include_in_core_files(start: Address, bytes: usize, included: bool) {
    // SAFETY: this advice changes no contents.
    unsafe { libc::madvise(start.as_ptr(), bytes, if included { libc::MADV_DODUMP } else { libc::MADV_DONTDUMP }) };
}

pub(crate) fn physical_memory() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as usize * libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Zeroed, writable, page-aligned memory below 2 GB, for the runtime to allocate shapes in.
#[derive(Clone, Copy, Debug)]
pub struct MetadataSpace {
    pub start: Address,
    pub size: usize,
}

/// The first page holds the filler's shape; the rest is the runtime's.
static METADATA: OnceLock<io::Result<Mapping>> = OnceLock::new();

fn map_metadata() -> io::Result<Mapping> {
    let mut bytes = GB;
    let mapping = loop {
        match Mapping::map(Some(METADATA_LIMIT - bytes), bytes) {
            Err(_) if bytes > GB / 16 => bytes /= 2,
            result => break result?,
        }
    };
    // SAFETY: the mapping is new, aligned and larger than a shape.
    unsafe { mapping.start.as_ptr::<Shape>().write(Shape::primitive_array(3)) };
    Ok(mapping)
}

/// Reserves up to 1 GB for the life of the process. Every call returns the same space.
pub fn reserve_metadata_space() -> Result<MetadataSpace, HeapError> {
    match METADATA.get_or_init(map_metadata) {
        Ok(mapping) => Ok(MetadataSpace { start: mapping.start + PAGE_SIZE, size: mapping.bytes - PAGE_SIZE }),
        Err(cause) => Err(HeapError::Reserve { what: "class space", bytes: GB, cause: cause.kind().into() }),
    }
}

/// The mapping that every shape lies in.
pub(crate) fn metadata() -> &'static Mapping {
    METADATA.get().and_then(|result| result.as_ref().ok()).expect("making a heap reserves the metadata space")
}

/// The shape of the `long` arrays that plug gaps, so that a space can be walked.
pub(crate) fn filler_shape() -> &'static Shape {
    // SAFETY: `map_metadata` wrote it, and the mapping is never dropped.
    unsafe { &*metadata().start.as_ptr() }
}
