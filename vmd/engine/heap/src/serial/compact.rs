//! The full collection: sliding compaction, guided by a bitmap.
//!
//! 1. [`mark`] sets a bit for every living word.
//! 2. A running count of those bits gives each block its *position*: the living bytes that come before it, in the
//!    order old, eden, `from`, `to`. An object's position is its block's plus the set bits before it in that block.
//! 3. Roots are pointed at the new addresses, which follow from positions alone.
//! 4. One pass over the living objects corrects the slots of each, and moves it.
//!
//! Objects fill the spaces in that same order, so none overwrites one that has yet to move. No mark is disturbed.

use std::time::Instant;

use super::generations::Generations;
use super::mark;
use crate::access::Width;
use crate::bitmap::{BLOCK_SIZE, Bitmap, BlockTable};
use crate::collector::{Outcome, Roots};
use crate::space::Space;
use crate::{Address, CollectionKind, HeapError, Host, ObjRef, RootVisitor, scan};

/// Reserved once, and backed by memory only during a full collection.
pub(super) struct Tables {
    live: Bitmap,
    positions: BlockTable,
}

impl Tables {
    pub fn new(heap: Address, bytes: usize) -> Result<Tables, HeapError> {
        Ok(Tables { live: Bitmap::new(heap, bytes)?, positions: BlockTable::new("forwarding table", heap, bytes)? })
    }
}

pub(super) fn run<W: Width>(generations: &Generations, tables: &mut Tables, roots: Roots) -> Outcome {
    let Roots { host, pending, discovery } = roots;
    let (mut phases, mut since) = (Vec::new(), Instant::now());
    let mut finish_phase = |name| phases.push((name, std::mem::replace(&mut since, Instant::now()).elapsed()));

    let enqueued_references = mark::run::<W>(&mut tables.live, host, pending, discovery);
    finish_phase("Mark live objects");
    let plan = Plan::new(generations, tables);
    finish_phase("Compute new object addresses");
    plan.adjust_roots(host);
    *pending = pending.map(|head| plan.forward(head));
    finish_phase("Adjust pointers");
    plan.move_objects::<W>();
    let promoted_bytes = plan.ends[0] - plan.live_old_bytes;
    tables.live.clear();
    tables.positions.clear();
    finish_phase("Move objects");
    Outcome { phases, promoted_bytes, enqueued_references, ..Outcome::default() }
}

/// Where every living object goes.
struct Plan<'a> {
    generations: &'a Generations,
    tables: &'a Tables,
    spaces: [&'a Space; 4],
    /// The position at which each space's new contents end.
    ends: [usize; 4],
    old_bottom: Address,
    /// This much at the bottom of the old generation is all alive, and stays.
    dense_bytes: usize,
    live_old_bytes: usize,
}

impl<'a> Plan<'a> {
    fn new(generations: &'a Generations, tables: &'a mut Tables) -> Plan<'a> {
        let spaces = generations.spaces();
        let old = generations.old.used_range();
        let mut position = 0;
        let totals = spaces.map(|space| {
            for block in (0..space.used()).step_by(BLOCK_SIZE).map(|offset| space.bottom() + offset) {
                let live = tables.live.set_in_block(block);
                // Leaving the entries of dead blocks untouched saves their pages.
                if live != 0 {
                    tables.positions.set(block, position as u64);
                    position += live;
                }
            }
            position
        });
        let mut plan = Plan {
            generations,
            dense_bytes: tables.live.find(false, old.start, old.end) - old.start,
            tables,
            spaces,
            ends: [position; 4],
            old_bottom: old.start,
            live_old_bytes: totals[0],
        };
        if position > generations.old.limit() - old.start {
            plan.plan_overflow();
        }
        plan
    }

    /// Finds the objects at which one space is full and the next begins.
    fn plan_overflow(&mut self) {
        let (mut ends, mut filling, mut start) = (self.ends, 0, 0);
        for space in &self.spaces[1..] {
            self.for_each_live(space.bottom(), space.top(), |object, size| {
                let position = self.position(object.address());
                // An object fits in its own space at the latest.
                while position + size - start > self.spaces[filling].limit() - self.spaces[filling].bottom() {
                    (ends[filling], start) = (position, position);
                    filling += 1;
                }
            });
        }
        self.ends = ends;
    }

    #[inline(always)]
    fn for_each_live(&self, mut at: Address, top: Address, mut visit: impl FnMut(ObjRef, usize)) {
        loop {
            // Testing first lets the processor run ahead through adjacent objects.
            if at >= top || !self.tables.live.get(at) {
                at = self.tables.live.find(true, at, top);
                if at == top {
                    return;
                }
            }
            // SAFETY: the first set bit after an object or a gap starts a living object, which has not moved yet.
            let object = unsafe { ObjRef::from_address(at) };
            let size = object.size();
            visit(object, size);
            at += size;
        }
    }

    #[inline(always)]
    fn position(&self, address: Address) -> usize {
        self.tables.positions.get(address) as usize + self.tables.live.set_in_block_before(address)
    }

    #[inline(always)]
    fn address_at(&self, position: usize) -> Address {
        if position < self.ends[0] { self.old_bottom + position } else { self.overflow_address_at(position) }
    }

    #[cold]
    fn overflow_address_at(&self, position: usize) -> Address {
        let index = self.ends.partition_point(|&end| end <= position);
        self.spaces[index].bottom() + (position - self.ends[index - 1])
    }

    #[inline(always)]
    fn stays(&self, object: ObjRef) -> bool {
        object.address().as_usize().wrapping_sub(self.old_bottom.as_usize()) < self.dense_bytes
    }

    #[inline(always)]
    fn forward(&self, object: ObjRef) -> ObjRef {
        if self.stays(object) {
            return object;
        }
        // SAFETY: the object will be there before anyone follows the result.
        unsafe { ObjRef::from_address(self.address_at(self.position(object.address()))) }
    }

    /// Forwarding twice would be wrong, and the host may report a slot twice. So one pass forwards and tags each slot,
    /// and a second removes the tags.
    fn adjust_roots(&self, host: &mut dyn Host) {
        const TAG: usize = 1;
        let mut visit_all = |visit: &mut RootVisitor| {
            host.visit_strong_roots(CollectionKind::Full, visit);
            host.visit_weak_roots(CollectionKind::Full, visit);
        };
        visit_all(&mut |root| {
            if let Some(object) = root.filter(|object| object.address().as_usize() & TAG == 0) {
                // SAFETY: the host does not follow slots during a collection, and the tag is removed below.
                *root = unsafe { ObjRef::from_bits(self.forward(object).address().as_usize() | TAG) };
            }
        });
        // SAFETY: without its tag, the slot is null or the object's new address.
        visit_all(&mut |root| *root = unsafe { ObjRef::from_bits(ObjRef::to_bits(*root) & !TAG) });
    }

    fn move_objects<W: Width>(&self) {
        let Generations { cards, starts, .. } = self.generations;
        cards.clear();
        let mut position = 0;
        for space in self.spaces {
            self.for_each_live(space.bottom(), space.top(), |object, size| {
                let (source, target) = (object.address(), self.address_at(position));
                let ends_up_old = target >= self.old_bottom;
                position += size;
                if target != source {
                    // SAFETY: whatever was at `target` is dead or has moved already.
                    unsafe { scan::move_object(source, target, size) };
                    if ends_up_old {
                        starts.record(target, size);
                    }
                }
                // SAFETY: the object is there now.
                scan::for_each_slot::<W>(unsafe { ObjRef::from_address(target) }, |slot| {
                    if let Some(referent) = slot.get::<W>().filter(|&referent| !self.stays(referent)) {
                        let moved = self.forward(referent);
                        slot.set::<W>(Some(moved));
                        if moved.address() < self.old_bottom && ends_up_old {
                            cards.dirty(slot.address());
                        }
                    }
                });
            });
        }
        let mut start = 0;
        for (space, end) in self.spaces.into_iter().zip(self.ends) {
            space.set_top(space.bottom() + (end - start));
            // SAFETY: the world is stopped. This only grows a space, to cover what was moved into it.
            unsafe { space.resize(space.capacity()) };
            start = end;
        }
    }
}
