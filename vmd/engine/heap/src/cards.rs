//! The two tables, of one byte per card, that let a young collection find the old slots that may point to it.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU64, fence};

use crate::layout::{CARD_CLEAN, CARD_DIRTY, CARD_SHIFT, CARD_SIZE, OBJECT_ALIGNMENT};
use crate::memory::Mapping;
use crate::{Address, HeapError, ObjRef};

/// Dirty cards are handed out at most this many at a time.
const MAX_RUN: usize = 8;
/// This many cards are tested at once for being clean.
const STRIDE: usize = 64;
/// Still dirty to a young collection, but a concurrent marker has been told of it.
const CARD_PRECLEANED: u8 = CARD_DIRTY << 1;

/// The start of the card that holds `address`.
#[inline(always)]
pub(crate) fn card_start(address: Address) -> Address {
    address - address.as_usize() % CARD_SIZE
}

/// Cuts a range that starts on a card into pieces for `workers` threads to claim, several each.
pub(crate) fn stripes(range: Range<Address>, workers: usize) -> Vec<Range<Address>> {
    let bytes = range.end - range.start;
    let size = (bytes / (workers * 16) + 1).next_multiple_of(STRIDE * CARD_SIZE);
    (0..bytes).step_by(size).map(|offset| range.start + offset..range.end.min(range.start + offset + size)).collect()
}

struct ByteTable {
    bytes: Mapping,
    bias: usize,
}

impl ByteTable {
    fn new(what: &'static str, start: Address, size: usize) -> Result<ByteTable, HeapError> {
        let bytes = Mapping::anywhere(what, size >> CARD_SHIFT)?;
        let bias = bytes.start().as_usize().wrapping_sub(start.as_usize() >> CARD_SHIFT);
        Ok(ByteTable { bytes, bias })
    }

    #[inline(always)]
    fn entry(&self, address: Address) -> Address {
        let entry = Address::new(self.bias.wrapping_add(address.as_usize() >> CARD_SHIFT));
        debug_assert!(self.bytes.contains(entry), "{address:?} has no card");
        entry
    }

    #[inline(always)]
    fn get(&self, address: Address) -> u8 {
        // SAFETY: callers pass covered addresses.
        unsafe { AtomicU8::from_ptr(self.entry(address).as_ptr()) }.load(Relaxed)
    }

    #[inline(always)]
    fn set(&self, address: Address, value: u8) {
        // SAFETY: callers pass covered addresses.
        unsafe { AtomicU8::from_ptr(self.entry(address).as_ptr()) }.store(value, Relaxed)
    }
}

/// Dirty where a reference was stored. The barrier marks young cards too, and nobody reads those.
pub(crate) struct CardTable(ByteTable);

impl CardTable {
    pub fn new(heap: Address, bytes: usize) -> Result<CardTable, HeapError> {
        ByteTable::new("card table", heap, bytes).map(CardTable)
    }

    pub fn bias(&self) -> usize {
        self.0.bias
    }

    pub fn is_dirty(&self, address: Address) -> bool {
        self.0.get(address) != CARD_CLEAN
    }

    #[inline(always)]
    pub fn dirty(&self, address: Address) {
        self.0.set(address, CARD_DIRTY);
    }

    /// Cleans the next run of dirty cards in `range`, which starts on a card, and returns the part that they cover.
    pub fn take_dirty_run(&self, range: Range<Address>) -> Option<Range<Address>> {
        let mut start = range.start;
        while start < range.end && !self.is_dirty(start) {
            let whole_stride =
                start.as_usize().is_multiple_of(STRIDE * CARD_SIZE) && range.end - start >= STRIDE * CARD_SIZE;
            // SAFETY: these cards are within the range, and aligned like the addresses they cover.
            let words = || unsafe { self.0.entry(start).read::<[u64; STRIDE / 8]>() };
            let all_clean = whole_stride && words().iter().fold(0, |all, word| all | word) == 0;
            start += if all_clean { STRIDE * CARD_SIZE } else { CARD_SIZE };
        }
        let (mut end, limit) = (start, range.end.min(start + MAX_RUN * CARD_SIZE));
        while end < limit && self.is_dirty(end) {
            self.0.set(end, CARD_CLEAN);
            end += CARD_SIZE;
        }
        (start < end).then(|| start..end.min(range.end))
    }

    /// Copies to `modified` the cards of `range` that were dirtied since the last such call. The program may be
    /// running: a store whose card this call misses or overwrites is visible afterwards, or dirties the card anew.
    /// `range` starts on a multiple of eight cards.
    pub fn preclean(&self, range: Range<Address>, modified: &CardTable) {
        const GROUP: usize = size_of::<u64>() * CARD_SIZE;
        for group in (0..range.end - range.start).step_by(GROUP).map(|offset| range.start + offset) {
            // SAFETY: the table covers whole groups, which are aligned like the addresses they cover.
            let cards = unsafe { AtomicU64::from_ptr(self.0.entry(group).as_ptr()) }.load(Relaxed);
            if cards & u64::from_ne_bytes([CARD_DIRTY; 8]) == 0 {
                continue;
            }
            for (index, _) in cards.to_ne_bytes().into_iter().enumerate().filter(|&(_, card)| card == CARD_DIRTY) {
                self.0.set(group + index * CARD_SIZE, CARD_PRECLEANED);
                modified.dirty(group + index * CARD_SIZE);
            }
        }
        fence(SeqCst);
    }

    /// `range` is whole cards, which no other thread is using.
    pub fn clean(&self, range: Range<Address>) {
        // SAFETY: the table covers the range.
        unsafe {
            self.0.entry(range.start).as_ptr::<u8>().write_bytes(CARD_CLEAN, (range.end - range.start) >> CARD_SHIFT)
        }
    }

    pub fn clear(&self) {
        // SAFETY: only the collector calls this, when it is about to work the cards out afresh.
        unsafe { self.0.bytes.clear() }
    }
}

/// Finds the object that covers the first byte of a card. An entry below `SKIP` says how many words before the card
/// that object starts; `SKIP + n` says to ask again 2^n cards earlier.
pub(crate) struct ObjectStarts(ByteTable);

const SKIP: u8 = (CARD_SIZE / OBJECT_ALIGNMENT) as u8;

impl ObjectStarts {
    pub fn new(start: Address, bytes: usize) -> Result<ObjectStarts, HeapError> {
        ByteTable::new("object start table", start, bytes).map(ObjectStarts)
    }

    /// Threads may record different objects at once: each entry belongs to a single object.
    #[inline(always)]
    pub fn record(&self, object: Address, bytes: usize) {
        let first = card_start(object + (CARD_SIZE - 1));
        if first < object + bytes {
            self.0.set(first, ((first - object) / OBJECT_ALIGNMENT) as u8);
            for index in 1..(object + bytes - first).div_ceil(CARD_SIZE) {
                self.0.set(first + index * CARD_SIZE, SKIP + index.ilog2() as u8);
            }
        }
    }

    /// Checks the entries of the first and the last card whose start the object covers.
    pub fn audit(&self, object: ObjRef) -> Result<(), String> {
        let (start, last_card) = (object.address(), card_start(object.field(object.size() - 1)));
        if last_card < start {
            return Ok(());
        }
        for card in [card_start(start + (CARD_SIZE - 1)), last_card] {
            let recorded = self.object_covering(card);
            if recorded != start {
                return Err(format!("covers the card at {card:?}, whose recorded object start is {recorded:?}"));
            }
        }
        Ok(())
    }

    /// `card` is the start of a card in the used part of the space.
    #[inline]
    pub fn object_covering(&self, mut card: Address) -> Address {
        loop {
            match self.0.get(card) {
                words @ ..SKIP => return card - usize::from(words) * OBJECT_ALIGNMENT,
                skip => card = card - (CARD_SIZE << (skip - SKIP)),
            }
        }
    }
}
