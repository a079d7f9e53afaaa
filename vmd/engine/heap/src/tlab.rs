//! Thread-local allocation buffers.

use crate::layout::{ARRAY_DATA_OFFSET, MIN_OBJECT_SIZE};
use crate::{Address, ObjRef, memory};

/// Kept back beyond `end`, so that whatever is left of a buffer can hold a filler object.
pub(crate) const FILLER_RESERVE: usize = MIN_OBJECT_SIZE;

/// A thread's piece of eden. All of `top..end` is zero, so allocating is: check `top + size <= end`, bump `top`, and
/// write the class word and any length. The default is an empty buffer.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Tlab {
    pub top: Address,
    pub end: Address,
    start: Address,
    /// Bytes allocated in earlier buffers and outside of buffers.
    retired_bytes: u64,
    /// The size last asked for; the next buffer is larger.
    pub(crate) last_size: usize,
    /// How far the buffer really reaches beyond `end`.
    held_back: usize,
}

impl Tlab {
    pub const TOP_OFFSET: usize = std::mem::offset_of!(Tlab, top);
    pub const END_OFFSET: usize = std::mem::offset_of!(Tlab, end);

    pub const fn new() -> Tlab {
        Tlab {
            top: Address::NULL,
            end: Address::NULL,
            start: Address::NULL,
            retired_bytes: 0,
            last_size: 0,
            held_back: 0,
        }
    }

    /// The fast path. `bytes` is aligned. On `None`, go to [`Heap::allocate`](crate::Heap::allocate).
    #[inline(always)]
    pub fn allocate(&mut self, bytes: usize) -> Option<Address> {
        let memory = self.top;
        (memory + bytes <= self.end).then(|| {
            self.top = memory + bytes;
            memory
        })
    }

    /// All bytes that the owning thread has allocated.
    pub fn allocated_bytes(&self) -> u64 {
        self.retired_bytes + self.top.as_usize().saturating_sub(self.start.as_usize()) as u64
    }

    /// Counts an allocation outside the buffer, such as the result of `collect_for_allocation`.
    pub fn count_allocation(&mut self, bytes: usize) {
        self.retired_bytes += bytes as u64;
    }

    /// Makes the fast path refuse once `bytes` more are allocated, so that the host can sample that allocation.
    pub fn hold_back_beyond(&mut self, bytes: usize) {
        self.stop_holding_back();
        self.held_back = self.remaining().saturating_sub(bytes);
        self.end = self.top + (self.remaining() - self.held_back);
    }

    /// The host does this before it goes to [`Heap::allocate`](crate::Heap::allocate).
    pub fn stop_holding_back(&mut self) {
        self.end += std::mem::take(&mut self.held_back);
    }

    /// Gives up the buffer and leaves its memory walkable. A thread must do this before the host stops reporting its
    /// buffer, in a state that holds collections back.
    pub fn retire(&mut self) {
        if self.start == Address::NULL {
            return;
        }
        self.stop_holding_back();
        let length = (self.end + FILLER_RESERVE - self.top - ARRAY_DATA_OFFSET) / size_of::<u64>();
        // SAFETY: the rest of the buffer and its reserve are unused and zero, and the filler covers exactly that.
        unsafe { ObjRef::initialize_array(self.top, memory::filler_shape(), length) };
        *self = Tlab { retired_bytes: self.allocated_bytes(), last_size: self.last_size, ..Tlab::new() };
    }

    pub(crate) fn remaining(&self) -> usize {
        self.end - self.top
    }

    pub(crate) fn refill(&mut self, start: Address, bytes: usize) {
        self.retire();
        (self.start, self.top, self.end) = (start, start, start + (bytes - FILLER_RESERVE));
    }
}
