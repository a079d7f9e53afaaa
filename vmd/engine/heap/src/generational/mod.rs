//! The spaces of a generational heap and their tables. Each space is reserved at its greatest size, so none ever moves.
//!
//! ```text
//! |<---------------------- young ---------------------->|<---------- old ---------->|
//! | eden ...        . . . | survivor 0 . | survivor 1 . | objects ...     . . . . . |
//! ```

pub(crate) mod plan;
pub(crate) mod policy;

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::cards::{CardTable, ObjectStarts, card_start};
use crate::config::{SPACE_ALIGNMENT, split_young};
use crate::lab::{self, ChunkSource};
use crate::layout::CARD_SIZE;
use crate::memory::WITHOUT_HUGE_PAGES;
use crate::space::Space;
use crate::{Address, HeapError, HeapSettings, HeapUsage, ObjRef, access, scan};

/// The least that the old generation grows by.
pub(crate) const GROWTH_STEP: usize = 256 << 10;
/// Eden fills up in any case, but most programs keep little.
const SURVIVORS_WITHOUT_HUGE_PAGES: usize = 16 << 20;

pub(crate) struct Generations {
    pub eden: Space,
    survivors: [Space; 2],
    /// Flipped by young collections; `usage` may see either value meanwhile.
    from_index: AtomicUsize,
    pub old: Space,
    pub cards: CardTable,
    pub starts: ObjectStarts,
    survivor_ratio: usize,
    max_young: usize,
}

impl Generations {
    /// Also sets the mode of the barriers.
    pub fn new(start: Address, settings: &HeapSettings) -> Result<Generations, HeapError> {
        let (min_eden, min_survivor) = split_young(settings.new_size, settings.initial_survivor_ratio);
        let (max_eden, max_survivor) = if settings.adapts() {
            (settings.max_new_size - 2 * SPACE_ALIGNMENT, settings.max_survivor_size())
        } else {
            split_young(settings.max_new_size, settings.initial_survivor_ratio)
        };
        let (old_start, max_old) = (start + max_eden + 2 * max_survivor, settings.max_size - settings.max_new_size);
        let mut generations = Generations {
            eden: Space::new(start, min_eden.min(max_eden), max_eden),
            survivors: [0, 1].map(|i| Space::new(start + max_eden + i * max_survivor, min_survivor, max_survivor)),
            from_index: AtomicUsize::new(0),
            old: Space::new(old_start, settings.initial_size - settings.new_size, max_old),
            cards: CardTable::new(start, settings.reserved_size())?,
            starts: ObjectStarts::new(old_start, max_old)?,
            survivor_ratio: settings.initial_survivor_ratio,
            max_young: settings.max_new_size,
        };
        if settings.adapts() {
            // SAFETY: nothing uses the heap yet.
            unsafe { generations.divide_young(min_eden, min_survivor) };
        }
        if settings.use_transparent_huge_pages {
            generations.eden.prefer_huge_pages(WITHOUT_HUGE_PAGES);
            let kept = generations.survivors.iter().chain([&generations.old]);
            kept.for_each(|space| space.prefer_huge_pages(SURVIVORS_WITHOUT_HUGE_PAGES));
        }
        if settings.always_pre_touch {
            let Generations { eden, survivors: [from, to], old, .. } = &mut generations;
            [eden, from, to, old].into_iter().for_each(Space::always_pre_touch);
        }
        access::set_mode(settings.use_compressed_oops, access::BarrierKind::CardMark, generations.cards.bias());
        Ok(generations)
    }

    pub fn from(&self) -> &Space {
        &self.survivors[self.from_index.load(Relaxed)]
    }

    pub fn to(&self) -> &Space {
        &self.survivors[self.from_index.load(Relaxed) ^ 1]
    }

    /// Empties eden and `from`, and swaps the survivor spaces. After a failed promotion objects are left in both, so it
    /// only repairs their marks, given the lock words that are not zero.
    pub fn finish_scavenge(&self, displaced_locks: Option<&[(ObjRef, u32)]>) {
        let condemned = [&self.eden, self.from()];
        let Some(displaced_locks) = displaced_locks else {
            condemned.iter().for_each(|space| space.set_top(space.bottom()));
            self.from_index.fetch_xor(1, Relaxed);
            return;
        };
        for space in condemned {
            // SAFETY: buffers are retired, and forwarding leaves class words and lengths alone.
            unsafe { scan::walk(space.used_range(), |object| object.lock_word().store(0, Relaxed)) };
        }
        for &(object, lock) in displaced_locks {
            object.lock_word().store(lock, Relaxed);
        }
    }

    pub fn outline(&self) -> crate::Outline {
        let spaces = [&self.old, &self.eden].into_iter().chain(&self.survivors).map(Space::outline).collect();
        crate::Outline { spaces, ..Default::default() }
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

    pub fn belongs_in_old(&self, settings: &HeapSettings, bytes: usize) -> bool {
        settings.pretenures(bytes) || bytes > self.eden.capacity()
    }

    pub fn allocate(&self, settings: &HeapSettings, bytes: usize) -> Option<Address> {
        if self.belongs_in_old(settings, bytes) { self.allocate_old(bytes) } else { self.allocate_young(bytes) }
    }

    /// Takes room wherever there is some, growing a space if need be.
    pub fn allocate_anywhere(&self, settings: &HeapSettings, bytes: usize) -> Option<Address> {
        self.allocate(settings, bytes).or_else(|| {
            let space = [&self.old, &self.eden].into_iter().find(|space| bytes <= space.limit() - space.top())?;
            space.grow_to(space.used() + bytes);
            self.allocate_old(bytes).or_else(|| self.allocate_young(bytes))
        })
    }

    /// What the old generation has to hold if an allocation of `wanted` bytes comes next.
    pub fn needed_in_old(&self, settings: &HeapSettings, wanted: usize) -> usize {
        let goes_to_old = self.belongs_in_old(settings, wanted) && wanted <= self.old.limit() - self.old.top();
        self.old.used() + if goes_to_old { wanted } else { 0 }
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

    /// For adaptive sizing: gives the young spaces these aligned sizes, as far as their contents allow. The survivor
    /// spaces come first, and eden can grow into whatever they leave.
    ///
    /// # Safety
    /// The world is stopped.
    pub unsafe fn divide_young(&self, eden: usize, survivor: usize) {
        let least = |space: &Space| space.used().max(1).next_multiple_of(SPACE_ALIGNMENT);
        let (from, to) = (least(self.from()), least(self.to()));
        let spare = self.max_young - least(&self.eden);
        let to = survivor.clamp(to, spare - from);
        let from = survivor.clamp(from, spare - to);
        let max_eden = self.max_young - from - to;
        // SAFETY: the caller's contract.
        unsafe {
            self.from().set_bounds(from, from);
            self.to().set_bounds(to, to);
            self.eden.set_bounds(eden.clamp(least(&self.eden), max_eden), max_eden);
        }
    }

    pub fn used_ranges(&self) -> Vec<Range<Address>> {
        self.spaces().iter().map(|space| space.used_range()).collect()
    }

    /// Makes a part of the old generation a filler.
    ///
    /// # Safety
    /// As for [`lab::fill`].
    pub unsafe fn fill_old(&self, range: &Range<Address>) {
        // SAFETY: the caller's contract.
        unsafe { lab::fill(range) };
        self.starts.record(range.start, range.end - range.start);
    }

    /// Takes a piece from the top of the old generation, which grows if it must.
    pub fn claim_old(&self, needed: usize, wanted: usize) -> Option<Range<Address>> {
        loop {
            let capacity = self.old.capacity();
            let chunk = self.old.claim(needed, wanted);
            if chunk.is_some() || needed > self.old.limit() - self.old.top() {
                return chunk;
            }
            self.old.grow_to(capacity + needed.max(GROWTH_STEP));
        }
    }

    pub fn usage(&self) -> HeapUsage {
        let from_index = self.from_index.load(Relaxed);
        let (from, to) = (self.survivors[from_index].usage(), self.survivors[from_index ^ 1].usage());
        HeapUsage { eden: self.eden.usage(), from, to, old: self.old.usage(), from_index, ..HeapUsage::default() }
    }

    pub fn audit_object(&self, object: ObjRef) -> Result<(), String> {
        let (start, last_card) = (object.address(), card_start(object.field(object.size() - 1)));
        if self.is_young(start) || last_card < start {
            return Ok(());
        }
        for card in [card_start(start + (CARD_SIZE - 1)), last_card] {
            let recorded = self.starts.object_covering(card);
            if recorded != start {
                return Err(format!("covers the card at {card:?}, whose recorded object start is {recorded:?}"));
            }
        }
        Ok(())
    }

    pub fn audit_reference(&self, slot: Address, target: ObjRef) -> Result<(), String> {
        if !self.is_young(slot) && self.is_young(target.address()) && !self.cards.is_dirty(slot) {
            return Err(format!("which is young, but the card of the old slot {slot:?} is clean"));
        }
        Ok(())
    }
}

/// Promotion to an old generation that is filled from the bottom.
impl ChunkSource for Generations {
    fn take(&self, needed: usize, wanted: usize, chunks: &mut Vec<Range<Address>>) {
        chunks.extend(self.claim_old(needed, wanted));
    }

    unsafe fn give_back(&self, unused: Range<Address>) {
        if !self.old.unclaim(&unused) {
            // SAFETY: the caller's contract.
            unsafe { self.fill_old(&unused) };
        }
    }
}
