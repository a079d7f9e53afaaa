//! A thread's Java stack, and the one walk over it that collections, stack traces and dumps share.
//!
//! Frames form a list from `Thread::top_frame` down. An interpreted frame lies in the thread's slot stack, where the
//! arguments on the caller's operand stack become the callee's first locals:
//!
//! ```text
//! ... caller's operands | locals | Frame | operand stack ->
//!                       ^ locals         ^ stack_base()    ^ sp
//! ```
//!
//! The other kinds lie on the native stack. A compiled one is an anchor, which stands for the run of compiled frames
//! that called out through it.

use crate::{Handle, MethodRef, Thread, compiled, metaspace};
use std::cell::Cell;
use std::ops::ControlFlow;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use vmd_classfile::BasicType;
use vmd_heap::ObjRef;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum FrameKind {
    Interpreted,
    Native,
    /// Keeps the arguments of a call that has not begun. Stack traces leave it out.
    Arguments,
    /// An anchor: only `previous` and `kind` mean anything outside [`compiled`].
    Compiled,
}

#[repr(C)]
pub struct Frame {
    pub previous: *mut Frame,
    /// The method's address.
    pub method: u32,
    pub kind: FrameKind,
    /// The length of the caller's invoke instruction; 0 if the caller is not in the same run of the interpreter.
    pub(crate) advance: u8,
    /// Whether `Thread::locks` may list this frame.
    pub(crate) has_locks: bool,
    /// The current instruction's cell. Like `sp`, it is written only before the frame calls out.
    pub pc: *mut u32,
    /// The end of the operands that are still this frame's.
    pub sp: *mut u64,
    pub locals: *mut u64,
}

pub(crate) const HEADER_SLOTS: usize = size_of::<Frame>() / 8;

/// One entry of a monitor by an interpreted or native frame.
pub(crate) struct HeldLock {
    pub object: Cell<Option<ObjRef>>,
    pub frame: *mut Frame,
}

type Slot = *mut Option<ObjRef>;

impl Frame {
    #[inline]
    pub(crate) fn outside_interpreter(kind: FrameKind, method: MethodRef, arguments: *mut u64) -> Frame {
        let (previous, pc, sp) = Default::default();
        Frame { previous, method: method.address(), kind, advance: 0, has_locks: false, pc, sp, locals: arguments }
    }

    /// Not for anchors.
    #[inline(always)]
    pub fn method(&self) -> MethodRef {
        // SAFETY: a frame keeps its method's class alive.
        unsafe { metaspace::at(self.method) }
    }

    /// For interpreted frames.
    #[inline]
    pub fn bci(&self) -> usize {
        (self.pc as usize - self.method().cells.load(Relaxed) as usize) / size_of::<u32>()
    }

    #[inline(always)]
    pub(crate) fn stack_base(frame: *mut Frame) -> *mut u64 {
        frame.wrapping_add(1).cast()
    }

    /// Reports the locals, operands or arguments that hold references. Not for anchors.
    fn visit_references(&self, visit: &mut dyn FnMut(Slot)) {
        let method = self.method();
        if self.kind == FrameKind::Interpreted {
            let references = method.references_at(self.bci());
            references.locals.iter().for_each(|&index| visit(self.locals.wrapping_add(index.into()).cast()));
            let base = Frame::stack_base(ptr::from_ref(self).cast_mut());
            let operands = references.stack.iter().map(|&index| base.wrapping_add(index.into()));
            operands.take_while(|slot| *slot < self.sp).for_each(|slot| visit(slot.cast()));
        } else {
            let mut slot = self.locals;
            for basic_type in method.argument_types() {
                if basic_type == BasicType::Reference {
                    visit(slot.cast());
                }
                slot = slot.wrapping_add(basic_type.slots());
            }
        }
    }
}

/// One activation of a method, as Java sees it: an inlined method has its own.
#[derive(Clone, Copy)]
pub struct JavaFrame<'a> {
    pub method: MethodRef,
    /// An index into the method's [body](crate::Method::body); `None` in a native method.
    pub bci: Option<usize>,
    pub storage: Storage<'a>,
}

#[derive(Clone, Copy)]
pub enum Storage<'a> {
    Listed(&'a Thread, &'a Frame),
    Compiled(&'a dyn compiled::CompiledActivation),
}

impl JavaFrame<'_> {
    /// The objects whose monitors the frame has entered, oldest first. Valid until the next safepoint.
    pub fn monitors(&self) -> Vec<ObjRef> {
        match self.storage {
            Storage::Compiled(activation) => activation.monitors(),
            Storage::Listed(thread, frame) => {
                let locks = thread.locks.borrow();
                locks.iter().filter(|lock| ptr::eq(lock.frame, frame)).filter_map(|lock| lock.object.get()).collect()
            }
        }
    }

    /// The objects in the frame's locals and operands. Valid until the next safepoint.
    pub fn references(&self) -> Vec<ObjRef> {
        match self.storage {
            Storage::Compiled(activation) => activation.references(),
            Storage::Listed(_, frame) => {
                let mut objects = Vec::new();
                // SAFETY: the frame reports only slots that hold references.
                frame.visit_references(&mut |slot| objects.extend(unsafe { slot.read() }));
                objects
            }
        }
    }
}

impl Thread {
    fn listed_frames(&self) -> impl Iterator<Item = &Frame> {
        // SAFETY: a listed frame stays in place while its thread is stopped or is the caller.
        let at = |frame: *mut Frame| unsafe { frame.as_ref() };
        std::iter::successors(at(self.top_frame.get()), move |frame| at(frame.previous))
    }

    /// Links `frame` in while `work` runs.
    #[inline(always)]
    pub fn within_frame<R>(&self, frame: &mut Frame, work: impl FnOnce() -> R) -> R {
        let previous = self.top_frame.get();
        frame.previous = previous;
        self.top_frame.set(frame);
        let result = work();
        self.top_frame.set(previous);
        result
    }

    /// Visits the Java frames, newest first, hidden ones included. The thread must be the caller, or stopped.
    /// `visit` must not reach a safepoint.
    pub fn walk(&self, mut visit: impl FnMut(&JavaFrame) -> ControlFlow<()>) {
        let _ = self.listed_frames().try_for_each(|frame| {
            let bci = match frame.kind {
                FrameKind::Arguments => return ControlFlow::Continue(()),
                FrameKind::Compiled => return compiled::walk(frame, &mut visit),
                FrameKind::Native => None,
                FrameKind::Interpreted => Some(frame.bci()),
            };
            visit(&JavaFrame { method: frame.method(), bci, storage: Storage::Listed(self, frame) })
        });
    }

    /// The method and bci of every frame, as [`Thread::walk`] gives them.
    pub fn stack_trace(&self) -> Vec<(MethodRef, Option<usize>)> {
        let mut trace = Vec::new();
        self.walk(|frame| {
            trace.push((frame.method, frame.bci));
            ControlFlow::Continue(())
        });
        trace
    }

    /// Reports the references in the frames of a stopped thread, and the mirrors of their classes.
    pub(crate) fn visit_frame_roots(&self, visit: &mut dyn FnMut(Slot)) {
        for frame in self.listed_frames() {
            if frame.kind == FrameKind::Compiled {
                compiled::visit_frame_roots(frame, visit);
                continue;
            }
            frame.visit_references(visit);
            if !frame.method().class.is_permanent {
                visit(frame.method().class.shape.mirror_slot());
            }
        }
        self.locks.borrow().iter().for_each(|lock| visit(lock.object.as_ptr()));
    }

    /// Notes that `frame`, which is not an anchor, has entered `object`'s monitor.
    #[inline]
    pub(crate) fn note_lock(&self, frame: *mut Frame, object: ObjRef) {
        // SAFETY: the frame is one of this thread's.
        unsafe { (*frame).has_locks = true };
        self.locks.borrow_mut().push(HeldLock { object: Some(object).into(), frame });
    }

    pub(crate) fn enter_for_top_frame(&self, object: Handle) {
        self.lock(object);
        // SAFETY: the reference goes straight into a root.
        self.note_lock(self.top_frame.get(), unsafe { object.raw() });
    }

    /// Leaves `object`'s monitor once; false unless `frame` entered it.
    #[inline]
    pub(crate) fn exit_for(&self, frame: *mut Frame, object: ObjRef) -> bool {
        let mut locks = self.locks.borrow_mut();
        let own = locks.iter().rev().take_while(|lock| lock.frame == frame);
        let Some(depth) = own.map(|lock| lock.object.get()).position(|held| held == Some(object)) else { return false };
        let index = locks.len() - 1 - depth;
        locks.remove(index);
        self.unlock(object)
    }

    /// Leaves every monitor that `frame` holds, and returns how many entries that undid.
    #[inline]
    pub(crate) fn exit_all_for(&self, frame: *mut Frame) -> usize {
        let mut locks = self.locks.borrow_mut();
        let mut count = 0;
        while let Some(lock) = locks.pop_if(|lock| lock.frame == frame) {
            count += usize::from(lock.object.get().is_some_and(|object| self.unlock(object)));
        }
        count
    }
}
