//! Where a signal found an x86-64 thread.

use crate::compiled::Place;

const RETURN: u8 = 0xc3;

#[derive(Clone, Copy)]
pub(super) struct Registers {
    pub pc: usize,
    pub stack_pointer: usize,
    frame_pointer: usize,
}

impl Registers {
    pub fn of(context: &libc::ucontext_t) -> Registers {
        let get = |register: libc::c_int| context.uc_mcontext.gregs[register as usize] as usize;
        Registers { pc: get(libc::REG_RIP), stack_pointer: get(libc::REG_RSP), frame_pointer: get(libc::REG_RBP) }
    }

    /// Where the return address of the interrupted code is. `place` is that of `pc`.
    pub fn return_slot(&self, place: Place) -> usize {
        // SAFETY: the thread was about to run this instruction.
        let is_returning = unsafe { (self.pc as *const u8).read() } == RETURN;
        // A frame begins with `push rbp; mov rbp, rsp`, and ends with `pop rbp; ret`.
        match place.past_frame_start() {
            ..=0 => self.stack_pointer,
            1 => self.stack_pointer + 8,
            _ if is_returning => self.stack_pointer,
            _ => self.frame_pointer.wrapping_add(8),
        }
    }
}
