//! The heap as equal regions, each of which has one role at a time.
//!
//! ```text
//! | old | eden | old | humongous . . . | survivor | free | eden | free | never touched ...
//! ```
//!
//! The lowest free region is always taken first, which reuses warm memory and leaves long free runs at the top. The
//! capacity is only a count: the free regions beyond it, from the highest down, have no memory behind them.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use parking_lot::Mutex;

use super::barrier::Overwritten;
use super::remembered::{Interest, RememberedSet};
use crate::bitmap::Bitmap;
use crate::cards::{CardTable, ObjectStarts};
use crate::space::Space;
use crate::{Address, HeapError, HeapSettings, ObjRef, lab, memory};

/// A reader outside the process knows the roles by these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegionRole {
    Free,
    Eden,
    Survivor,
    Old,
    /// All or part of one object that is larger than half a region. It counts as old.
    Humongous,
}

use RegionRole::*;

impl RegionRole {
    const ALL: [RegionRole; 5] = [Free, Eden, Survivor, Old, Humongous];

    pub fn name(self) -> &'static str {
        ["free", "eden", "survivor", "old", "humongous"][self as usize]
    }
}

/// A region that counts towards the heap's capacity.
#[derive(Clone, Copy, Debug)]
pub struct RegionUsage {
    pub index: usize,
    pub role: RegionRole,
    pub used: usize,
}

/// Pauses write these fields, except that the program takes free regions under the lock of [`Regions`]. Stopping the
/// world publishes them, so they are relaxed.
pub(super) struct Region {
    pub index: usize,
    pub space: Space,
    role: AtomicU8,
    /// In a humongous region, where its object starts.
    head: AtomicUsize,
    /// Below this, unmarked words are dead objects, whose classes and targets may be gone.
    unscrubbed: AtomicUsize,
    pub remembered: Mutex<RememberedSet>,
}

impl Region {
    pub fn role(&self) -> RegionRole {
        RegionRole::ALL[usize::from(self.role.load(Relaxed))]
    }

    pub fn bottom(&self) -> Address {
        self.space.bottom()
    }

    pub fn is_young(&self) -> bool {
        matches!(self.role(), Eden | Survivor)
    }

    /// The object that lies in a humongous region. The thread that allocated it has reached a safepoint since.
    pub fn humongous_object(&self) -> Option<ObjRef> {
        // SAFETY: the field is set with the role, and the object has its header by now.
        (self.role() == Humongous).then(|| unsafe { ObjRef::from_address(Address::new(self.head.load(Relaxed))) })
    }

    /// The same, only in the object's first region.
    pub fn humongous_start(&self) -> Option<ObjRef> {
        self.humongous_object().filter(|object| object.address() == self.bottom())
    }

    #[inline]
    pub fn unscrubbed(&self) -> Address {
        Address::new(self.unscrubbed.load(Relaxed))
    }

    pub fn set_unscrubbed(&self, limit: Address) {
        self.unscrubbed.store(limit.as_usize(), Relaxed);
    }
}

/// Turns addresses into the indexes of their regions.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub start: Address,
    pub shift: u32,
}

impl Grid {
    #[inline(always)]
    pub fn index(self, address: Address) -> usize {
        (address - self.start) >> self.shift
    }
}

const NO_REGION: usize = usize::MAX;

pub(super) struct Regions {
    pub grid: Grid,
    pub all: Box<[Region]>,
    /// These two are read for every reference that is traced, and so lie apart from the rest of a region's record.
    pub interests: Box<[AtomicU8]>,
    /// Each region's top when the current marking began. Objects above it count as alive.
    mark_limits: Box<[AtomicUsize]>,
    pub cards: CardTable,
    pub starts: ObjectStarts,
    pub marks: Bitmap,
    pub overwritten: Overwritten,
    /// Set from the remark to the cleanup, while the remembered sets of old regions are incomplete.
    pub is_rebuilding: AtomicBool,
    /// No region below this one is free. Held to take a region.
    lowest_free: Mutex<usize>,
    /// How many regions have each role.
    counts: [AtomicUsize; 5],
    capacity: AtomicUsize,
    pre_touches: bool,
    /// The region that the program allocates in. Released by the thread that takes it.
    eden: AtomicUsize,
    /// How many eden regions there may be before a collection.
    pub eden_target: AtomicUsize,
}

impl Regions {
    pub fn new(memory: Address, settings: &HeapSettings) -> Result<Regions, HeapError> {
        let (size, bytes) = (settings.g1.region_size, settings.max_size);
        let start = Address::new(memory.as_usize().next_multiple_of(size));
        let bottoms = || (0..bytes / size).map(|index| (index, start + index * size));
        let region = |(index, bottom): (usize, Address)| Region {
            index,
            space: Space::new(bottom, size, size),
            role: AtomicU8::new(Free as u8),
            head: AtomicUsize::new(0),
            unscrubbed: AtomicUsize::new(bottom.as_usize()),
            remembered: Mutex::default(),
        };
        if settings.use_transparent_huge_pages {
            Space::new(start, bytes, bytes).prefer_huge_pages(memory::WITHOUT_HUGE_PAGES);
        }
        if settings.always_pre_touch {
            memory::pre_touch(start, settings.initial_size);
        }
        Ok(Regions {
            grid: Grid { start, shift: size.ilog2() },
            all: bottoms().map(region).collect(),
            interests: bottoms().map(|_| AtomicU8::new(Interest::NONE.0)).collect(),
            mark_limits: bottoms().map(|(_, bottom)| AtomicUsize::new(bottom.as_usize())).collect(),
            cards: CardTable::new(start, bytes)?,
            starts: ObjectStarts::new(start, bytes)?,
            marks: Bitmap::new(start, bytes)?,
            overwritten: Overwritten::default(),
            is_rebuilding: AtomicBool::new(false),
            lowest_free: Mutex::new(0),
            counts: [bytes / size, 0, 0, 0, 0].map(AtomicUsize::new),
            capacity: AtomicUsize::new(settings.initial_size / size),
            pre_touches: settings.always_pre_touch,
            eden: AtomicUsize::new(NO_REGION),
            eden_target: AtomicUsize::new(1),
        })
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        1 << self.grid.shift
    }

    #[inline(always)]
    pub fn is_humongous(&self, bytes: usize) -> bool {
        bytes > self.size() / 2
    }

    #[inline(always)]
    pub fn at(&self, address: Address) -> &Region {
        &self.all[self.grid.index(address)]
    }

    pub fn with_role(&self, role: RegionRole) -> impl Iterator<Item = &Region> {
        self.all.iter().filter(move |region| region.role() == role).take(self.count(role))
    }

    pub fn count(&self, role: RegionRole) -> usize {
        self.counts[role as usize].load(Relaxed)
    }

    pub fn in_use(&self) -> usize {
        self.all.len() - self.count(Free)
    }

    pub fn capacity(&self) -> usize {
        self.capacity.load(Relaxed)
    }

    #[inline(always)]
    pub fn mark_limit(&self, index: usize) -> Address {
        Address::new(self.mark_limits[index].load(Relaxed))
    }

    pub fn set_mark_limit(&self, region: &Region, limit: Address) {
        self.mark_limits[region.index].store(limit.as_usize(), Relaxed);
    }

    /// Whether the object is older than the current marking, which has not reached it yet.
    #[inline(always)]
    pub fn is_unmarked(&self, object: ObjRef) -> bool {
        let address = object.address();
        address < self.mark_limit(self.grid.index(address)) && !self.marks.is_claimed(address)
    }

    /// Gives a region another role, and forgets what was recorded about it.
    pub fn assign(&self, region: &Region, role: RegionRole) {
        self.counts[usize::from(region.role.swap(role as u8, Relaxed))].fetch_sub(1, Relaxed);
        self.counts[role as usize].fetch_add(1, Relaxed);
        self.capacity.fetch_max(self.in_use(), Relaxed);
        self.set_mark_limit(region, region.bottom());
        region.set_unscrubbed(region.bottom());
        self.untrack(region);
        match role {
            Eden | Survivor => self.set_interest(region, Interest::YOUNG),
            // Nobody cleans the cards of young regions.
            Old | Humongous => self.cards.clean(region.bottom()..region.space.end()),
            Free => {}
        }
    }

    /// The world is stopped.
    pub fn free(&self, region: &Region) {
        self.assign(region, Free);
        region.space.set_top(region.bottom());
        let mut lowest = self.lowest_free.lock();
        *lowest = region.index.min(*lowest);
    }

    /// The regions of a humongous object of `bytes` at `start`, each with its share.
    pub fn span(&self, start: Address, bytes: usize) -> impl Iterator<Item = (&Region, usize)> {
        let size = self.size();
        (0..bytes).step_by(size).map(move |offset| (self.at(start + offset), size.min(bytes - offset)))
    }

    pub fn free_humongous(&self, object: ObjRef) {
        self.span(object.address(), object.size()).for_each(|(region, _)| self.free(region));
    }

    pub fn assign_humongous(&self, start: Address, bytes: usize) {
        for (region, _) in self.span(start, bytes) {
            region.head.store(start.as_usize(), Relaxed);
            self.assign(region, Humongous);
        }
    }

    fn take_lowest(&self, lowest: &mut usize, role: RegionRole) -> Option<&Region> {
        let region = self.all[*lowest..].iter().find(|region| region.role() == Free);
        *lowest = region.map_or(self.all.len(), |region| region.index + 1);
        region.inspect(|region| self.assign(region, role))
    }

    /// Grows the heap if it must.
    pub fn take(&self, role: RegionRole) -> Option<&Region> {
        self.take_lowest(&mut self.lowest_free.lock(), role)
    }

    /// Like [`Space::allocate`], with a new region when the current one is full and eden may grow.
    pub fn allocate_young(&self, needed: usize, wanted: usize) -> Option<(Address, usize)> {
        loop {
            let current = self.eden.load(Acquire);
            if let Some(memory) = self.all.get(current).and_then(|region| region.space.allocate(needed, wanted)) {
                return Some(memory);
            }
            let mut lowest = self.lowest_free.lock();
            if self.eden.load(Relaxed) == current {
                if self.count(Eden) >= self.eden_target.load(Relaxed) {
                    return None;
                }
                self.eden.store(self.take_lowest(&mut lowest, Eden)?.index, Release);
            }
        }
    }

    /// Takes the first run of free regions that is long enough.
    pub fn allocate_humongous(&self, bytes: usize) -> Option<Address> {
        let (lowest, wanted, mut run) = (self.lowest_free.lock(), bytes.div_ceil(self.size()), 0);
        let last = self.all[*lowest..].iter().find(|region| {
            run = if region.role() == Free { run + 1 } else { 0 };
            run == wanted
        })?;
        let first = &self.all[last.index + 1 - wanted];
        self.assign_humongous(first.bottom(), bytes);
        self.set_interest(first, Interest::TRACKED);
        drop(lowest);
        for (region, share) in self.span(first.bottom(), bytes) {
            region.space.allocate(share, share).expect("the region was free");
        }
        Some(first.bottom())
    }

    /// Before a collection that empties eden.
    pub fn retire_eden(&self) {
        self.eden.store(NO_REGION, Relaxed);
    }

    pub fn eden_used(&self) -> usize {
        let unused = self.all.get(self.eden.load(Relaxed)).map_or(0, |region| self.size() - region.space.used());
        (self.count(Eden) * self.size()).saturating_sub(unused)
    }

    /// Makes a part of an old region a filler.
    ///
    /// # Safety
    /// As for [`lab::fill`].
    pub unsafe fn fill_old(&self, range: &Range<Address>) {
        // SAFETY: the caller's contract.
        unsafe { lab::fill(range) };
        self.starts.record(range.start, range.end - range.start);
    }

    pub fn grow_to(&self, regions: usize) {
        let regions = regions.min(self.all.len());
        let before = self.capacity.fetch_max(regions, Relaxed);
        if self.pre_touches && before < regions {
            // The lowest free regions are the ones that count as committed, since they are taken first.
            let added = self.with_role(Free).skip(before.saturating_sub(self.in_use())).take(regions - before);
            added.for_each(|region| _ = memory::pre_touch(region.bottom(), self.size()));
        }
    }

    /// Gives the memory of the free regions beyond the new capacity back to the system.
    ///
    /// # Safety
    /// The world is stopped.
    pub unsafe fn shrink_to(&self, regions: usize) {
        let capacity = regions.min(self.capacity()).max(self.in_use());
        self.capacity.store(capacity, Relaxed);
        let mut spare: Vec<_> = self.with_role(Free).skip(capacity - self.in_use()).collect();
        spare.retain(|region| region.space.forget_contents());
        // Whole runs at once, which keeps huge pages whole.
        for run in spare.chunk_by(|lower, upper| lower.index + 1 == upper.index) {
            // SAFETY: the regions are free, and nobody takes one while the world is stopped.
            unsafe { memory::release(run[0].bottom(), run.len() * self.size()) };
        }
    }

    pub fn map(&self) -> Vec<RegionUsage> {
        let _nobody_takes_a_region = self.lowest_free.lock();
        let mut spare = self.capacity().saturating_sub(self.in_use());
        let usage =
            |region: &Region| RegionUsage { index: region.index, role: region.role(), used: region.space.used() };
        let is_committed =
            |region: &RegionUsage| region.role != Free || spare.checked_sub(1).inspect(|&rest| spare = rest).is_some();
        self.all.iter().map(usage).filter(is_committed).collect()
    }

    pub fn outline(&self) -> crate::Outline {
        let first = &self.all[0];
        let record = std::ptr::from_ref(first).addr();
        let words = [
            self.grid.start.as_usize(),
            self.size(),
            self.all.len(),
            record,
            size_of::<Region>(),
            std::mem::offset_of!(Region, role),
            first.space.outline()[1] - record,
            std::mem::offset_of!(Region, unscrubbed),
            self.capacity.as_ptr().addr(),
        ];
        crate::Outline {
            regions: Some(words),
            marks: self.marks.word_of(self.grid.start).as_usize(),
            ..Default::default()
        }
    }

    /// The ranges in which objects and fillers lie end to end. Dead objects that await scrubbing are left out.
    pub fn used_ranges(&self) -> Vec<Range<Address>> {
        let mut ranges = Vec::new();
        for region in &self.all {
            match region.role() {
                Free => {}
                Humongous => {
                    ranges.extend(region.humongous_start().map(|object| object.address()..object.field(object.size())))
                }
                Eden | Survivor | Old => {
                    ranges.extend(self.marks.runs(true, region.bottom()..region.unscrubbed()));
                    ranges.push(region.unscrubbed()..region.space.top());
                }
            }
        }
        ranges
    }
}
