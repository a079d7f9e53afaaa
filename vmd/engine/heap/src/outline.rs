//! Where a reader outside the process finds the heap's bounds. Every address here holds for the life of the heap.

use crate::{Heap, memory};

#[derive(Default)]
pub struct Outline {
    /// For the old generation, eden and each survivor space: its bottom, and the addresses of its top and its end.
    /// Empty if the collector's objects do not lie end to end in such spaces.
    pub spaces: Vec<[usize; 3]>,
    /// The addresses of the bounds of a range in which only marked words belong to objects.
    pub unswept: [usize; 2],
    /// The marks, a bit for each word from the bottom of the old generation on; 0 if there is never such a range.
    pub marks: usize,
    /// Under ZGC, and otherwise 0: the address of twelve words. They are the colour's bits and the address of the stale
    /// one; the start of the zones and their two sizes; the logarithm of a small page's size; the page table and the
    /// size of an entry, which starts with its forwarding table; the addresses of the bytes used and committed; and
    /// the heap's least and greatest size.
    pub pages: usize,
    /// Under G1: the start of the regions, their size and their count; their records and the size of one; the offsets in
    /// a record of its role, its top and the end of its range like `unswept`; and the address of the committed count.
    pub regions: Option<[usize; 9]>,
}

impl Outline {
    /// How far an allocation buffer reaches beyond its `end`.
    pub const BUFFER_RESERVE: usize = crate::tlab::FILLER_RESERVE;

    /// That of the `long` arrays which plug gaps.
    pub fn filler_class_word() -> u32 {
        memory::filler_shape().class_word()
    }
}

impl Heap {
    pub fn outline(&self) -> Outline {
        self.collector.outline()
    }

    /// The address of a byte that is not 0 while objects may be half moved.
    pub fn collecting_flag(&self) -> usize {
        self.is_collecting.as_ptr().addr()
    }
}
