//! The spaces of a generational heap and their tables. Each space is reserved at its greatest size, so none ever moves.
//!
//! ```text
//! |<---------------------- young ---------------------->|<---------- old ---------->|
//! | eden ...        . . . | survivor 0 . | survivor 1 . | objects ...     . . . . . |
//! ```

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::cards::{CardTable, ObjectStarts};
use crate::config::{SPACE_ALIGNMENT, align_down};
use crate::space::Space;
use crate::{Address, HeapError, HeapSettings, HeapUsage};

pub(crate) struct Generations {
    pub eden: Space,
    survivors: [Space; 2],
    /// Flipped by young collections; `usage` may see either value meanwhile.
    from_index: AtomicUsize,
    pub old: Space,
    pub cards: CardTable,
    pub starts: ObjectStarts,
    survivor_ratio: usize,
}

/// The sizes of eden and of one survivor space.
fn split_young(bytes: usize, survivor_ratio: usize) -> (usize, usize) {
    let survivor = align_down(bytes / survivor_ratio.saturating_add(2)).max(SPACE_ALIGNMENT);
    (bytes - 2 * survivor, survivor)
}

impl Generations {
    pub fn new(start: Address, settings: &HeapSettings) -> Result<Generations, HeapError> {
        let (min_eden, min_survivor) = split_young(settings.new_size, settings.survivor_ratio);
        let (max_eden, max_survivor) = split_young(settings.max_new_size, settings.survivor_ratio);
        let (old_start, max_old) = (start + settings.max_new_size, settings.max_size - settings.max_new_size);
        let generations = Generations {
            eden: Space::new(start, min_eden.min(max_eden), max_eden),
            survivors: [0, 1].map(|i| Space::new(start + max_eden + i * max_survivor, min_survivor, max_survivor)),
            from_index: AtomicUsize::new(0),
            old: Space::new(old_start, settings.initial_size - settings.new_size, max_old),
            cards: CardTable::new(start, settings.max_size)?,
            starts: ObjectStarts::new(old_start, max_old)?,
            survivor_ratio: settings.survivor_ratio,
        };
        if settings.use_transparent_huge_pages {
            generations.spaces().into_iter().for_each(Space::prefer_huge_pages);
        }
        Ok(generations)
    }

    pub fn from(&self) -> &Space {
        &self.survivors[self.from_index.load(Relaxed)]
    }

    pub fn to(&self) -> &Space {
        &self.survivors[self.from_index.load(Relaxed) ^ 1]
    }

    pub fn swap_survivors(&self) {
        self.from_index.fetch_xor(1, Relaxed);
    }

    /// In the order that a full collection fills them.
    pub fn spaces(&self) -> [&Space; 4] {
        [&self.old, &self.eden, self.from(), self.to()]
    }

    /// `address` is in the heap.
    #[inline(always)]
    pub fn is_young(&self, address: Address) -> bool {
        address < self.old.bottom()
    }

    pub fn allocate_young(&self, bytes: usize) -> Option<Address> {
        Some(self.eden.allocate(bytes, bytes)?.0)
    }

    pub fn allocate_old(&self, bytes: usize) -> Option<Address> {
        let (memory, _) = self.old.allocate(bytes, bytes)?;
        self.starts.record(memory, bytes);
        Some(memory)
    }

    /// # Safety
    /// The world is stopped.
    pub unsafe fn resize_young(&self, bytes: usize) {
        let (eden, survivor) = split_young(bytes, self.survivor_ratio);
        // SAFETY: the caller's contract.
        unsafe {
            self.eden.resize(eden);
            self.survivors.iter().for_each(|space| space.resize(survivor));
        }
    }

    pub fn usage(&self) -> HeapUsage {
        let from_index = self.from_index.load(Relaxed);
        let (from, to) = (self.survivors[from_index].usage(), self.survivors[from_index ^ 1].usage());
        HeapUsage { eden: self.eden.usage(), from, to, old: self.old.usage(), from_index }
    }
}
