//! The concurrent marking.
//!
//! The marker and the barriers both give a slot the good colour once its target is sure to be marked, and each skips
//! the slots that have it. The program can hold only what was a root, what it loaded and what is new, so it has no way
//! to hide an object.
//!
//! What only a finalizer can reach is marked too, but as *finalizable*, so that the fate of every object is known at
//! mark end. A strong path that turns up later marks it again.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::fence;

use super::barrier::word;
use super::colour;
use super::space::Space;
use crate::access::Wide;
use crate::references::Discovery;
use crate::scan::{self, PrefetchQueue, Slot, Slots};
use crate::{Host, ObjRef, ReferenceKind, ShapeKind};

#[derive(Default)]
struct Work {
    /// Objects that have been reached, and may not be marked yet.
    stack: Vec<ObjRef>,
    /// Parts of long arrays that are yet to be scanned.
    arrays: Vec<Slots>,
}

/// What a marking carries from one step to the next.
#[derive(Default)]
pub(super) struct Marking {
    /// Finalizable and strong.
    work: [Work; 2],
    pub has_finalizable: bool,
    pub discovery: Discovery,
    /// How many references of each kind were met.
    pub encountered: [usize; 4],
}

impl Marking {
    pub fn add_root(&mut self, object: Option<ObjRef>) {
        self.work[1].stack.extend(object);
    }

    /// Adds the unguarded roots of live owners, and returns whether any was unmarked.
    pub fn add_unguarded_roots(&mut self, space: &Space, host: &mut dyn Host) -> bool {
        let mut found = false;
        host.visit_unguarded_roots(&mut |owner, object| {
            if !space.is_strongly_live(object) && space.is_strongly_live(owner) {
                self.add_root(Some(object));
                found = true;
            }
        });
        found
    }

    /// Takes about `steps` steps. Returns whether nothing is left to do.
    pub fn trace(&mut self, space: &Space, steps: usize) -> bool {
        space.empty_inboxes(&mut self.work[1].stack);
        let mut marker = Marker { space, state: self };
        marker.trace::<true>(steps) && marker.trace::<false>(steps)
    }

    pub fn free_stacks(&mut self) {
        self.work = Default::default();
    }
}

struct Marker<'a> {
    space: &'a Space,
    state: &'a mut Marking,
}

impl Marker<'_> {
    #[inline(always)]
    fn work<const STRONG: bool>(&mut self) -> &mut Work {
        &mut self.state.work[usize::from(STRONG)]
    }

    fn trace<const STRONG: bool>(&mut self, mut steps: usize) -> bool {
        let mut queue = PrefetchQueue::new();
        while steps > 0 {
            if let Some(object) = queue.next(&mut self.work::<STRONG>().stack, ObjRef::address) {
                self.visit::<STRONG>(object);
                steps -= 1;
            } else if let Some(elements) = self.work::<STRONG>().arrays.pop() {
                self.scan_elements::<STRONG>(elements);
                steps = steps.saturating_sub(scan::ARRAY_CHUNK / 8);
            } else {
                return true;
            }
        }
        while let Some(waiting) = queue.next(&mut Vec::new(), ObjRef::address) {
            self.work::<STRONG>().stack.push(waiting);
        }
        false
    }

    /// Returns whether the object has yet to be scanned at this strength.
    #[inline(always)]
    fn mark<const STRONG: bool>(&mut self, object: ObjRef) -> bool {
        let (space, address) = (self.space, object.address());
        if space.marks.is_claimed(address) {
            return STRONG && self.state.has_finalizable && space.finalizable.replace(address, false);
        }
        if !STRONG {
            self.state.has_finalizable = true;
            space.finalizable.replace(address, true);
            fence(Release);
        }
        space.marks.replace(address, true);
        let live_bytes = &space.pages.entry(address).live_bytes;
        live_bytes.store(live_bytes.load(Relaxed) + object.size(), Relaxed);
        true
    }

    #[inline(always)]
    fn visit<const STRONG: bool>(&mut self, object: ObjRef) {
        if !self.mark::<STRONG>(object) {
            return;
        }
        let shape = object.shape();
        if let Some(mirror) = shape.mirror().filter(|_| !shape.is_permanent()) {
            // A class is older than its instances, so its mirror is not new.
            self.push::<STRONG>(mirror);
        }
        match shape.kind() {
            ShapeKind::Instance => scan::for_each_field(object, shape, |slot| self.follow::<STRONG>(slot)),
            ShapeKind::PrimitiveArray => {}
            ShapeKind::ObjectArray => self.scan_elements::<STRONG>(Slots::of_array::<Wide>(object)),
            ShapeKind::Reference(kind) if STRONG => self.scan_reference(object, kind),
            ShapeKind::Mirror | ShapeKind::Reference(_) => self.scan_plainly::<STRONG>(object, None),
        }
    }

    #[inline(always)]
    fn push<const STRONG: bool>(&mut self, object: ObjRef) {
        let (space, address) = (self.space, object.address());
        if !space.marks.is_claimed(address)
            || STRONG && self.state.has_finalizable && space.finalizable.is_claimed(address)
        {
            self.work::<STRONG>().stack.push(object);
        }
    }

    #[inline(always)]
    fn follow<const STRONG: bool>(&mut self, slot: Slot) {
        let slot = word(slot.address());
        let seen = slot.load(Acquire);
        if colour::is_bad(seen) && (STRONG || !colour::is_marked(seen)) {
            let target = self.space.locate(seen);
            let colour = if STRONG { colour::good() } else { colour::finalizable() };
            // If this fails, the program has put something good there.
            let _ = slot.compare_exchange(seen, target.address().as_usize() | colour, Release, Relaxed);
            self.push::<STRONG>(target);
        }
    }

    #[inline(always)]
    fn scan_elements<const STRONG: bool>(&mut self, elements: Slots) {
        let chunk = elements.first_chunk::<Wide>(&mut self.work::<STRONG>().arrays);
        chunk.for_each::<Wide>(|slot| self.follow::<STRONG>(slot));
    }

    #[inline(never)]
    fn scan_plainly<const STRONG: bool>(&mut self, object: ObjRef, except: Option<Slot>) {
        scan::for_each_slot::<Wide>(object, |slot| {
            if Some(slot) != except {
                self.follow::<STRONG>(slot);
            }
        });
    }

    #[inline(never)]
    fn scan_reference(&mut self, reference: ObjRef, kind: ReferenceKind) {
        let space = self.space;
        // Read as plain words, the slots keep their colours and pass no barrier.
        let is_reached = |word: ObjRef| space.is_strongly_live(space.locate(word.address().as_usize()));
        let referent = self.state.discovery.discover::<Wide>(reference, kind, is_reached);
        self.state.encountered[kind as usize] += 1;
        referent.filter(|_| kind == ReferenceKind::Final).into_iter().for_each(|slot| self.follow::<false>(slot));
        self.scan_plainly::<true>(reference, referent);
    }
}
