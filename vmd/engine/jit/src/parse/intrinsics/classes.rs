//! Intrinsics of `java.lang.Class`.

use super::{Outcome, Parser, field_access, leaves};
use crate::ir::*;
use std::mem::offset_of;
use vmd_classfile::access;
use vmd_runtime::compiled::Reason;
use vmd_runtime::{Class, ClassRef, MethodRef, jdk};

impl Parser<'_> {
    pub(super) fn known_class(&self, mirror: Value) -> Option<ClassRef> {
        self.out.known_object(mirror).filter(|object| object.class() == jdk::CLASS.get()).map(Class::of_mirror)
    }

    /// The address of the class behind a mirror that is not null.
    fn class_behind(&mut self, mirror: Value) -> Value {
        if let Some(class) = self.class_just_mirrored(mirror) {
            return class;
        }
        let access = Access { constancy: Constancy::Final, ..field_access(jdk::mirror::RECORD.get()) };
        self.out.op(Op::Load(access), Kind::Int, &[mirror])
    }

    pub(super) fn is_instance_intrinsic(&mut self, mirror: Value, object: Value) -> Vec<Outcome> {
        let (target, no) = (self.class_behind(mirror), self.out.int(0));
        let mut outcomes = self.split_null(object, true, no);
        let class = self.class_of(object);
        let passes = self.subtype_condition(class, target);
        let result = self.out.boolean(passes);
        outcomes.extend(self.outcome(result));
        outcomes
    }

    pub(super) fn class_intrinsic(&mut self, method: MethodRef, args: &[Value]) -> Option<Value> {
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
            (b"isInterface", _) => {
                let class = self.class_behind(args[0]);
                let flags = self.out.op(Op::Metadata(offset_of!(Class, access) as u32), Kind::Int, &[class]);
                let flag = self.out.binary_with(Binary::And, flags, access::INTERFACE.into());
                let is_interface = self.out.compare_with(flag, Relation::Ne, 0);
                self.out.boolean(is_interface)
            }
            (b"isPrimitive", Some(class)) => self.out.int(class.primitive.is_some().into()),
            (b"isPrimitive", None) => self.class_query(leaves::is_primitive as *const (), Kind::Int, args[0]),
            (b"getSuperclass", _) => {
                let mirror = self.class_query(leaves::superclass as *const (), Kind::Ref, args[0]);
                self.out.assume(mirror, RefType::declared(jdk::CLASS.get()));
                mirror
            }
            _ => return None,
        })
    }

    /// The first call for each class is left to the native method, which works them out.
    pub(super) fn modifiers_intrinsic(&mut self, mirror: Value) -> Vec<Outcome> {
        let modifiers = match self.known_class(mirror).and_then(|class| class.modifiers.get()) {
            Some(&known) => self.out.int(known),
            None => self.class_query(leaves::known_modifiers as *const (), Kind::Int, mirror),
        };
        let is_known = self.out.compare_with(modifiers, Relation::Ne, leaves::REFUSED.into());
        self.leave_with(modifiers, is_known)
    }

    fn class_query(&mut self, function: *const (), kind: Kind, mirror: Value) -> Value {
        let class = self.class_behind(mirror);
        self.leaf(function, false, kind, &[class])
    }
}
