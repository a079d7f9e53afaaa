//! The young collection.
//!
//! 1. Objects in eden and `from` that a root or a dirty card reaches are copied, depth first: to `to`, or to the old
//!    generation when they are old enough or `to` is full. The original's mark becomes a forwarding pointer.
//! 2. References and weak roots are processed.
//! 3. Eden and `from` are emptied, and the survivor spaces swap.
//!
//! When the old generation is full too, an object is forwarded to itself and stays. Step 3 then only repairs the marks
//! of such objects. Every living slot is correct at that point, which is all that the following full collection needs.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::access::Width;
use crate::cards::card_start;
use crate::collector::{Outcome, Roots};
use crate::forwarding::{AGE_SHIFT, FORWARDED, SELF_FORWARDED, forwarded, mark_of};
use crate::generational::{GROWTH_STEP, Generations};
use crate::layout::MAX_AGE;
use crate::references::{self, Discovery, Tracer};
use crate::scan::{self, PrefetchQueue, Slot, Slots};
use crate::{Address, AgeTable, CollectionKind, ObjRef, ShapeKind};

/// How far ahead of a copy its destination is fetched.
const COPY_PREFETCH_BYTES: usize = 512;

struct Scavenger<'a, W> {
    generations: &'a Generations,
    old_bottom: Address,
    /// The free parts of `to` and of the old generation.
    survivor: Range<Address>,
    old: Range<Address>,
    survivor_bottom: Address,
    tenuring_threshold: u32,
    ages: AgeTable,
    /// Slots that point into eden or `from`, with their targets. Each slot is pushed once.
    stack: Vec<(Slot, ObjRef)>,
    /// Parts of long arrays that are yet to be scanned.
    arrays: Vec<Slots>,
    discovery: Discovery,
    failed: bool,
    /// The lock words, where not zero, of the objects that stay.
    displaced_locks: Vec<(ObjRef, u32)>,
    width: PhantomData<W>,
}

pub(super) fn run<W: Width>(generations: &Generations, roots: Roots, tenuring_threshold: u32) -> Outcome {
    let Roots { host, pending, discovery } = roots;
    let (to, old) = (generations.to(), generations.old.used_range());
    let mut scavenger = Scavenger::<W> {
        generations,
        old_bottom: old.start,
        survivor: to.bottom()..to.end(),
        old: old.end..generations.old.end(),
        survivor_bottom: to.bottom(),
        tenuring_threshold,
        ages: AgeTable::default(),
        stack: Vec::with_capacity(1024),
        arrays: Vec::new(),
        discovery,
        failed: false,
        displaced_locks: Vec::new(),
        width: PhantomData,
    };

    // Promoted objects share the last card and may dirty it, so it has to be cleaned before there are any.
    scavenger.scan_dirty_cards(card_start(old.end)..old.end);
    scavenger.trace_root(pending);
    host.visit_strong_roots(CollectionKind::Young, &mut |root| scavenger.trace_root(root));
    scavenger.drain();
    scavenger.scan_dirty_cards(old.start..card_start(old.end));

    let enqueued_references = references::process(&mut scavenger, pending);
    host.visit_weak_roots(CollectionKind::Young, &mut |root| *root = root.and_then(|it| scavenger.survivor(it)));

    to.set_top(scavenger.survivor.start);
    generations.old.set_top(scavenger.old.start);
    generations.finish_scavenge(scavenger.failed.then_some(&scavenger.displaced_locks));
    Outcome {
        promoted_bytes: scavenger.old.start - old.end,
        promotion_failed: scavenger.failed,
        ages: scavenger.ages,
        enqueued_references,
        ..Outcome::default()
    }
}

impl<W: Width> Scavenger<'_, W> {
    /// Whether the object is in eden or `from`. A root that is reported twice points to `to` the second time.
    fn is_condemned(&self, object: ObjRef) -> bool {
        object.address() < self.old_bottom && !(self.survivor_bottom..self.survivor.end).contains(&object.address())
    }

    fn trace_root(&mut self, root: &mut Option<ObjRef>) {
        if let Some(object) = root.filter(|&object| self.is_condemned(object)) {
            *root = Some(self.evacuate(object));
        }
    }

    /// Referents held by old references count as strong here.
    fn scan_dirty_cards(&mut self, mut range: Range<Address>) {
        while let Some(dirty) = self.generations.cards.take_dirty_run(range.clone()) {
            let first = self.generations.starts.object_covering(dirty.start);
            let visit = |object| scan::for_each_slot_within::<W>(object, &dirty, |slot| self.push(slot));
            // SAFETY: the old generation has no gaps, and `first` starts an object.
            unsafe { scan::walk(first..dirty.end, visit) };
            self.drain();
            range.start = dirty.end;
        }
    }

    #[inline(always)]
    fn push(&mut self, slot: Slot) {
        if let Some(object) = slot.get::<W>().filter(|object| object.address() < self.old_bottom) {
            self.stack.push((slot, object));
        }
    }

    fn drain(&mut self) {
        let mut queue = PrefetchQueue::new();
        loop {
            if let Some((slot, object)) = queue.next(&mut self.stack, |(_, object)| object.address()) {
                let copy = self.evacuate(object);
                self.store(slot, Some(copy));
            } else if let Some(elements) = self.arrays.pop() {
                self.scan_elements(elements);
            } else {
                return;
            }
        }
    }

    #[inline(always)]
    fn evacuate(&mut self, object: ObjRef) -> ObjRef {
        let mut mark = mark_of(object);
        if let Some(copy) = forwarded(object, mark) {
            return copy;
        }
        let (shape, size, age) = (object.shape(), object.size(), (mark >> AGE_SHIFT) as u32 & MAX_AGE);
        let target;
        if age < self.tenuring_threshold && size <= self.survivor.end - self.survivor.start {
            target = self.survivor.start;
            self.survivor.start += size;
            let older = u32::from(age < MAX_AGE);
            mark += u64::from(older) << AGE_SHIFT;
            self.ages[((age + older) & MAX_AGE) as usize] += size;
        } else if size <= self.old.end - self.old.start || self.grow_old(size) {
            target = self.old.start;
            self.old.start += size;
            self.generations.starts.record(target, size);
        } else {
            return self.leave_in_place(object);
        }
        scan::prefetch(target + COPY_PREFETCH_BYTES);
        // SAFETY: `target` is free memory of the object's size, and becomes an object here.
        let copy = unsafe {
            scan::move_object(object.address(), target, size);
            target.write(mark);
            object.address().write(target.as_usize() as u64 | FORWARDED);
            ObjRef::from_address(target)
        };
        match shape.kind() {
            ShapeKind::Instance => scan::for_each_field(copy, shape, |slot| self.push(slot)),
            ShapeKind::PrimitiveArray => {}
            _ => self.scan(copy),
        }
        copy
    }

    #[inline(never)]
    fn scan(&mut self, object: ObjRef) {
        let referent = match object.shape().kind() {
            ShapeKind::ObjectArray => return self.scan_elements(Slots::of_array::<W>(object)),
            ShapeKind::Reference(kind) => {
                let is_reached = |it: ObjRef| it.address() >= self.old_bottom || forwarded(it, mark_of(it)).is_some();
                self.discovery.discover::<W>(object, kind, is_reached)
            }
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
        elements.first_chunk::<W>(&mut self.arrays).for_each::<W>(|slot| self.push(slot));
    }

    #[cold]
    fn grow_old(&mut self, bytes: usize) -> bool {
        let old = &self.generations.old;
        if bytes > old.limit() - self.old.start {
            return false;
        }
        old.grow_to(old.capacity() + bytes.max(GROWTH_STEP));
        self.old.end = old.end();
        true
    }

    #[cold]
    fn leave_in_place(&mut self, object: ObjRef) -> ObjRef {
        self.failed = true;
        let lock = object.lock_word().swap(SELF_FORWARDED, Relaxed);
        if lock != 0 {
            self.displaced_locks.push((object, lock));
        }
        self.scan(object);
        object
    }
}

impl<W: Width> Tracer for Scavenger<'_, W> {
    type Width = W;

    fn survivor(&self, object: ObjRef) -> Option<ObjRef> {
        if self.is_condemned(object) { forwarded(object, mark_of(object)) } else { Some(object) }
    }

    fn keep_alive(&mut self, slot: Slot) {
        self.push(slot);
        self.drain();
    }

    #[inline(always)]
    fn store(&mut self, slot: Slot, value: Option<ObjRef>) {
        slot.set::<W>(value);
        if slot.address() >= self.old_bottom && value.is_some_and(|object| object.address() < self.old_bottom) {
            self.generations.cards.dirty(slot.address());
        }
    }

    fn discovery(&mut self) -> &mut Discovery {
        &mut self.discovery
    }
}
