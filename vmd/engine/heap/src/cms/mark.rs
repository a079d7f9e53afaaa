//! The marking of the old generation, by incremental update.
//!
//! The marker follows old objects only, and counts every young one as a root. While it works, the program can hide an
//! unmarked object in three ways, each of which is caught:
//!
//! - In a root or a young object. The remark scans all of those again.
//! - In an old object that is marked already. The store dirties a card, whose marked objects are scanned again. Before
//!   a young collection cleans the cards, they are copied to a second table.
//! - In an object that is then promoted. Everything promoted during the marking is marked and scanned.

use std::collections::HashSet;
use std::marker::PhantomData;
use std::ops::Range;

use super::old::MarkSweepHeap;
use crate::access::Width;
use crate::cards::CardTable;
use crate::references::{self, Discovery, Tracer};
use crate::scan::{self, PrefetchQueue, Slot, Slots};
use crate::{Address, CollectionKind, Host, ObjRef, ShapeKind};

/// What a marking carries from one step to the next. Old objects stay where they are meanwhile.
#[derive(Default)]
pub(super) struct Marking {
    /// Objects that have been reached, and may not be marked yet.
    stack: Vec<ObjRef>,
    /// Parts of long arrays that are yet to be scanned.
    arrays: Vec<Slots>,
    /// Ranges full of promoted objects that are yet to be reached.
    pub promoted: Vec<Range<Address>>,
    pub discovery: Discovery,
    /// The references in `discovery`, since a dirty card has one scanned again.
    discovered: HashSet<ObjRef>,
}

pub(super) struct Marker<'a, W> {
    heap: &'a MarkSweepHeap,
    old_bottom: Address,
    state: &'a mut Marking,
    width: PhantomData<W>,
}

impl<'a, W: Width> Marker<'a, W> {
    pub fn new(heap: &'a MarkSweepHeap, state: &'a mut Marking) -> Marker<'a, W> {
        Marker { heap, old_bottom: heap.generations.old.bottom(), state, width: PhantomData }
    }

    #[inline(always)]
    fn is_reached(&self, object: ObjRef) -> bool {
        object.address() < self.old_bottom || self.heap.marks.get(object.address())
    }

    #[inline(always)]
    fn push(&mut self, object: Option<ObjRef>) {
        if let Some(object) = object.filter(|&object| !self.is_reached(object)) {
            self.state.stack.push(object);
        }
    }

    /// Reaches what the roots and the young objects point to, and goes no further. The world is stopped.
    pub fn scan_roots(&mut self, host: &mut dyn Host, kind: CollectionKind, pending: Option<ObjRef>) {
        self.push(pending);
        host.visit_strong_roots(kind, &mut |root| self.push(*root));
        for space in &self.heap.generations.spaces()[1..] {
            let visit = |object: ObjRef| {
                self.push_mirror(object);
                scan::for_each_slot::<W>(object, |slot| self.push(slot.get::<W>()));
            };
            // SAFETY: buffers are retired, so the young spaces have no gaps.
            unsafe { scan::walk(space.used_range(), visit) };
        }
    }

    /// Takes about `steps` steps. Returns whether nothing is left to do.
    pub fn trace(&mut self, mut steps: usize) -> bool {
        let mut queue = PrefetchQueue::new();
        while steps > 0 {
            if let Some(object) = queue.next(&mut self.state.stack, ObjRef::address) {
                self.visit(object);
                steps -= 1;
            } else if let Some(elements) = self.state.arrays.pop() {
                self.scan_elements(elements);
                steps = steps.saturating_sub(scan::ARRAY_CHUNK / 8);
            } else if let Some(range) = self.state.promoted.pop() {
                // SAFETY: a young collection filled the range.
                unsafe { scan::walk(range, |object| self.state.stack.push(object)) };
            } else {
                return true;
            }
        }
        while let Some(waiting) = queue.next(&mut Vec::new(), ObjRef::address) {
            self.state.stack.push(waiting);
        }
        false
    }

    #[inline(always)]
    fn visit(&mut self, object: ObjRef) {
        if !self.heap.marks.claim(object.address(), object.size()) {
            return;
        }
        self.push_mirror(object);
        match object.shape().kind() {
            ShapeKind::Instance => scan::for_each_field(object, object.shape(), |slot| self.push(slot.get::<W>())),
            ShapeKind::PrimitiveArray => {}
            ShapeKind::ObjectArray => self.scan_elements(Slots::of_array::<W>(object)),
            ShapeKind::Mirror | ShapeKind::Reference(_) => {
                self.scan_within(object, &(object.address()..object.field(object.size())))
            }
        }
    }

    #[inline(always)]
    fn push_mirror(&mut self, object: ObjRef) {
        if !object.shape().is_permanent() {
            self.push(object.shape().mirror());
        }
    }

    #[inline(always)]
    fn scan_elements(&mut self, elements: Slots) {
        elements.first_chunk::<W>(&mut self.state.arrays).for_each::<W>(|slot| self.push(slot.get::<W>()));
    }

    fn scan_within(&mut self, object: ObjRef, bounds: &Range<Address>) {
        let referent = match object.shape().kind() {
            ShapeKind::Reference(_) if self.state.discovered.contains(&object) => {
                self.state.discovery.referent_slot(object)
            }
            ShapeKind::Reference(kind) => {
                let (marks, old_bottom) = (&self.heap.marks, self.old_bottom);
                let is_reached = |it: ObjRef| it.address() < old_bottom || marks.get(it.address());
                self.state
                    .discovery
                    .discover::<W>(object, kind, is_reached)
                    .inspect(|_| _ = self.state.discovered.insert(object))
            }
            _ => None,
        };
        scan::for_each_slot_within::<W>(object, bounds, |slot| {
            if Some(slot) != referent {
                self.push(slot.get::<W>());
            }
        });
    }

    /// Scans again the marked objects of `range` that were written since they were last scanned.
    pub fn rescan(&mut self, modified: &CardTable, mut range: Range<Address>) {
        let heap = self.heap;
        heap.generations.cards.preclean(range.clone(), modified);
        while let Some(dirty) = modified.take_dirty_run(range.clone()) {
            // The program may be allocating here, and only the marked objects are sure to have headers.
            heap.for_each_object_on(&dirty, &(self.old_bottom..dirty.end), |object| self.scan_within(object, &dirty));
            range.start = dirty.end;
        }
    }

    /// Returns how many references became pending. The world is stopped, and the trace is complete.
    pub fn process_references(&mut self, pending: &mut Option<ObjRef>) -> [usize; 4] {
        self.state.discovery.forget_cleared::<W>();
        self.state.discovered.clear();
        references::process(self, pending)
    }
}

impl<W: Width> Tracer for Marker<'_, W> {
    type Width = W;

    fn survivor(&self, object: ObjRef) -> Option<ObjRef> {
        self.is_reached(object).then_some(object)
    }

    fn keep_alive(&mut self, slot: Slot) {
        self.push(slot.get::<W>());
        self.trace(usize::MAX);
    }

    fn store(&mut self, slot: Slot, value: Option<ObjRef>) {
        slot.set::<W>(value);
        self.heap.generations.cards.dirty(slot.address());
    }

    fn discovery(&mut self) -> &mut Discovery {
        &mut self.state.discovery
    }
}
