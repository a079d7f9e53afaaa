//! What the runtime knows of one piece of compiled code.

use crate::{ClassRef, MethodRef, flags, mutf8, vm};
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, AtomicU32};
use vmd_classfile::{BasicType, access};

/// Which guess of the compiler's turned out wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    /// That an instruction never runs.
    Unreached,
    /// That a branch goes only one way.
    Branch,
    /// That an instruction's own checks pass.
    Fault,
    /// That a tested or stored reference is not null.
    Null,
    /// That an object has one of the classes seen so far.
    Class,
    /// That no exception comes out of a call.
    Exception,
    /// That a loop's checks would also pass before it.
    Hoisted,
    /// That a method's arguments suit its intrinsic.
    Intrinsic,
    /// None: `DeoptimizeALot` made the code leave.
    Stress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Trap {
    pub method: MethodRef,
    pub bci: u16,
    pub reason: Reason,
}

/// A failed check. Operands are in brackets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    Null,
    DivisionByZero,
    /// [index, length]
    Bounds,
    /// [class, target class]
    Cast,
    /// [class of the element]
    ArrayStore,
}

/// Why compiled code calls out. Operands are in brackets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Request {
    /// The only one that an interpreter taking over does not repeat.
    Call {
        returns_object: bool,
    },
    Poll,
    /// [class]
    New,
    /// [class, length of each dimension...]
    NewArray,
    /// The last of the innermost scope's locks is still to be taken.
    Lock,
    /// [throwable]
    Throw,
    Raise(Fault),
    /// [index into the code's traps]
    Deoptimize,
}

impl Request {
    pub(super) fn returns(self) -> bool {
        !matches!(self, Request::Throw | Request::Raise(_) | Request::Deoptimize)
    }
}

/// Where the value of an interpreter slot is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Source {
    Nothing,
    Small(i32),
    /// An index into the code's words.
    Word(u32),
    /// The index of a word that is the address of a root.
    Root(u32),
    /// At this offset from the frame's stack pointer.
    Frame32(u32),
    Frame64(u32),
    /// The index of one of the site's removed objects.
    Virtual(u32),
}

/// How to make an object that the compiler removed.
pub struct VirtualPlan {
    pub class: ClassRef,
    pub length: u32,
    pub fields: Box<[(u32, BasicType, Source)]>,
}

/// A place in one method, inlined or not, and how many slots of each sort its interpreter frame would have.
pub struct Scope {
    pub method: MethodRef,
    pub caller: Option<u32>,
    pub bci: u16,
    pub locals: u16,
    pub stack: u16,
    pub locks: u16,
}

/// A call out of the code.
pub struct Site {
    pub return_offset: u32,
    /// Where the code goes on if the call throws.
    pub handler: Option<NonZero<u32>>,
    pub request: Request,
    /// The innermost.
    pub scope: u32,
    /// The request's operands, then the locals, stack and locks of each scope from the inside out.
    pub first_source: u32,
    pub first_reference: u32,
    pub first_object: u32,
    pub references: u16,
    pub objects: u16,
    pub operands: u8,
    /// Some scope has a handler or a lock here, so an exception cannot simply pass through.
    pub guarded: bool,
}

#[derive(Default)]
pub struct Tables {
    /// In the order of their offsets.
    pub sites: Vec<Site>,
    pub scopes: Vec<Scope>,
    pub sources: Vec<Source>,
    /// Offsets from the frame's stack pointer.
    pub references: Vec<u16>,
    pub objects: Vec<VirtualPlan>,
    pub words: Vec<u64>,
    pub traps: Vec<Trap>,
    pub positions: super::Positions,
    /// Methods that might have been inlined if they had not been probed.
    pub probed_callees: Vec<MethodRef>,
}

impl Tables {
    /// Whether a method has been redefined, probed or released since the compiler chose how to call it.
    pub(super) fn are_stale(&self) -> bool {
        self.positions.inlinings.iter().any(|inlining| !inlining.method.is_in_force())
            || self.probed_callees.iter().any(|callee| !callee.is_probed())
    }

    pub(super) fn shrink(&mut self) {
        self.sites.shrink_to_fit();
        self.scopes.shrink_to_fit();
        self.sources.shrink_to_fit();
        self.references.shrink_to_fit();
        self.objects.shrink_to_fit();
        self.traps.shrink_to_fit();
        self.positions.list.shrink_to_fit();
    }
}

/// The routines that compiled code calls directly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stub {
    /// Takes a call's arguments, and has the runtime make it.
    CallRuntime,
    /// Takes a call's arguments with an interface method first, and jumps to the receiver's implementation.
    InterfaceCall,
    /// Does what the calling site requests. This and the next two preserve all registers.
    Request,
    /// Takes the object, after one attempt to lock it has failed.
    Lock,
    /// Takes the object. Never reaches a safepoint.
    Unlock,
    /// Called from where a call returns to, once the code is invalid.
    Invalidated,
}

impl Stub {
    pub const ALL: [Stub; 6] =
        [Stub::CallRuntime, Stub::InterfaceCall, Stub::Request, Stub::Lock, Stub::Unlock, Stub::Invalidated];
}

/// Machine code that is not yet in the cache.
#[derive(Default)]
pub struct Assembly {
    pub bytes: Vec<u8>,
    pub entry: u32,
    /// The offsets of the displacements that must reach each stub.
    pub stub_calls: Vec<(u32, Stub)>,
    pub tables: Tables,
}

/// Counts compilations from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CodeId(pub u32);

/// A method, or its rest from one loop header on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Unit {
    pub method: MethodRef,
    pub loop_bci: Option<u16>,
}

impl Unit {
    pub fn bytecode_size(&self) -> usize {
        self.method.existing_body().map_or(0, |body| body.code.bytes.len())
    }

    /// Prints a line of `-XX:+PrintCompilation`, if that is on.
    pub fn log(&self, id: CodeId, remark: &str) {
        if !flags::PRINT_COMPILATION.get() {
            return;
        }
        let method = self.method;
        let has_handlers = method.existing_body().is_some_and(|body| body.code.handlers.into_iter().next().is_some());
        let marks = [(self.loop_bci.is_some(), '%'), (method.is(access::SYNCHRONIZED), 's'), (has_handlers, '!')];
        let marks: String = marks.into_iter().map(|(applies, mark)| if applies { mark } else { ' ' }).collect();
        let place = self.loop_bci.map_or(String::new(), |bci| format!(" @ {bci}"));
        let line = format!(
            "{:7} {:4} {marks}       {:?}::{}{place} ({} bytes)   {remark}",
            vm().started.elapsed().as_millis(),
            id.0,
            method.class,
            mutf8::text(method.name),
            self.bytecode_size(),
        );
        // A closed standard output is no reason to stop compiling.
        let _ = std::io::Write::write_all(&mut std::io::stdout(), format!("{}\n", line.trim_end()).as_bytes());
    }
}

pub struct Code {
    pub id: CodeId,
    pub unit: Unit,
    /// How often it has handed a frame to the interpreter. Relaxed: it only steers recompilation.
    pub traps_taken: AtomicU32,
    pub(super) start: usize,
    pub(super) bytes: usize,
    pub(super) entry: usize,
    pub(super) tables: Tables,
    pub(super) roots: super::Roots,
    /// Its frames may not go on. This and `has_frames` are written only while the world is stopped.
    pub(super) is_invalid: AtomicBool,
    /// A stack walk found it since the last sweep.
    pub(super) has_frames: AtomicBool,
}

impl Code {
    /// Whether calls of its method enter it.
    pub fn is_installed(&self) -> bool {
        self.unit.method.entry.load(std::sync::atomic::Ordering::Relaxed) == self.entry
    }
}
