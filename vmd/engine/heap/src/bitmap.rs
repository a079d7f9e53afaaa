//! One bit for each 8-byte word of the heap, beside the heap.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::layout::OBJECT_ALIGNMENT;
use crate::memory::{self, Mapping, PAGE_SIZE};
use crate::{Address, HeapError};

const BITS: usize = u64::BITS as usize;
/// The stretch of heap that one bitmap word describes.
pub(crate) const BLOCK_SIZE: usize = BITS * OBJECT_ALIGNMENT;

/// A table of one `u64` for each block of the heap, zero at first.
pub(crate) struct BlockTable {
    words: Mapping,
    /// The address that the entry for address zero would have.
    bias: usize,
}

impl BlockTable {
    pub fn new(what: &'static str, heap: Address, bytes: usize) -> Result<BlockTable, HeapError> {
        let words = Mapping::anywhere(what, bytes / BLOCK_SIZE * size_of::<u64>())?;
        let bias = words.start().as_usize().wrapping_sub(heap.as_usize() / BLOCK_SIZE * size_of::<u64>());
        Ok(BlockTable { words, bias })
    }

    #[inline(always)]
    fn entry(&self, address: Address) -> Address {
        let entry = Address::new(self.bias.wrapping_add(address.as_usize() / BLOCK_SIZE * size_of::<u64>()));
        debug_assert!(self.words.contains(entry), "{address:?} is outside the heap");
        entry
    }

    #[inline(always)]
    pub fn get(&self, address: Address) -> u64 {
        // SAFETY: callers pass heap addresses, and the table covers the heap.
        unsafe { self.entry(address).read() }
    }

    #[inline(always)]
    pub fn set(&mut self, address: Address, value: u64) {
        // SAFETY: callers pass heap addresses, and the table covers the heap.
        unsafe { self.entry(address).write(value) }
    }

    #[inline(always)]
    fn shared(&self, address: Address) -> &AtomicU64 {
        // SAFETY: callers pass heap addresses, and the table covers the heap.
        unsafe { AtomicU64::from_ptr(self.entry(address).as_ptr()) }
    }

    pub fn clear(&mut self) {
        // SAFETY: the table is borrowed exclusively.
        unsafe { self.words.clear() }
    }
}

pub(crate) struct Bitmap(BlockTable);

#[inline(always)]
fn bit_index(address: Address) -> usize {
    address.as_usize() / OBJECT_ALIGNMENT % BITS
}

impl Bitmap {
    /// Where the bits of the block that holds `address` are.
    pub fn word_of(&self, address: Address) -> Address {
        self.0.entry(address)
    }

    pub fn new(heap: Address, bytes: usize) -> Result<Bitmap, HeapError> {
        BlockTable::new("mark bitmap", heap, bytes).map(Bitmap)
    }

    #[inline(always)]
    pub fn get(&self, address: Address) -> bool {
        self.0.get(address) >> bit_index(address) & 1 != 0
    }

    /// Returns whether the bit was clear.
    #[inline(always)]
    pub fn set(&mut self, address: Address) -> bool {
        let (word, bit) = (self.0.get(address), 1 << bit_index(address));
        self.0.set(address, word | bit);
        word & bit == 0
    }

    /// Sets the bits of `bytes` bytes, which is not zero.
    #[inline(always)]
    pub fn set_range(&mut self, start: Address, bytes: usize) {
        let (mut at, mut count) = (start, bytes / OBJECT_ALIGNMENT);
        while bit_index(at) + count > BITS {
            let here = BITS - bit_index(at);
            self.0.set(at, self.0.get(at) | u64::MAX << bit_index(at));
            (at, count) = (at + here * OBJECT_ALIGNMENT, count - here);
        }
        self.0.set(at, self.0.get(at) | u64::MAX >> (BITS - count) << bit_index(at));
    }

    /// Like [`Bitmap::get`], while other threads set bits.
    #[inline(always)]
    pub fn is_claimed(&self, address: Address) -> bool {
        self.0.shared(address).load(Relaxed) >> bit_index(address) & 1 != 0
    }

    /// Like [`Bitmap::set_range`], while other threads do the same. Of those that claim one range, one gets `true`.
    /// The bits publish nothing, so they are relaxed.
    #[inline(always)]
    pub fn claim(&self, start: Address, bytes: usize) -> bool {
        let mut count = bytes / OBJECT_ALIGNMENT;
        let here = count.min(BITS - bit_index(start));
        let bits = u64::MAX >> (BITS - here) << bit_index(start);
        if self
            .0
            .shared(start)
            .fetch_update(Relaxed, Relaxed, |word| (word & bits == 0).then_some(word | bits))
            .is_err()
        {
            return false;
        }
        let mut at = start + here * OBJECT_ALIGNMENT;
        count -= here;
        while count >= BITS {
            self.0.shared(at).store(u64::MAX, Relaxed);
            (at, count) = (at + BLOCK_SIZE, count - BITS);
        }
        if count > 0 {
            self.0.shared(at).fetch_or(u64::MAX >> (BITS - count), Relaxed);
        }
        true
    }

    /// Sets or clears a bit while other threads only read, and returns what it was.
    #[inline(always)]
    pub fn replace(&self, address: Address, value: bool) -> bool {
        let (word, bit) = (self.0.shared(address), 1 << bit_index(address));
        let before = word.load(Relaxed);
        word.store(if value { before | bit } else { before & !bit }, Relaxed);
        before & bit != 0
    }

    /// Likewise clears the bits of the block of `address`, and returns them. It touches no page that is still zero.
    #[inline(always)]
    pub fn take_block(&self, address: Address) -> u64 {
        let word = self.0.shared(address);
        let bits = word.load(Relaxed);
        if bits != 0 {
            word.store(0, Relaxed);
        }
        bits
    }

    /// Gives back the memory behind the bits of `range`, and those beside them on the same pages.
    ///
    /// # Safety
    /// Nobody needs any bit that is set.
    pub unsafe fn release(&self, range: Range<Address>) {
        let [first, last] = [range.start, range.end - 1].map(|address| self.word_of(address).as_usize() / PAGE_SIZE);
        // SAFETY: the caller's contract, and the pages are the table's.
        unsafe { memory::release(Address::new(first * PAGE_SIZE), (last + 1 - first) * PAGE_SIZE) }
    }

    pub fn leave_out_of_core_files(&self) {
        self.0.words.leave_out_of_core_files();
    }

    /// The longest stretches of `range` whose bits are all `value`.
    #[inline(always)]
    pub fn runs(&self, value: bool, mut range: Range<Address>) -> impl Iterator<Item = Range<Address>> {
        std::iter::from_fn(move || {
            let start = self.find(value, range.start, range.end);
            range.start = self.find(!value, start, range.end);
            (start < range.end).then_some(start..range.start)
        })
    }

    /// The bytes with set bits in the block of `address`.
    #[inline(always)]
    pub fn set_in_block(&self, address: Address) -> usize {
        self.0.get(address).count_ones() as usize * OBJECT_ALIGNMENT
    }

    /// The bytes with set bits in the block of `address`, below that address.
    #[inline(always)]
    pub fn set_in_block_before(&self, address: Address) -> usize {
        (self.0.get(address) & !(u64::MAX << bit_index(address))).count_ones() as usize * OBJECT_ALIGNMENT
    }

    /// The first address in `from..limit` whose bit is `value`, or else `limit`.
    #[inline(always)]
    pub fn find(&self, value: bool, mut from: Address, limit: Address) -> Address {
        while from < limit {
            let word = if value { self.0.get(from) } else { !self.0.get(from) } >> bit_index(from);
            if word != 0 {
                return limit.min(from + word.trailing_zeros() as usize * OBJECT_ALIGNMENT);
            }
            from += (BITS - bit_index(from)) * OBJECT_ALIGNMENT;
        }
        limit
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// # Safety
    /// No other thread is using the bitmap.
    pub unsafe fn clear_shared(&self) {
        // SAFETY: the caller's contract.
        unsafe { self.0.words.clear() }
    }
}
