//! Allocation stalls: a thread that finds no memory waits for a cycle to free some, while the others go on.
//!
//! It runs out of memory only when a whole cycle, begun during its wait and with soft references cleared, has left too
//! little. Others may take what a cycle frees, so a thread that needs a large page claims that much beforehand.

use std::sync::atomic::Ordering::Relaxed;

use super::Z;
use crate::collector::Collector;
use crate::{Address, Cause};

struct Waiter {
    id: u64,
    /// The size of the page that it needs, and how much others have to leave free.
    size: usize,
    claim: usize,
    /// How many cycles have to finish before it may give up.
    awaited: u64,
}

#[derive(Default)]
pub(super) struct Waiters {
    /// Oldest first.
    queue: Vec<Waiter>,
    next_id: u64,
}

impl Waiters {
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// With `None`, all claims.
    pub fn claimed_before(&self, id: Option<u64>) -> usize {
        self.queue.iter().take_while(|waiter| Some(waiter.id) != id).map(|waiter| waiter.claim).sum()
    }

    /// Whether one of them needs more than is `free`, and a further cycle.
    pub fn need_cycle(&self, free: usize, finished: u64) -> bool {
        self.queue.iter().any(|waiter| waiter.size > free && waiter.awaited > finished)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    /// As from [`Heap::collect_for_allocation`](crate::Heap::collect_for_allocation).
    Allocated(Address),
    /// Let the collector take steps until one has freed memory or finished a cycle, or another stall has ended.
    Wait,
    OutOfMemory,
}

pub struct Stall<'a> {
    z: &'a Z,
    id: u64,
    bytes: usize,
    size: usize,
    awaited: u64,
}

impl<'a> Stall<'a> {
    pub(super) fn new(z: &'a Z, bytes: usize) -> Stall<'a> {
        let (pages, awaited) = (&z.space.pages, z.started_cycles.load(Relaxed) + 1);
        let large = pages.large_size(bytes);
        let (size, claim) = (large.unwrap_or(pages.page_size()), large.filter(|&size| size <= z.settings.max_size));
        let id = pages.with_waiters(|waiters| {
            waiters.next_id += 1;
            waiters.queue.push(Waiter { id: waiters.next_id, size, claim: claim.unwrap_or(0), awaited });
            waiters.next_id
        });
        Stall { z, id, bytes, size, awaited }
    }

    /// The thread is in a state that holds collections back.
    pub fn attempt(&mut self) -> Attempt {
        let (z, pages, max) = (self.z, &self.z.space.pages, self.z.settings.max_size);
        let cycle = z.last_cycle.lock().filter(|cycle| cycle.id + 1 >= self.awaited);
        let has_room = || pages.with_waiters(|all| pages.used() + all.claimed_before(Some(self.id)) + self.size <= max);
        let had_room = has_room();
        if let Some(memory) = pages.allocate_object(self.bytes, Some(self.id)) {
            return Attempt::Allocated(memory);
        }
        let lacks_addresses = pages.large_size(self.bytes).is_some() && had_room && has_room();
        match cycle {
            Some(cycle) if lacks_addresses || cycle.retained() + self.size > max => return Attempt::OutOfMemory,
            Some(_) => {
                self.awaited = z.started_cycles.load(Relaxed) + 1;
                pages.with_waiters(|all| {
                    all.queue.iter_mut().filter(|it| it.id == self.id).for_each(|it| it.awaited = self.awaited);
                });
            }
            None if lacks_addresses => _ = z.request_cycle(Cause::AllocationStall),
            None => {}
        }
        Attempt::Wait
    }
}

impl Drop for Stall<'_> {
    fn drop(&mut self) {
        self.z.space.pages.with_waiters(|waiters| waiters.queue.retain(|waiter| waiter.id != self.id));
    }
}
