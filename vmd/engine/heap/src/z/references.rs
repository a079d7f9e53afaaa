//! Processes the references that a marking discovered, while the program runs.
//!
//! The marks are final by now, and the barrier gives the same verdict on a soft or weak referent as this does.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::barrier::word;
use super::colour;
use super::space::Space;
use crate::{Heap, ObjRef, ReferenceKind, ReferenceLayout};

const KINDS: [ReferenceKind; 4] =
    [ReferenceKind::Soft, ReferenceKind::Weak, ReferenceKind::Final, ReferenceKind::Phantom];

/// Deals with up to `steps` references, strongest first, and counts those that become pending. Returns whether none
/// is left.
pub(super) fn process(
    space: &Space,
    heap: &Heap,
    found: &mut [Vec<ObjRef>; 4],
    enqueued: &mut [usize; 4],
    steps: usize,
) -> bool {
    let next = || KINDS.into_iter().find_map(|kind| Some((found[kind as usize].pop()?, kind)));
    for (reference, kind) in std::iter::from_fn(next).take(steps) {
        let layout = heap.reference_layout.get().expect("discovery needs the layout");
        if settle(space, layout, reference, kind) {
            enqueue(heap, layout, reference);
            enqueued[kind as usize] += 1;
        }
    }
    found.iter().all(Vec::is_empty)
}

/// Leaves the referent's slot good, and returns whether the reference is to be enqueued.
fn settle(space: &Space, layout: &ReferenceLayout, reference: ObjRef, kind: ReferenceKind) -> bool {
    let slot = word(reference.field(layout.referent));
    loop {
        let seen = slot.load(Acquire);
        if seen == 0 {
            return false;
        }
        let referent = (colour::strip(seen) != 0).then(|| space.locate(seen));
        let survives = referent.is_some_and(|referent| match kind {
            ReferenceKind::Phantom => space.is_live(referent),
            // A running finalizer may have handed it to the program since.
            ReferenceKind::Soft | ReferenceKind::Weak if !colour::is_bad(seen) => true,
            _ => space.is_strongly_live(referent),
        });
        let kept = referent.filter(|_| survives || kind == ReferenceKind::Final);
        if slot.compare_exchange(seen, colour::paint(ObjRef::to_bits(kept)), AcqRel, Relaxed).is_ok() {
            if !survives && kind == ReferenceKind::Final {
                word(reference.field(layout.next)).store(colour::paint(reference.address().as_usize()), Release);
            }
            return !survives;
        }
    }
}

/// The reference handler may take the list at any moment.
fn enqueue(heap: &Heap, layout: &ReferenceLayout, reference: ObjRef) {
    let _ = heap.pending.fetch_update(AcqRel, Acquire, |head| {
        word(reference.field(layout.discovered)).store(colour::paint(head), Relaxed);
        Some(reference.address().as_usize())
    });
}
