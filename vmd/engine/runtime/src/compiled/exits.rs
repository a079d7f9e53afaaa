//! What the stubs call: the runtime's half of calls, slow paths and exceptions in compiled code.
//!
//! Each function takes the record of its stub, and may return into a frame further down the stack.

use super::arch::{self, REGISTER_ARGUMENTS};
use super::code::*;
use super::deoptimize::{Cause, deoptimize};
use super::stack::{CompiledFrame, Record, anchored};
use super::{MAX_UNMARKED_BYTES, second_halves};
use crate::frames::{Frame, FrameKind};
use crate::{Class, ClassRef, Handle, MethodRef, Result, Thread, invoke, java, metaspace, vm};
use smallvec::SmallVec;
use std::sync::atomic::Ordering::Relaxed;
use vmd_heap::access::Barriers;
use vmd_heap::{ObjRef, with_barriers};

/// A stub returns `value` as the function whose record this is would.
#[repr(C)]
pub struct Exit {
    value: u64,
    record: *mut Record,
}

/// For a preserving stub: restore the registers and return.
const CARRY_ON: Exit = Exit { value: 0, record: std::ptr::null_mut() };

#[inline(always)]
fn leave(thread: &Thread, record: *mut Record, value: u64) -> Exit {
    if thread.has_exception() { unwind(record) } else { Exit { value, record } }
}

/// Drops frames up to the first that has a say in the pending exception, or else to the end of the run.
#[cold]
fn unwind(mut record: *mut Record) -> Exit {
    // SAFETY: the records are on this thread's stack, and returning to the changed addresses is what they are for.
    unsafe {
        while let Some(frame) = CompiledFrame::calling(record) {
            if let Some(handler) = frame.site.handler.filter(|_| !frame.code.is_invalid.load(Relaxed)) {
                (*record).return_address = frame.code.start + handler.get() as usize;
                break;
            } else if frame.site.guarded {
                // The interpreter must not run until the stack is unwound, or a `StackOverflowError` would recur.
                let site = std::mem::replace(&mut (*record).return_address, arch::take_over as *const () as usize);
                return Exit { value: site as u64, record };
            }
            record = frame.record();
        }
    }
    Exit { value: 0, record }
}

/// Does what made a method's prologue turn its call away, unless that was the stack.
#[cold]
fn before_call(thread: &Thread, method: MethodRef, arguments: *mut u64) -> Result<()> {
    thread.within_frame(&mut Frame::outside_interpreter(FrameKind::Arguments, method, arguments), || {
        if let Some(compiler) = vm().compiler.filter(|_| method.compilation.countdown.load(Relaxed) < 0) {
            method.compilation.countdown.store(i32::MAX, Relaxed);
            compiler.code_is_hot(thread, method);
        }
        thread.poll()
    })
}

/// # Safety
/// `registers` are the first arguments of a call of `method`; the rest follow `record`.
pub unsafe extern "sysv64" fn call(
    method: MethodRef,
    thread: &Thread,
    record: *mut Record,
    registers: *mut u64,
) -> Exit {
    let run = |slots: *mut u64| {
        anchored(thread, record, || {
            let is_due = thread.poll_requested() || method.compilation.countdown.load(Relaxed) < 0;
            if is_due && before_call(thread, method, slots).is_err() {
                return 0;
            }
            // SAFETY: the slots hold the arguments, which the caller's frame no longer reports.
            unsafe { invoke(thread, method, slots) }
        })
    };
    if usize::from(method.argument_slots) <= REGISTER_ARGUMENTS && second_halves(method) == Some(0) {
        return leave(thread, record, run(registers));
    }
    let mut slots = SmallVec::<[u64; 16]>::new();
    let mut arguments = (0..).map(|index: usize| match index.checked_sub(REGISTER_ARGUMENTS) {
        // SAFETY: by the contract.
        None => unsafe { registers.add(index).read() },
        // SAFETY: by the contract.
        Some(index) => unsafe { record.add(1).cast::<u64>().add(index).read() },
    });
    super::for_each_slot(method, |_, is_second| slots.push(if is_second { 0 } else { arguments.next().unwrap_or(0) }));
    leave(thread, record, run(slots.as_mut_ptr()))
}

/// # Safety
/// As for [`call`], and the receiver is not null.
pub unsafe extern "sysv64" fn select_and_call(
    method: MethodRef,
    thread: &Thread,
    record: *mut Record,
    registers: *mut u64,
) -> Exit {
    // SAFETY: by the contract. Selecting reaches a safepoint only to throw, and then the arguments are dead.
    unsafe {
        let class = Class::of_object(registers.cast::<ObjRef>().read());
        match anchored(thread, record, || class.select(thread, method)) {
            Ok(target) => call(target, thread, record, registers),
            Err(_) => unwind(record),
        }
    }
}

/// # Safety
/// `record` is that of a stub called from a site.
pub unsafe extern "sysv64" fn request(_: u64, thread: &Thread, record: *mut Record) -> Exit {
    // SAFETY: by the contract.
    let frame = unsafe { CompiledFrame::calling(record) }.expect("only compiled code makes requests");
    if frame.site.request == Request::Deoptimize {
        let trap = frame.code.tables.traps[frame.read(frame.operands()[0]) as usize];
        return leave(thread, frame.record(), deoptimize(thread, frame, Cause::Trap(trap)));
    }
    match anchored(thread, record, || thread.scope(|| serve(thread, &frame))) {
        Ok(()) => CARRY_ON,
        Err(_) => unwind(record),
    }
}

fn serve(thread: &Thread, frame: &CompiledFrame) -> Result<()> {
    let int = |index: usize| frame.read(frame.operands()[index]) as i32;
    // SAFETY: such an operand is the address of a class that the frame or its code keeps alive.
    let class = |index| -> ClassRef { unsafe { metaspace::at(int(index).cast_unsigned()) } };
    let object = || thread.handle(frame.object(frame.operands()[0]).expect("the code checked for null"));
    let made = match frame.site.request {
        Request::New => thread.new_instance(class(0)),
        Request::NewArray => {
            thread.new_multi_array(class(0), &(1..frame.operands().len()).map(int).collect::<SmallVec<[_; 4]>>())
        }
        Request::Poll => return thread.poll(),
        Request::Throw => thread.throw_object(object()),
        Request::Raise(Fault::Null) => thread.throw_bare(java::NULL_POINTER),
        Request::Raise(Fault::DivisionByZero) => thread.throw(java::ARITHMETIC, "/ by zero"),
        Request::Raise(Fault::Bounds) => thread.throw_out_of_bounds(int(0), int(1) as usize),
        Request::Raise(Fault::Cast) => thread.throw_class_cast(class(0), class(1)),
        Request::Raise(Fault::ArrayStore) => thread.throw(java::ARRAY_STORE, class(0).external_name()),
        request @ (Request::Call { .. } | Request::Lock | Request::Deoptimize) => {
            unreachable!("{request:?} has its own stub")
        }
    };
    made.map(|made| hand_over(thread, made))
}

fn hand_over(thread: &Thread, made: Handle) {
    // SAFETY: compiled code takes the result before its next safepoint, and the marked range is the object.
    unsafe {
        let object = made.raw();
        // The object may be in the old generation, and the code fills it as if it were not.
        if object.size() <= MAX_UNMARKED_BYTES {
            with_barriers!(B => B::after_writes(object.address(), object.size()));
        }
        thread.compiled_result.set(ObjRef::to_bits(Some(object)) as u64);
    }
}

pub extern "sysv64" fn lock(object: ObjRef, thread: &Thread, record: *mut Record) -> Exit {
    if !thread.try_lock(object) {
        anchored(thread, record, || thread.scope(|| thread.lock(thread.handle(object))));
    }
    CARRY_ON
}

/// The compiler has made sure that the thread holds the lock.
pub extern "sysv64" fn unlock(object: ObjRef, thread: &Thread) -> Exit {
    thread.unlock(object);
    CARRY_ON
}

/// The frame's call has returned `result` or thrown, and the frame cannot go on.
///
/// # Safety
/// `record` is as a stub called from that site would have.
pub unsafe extern "sysv64" fn take_over(result: u64, thread: &Thread, record: *mut Record) -> Exit {
    // SAFETY: by the contract.
    let frame = unsafe { CompiledFrame::calling(record) }.expect("only compiled frames are taken over");
    let cause = if thread.has_exception() { Cause::Exception } else { Cause::Invalidated(result) };
    leave(thread, frame.record(), deoptimize(thread, frame, cause))
}
