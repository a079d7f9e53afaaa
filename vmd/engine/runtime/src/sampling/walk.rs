//! Reads the calling thread's own stack at any instruction.
//!
//! A frame may be half made, so nothing is trusted: every read is checked to lie in one of the thread's two stacks, and
//! the addresses of methods are only copied.
//!
//! Listed frames and their anchors are followed as in any walk. Compiled frames that are still running are in no list.
//! They exist exactly if the thread's newest entry into compiled code lies below every listed frame on the native
//! stack, and they reach from the interrupted instruction up to that entry. Frames of compiled code have fixed sizes,
//! so one return address leads to the next.

use super::arch::Registers;
use crate::Thread;
use crate::compiled::Place;
use crate::frames::{Frame, FrameKind};
use std::ffi::{c_int, c_void};
use std::mem::offset_of;
use std::ops::Range;

const WORD: usize = size_of::<usize>();
/// A stub may save every register.
const MAX_STUB_BYTES: usize = 1 << 10;

/// A method's address, whose low bits say how it ran.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct RawFrame(u32);

#[derive(Clone, Copy)]
pub(super) enum Tier {
    Interpreted,
    Compiled,
    Inlined,
    Native,
}

impl RawFrame {
    pub const NONE: RawFrame = RawFrame(0);

    pub fn address(self) -> u32 {
        self.0 & !3
    }

    pub fn tier(self) -> Tier {
        [Tier::Interpreted, Tier::Compiled, Tier::Inlined, Tier::Native][self.0 as usize & 3]
    }
}

struct Walk<'a> {
    native_stack: Range<usize>,
    slot_stack: Range<usize>,
    frames: &'a mut [RawFrame],
    count: usize,
}

/// Fills `frames`, newest first, and gives their number. Without `interrupted`, the thread is in the runtime.
/// Safe in a signal handler of `thread`, which must be the caller.
pub(super) fn walk(thread: &Thread, interrupted: Option<Registers>, frames: &mut [RawFrame]) -> usize {
    let [mut native_stack, slot_stack] = thread.stacks();
    // Elsewhere, as on a coroutine's stack, only the listed frames are known.
    let interrupted = interrupted.filter(|registers| native_stack.contains(&registers.stack_pointer));
    // The main thread's stack is mapped only as far as it has been used.
    native_stack.start = interrupted.map_or(native_stack.start, |registers| registers.stack_pointer);
    let mut walk = Walk { native_stack, slot_stack, frames, count: 0 };
    let (top, entry) = (thread.top_frame.get().addr(), thread.compiled_entry.get());
    let is_in_compiled_code = || entry != 0 && thread.is_running() && walk.is_newer_than_listed(entry, top);
    if let Some(registers) = interrupted.filter(|_| is_in_compiled_code()) {
        walk.running_compiled(registers, entry);
    }
    walk.listed(top);
    walk.count
}

/// The slot of the oldest return address below `limit` that the unwind tables lead to. They end at compiled code and stubs.
///
/// A signal handler may ask while compiled code has called out without an anchor: such a callee is never in the loader or
/// the unwinder, whose locks this may take.
fn unwind_native_frames(limit: usize) -> usize {
    #[repr(C)]
    struct Unwound {
        slot: usize,
        limit: usize,
    }
    unsafe extern "C" {
        fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, &mut Unwound) -> c_int, state: &mut Unwound) -> c_int;
        fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
    }
    /// Anything but 0 ends the unwinding.
    extern "C" fn visit(frame: *mut c_void, state: &mut Unwound) -> c_int {
        // SAFETY: the unwinder passes a frame.
        let slot = unsafe { _Unwind_GetCFA(frame) }.wrapping_sub(WORD);
        let is_within = slot < state.limit;
        if is_within {
            state.slot = slot;
        }
        (!is_within).into()
    }
    let mut state = Unwound { slot: 0, limit };
    // SAFETY: the unwinder only hands the pointer on to `visit`.
    unsafe { _Unwind_Backtrace(visit, &mut state) };
    state.slot
}

impl Walk<'_> {
    fn read<T: Copy>(&self, address: usize) -> Option<T> {
        let is_ours = self.native_stack.contains(&address) || self.slot_stack.contains(&address);
        // SAFETY: the address is aligned and in one of this thread's stacks, and `T` is an integer.
        (is_ours && address.is_multiple_of(size_of::<T>())).then(|| unsafe { (address as *const T).read_volatile() })
    }

    fn is_full(&self) -> bool {
        self.count == self.frames.len()
    }

    fn push(&mut self, method: u32, tier: Tier) {
        if let Some(frame) = self.frames.get_mut(self.count) {
            *frame = RawFrame(method & !3 | tier as u32);
            self.count += 1;
        }
    }

    fn push_place(&mut self, place: Place) {
        for (method, is_inlined) in place.methods() {
            self.push(method.address(), if is_inlined { Tier::Inlined } else { Tier::Compiled });
        }
    }

    fn previous(&self, frame: usize) -> Option<usize> {
        self.read(frame.wrapping_add(offset_of!(Frame, previous))).filter(|&previous| previous != 0)
    }

    /// Bounds a list that is damaged into a circle. At most two entries that are no Java frames come with each that is.
    fn max_listed(&self) -> usize {
        3 * self.frames.len()
    }

    fn is_newer_than_listed(&self, entry: usize, top: usize) -> bool {
        let mut listed = std::iter::successors(Some(top), |&frame| self.previous(frame)).take(self.max_listed());
        listed.find(|frame| self.native_stack.contains(frame)).is_none_or(|frame| entry < frame)
    }

    /// The call whose return address is in `slot`, if compiled code made it.
    fn call_at(&self, slot: usize) -> Option<Place> {
        // SAFETY: behind an anchor the thread has a frame of the code. Anywhere else it is running.
        unsafe { Place::at(self.read::<usize>(slot)?.wrapping_sub(1)) }
    }

    /// That call, and the slot of the return address of the frame that made it.
    fn step(&self, slot: usize) -> Option<(Place, usize)> {
        self.call_at(slot).map(|call| (call, slot + WORD + call.frame_bytes() + WORD))
    }

    /// The slot of the return address that leaves the run of compiled frames.
    fn end_of_run(&self, mut slot: usize) -> usize {
        while let Some((_, next)) = self.step(slot) {
            slot = next;
        }
        slot
    }

    fn push_run(&mut self, mut slot: usize) {
        while let Some((call, next)) = self.step(slot).filter(|_| !self.is_full()) {
            self.push_place(call);
            slot = next;
        }
    }

    fn running_compiled(&mut self, registers: Registers, entry: usize) {
        // SAFETY: a thread with unlisted compiled frames is running.
        if let Some(place) = unsafe { Place::at(registers.pc) } {
            self.push_place(place);
            return self.push_run(registers.return_slot(place));
        }
        // Rust and C frames are full of stale return addresses, so they are unwound. Only a stub's few words are searched.
        let leads_to_entry = |&slot: &usize| {
            let end = self.end_of_run(slot);
            end != slot && self.read::<usize>(end - WORD) == Some(entry)
        };
        let start = unwind_native_frames(entry).max(registers.stack_pointer);
        let above = start..entry.min(start + MAX_STUB_BYTES);
        if let Some(slot) = above.step_by(WORD).find(leads_to_entry) {
            self.push_run(slot);
        }
    }

    fn listed(&mut self, top: usize) -> Option<()> {
        const INTERPRETED: u8 = FrameKind::Interpreted as u8;
        const NATIVE: u8 = FrameKind::Native as u8;
        const ANCHOR: u8 = FrameKind::Compiled as u8;
        let mut frame = top;
        for _ in 0..self.max_listed() {
            let field = |offset| frame.wrapping_add(offset);
            match self.read::<u8>(field(offset_of!(Frame, kind))).filter(|_| !self.is_full())? {
                INTERPRETED => self.push(self.read(field(offset_of!(Frame, method)))?, Tier::Interpreted),
                NATIVE => self.push(self.read(field(offset_of!(Frame, method)))?, Tier::Native),
                ANCHOR => self.push_run(self.read::<usize>(field(offset_of!(Frame, locals)))?.wrapping_add(WORD)),
                _ => {}
            }
            frame = self.previous(frame)?;
        }
        Some(())
    }
}
