//! The analysis jumps about in a few large arrays, which is much faster if they lie in huge pages.

use std::alloc::{GlobalAlloc, Layout, System};

use nix::libc;

const LARGE: usize = 4 << 20;
const PAGE: usize = 4096;

/// The system's allocator, which also asks for huge pages for large blocks.
pub struct HugePages;

fn advise(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE && !block.is_null() {
        // From the start of the page, so that the block stays one mapping and can grow without a copy.
        let before = block.addr() % PAGE;
        // SAFETY: these pages are mapped, and the advice changes no content. A refusal costs only speed.
        unsafe { libc::madvise(block.wrapping_sub(before).cast(), before + size, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: every block is the system allocator's, unchanged.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        advise(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        advise(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(block, layout) }
    }
}
