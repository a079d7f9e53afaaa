//! The free chunks of a space, by size. The lists are beside the heap, so a chunk itself is just a filler.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::Address;
use crate::layout::{MIN_OBJECT_SIZE, OBJECT_ALIGNMENT};

/// Chunks of fewer words than this have a list for each size.
const SMALL_WORDS: usize = u128::BITS as usize;

pub(super) struct FreeLists {
    small: [Vec<Address>; SMALL_WORDS],
    /// A bit for each small list that is not empty.
    stocked: u128,
    large: BTreeSet<(usize, Address)>,
    bytes: usize,
}

impl FreeLists {
    pub fn new() -> FreeLists {
        FreeLists { small: std::array::from_fn(|_| Vec::new()), stocked: 0, large: BTreeSet::new(), bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(&mut self, chunk: Range<Address>) {
        let size = chunk.end - chunk.start;
        self.bytes += size;
        if let Some(list) = self.small.get_mut(size / OBJECT_ALIGNMENT) {
            list.push(chunk.start);
            self.stocked |= 1 << (size / OBJECT_ALIGNMENT);
        } else {
            self.large.insert((size, chunk.start));
        }
    }

    /// Removes the smallest chunk that [`fits`](crate::lab::fits) an object of this size.
    pub fn take(&mut self, bytes: usize) -> Option<Range<Address>> {
        let smallest = self.smallest_size(bytes)?;
        let size =
            if crate::lab::fits(bytes, smallest) { smallest } else { self.smallest_size(bytes + MIN_OBJECT_SIZE)? };
        let start = if let Some(list) = self.small.get_mut(size / OBJECT_ALIGNMENT) {
            self.stocked ^= u128::from(list.len() == 1) << (size / OBJECT_ALIGNMENT);
            list.pop()?
        } else {
            let chunk = *self.large.range((size, Address::NULL)..).next()?;
            self.large.remove(&chunk);
            chunk.1
        };
        self.bytes -= size;
        Some(start..start + size)
    }

    fn smallest_size(&self, at_least: usize) -> Option<usize> {
        let words = at_least / OBJECT_ALIGNMENT;
        if words < SMALL_WORDS && self.stocked >> words != 0 {
            return Some(at_least + (self.stocked >> words).trailing_zeros() as usize * OBJECT_ALIGNMENT);
        }
        self.large.range((at_least, Address::NULL)..).next().map(|&(size, _)| size)
    }
}
