//! `java.lang.ref`: discovery while tracing, and processing afterwards.
//!
//! 1. A tracer offers each reference whose referent it has not reached. If it is taken, the referent is not traced.
//! 2. When tracing ends, soft and weak references to unreached objects are cleared.
//! 3. The unreached referents of final references are traced after all, with discovery off.
//! 4. Phantom references to objects that are still unreached are cleared.
//!
//! Each reference dealt with in 2 to 4 joins the pending list, which the JDK's reference handler empties.

use crate::access::Width;
use crate::scan::Slot;
use crate::{ObjRef, ReferenceKind, ReferenceLayout, ShapeKind};

/// A collector's tracing, as reference processing needs it.
pub(crate) trait Tracer {
    type Width: Width;

    /// Where the object is now, or `None` if it has not been reached.
    fn survivor(&self, object: ObjRef) -> Option<ObjRef>;

    /// Traces everything reachable from the slot.
    fn keep_alive(&mut self, slot: Slot);

    /// Writes a survivor or null, with whatever bookkeeping the collector needs.
    fn store(&mut self, slot: Slot, value: Option<ObjRef>);

    fn discovery(&mut self) -> &mut Discovery;
}

/// The references found in one collection.
#[derive(Default)]
pub(crate) struct Discovery {
    /// `None` turns discovery off.
    layout: Option<ReferenceLayout>,
    /// Soft references last used before this time may be cleared.
    soft_cutoff: i64,
    found: [Vec<ObjRef>; 4],
}

impl Discovery {
    pub fn new(layout: Option<ReferenceLayout>, soft_cutoff: i64) -> Discovery {
        Discovery { layout, soft_cutoff, found: Default::default() }
    }

    /// An empty list under the same rules, for another thread.
    pub fn fork(&self) -> Discovery {
        Discovery::new(self.layout, self.soft_cutoff)
    }

    pub fn merge(&mut self, other: Discovery) {
        self.found.iter_mut().zip(other.found).for_each(|(all, more)| all.extend(more));
    }

    /// For a collector that processes them itself. They are indexed by [`ReferenceKind`].
    pub fn take_found(&mut self) -> [Vec<ObjRef>; 4] {
        std::mem::take(&mut self.found)
    }

    /// The slot that [`Discovery::discover`] would return for this object.
    pub fn referent_slot(&self, object: ObjRef) -> Option<Slot> {
        let layout = self.layout.filter(|_| matches!(object.shape().kind(), ShapeKind::Reference(_)))?;
        // SAFETY: every reference has this field.
        Some(unsafe { Slot::at(object, layout.referent) })
    }

    /// Drops the references that the program has cleared since they were found, which must not become pending.
    pub fn forget_cleared<W: Width>(&mut self) {
        let mut found = std::mem::take(&mut self.found);
        for references in &mut found {
            references.retain(|&reference| self.referent_slot(reference).and_then(Slot::get::<W>).is_some());
        }
        self.found = found;
    }

    /// Offers a reference, once. If it is taken, returns the slot that the tracer must leave alone.
    pub fn discover<W: Width>(
        &mut self,
        reference: ObjRef,
        kind: ReferenceKind,
        is_reached: impl FnOnce(ObjRef) -> bool,
    ) -> Option<Slot> {
        let layout = self.layout?;
        // SAFETY: the layout names the reference fields that every reference has.
        let (referent, next) = unsafe { (Slot::at(reference, layout.referent), Slot::at(reference, layout.next)) };
        let is_strong = is_reached(referent.get::<W>()?)
            || match kind {
                // SAFETY: soft references have this field.
                ReferenceKind::Soft => self.soft_cutoff <= unsafe { reference.field(layout.soft_timestamp).read() },
                // It has been made pending before, and now holds its referent for the finalizer.
                ReferenceKind::Final => next.get::<W>().is_some(),
                ReferenceKind::Weak | ReferenceKind::Phantom => false,
            };
        (!is_strong).then(|| {
            self.found[kind as usize].push(reference);
            referent
        })
    }
}

/// Runs steps 2 to 4, and returns how many references of each kind were put in front of `pending`.
pub(crate) fn process<T: Tracer>(tracer: &mut T, pending: &mut Option<ObjRef>) -> [usize; 4] {
    let Discovery { layout: Some(layout), mut found, .. } = std::mem::take(tracer.discovery()) else {
        return [0; 4];
    };
    // SAFETY: only references and the offsets of the layout's reference fields are passed.
    let slot = |reference, offset| unsafe { Slot::at(reference, offset) };
    for kind in [ReferenceKind::Soft, ReferenceKind::Weak, ReferenceKind::Final, ReferenceKind::Phantom] {
        let references = &mut found[kind as usize];
        // Decide for all before reviving any, so that objects that die together are finalized together.
        references.retain(|&reference| {
            let referent = slot(reference, layout.referent);
            let survivor = referent.get::<T::Width>().and_then(|object| tracer.survivor(object));
            if survivor.is_some() || kind != ReferenceKind::Final {
                tracer.store(referent, survivor);
            }
            survivor.is_none()
        });
        for &reference in &*references {
            if kind == ReferenceKind::Final {
                tracer.keep_alive(slot(reference, layout.referent));
                tracer.store(slot(reference, layout.next), Some(reference));
            }
            tracer.store(slot(reference, layout.discovered), pending.replace(reference));
        }
    }
    found.map(|references| references.len())
}
