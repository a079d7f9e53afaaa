//! The mark of an object that a copying collection has reached.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Address, ObjRef};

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
