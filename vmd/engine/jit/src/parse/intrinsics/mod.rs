//! Methods of JDK 17 that the compiler knows better than their bytecode or native code.
//!
//! Each function here gives `None` before it has changed anything, if the call must be made after all.

mod boxes;
mod classes;
mod kernels;
mod leaves;
mod library;
mod memory;
mod numbers;

use super::objects::field_access;
use super::{Outcome, Parser};
use crate::ir::*;
use std::sync::atomic::Ordering::Relaxed;
use vmd_classfile::{BasicType, access};
use vmd_heap::Shape;
use vmd_heap::access::{BarrierKind, barrier_kind};
use vmd_heap::layout::{HASH_SHIFT, HASH_WORD_OFFSET};
use vmd_runtime::compiled::Reason;
use vmd_runtime::threads::offsets;
use vmd_runtime::{Class, ClassRef, MethodRef, jdk, vm};

impl Parser<'_> {
    /// The outcomes that need no call. The current path stays open for the cases that do.
    pub(super) fn intrinsic(&mut self, method: MethodRef, args: &[Value]) -> Vec<Outcome> {
        let result = match (method.class.name.strip_prefix(b"java/lang/"), method.name) {
            _ if !method.class.loader.is_boot() => None,
            (Some(b"Class"), b"isInstance") => return self.is_instance_intrinsic(args[0], args[1]),
            (Some(b"Class"), b"getModifiers") => return self.modifiers_intrinsic(args[0]),
            (Some(b"Object"), b"clone") => return self.clone_intrinsic(args[0]),
            (Some(b"reflect/Array"), b"newArray") => return self.new_array_intrinsic(args[0], args[1]),
            (Some(b"reflect/Array"), b"getLength") => {
                let length = self.leaf(leaves::array_length as *const (), false, Kind::Int, args);
                let is_array = self.out.compare_with(length, Relation::Ge, 0);
                return self.leave_with(length, is_array);
            }
            (Some(b"Integer" | b"Long"), b"valueOf") => return self.box_intrinsic(method, args).unwrap_or_default(),
            (Some(b"Math"), _) if method.compilation.is_built_in.load(Relaxed) => Some(self.built_in(method, args)),
            (Some(b"StrictMath"), name) if method.is(access::NATIVE) && name != b"sqrt" => self.strict(method, args),
            (Some(class @ (b"Math" | b"StrictMath" | b"Integer" | b"Long" | b"Float" | b"Double")), _) => {
                self.number_intrinsic(class, method, args)
            }
            (Some(class @ (b"StringLatin1" | b"StringUTF16" | b"StringCoding")), _) => {
                self.string_intrinsic(class, method, args)
            }
            (Some(b"Class"), _) if method.is(access::NATIVE) => self.class_intrinsic(method, args),
            (Some(class), _) => self.other_intrinsic(class, method, args),
            (None, _) if method.class.name == b"jdk/internal/misc/Unsafe" => self.unsafe_intrinsic(method, args),
            (None, b"getCallerClass") if method.class.name == b"jdk/internal/reflect/Reflection" => self.caller_class(),
            (None, _) => self.library_intrinsic(method, args),
        };
        let result = result.map(|result| if method.return_type == BasicType::Void { Value::NONE } else { result });
        result.and_then(|result| self.outcome(result)).into_iter().collect()
    }

    /// Calls the function that serves as a `Math` method's code.
    fn built_in(&mut self, method: MethodRef, args: &[Value]) -> Value {
        let mut bits = Args::from_slice(&[self.out.long(method.address().into())]);
        bits.extend(args.iter().map(|&arg| self.out.unary(Unary::Reinterpret, Kind::Long, arg)));
        let result = self.leaf(method.entry.load(Relaxed) as *const (), false, Kind::Long, &bits);
        self.out.unary(Unary::Reinterpret, Kind::Double, result)
    }

    /// These C functions only compute, and use neither their environment nor their class.
    fn strict(&mut self, method: MethodRef, args: &[Value]) -> Option<Value> {
        let (function, unused) = (vm().natives.c_function(method)?, self.out.long(0));
        let args: Args = [unused, unused].into_iter().chain(args.iter().copied()).collect();
        Some(self.leaf(function, false, Kind::Double, &args))
    }

    /// Known if the caller-sensitive method is inlined in an ordinary one.
    fn caller_class(&mut self) -> Option<Value> {
        let caller = self.callers.last().filter(|_| self.scope.method.is_caller_sensitive())?.method;
        let reflects = caller.class.is_magic_accessor
            || [&b"java/lang/reflect/"[..], b"jdk/internal/reflect/"]
                .iter()
                .any(|package| caller.class.name.starts_with(package));
        (!reflects && !caller.is_hidden() && !caller.is_lambda_form())
            .then(|| self.out.object(Some(caller.class.mirror())))
    }

    /// An outcome for when the condition holds, as it nearly always does.
    fn leave_with(&mut self, result: Value, condition: Condition) -> Vec<Outcome> {
        let [yes, no] = self.out.branch(condition, 0.999);
        self.out.resume(yes);
        let outcome = self.outcome(result);
        self.out.resume(no);
        outcome.into_iter().collect()
    }

    /// The outcome of a function that allocates from the thread's buffer, or gives null.
    fn try_allocating(&mut self, function: *const (), ty: RefType, args: &[Value]) -> Vec<Outcome> {
        let made = self
            .out
            .emit(Node::new(Op::Leaf(Leaf { address: function as usize, writes: false }), Kind::Ref, args).typed(ty));
        let succeeded = self.out.compare_with(made, Relation::Ne, 0);
        self.leave_with(made, succeeded)
    }

    /// Two dimensions, where they fit in the thread's buffer. `operands` are the class and the lengths.
    pub(super) fn try_new_matrix(&mut self, class: ClassRef, operands: &[Value]) -> Vec<Outcome> {
        self.try_allocating(
            leaves::new_matrix as *const (),
            RefType { non_null: false, ..RefType::exactly(class) },
            operands,
        )
    }

    fn new_array_intrinsic(&mut self, mirror: Value, length: Value) -> Vec<Outcome> {
        let Some(class) = self.known_class(mirror).and_then(Class::existing_array_class) else {
            return self.try_allocating(leaves::new_array as *const (), RefType::UNKNOWN, &[mirror, length]);
        };
        let array = self.new_array(class, length);
        self.outcome(array).into_iter().collect()
    }

    fn other_intrinsic(&mut self, class: &[u8], method: MethodRef, args: &[Value]) -> Option<Value> {
        Some(match (class, method.name) {
            (b"Object", b"getClass") => {
                let class = self.class_of(args[0]);
                let mirror = Node::new(Op::Metadata(Shape::MIRROR_OFFSET as u32), Kind::Ref, &[class]);
                self.out.emit(mirror.typed(RefType::exactly(jdk::CLASS.get())))
            }
            (b"Object", b"hashCode") => self.identity_hash(args[0], Vec::new()),
            (b"System", b"identityHashCode") => {
                let zero = self.out.int(0);
                let outcomes = self.split_null(args[0], true, zero);
                self.identity_hash(args[0], outcomes)
            }
            (b"System", b"arraycopy") => self.checked_leaf(self.array_copier(args[0], args[2]), args)?,
            (b"System", b"nanoTime") => self.leaf(leaves::nano_time as *const (), true, Kind::Long, &[]),
            (b"Thread", b"currentThread") => {
                let thread = Node::new(Op::ThreadField(offsets::OBJECT as u32), Kind::Ref, &[]);
                self.out.emit(thread.typed(RefType::instance_of(method.class)))
            }
            (b"ref/Reference", b"reachabilityFence") => self.out.op(Op::KeepAlive, Kind::Void, args),
            // A load would keep the referent alive.
            (b"ref/Reference" | b"ref/PhantomReference", b"refersTo0") if barrier_kind() != BarrierKind::CardMark => {
                self.leaf(leaves::refers_to as *const (), true, Kind::Int, args)
            }
            (b"ref/Reference" | b"ref/PhantomReference", b"refersTo0") => {
                let referent =
                    self.out.op(Op::Load(field_access(jdk::reference::REFERENT.get())), Kind::Ref, &args[..1]);
                self.out.boolean(Condition::new(referent, Relation::Eq, args[1]))
            }
            (b"invoke/MethodHandleImpl", b"isCompileConstant") => {
                self.out.int(self.out.known_object(args[0]).is_some().into())
            }
            (b"invoke/MethodHandleImpl", b"profileBoolean") => args[0],
            _ => return None,
        })
    }

    fn leaf(&mut self, function: *const (), writes: bool, kind: Kind, args: &[Value]) -> Value {
        let call = Node::new(Op::Leaf(Leaf { address: function as usize, writes }), kind, args);
        if writes { self.effect(call) } else { self.out.emit(call) }
    }

    /// Calls a function that gives a negative `int`, having done nothing, where the method would throw.
    fn checked_leaf(&mut self, function: *const (), args: &[Value]) -> Option<Value> {
        if !self.may_guess(Reason::Intrinsic) {
            return None;
        }
        self.checkpoint();
        let result = self.out.op(Op::Leaf(Leaf { address: function as usize, writes: true }), Kind::Int, args);
        let succeeded = self.out.compare_with(result, Relation::Ge, 0);
        self.guard(succeeded, Reason::Intrinsic);
        self.checkpoint = None;
        Some(result)
    }

    fn identity_hash(&mut self, object: Value, mut outcomes: Vec<Outcome>) -> Value {
        let place = [object, self.out.long(HASH_WORD_OFFSET as i64)];
        let word = self.out.op(Op::Load(Access::plain(BasicType::Int, Place::Raw)), Kind::Int, &place);
        let hash = self.out.binary_with(Binary::Ushr, word, HASH_SHIFT.into());
        let is_set = self.out.compare_with(hash, Relation::Ne, 0);
        let [set, unset] = self.out.branch(is_set, 0.99);
        self.out.resume(set);
        outcomes.extend(self.outcome(hash));
        self.out.resume(unset);
        let made = self.leaf(leaves::identity_hash as *const (), false, Kind::Int, &[object]);
        outcomes.extend(self.outcome(made));
        self.join(outcomes).unwrap_or(hash)
    }

    fn clone_intrinsic(&mut self, object: Value) -> Vec<Outcome> {
        let ty = RefType { non_null: false, stable_dimensions: 0, ..self.out.type_of(object) };
        self.try_allocating(leaves::clone as *const (), ty, &[object])
    }
}
