//! Where a sliding compaction puts each object, given a bitmap with a bit for every living word.
//!
//! A running count of those bits gives each block its *position*: the living bytes that come before it, in the order
//! old, eden, `from`, `to`. An object's position is its block's plus the set bits before it in that block, and its new
//! address follows from that alone. Objects fill the spaces in the same order, so one only ever lands on those that
//! come before it. No mark is disturbed.

use super::Generations;
use crate::access::Width;
use crate::bitmap::{BLOCK_SIZE, Bitmap, BlockTable};
use crate::space::Space;
use crate::{Address, HeapError, Host, ObjRef, forwarding, scan};

/// Reserved once, and backed by memory only during a full collection.
pub(crate) struct Tables {
    pub live: Bitmap,
    positions: BlockTable,
}

impl Tables {
    pub fn new(heap: Address, bytes: usize) -> Result<Tables, HeapError> {
        Ok(Tables { live: Bitmap::new(heap, bytes)?, positions: BlockTable::new("forwarding table", heap, bytes)? })
    }

    pub fn clear(&mut self) {
        self.live.clear();
        self.positions.clear();
    }
}

/// Where every living object goes.
pub(crate) struct Plan<'a> {
    generations: &'a Generations,
    tables: &'a Tables,
    pub spaces: [&'a Space; 4],
    /// The position at which each space's new contents end.
    pub ends: [usize; 4],
    old_bottom: Address,
    /// This much at the bottom of the old generation is all alive, and stays.
    dense_bytes: usize,
    live_old_bytes: usize,
}

impl<'a> Plan<'a> {
    pub fn new(generations: &'a Generations, tables: &'a mut Tables) -> Plan<'a> {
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
    pub fn for_each_live(&self, mut at: Address, top: Address, mut visit: impl FnMut(ObjRef, usize)) {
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
    pub fn position(&self, address: Address) -> usize {
        self.tables.positions.get(address) as usize + self.tables.live.set_in_block_before(address)
    }

    #[inline(always)]
    pub fn address_at(&self, position: usize) -> Address {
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

    pub fn adjust_roots(&self, host: &mut dyn Host, pending: &mut Option<ObjRef>) {
        forwarding::adjust_roots(host, pending, |object| self.forward(object));
    }

    /// Points the slots of `object` at the new addresses, and dirties the cards that it needs once it is at `target`.
    #[inline(always)]
    pub fn adjust_slots<W: Width>(&self, object: ObjRef, target: Address) {
        scan::for_each_slot::<W>(object, |slot| {
            if let Some(referent) = slot.get::<W>().filter(|&referent| !self.stays(referent)) {
                let moved = self.forward(referent);
                slot.set::<W>(Some(moved));
                if moved.address() < self.old_bottom && target >= self.old_bottom {
                    self.generations.cards.dirty(target + (slot.address() - object.address()));
                }
            }
        });
    }

    #[inline(always)]
    pub fn record_move(&self, target: Address, size: usize) {
        if target >= self.old_bottom {
            self.generations.starts.record(target, size);
        }
    }

    pub fn live(&self) -> &Bitmap {
        &self.tables.live
    }

    /// Tells the spaces what they hold, once everything has moved. Returns how many bytes were promoted.
    pub fn finish(self) -> usize {
        let mut start = 0;
        for (space, end) in self.spaces.into_iter().zip(self.ends) {
            space.grow_to(end - start);
            space.set_top(space.bottom() + (end - start));
            start = end;
        }
        self.ends[0] - self.live_old_bytes
    }
}
