//! The full collection on one thread: sliding compaction.
//!
//! 1. [`mark`] sets a bit for every living word.
//! 2. A [`Plan`] works out the new addresses from those bits.
//! 3. Roots are pointed at the new addresses.
//! 4. One pass over the living objects moves each, and corrects its slots.

use super::mark;
use crate::access::Width;
use crate::collector::{Outcome, Phases, Roots};
use crate::generational::Generations;
use crate::generational::plan::{Plan, Tables};
use crate::{ObjRef, scan};

pub(crate) fn run<W: Width>(generations: &Generations, tables: &mut Tables, roots: Roots) -> Outcome {
    let Roots { host, pending, discovery } = roots;
    let mut phases = Phases::start();
    let enqueued_references = mark::run::<W>(&mut tables.live, host, pending, discovery);
    phases.finish("Mark live objects");
    let plan = Plan::new(generations, tables);
    phases.finish("Compute new object addresses");
    plan.adjust_roots(host, pending);
    phases.finish("Adjust pointers");
    generations.cards.clear();
    move_objects::<W>(&plan);
    let promoted_bytes = plan.finish();
    tables.clear();
    phases.finish("Move objects");
    Outcome { phases: phases.finished, promoted_bytes, enqueued_references, ..Outcome::default() }
}

fn move_objects<W: Width>(plan: &Plan) {
    let mut position = 0;
    for space in plan.spaces {
        plan.for_each_live(space.bottom(), space.top(), |object, size| {
            let (source, target) = (object.address(), plan.address_at(position));
            position += size;
            if target != source {
                // SAFETY: whatever was at `target` is dead or has moved already.
                unsafe { scan::move_object(source, target, size) };
                plan.record_move(target, size);
            }
            // SAFETY: the object is there now.
            plan.adjust_slots::<W>(unsafe { ObjRef::from_address(target) }, target);
        });
    }
}
