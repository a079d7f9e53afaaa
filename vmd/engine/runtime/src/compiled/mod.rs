//! Where the interpreter, the stack walk and the collector meet compiled code.

use crate::frames::{Frame, JavaFrame};
use crate::{ClassRef, Handle, Method, MethodRef, Thread, World, vm};
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Acquire;
use vmd_heap::{CollectionKind, ObjRef};

/// The interpreter reports a method's first call, and every call this many later. A power of two.
pub const INVOCATION_REPORT_INTERVAL: u32 = 128;
/// Likewise for a method's backward branches, without the first.
pub const BACK_EDGE_REPORT_INTERVAL: u32 = 1024;

pub trait Compiler: Sync {
    /// The class library has started.
    fn start(&self, thread: &Thread);

    /// May block. If the method has code afterwards, this very call uses it.
    fn method_is_warm(&self, thread: &Thread, method: MethodRef);

    /// The top frame is about to branch back to `bci`. May block. Returns code that can take over there.
    fn loop_is_warm(&self, thread: &Thread, method: MethodRef, bci: usize) -> Option<LoopEntry>;

    /// `class` is now among its supertypes' `subtypes`, and has no instances yet. May stop the world.
    fn class_linked(&self, thread: &Thread, class: ClassRef);

    /// A `MutableCallSite` or `VolatileCallSite` got a new target. May stop the world.
    fn call_site_changed(&self, thread: &Thread, call_site: Handle);

    /// These classes are about to be freed.
    fn classes_unloading(&self, world: &World, classes: &[ClassRef]);
}

/// What the compiler keeps for each method.
#[derive(Default)]
pub struct MethodState {}

/// Compiled code that starts at a loop header.
#[derive(Clone, Copy)]
pub struct LoopEntry(pub usize);

/// One Java frame inside a compiled frame.
pub trait CompiledActivation {
    fn monitors(&self) -> Vec<ObjRef>;
    fn references(&self) -> Vec<ObjRef>;
}

/// The `entry` of a method without compiled code.
#[inline(always)]
pub fn interpreter_entry() -> usize {
    0
}

#[inline(always)]
pub fn has_code(method: &Method) -> bool {
    method.entry.load(Acquire) != interpreter_entry()
}

pub(crate) fn method_is_warm(thread: &Thread, method: MethodRef) {
    if let Some(compiler) = vm().compiler {
        compiler.method_is_warm(thread, method);
    }
}

/// Calls the method's compiled code. An exception is left pending.
///
/// # Safety
/// As for [`crate::invoke`].
pub(crate) unsafe fn enter(_: &Thread, method: MethodRef, _arguments: *mut u64) -> u64 {
    unreachable!("{method:?} has no compiled code")
}

/// Finishes an activation whose interpreted frame has just been unlinked. The code takes over its monitors.
///
/// # Safety
/// `locals` are that frame's, at the entry's bci. Nothing reports them or `monitors` any more.
pub(crate) unsafe fn enter_loop(_: &Thread, entry: LoopEntry, _locals: *const u64, _monitors: &[ObjRef]) -> u64 {
    unreachable!("no code at {:#x}", entry.0)
}

/// Visits the Java frames behind an anchor, newest first.
pub(crate) fn walk(_anchor: &Frame, _visit: &mut dyn FnMut(&JavaFrame) -> ControlFlow<()>) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

/// Reports the references in the frames behind an anchor, and whatever keeps their classes alive.
pub(crate) fn visit_frame_roots(_anchor: &Frame, _visit: &mut dyn FnMut(*mut Option<ObjRef>)) {}

/// Reports the objects that compiled code refers to, where they are strong in this kind of collection.
pub(crate) fn visit_strong_roots(_: CollectionKind, _visit: &mut dyn FnMut(*mut Option<ObjRef>)) {}

/// Reports the rest of them.
pub(crate) fn visit_weak_roots(_: CollectionKind, _visit: &mut dyn FnMut(*mut Option<ObjRef>)) {}
