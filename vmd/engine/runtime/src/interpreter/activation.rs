//! How interpreted frames begin and end: calls, returns, exceptions, and hand-overs to and from compiled code.

use super::cell::Cell;
use super::run::run;
use crate::calls::{self, Route};
use crate::frames::{Frame, FrameKind};
use crate::{Handle, MethodRef, Thread, compiled, java, natives, probes, vm};
use std::sync::atomic::Ordering::Relaxed;
use vmd_classfile::{access, descriptor, opcode};
use vmd_heap::{ObjRef, with_barriers};

/// What the dispatch loop does after a slow path.
#[derive(Clone, Copy)]
pub(super) enum Next {
    /// Go on in the top frame, or deliver the pending exception to it.
    Resume,
    /// Execute this for the top frame's instruction.
    Execute(Cell),
    /// The outermost frame has returned this, or thrown.
    Finished(u64),
}

/// Lays a frame over its arguments, whatever the stack's limit.
///
/// # Safety
/// `method` is prepared, and its frame fits in the slot stack's reserve.
#[inline(always)]
unsafe fn lay(previous: *mut Frame, method: MethodRef, locals: *mut u64, advance: u8) -> *mut Frame {
    // SAFETY: by the contract. `pc` and `sp` are written before anything reads them.
    unsafe {
        let frame = locals.add(method.max_locals.load(Relaxed) as usize).cast::<Frame>();
        (&raw mut (*frame).previous).write(previous);
        (&raw mut (*frame).method).write(method.address());
        (&raw mut (*frame).kind).write(FrameKind::Interpreted);
        (&raw mut (*frame).advance).write(advance);
        (&raw mut (*frame).has_locks).write(false);
        (&raw mut (*frame).locals).write(locals);
        frame
    }
}

/// `None` if the stack is full.
///
/// # Safety
/// `method` is prepared, and `locals` lies in the thread's slot stack.
#[inline(always)]
pub(super) unsafe fn push(
    thread: &Thread,
    previous: *mut Frame,
    method: MethodRef,
    locals: *mut u64,
    advance: u8,
) -> Option<*mut Frame> {
    let fits = locals.wrapping_add(method.frame_slots.load(Relaxed) as usize) <= thread.slot_limit.get();
    // SAFETY: by the contract and the check.
    fits.then(|| unsafe { lay(previous, method, locals, advance) })
}

/// Runs a prepared method in a new run of the interpreter.
///
/// # Safety
/// As for [`crate::invoke`].
pub(crate) unsafe fn interpret(thread: &Thread, method: MethodRef, arguments: *mut u64) -> u64 {
    let locals = thread.free_slot.get();
    // SAFETY: the slots from `free_slot` on are unused, and the frame has room for the arguments.
    unsafe {
        let Some(frame) = push(thread, thread.top_frame.get(), method, locals, 0) else {
            thread.throw_stack_overflow();
            return 0;
        };
        for index in 0..usize::from(method.argument_slots) {
            // Volatile, or this becomes a call of `memcpy`, which costs more than the few slots.
            locals.add(index).write_volatile(arguments.add(index).read());
        }
        ((*frame).pc, (*frame).sp) = (method.cells.load(Relaxed), Frame::stack_base(frame));
        thread.top_frame.set(frame);
        if method.is(access::SYNCHRONIZED) {
            enter_synchronized(thread);
        }
        let result = with_barriers!(B => run::<B>(thread));
        thread.free_slot.set(locals);
        result
    }
}

/// Makes a call unless it is to be interpreted, in which case it returns the method. The result replaces the arguments.
///
/// # Safety
/// As for [`crate::invoke`], and there is a slot at `arguments` even if the method takes none.
#[inline(never)]
pub(super) unsafe fn call_out(thread: &Thread, method: MethodRef, arguments: *mut u64) -> Option<MethodRef> {
    // SAFETY: by the contract.
    unsafe {
        arguments.write(match calls::route(thread, method, arguments).ok()? {
            Route::Interpret(method) => return Some(method),
            Route::Compiled(method) => compiled::enter(thread, method, arguments),
            Route::Probed(method) => probes::call(thread, method, arguments),
            Route::Native(method) => natives::call(thread, method, arguments),
        });
    }
    None
}

#[inline(never)]
pub(super) fn try_enter(thread: &Thread, frame: *mut Frame, object: ObjRef) -> bool {
    let entered = thread.try_lock(object);
    if entered {
        thread.note_lock(frame, object);
    }
    entered
}

/// # Safety
/// The top frame is that of a synchronized method, at its start.
#[inline(never)]
pub(super) unsafe fn enter_synchronized(thread: &Thread) {
    let frame = thread.top_frame.get();
    // SAFETY: the first local of an instance method is a root that holds its receiver.
    unsafe {
        let method = (*frame).method();
        let object = if method.is_static() {
            method.class.mirror()
        } else {
            Handle::of_root((*frame).locals.cast()).unwrap_unchecked()
        };
        if !try_enter(thread, frame, object.raw()) {
            thread.enter_for_top_frame(object);
        }
    }
}

/// Hands the result or the pending exception of `frame`, which has just been unlinked, to its caller.
fn pass_to_caller(thread: &Thread, frame: &Frame, result: u64) -> Next {
    let (advance, caller, slot, slots) =
        (frame.advance, frame.previous, frame.locals, frame.method().return_type.slots());
    if advance == 0 {
        return Next::Finished(result);
    } else if !thread.has_exception() {
        // SAFETY: the caller is interpreted, and the callee's locals began at the top of its operands.
        unsafe {
            slot.write(result);
            ((*caller).sp, (*caller).pc) = (slot.add(slots), (*caller).pc.add(advance.into()));
        }
    }
    Next::Resume
}

/// Leaves the frame's monitors; false unless that was just the one of a synchronized method.
fn release_monitors(thread: &Thread, frame: *mut Frame, method: MethodRef) -> bool {
    thread.exit_all_for(frame) == usize::from(method.is(access::SYNCHRONIZED))
}

/// A return that has monitors to leave or a poll to make.
pub(super) fn finish(thread: &Thread, pointer: *mut Frame) -> Next {
    if thread.poll_requested() && thread.poll().is_err() {
        return Next::Resume;
    }
    // SAFETY: the frame is the top one, and its operand stack ends in the result.
    let (frame, result) = unsafe {
        let slots = (*pointer).method().return_type.slots();
        (&*pointer, if slots == 0 { 0 } else { (*pointer).sp.sub(slots).read() })
    };
    if !release_monitors(thread, pointer, frame.method()) {
        let _ = thread.throw_bare::<()>(java::ILLEGAL_MONITOR_STATE);
    }
    thread.top_frame.set(frame.previous);
    pass_to_caller(thread, frame, result)
}

/// The bci at which `method` catches the pending exception when it is thrown at `bci`. A catch type that fails to
/// resolve replaces the exception with its own error, and the search goes on.
pub fn find_handler(thread: &Thread, method: MethodRef, bci: usize) -> Option<usize> {
    let mut handlers = method.body()?.code.handlers.filter(|handler| handler.covers(bci));
    let catches = |index: u16| {
        thread.scope(|| {
            let exception = thread.take_exception().expect("an exception is pending");
            let caught = method.file.resolve_class(thread, index).map(|class| exception.is_instance_of(class));
            caught.is_ok_and(|caught| thread.throw_object::<()>(exception).is_err() && caught)
        })
    };
    handlers.find(|handler| handler.catch_type == 0 || catches(handler.catch_type)).map(|found| found.handler.into())
}

/// Delivers the pending exception to the top frame, which catches it or ends.
#[cold]
pub(super) fn unwind(thread: &Thread) -> Next {
    let frame = thread.top_frame.get();
    let base = Frame::stack_base(frame);
    thread.free_slot.set(base);
    // SAFETY: the top frame is interpreted, and always has room for an exception.
    unsafe {
        (*frame).sp = base;
        let method = (*frame).method();
        if method.times_callees() {
            probes::callee_ends(true);
        }
        if let Some(handler) = find_handler(thread, method, (*frame).bci()) {
            base.write(ObjRef::to_bits(thread.pending_exception.take()) as u64);
            ((*frame).sp, (*frame).pc) = (base.add(1), method.cells.load(Relaxed).add(handler));
            return Next::Resume;
        }
        // Running out of stack can leave a block's monitor held; that must not hide the error.
        if (*frame).has_locks && !release_monitors(thread, frame, method) && !thread.exception_is(java::ERROR) {
            let _ = thread.throw_bare::<()>(java::ILLEGAL_MONITOR_STATE);
        }
        thread.top_frame.set((*frame).previous);
        pass_to_caller(thread, &*frame, 0)
    }
}

/// The top frame has branched back: polls, and with `report` lets compiled code take the loop over.
#[cold]
pub(super) fn at_loop_header(thread: &Thread, report: bool) -> Next {
    let pointer = thread.top_frame.get();
    // SAFETY: the top frame is interpreted.
    let frame = unsafe { &*pointer };
    if thread.poll().is_err() || !report || frame.sp != Frame::stack_base(pointer) {
        return Next::Resume;
    }
    let Some(entry) = vm().compiler.and_then(|compiler| compiler.loop_is_warm(thread, frame.method(), frame.bci()))
    else {
        return Next::Resume;
    };
    let held = thread.locks.borrow_mut().extract_if(.., |lock| lock.frame == pointer).collect::<Vec<_>>();
    let monitors: Vec<ObjRef> = held.iter().filter_map(|lock| lock.object.get()).collect();
    thread.top_frame.set(frame.previous);
    // SAFETY: the frame is unlinked, and no safepoint has come since its entry was found.
    let result = unsafe { compiled::enter_loop(thread, entry, frame.locals, &monitors) };
    pass_to_caller(thread, frame, result)
}

/// The state of a method that compiled code gives up on.
pub struct SuspendedFrame<'a> {
    pub method: MethodRef,
    pub bci: usize,
    /// Every slot that the slot maps call a reference holds one, or 0.
    pub locals: &'a [u64],
    /// In a call, without its arguments.
    pub stack: &'a [u64],
    /// Entered already, oldest first.
    pub monitors: &'a [ObjRef],
}

/// How the innermost suspended frame goes on.
#[derive(Clone, Copy)]
pub enum Continuation {
    /// With the instruction at its bci.
    Execute,
    /// After the call at its bci, which returned this.
    Returned(u64),
    /// By delivering the pending exception at its bci.
    Throw,
}

/// Rebuilds `frames`, outermost first and each but the last in a call, and interprets until the outermost ends.
/// An exception is left pending.
///
/// # Safety
/// The frames describe a state that the methods could be in, and no safepoint has come since they were filled.
pub unsafe fn resume(thread: &Thread, frames: &[SuspendedFrame], continuation: Continuation) -> u64 {
    let start = thread.free_slot.get();
    let call_at = |frame: &SuspendedFrame| {
        let code = frame.method.body().expect("it has run").code;
        opcode::Instruction::at(code.bytes, frame.bci).expect("a valid bci").bytes
    };
    let (mut locals, mut advance) = (start, 0);
    // SAFETY: by the contract; the slot stack's reserve is there for frames that pass its limit.
    unsafe {
        for suspended in frames {
            assert!(suspended.method.is_prepared() || suspended.method.prepare());
            let frame = lay(thread.top_frame.get(), suspended.method, locals, advance);
            let base = Frame::stack_base(frame);
            locals.copy_from(suspended.locals.as_ptr(), suspended.locals.len());
            base.copy_from(suspended.stack.as_ptr(), suspended.stack.len());
            (locals, advance) = (base.add(suspended.stack.len()), call_at(suspended).len() as u8);
            ((*frame).pc, (*frame).sp) = (suspended.method.cells.load(Relaxed).add(suspended.bci), locals);
            suspended.monitors.iter().for_each(|object| thread.note_lock(frame, *object));
            thread.top_frame.set(frame);
        }
        if let (Continuation::Returned(result), Some(innermost)) = (continuation, frames.last()) {
            let (frame, call) = (thread.top_frame.get(), call_at(innermost));
            let named = innermost.method.file.pool.name_and_type_of(u16::from_be_bytes([call[1], call[2]]));
            let slots = descriptor::return_type(named.expect("a call").1).slots();
            locals.write(result);
            ((*frame).sp, (*frame).pc) = (locals.add(slots), (*frame).pc.add(call.len()));
        }
        let result = with_barriers!(B => run::<B>(thread));
        thread.free_slot.set(start);
        result
    }
}
