//! Where the interpreter, the stack walk and the collector meet compiled code.
//!
//! The compiler hands over an [`Assembly`]: machine code, and a [`Site`] for each call in it that says where the
//! frame's values are. Everything that happens to running code is done here from those tables: walking, unwinding and
//! deoptimisation.

mod arch;
mod builtins;
mod cache;
mod code;
mod deoptimize;
mod exits;
mod outline;
mod perf_map;
mod positions;
mod roots;
mod stack;

pub(crate) use builtins::install_builtins;
pub use cache::{
    InstallError, contains, evict, install, invalidate, is_valid, loop_entry, reserve, retire, valid_code,
};
pub(crate) use cache::{after_collection, drop_stale_code};
pub use code::*;
pub(crate) use outline::outline;
pub use perf_map::write_perf_map;
pub(crate) use positions::Place;
pub use positions::{Inlining, Origin, Position, Positions};
pub use roots::Roots;
pub(crate) use roots::{visit_readings, visit_strong_roots, visit_weak_roots};
pub(crate) use stack::{visit_frame_roots, walk};

use crate::{ClassRef, Handle, Method, MethodRef, Thread, World, vm};
use arch::REGISTER_ARGUMENTS;
use smallvec::SmallVec;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU16, AtomicU32};
use vmd_heap::ObjRef;

/// The interpreter reports a method's first call, and every call this many later. A power of two.
pub const INVOCATION_REPORT_INTERVAL: u32 = 128;
/// Likewise for a method's backward branches, without the first.
pub const BACK_EDGE_REPORT_INTERVAL: u32 = 1024;
pub use vmd_heap::access::MAX_UNMARKED_BYTES;
/// Where in the thread's record a [`Request`] leaves its result.
pub const THREAD_RESULT: usize = std::mem::offset_of!(Thread, compiled_result);

thread_local! {
    /// Set while a panic would only end a compilation, and need not end the VM.
    pub static SURVIVES_PANIC: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

pub trait Compiler: Sync {
    /// The class library has started.
    fn start(&self, thread: &Thread);

    /// May block. If the method has code afterwards, this very call uses it.
    fn method_is_warm(&self, thread: &Thread, method: MethodRef);

    /// The top frame is about to branch back to `bci`. May block. Returns code that can take over there.
    fn loop_is_warm(&self, thread: &Thread, method: MethodRef, bci: usize) -> Option<LoopEntry>;

    /// The method's code has counted its [`MethodState::countdown`] down. May block.
    fn code_is_hot(&self, thread: &Thread, method: MethodRef);

    /// A frame of `code` is about to go on in the interpreter. Must not reach a safepoint.
    fn trapped(&self, code: &Code, trap: Trap);

    /// `class` is now among its supertypes' `subtypes`, and has no instances yet. May stop the world.
    fn class_linked(&self, thread: &Thread, class: ClassRef);

    /// A `MutableCallSite` or `VolatileCallSite` got a new target. May stop the world.
    fn call_site_changed(&self, thread: &Thread, call_site: Handle);

    /// These classes are about to be freed.
    fn classes_unloading(&self, world: &World, classes: &[ClassRef]);
}

/// What is kept for each method. All of it is relaxed: it is either advice or cheap to compute again.
#[derive(Default)]
pub struct MethodState {
    /// The compiler's own.
    pub flags: AtomicU8,
    /// How often the method or one of its loops was compiled, since its code was last evicted.
    pub compilations: AtomicU8,
    /// Its entry is a function that never throws or reaches a safepoint.
    pub is_built_in: AtomicBool,
    /// The size of the latest code for the whole method, up to what fits.
    pub machine_bytes: AtomicU16,
    /// Code that may be worth improving counts its calls down here, and calls the runtime once this is negative.
    pub countdown: AtomicI32,
    /// Caches [`second_halves`], with `KNOWN`.
    second_halves: AtomicU32,
}

/// Compiled code that starts at a loop header.
#[derive(Clone, Copy)]
pub struct LoopEntry(usize, MethodRef);

/// One Java frame inside a compiled frame.
pub trait CompiledActivation {
    fn monitors(&self) -> Vec<ObjRef>;
    fn references(&self) -> Vec<ObjRef>;
}

/// The `entry` of a method without compiled code.
#[inline(always)]
pub fn interpreter_entry() -> usize {
    arch::call_runtime as *const () as usize
}

/// The `entry` of a method whose own code, if it had any, has been retired.
pub(crate) fn entry_without_code(method: &Method) -> usize {
    match (method.is_probed(), method.is_diverted()) {
        (true, _) => arch::call_probed as *const () as usize,
        (false, true) => arch::call_successor as *const () as usize,
        (false, false) => interpreter_entry(),
    }
}

/// Also true of a diverted method, whose entry passes calls on.
#[inline(always)]
pub fn has_code(method: &Method) -> bool {
    method.entry.load(Acquire) != interpreter_entry()
}

pub(crate) fn method_is_warm(thread: &Thread, method: MethodRef) {
    if let Some(compiler) = vm().compiler {
        compiler.method_is_warm(thread, method);
    }
}

/// One bit for each argument slot that is the second of a `long` or `double`, unless there are too many slots.
#[inline]
fn second_halves(method: &Method) -> Option<u32> {
    const KNOWN: u32 = 1 << 31;
    #[cold]
    fn compute(method: &Method) -> Option<u32> {
        if method.argument_slots > 31 {
            return None;
        }
        let mut bits = 0;
        for_each_declared_slot(method, |slot, is_second| bits |= u32::from(is_second) << slot);
        method.compilation.second_halves.store(bits | KNOWN, Relaxed);
        Some(bits)
    }
    match method.compilation.second_halves.load(Relaxed) {
        0 => compute(method),
        bits => Some(bits & !KNOWN),
    }
}

fn for_each_declared_slot(method: &Method, mut visit: impl FnMut(usize, bool)) {
    let halves = method.argument_types().flat_map(|basic| &[false, true][..basic.slots()]);
    halves.enumerate().for_each(|(slot, &is_second)| visit(slot, is_second));
}

/// Gives each argument slot's index, and whether it is a second half, which compiled code does not pass.
#[inline]
fn for_each_slot(method: &Method, mut visit: impl FnMut(usize, bool)) {
    match second_halves(method) {
        Some(bits) => (0..method.argument_slots.into()).for_each(|slot| visit(slot, bits >> slot & 1 != 0)),
        None => for_each_declared_slot(method, visit),
    }
}

/// Calls the method's compiled code. An exception is left pending.
///
/// # Safety
/// As for [`crate::invoke`].
#[inline]
pub(crate) unsafe fn enter(thread: &Thread, method: MethodRef, arguments: *mut u64) -> u64 {
    const PAGE: usize = 4096;
    let is_readable = arguments as usize % PAGE <= PAGE - REGISTER_ARGUMENTS * size_of::<u64>();
    // SAFETY: by the contract. What the stub reads beyond the arguments is on their page, and is ignored.
    unsafe {
        if is_readable && method.argument_slots != 0 && second_halves(method) == Some(0) {
            return arch::enter(method, thread, method.entry.load(Acquire), arguments, method.argument_slots.into());
        }
        enter_packed(thread, method, arguments)
    }
}

/// # Safety
/// As for [`enter`].
#[inline(never)]
unsafe fn enter_packed(thread: &Thread, method: MethodRef, arguments: *mut u64) -> u64 {
    let mut packed = SmallVec::<[u64; 16]>::new();
    // SAFETY: by the contract; the vector always has room for the words that the stub reads.
    unsafe {
        for_each_slot(method, |slot, is_second| packed.extend((!is_second).then(|| arguments.add(slot).read())));
        arch::enter(method, thread, method.entry.load(Acquire), packed.as_ptr(), packed.len())
    }
}

/// Finishes an activation whose interpreted frame has just been unlinked. The code takes over its monitors.
///
/// # Safety
/// `locals` are that frame's, at the entry's bci. Nothing reports them or `monitors` any more.
pub(crate) unsafe fn enter_loop(thread: &Thread, entry: LoopEntry, locals: *const u64, monitors: &[ObjRef]) -> u64 {
    let LoopEntry(address, method) = entry;
    let count = method.body().map_or(0, |body| body.code.max_locals.into());
    // SAFETY: by the contract. The code loads all the slots before its first safepoint.
    unsafe {
        let mut slots = std::slice::from_raw_parts(locals, count).to_vec();
        slots.extend(monitors.iter().map(|&object| ObjRef::to_bits(Some(object)) as u64));
        arch::enter(method, thread, address, [slots.as_ptr() as u64; REGISTER_ARGUMENTS].as_ptr(), 1)
    }
}
