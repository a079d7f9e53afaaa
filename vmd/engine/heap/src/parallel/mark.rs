//! Marking on several threads. It sets the bit of every word of every living object, and writes to no header.
//!
//! An object is claimed when it leaves the stack, by which time it has been prefetched and its size is cheap to read.
//! That takes one atomic operation for most objects, at the price of some being pushed twice.

use std::marker::PhantomData;
use std::ops::Range;

use parking_lot::Mutex;

use crate::access::Width;
use crate::bitmap::Bitmap;
use crate::config::SPACE_ALIGNMENT;
use crate::gang::Gang;
use crate::references::{self, Discovery, Tracer};
use crate::scan::{self, PrefetchQueue, Slot, Slots};
use crate::stealing::{Queues, Work};
use crate::{Address, CollectionKind, Host, ObjRef, ShapeKind};

/// The unit that compaction is shared out in. Every space starts on one.
pub(super) const REGION_SIZE: usize = SPACE_ALIGNMENT;

pub(crate) struct Marked {
    pub enqueued_references: [usize; 4],
    pub workers: usize,
    /// The living objects that reach from one region into another, which the bitmap alone cannot tell.
    pub(super) straddlers: Vec<Range<Address>>,
}

struct Marker<'a, W> {
    live: &'a Bitmap,
    work: Work<'a, ObjRef>,
    discovery: Discovery,
    straddlers: Vec<Range<Address>>,
    width: PhantomData<W>,
}

/// Marks, processes references and clears dead weak roots.
pub(crate) fn run<W: Width>(
    gang: &Gang,
    live: &Bitmap,
    host: &mut dyn Host,
    pending: &mut Option<ObjRef>,
    discovery: Discovery,
) -> Marked {
    let queues = Queues::new(gang.size());
    let worker =
        |work| Marker::<W> { live, work, discovery: discovery.fork(), straddlers: Vec::new(), width: PhantomData };
    let (mut leader, helpers) = (worker(queues.leader()), Mutex::new(Vec::new()));
    let lead = || {
        leader.push(*pending);
        host.visit_strong_roots(CollectionKind::Full, &mut |root| {
            leader.push(*root);
            leader.work.share();
        });
        leader.work_to_the_end();
    };
    gang.run(lead, &|index| {
        if let Some(mut helper) = queues.join(index).map(worker) {
            helper.work_to_the_end();
            helpers.lock().push((helper.discovery, helper.straddlers));
        }
    });

    let helpers = helpers.into_inner();
    let workers = helpers.len() + 1;
    for (discovery, straddlers) in helpers {
        leader.discovery.merge(discovery);
        leader.straddlers.extend(straddlers);
    }
    let enqueued_references = references::process(&mut leader, pending);
    host.visit_weak_roots(CollectionKind::Full, &mut |root| *root = root.and_then(|object| leader.survivor(object)));
    Marked { enqueued_references, workers, straddlers: leader.straddlers }
}

impl<W: Width> Marker<'_, W> {
    #[inline(always)]
    fn push(&mut self, object: Option<ObjRef>) {
        if let Some(object) = object.filter(|object| !self.live.is_claimed(object.address())) {
            self.work.stack.push(object);
        }
    }

    fn work_to_the_end(&mut self) {
        self.drain();
        while self.work.steal() {
            self.drain();
        }
    }

    fn drain(&mut self) {
        let mut queue = PrefetchQueue::new();
        loop {
            self.work.share();
            if let Some(object) = queue.next(&mut self.work.stack, ObjRef::address) {
                self.visit(object);
            } else if let Some(elements) = self.work.arrays.pop() {
                self.scan_elements(elements);
            } else if !self.work.take_back() {
                return;
            }
        }
    }

    #[inline(always)]
    fn visit(&mut self, object: ObjRef) {
        let (shape, start, size) = (object.shape(), object.address(), object.size());
        if !self.live.claim(start, size) {
            return;
        }
        if start.as_usize() % REGION_SIZE + size > REGION_SIZE {
            self.straddlers.push(start..start + size);
        }
        if !shape.is_permanent() {
            self.push(shape.mirror());
        }
        match shape.kind() {
            ShapeKind::Instance => scan::for_each_field(object, shape, |slot| self.push(slot.get::<W>())),
            ShapeKind::PrimitiveArray => {}
            ShapeKind::ObjectArray => self.scan_elements(Slots::of_array::<W>(object)),
            ShapeKind::Mirror | ShapeKind::Reference(_) => self.scan_special(object),
        }
    }

    #[inline(never)]
    fn scan_special(&mut self, object: ObjRef) {
        let referent = match object.shape().kind() {
            ShapeKind::Reference(kind) => {
                self.discovery.discover::<W>(object, kind, |it| self.live.is_claimed(it.address()))
            }
            _ => None,
        };
        scan::for_each_slot::<W>(object, |slot| {
            if Some(slot) != referent {
                self.push(slot.get::<W>());
            }
        });
    }

    #[inline(always)]
    fn scan_elements(&mut self, elements: Slots) {
        elements.first_chunk::<W>(&mut self.work.arrays).for_each::<W>(|slot| self.push(slot.get::<W>()));
    }
}

impl<W: Width> Tracer for Marker<'_, W> {
    type Width = W;

    fn survivor(&self, object: ObjRef) -> Option<ObjRef> {
        self.live.get(object.address()).then_some(object)
    }

    fn keep_alive(&mut self, slot: Slot) {
        self.push(slot.get::<W>());
        self.drain();
    }

    fn store(&mut self, slot: Slot, value: Option<ObjRef>) {
        slot.set::<W>(value);
    }

    fn discovery(&mut self) -> &mut Discovery {
        &mut self.discovery
    }
}
