//! Checks a concurrent marking with a plain trace, while the world is stopped.

use std::collections::HashSet;

use crate::access::Width;
use crate::references::Discovery;
use crate::{CollectionKind, Host, ObjRef, scan};

/// Describes a strongly reachable object that is not marked, and what points to it.
pub(crate) fn check<W: Width>(
    is_marked: impl Fn(ObjRef) -> bool,
    host: &mut dyn Host,
    kind: CollectionKind,
    pending: Option<ObjRef>,
    discovery: &Discovery,
) -> Result<(), String> {
    // Each target comes with the object and the offset that hold it, unless a root does.
    let mut work: Vec<(ObjRef, Option<(ObjRef, usize)>)> = pending.map(|head| (head, None)).into_iter().collect();
    host.visit_strong_roots(kind, &mut |root| work.extend(root.map(|target| (target, None))));
    let mut seen = HashSet::new();
    while let Some((object, holder)) = work.pop() {
        if !seen.insert(object) {
            continue;
        }
        if !is_marked(object) {
            let holder =
                holder.map_or("a root".into(), |(holder, offset)| format!("offset {offset} of object {holder:?}"));
            return Err(format!("{holder} points to object {object:?}, which is not marked"));
        }
        if !object.shape().is_permanent() {
            work.extend(
                object.shape().mirror().map(|mirror| (mirror, Some((object, crate::layout::CLASS_WORD_OFFSET)))),
            );
        }
        let referent = discovery.referent_slot(object);
        scan::for_each_slot::<W>(object, |slot| {
            let target = slot.get::<W>().filter(|_| Some(slot) != referent);
            work.extend(target.map(|target| (target, Some((object, slot.address() - object.address())))));
        });
    }
    Ok(())
}
