//! A contiguous space that is filled from the bottom.
//!
//! ```text
//! bottom           top            end                  limit
//! | objects ...    | free         | reserved, unbacked |
//! ```

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicUsize, fence};

use crate::config::SPACE_ALIGNMENT;
use crate::lab::fits;
use crate::{Address, SpaceUsage, memory};

/// The atomics only divide up addresses and publish no contents, so they are relaxed. Stopping the world orders them
/// with the collector's work.
pub(crate) struct Space {
    bottom: Address,
    min: usize,
    /// The addresses that are set aside for the space.
    reserved: usize,
    /// Set by adaptive sizing, and otherwise equal to `reserved`.
    max: AtomicUsize,
    /// Raised by allocating threads, and set by the collector.
    top: AtomicUsize,
    /// Set by the collector.
    end: AtomicUsize,
    /// Free memory from here up is known to be zero. Set by the collector.
    untouched: AtomicUsize,
    /// Whatever becomes part of the capacity is backed by memory at once.
    pre_touches: bool,
}

impl Space {
    pub fn new(bottom: Address, min: usize, max: usize) -> Space {
        let at = |offset: usize| AtomicUsize::new(bottom.as_usize() + offset);
        let (top, end, untouched) = (at(0), at(min), at(0));
        Space { bottom, min, reserved: max, max: AtomicUsize::new(max), top, end, untouched, pre_touches: false }
    }

    pub fn always_pre_touch(&mut self) {
        self.pre_touches = true;
        self.note_growth(self.bottom.as_usize(), self.end().as_usize());
    }

    fn note_growth(&self, old_end: usize, end: usize) {
        if self.pre_touches && old_end < end {
            memory::pre_touch(Address::new(old_end), end - old_end);
        }
    }

    /// Leaves the first `small` bytes to small pages, since a huge page that is barely used costs all of its size.
    pub fn prefer_huge_pages(&self, small: usize) {
        if self.reserved > small {
            memory::prefer_huge_pages(self.bottom + small, self.reserved - small);
        }
    }

    #[inline]
    pub fn bottom(&self) -> Address {
        self.bottom
    }

    #[inline]
    pub fn top(&self) -> Address {
        Address::new(self.top.load(Relaxed))
    }

    #[inline]
    pub fn end(&self) -> Address {
        Address::new(self.end.load(Relaxed))
    }

    /// How far the space can grow.
    pub fn limit(&self) -> Address {
        self.bottom + self.max.load(Relaxed)
    }

    pub fn outline(&self) -> [usize; 3] {
        [self.bottom.as_usize(), self.top.as_ptr().addr(), self.end.as_ptr().addr()]
    }

    pub fn used_range(&self) -> Range<Address> {
        self.bottom..self.top()
    }

    pub fn used(&self) -> usize {
        self.top() - self.bottom
    }

    pub fn capacity(&self) -> usize {
        self.end() - self.bottom
    }

    pub fn usage(&self) -> SpaceUsage {
        let capacity = self.capacity();
        // A reader that races with a collection may see the two ends at different moments.
        let (used, max) = (self.used().min(capacity), self.max.load(Relaxed).max(capacity));
        SpaceUsage { bottom: self.bottom, used, capacity, min: self.min, max, reserved: self.reserved }
    }

    /// Takes `wanted` zeroed bytes, or all that is left if that is at least `needed`. Any thread may call it.
    pub fn allocate(&self, needed: usize, wanted: usize) -> Option<(Address, usize)> {
        let end = self.end.load(Relaxed);
        let claim = |top: usize| (end.saturating_sub(top) >= needed).then(|| top + wanted.min(end - top));
        let start = self.top.fetch_update(Relaxed, Relaxed, claim).ok()?;
        let bytes = wanted.min(end - start);
        let stale = self.untouched.load(Relaxed).saturating_sub(start).min(bytes);
        // SAFETY: the range was just claimed for this thread alone.
        unsafe { (start as *mut u8).write_bytes(0, stale) };
        Some((Address::new(start), bytes))
    }

    /// For a collector's threads: takes up to `wanted` bytes as they are, in a piece that [`fits`] `needed`.
    pub fn claim(&self, needed: usize, wanted: usize) -> Option<Range<Address>> {
        let end = self.end.load(Relaxed);
        let size_at = |top: usize| Some(wanted.min(end - top)).filter(|&size| fits(needed, size)).unwrap_or(needed);
        let claim = |top: usize| (end.saturating_sub(top) >= needed).then(|| top + size_at(top));
        let start = self.top.fetch_update(Relaxed, Relaxed, claim).ok()?;
        fence(Acquire);
        Some(Address::new(start)..Address::new(start + size_at(start)))
    }

    /// Takes back a range, if it is the last in the space.
    pub fn unclaim(&self, range: &Range<Address>) -> bool {
        self.untouched.fetch_max(range.end.as_usize(), Relaxed);
        // What this thread wrote there must not overtake what the next owner writes.
        fence(Release);
        self.top.compare_exchange(range.end.as_usize(), range.start.as_usize(), Relaxed, Relaxed).is_ok()
    }

    /// For the collector, which has moved objects in or out.
    pub fn set_top(&self, top: Address) {
        let previous = self.top.swap(top.as_usize(), Relaxed);
        self.untouched.fetch_max(previous.max(top.as_usize()), Relaxed);
    }

    /// For an empty space whose pages the caller gives back. Returns whether there were any.
    pub fn forget_contents(&self) -> bool {
        self.untouched.swap(self.bottom.as_usize(), Relaxed) > self.bottom.as_usize()
    }

    /// Raises the capacity to `bytes`, or as near as the limit allows. Any thread may call it.
    pub fn grow_to(&self, bytes: usize) {
        let end = self.bottom + bytes.min(self.max.load(Relaxed)).next_multiple_of(SPACE_ALIGNMENT);
        self.note_growth(self.end.fetch_max(end.as_usize(), Relaxed), end.as_usize());
    }

    /// Sets the capacity as near to `bytes` as the limits and the contents allow, and gives freed pages back.
    ///
    /// # Safety
    /// The world is stopped.
    pub unsafe fn resize(&self, bytes: usize) {
        let max = self.max.load(Relaxed);
        // SAFETY: the caller's contract.
        unsafe { self.set_bounds(bytes.max(self.used()).clamp(self.min, max).next_multiple_of(SPACE_ALIGNMENT), max) }
    }

    /// Sets the capacity, which is aligned, and how far it may grow.
    ///
    /// # Safety
    /// The world is stopped.
    pub unsafe fn set_bounds(&self, capacity: usize, max: usize) {
        let sizes = [self.used(), capacity, max, self.reserved];
        assert!(sizes.is_sorted(), "used, capacity, max and reserved are {sizes:?}");
        self.max.store(max, Relaxed);
        let end = self.bottom.as_usize() + capacity;
        let old_end = self.end.swap(end, Relaxed);
        self.note_growth(old_end, end);
        if end < old_end {
            self.untouched.fetch_min(end, Relaxed);
            // SAFETY: the range is aligned and above every object. It runs to the limit to take in whole huge pages.
            unsafe { memory::release(Address::new(end), self.reserved - capacity) };
        }
    }
}
