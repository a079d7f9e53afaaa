//! The young collection on several threads, for Parallel, ParNew and CMS.
//!
//! 1. The leader traces the roots, while the others claim stripes of the old generation's cards. Each thread copies
//!    into buffers of its own, and then races to make the original's mark a forwarding pointer; a loser takes its copy
//!    back. A thread that runs out of work steals.
//! 2. The leader alone processes references and weak roots.
//! 3. Eden and `from` are emptied, and the survivor spaces swap.
//!
//! A failed promotion is handled as in the serial young collection.

use std::marker::PhantomData;
use std::ops::Range;

use parking_lot::Mutex;

use crate::access::Width;
use crate::cards::{self, card_start};
use crate::collector::{Outcome, Roots};
use crate::forwarding::{self, AGE_SHIFT, forwarded, mark_of};
use crate::gang::{Gang, Tasks};
use crate::generational::Generations;
use crate::lab::{ChunkSource, Lab};
use crate::layout::MAX_AGE;
use crate::references::{self, Discovery, Tracer};
use crate::scan::{self, PrefetchQueue, Slot, Slots};
use crate::stealing::{Queues, Work};
use crate::{Address, AgeTable, CollectionKind, ObjRef, ShapeKind};

/// A slot that points into eden or `from`, with its target.
pub(crate) type Edge = (Slot, ObjRef);

/// A share of the old slots that may point to young objects.
pub(crate) enum Remembered {
    /// Those in the dirty cards of a range that nothing is promoted into.
    Cards(Range<Address>),
    Edges(Vec<Edge>),
}

/// What a worker has to show at the end.
#[derive(Default)]
struct Tally {
    ages: AgeTable,
    promoted_bytes: usize,
    failed: bool,
    /// The lock words, where not zero, of the objects that stay.
    displaced_locks: Vec<(ObjRef, u32)>,
}

struct Scavenger<'a, W> {
    generations: &'a Generations,
    old_bottom: Address,
    to: Range<Address>,
    tenuring_threshold: u32,
    survivor: Lab<'a>,
    old: Lab<'a>,
    /// Each slot is pushed once, by one worker.
    work: Work<'a, Edge>,
    discovery: Discovery,
    tally: Tally,
    width: PhantomData<W>,
}

/// Promotes to the top of the old generation.
pub(crate) fn run<W: Width>(generations: &Generations, gang: &Gang, roots: Roots, tenuring_threshold: u32) -> Outcome {
    let old = generations.old.used_range();
    let stripes = cards::stripes(old.start..card_start(old.end), gang.size());
    // Promoted objects share the last card and may dirty it, so it has to be cleaned before there are any.
    let mut edges = Vec::new();
    take_dirty_run::<W>(generations, card_start(old.end)..old.end, &mut edges);
    let remembered: Vec<_> = stripes.into_iter().map(Remembered::Cards).chain([Remembered::Edges(edges)]).collect();
    run_into::<W>(generations, gang, roots, tenuring_threshold, generations, &remembered).0
}

/// Promotes to pieces of `old`, and also returns the ranges that the promoted objects fill.
pub(crate) fn run_into<W: Width>(
    generations: &Generations,
    gang: &Gang,
    roots: Roots,
    tenuring_threshold: u32,
    old: &dyn ChunkSource,
    remembered: &[Remembered],
) -> (Outcome, Vec<Range<Address>>) {
    let Roots { host, pending, discovery } = roots;
    let (queues, tasks, to) = (Queues::new(gang.size()), Tasks::new(remembered), generations.to());
    let worker = |work| Scavenger::<W> {
        generations,
        old_bottom: generations.old.bottom(),
        to: to.bottom()..to.end(),
        tenuring_threshold,
        survivor: Lab::new(to, to.capacity() / gang.size()),
        old: Lab::new(old, generations.old.capacity() / gang.size()),
        work,
        discovery: discovery.fork(),
        tally: Tally::default(),
        width: PhantomData,
    };
    let (mut leader, helpers) = (worker(queues.leader()), Mutex::new(Vec::new()));
    let lead = || {
        leader.trace_root(pending);
        host.visit_strong_roots(CollectionKind::Young, &mut |root| leader.trace_root(root));
        leader.work_to_the_end(&tasks);
    };
    gang.run(lead, &|index| {
        if let Some(mut helper) = queues.join(index).map(worker) {
            helper.work_to_the_end(&tasks);
            let discovery = std::mem::take(&mut helper.discovery);
            let finished = helper.finish();
            helpers.lock().push((discovery, finished));
        }
    });

    let (discoveries, mut finished): (Vec<_>, Vec<_>) = helpers.into_inner().into_iter().unzip();
    discoveries.into_iter().for_each(|discovery| leader.discovery.merge(discovery));
    let enqueued_references = references::process(&mut leader, pending);
    host.visit_weak_roots(CollectionKind::Young, &mut |root| *root = root.and_then(|it| leader.survivor(it)));
    finished.push(leader.finish());

    let mut outcome = Outcome { enqueued_references, workers: finished.len(), ..Outcome::default() };
    let (mut displaced_locks, mut promoted) = (Vec::new(), Vec::new());
    for (tally, ranges) in finished {
        outcome.ages.iter_mut().zip(tally.ages).for_each(|(all, more)| *all += more);
        outcome.promoted_bytes += tally.promoted_bytes;
        outcome.promotion_failed |= tally.failed;
        displaced_locks.extend(tally.displaced_locks);
        promoted.extend(ranges);
    }
    generations.finish_scavenge(outcome.promotion_failed.then_some(&displaced_locks));
    (outcome, promoted)
}

/// Pushes the slot if it points to a young object.
#[inline(always)]
pub(crate) fn push_if_young<W: Width>(slot: Slot, old_bottom: Address, edges: &mut Vec<Edge>) {
    if let Some(object) = slot.get::<W>().filter(|object| object.address() < old_bottom) {
        edges.push((slot, object));
    }
}

/// Cleans the next dirty cards in `range`, adds their edges, and returns where they end. Referents held by old
/// references count as strong here.
fn take_dirty_run<W: Width>(
    generations: &Generations,
    range: Range<Address>,
    edges: &mut Vec<Edge>,
) -> Option<Address> {
    let (dirty, old_bottom) = (generations.cards.take_dirty_run(range)?, generations.old.bottom());
    let visit = |it| scan::for_each_slot_within::<W>(it, &dirty, |slot| push_if_young::<W>(slot, old_bottom, edges));
    // SAFETY: this part of the old generation has no gaps, and the table gives the start of an object.
    unsafe { scan::walk(generations.starts.object_covering(dirty.start)..dirty.end, visit) };
    Some(dirty.end)
}

impl<W: Width> Scavenger<'_, W> {
    /// Whether the object is in eden or `from`. A root that is reported twice points to `to` the second time.
    fn is_condemned(&self, object: ObjRef) -> bool {
        object.address() < self.old_bottom && !self.to.contains(&object.address())
    }

    fn trace_root(&mut self, root: &mut Option<ObjRef>) {
        if let Some(object) = root.filter(|&object| self.is_condemned(object)) {
            *root = Some(self.evacuate(object));
            self.work.share();
        }
    }

    fn work_to_the_end(&mut self, tasks: &Tasks<Remembered>) {
        self.drain();
        while let Some(task) = tasks.claim() {
            match task {
                Remembered::Cards(stripe) => {
                    let mut at = stripe.start;
                    while let Some(end) = take_dirty_run::<W>(self.generations, at..stripe.end, &mut self.work.stack) {
                        self.drain();
                        at = end;
                    }
                }
                Remembered::Edges(edges) => {
                    self.work.stack.extend(edges);
                    self.drain();
                }
            }
        }
        while self.work.steal() {
            self.drain();
        }
    }

    fn finish(self) -> (Tally, Vec<Range<Address>>) {
        self.survivor.finish();
        (self.tally, self.old.finish())
    }

    #[inline(always)]
    fn push(&mut self, slot: Slot) {
        push_if_young::<W>(slot, self.old_bottom, &mut self.work.stack);
    }

    fn drain(&mut self) {
        let mut queue = PrefetchQueue::new();
        loop {
            self.work.share();
            if let Some((slot, object)) = queue.next(&mut self.work.stack, |(_, object)| object.address()) {
                let copy = self.evacuate(object);
                self.store(slot, Some(copy));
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
        let in_survivor = if age < self.tenuring_threshold { self.survivor.allocate(size) } else { None };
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
        if in_survivor.is_some() {
            self.tally.ages[((age + older) & MAX_AGE) as usize] += size;
        } else {
            self.tally.promoted_bytes += size;
            self.generations.starts.record(target, size);
        }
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
        elements.first_chunk::<W>(&mut self.work.arrays).for_each::<W>(|slot| self.push(slot));
    }

    #[cold]
    fn leave_in_place(&mut self, object: ObjRef, mark: u64) -> ObjRef {
        let lock = mark as u32;
        if let Err(winner) = forwarding::race_to_stay(object, mark) {
            return winner;
        }
        self.tally.failed = true;
        if lock != 0 {
            self.tally.displaced_locks.push((object, lock));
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
