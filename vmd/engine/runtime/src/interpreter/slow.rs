//! The instructions that the dispatch loop gives up on: the undecoded, the rare, and those that throw or must wait.

use super::activation::{self, Next};
use super::cell::{Cell, Op, Pc};
use super::decode::decode;
use crate::frames::Frame;
use crate::{Class, ClassRef, Handle, MethodRef, Result, Thread, java, metaspace};
use vmd_classfile::opcode::{self as code, Instruction};
use vmd_heap::ObjRef;

/// Takes the top frame's instruction, for which the loop had `cell`.
#[inline(never)]
pub(super) fn step(thread: &Thread, cell: Cell) -> Next {
    let frame = thread.top_frame.get();
    if matches!(cell.op(), Op::ReturnVoid | Op::ReturnWord | Op::ReturnPair | Op::ReturnNarrow) {
        return activation::finish(thread, frame);
    }
    // SAFETY: the loop has just saved this frame.
    let (method, bci, pc) = unsafe { ((*frame).method(), (*frame).bci(), Pc((*frame).pc)) };
    let bytes = method.existing_body().expect("it is running").code.bytes;
    let instruction = Instruction::at(bytes, bci).expect("verified code");
    thread.scope(|| Step { thread, frame, method, instruction, pc }.execute(cell)).unwrap_or(Next::Resume)
}

struct Step<'a> {
    thread: &'a Thread,
    frame: *mut Frame,
    method: MethodRef,
    instruction: Instruction<'a>,
    pc: Pc,
}

impl Step<'_> {
    fn slot(&self, depth: usize) -> *mut u64 {
        // SAFETY: the frame is the thread's top one.
        unsafe { (*self.frame).sp }.wrapping_sub(depth)
    }

    fn int(&self, depth: usize) -> i32 {
        // SAFETY: verified code has this operand.
        unsafe { self.slot(depth).read() as i32 }
    }

    fn non_null(&self, depth: usize) -> Result<Handle> {
        // SAFETY: verified code has a reference there, which the frame reports.
        unsafe { Handle::of_root(self.slot(depth).cast()) }
            .map_or_else(|| self.thread.throw_bare(java::NULL_POINTER), Ok)
    }

    fn class(&self) -> ClassRef {
        // SAFETY: this is called only for operations whose second cell is a class.
        unsafe { metaspace::at(self.pc.get(1)) }
    }

    /// Completes the instruction.
    fn finish(&self, popped: usize, pushed: &[u64]) -> Result<Next> {
        // SAFETY: the frame's stack has room for what verified code pushes.
        unsafe {
            self.slot(popped).copy_from(pushed.as_ptr(), pushed.len());
            (*self.frame).sp = self.slot(popped).add(pushed.len());
            (*self.frame).pc = self.pc.0.add(self.instruction.bytes.len());
        }
        Ok(Next::Resume)
    }

    fn finish_with(&self, popped: usize, object: Handle) -> Result<Next> {
        // SAFETY: the reference goes straight onto the operand stack.
        self.finish(popped, &[ObjRef::to_bits(Some(unsafe { object.raw() })) as u64])
    }

    fn execute(&self, cell: Cell) -> Result<Next> {
        let thread = self.thread;
        if matches!(cell.op(), Op::Decode | Op::Unsettled) {
            // SAFETY: the frame is the thread's top one.
            return decode(thread, unsafe { &*self.frame })?
                .map_or_else(|| self.finish(0, &[]), |cell| Ok(Next::Execute(cell)));
        }
        match self.instruction.opcode {
            _ if self.instruction.is_wide() => self.wide(),
            code::IALOAD..=code::SALOAD => self.fail_array_access(0),
            code::LASTORE | code::DASTORE => self.fail_array_access(2),
            code::IASTORE..=code::SASTORE => self.fail_array_access(1),
            code::IDIV | code::LDIV | code::IREM | code::LREM => thread.throw(java::ARITHMETIC, "/ by zero"),
            code::CHECKCAST => thread.throw_class_cast(self.non_null(1)?.class(), self.class()),
            code::ATHROW => thread.throw_object(self.non_null(1)?),
            code::NEW => self.finish_with(0, thread.new_instance(self.class())?),
            code::NEWARRAY | code::ANEWARRAY => self.finish_with(1, thread.new_array(self.class(), self.int(1))?),
            code::MULTIANEWARRAY => {
                let class = self.method.file.resolve_class(thread, self.instruction.pool_index())?;
                let lengths: Vec<i32> =
                    (1..=self.instruction.bytes[3]).rev().map(|depth| self.int(depth.into())).collect();
                self.finish_with(lengths.len(), thread.new_multi_array(class, &lengths)?)
            }
            code::MONITORENTER => {
                thread.enter_for_top_frame(self.non_null(1)?);
                self.finish(1, &[])
            }
            code::MONITOREXIT => self.non_null(1).and_then(|_| thread.throw_bare(java::ILLEGAL_MONITOR_STATE)),
            _ if cell.op() == Op::InvokeNothing => {
                thread.register_if_finalizable(self.non_null(1)?)?;
                self.finish(1, &[])
            }
            _ if matches!(cell.op(), Op::InvokeInterface | Op::InvokeInherited) => self.select(cell),
            // A field access, call or `arraylength` has only this way to fail.
            _ => thread.throw_bare(java::NULL_POINTER),
        }
    }

    fn fail_array_access(&self, value_slots: usize) -> Result<Next> {
        let (array, index) = (self.non_null(value_slots + 2)?, self.int(value_slots + 1));
        if index as u32 as usize >= array.length() {
            return self.thread.throw_out_of_bounds(index, array.length());
        }
        self.thread.throw(java::ARRAY_STORE, self.non_null(1)?.class().external_name())
    }

    /// Enters the call's target in the receiver's itable, where the loop finds it at its next attempt.
    fn select(&self, cell: Cell) -> Result<Next> {
        let (caller, index) = (self.method.file, self.instruction.pool_index());
        let class: &Class = self.non_null(cell.low_byte())?.class();
        let holder = caller.resolve_class(self.thread, caller.pool.member(index).expect("resolved").class_index)?;
        if !class.is_subtype_of(holder) {
            return class.throw_not_implementing(self.thread, holder);
        }
        class.select_and_remember(self.thread, caller.resolve_method(self.thread, index)?)?;
        Ok(Next::Execute(cell))
    }

    fn wide(&self) -> Result<Next> {
        let bytes = self.instruction.bytes;
        // SAFETY: verified code names only its own locals, and has the operands that it stores.
        unsafe {
            let local = (*self.frame).locals.add(u16::from_be_bytes([bytes[2], bytes[3]]).into());
            let slots = if matches!(self.instruction.opcode, code::LLOAD | code::DLOAD | code::LSTORE | code::DSTORE) {
                2
            } else {
                1
            };
            match self.instruction.opcode {
                code::ILOAD..=code::ALOAD => self.finish(0, &[local.read(), 0][..slots]),
                code::IINC => {
                    local.write(local.read().wrapping_add(i16::from_be_bytes([bytes[4], bytes[5]]) as u64));
                    self.finish(0, &[])
                }
                _ => {
                    local.write(self.slot(slots).read());
                    self.finish(slots, &[])
                }
            }
        }
    }
}
