//! Copies the living objects out of the condemned regions, on several threads.
//!
//! The leader traces the roots while the others claim old regions and scan their dirty cards. Copying, racing to
//! forward and stealing are as in the [parallel young collection](crate::parallel::scavenge). An object for which there
//! is no room is forwarded to itself, and its region is [kept](super::failure).

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::regions::{Grid, Region, RegionRole, Regions};
use super::remembered::Interest;
use crate::access::Width;
use crate::collector::Roots;
use crate::forwarding::{self, AGE_SHIFT, forwarded, mark_of};
use crate::gang::{Gang, Tasks};
use crate::lab::{self, ChunkSource, Lab};
use crate::layout::MAX_AGE;
use crate::parallel::scavenge::Edge;
use crate::references::{self, Discovery, Tracer};
use crate::scan::{self, PrefetchQueue, Slot, Slots};
use crate::stealing::{Queues, Work};
use crate::{Address, AgeTable, CollectionKind, ObjRef, ShapeKind};

/// The regions of one role that objects are copied into.
pub(super) struct Destination<'a> {
    regions: &'a Regions,
    role: RegionRole,
    /// The region being filled, and how many more may be taken.
    state: Mutex<(Option<&'a Region>, usize)>,
}

impl<'a> Destination<'a> {
    pub fn new(regions: &'a Regions, role: RegionRole, first: Option<&'a Region>, limit: usize) -> Destination<'a> {
        Destination { regions, role, state: Mutex::new((first, limit)) }
    }

    pub fn last_region(self) -> Option<&'a Region> {
        self.state.into_inner().0
    }
}

impl ChunkSource for Destination<'_> {
    fn take(&self, needed: usize, wanted: usize, chunks: &mut Vec<Range<Address>>) {
        let (current, allowance) = &mut *self.state.lock();
        chunks.extend(current.and_then(|region| region.space.claim(needed, wanted)).or_else(|| {
            *allowance = allowance.checked_sub(1)?;
            current.insert(self.regions.take(self.role)?).space.claim(needed, wanted)
        }));
    }

    unsafe fn give_back(&self, unused: Range<Address>) {
        // SAFETY: the caller's contract.
        unsafe {
            match self.role {
                _ if self.regions.at(unused.start).space.unclaim(&unused) => {}
                RegionRole::Old => self.regions.fill_old(&unused),
                _ => lab::fill(&unused),
            }
        }
    }
}

/// What an evacuation, or one worker's share of it, has to show.
#[derive(Default)]
pub(super) struct Tally {
    pub ages: AgeTable,
    /// The bytes found alive in eden, survivor and old regions.
    pub alive: [usize; 3],
    pub promoted_bytes: usize,
    /// The bytes that dirty cards covered.
    pub scanned_bytes: usize,
    /// The regions in which objects had to stay, with repeats.
    pub failed_regions: Vec<usize>,
    /// The lock words, where not zero, of those objects.
    pub displaced_locks: Vec<(ObjRef, u32)>,
    pub workers: usize,
    pub enqueued_references: [usize; 4],
}

impl Tally {
    fn add(&mut self, other: Tally) {
        self.ages.iter_mut().zip(other.ages).for_each(|(all, more)| *all += more);
        self.alive.iter_mut().zip(other.alive).for_each(|(all, more)| *all += more);
        self.promoted_bytes += other.promoted_bytes;
        self.scanned_bytes += other.scanned_bytes;
        self.failed_regions.extend(other.failed_regions);
        self.displaced_locks.extend(other.displaced_locks);
        self.workers += 1;
    }
}

struct Evacuator<'a, W> {
    regions: &'a Regions,
    /// Copies from `regions`, which save a load for each reference.
    grid: Grid,
    interests: &'a [AtomicU8],
    /// Drops to zero once the survivor regions are full.
    tenuring_threshold: u32,
    survivor: Lab<'a>,
    old: Lab<'a>,
    work: Work<'a, Edge>,
    discovery: Discovery,
    tally: Tally,
    width: PhantomData<W>,
}

/// Also processes references and weak roots. `settled` are the ranges whose cards are scanned.
pub(super) fn run<W: Width>(
    gang: &Gang,
    Roots { host, pending, discovery }: Roots,
    [survivor, old]: [&Destination; 2],
    tenuring_threshold: u32,
    settled: &[Range<Address>],
) -> Tally {
    let (regions, queues, tasks) = (old.regions, Queues::new(gang.size()), Tasks::new(settled));
    let worker = |work| Evacuator::<W> {
        regions,
        grid: regions.grid,
        interests: &regions.interests,
        tenuring_threshold,
        survivor: Lab::new(survivor, regions.size()),
        old: Lab::new(old, regions.size()),
        work,
        discovery: discovery.fork(),
        tally: Tally::default(),
        width: PhantomData,
    };
    let (mut leader, helpers) = (worker(queues.leader()), Mutex::new((Tally::default(), discovery.fork())));
    let lead = || {
        leader.trace_root(pending);
        host.visit_strong_roots(CollectionKind::Young, &mut |root| leader.trace_root(root));
        leader.work_to_the_end(&tasks);
    };
    gang.run(lead, &|index| {
        if let Some(mut helper) = queues.join(index).map(worker) {
            helper.work_to_the_end(&tasks);
            let (tally, discovery) = &mut *helpers.lock();
            discovery.merge(std::mem::take(&mut helper.discovery));
            tally.add(helper.finish());
        }
    });

    let (mut tally, found) = helpers.into_inner();
    leader.discovery.merge(found);
    tally.enqueued_references = references::process(&mut leader, pending);
    host.visit_weak_roots(CollectionKind::Young, &mut |root| {
        let object = root.filter(|object| regions.interest(object.address()) != Interest::PRESUMED_DEAD);
        *root = object.and_then(|object| leader.survivor(object));
    });
    tally.add(leader.finish());
    tally
}

impl<W: Width> Evacuator<'_, W> {
    #[inline(always)]
    fn interest(&self, address: Address) -> Interest {
        Interest(self.interests[self.grid.index(address)].load(Relaxed))
    }

    fn trace_root(&mut self, root: &mut Option<ObjRef>) {
        let Some(object) = *root else { return };
        match self.interest(object.address()) {
            Interest::PRESUMED_DEAD => self.reprieve(object),
            interest if interest.is_condemned() => {
                *root = Some(self.evacuate(object));
                self.work.share();
            }
            _ => {}
        }
    }

    fn work_to_the_end(&mut self, tasks: &Tasks<Range<Address>>) {
        let regions = self.regions;
        self.drain();
        while let Some(range) = tasks.claim() {
            let mut at = range.start;
            while let Some(dirty) = regions.cards.take_dirty_run(at..range.end) {
                regions.for_each_slot_in::<W>(&dirty, |slot| self.push(slot));
                self.tally.scanned_bytes += dirty.end - dirty.start;
                self.drain();
                at = dirty.end;
            }
        }
        while self.work.steal() {
            self.drain();
        }
    }

    fn finish(self) -> Tally {
        self.survivor.finish();
        self.old.finish();
        self.tally
    }

    fn reprieve(&self, humongous: ObjRef) {
        self.regions.set_interest(self.regions.at(humongous.address()), Interest::TRACKED);
    }

    #[inline(always)]
    fn push(&mut self, slot: Slot) {
        let Some(object) = slot.get::<W>() else { return };
        let interest = self.interest(object.address());
        if interest.is_condemned() {
            self.work.stack.push((slot, object));
        } else if interest != Interest::NONE {
            self.note_staying(slot, object);
        }
    }

    /// For a reference to an object that this collection does not move.
    #[inline(never)]
    fn note_staying(&self, slot: Slot, object: ObjRef) {
        if self.interest(object.address()) == Interest::PRESUMED_DEAD {
            self.reprieve(object);
        }
        if self.interest(slot.address()).is_settled() {
            self.regions.remember(slot, object);
        }
    }

    fn drain(&mut self) {
        let mut queue = PrefetchQueue::new();
        loop {
            self.work.share();
            if let Some((slot, object)) = queue.next(&mut self.work.stack, |(_, object)| object.address()) {
                let copy = self.evacuate(object);
                slot.set::<W>(Some(copy));
                // No region that is copied into is tracked.
                if self.interest(slot.address()).is_settled() && self.interest(copy.address()) == Interest::YOUNG {
                    self.regions.cards.dirty(slot.address());
                }
            } else if let Some(elements) = self.work.arrays.pop() {
                self.scan_elements(elements);
            } else if !self.work.take_back() {
                return;
            }
        }
    }

    #[inline(always)]
    fn evacuate(&mut self, object: ObjRef) -> ObjRef {
        let mark = mark_of(object);
        if let Some(copy) = forwarded(object, mark) {
            return copy;
        }
        let (shape, size, age) = (object.shape(), object.size(), (mark >> AGE_SHIFT) as u32 & MAX_AGE);
        let origin = self.interest(object.address());
        let mut in_survivor = None;
        if age < self.tenuring_threshold && origin != Interest::CONDEMNED_OLD {
            in_survivor = self.survivor.allocate(size);
            if in_survivor.is_none() {
                self.tenuring_threshold = 0;
            }
        }
        let Some(target) = in_survivor.or_else(|| self.old.allocate(size)) else {
            return self.leave_in_place(object, mark);
        };
        let older = u32::from(in_survivor.is_some() && age < MAX_AGE);
        // SAFETY: `target` is free memory of the object's size.
        let copy = match unsafe { forwarding::race_to_copy(object, mark, target, size, older) } {
            Ok(copy) => copy,
            Err(winner) => {
                if in_survivor.is_some() { &mut self.survivor } else { &mut self.old }.undo(target);
                return winner;
            }
        };
        self.count_alive(origin, size);
        if in_survivor.is_some() {
            self.tally.ages[((age + older) & MAX_AGE) as usize] += size;
        } else {
            self.tally.promoted_bytes += if origin == Interest::CONDEMNED_OLD { 0 } else { size };
            self.regions.starts.record(target, size);
        }
        match shape.kind() {
            ShapeKind::Instance => scan::for_each_field(copy, shape, |slot| self.push(slot)),
            ShapeKind::PrimitiveArray => {}
            _ => self.scan(copy),
        }
        copy
    }

    #[inline(always)]
    fn count_alive(&mut self, origin: Interest, bytes: usize) {
        self.tally.alive[usize::from(origin.0 - Interest::CONDEMNED_EDEN.0)] += bytes;
    }

    #[inline(never)]
    fn scan(&mut self, object: ObjRef) {
        let regions = self.regions;
        let is_reached =
            |it: ObjRef| !regions.interest(it.address()).is_condemned() || forwarded(it, mark_of(it)).is_some();
        let referent = match object.shape().kind() {
            ShapeKind::ObjectArray => return self.scan_elements(Slots::of_array::<W>(object)),
            ShapeKind::Reference(kind) => self.discovery.discover::<W>(object, kind, is_reached),
            _ => None,
        };
        scan::for_each_slot::<W>(object, |slot| {
            if Some(slot) != referent {
                self.push(slot);
            }
        });
    }

    #[inline(always)]
    fn scan_elements(&mut self, elements: Slots) {
        elements.first_chunk::<W>(&mut self.work.arrays).for_each::<W>(|slot| self.push(slot));
    }

    #[cold]
    fn leave_in_place(&mut self, object: ObjRef, mark: u64) -> ObjRef {
        if let Err(winner) = forwarding::race_to_stay(object, mark) {
            return winner;
        }
        self.count_alive(self.interest(object.address()), object.size());
        let region = self.grid.index(object.address());
        if self.tally.failed_regions.last() != Some(&region) {
            self.tally.failed_regions.push(region);
        }
        if mark as u32 != 0 {
            self.tally.displaced_locks.push((object, mark as u32));
        }
        self.scan(object);
        object
    }
}

impl<W: Width> Tracer for Evacuator<'_, W> {
    type Width = W;

    fn survivor(&self, object: ObjRef) -> Option<ObjRef> {
        if self.interest(object.address()).is_condemned() { forwarded(object, mark_of(object)) } else { Some(object) }
    }

    fn keep_alive(&mut self, slot: Slot) {
        self.push(slot);
        self.drain();
    }

    fn store(&mut self, slot: Slot, value: Option<ObjRef>) {
        slot.set::<W>(value);
        value.inspect(|&object| self.note_staying(slot, object));
    }

    fn discovery(&mut self) -> &mut Discovery {
        &mut self.discovery
    }
}
