//! What the interpreter has seen at each instruction, for the compiler.
//!
//! Fields, methods, classes and constants are found through the method's file's `resolved_*` methods. The classes named here
//! are valid until the next safepoint.

use super::cell::{MANY, NULL_SEEN, Op, Pc};
use crate::frames::FrameKind;
use crate::linking::{CallSite, ConstantIndex};
use crate::{ClassRef, Method, MethodRef, Thread, metaspace};
use rustc_hash::FxHashSet;
use vmd_classfile::opcode::{self, Instruction};

/// The classes that a call's receiver or a cast's operand has had. A `checkcast` counts only those that passed.
#[derive(Clone, Copy, Debug)]
pub enum Seen {
    Nothing,
    One(ClassRef),
    /// In the order of their first appearance. Never for casts.
    Two(ClassRef, ClassRef),
    Many,
}

/// One instruction of a method's body.
#[derive(Clone, Copy)]
pub struct Site(Pc);

impl Site {
    /// `bci` must be the start of an instruction.
    pub fn at(method: &Method, bci: usize) -> Site {
        let cells = &method.body().expect("a method with code").cells;
        Site(Pc(std::ptr::from_ref(&cells[bci..]).cast::<u32>().cast_mut()))
    }

    fn op(self) -> Op {
        self.0.cell().op()
    }

    /// Whether the interpreter has ever got past resolving it.
    pub fn was_executed(self) -> bool {
        self.op() != Op::Decode
    }

    /// How often a conditional branch was taken, and how often not.
    pub fn branch_counts(self) -> (u32, u32) {
        (self.0.get(1), self.0.get(2))
    }

    /// The cells that hold classes seen.
    fn class_cells(self) -> &'static [usize] {
        match self.op() {
            Op::InvokeVirtual | Op::InvokeInherited | Op::InvokeInterface => &[1, 2],
            Op::CheckCast | Op::InstanceOf => &[2],
            _ => &[],
        }
    }

    pub fn classes_seen(self) -> Seen {
        let word = |position: usize| self.class_cells().get(position).map_or(0, |&index| self.0.get(index));
        // SAFETY: unloading replaces dead classes in every profile.
        let class = |address: u32| unsafe { metaspace::at(address) };
        match (word(0), word(1)) {
            (0, _) => Seen::Nothing,
            (MANY, _) | (_, MANY) => Seen::Many,
            (only, 0) => Seen::One(class(only)),
            (first, second) => Seen::Two(class(first), class(second)),
        }
    }

    /// For a `checkcast` or `instanceof`.
    pub fn null_seen(self) -> bool {
        self.0.cell().operand() as u32 & NULL_SEEN != 0
    }

    /// The one method that the call runs, if it is static, special or cannot be overridden.
    pub fn direct_target(self) -> Option<MethodRef> {
        let is_direct = matches!(self.op(), Op::InvokeStatic | Op::InvokeDirect | Op::InvokeNothing);
        // SAFETY: the second cell of these is a method that the caller's class has resolved.
        is_direct.then(|| unsafe { metaspace::at(self.0.get(1)) })
    }

    /// How an `invokedynamic` or a call of a signature-polymorphic method was linked.
    pub fn call_site(self) -> Option<CallSite> {
        (self.op() == Op::InvokeAdapter).then(|| CallSite {
            // SAFETY: the calling class keeps the adapter alive.
            adapter: unsafe { metaspace::at(self.0.get(1)) },
            appendix: ConstantIndex::new(self.0.get(2)),
        })
    }
}

/// Takes classes that are about to be unloaded out of a method's profile.
pub(crate) fn forget_classes(method: &Method, dead: &FxHashSet<u32>) {
    for instruction in method.existing_body().into_iter().flat_map(|body| body.code.instructions()) {
        let site = Site::at(method, instruction.bci);
        let stale = site.class_cells().iter().filter(|&&index| dead.contains(&site.0.get(index)));
        stale.for_each(|&index| site.0.set(index, MANY));
    }
}

/// What the call that the top frame is making resolved to, if that frame is interpreted.
pub(crate) fn method_being_called(thread: &Thread) -> Option<MethodRef> {
    // SAFETY: the thread is the caller, so its frames are in place.
    let frame = unsafe { thread.top_frame.get().as_ref() }.filter(|frame| frame.kind == FrameKind::Interpreted)?;
    let instruction = Instruction::at(frame.method().existing_body()?.code.bytes, frame.bci())?;
    let is_call = (opcode::INVOKEVIRTUAL..=opcode::INVOKEINTERFACE).contains(&instruction.opcode);
    is_call.then(|| frame.method().file.resolved_method(instruction.pool_index()))?
}
