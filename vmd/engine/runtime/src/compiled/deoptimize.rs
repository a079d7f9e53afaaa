//! Hands a compiled frame to the interpreter, which runs it to its end.

use super::code::*;
use super::stack::{CompiledFrame, anchored};
use crate::interpreter::{Continuation, SuspendedFrame, resume};
use crate::objects::store_slot;
use crate::{Handle, Result, Thread, vm};
use std::sync::atomic::Ordering::Relaxed;
use vmd_heap::ObjRef;

#[derive(Clone, Copy)]
pub(super) enum Cause {
    Trap(Trap),
    /// The site's call threw, and the code has no way to the handler.
    Exception,
    /// The site's call returned this, and the code is no longer valid.
    Invalidated(u64),
}

/// Gives the frame's result, or leaves its exception pending. The frame is no longer walked afterwards.
pub(super) fn deoptimize(thread: &Thread, frame: CompiledFrame, cause: Cause) -> u64 {
    let innermost = &frame.code.tables.scopes[frame.site.scope as usize];
    let (mut continuation, trap) = match (cause, frame.site.request) {
        (Cause::Trap(trap), _) => (Continuation::Execute, Some(trap)),
        (Cause::Exception, _) => (
            Continuation::Throw,
            Some(Trap { method: innermost.method, bci: innermost.bci, reason: Reason::Exception }),
        ),
        (Cause::Invalidated(result), Request::Call { .. }) => (Continuation::Returned(result), None),
        (Cause::Invalidated(_), _) => (Continuation::Execute, None),
    };
    if let Some((compiler, trap)) = vm().compiler.zip(trap) {
        frame.code.traps_taken.fetch_add(1, Relaxed);
        compiler.trapped(frame.code, trap);
    }
    let Ok(objects) =
        anchored(thread, frame.callee, || thread.scope(|| make_objects(thread, &frame, &mut continuation)))
    else {
        // Without memory for its objects the frame cannot go on, not even in a handler.
        let locks = frame.activations().flat_map(|activation| activation.locks);
        locks.filter_map(|&lock| frame.object(lock)).for_each(|object| _ = thread.unlock(object));
        return 0;
    };
    let read = |&source: &Source| read(&frame, &objects, source);
    let states = frame.activations().map(|activation| {
        let mut locals: Vec<u64> = activation.locals.iter().map(read).collect();
        locals.resize(activation.scope.method.body().map_or(0, |body| body.code.max_locals.into()), 0);
        let lock = |&source: &Source| match source {
            Source::Virtual(index) => Some(objects[index as usize]).filter(|&object| relock(thread, object)),
            _ => frame.object(source),
        };
        let monitors: Vec<ObjRef> = activation.locks.iter().filter_map(lock).collect();
        (activation.scope, locals, activation.stack.iter().map(read).collect::<Vec<u64>>(), monitors)
    });
    let states: Vec<_> = states.collect();
    let frames = states.iter().rev().map(|(scope, locals, stack, monitors)| SuspendedFrame {
        method: scope.method,
        bci: scope.bci.into(),
        locals,
        stack,
        monitors,
    });
    // SAFETY: the compiler recorded this state, and no safepoint has come since it was read.
    anchored(thread, frame.record(), || unsafe { resume(thread, &frames.collect::<Vec<_>>(), continuation) })
}

/// Takes a lock that the compiler left out. No other thread has seen the object, so this never waits.
fn relock(thread: &Thread, object: ObjRef) -> bool {
    assert!(thread.try_lock(object), "a removed object is locked too deeply");
    true
}

fn read(frame: &CompiledFrame, objects: &[ObjRef], source: Source) -> u64 {
    match source {
        Source::Virtual(index) => ObjRef::to_bits(Some(objects[index as usize])) as u64,
        _ => frame.read(source),
    }
}

/// Makes the objects that the compiler removed. They are valid until the next safepoint.
fn make_objects(thread: &Thread, frame: &CompiledFrame, continuation: &mut Continuation) -> Result<Vec<ObjRef>> {
    if frame.objects().is_empty() {
        return Ok(Vec::new());
    }
    let exception = thread.take_exception();
    let result = match (*continuation, frame.site.request) {
        (Continuation::Returned(bits), Request::Call { returns_object: true }) => {
            // SAFETY: the call has just returned this reference.
            unsafe { ObjRef::from_bits(bits as usize) }.map(|object| thread.handle(object))
        }
        _ => None,
    };
    let allocate = |plan: &VirtualPlan| match plan.class.is_array() {
        true => thread.new_array(plan.class, plan.length.cast_signed()),
        false => thread.new_instance(plan.class),
    };
    let handles = frame.objects().iter().map(allocate).collect::<Result<Vec<Handle>>>()?;
    // SAFETY: no safepoint follows, and each plan lists fields that its class has.
    unsafe {
        let objects: Vec<ObjRef> = handles.into_iter().map(|handle| handle.raw()).collect();
        for (plan, &object) in frame.objects().iter().zip(&objects) {
            for &(offset, stored, source) in &plan.fields {
                store_slot(object, offset as usize, stored, read(frame, &objects, source));
            }
        }
        if let Some(result) = result {
            *continuation = Continuation::Returned(ObjRef::to_bits(Some(result.raw())) as u64);
        }
        thread.pending_exception.set(exception.map(|exception| exception.raw()));
        Ok(objects)
    }
}
