//! Numbers the objects. Ids are addresses, so one word of bits stands for all the objects in 512 bytes of heap, and the
//! table is small enough to stay in the processor's caches.

use crate::{Id, Map};

#[derive(Clone, Copy, Default)]
struct Block {
    present: u64,
    /// The number of its first object.
    first: u32,
}

#[derive(Default)]
pub(crate) struct Ids {
    blocks: Map<u64, Block>,
    count: usize,
}

/// A block's key, and a bit in it. Ids that are not multiples of eight get blocks of their own.
fn place(id: Id) -> (u64, u64) {
    (id >> 9 | id << 61, 1 << (id >> 3 & 63))
}

impl Ids {
    pub fn add(&mut self, id: Id) {
        // Null is no object.
        if id != 0 {
            let (key, bit) = place(id);
            self.blocks.entry(key).or_default().present |= bit;
        }
    }

    /// Follows the last `add`. Neighbours in the heap get neighbouring numbers.
    pub fn number(&mut self) {
        let mut blocks: Vec<_> = self.blocks.iter_mut().map(|(key, block)| (*key, block)).collect();
        blocks.sort_unstable_by_key(|(key, _)| *key);
        for (_, block) in blocks {
            block.first = self.count as u32;
            self.count += block.present.count_ones() as usize;
        }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn index(&self, id: Id) -> Option<u32> {
        let (key, bit) = place(id);
        let block = self.blocks.get(&key).filter(|block| block.present & bit != 0)?;
        Some(block.first + (block.present & (bit - 1)).count_ones())
    }
}

#[test]
fn any_ids_get_numbers_of_their_own() {
    let all = [8, 16, 504, 512, 1, 2, 9, 1 << 40, u64::MAX, u64::MAX - 7];
    let mut ids = Ids::default();
    all.iter().chain(&[0, 16]).for_each(|id| ids.add(*id));
    ids.number();
    let mut numbers = all.map(|id| ids.index(id).unwrap());
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..ids.len() as u32), "{numbers:?}");
    assert_eq!([0, 3, 24, 1024].map(|id| ids.index(id)), [None; 4]);
}
