//! A set of objects, as a bitmap beside the heap: marking must not write to pages that a fork shares.

use vmd_heap::layout::OBJECT_ALIGNMENT;
use vmd_heap::{Address, HeapUsage, ObjRef};

pub struct Marks {
    bottom: usize,
    words: Vec<u64>,
}

impl Marks {
    pub fn new(heap: &HeapUsage) -> Marks {
        let spaces = [heap.eden, heap.from, heap.to, heap.old];
        let bottom = spaces.iter().map(|space| space.bottom.as_usize()).min().unwrap_or(0);
        let end = spaces.iter().map(|space| space.bottom.as_usize() + space.capacity).max().unwrap_or(0);
        Marks { bottom, words: vec![0; (end - bottom).div_ceil(OBJECT_ALIGNMENT * 64)] }
    }

    fn locate(&self, object: ObjRef) -> (usize, u64) {
        let index = (object.address().as_usize() - self.bottom) / OBJECT_ALIGNMENT;
        (index / 64, 1 << (index % 64))
    }

    pub fn contains(&self, object: ObjRef) -> bool {
        let (word, bit) = self.locate(object);
        self.words[word] & bit != 0
    }

    /// True if the object is new to the set.
    pub fn insert(&mut self, object: ObjRef) -> bool {
        let (word, bit) = self.locate(object);
        let before = self.words[word];
        self.words[word] = before | bit;
        before & bit == 0
    }

    /// In address order.
    pub fn objects(&self) -> impl Iterator<Item = ObjRef> {
        self.words.iter().enumerate().flat_map(move |(word, &bits)| {
            let remaining = std::iter::successors(Some(bits), |bits| Some(bits & bits.wrapping_sub(1)));
            remaining.take_while(|bits| *bits != 0).map(move |bits| {
                let offset = (word * 64 + bits.trailing_zeros() as usize) * OBJECT_ALIGNMENT;
                // SAFETY: only objects are inserted, and none moves while the set exists.
                unsafe { ObjRef::from_address(Address::new(self.bottom + offset)) }
            })
        })
    }
}
