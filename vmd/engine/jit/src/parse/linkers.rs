//! `MethodHandle`'s linkers, which find a method through a handle or a member and go on to it.

use super::calls::Target;
use super::objects::field_access;
use super::{Outcome, Parser};
use crate::Result;
use crate::ir::*;
use std::mem::offset_of;
use vmd_runtime::classes::{Linker, NO_VTABLE_INDEX, VTABLE_OFFSET};
use vmd_runtime::compiled::Reason;
use vmd_runtime::jdk::{KnownField, invoke};
use vmd_runtime::{Method, MethodRef, metaspace};

impl Parser<'_> {
    /// Where a call of one of `MethodHandle`'s linkers goes, if its handle or member is a constant.
    pub(super) fn linker_target<'v>(&mut self, method: MethodRef, args: &'v [Value]) -> Option<(Target, &'v [Value])> {
        let linker = method.linker?;
        let (member, args) = match (linker, args) {
            (Linker::InvokeBasic, _) => {
                let form = self.out.known_object(args[0])?.object(self.thread, &invoke::FORM)?;
                (form.object(self.thread, &invoke::FORM_ENTRY)?, args)
            }
            (_, [passed @ .., member]) => (self.out.known_object(*member)?, passed),
            _ => return None,
        };
        let address =
            Some(member.get::<i32>(&invoke::MEMBER_TARGET).cast_unsigned()).filter(|&address| address != 0)?;
        // SAFETY: a linker's member names a method, and keeps it alive.
        let target: MethodRef = unsafe { metaspace::at(address) };
        self.out.constants.keep_loaded(target.class);
        let kinds_agree = target.argument_types().map(Kind::of).eq(args.iter().map(|&arg| self.out.kind(arg)));
        let is_selected = matches!(linker, Linker::LinkToVirtual | Linker::LinkToInterface);
        let callee = if is_selected { Target::Selected(target, target.class) } else { Target::Exact(target) };
        (kinds_agree && Kind::of(target.return_type) == Kind::of(method.return_type)).then_some((callee, args))
    }

    /// Loads a field that the runtime would throw for if it were null.
    fn load_present(&mut self, object: Value, field: &KnownField) -> Value {
        let value = self.out.op(Op::Load(field_access(field.get())), Kind::Ref, &[object]);
        self.guard_present(value);
        value
    }

    fn guard_present(&mut self, value: Value) {
        let is_present = self.out.compare_with(value, Relation::Ne, 0);
        self.guard(is_present, Reason::Intrinsic);
    }

    /// A linker's work, for a handle or member that is no constant.
    pub(super) fn link_while_running(
        &mut self,
        linker: Linker,
        method: MethodRef,
        args: &[Value],
    ) -> Result<Vec<Outcome>> {
        let (member, args) = if linker == Linker::InvokeBasic {
            let form = self.load_present(args[0], &invoke::FORM);
            (self.load_present(form, &invoke::FORM_ENTRY), args)
        } else {
            let (&member, passed) = args.split_last().expect("a linker takes a member");
            self.guard_present(member);
            (member, passed)
        };
        if !matches!(linker, Linker::InvokeBasic | Linker::LinkToStatic) {
            self.guard_present(args[0]);
        }
        let target = self.out.op(Op::Load(field_access(invoke::MEMBER_TARGET.get())), Kind::Int, &[member]);
        if !matches!(linker, Linker::LinkToVirtual | Linker::LinkToInterface) {
            return Ok(self.emit_call(Callee::Method, target, method, args)?.into_iter().collect());
        }
        const INDEX: usize = offset_of!(Method, vtable_index);
        let word = self.out.op(Op::Metadata(INDEX as u32), Kind::Int, &[target]);
        let index = self.out.unary(Unary::ToChar, Kind::Int, word);
        let is_in_vtable = self.out.compare_with(index, Relation::Ne, NO_VTABLE_INDEX.into());
        let [listed, unlisted] = self.out.branch(is_in_vtable, if linker == Linker::LinkToVirtual { 0.9 } else { 0.1 });
        let virtually = self.on_path(listed, |this| {
            let (class, offset) = (this.class_of(args[0]), this.out.binary_with(Binary::Shl, index, 2));
            let slot = this.out.binary(Binary::Add, class, offset);
            let callee = this.out.op(Op::Metadata(VTABLE_OFFSET as u32), Kind::Int, &[slot]);
            this.emit_call(Callee::Method, callee, method, args)
        })?;
        self.out.resume(unlisted);
        Ok(virtually.into_iter().chain(self.emit_call(Callee::Interface, target, method, args)?).collect())
    }
}
