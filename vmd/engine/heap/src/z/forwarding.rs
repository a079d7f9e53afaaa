//! Where the objects of a small page went. The table lies outside the page, so the page can be used again at once.
//!
//! ```text
//! | users | start | blocks | marks, first | marks, first | ... | address | address | ...
//! ```
//!
//! Each block of 512 bytes has its marks, and the index of the word that holds its first object's new address. The
//! others follow in order, so counting marks finds any of them. An address is 0 until its object has been copied.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::pages::Page;
use crate::bitmap::{BLOCK_SIZE, Bitmap};
use crate::gang::wait_until;
use crate::layout::OBJECT_ALIGNMENT;
use crate::{Address, ObjRef, scan};

/// How many threads may be reading the old page. The collector counts as one, and from 0 it never rises.
const USERS: usize = 0;
const START: usize = 1;
const BLOCKS: usize = 2;
const HEADER: usize = 3;

pub(super) struct Table {
    pub page: Page,
    words: Box<[AtomicU64]>,
}

impl Table {
    /// Takes the page's marks, and leaves them clear.
    pub fn new(page: Page, marks: &Bitmap) -> Table {
        let blocks = page.size / BLOCK_SIZE;
        let starts = || (0..blocks).map(|block| page.start + block * BLOCK_SIZE);
        let objects: usize = starts().map(|block| marks.set_in_block(block) / OBJECT_ALIGNMENT).sum();
        let mut next = HEADER + 2 * blocks;
        let mut words = Vec::with_capacity(next + objects);
        words.extend([1, page.start.as_usize() as u64, blocks as u64].map(AtomicU64::new));
        for bits in starts().map(|block| marks.take_block(block)) {
            words.extend([bits, next as u64].map(AtomicU64::new));
            next += bits.count_ones() as usize;
        }
        words.resize_with(next, AtomicU64::default);
        Table { page, words: words.into() }
    }

    pub fn forwarding(&self) -> Forwarding<'_> {
        Forwarding(NonNull::from(&*self.words).cast(), PhantomData)
    }

    pub fn size(&self) -> usize {
        size_of_val(&*self.words)
    }

    /// Copies every object that no barrier has. Afterwards nobody reads the page.
    pub fn evacuate(&self, mut allocate: impl FnMut(usize) -> Address) {
        let (blocks, mut addresses) = {
            let (blocks, addresses) = self.words[HEADER..].split_at(2 * (self.page.size / BLOCK_SIZE));
            (blocks.iter().step_by(2), addresses.iter())
        };
        for (block, bits) in blocks.enumerate() {
            let mut bits = bits.load(Relaxed);
            while bits != 0 {
                let from = self.page.start + block * BLOCK_SIZE + bits.trailing_zeros() as usize * OBJECT_ALIGNMENT;
                let entry = addresses.next().expect("each mark has an address");
                if entry.load(Relaxed) == 0 {
                    copy(from, entry, &mut allocate);
                }
                bits &= bits - 1;
            }
        }
        self.words[USERS].fetch_sub(1, Release);
        wait_until(|| self.words[USERS].load(Acquire) == 0);
    }
}

/// Nothing writes to an object that has yet to move, so several threads may copy it at once. The first to finish wins.
#[inline(always)]
fn copy(from: Address, entry: &AtomicU64, allocate: impl FnOnce(usize) -> Address) -> ObjRef {
    // SAFETY: a marked object starts there, in a page that the caller is a user of, and the copy gets new memory.
    unsafe {
        let bytes = ObjRef::from_address(from).size();
        let to = allocate(bytes);
        scan::move_object(from, to, bytes);
        let winner = entry.compare_exchange(0, to.as_usize() as u64, AcqRel, Acquire).err();
        ObjRef::from_address(winner.map_or(to, |address| Address::new(address as usize)))
    }
}

/// A borrowed [`Table`], in one word.
#[derive(Clone, Copy)]
pub(super) struct Forwarding<'a>(NonNull<AtomicU64>, PhantomData<&'a Table>);

impl<'a> Forwarding<'a> {
    /// # Safety
    /// `words` is null, or comes from [`Forwarding::as_ptr`] of a table that outlives the result.
    #[inline(always)]
    pub unsafe fn at(words: *mut u64) -> Option<Forwarding<'a>> {
        NonNull::new(words.cast()).map(|words| Forwarding(words, PhantomData))
    }

    pub fn as_ptr(self) -> *mut u64 {
        self.0.as_ptr().cast()
    }

    #[inline(always)]
    fn word(self, index: usize) -> &'a AtomicU64 {
        // SAFETY: each index is one of the header's, one of a block of the page, or counted from a block's marks.
        unsafe { self.0.add(index).as_ref() }
    }

    /// `None` unless a marked object started at this address in the page.
    #[inline(always)]
    fn entry(self, from: Address) -> Option<&'a AtomicU64> {
        let offset = from.as_usize() - self.word(START).load(Relaxed) as usize;
        debug_assert!(offset / BLOCK_SIZE < self.word(BLOCKS).load(Relaxed) as usize, "{from:?} is in another page");
        let (block, bit) = (HEADER + offset / BLOCK_SIZE * 2, 1 << (offset % BLOCK_SIZE / OBJECT_ALIGNMENT));
        let (bits, first) = (self.word(block).load(Relaxed), self.word(block + 1).load(Relaxed) as usize);
        (bits & bit != 0).then(|| self.word(first + (bits & (bit - 1)).count_ones() as usize))
    }

    /// The copy, if there is one yet.
    #[inline(always)]
    pub fn find(self, from: Address) -> Option<ObjRef> {
        // SAFETY: an entry is 0 or the address of a complete copy.
        unsafe { ObjRef::from_bits(self.entry(from)?.load(Acquire) as usize) }
    }

    /// The copy, made now if need be.
    #[inline]
    pub fn relocate(self, from: Address, allocate: impl FnOnce(usize) -> Address) -> ObjRef {
        let (entry, users) = (self.entry(from).expect("a reachable object is marked"), self.word(USERS));
        if entry.load(Relaxed) == 0 && users.fetch_update(Acquire, Acquire, |now| (now > 0).then_some(now + 1)).is_ok()
        {
            copy(from, entry, allocate);
            users.fetch_sub(1, Release);
        }
        self.find(from).expect("a page without users is empty")
    }
}
