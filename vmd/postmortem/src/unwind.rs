//! Walks a native stack: by the libraries' unwinding tables, and by frame pointers in compiled code and its stubs.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext, UnwindSection, X86_64,
};

use crate::Vm;
use crate::libraries::{Libraries, Library};
use crate::memory::Registers;

const MAX_FRAMES: usize = 4096;
/// Where the context that a signal handler returns to has these registers.
const SAVED_FRAME_POINTER: u64 = 120;
const SAVED_STACK_POINTER: u64 = 160;
const SAVED_PC: u64 = 168;
const RETURN: u64 = 0xc3;
/// The most words that a stub pushes without making a frame.
const STUB_PUSHES: usize = 3;

#[derive(Clone, Copy)]
pub(crate) struct NativeFrame {
    pub pc: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
    /// It was interrupted at `pc`, which is otherwise where a call returns to.
    pub is_interrupted: bool,
    /// The start of its function, if the unwinding tables cover it.
    pub function: Option<u64>,
}

impl NativeFrame {
    /// An address inside the current instruction.
    pub fn place(&self) -> u64 {
        self.pc.wrapping_sub(u64::from(!self.is_interrupted))
    }
}

impl Vm {
    /// Newest first, as far as they can be followed.
    pub(crate) fn native_frames(&self, registers: &Registers, libraries: &mut Libraries) -> Vec<NativeFrame> {
        let (pc, stack_pointer, frame_pointer) = (registers.pc(), registers.stack_pointer(), registers.frame_pointer());
        let mut next = Some(NativeFrame { pc, stack_pointer, frame_pointer, is_interrupted: true, function: None });
        let mut frames = Vec::new();
        while let Some(mut frame) = next.filter(|_| frames.len() < MAX_FRAMES) {
            let by_table = libraries.at(frame.place()).and_then(|library| self.caller_by_table(&mut frame, library));
            next = if frame.function.is_some() { by_table } else { self.caller_by_pointer(&frame) };
            next =
                next.filter(|next| next.pc != 0 && (next.stack_pointer > frame.stack_pointer || next.is_interrupted));
            frames.push(frame);
        }
        frames
    }

    fn caller_by_table(&self, frame: &mut NativeFrame, library: &Library) -> Option<NativeFrame> {
        let (section, address) =
            (EhFrame::new(&library.frames.0, LittleEndian), frame.place().wrapping_sub(library.bias));
        let bases = BaseAddresses::default().set_eh_frame(library.frames.1).set_eh_frame_hdr(library.frame_index.1);
        let index = EhFrameHdr::new(&library.frame_index.0, LittleEndian).parse(&bases, 8).ok()?;
        let entry = index.table()?.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset).ok()?;
        frame.function = Some(entry.initial_address().wrapping_add(library.bias));
        let word = |base: u64, offset: i64| self.memory.u64(base.wrapping_add_signed(offset), 0).ok();
        if entry.is_signal_trampoline() {
            let [pc, stack_pointer, frame_pointer] = [SAVED_PC, SAVED_STACK_POINTER, SAVED_FRAME_POINTER]
                .map(|offset| self.memory.u64(frame.stack_pointer, offset).ok());
            let (pc, stack_pointer, frame_pointer) = (pc?, stack_pointer?, frame_pointer?);
            return Some(NativeFrame { pc, stack_pointer, frame_pointer, is_interrupted: true, function: None });
        }
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
        let stack_pointer = match *row.cfa() {
            CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => {
                frame.stack_pointer.wrapping_add_signed(offset)
            }
            CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => {
                frame.frame_pointer.wrapping_add_signed(offset)
            }
            _ => return None,
        };
        let saved = |register| match row.register(register) {
            Some(RegisterRule::Offset(offset)) => word(stack_pointer, offset),
            _ => None,
        };
        let frame_pointer = saved(X86_64::RBP).unwrap_or(frame.frame_pointer);
        Some(NativeFrame {
            pc: saved(X86_64::RA)?,
            stack_pointer,
            frame_pointer,
            is_interrupted: false,
            function: None,
        })
    }

    fn caller_by_pointer(&self, frame: &NativeFrame) -> Option<NativeFrame> {
        let (return_slot, frame_pointer) = match self.return_slot_without_frame(frame) {
            Some(slot) => (slot, frame.frame_pointer),
            None => (frame.frame_pointer.checked_add(8)?, self.memory.u64(frame.frame_pointer, 0).ok()?),
        };
        let (pc, stack_pointer) = (self.memory.u64(return_slot, 0).ok()?, return_slot + 8);
        Some(NativeFrame { pc, stack_pointer, frame_pointer, is_interrupted: false, function: None })
    }

    /// Where the return address is, if the frame pointer is still, or again, the caller's.
    fn return_slot_without_frame(&self, frame: &NativeFrame) -> Option<u64> {
        let top = Some(frame.stack_pointer).filter(|_| frame.is_interrupted)?;
        if self.memory.u8(frame.pc, 0).is_ok_and(|byte| byte == RETURN) {
            return Some(top);
        }
        let Some(code) = self.code_at(frame.pc).ok()? else {
            let returns_to_code =
                |slot: &u64| matches!(self.memory.u64(*slot, 0).and_then(|pc| self.code_at(pc)), Ok(Some(_)));
            return (top..frame.frame_pointer).step_by(8).take(STUB_PUSHES + 1).find(returns_to_code);
        };
        // A frame begins with `push rbp; mov rbp, rsp`.
        let offset = frame.pc.wrapping_sub(self.memory.u64(code, self.table.code_start).ok()?);
        match offset.saturating_sub(self.memory.u32(code, self.table.code_frame_start).ok()?) {
            0 => Some(top),
            1 => top.checked_add(8),
            _ => None,
        }
    }
}
