//! The Serial collector: one thread, with the world stopped throughout.
//!
//! Objects start in eden. [`scavenge`] copies the living ones between the survivor spaces until they are old enough to
//! promote. [`compact`] collects everything: when asked, when the old generation had to grow, or when it may not have
//! room for the next promotions. Only after that is the heap resized.

mod compact;
mod generations;
mod mark;
mod policy;
mod scavenge;

use std::ops::Range;

use parking_lot::Mutex;

use self::compact::Tables;
use self::generations::Generations;
use self::policy::Policy;
use crate::access::{self, Barriers};
use crate::cards::card_start;
use crate::collector::{Collector, Outcome, Pause};
use crate::layout::CARD_SIZE;
use crate::{Address, Cause, CollectionKind, HeapError, HeapSettings, HeapUsage, ObjRef, with_barriers};

pub(crate) struct Serial {
    generations: Generations,
    settings: HeapSettings,
    // Only collections take these locks.
    policy: Mutex<Policy>,
    tables: Mutex<Tables>,
}

impl Serial {
    pub fn new(start: Address, settings: &HeapSettings) -> Result<Serial, HeapError> {
        let generations = Generations::new(start, settings)?;
        access::set_mode(settings.use_compressed_oops, generations.cards.bias());
        Ok(Serial {
            generations,
            settings: settings.clone(),
            policy: Mutex::new(Policy::new(settings)),
            tables: Mutex::new(Tables::new(start, settings.max_size)?),
        })
    }

    fn belongs_in_old(&self, bytes: usize) -> bool {
        self.settings.pretenures(bytes) || bytes > self.generations.eden.capacity()
    }

    /// Returns whether that was enough; if not, a full collection must follow.
    fn collect_young(&self, pause: &mut Pause, cause: Cause) -> bool {
        let (generations, mut policy) = (&self.generations, self.policy.lock());
        let before = generations.usage();
        if !policy.young_collection_is_safe(&before) {
            return false;
        }
        let mut failed = false;
        pause.record(CollectionKind::Young, cause, false, |roots| {
            let threshold = policy.tenuring_threshold;
            let outcome = with_barriers!(B => scavenge::run::<<B as Barriers>::Width>(generations, roots, threshold));
            failed = outcome.promotion_failed;
            policy.record_ages(outcome.ages, &self.settings, before.to.capacity);
            policy.record_promotion(outcome.promoted_bytes);
            self.with_tenuring(outcome, &policy)
        });
        !failed && generations.old.capacity() == before.old.capacity
    }

    /// Sizes the heap for an allocation of `wanted` bytes to follow.
    fn collect_full(&self, pause: &mut Pause, cause: Cause, clear_soft: bool, wanted: usize) {
        let (generations, mut policy) = (&self.generations, self.policy.lock());
        let (old, free_ratios) = (&generations.old, pause.heap.free_ratios());
        pause.record(CollectionKind::Full, cause, clear_soft, |roots| {
            let tables = &mut self.tables.lock();
            let outcome = with_barriers!(B => compact::run::<<B as Barriers>::Width>(generations, tables, roots));
            // Without this sample, one large promotion could rule out young collections for good.
            policy.record_promotion(outcome.promoted_bytes);
            let goes_to_old = self.belongs_in_old(wanted) && wanted <= old.limit() - old.top();
            let needed = old.used() + if goes_to_old { wanted } else { 0 };
            // SAFETY: the pause shows that the world is stopped.
            unsafe {
                old.resize(policy.old_capacity(&old.usage(), needed, free_ratios));
                generations.resize_young(Policy::young_size(&self.settings, &old.usage()));
            }
            self.with_tenuring(outcome, &policy)
        });
    }

    fn with_tenuring(&self, outcome: Outcome, policy: &Policy) -> Outcome {
        let desired_survivor_size = Policy::desired_survivor_size(&self.settings, self.generations.to().capacity());
        Outcome { ages: policy.ages, tenuring_threshold: policy.tenuring_threshold, desired_survivor_size, ..outcome }
    }

    /// After a full collection: takes room wherever there is some, growing a space if need be.
    fn allocate_anywhere(&self, _: &Pause, bytes: usize) -> Option<Address> {
        let generations = &self.generations;
        self.allocate_object(bytes).or_else(|| {
            let spaces = [&generations.old, &generations.eden];
            let space = spaces.into_iter().find(|space| bytes <= space.limit() - space.top())?;
            // SAFETY: the pause shows that the world is stopped.
            unsafe { space.resize(space.capacity().max(space.used() + bytes)) };
            generations.allocate_old(bytes).or_else(|| generations.allocate_young(bytes))
        })
    }
}

impl Collector for Serial {
    fn allocate_buffer(&self, needed: usize, wanted: usize) -> Option<(Address, usize)> {
        self.generations.eden.allocate(needed, wanted)
    }

    fn allocate_object(&self, bytes: usize) -> Option<Address> {
        let generations = &self.generations;
        if self.belongs_in_old(bytes) { generations.allocate_old(bytes) } else { generations.allocate_young(bytes) }
    }

    fn collect(&self, pause: &mut Pause, kind: CollectionKind, cause: Cause) {
        if kind == CollectionKind::Full || !self.collect_young(pause, cause) {
            self.collect_full(pause, cause, cause == Cause::MetadataClearSoftReferences, 0);
        }
    }

    fn collect_for_allocation(&self, pause: &mut Pause, bytes: usize) -> Option<Address> {
        // Another thread may have collected while this one waited to stop the world.
        if let Some(memory) = self.allocate_object(bytes) {
            return Some(memory);
        }
        if !self.belongs_in_old(bytes) && self.collect_young(pause, Cause::AllocationFailure) {
            return self.generations.allocate_young(bytes);
        }
        [false, true].into_iter().find_map(|clear_soft| {
            self.collect_full(pause, Cause::AllocationFailure, clear_soft, bytes);
            self.allocate_anywhere(pause, bytes)
        })
    }

    fn usage(&self) -> HeapUsage {
        self.generations.usage()
    }

    fn used_ranges(&self) -> Vec<Range<Address>> {
        self.generations.spaces().iter().map(|space| space.used_range()).collect()
    }

    fn audit_object(&self, object: ObjRef) -> Result<(), String> {
        let (start, last_card) = (object.address(), card_start(object.field(object.size() - 1)));
        if self.generations.is_young(start) || last_card < start {
            return Ok(());
        }
        for card in [card_start(start + (CARD_SIZE - 1)), last_card] {
            let recorded = self.generations.starts.object_covering(card);
            if recorded != start {
                return Err(format!("covers the card at {card:?}, whose recorded object start is {recorded:?}"));
            }
        }
        Ok(())
    }

    fn audit_reference(&self, slot: Address, target: ObjRef) -> Result<(), String> {
        let generations = &self.generations;
        if !generations.is_young(slot) && generations.is_young(target.address()) && !generations.cards.is_dirty(slot) {
            return Err(format!("which is young, but the card of the old slot {slot:?} is clean"));
        }
        Ok(())
    }
}
