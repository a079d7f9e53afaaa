//! The marking of a full collection. It sets the bit of every word of every living object, and writes to no header.

use std::marker::PhantomData;

use crate::access::Width;
use crate::bitmap::Bitmap;
use crate::references::{self, Discovery, Tracer};
use crate::scan::{self, PrefetchQueue, Slot, Slots};
use crate::{CollectionKind, Host, ObjRef, ShapeKind};

struct Marker<'a, W> {
    live: &'a mut Bitmap,
    /// Objects whose first bit is set and that are yet to be scanned.
    stack: Vec<ObjRef>,
    /// Parts of long arrays that are yet to be scanned.
    arrays: Vec<Slots>,
    discovery: Discovery,
    width: PhantomData<W>,
}

/// Marks, processes references and clears dead weak roots. Returns how many references became pending.
pub(super) fn run<W: Width>(
    live: &mut Bitmap,
    host: &mut dyn Host,
    pending: &mut Option<ObjRef>,
    discovery: Discovery,
) -> [usize; 4] {
    let mut marker = Marker::<W> { live, stack: Vec::new(), arrays: Vec::new(), discovery, width: PhantomData };
    marker.mark(*pending);
    host.visit_strong_roots(CollectionKind::Full, &mut |root| marker.mark(*root));
    marker.drain();
    let enqueued = references::process(&mut marker, pending);
    host.visit_weak_roots(CollectionKind::Full, &mut |root| *root = root.and_then(|object| marker.survivor(object)));
    enqueued
}

impl<W: Width> Marker<'_, W> {
    #[inline(always)]
    fn mark(&mut self, object: Option<ObjRef>) {
        if let Some(object) = object
            && self.live.set(object.address())
        {
            self.stack.push(object);
        }
    }

    fn drain(&mut self) {
        let mut queue = PrefetchQueue::new();
        loop {
            if let Some(object) = queue.next(&mut self.stack, ObjRef::address) {
                self.scan(object);
            } else if let Some(elements) = self.arrays.pop() {
                self.scan_elements(elements);
            } else {
                return;
            }
        }
    }

    #[inline(always)]
    fn scan(&mut self, object: ObjRef) {
        let shape = object.shape();
        self.live.set_range(object.address(), object.size());
        if !shape.is_permanent() {
            self.mark(shape.mirror());
        }
        match shape.kind() {
            ShapeKind::Instance => scan::for_each_field(object, shape, |slot| self.mark(slot.get::<W>())),
            ShapeKind::PrimitiveArray => {}
            ShapeKind::ObjectArray => self.scan_elements(Slots::of_array::<W>(object)),
            ShapeKind::Mirror | ShapeKind::Reference(_) => self.scan_special(object),
        }
    }

    #[inline(never)]
    fn scan_special(&mut self, object: ObjRef) {
        let referent = match object.shape().kind() {
            ShapeKind::Reference(kind) => self.discovery.discover::<W>(object, kind, |it| self.live.get(it.address())),
            _ => None,
        };
        scan::for_each_slot::<W>(object, |slot| {
            if Some(slot) != referent {
                self.mark(slot.get::<W>());
            }
        });
    }

    #[inline(always)]
    fn scan_elements(&mut self, elements: Slots) {
        elements.first_chunk::<W>(&mut self.arrays).for_each::<W>(|slot| self.mark(slot.get::<W>()));
    }
}

impl<W: Width> Tracer for Marker<'_, W> {
    type Width = W;

    fn survivor(&self, object: ObjRef) -> Option<ObjRef> {
        self.live.get(object.address()).then_some(object)
    }

    fn keep_alive(&mut self, slot: Slot) {
        self.mark(slot.get::<W>());
        self.drain();
    }

    fn store(&mut self, slot: Slot, value: Option<ObjRef>) {
        slot.set::<W>(value);
    }

    fn discovery(&mut self) -> &mut Discovery {
        &mut self.discovery
    }
}
