//! Concurrent marking of the snapshot: all that was reachable when the cycle began.
//!
//! Only old objects from before the cycle are marked; whatever is young or newer counts as alive. The snapshot's
//! roots are the runtime's, and the survivor regions of the pause that took it.

use std::marker::PhantomData;
use std::ops::Range;

use parking_lot::Mutex;

use super::regions::Regions;
use crate::access::Width;
use crate::gang::Gang;
use crate::layout::MIN_OBJECT_SIZE;
use crate::references::{self, Discovery, Tracer};
use crate::scan::{self, PrefetchQueue, Slot, Slots};
use crate::{Address, CollectionKind, Host, ObjRef, ShapeKind};

/// How many objects each thread marks in one step, and how much of the root regions one step scans.
const MARK_STEP: usize = 8192;
const ROOT_REGION_STEP: usize = 256 << 10;

/// One thread's share of a marking.
struct Worklist {
    /// Objects that have been reached, and may not be marked yet.
    stack: Vec<ObjRef>,
    /// Parts of long arrays that are yet to be scanned.
    arrays: Vec<Slots>,
    discovery: Discovery,
    /// For each region.
    marked_bytes: Vec<usize>,
}

/// What a marking carries from one step to the next. Old objects stay where they are meanwhile.
pub(super) struct Marking {
    worklists: Vec<Mutex<Worklist>>,
    /// What is left to scan of the survivor regions. That has to be done before they are evacuated.
    root_regions: Vec<Range<Address>>,
}

impl Marking {
    pub fn new(regions: &Regions, threads: usize, discovery: &Discovery, root_regions: Vec<Range<Address>>) -> Marking {
        let worklist = |_| {
            let (discovery, marked_bytes) = (discovery.fork(), vec![0; regions.all.len()]);
            Mutex::new(Worklist { stack: Vec::new(), arrays: Vec::new(), discovery, marked_bytes })
        };
        Marking { worklists: (0..threads).map(worklist).collect(), root_regions }
    }

    fn leader<'a, W>(&'a mut self, regions: &'a Regions) -> Marker<'a, W> {
        Marker { regions, work: self.worklists[0].get_mut(), width: PhantomData }
    }

    /// Reaches what the roots point to, and goes no further. The world is stopped.
    pub fn scan_roots<W: Width>(&mut self, regions: &Regions, host: &mut dyn Host, pending: Option<ObjRef>) {
        let mut marker = self.leader::<W>(regions);
        marker.push(pending);
        host.visit_strong_roots(CollectionKind::Full, &mut |root| marker.push(*root));
    }

    /// Reaches the unguarded roots of marked owners, and returns whether any was unmarked. The world is stopped.
    pub fn scan_unguarded_roots<W: Width>(&mut self, regions: &Regions, host: &mut dyn Host) -> bool {
        let (mut marker, mut found) = (self.leader::<W>(regions), false);
        host.visit_unguarded_roots(&mut |owner, object| {
            if regions.is_unmarked(object) && !regions.is_unmarked(owner) {
                marker.push(Some(object));
                found = true;
            }
        });
        found
    }

    /// Takes one step. Returns whether nothing is left to scan.
    pub fn scan_root_regions<W: Width>(&mut self, regions: &Regions) -> bool {
        let Some(range) = self.root_regions.pop() else { return true };
        let (mut marker, mut scanned_to) = (self.leader::<W>(regions), range.start);
        let visit = |object: ObjRef| {
            marker.push_mirror(object);
            scan::for_each_slot::<W>(object, |slot| marker.push(slot.get::<W>()));
            scanned_to = object.field(object.size());
        };
        // SAFETY: an evacuation filled the region, and the range starts with an object.
        unsafe { scan::walk(range.start..range.end.min(range.start + ROOT_REGION_STEP), visit) };
        self.root_regions.extend((scanned_to < range.end).then_some(scanned_to..range.end));
        false
    }

    /// Takes one step on each thread. Returns whether they have done all that there was when it began.
    pub fn trace<W: Width>(&mut self, regions: &Regions, gang: &Gang) -> bool {
        regions.overwritten.drain_into(&mut self.worklists[0].get_mut().stack);
        self.balance();
        gang.for_each(&self.worklists, |work| {
            Marker::<W> { regions, work: &mut work.lock(), width: PhantomData }.trace(MARK_STEP)
        });
        self.worklists.iter_mut().map(Mutex::get_mut).all(|work| work.stack.is_empty() && work.arrays.is_empty())
    }

    /// Gives each thread that has run dry half of the work of the one that has most.
    fn balance(&mut self) {
        let mut worklists: Vec<_> = self.worklists.iter_mut().map(Mutex::get_mut).collect();
        worklists.sort_by_key(|work| std::cmp::Reverse(work.stack.len() + work.arrays.len()));
        let [richest, others @ ..] = &mut worklists[..] else { return };
        for idle in others.iter_mut().filter(|work| work.stack.is_empty() && work.arrays.is_empty()) {
            idle.stack.extend(richest.stack.drain(..richest.stack.len() / 2));
            idle.arrays.extend(richest.arrays.iter_mut().filter_map(Slots::split_off_half));
        }
    }

    pub fn discovery(&mut self) -> &Discovery {
        &self.worklists[0].get_mut().discovery
    }

    /// Returns how many references became pending. The world is stopped, and the trace is complete.
    pub fn process_references<W: Width>(&mut self, regions: &Regions, pending: &mut Option<ObjRef>) -> [usize; 4] {
        let others: Vec<_> =
            self.worklists[1..].iter().map(|work| std::mem::take(&mut work.lock().discovery)).collect();
        let mut marker = self.leader::<W>(regions);
        others.into_iter().for_each(|found| marker.work.discovery.merge(found));
        marker.work.discovery.forget_cleared::<W>();
        references::process(&mut marker, pending)
    }

    /// For each region.
    pub fn marked_bytes(self) -> Vec<usize> {
        let shares = self.worklists.into_iter().map(|work| work.into_inner().marked_bytes);
        shares.reduce(|all, more| all.iter().zip(more).map(|(all, more)| all + more).collect()).unwrap_or_default()
    }
}

struct Marker<'a, W> {
    regions: &'a Regions,
    work: &'a mut Worklist,
    width: PhantomData<W>,
}

impl<W: Width> Marker<'_, W> {
    #[inline(always)]
    fn push(&mut self, object: Option<ObjRef>) {
        if let Some(object) = object.filter(|&object| self.regions.is_unmarked(object)) {
            self.work.stack.push(object);
        }
    }

    #[inline(always)]
    fn push_mirror(&mut self, object: ObjRef) {
        if !object.shape().is_permanent() {
            self.push(object.shape().mirror());
        }
    }

    fn trace(&mut self, mut steps: usize) {
        let mut queue = PrefetchQueue::new();
        while steps > 0 {
            if let Some(object) = queue.next(&mut self.work.stack, ObjRef::address) {
                self.visit(object);
                steps -= 1;
            } else if let Some(elements) = self.work.arrays.pop() {
                self.scan_elements(elements);
                steps = steps.saturating_sub(scan::ARRAY_CHUNK / 8);
            } else {
                return;
            }
        }
        while let Some(waiting) = queue.next(&mut Vec::new(), ObjRef::address) {
            self.work.stack.push(waiting);
        }
    }

    #[inline(always)]
    fn visit(&mut self, object: ObjRef) {
        let (regions, region) = (self.regions, self.regions.grid.index(object.address()));
        // A pause has freed this humongous array since it was reached.
        if object.address() >= regions.mark_limit(region) {
            return;
        }
        let (shape, size) = (object.shape(), object.size());
        // Every word is marked, so that dead stretches show; but a humongous region has none.
        if !regions.marks.claim(object.address(), if regions.is_humongous(size) { MIN_OBJECT_SIZE } else { size }) {
            return;
        }
        self.work.marked_bytes[region] += size;
        self.push_mirror(object);
        let referent = match shape.kind() {
            ShapeKind::Instance => return scan::for_each_field(object, shape, |slot| self.push(slot.get::<W>())),
            ShapeKind::PrimitiveArray => return,
            ShapeKind::ObjectArray => return self.scan_elements(Slots::of_array::<W>(object)),
            ShapeKind::Mirror => None,
            ShapeKind::Reference(kind) => {
                self.work.discovery.discover::<W>(object, kind, |it| !regions.is_unmarked(it))
            }
        };
        scan::for_each_slot::<W>(object, |slot| self.push(slot.get::<W>().filter(|_| Some(slot) != referent)));
    }

    #[inline(always)]
    fn scan_elements(&mut self, elements: Slots) {
        elements.first_chunk::<W>(&mut self.work.arrays).for_each::<W>(|slot| self.push(slot.get::<W>()));
    }
}

impl<W: Width> Tracer for Marker<'_, W> {
    type Width = W;

    fn survivor(&self, object: ObjRef) -> Option<ObjRef> {
        (!self.regions.is_unmarked(object)).then_some(object)
    }

    fn keep_alive(&mut self, slot: Slot) {
        self.push(slot.get::<W>());
        self.trace(usize::MAX);
    }

    fn store(&mut self, slot: Slot, value: Option<ObjRef>) {
        slot.set::<W>(value);
        self.regions.cards.dirty(slot.address());
    }

    fn discovery(&mut self) -> &mut Discovery {
        &mut self.work.discovery
    }
}
