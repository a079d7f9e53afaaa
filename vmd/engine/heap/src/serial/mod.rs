//! The Serial collector: one thread, with the world stopped throughout.
//!
//! Objects start in eden. [`scavenge`] copies the living ones between the survivor spaces until they are old enough to
//! promote. [`compact`] collects everything: when asked, when the old generation had to grow, or when it may not have
//! room for the next promotions. Only after that is the heap resized.
//!
//! ParNew is the same heap and policy, with the young collection of [`crate::parallel`].

pub(crate) mod compact;
mod mark;
mod scavenge;

use std::ops::Range;

use parking_lot::Mutex;

use crate::access::with_width;
use crate::collector::{Collector, Pause};
use crate::gang::Gang;
use crate::generational::Generations;
use crate::generational::plan::Tables;
use crate::generational::policy::Policy;
use crate::{Address, Cause, CollectionKind, CollectorKind, HeapError, HeapSettings, HeapUsage, ObjRef, parallel};

pub(crate) struct Serial {
    generations: Generations,
    settings: HeapSettings,
    /// Under ParNew.
    gang: Option<Gang>,
    // Only collections take these locks.
    policy: Mutex<Policy>,
    tables: Mutex<Tables>,
}

impl Serial {
    pub fn new(start: Address, settings: &HeapSettings) -> Result<Serial, HeapError> {
        Ok(Serial {
            generations: Generations::new(start, settings)?,
            settings: settings.clone(),
            gang: (settings.collector == CollectorKind::ParNew).then(|| Gang::new(settings.parallel_gc_threads)),
            policy: Mutex::new(Policy::new(settings)),
            tables: Mutex::new(Tables::new(start, settings.reserved_size())?),
        })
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
            let outcome = with_width!(W => match &self.gang {
                None => scavenge::run::<W>(generations, roots, threshold),
                Some(gang) => parallel::scavenge::run::<W>(generations, gang, roots, threshold),
            });
            failed = outcome.promotion_failed;
            policy.record_ages(outcome.ages, &self.settings, before.to.capacity);
            policy.record_promotion(outcome.promoted_bytes);
            policy.report(generations, &self.settings, outcome)
        });
        !failed && generations.old.capacity() == before.old.capacity
    }

    /// Sizes the heap for an allocation of `wanted` bytes to follow.
    fn collect_full(&self, pause: &mut Pause, cause: Cause, clear_soft: bool, wanted: usize) {
        let (generations, mut policy) = (&self.generations, self.policy.lock());
        let free_ratios = pause.heap.free_ratios();
        pause.record(CollectionKind::Full, cause, clear_soft, |roots| {
            let outcome = with_width!(W => compact::run::<W>(generations, &mut self.tables.lock(), roots));
            // Without this sample, one large promotion could rule out young collections for good.
            policy.record_promotion(outcome.promoted_bytes);
            let needed = generations.needed_in_old(&self.settings, wanted);
            // SAFETY: the pause shows that the world is stopped.
            unsafe { policy.resize(generations, &self.settings, needed, free_ratios) };
            policy.report(generations, &self.settings, outcome)
        });
    }
}

impl Collector for Serial {
    fn allocate_buffer(&self, needed: usize, wanted: usize) -> Option<(Address, usize)> {
        self.generations.eden.allocate(needed, wanted)
    }

    fn allocate_object(&self, bytes: usize) -> Option<Address> {
        self.generations.allocate(&self.settings, bytes)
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
        if !self.generations.belongs_in_old(&self.settings, bytes)
            && self.collect_young(pause, Cause::AllocationFailure)
        {
            return self.generations.allocate_young(bytes);
        }
        [false, true].into_iter().find_map(|clear_soft| {
            self.collect_full(pause, Cause::AllocationFailure, clear_soft, bytes);
            self.generations.allocate_anywhere(&self.settings, bytes)
        })
    }

    fn usage(&self) -> HeapUsage {
        self.generations.usage()
    }

    fn outline(&self) -> crate::Outline {
        self.generations.outline()
    }

    fn used_ranges(&self) -> Vec<Range<Address>> {
        self.generations.used_ranges()
    }

    fn audit_object(&self, object: ObjRef) -> Result<(), String> {
        self.generations.audit_object(object)
    }

    fn audit_reference(&self, slot: Address, target: ObjRef) -> Result<(), String> {
        self.generations.audit_reference(slot, target)
    }
}
