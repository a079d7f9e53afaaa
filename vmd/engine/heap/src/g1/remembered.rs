//! How a collection finds the old slots that point into the regions it empties.
//!
//! The post-write barrier dirties the card of each slot that is written. The next pause scans the dirty
//! cards of old regions. A card that points to a young object stays dirty. One that points into a *tracked* region
//! goes into that region's remembered set, and is dirtied again when the region is collected. Humongous arrays are
//! tracked, and so are the old regions that a marking has chosen.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::regions::{Region, RegionRole, Regions};
use crate::access::Width;
use crate::layout::{CARD_SHIFT, CARD_SIZE};
use crate::scan::{self, Slot};
use crate::{Address, ObjRef, ShapeKind};

/// What a reference into a region means to a collection.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Interest(pub u8);

impl Interest {
    pub const NONE: Interest = Interest(0);
    pub const TRACKED: Interest = Interest(1);
    /// A humongous array, which this pause frees unless it meets a reference to it.
    pub const PRESUMED_DEAD: Interest = Interest(2);
    pub const YOUNG: Interest = Interest(3);
    /// From here on, the region is being evacuated.
    pub const CONDEMNED_EDEN: Interest = Interest(4);
    pub const CONDEMNED_SURVIVOR: Interest = Interest(5);
    pub const CONDEMNED_OLD: Interest = Interest(6);

    #[inline(always)]
    pub fn is_condemned(self) -> bool {
        self >= Interest::CONDEMNED_EDEN
    }

    /// Whether the region is old and stays where it is.
    #[inline(always)]
    pub fn is_settled(self) -> bool {
        self < Interest::YOUNG
    }
}

/// A set may have one entry for this many bytes of its region, before its entries are made coarser.
const BYTES_PER_ENTRY: usize = 64;

/// Stretches of the heap that may point into one region. An entry is a card at first, and covers twice as much each
/// time the set outgrows its limit.
#[derive(Default)]
pub(super) struct RememberedSet {
    /// Offsets into the heap, divided by the size of a stretch.
    entries: Vec<u32>,
    /// This many entries at the start are in order, without repeats.
    sorted: usize,
    coarsenings: u32,
}

impl RememberedSet {
    fn shift(&self, regions: &Regions) -> u32 {
        let heap_bits = (regions.all.len() * regions.size()).ilog2() + 1;
        CARD_SHIFT.max(heap_bits.saturating_sub(u32::BITS)) + self.coarsenings
    }

    fn entry(&self, regions: &Regions, slot: Address) -> u32 {
        ((slot - regions.grid.start) >> self.shift(regions)) as u32
    }

    fn add(&mut self, regions: &Regions, slot: Address) {
        if self.entries.last() != Some(&self.entry(regions, slot)) {
            if self.entries.len() == self.entries.capacity() {
                self.tidy(regions);
                self.entries.reserve(self.entries.len());
            }
            self.entries.push(self.entry(regions, slot));
        }
    }

    fn tidy(&mut self, regions: &Regions) {
        if self.sorted == self.entries.len() {
            return;
        }
        self.entries.sort_unstable();
        self.entries.dedup();
        while self.entries.len() > regions.size() / BYTES_PER_ENTRY && self.shift(regions) < regions.grid.shift {
            self.coarsenings += 1;
            self.entries.iter_mut().for_each(|entry| *entry /= 2);
            self.entries.dedup();
        }
        self.sorted = self.entries.len();
    }

    /// How many bytes a collection of the region has to scan, at most.
    pub fn covered_bytes(&self, regions: &Regions) -> usize {
        self.entries.len() << self.shift(regions)
    }

    /// The same, exactly, at the price of sorting the set.
    pub fn distinct_bytes(&mut self, regions: &Regions) -> usize {
        self.tidy(regions);
        self.covered_bytes(regions)
    }
}

impl Regions {
    #[inline(always)]
    pub fn interest(&self, address: Address) -> Interest {
        Interest(self.interests[self.grid.index(address)].load(Relaxed))
    }

    pub fn set_interest(&self, region: &Region, interest: Interest) {
        self.interests[region.index].store(interest.0, Relaxed);
    }

    pub fn untrack(&self, region: &Region) {
        self.set_interest(region, Interest::NONE);
        *region.remembered.lock() = RememberedSet::default();
    }

    /// Records what a later collection needs to know about a slot in an old region.
    #[inline(always)]
    pub fn remember(&self, slot: Slot, target: ObjRef) {
        match self.interest(target.address()) {
            Interest::YOUNG => self.cards.dirty(slot.address()),
            Interest::TRACKED => self.add_to_set(slot, target),
            _ => {}
        }
    }

    #[inline(never)]
    pub fn add_to_set(&self, slot: Slot, target: ObjRef) {
        let region = self.at(target.address());
        if region.index != self.grid.index(slot.address()) {
            region.remembered.lock().add(self, slot.address());
        }
    }

    /// Empties the region's remembered set into the card table.
    pub fn merge_remembered(&self, region: &Region) {
        let set = std::mem::take(&mut *region.remembered.lock());
        let shift = set.shift(self);
        for &entry in &set.entries {
            let start = self.grid.start + ((entry as usize) << shift);
            (0..1 << shift).step_by(CARD_SIZE).for_each(|offset| self.cards.dirty(start + offset));
        }
    }

    /// The used parts of the old regions that stay where they are and can hold references.
    pub fn settled_ranges(&self) -> Vec<Range<Address>> {
        let may_point = |region: &&Region| match region.humongous_object() {
            Some(object) => object.shape().kind() != ShapeKind::PrimitiveArray,
            None => region.role() == RegionRole::Old && self.interest(region.bottom()).is_settled(),
        };
        self.all.iter().filter(may_point).map(|region| region.space.used_range()).collect()
    }

    /// Visits the slots within `range`, except those of objects that the last marking found dead. The range starts on
    /// a card, and is a used part of one old or humongous region.
    #[inline(always)]
    pub fn for_each_slot_in<W: Width>(&self, range: &Range<Address>, mut visit: impl FnMut(Slot)) {
        let region = self.at(range.start);
        let unscrubbed = region.unscrubbed();
        let is_dead = |at: Address| at < unscrubbed && !self.marks.get(at);
        let mut at = match region.humongous_object() {
            Some(object) => object.address(),
            None if is_dead(range.start) => range.start,
            None => self.starts.object_covering(range.start),
        };
        while at < range.end {
            if at >= region.bottom() && is_dead(at) {
                at = self.marks.find(true, at, unscrubbed.min(range.end));
                continue;
            }
            // SAFETY: an object starts where the table says, where another ends, and where a dead stretch ends.
            let object = unsafe { ObjRef::from_address(at) };
            scan::for_each_slot_within::<W>(object, range, &mut visit);
            at += object.size();
        }
    }

    pub fn audit_object(&self, object: ObjRef) -> Result<(), String> {
        if self.at(object.address()).role() == RegionRole::Old { self.starts.audit(object) } else { Ok(()) }
    }

    pub fn audit_reference(&self, slot: Address, target: ObjRef) -> Result<(), String> {
        let (holder, region) = (self.at(slot), self.at(target.address()));
        if holder.is_young() || holder.index == region.index || self.cards.is_dirty(slot) {
            return Ok(());
        } else if region.is_young() {
            return Err(format!("which is young, but the card of the old slot {slot:?} is clean"));
        }
        let is_complete = region.role() == RegionRole::Humongous || !self.is_rebuilding.load(Relaxed);
        if is_complete && self.interest(target.address()) == Interest::TRACKED {
            let mut set = region.remembered.lock();
            set.tidy(self);
            if set.entries.binary_search(&set.entry(self, slot)).is_err() {
                return Err(format!("whose region is tracked, but does not remember the slot {slot:?}"));
            }
        }
        Ok(())
    }
}
