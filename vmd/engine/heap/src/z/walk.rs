//! Finds objects by tracing from the roots, while the world is stopped in any phase. It marks and heals nothing.

use std::sync::atomic::Ordering::Relaxed;

use super::barrier::word;
use super::space::Phase;
use super::{Z, colour};
use crate::access::Wide;
use crate::bitmap::Bitmap;
use crate::collector::{Collector, Pause};
use crate::layout::CLASS_WORD_OFFSET;
use crate::references::Discovery;
use crate::scan::{self, Slot};
use crate::{CollectionKind, Host, ObjRef};

fn roots(host: &mut dyn Host, pending: Option<ObjRef>, with_weak: bool) -> Vec<ObjRef> {
    let mut roots = Vec::from_iter(pending);
    host.visit_strong_roots(CollectionKind::Full, &mut |root| roots.extend(*root));
    if with_weak {
        host.visit_weak_roots(CollectionKind::Full, &mut |root| roots.extend(*root));
    }
    roots
}

impl Z {
    /// `follow` gets each holder, slot and contents, and gives the target to go on with. `visit` gets each object once,
    /// before anything in it is read.
    fn trace(
        &self,
        roots: Vec<ObjRef>,
        follow: impl Fn(ObjRef, Slot, usize) -> Result<Option<ObjRef>, String>,
        mut visit: impl FnMut(ObjRef) -> Result<(), String>,
    ) -> Result<(), String> {
        let pages = &self.space.pages;
        let mut seen =
            Bitmap::new(pages.usage().bottom, self.settings.reserved_size()).map_err(|error| error.to_string())?;
        let mut reach = |object: ObjRef, work: &mut Vec<ObjRef>| {
            if !pages.is_in_use(object.address()) {
                return Err(format!("object {object:?}, which is in no page"));
            } else if seen.set(object.address()) {
                visit(object).map_err(|why| format!("object {object:?}, {why}"))?;
                work.push(object);
            }
            Ok(())
        };
        let mut work = Vec::new();
        roots
            .into_iter()
            .try_for_each(|root| reach(root, &mut work))
            .map_err(|what| format!("a root points to {what}"))?;
        while let Some(holder) = work.pop() {
            let mirror = holder.shape().mirror().filter(|_| !holder.shape().is_permanent());
            let mut result = mirror.map_or(Ok(()), |it| reach(it, &mut work)).map_err(|what| (CLASS_WORD_OFFSET, what));
            scan::for_each_slot::<Wide>(holder, |slot| {
                let reference = word(slot.address()).load(Relaxed);
                if result.is_ok() && colour::strip(reference) != 0 {
                    result = follow(holder, slot, reference)
                        .and_then(|target| target.map_or(Ok(()), |target| reach(target, &mut work)))
                        .map_err(|what| (slot.address() - holder.address(), what));
                }
            });
            result.map_err(|(offset, what)| format!("offset {offset} of object {holder:?} points to {what}"))?;
        }
        Ok(())
    }

    /// Whether the slot is a referent that the marking found dead, and that has yet to be cleared.
    fn is_doomed(&self, discovery: &Discovery, holder: ObjRef, slot: Slot, target: ObjRef) -> bool {
        self.space.phase() == Phase::Clearing
            && discovery.referent_slot(holder) == Some(slot)
            && !self.space.is_live(target)
    }

    /// Visits what the program could reach, by any strength. It moves what has to move, so that `visit` can load.
    pub fn for_each_reachable(&self, pause: &mut Pause, visit: &mut dyn FnMut(ObjRef)) {
        let discovery = Discovery::new(pause.heap.reference_layout.get().copied(), 0);
        let follow = |holder, slot, reference| {
            let target = self.space.current(reference, self.space.phase());
            Ok(Some(target).filter(|_| !self.is_doomed(&discovery, holder, slot, target)))
        };
        let visit = |object| {
            visit(object);
            Ok(())
        };
        if let Err(problem) = self.trace(roots(pause.host, pause.heap.pending(), true), follow, visit) {
            panic!("the heap cannot be walked: {problem}");
        }
    }

    /// Checks the same objects, and the colours in them.
    pub fn verify(&self, pause: &mut Pause) -> Result<(), String> {
        let (heap, discovery) = (pause.heap, Discovery::new(pause.heap.reference_layout.get().copied(), 0));
        let follow = |holder, slot: Slot, reference: usize| {
            if !heap.contains(crate::Address::new(reference)) {
                return Err(format!("{reference:#x}, which is outside the heap"));
            }
            let target = self.space.locate(reference);
            self.audit_reference(slot.address(), target).map_err(|why| format!("object {target:?}, {why}"))?;
            Ok(Some(target).filter(|_| !self.is_doomed(&discovery, holder, slot, target)))
        };
        self.trace(roots(pause.host, heap.pending(), true), follow, |object| self.audit_object(object))
    }

    /// Describes a strongly reachable object that a finished marking missed, or a slot that it left bad.
    pub(super) fn audit_marking(
        &self,
        host: &mut dyn Host,
        pending: Option<ObjRef>,
        discovery: &Discovery,
    ) -> Result<(), String> {
        let follow = |holder, slot, reference: usize| match discovery.referent_slot(holder) {
            referent if referent == Some(slot) => Ok(None),
            _ if colour::is_bad(reference) => Err(format!("{reference:#x}, whose colour is not the marking's")),
            _ => Ok(Some(self.space.locate(reference))),
        };
        let check =
            |object| if self.space.is_strongly_live(object) { Ok(()) } else { Err("which is not marked".into()) };
        self.trace(roots(host, pending, false), follow, check)
    }
}
