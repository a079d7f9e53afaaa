//! The pre-write barrier. While a marking is under way, the value that is about to be lost is handed to the marker. So
//! it finds everything that was reachable when it began: the *snapshot*.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::regions::Regions;
use crate::access::{Width, with_width};
use crate::{Address, ObjRef};

/// Null unless a marking is under way. Pauses write it, and restarting the world publishes it.
static MARKING: AtomicPtr<Regions> = AtomicPtr::new(std::ptr::null_mut());

const SHARDS: usize = 16;

#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Vec<ObjRef>>);

/// The unmarked objects that the program has let go of. Most values are young or marked and never get here, so a few
/// shared lists do, and no thread has a buffer to hand in.
#[derive(Default)]
pub(super) struct Overwritten([Shard; SHARDS]);

impl Overwritten {
    pub fn drain_into(&self, stack: &mut Vec<ObjRef>) {
        self.0.iter().for_each(|shard| stack.extend(std::mem::take(&mut *shard.0.lock())));
    }
}

/// # Safety
/// The world is stopped, and `regions` stays where it is until [`stop_marking`].
pub(super) unsafe fn start_marking(regions: &Regions) {
    MARKING.store(std::ptr::from_ref(regions).cast_mut(), Relaxed);
}

pub(super) fn stop_marking() {
    MARKING.store(std::ptr::null_mut(), Relaxed);
}

/// The address of a word that is not zero while [`keep_slot`] and [`keep_object`] have to be called.
pub fn marking_flag() -> usize {
    MARKING.as_ptr().addr()
}

#[inline(always)]
pub fn is_marking() -> bool {
    !MARKING.load(Relaxed).is_null()
}

/// Makes the current marking, if any, count the object as alive.
///
/// # Safety
/// The thread is in a state that holds collections back, and `object` is current.
#[inline(never)]
pub unsafe extern "C" fn keep_object(object: Option<ObjRef>) {
    // SAFETY: by the contract of `start_marking`, and only a pause ends a marking.
    if let (Some(regions), Some(object)) = (unsafe { MARKING.load(Relaxed).as_ref() }, object)
        && regions.is_unmarked(object)
    {
        let mut list = regions.overwritten.0[(object.address().as_usize() >> 12) % SHARDS].0.lock();
        if list.last() != Some(&object) {
            list.push(object);
        }
    }
}

/// The same for the object that a slot points to.
///
/// # Safety
/// As for [`keep_object`], and `slot` is a reference slot.
#[inline(never)]
pub unsafe extern "C" fn keep_slot(slot: Address) {
    // SAFETY: the caller's contract.
    unsafe { keep_object(ObjRef::from_bits(with_width!(W => W::read(slot, Relaxed)))) }
}
