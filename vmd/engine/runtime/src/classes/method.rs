//! Methods, and what the interpreter keeps for those that have run.

use super::File;
use crate::natives::Native;
use crate::{ClassRef, Name, compiled, metaspace, mutf8};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicUsize};
use vmd_classfile::slots::{SlotKind, SlotMaps};
use vmd_classfile::subroutines::{self, Inlined};
use vmd_classfile::{Attributes, BasicType, Code, Member, access, descriptor};

/// The signature-polymorphic methods that the VM itself implements. Each finds a method and jumps to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Linker {
    /// The receiver's lambda form, with the same arguments.
    InvokeBasic,
    /// The rest take a `MemberName` as their last argument, and drop it.
    LinkToStatic,
    LinkToSpecial,
    LinkToVirtual,
    LinkToInterface,
}

#[repr(C)]
pub struct Method {
    /// What compiled code calls. Belongs to [`compiled`].
    pub entry: AtomicUsize,
    /// The first cell of the body. Null until the method is first interpreted; publishes the two sizes below.
    pub(crate) cells: AtomicPtr<u32>,
    pub(crate) max_locals: AtomicU32,
    /// Locals, frame header and operand stack.
    pub(crate) frame_slots: AtomicU32,
    /// Counted by the interpreter without synchronisation, so only roughly.
    pub invocations: AtomicU32,
    pub back_edges: AtomicU32,
    /// The addresses of an original's other [versions](super::versions), or 0.
    pub(crate) successor: AtomicU32,
    pub(super) twin: AtomicU32,
    pub class: ClassRef,
    /// The one that this version came from, whose constant pool its code uses.
    pub file: &'static File,
    pub access: u16,
    /// With the receiver; longs and doubles count twice.
    pub argument_slots: u16,
    pub vtable_index: u16,
    /// The position of the original in `class.methods`.
    pub index: u16,
    /// The position among the methods of `file`.
    pub(crate) position: u16,
    pub(crate) times_callees: AtomicBool,
    pub(super) signature_hash: u32,
    pub return_type: BasicType,
    pub linker: Option<Linker>,
    annotations: AtomicU8,
    pub name: Name,
    pub descriptor: Name,
    pub attributes: Attributes<'static>,
    body: OnceLock<Box<Body>>,
    pub native: Native,
    pub compilation: compiled::MethodState,
}

/// A method's code, ready to run: without subroutines, and with one interpreter cell for each byte.
pub struct Body {
    pub code: Code<'static>,
    pub cells: Box<[AtomicU32]>,
    /// Owns the code of a method whose subroutines were inlined.
    inlined: Option<Box<Inlined>>,
    slots: OnceLock<Box<Slots>>,
}

/// Kept apart, since most methods are never compiled or found on a stack by a collection.
struct Slots {
    maps: SlotMaps,
    references: Mutex<FxHashMap<u16, Box<References>>>,
}

/// The slots that hold references before one instruction.
pub(crate) struct References {
    pub locals: Box<[u16]>,
    pub stack: Box<[u16]>,
}

impl Body {
    /// For [`crate::outline`]: where a method points at its body, and a body at its rewritten code.
    pub(crate) fn outline() -> (usize, usize) {
        use crate::outline::address_of;
        let sample = OnceLock::new();
        let within = address_of(sample.get_or_init(|| Box::new(0u64))) - address_of(&sample);
        (std::mem::offset_of!(Method, body) + within, std::mem::offset_of!(Body, inlined))
    }

    /// The index that the class file, and so its debugging tables, give the instruction at `bci`.
    pub fn original_bci(&self, bci: usize) -> usize {
        self.inlined.as_ref().map_or(bci, |inlined| inlined.original_bci(bci))
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        metaspace::refund(size_of_val(&*self.cells));
    }
}

pub(super) fn signature_hash(name: &[u8], descriptor: &[u8]) -> u32 {
    FxBuildHasher.hash_one((name, descriptor)) as u32
}

const EXAMINED: u8 = 1;
const CALLER_SENSITIVE: u8 = 2;
const HIDDEN: u8 = 4;
const FORCE_INLINE: u8 = 8;
const DONT_INLINE: u8 = 16;
const LAMBDA_FORM: u8 = 32;

impl Method {
    pub(crate) fn new(file: &'static File, index: u16, member: &Member<'static>, linker: Option<Linker>) -> Method {
        let receiver = usize::from(member.access & access::STATIC == 0);
        Method {
            entry: AtomicUsize::new(compiled::interpreter_entry()),
            cells: AtomicPtr::default(),
            max_locals: AtomicU32::default(),
            frame_slots: AtomicU32::default(),
            invocations: AtomicU32::default(),
            back_edges: AtomicU32::default(),
            successor: AtomicU32::default(),
            twin: AtomicU32::default(),
            class: file.class(),
            file,
            access: member.access,
            argument_slots: (descriptor::parameter_slots(member.descriptor) + receiver) as u16,
            vtable_index: super::NO_VTABLE_INDEX,
            index,
            position: index,
            times_callees: AtomicBool::default(),
            signature_hash: signature_hash(member.name, member.descriptor),
            return_type: descriptor::return_type(member.descriptor),
            linker,
            annotations: AtomicU8::default(),
            name: member.name,
            descriptor: member.descriptor,
            attributes: member.attributes,
            body: OnceLock::new(),
            native: Native::default(),
            compilation: compiled::MethodState::default(),
        }
    }

    /// The same code, with nothing of its own yet: no cells, profile or compiled code.
    pub(super) fn copy(&self) -> Method {
        let Method { access, name, descriptor, attributes, position, .. } = *self;
        Method {
            position,
            ..Method::new(self.file, self.index, &Member { access, name, descriptor, attributes }, None)
        }
    }

    #[inline(always)]
    pub fn address(&self) -> u32 {
        metaspace::address(self)
    }

    #[inline]
    pub fn is(&self, flag: u16) -> bool {
        self.access & flag != 0
    }

    #[inline]
    pub fn is_static(&self) -> bool {
        self.is(access::STATIC)
    }

    pub fn is_constructor(&self) -> bool {
        self.name == b"<init>"
    }

    /// Whether no class can override it.
    pub fn is_statically_bound(&self) -> bool {
        self.is(access::PRIVATE | access::FINAL | access::STATIC)
            || self.class.is(access::FINAL)
            || self.is_constructor()
    }

    #[inline]
    pub(super) fn matches(&self, hash: u32, name: &[u8], descriptor: &[u8]) -> bool {
        self.signature_hash == hash && self.name == name && self.descriptor == descriptor
    }

    #[inline]
    pub fn has_signature_of(&self, other: &Method) -> bool {
        self.matches(other.signature_hash, other.name, other.descriptor)
    }

    /// The type of each argument, the receiver first.
    pub fn argument_types(&self) -> impl Iterator<Item = BasicType> + use<> {
        let receiver = (!self.is_static()).then_some(BasicType::Reference);
        receiver.into_iter().chain(descriptor::parameters(self.descriptor).map(BasicType::of))
    }

    /// As HotSpot's messages name it: `int java.lang.String.indexOf(int)`.
    pub fn external_name(&self) -> String {
        self.class.external_method(self.name, self.descriptor)
    }

    /// The code as the class file has it.
    pub fn declared_code(&self) -> Option<Code<'static>> {
        Code::read(self.attributes.find(&self.file.pool, b"Code")?)
    }

    /// `None` for native and abstract methods. The class must be linked.
    pub fn body(&self) -> Option<&Body> {
        if let Some(body) = self.body.get() {
            return Some(body);
        }
        let declared = self.declared_code()?;
        let may_have_subroutines = self.file.major <= 50;
        let inlined = match may_have_subroutines && subroutines::uses_subroutines(&declared) {
            true => Some(Box::new(subroutines::inline(&self.file.pool, &declared).ok()?)),
            false => None,
        };
        // SAFETY: the box lives, unmoved, in the same body as the code that borrows from it.
        let code = inlined.as_deref().map_or(declared, |inlined| unsafe { &*std::ptr::from_ref(inlined) }.code());
        let cells: Box<[AtomicU32]> = code.bytes.iter().map(|_| AtomicU32::new(0)).collect();
        metaspace::charge(size_of_val(&*cells));
        if self.times_callees() {
            crate::interpreter::start_timing(&code, &cells);
        }
        let body = Body { code, cells, inlined, slots: OnceLock::new() };
        Some(self.body.get_or_init(|| Box::new(body)))
    }

    /// The body, if the method has ever run or been compiled.
    pub fn existing_body(&self) -> Option<&Body> {
        self.body.get().map(Box::as_ref)
    }

    #[inline]
    pub(crate) fn is_prepared(&self) -> bool {
        !self.cells.load(Acquire).is_null()
    }

    /// Counts an interpreted call, and says whether to report it to the compiler.
    #[inline]
    pub(crate) fn count_invocation(&self) -> bool {
        let count = self.invocations.load(Relaxed);
        self.invocations.store(count.wrapping_add(1), Relaxed);
        count.is_multiple_of(compiled::INVOCATION_REPORT_INTERVAL)
    }

    /// Makes the method ready for the interpreter's calls; false if it has no code.
    pub(crate) fn prepare(&self) -> bool {
        let Some(body) = self.body() else { return false };
        let locals = u32::from(body.code.max_locals.max(self.argument_slots));
        self.max_locals.store(locals, Relaxed);
        // One more for the appendix of a dynamic call, or a thrown exception.
        let slots = locals + crate::frames::HEADER_SLOTS as u32 + u32::from(body.code.max_stack) + 1;
        self.frame_slots.store(slots, Relaxed);
        self.cells.store(body.cells.as_ptr().cast::<u32>().cast_mut(), Release);
        true
    }

    fn slots(&self) -> &Slots {
        let body = self.body().expect("only methods with code have slots");
        body.slots.get_or_init(|| {
            let maps = SlotMaps::compute(&self.file.pool, &body.code, self.descriptor, self.is_static());
            Box::new(Slots { maps, references: Mutex::default() })
        })
    }

    /// What each slot holds at each instruction of the body.
    pub fn slot_maps(&self) -> &SlotMaps {
        &self.slots().maps
    }

    pub(crate) fn references_at(&self, bci: usize) -> &References {
        let mut known = self.slots().references.lock();
        let references = known.entry(bci as u16).or_insert_with(|| {
            let state = self.slot_maps().at(bci).expect("running code is reachable");
            let indexes = |kinds: &[SlotKind]| {
                (0..).zip(kinds).filter(|(_, kind)| **kind == SlotKind::Reference).map(|(index, _)| index).collect()
            };
            Box::new(References { locals: indexes(&state.locals), stack: indexes(&state.stack) })
        });
        // SAFETY: entries are boxed, and stay as long as the body does.
        unsafe { &*std::ptr::from_ref(&**references) }
    }

    /// The source line of the body's instruction at `bci`.
    pub fn line_at(&self, bci: usize) -> Option<u16> {
        self.declared_code()?.line_at(&self.file.pool, self.body()?.original_bci(bci))
    }

    fn annotated(&self, bit: u8) -> bool {
        let mut bits = self.annotations.load(Relaxed);
        if bits == 0 {
            bits = EXAMINED;
            if self.class.loader.is_privileged() {
                for name in self.attributes.annotation_types(&self.file.pool) {
                    bits |= match name {
                        b"Ljdk/internal/reflect/CallerSensitive;" => CALLER_SENSITIVE,
                        b"Ljdk/internal/vm/annotation/Hidden;" => HIDDEN,
                        b"Ljdk/internal/vm/annotation/ForceInline;" => FORCE_INLINE,
                        b"Ljdk/internal/vm/annotation/DontInline;" => DONT_INLINE,
                        b"Ljava/lang/invoke/LambdaForm$Compiled;" => LAMBDA_FORM,
                        _ => 0,
                    };
                }
            }
            self.annotations.store(bits, Relaxed);
        }
        bits & bit != 0
    }

    pub fn is_caller_sensitive(&self) -> bool {
        self.annotated(CALLER_SENSITIVE)
    }

    /// Left out of stack traces.
    pub fn is_hidden(&self) -> bool {
        self.class.is_hidden || self.annotated(HIDDEN)
    }

    pub fn is_force_inline(&self) -> bool {
        self.annotated(FORCE_INLINE)
    }

    pub fn is_dont_inline(&self) -> bool {
        self.annotated(DONT_INLINE)
    }

    pub fn is_lambda_form(&self) -> bool {
        self.annotated(LAMBDA_FORM)
    }
}

impl std::fmt::Debug for Method {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:?}.{}{}", self.class, mutf8::text(self.name), mutf8::text(self.descriptor))
    }
}
