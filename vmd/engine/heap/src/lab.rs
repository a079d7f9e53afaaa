//! Local allocation buffers: the pieces of a space that one collecting thread copies objects into.

use std::ops::Range;

use crate::layout::{ARRAY_DATA_OFFSET, MIN_OBJECT_SIZE};
use crate::space::Space;
use crate::{Address, ObjRef, memory};

const MIN_LAB_SIZE: usize = 1 << 10;
const MAX_LAB_SIZE: usize = 64 << 10;
/// An object larger than this fraction of a buffer gets a piece of its own, which bounds the waste.
const DIRECT_FRACTION: usize = 16;
/// The length of a filler has 32 bits.
pub(crate) const MAX_FILLER_SIZE: usize = 8 << 30;

/// Whether an object can go in `room` bytes and leave either nothing or enough for a filler.
#[inline(always)]
pub(crate) fn fits(object: usize, room: usize) -> bool {
    object + MIN_OBJECT_SIZE <= room || object == room
}

/// Makes the range one filler object.
///
/// # Safety
/// Nothing in the range is in use, and its size is between `MIN_OBJECT_SIZE` and twice [`MAX_FILLER_SIZE`].
pub(crate) unsafe fn fill(range: &Range<Address>) {
    let length = (range.end - range.start - ARRAY_DATA_OFFSET) / size_of::<u64>();
    // SAFETY: the caller's contract.
    unsafe {
        range.start.write(0u64);
        ObjRef::initialize_array(range.start, memory::filler_shape(), length);
    }
}

/// A space that several collecting threads draw from.
pub(crate) trait ChunkSource: Sync {
    /// Adds pieces that each [`fits`] `needed`, of about `wanted` bytes in all; exactly that if the two are equal. Adds
    /// none if the space is full.
    fn take(&self, needed: usize, wanted: usize, chunks: &mut Vec<Range<Address>>);

    /// Takes back the end of a piece, or all of it, and leaves the space walkable.
    ///
    /// # Safety
    /// As for [`fill`].
    unsafe fn give_back(&self, unused: Range<Address>);
}

impl ChunkSource for Space {
    fn take(&self, needed: usize, wanted: usize, chunks: &mut Vec<Range<Address>>) {
        chunks.extend(self.claim(needed, wanted));
    }

    unsafe fn give_back(&self, unused: Range<Address>) {
        if !self.unclaim(&unused) {
            // SAFETY: the caller's contract.
            unsafe { fill(&unused) };
        }
    }
}

pub(crate) struct Lab<'a> {
    source: &'a dyn ChunkSource,
    size: usize,
    /// The current piece has objects from here up to `free`.
    start: Address,
    free: Range<Address>,
    spare: Vec<Range<Address>>,
    filled: Vec<Range<Address>>,
}

impl<'a> Lab<'a> {
    /// `share` is this thread's part of the space's capacity.
    pub fn new(source: &'a dyn ChunkSource, share: usize) -> Lab<'a> {
        let size = (share / 32).clamp(MIN_LAB_SIZE, MAX_LAB_SIZE).next_multiple_of(MIN_LAB_SIZE);
        Lab { source, size, start: Address::NULL, free: Range::default(), spare: Vec::new(), filled: Vec::new() }
    }

    #[inline(always)]
    pub fn allocate(&mut self, bytes: usize) -> Option<Address> {
        self.bump(bytes).or_else(|| self.allocate_slowly(bytes))
    }

    #[inline(always)]
    fn bump(&mut self, bytes: usize) -> Option<Address> {
        let memory = self.free.start;
        fits(bytes, self.free.end - memory).then(|| {
            self.free.start += bytes;
            memory
        })
    }

    #[inline(never)]
    fn allocate_slowly(&mut self, bytes: usize) -> Option<Address> {
        if bytes > self.size / DIRECT_FRACTION {
            let known = self.filled.len();
            self.source.take(bytes, bytes, &mut self.filled);
            return Some(self.filled.get(known)?.start);
        }
        loop {
            if self.spare.is_empty() {
                self.source.take(bytes, self.size, &mut self.spare);
            }
            let next = self.spare.pop()?;
            self.switch_to(next);
            if let Some(memory) = self.bump(bytes) {
                return Some(memory);
            }
        }
    }

    fn switch_to(&mut self, next: Range<Address>) {
        if self.start < self.free.start {
            self.filled.push(self.start..self.free.start);
        }
        self.start = next.start;
        let unused = std::mem::replace(&mut self.free, next);
        if !unused.is_empty() {
            // SAFETY: nothing was allocated there, and `fits` left room for a filler.
            unsafe { self.source.give_back(unused) };
        }
    }

    /// Takes back the latest allocation, after another thread won the race to copy the object.
    #[cold]
    pub fn undo(&mut self, memory: Address) {
        if (self.start..self.free.start).contains(&memory) {
            self.free.start = memory;
        } else if let Some(piece) = self.filled.pop() {
            // SAFETY: it was taken for this one object, which nobody has seen.
            unsafe { self.source.give_back(piece) };
        }
    }

    /// Gives back what is unused, and returns the ranges that hold objects.
    pub fn finish(mut self) -> Vec<Range<Address>> {
        while let Some(next) = self.spare.pop() {
            self.switch_to(next);
        }
        self.switch_to(Range::default());
        self.filled
    }
}
