//! Address space that costs memory only where it is touched.

use std::{io, ptr};

pub(crate) struct Region {
    start: usize,
    bytes: usize,
}

impl Region {
    pub fn reserve(bytes: usize) -> io::Result<Region> {
        let mode = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping at an address of the kernel's choice aliases nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, mode, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: advice on the mapping just made. A huge page would make each thread's first slot cost 2 MB.
        unsafe { libc::madvise(start, bytes, libc::MADV_NOHUGEPAGE) };
        Ok(Region { start: start as usize, bytes })
    }

    pub fn start<T>(&self) -> *mut T {
        self.start as *mut T
    }

    pub fn end<T>(&self) -> *mut T {
        (self.start + self.bytes) as *mut T
    }

    pub fn contains<T>(&self, address: *const T) -> bool {
        (address as usize).wrapping_sub(self.start) < self.bytes
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { libc::munmap(self.start(), self.bytes) };
    }
}
