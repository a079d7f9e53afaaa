//! Where the signal handler leaves its samples.

use super::arch::Registers;
use super::tally::{FrameKind, MAX_DEPTH, Tally};
use super::walk::{RawFrame, walk};
use crate::region::Region;
use crate::{Thread, vm};
use std::ffi::CStr;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};

/// Nobody empties the slots while the world is stopped, and these last for some seconds.
const SLOTS_PER_PROCESSOR: usize = 512;
const LABEL_BYTES: usize = 48;

const FREE: u8 = 0;
const FILLING: u8 = 1;
const FULL: u8 = 2;

struct Slot {
    weight: u32,
    depth: u32,
    /// The pause that the thread was doing, or the name of one that has no Java frames. Ends at a zero.
    label: [u8; LABEL_BYTES],
    frames: [RawFrame; MAX_DEPTH],
}

struct Slots {
    /// The lowest free slot is taken, so few are ever touched.
    memory: Region,
    /// A handler acquires a free slot and releases it full; the drain does the reverse.
    states: Box<[AtomicU8]>,
}

/// Never freed, since a handler may be under way at any time.
static SLOTS: OnceLock<Slots> = OnceLock::new();
/// The weight of the samples that found no slot.
static LOST: AtomicU64 = AtomicU64::new(0);

/// Makes the slots, or drops what arrived after the last profile had ended.
pub(super) fn prepare() -> io::Result<()> {
    if SLOTS.get().is_none() {
        let count = SLOTS_PER_PROCESSOR * vm().options.processors;
        let memory = Region::reserve(count * size_of::<Slot>())?;
        SLOTS.get_or_init(|| Slots { memory, states: (0..count).map(|_| AtomicU8::new(FREE)).collect() });
    }
    LOST.store(0, Relaxed);
    take_each(|_| ());
    Ok(())
}

/// Samples the calling thread. For the signal handler.
pub(super) fn fill(registers: Registers, weight: u32) {
    let Some(slots) = SLOTS.get() else { return };
    let take = |state: &AtomicU8| {
        state.load(Relaxed) == FREE && state.compare_exchange(FREE, FILLING, Acquire, Relaxed).is_ok()
    };
    let Some(index) = slots.states.iter().position(take) else {
        LOST.fetch_add(weight.into(), Relaxed);
        return;
    };
    // SAFETY: its state makes the slot ours, and any bytes are a valid one.
    let slot = unsafe { &mut *slots.memory.start::<Slot>().add(index) };
    let thread = Thread::try_current();
    let depth = thread.map_or(0, |thread| walk(thread, Some(registers), &mut slot.frames));
    (slot.weight, slot.depth, slot.label) = (weight, depth as u32, [0; LABEL_BYTES]);
    if let Some(name) = super::current_pause() {
        slot.label.iter_mut().take(LABEL_BYTES - 1).zip(name.bytes()).for_each(|(to, from)| *to = from);
    } else if depth == 0 {
        // SAFETY: the kernel writes at most 16 bytes, and the call cannot fail and set `errno`.
        unsafe { libc::prctl(libc::PR_GET_NAME, slot.label.as_mut_ptr()) };
    }
    slots.states[index].store(FULL, Release);
}

/// One thread at a time.
fn take_each(mut take: impl FnMut(&Slot)) {
    let Some(slots) = SLOTS.get() else { return };
    for (index, state) in slots.states.iter().enumerate().filter(|(_, state)| state.load(Acquire) == FULL) {
        // SAFETY: no handler writes to a full slot.
        take(unsafe { &*slots.memory.start::<Slot>().add(index) });
        state.store(FREE, Release);
    }
}

pub(super) fn drain(tally: &mut Tally) {
    take_each(|slot| {
        let label = CStr::from_bytes_until_nul(&slot.label).ok().filter(|label| !label.is_empty());
        let leaf = label.map(|label| (FrameKind::Vm, format!("[{}]", label.to_string_lossy())));
        tally.add(&slot.frames[..slot.depth as usize], leaf, slot.weight.into());
    });
    if let lost @ 1.. = LOST.swap(0, Relaxed) {
        tally.add(&[], Some((FrameKind::Vm, "[lost samples]".to_owned())), lost);
    }
}
