//! Decides what is compiled, and when code is given up.

use crate::assumptions::Dependents;
use crate::profile::History;
use crate::worker::{self, Queue};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::ops::ControlFlow;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use vmd_runtime::compiled::{self, Code, Compiler, LoopEntry, Reason, Trap, Unit};
use vmd_runtime::{ClassRef, Handle, Method, MethodRef, Thread, World, flags};

/// In a method's flags. It cannot be compiled as a whole.
pub const FAILED: u8 = 1;
/// The method, or one of its loops, is in the queue or being compiled.
pub const QUEUED: u8 = 2;
pub const LOOP_QUEUED: u8 = 4;
/// Its code has trapped since it was compiled.
pub const TRAPPED: u8 = 8;
/// Its first code has run often enough to earn a thorough compilation.
const VERY_HOT: u8 = 16;
/// A thorough compilation has failed.
pub const TOO_LARGE: u8 = 32;

/// This many iterations of its loops make a method as hot as one call does.
const ITERATIONS_PER_CALL: u32 = 8;
/// One of its loops is compiled on its own if a method's calls average this many iterations.
const LONG_LOOP: u32 = 4000;
/// How many times `CompileThreshold` a method's first code must run to be compiled thoroughly.
const VERY_HOT_FACTOR: i64 = 100;
/// Leaving for the interpreter is much cheaper than compiling, so code stays until it has done so this often.
const TRAPS_BEFORE_RECOMPILING: u32 = 50;
/// After this many compilations a method keeps the code that it has, or stays interpreted.
const MAX_COMPILATIONS: u8 = 100;

#[derive(Default)]
pub struct Jit {
    has_started: AtomicBool,
    pub(crate) queue: Queue,
    pub(crate) history: History,
    /// Only running threads take this, and never across a safepoint.
    pub(crate) dependents: Mutex<Dependents>,
}

pub fn has_flag(method: &Method, flags: u8) -> bool {
    method.compilation.flags.load(Relaxed) & flags != 0
}

/// `AccessController` finds its context in the locals of its frames, and only the interpreter times callees.
pub fn must_be_interpreted(method: &Method) -> bool {
    method.name == b"executePrivileged" && method.class.name == b"java/security/AccessController"
        || method.times_callees()
}

pub fn heat(method: &Method) -> u32 {
    method.invocations.load(Relaxed).saturating_add(method.back_edges.load(Relaxed) / ITERATIONS_PER_CALL)
}

fn is_hot(method: &Method) -> bool {
    !flags::USE_INTERPRETER.get() || i64::from(heat(method)) >= flags::COMPILE_THRESHOLD.get()
}

fn iterations_per_call(method: &Method) -> u32 {
    method.back_edges.load(Relaxed) / method.invocations.load(Relaxed).max(1)
}

/// Code is replaced only between calls, so one with long loops must be good from the start.
pub fn deserves_thorough_compilation(unit: Unit) -> bool {
    let is_looping = unit.loop_bci.is_some() || iterations_per_call(unit.method) >= LONG_LOOP;
    (is_looping || has_flag(unit.method, VERY_HOT)) && !has_flag(unit.method, TOO_LARGE)
}

pub fn start_countdown(method: &Method) {
    let calls = flags::COMPILE_THRESHOLD.get() * VERY_HOT_FACTOR / (1 + i64::from(iterations_per_call(method)));
    method.compilation.countdown.store(calls.try_into().unwrap_or(i32::MAX), Relaxed);
}

fn may_compile(method: &Method) -> bool {
    method.compilation.compilations.load(Relaxed) < MAX_COMPILATIONS && !must_be_interpreted(method)
}

fn compiles_in_background() -> bool {
    flags::BACKGROUND_COMPILATION.get() && flags::USE_INTERPRETER.get()
}

impl Jit {
    /// The compiler for [`vmd_runtime::Parts`], unless the flags turn it off.
    pub fn if_enabled() -> Option<&'static dyn Compiler> {
        flags::USE_COMPILER.get().then(|| worker::jit() as _)
    }

    fn request_method(&self, method: MethodRef) -> Option<Unit> {
        let unit = Unit { method, loop_bci: None };
        let is_called = !method.is_diverted();
        (self.has_started.load(Relaxed) && is_called && !has_flag(method, FAILED) && may_compile(method)).then(|| {
            self.queue.add(unit, 0);
            unit
        })
    }
}

impl Compiler for Jit {
    fn start(&self, _: &Thread) {
        self.has_started.store(true, Relaxed);
    }

    fn method_is_warm(&self, thread: &Thread, method: MethodRef) {
        if let Some(unit) =
            is_hot(method).then(|| self.request_method(method)).flatten().filter(|_| !compiles_in_background())
        {
            self.queue.wait_for(thread, unit);
        }
    }

    fn code_is_hot(&self, thread: &Thread, method: MethodRef) {
        method.compilation.flags.fetch_or(VERY_HOT, Relaxed);
        if let Some(unit) = self.request_method(method).filter(|_| !compiles_in_background()) {
            self.queue.wait_for(thread, unit);
        }
    }

    fn loop_is_warm(&self, thread: &Thread, method: MethodRef, bci: usize) -> Option<LoopEntry> {
        let (unit, calls) = (Unit { method, loop_bci: Some(bci as u16) }, method.invocations.load(Relaxed));
        let (entry, has_code) = (compiled::loop_entry(unit), compiled::has_code(method));
        if (entry.is_some() || is_hot(method)) && (calls > 1 && !has_code || has_flag(method, TRAPPED)) {
            self.request_method(method);
        }
        if entry.is_some() || !is_hot(method) || !self.has_started.load(Relaxed) || !may_compile(method) {
            return entry;
        }
        let is_long = method.back_edges.load(Relaxed) / LONG_LOOP >= calls;
        // With code for the method, a frame that still loops here is either old or has left that code.
        let is_stuck = has_code && !has_flag(method, QUEUED | TRAPPED) && self.queue.loops_again(unit);
        if flags::USE_ON_STACK_REPLACEMENT.get() && (is_long || is_stuck) && !self.queue.has_failed(unit) {
            let mut held_locks = 0;
            thread.walk(|frame| {
                held_locks = frame.monitors().len();
                ControlFlow::Break(())
            });
            self.queue.add(unit, held_locks);
            if !compiles_in_background() {
                self.queue.wait_for(thread, unit);
            }
        }
        compiled::loop_entry(unit)
    }

    fn trapped(&self, code: &Code, trap: Trap) {
        let method = code.unit.method;
        self.history.record(trap);
        if code.unit.loop_bci.is_some() {
            // Each return to a loop's code would nest deeper in the native stack.
            compiled::retire(code.id);
            method.back_edges.store(0, Relaxed);
        } else if trap.reason == Reason::Stress || !may_compile(method) || !code.is_installed() {
        } else if !compiles_in_background() {
            compiled::retire(code.id);
            method.invocations.store(
                method.invocations.load(Relaxed).next_multiple_of(compiled::INVOCATION_REPORT_INTERVAL),
                Relaxed,
            );
        } else {
            method.compilation.flags.fetch_or(TRAPPED, Relaxed);
            if code.traps_taken.load(Relaxed) >= TRAPS_BEFORE_RECOMPILING {
                self.request_method(method);
            }
        }
    }

    fn class_linked(&self, thread: &Thread, class: ClassRef) {
        let broken = self.dependents.lock().broken_by_class(class);
        compiled::invalidate(thread, &broken);
    }

    fn call_site_changed(&self, thread: &Thread, call_site: Handle) {
        let broken = self.dependents.lock().broken_by_call_site(thread, call_site);
        compiled::invalidate(thread, &broken);
    }

    fn classes_unloading(&self, _: &World, classes: &[ClassRef]) {
        let addresses: FxHashSet<u32> = classes.iter().map(|class| class.address()).collect();
        let is_dead = |class: ClassRef| addresses.contains(&class.address());
        self.queue.forget(&is_dead);
        self.history.forget(&is_dead);
        self.dependents.lock().forget(&is_dead);
    }
}
