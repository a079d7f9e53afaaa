//! Where an object has gone: the mark of one that a copying collection has reached, and the roots after a compaction.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Address, CollectionKind, Host, ObjRef, RootVisitor, scan};

/// How far ahead of a copy its destination is fetched.
const COPY_PREFETCH_BYTES: usize = 512;

/// In the low bits of a mark: the rest is the address of the copy.
pub(crate) const FORWARDED: u64 = 0b011;
/// As a lock word: the object stays. Its hash and age are intact.
pub(crate) const SELF_FORWARDED: u32 = 0b111;
pub(crate) const AGE_SHIFT: u32 = 32;

/// Threads that copy race to set it. It is relaxed, since a loser takes the copy's address and never looks inside.
#[inline(always)]
pub(crate) fn mark_word<'a>(object: ObjRef) -> &'a AtomicU64 {
    // SAFETY: every object starts with its mark, and the world is stopped.
    unsafe { AtomicU64::from_ptr(object.address().as_ptr()) }
}

#[inline(always)]
pub(crate) fn mark_of(object: ObjRef) -> u64 {
    mark_word(object).load(Relaxed)
}

/// Where an object has gone, if it has been reached.
#[inline(always)]
pub(crate) fn forwarded(object: ObjRef, mark: u64) -> Option<ObjRef> {
    if mark & FORWARDED != FORWARDED {
        None
    } else if mark as u32 == SELF_FORWARDED {
        Some(object)
    } else {
        // SAFETY: the collector wrote the address of the copy here.
        Some(unsafe { ObjRef::from_address(Address::new((mark ^ FORWARDED) as usize)) })
    }
}

/// Changes the mark, or returns where the thread that did so first has put the object.
#[inline(always)]
fn race(object: ObjRef, mark: u64, changed: u64) -> Result<(), ObjRef> {
    match mark_word(object).compare_exchange(mark, changed, Relaxed, Relaxed) {
        Ok(_) => Ok(()),
        Err(winner) => Err(forwarded(object, winner).expect("only forwarding changes a mark")),
    }
}

/// Copies an object, `older` collections older, unless another thread forwards it first.
///
/// # Safety
/// `target` is free memory of the object's `size`.
#[inline(always)]
pub(crate) unsafe fn race_to_copy(
    object: ObjRef,
    mark: u64,
    target: Address,
    size: usize,
    older: u32,
) -> Result<ObjRef, ObjRef> {
    // Nobody looks inside the copy but this thread, so the race can be settled before there is anything in it.
    race(object, mark, target.as_usize() as u64 | FORWARDED)?;
    scan::prefetch(target + COPY_PREFETCH_BYTES);
    // SAFETY: the caller's contract; the memory becomes an object here.
    unsafe {
        scan::move_object(object.address(), target, size);
        target.write(mark + (u64::from(older) << AGE_SHIFT));
        Ok(ObjRef::from_address(target))
    }
}

/// Forwards an object to itself, which overwrites its lock word, unless another thread forwards it first.
pub(crate) fn race_to_stay(object: ObjRef, mark: u64) -> Result<(), ObjRef> {
    race(object, mark, mark ^ u64::from(mark as u32 ^ SELF_FORWARDED))
}

/// Forwarding twice would be wrong in a compaction, and the host may report a slot twice. So one pass forwards and
/// tags each slot, and a second removes the tags.
pub(crate) fn adjust_roots(host: &mut dyn Host, pending: &mut Option<ObjRef>, forward: impl Fn(ObjRef) -> ObjRef) {
    const TAG: usize = 1;
    *pending = pending.map(&forward);
    let mut visit_all = |visit: &mut RootVisitor| {
        host.visit_strong_roots(CollectionKind::Full, visit);
        host.visit_weak_roots(CollectionKind::Full, visit);
    };
    visit_all(&mut |root| {
        if let Some(object) = root.filter(|object| object.address().as_usize() & TAG == 0) {
            // SAFETY: the host does not follow slots during a collection, and the tag is removed below.
            *root = unsafe { ObjRef::from_bits(forward(object).address().as_usize() | TAG) };
        }
    });
    // SAFETY: without its tag, the slot is null or the object's new address.
    visit_all(&mut |root| *root = unsafe { ObjRef::from_bits(ObjRef::to_bits(*root) & !TAG) });
}
