//! The load barrier. It *heals* a slot of a bad colour: it does whatever the phase requires for the target, and writes
//! the result back in the good colour. Stores are good too, so a healed slot stays good until the next pause.

use std::ptr;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use super::colour;
use super::space::{Phase, Space};
use crate::access::{Barriers, Wide, Width};
use crate::{Address, ObjRef, scan};

static SPACE: AtomicPtr<Space> = AtomicPtr::new(ptr::null_mut());

pub(super) fn install(space: &Space) {
    SPACE.store(ptr::from_ref(space).cast_mut(), Release);
}

fn space<'a>() -> &'a Space {
    // SAFETY: barriers run only on the objects of the one heap, which installed its space when it was made.
    unsafe { &*SPACE.load(Relaxed) }
}

#[inline(always)]
pub(super) fn word<'a>(slot: Address) -> &'a AtomicUsize {
    // SAFETY: callers pass reference slots, which are aligned words.
    unsafe { AtomicUsize::from_ptr(slot.as_ptr()) }
}

/// The slow path of a load. Returns the target's address.
///
/// # Safety
/// `slot` is a reference slot, and the [contract of accesses](crate::access) holds.
#[cold]
#[inline(never)]
pub unsafe extern "C" fn heal(slot: Address) -> usize {
    let (space, slot) = (space(), word(slot));
    loop {
        // The phase comes first: once references are processed, no slot is left that only their phase could heal.
        let (phase, seen) = (space.phase(), slot.load(Acquire));
        if !colour::is_bad(seen) {
            return colour::strip(seen);
        }
        let mut target = Some(space.current(seen, phase));
        match phase {
            Phase::Marking => target.into_iter().for_each(|target| space.keep_alive(target)),
            // Only a referent can have escaped the marking. If it is doomed, the program must not get it back.
            Phase::Clearing if !colour::is_marked(seen) => target = target.filter(|&it| space.is_strongly_live(it)),
            Phase::Clearing | Phase::Selecting | Phase::Relocating => {}
        }
        // Unlike the program's own null, a coloured one tells reference processing to enqueue.
        let address = ObjRef::to_bits(target);
        if slot.compare_exchange(seen, address | colour::good(), AcqRel, Relaxed).is_ok() {
            return address;
        }
    }
}

#[cold]
fn peek_slowly(slot: &AtomicUsize) -> Option<ObjRef> {
    let space = space();
    loop {
        let (phase, seen) = (space.phase(), slot.load(Acquire));
        if !colour::is_bad(seen) {
            // SAFETY: a good reference is null or current.
            return unsafe { ObjRef::from_bits(colour::strip(seen)) };
        }
        let target = space.current(seen, phase);
        let is_gone = phase == Phase::Clearing && !colour::is_marked(seen) && !space.is_live(target);
        // Had the collector moved on and changed its tables meanwhile, it would have healed the slot first.
        std::sync::atomic::fence(Acquire);
        if slot.load(Relaxed) == seen {
            return (!is_gone).then_some(target);
        }
    }
}

/// 64 bits: the address and a [colour](super::colour). Each read goes through the barrier.
#[derive(Clone, Copy)]
pub struct Coloured;

impl Width for Coloured {
    const SIZE: usize = Wide::SIZE;

    #[inline(always)]
    unsafe fn read(slot: Address, order: Ordering) -> usize {
        let seen = word(slot).load(order);
        // SAFETY: the caller's contract.
        if colour::is_bad(seen) { unsafe { heal(slot) } } else { colour::strip(seen) }
    }

    #[inline(always)]
    unsafe fn write(slot: Address, value: usize, order: Ordering) {
        word(slot).store(colour::paint(value), order);
    }

    #[inline]
    unsafe fn swap(slot: Address, value: usize) -> usize {
        // SAFETY: the caller's contract.
        unsafe { Self::read(slot, Relaxed) };
        colour::strip(word(slot).swap(colour::paint(value), SeqCst))
    }

    #[inline]
    unsafe fn compare_exchange(slot: Address, expected: usize, value: usize) -> usize {
        // SAFETY: the caller's contract.
        colour::strip(unsafe {
            Self::read(slot, Relaxed);
            Wide::compare_exchange(slot, colour::paint(expected), colour::paint(value))
        })
    }
}

#[derive(Clone, Copy)]
pub struct LoadBarrier;

impl Barriers for LoadBarrier {
    type Width = Coloured;

    #[inline]
    unsafe fn before_copying(start: Address, bytes: usize) {
        // SAFETY: the caller's contract.
        (0..bytes).step_by(Coloured::SIZE).for_each(|offset| _ = unsafe { Coloured::read(start + offset, Relaxed) });
    }

    #[inline]
    unsafe fn before_cloning(source: ObjRef) {
        scan::for_each_slot::<Coloured>(source, |slot| _ = slot.get::<Coloured>());
    }

    #[inline]
    unsafe fn keep_alive(object: ObjRef) {
        if space().phase() == Phase::Marking {
            space().keep_alive(object);
        }
    }

    #[inline]
    unsafe fn peek(object: ObjRef, offset: usize) -> Option<ObjRef> {
        let slot = word(object.field(offset));
        match slot.load(Acquire) {
            seen if colour::is_bad(seen) => peek_slowly(slot),
            // SAFETY: a good reference is null or current.
            seen => unsafe { ObjRef::from_bits(colour::strip(seen)) },
        }
    }
}
