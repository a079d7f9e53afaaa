//! The heap's memory. A *small* page holds many objects. An object of more than an eighth of that size has a *large*
//! page to itself, and never moves.
//!
//! Each kind has a zone of addresses, several times the size of the heap. When the free memory is in the wrong zone,
//! or in pieces, it goes back to the system and is taken anew elsewhere; so fragmentation costs only addresses.

use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use super::forwarding::Forwarding;
use super::ranges::Zone;
use super::stall::Waiters;
use crate::memory::{self, HUGE_PAGE_SIZE, Mapping, WITHOUT_HUGE_PAGES};
use crate::{Address, HeapError, HeapSettings, SpaceUsage};

const MIN_PAGE_SIZE: usize = 128 << 10;
/// A small heap has smaller pages, so as to have this many.
const MIN_PAGES: usize = 64;
/// Large pages come in multiples of a small one's size shifted right by this much.
const GRANULE_SHIFT: u32 = 5;
const MAX_LARGE_ZONE: usize = 32 << 40;

/// The small zone has room for a copy of everything, so that relocation cannot fail.
fn zone_sizes(max_size: usize) -> [usize; 2] {
    [3 * max_size, (8 * max_size).min(MAX_LARGE_ZONE)]
}

pub(crate) fn reserved_size(max_size: usize) -> usize {
    zone_sizes(max_size).iter().sum::<usize>() + HUGE_PAGE_SIZE
}

#[derive(Clone, Copy)]
pub(super) struct Page {
    pub start: Address,
    pub size: usize,
}

/// What is known of the page that starts at an address. All zero for none.
#[repr(C)]
pub(super) struct Entry {
    /// Stays until the next marking has redirected every reference, even if the addresses are used again meanwhile.
    forwarding: AtomicPtr<u64>,
    /// The epoch in which the page was taken.
    born: AtomicU64,
    /// Only the collector uses it.
    pub live_bytes: AtomicUsize,
}

impl Entry {
    #[inline(always)]
    pub fn forwarding(&self) -> Option<Forwarding<'_>> {
        // SAFETY: a table is freed only after a pause that follows its removal, and a borrow spans no pause.
        unsafe { Forwarding::at(self.forwarding.load(Acquire)) }
    }

    pub fn set_forwarding(&self, table: Option<Forwarding>) {
        self.forwarding.store(table.map_or(std::ptr::null_mut(), Forwarding::as_ptr), Release);
    }
}

/// The unused rest of a small page.
#[derive(Default)]
pub(super) struct Bump {
    top: Address,
    end: Address,
    is_zero: bool,
}

impl Bump {
    fn room(&self) -> usize {
        self.end - self.top
    }

    fn take(&mut self, bytes: usize) -> Address {
        self.top += bytes;
        self.top - bytes
    }
}

struct Inner {
    /// Small and large.
    zones: [Zone; 2],
    /// For new objects, and for the copies that the program's threads make.
    allocating: Bump,
    copying: Bump,
    /// The pages taken in this epoch.
    newer: Vec<Page>,
    waiters: Waiters,
    /// The least and the most in use during this epoch.
    extremes: [usize; 2],
    /// The least memory that has lain idle since the last look.
    least_idle: usize,
}

pub(super) struct Pages {
    base: Address,
    page_shift: u32,
    zone_sizes: [usize; 2],
    min_size: usize,
    max_size: usize,
    entries: Mapping,
    /// Starts at 1, and rises at each mark start.
    epoch: AtomicU64,
    // These four are written under the lock.
    used: AtomicUsize,
    committed: AtomicUsize,
    /// The running totals of what the program was given: in pages, and in buffers and objects.
    taken: AtomicUsize,
    allocated: AtomicUsize,
    /// Only running threads take this, and never across a safepoint.
    inner: Mutex<Inner>,
}

fn add(counter: &AtomicUsize, bytes: usize) {
    counter.store(counter.load(Relaxed) + bytes, Relaxed);
}

fn zeroed(start: Address, bytes: usize, is_zero: bool) -> Address {
    if !is_zero {
        // SAFETY: callers have just taken the range for themselves.
        unsafe { start.as_ptr::<u8>().write_bytes(0, bytes) };
    }
    start
}

impl Pages {
    pub fn new(start: Address, settings: &HeapSettings) -> Result<Pages, HeapError> {
        let page_shift = (settings.max_size / MIN_PAGES).clamp(MIN_PAGE_SIZE, HUGE_PAGE_SIZE).ilog2();
        let base = Address::new(start.as_usize().next_multiple_of(HUGE_PAGE_SIZE));
        let [small, large] = zone_sizes(settings.max_size);
        let zone = |start: Address, bytes: usize, shift: u32| {
            if settings.use_transparent_huge_pages {
                memory::prefer_huge_pages(start + WITHOUT_HUGE_PAGES, bytes - WITHOUT_HUGE_PAGES);
            }
            Zone::new(start, bytes, 1 << shift, settings.always_pre_touch)
        };
        let [of_small, of_large] =
            [small >> page_shift, large >> (page_shift - GRANULE_SHIFT)].map(|count| count * size_of::<Entry>());
        let dumped = of_small.next_multiple_of(memory::PAGE_SIZE);
        let entries = Mapping::anywhere("page table", dumped + of_large)?;
        memory::include_in_core_files(entries.start() + dumped, of_large, false);
        let mut zones = [zone(base, small, page_shift), zone(base + small, large, page_shift - GRANULE_SHIFT)];
        let committed = if settings.always_pre_touch { settings.initial_size >> page_shift << page_shift } else { 0 };
        if committed > 0 {
            let start = zones[0].take_vacant(committed).expect("the zone is larger than the heap");
            zones[0].give_back(start, committed);
        }
        Ok(Pages {
            base,
            page_shift,
            zone_sizes: [small, large],
            min_size: settings.initial_size,
            max_size: settings.max_size,
            entries,
            epoch: AtomicU64::new(1),
            used: AtomicUsize::new(0),
            committed: AtomicUsize::new(committed),
            taken: AtomicUsize::new(0),
            allocated: AtomicUsize::new(0),
            inner: Mutex::new(Inner {
                zones,
                allocating: Bump::default(),
                copying: Bump::default(),
                newer: Vec::new(),
                waiters: Waiters::default(),
                extremes: [0; 2],
                least_idle: 0,
            }),
        })
    }

    pub fn page_size(&self) -> usize {
        1 << self.page_shift
    }

    pub fn is_large(&self, address: Address) -> bool {
        address - self.base >= self.zone_sizes[0]
    }

    /// The size of the large page that an object needs, if it needs one.
    pub fn large_size(&self, bytes: usize) -> Option<usize> {
        (bytes > self.page_size() / 8).then(|| bytes.next_multiple_of(self.page_size() >> GRANULE_SHIFT))
    }

    /// That of the page which holds the object at this address.
    #[inline(always)]
    pub fn entry(&self, address: Address) -> &Entry {
        let (offset, small) = (address - self.base, self.zone_sizes[0]);
        let index = match offset.checked_sub(small) {
            None => offset >> self.page_shift,
            Some(beyond) => (small >> self.page_shift) + (beyond >> (self.page_shift - GRANULE_SHIFT)),
        };
        // SAFETY: callers pass addresses in the zones, which the table covers; and zeros are an entry.
        unsafe { &*self.entries.start().as_ptr::<Entry>().add(index) }
    }

    #[inline]
    pub fn is_new(&self, address: Address) -> bool {
        self.entry(address).born.load(Relaxed) == self.epoch.load(Relaxed)
    }

    /// Any address will do.
    pub fn is_in_use(&self, address: Address) -> bool {
        (self.base..self.base + self.zone_sizes[0] + self.zone_sizes[1]).contains(&address)
            && self.entry(address).born.load(Relaxed) != 0
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }

    pub fn allocated(&self) -> usize {
        self.allocated.load(Relaxed)
    }

    /// What relocation borrows beyond the limit does not show.
    pub fn usage(&self) -> SpaceUsage {
        let (min, max, used) = (self.min_size, self.max_size, self.used().min(self.max_size));
        let capacity = self.committed.load(Relaxed).clamp(min.max(used), max);
        SpaceUsage { bottom: self.base, used, capacity, min, max, reserved: max }
    }

    /// Also tells whether the page is zero. It does not look at the limit.
    fn take(&self, inner: &mut Inner, size: usize, is_large: bool) -> Option<(Address, bool)> {
        let cached = inner.zones[usize::from(is_large)].take_cached(size);
        let start = cached.or_else(|| {
            while let excess @ 1.. = (self.committed.load(Relaxed) + size).saturating_sub(self.max_size)
                && self.uncommit(inner, excess).is_some()
            {}
            let start = inner.zones[usize::from(is_large)].take_vacant(size).or_else(|| {
                // Cached ranges may be all that separates the vacant ones.
                while self.uncommit(inner, self.max_size).is_some() {}
                inner.zones[usize::from(is_large)].take_vacant(size)
            });
            start.inspect(|_| add(&self.committed, size))
        })?;
        add(&self.used, size);
        inner.extremes[1] = inner.extremes[1].max(self.used());
        inner.least_idle = inner.least_idle.min(self.committed.load(Relaxed) - self.used());
        inner.newer.push(Page { start, size });
        self.entry(start).born.store(self.epoch.load(Relaxed), Relaxed);
        Some((start, cached.is_none()))
    }

    fn uncommit(&self, inner: &mut Inner, bytes: usize) -> Option<Range<Address>> {
        let range = inner.zones.iter_mut().find_map(|zone| zone.uncommit(bytes))?;
        self.committed.fetch_sub(range.end - range.start, Relaxed);
        Some(range)
    }

    /// A page for the program, within the limit and the claims of the threads that have waited longer than `waiter`.
    fn grant(&self, inner: &mut Inner, size: usize, is_large: bool, waiter: Option<u64>) -> Option<(Address, bool)> {
        let fits = self.used() + inner.waiters.claimed_before(waiter) + size <= self.max_size;
        fits.then(|| self.take(inner, size, is_large))?.inspect(|_| add(&self.taken, size))
    }

    pub fn allocate_buffer(&self, needed: usize, wanted: usize) -> Option<(Address, usize)> {
        let limit = self.page_size() / 8;
        (needed <= limit).then(|| self.allocate_small(needed, wanted.clamp(needed, limit)))?
    }

    fn allocate_small(&self, needed: usize, wanted: usize) -> Option<(Address, usize)> {
        let mut inner = self.inner.lock();
        if inner.allocating.room() < needed {
            let (top, is_zero) = self.grant(&mut inner, self.page_size(), false, None)?;
            inner.allocating = Bump { top, end: top + self.page_size(), is_zero };
        }
        let bytes = wanted.min(inner.allocating.room());
        let (start, is_zero) = (inner.allocating.take(bytes), inner.allocating.is_zero);
        add(&self.allocated, bytes);
        drop(inner);
        Some((zeroed(start, bytes, is_zero), bytes))
    }

    pub fn allocate_object(&self, bytes: usize, waiter: Option<u64>) -> Option<Address> {
        let Some(size) = self.large_size(bytes) else { return Some(self.allocate_small(bytes, bytes)?.0) };
        let mut inner = self.inner.lock();
        let (start, is_zero) = self.grant(&mut inner, size, true, waiter)?;
        add(&self.allocated, size);
        drop(inner);
        Some(zeroed(start, bytes, is_zero))
    }

    /// A load cannot wait for memory, so copies may take the heap beyond its limit until their old pages are free.
    fn page_for_copies(&self, inner: &mut Inner) -> Bump {
        let (top, is_zero) = self.take(inner, self.page_size(), false).expect("the zone holds a copy of the heap");
        Bump { top, end: top + self.page_size(), is_zero }
    }

    /// Room for a small object that a barrier moves.
    pub fn allocate_copy(&self, bytes: usize) -> Address {
        let inner = &mut *self.inner.lock();
        if inner.copying.room() < bytes {
            inner.copying = self.page_for_copies(inner);
        }
        inner.copying.take(bytes)
    }

    /// Likewise for the collector, which has a page of its own.
    #[inline]
    pub fn allocate_copy_in(&self, target: &mut Bump, bytes: usize) -> Address {
        if target.room() < bytes {
            *target = self.page_for_copies(&mut self.inner.lock());
        }
        target.take(bytes)
    }

    pub fn free(&self, Page { start, size }: Page) {
        let mut inner = self.inner.lock();
        self.entry(start).born.store(0, Relaxed);
        inner.zones[usize::from(self.is_large(start))].give_back(start, size);
        self.used.fetch_sub(size, Relaxed);
        inner.extremes[0] = inner.extremes[0].min(self.used());
    }

    /// From here on, objects go to new pages. Returns those of the epoch that ends. Every buffer is retired.
    pub fn start_epoch(&self) -> Vec<Page> {
        let mut inner = self.inner.lock();
        self.epoch.fetch_add(1, Relaxed);
        (inner.allocating, inner.copying, inner.extremes) = (Bump::default(), Bump::default(), [self.used(); 2]);
        std::mem::take(&mut inner.newer)
    }

    pub fn extremes(&self) -> [usize; 2] {
        self.inner.lock().extremes.map(|used| used.min(self.max_size))
    }

    pub fn with_waiters<R>(&self, work: impl FnOnce(&mut Waiters) -> R) -> R {
        work(&mut self.inner.lock().waiters)
    }

    /// How much memory has not been needed at any time since the last call.
    pub fn take_idle(&self) -> usize {
        let mut inner = self.inner.lock();
        std::mem::replace(&mut inner.least_idle, self.committed.load(Relaxed) - self.used())
    }

    /// Returns up to about `bytes` of free memory to the system, as far as the least size of the heap allows.
    pub fn shrink(&self, bytes: usize) -> Option<Range<Address>> {
        let inner = &mut *self.inner.lock();
        let bytes = bytes.min(self.committed.load(Relaxed).saturating_sub(self.min_size));
        let range = (bytes > 0).then(|| self.uncommit(inner, bytes))??;
        inner.least_idle = inner.least_idle.saturating_sub(range.end - range.start);
        Some(range)
    }

    pub fn outline(&self) -> [usize; 10] {
        const { assert!(offset_of!(Entry, forwarding) == 0) };
        let ([small, large], [used, committed]) =
            (self.zone_sizes, [&self.used, &self.committed].map(AtomicUsize::as_ptr));
        let (base, table, shift) = (self.base.as_usize(), self.entries.start().as_usize(), self.page_shift as usize);
        let (used, committed) = (used.addr(), committed.addr());
        [base, small, large, shift, table, size_of::<Entry>(), used, committed, self.min_size, self.max_size]
    }
}
