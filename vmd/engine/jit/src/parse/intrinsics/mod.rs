//! Methods of JDK 17 that the compiler knows better than their bytecode or native code.
//!
//! Each function here gives `None` before it has changed anything, if the call must be made after all.

mod leaves;
mod memory;
mod numbers;

pub use leaves::hash_code_entry;

use super::objects::field_access;
use super::{Outcome, Parser};
use crate::ir::*;
use std::mem::offset_of;
use vmd_classfile::{BasicType, access};
use vmd_heap::Shape;
use vmd_heap::layout::{HASH_SHIFT, HASH_WORD_OFFSET};
use vmd_runtime::compiled::Reason;
use vmd_runtime::threads::offsets;
use vmd_runtime::{Class, ClassRef, MethodRef, jdk};

impl Parser<'_> {
    pub(super) fn intrinsic(&mut self, method: MethodRef, args: &[Value]) -> Option<Vec<Outcome>> {
        let class = method.class.name.strip_prefix(b"java/lang/").unwrap_or(method.class.name);
        let result = match class {
            _ if !method.class.loader.is_boot() => return None,
            b"Math" | b"StrictMath" | b"Integer" | b"Long" | b"Float" | b"Double" => {
                self.number_intrinsic(class, method, args)
            }
            b"jdk/internal/misc/Unsafe" => self.unsafe_intrinsic(method, args),
            b"StringLatin1" | b"StringUTF16" | b"StringCoding" => self.string_intrinsic(class, method, args),
            b"Class" if method.name == b"isInstance" => return Some(self.is_instance_intrinsic(args[0], args[1])),
            b"Class" if method.is(access::NATIVE) => self.class_intrinsic(method, args),
            _ => self.other_intrinsic(class, method, args),
        }?;
        Some(
            self.outcome(if method.return_type == BasicType::Void { Value::NONE } else { result })
                .into_iter()
                .collect(),
        )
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
            (b"Object", b"clone") => self.clone_intrinsic(args[0])?,
            (b"System", b"arraycopy") => self.checked_leaf(leaves::array_copy as *const (), args)?,
            (b"System", b"nanoTime") => self.leaf(leaves::nano_time as *const (), true, Kind::Long, &[]),
            (b"Thread", b"currentThread") => {
                let thread = Node::new(Op::ThreadField(offsets::OBJECT as u32), Kind::Ref, &[]);
                self.out.emit(thread.typed(RefType::instance_of(method.class)))
            }
            (b"ref/Reference", b"reachabilityFence") => self.out.op(Op::KeepAlive, Kind::Void, args),
            (b"ref/Reference" | b"ref/PhantomReference", b"refersTo0") => {
                let referent =
                    self.out.op(Op::Load(field_access(jdk::reference::REFERENT.get())), Kind::Ref, &args[..1]);
                self.out.boolean(Condition::new(referent, Relation::Eq, args[1]))
            }
            (b"reflect/Array", b"newArray") => {
                let class = self.known_class(args[0])?.existing_array_class()?;
                self.new_array(class, args[1])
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

    fn clone_intrinsic(&mut self, object: Value) -> Option<Value> {
        let ty = self.out.type_of(object);
        let class = ty
            .class
            .filter(|class| class.is_array() || jdk::CLONEABLE.includes(class) && !jdk::REFERENCE.includes(class))?;
        if !class.is_array() || !ty.exact {
            return Some(self.clone_object(object));
        }
        let (length, start) = (self.out.op(Op::ArrayLength, Kind::Int, &[object]), self.out.int(0));
        let copy = self.new_array(class, length);
        self.leaf(leaves::array_copy as *const (), true, Kind::Int, &[object, start, copy, start, length]);
        Some(copy)
    }

    fn known_class(&self, mirror: Value) -> Option<ClassRef> {
        self.out.known_object(mirror).filter(|object| object.class() == jdk::CLASS.get()).map(Class::of_mirror)
    }

    /// The address of the class behind a mirror that is not null.
    fn class_behind(&mut self, mirror: Value) -> Value {
        if let Some(args) = self.out.graph.args_of(mirror, Op::Metadata(Shape::MIRROR_OFFSET as u32)) {
            return args[0];
        }
        let access = Access { constancy: Constancy::Final, ..field_access(jdk::mirror::RECORD.get()) };
        self.out.op(Op::Load(access), Kind::Int, &[mirror])
    }

    fn is_instance_intrinsic(&mut self, mirror: Value, object: Value) -> Vec<Outcome> {
        let (target, no) = (self.class_behind(mirror), self.out.int(0));
        let mut outcomes = self.split_null(object, true, no);
        let class = self.class_of(object);
        let passes = self.subtype_condition(class, target);
        let result = self.out.boolean(passes);
        outcomes.extend(self.outcome(result));
        outcomes
    }

    fn class_intrinsic(&mut self, method: MethodRef, args: &[Value]) -> Option<Value> {
        let known = args.first().and_then(|&mirror| self.known_class(mirror));
        Some(match (method.name, known) {
            (b"isAssignableFrom", _) if self.may_guess(Reason::Intrinsic) => {
                let is_given = self.out.compare_with(args[1], Relation::Ne, 0);
                self.guard(is_given, Reason::Intrinsic);
                let (target, class) = (self.class_behind(args[0]), self.class_behind(args[1]));
                let passes = self.subtype_condition(class, target);
                self.out.boolean(passes)
            }
            (b"isArray", _) => {
                let class = self.class_behind(args[0]);
                let component = self.out.op(Op::Metadata(offset_of!(Class, component) as u32), Kind::Int, &[class]);
                let is_array = self.out.compare_with(component, Relation::Ne, 0);
                self.out.boolean(is_array)
            }
            (b"isInterface", Some(class)) => self.out.int(class.is_interface().into()),
            (b"isPrimitive", Some(class)) => self.out.int(class.primitive.is_some().into()),
            (b"isInterface", None) => self.class_query(leaves::is_interface as *const (), args[0]),
            (b"isPrimitive", None) => self.class_query(leaves::is_primitive as *const (), args[0]),
            _ => return None,
        })
    }

    fn class_query(&mut self, function: *const (), mirror: Value) -> Value {
        let class = self.class_behind(mirror);
        self.leaf(function, false, Kind::Int, &[class])
    }
}
