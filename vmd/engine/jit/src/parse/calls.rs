//! Calls: finds the target where types, the class hierarchy, the profile or constant method handles tell it.

use super::{Outcome, Parser, declared_type};
use crate::Result;
use crate::assumptions::{Assumption, unique_target};
use crate::ir::*;
use std::mem::offset_of;
use vmd_classfile::opcode::*;
use vmd_classfile::{access, descriptor};
use vmd_runtime::classes::{Linker, NO_VTABLE_INDEX, VTABLE_OFFSET};
use vmd_runtime::compiled::Reason;
use vmd_runtime::jdk::reference::REGISTER_FINALIZER;
use vmd_runtime::{Class, ClassRef, MethodRef, linking};

/// How a call finds the method to run.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Exact(MethodRef),
    /// Selected by the receiver, which is an instance of the class unless that is an interface.
    Selected(MethodRef, ClassRef),
}

impl Parser<'_> {
    pub(super) fn invoke(&mut self, instruction: Instruction) -> Result<()> {
        let Some((target, appendix)) = self.link(instruction) else {
            self.unreached();
            return Ok(());
        };
        let (Target::Exact(method) | Target::Selected(method, _)) = target;
        let mut args: Args = method.argument_types().skip(appendix.is_some().into()).map(|_| self.pop()).collect();
        args.reverse();
        args.extend(appendix);
        if !matches!(instruction.opcode, INVOKESTATIC | INVOKEDYNAMIC) {
            self.check_not_null(args[0])?;
        }
        let outcomes = self.call(target, &args)?;
        self.proceed(instruction, outcomes)
    }

    /// The target and any extra argument, unless the instruction has yet to resolve them or would fail to link.
    fn link(&mut self, instruction: Instruction) -> Option<(Target, Option<Value>)> {
        let (caller, index) = (self.scope.method.file, instruction.pool_index());
        let resolved = caller.resolved_method(index);
        if resolved.is_none_or(|method| method.linker.is_none() && linking::is_signature_polymorphic(method)) {
            let site = self.profile().at(instruction.bci).call_site()?;
            let appendix = site.appendix.map(|index| self.out.object(caller.class().constant(self.thread, index)));
            return Some((Target::Exact(site.adapter), appendix));
        }
        let (method, holder) = resolved.zip(caller.resolved_class(caller.pool.member(index)?.class_index))?;
        let target = match instruction.opcode {
            opcode if method.is_static() != (opcode == INVOKESTATIC) => return None,
            INVOKESTATIC => self.require_initialized(method.class).then_some(Target::Exact(method))?,
            INVOKESPECIAL if method.is_constructor() || method.is(access::PRIVATE) => Target::Exact(method),
            INVOKESPECIAL => Target::Exact(self.profile().at(instruction.bci).direct_target()?),
            _ => Target::Selected(method, holder),
        };
        Some((target, None))
    }

    /// Ends the current path. Any receiver is not null.
    fn call(&mut self, target: Target, args: &[Value]) -> Result<Vec<Outcome>> {
        match target {
            _ if self.out.is_dead() => Ok(Vec::new()),
            Target::Exact(method) => self.call_exactly(method, args),
            Target::Selected(method, holder) => match self.bind(method, holder, args[0]) {
                Some(target) => self.call_exactly(target, args),
                None => self.call_by_profile(method, holder, args),
            },
        }
    }

    /// The one method that the call can run, for as long as the assumptions hold.
    fn bind(&mut self, method: MethodRef, holder: ClassRef, receiver: Value) -> Option<MethodRef> {
        let ty = self.out.type_of(receiver);
        if let Some(class) = ty.exact_class() {
            return class.try_select(method).filter(|_| class.is_subtype_of(holder));
        } else if method.is_statically_bound() || ty.class.unwrap_or(holder).is_array() && !method.class.is_interface()
        {
            self.check_implements(receiver, holder);
            return Some(method);
        }
        let known = ty.class.filter(|class| !class.is_interface() && class.is_subtype_of(holder));
        let context = known.or(Some(holder).filter(|holder| !holder.is_interface() && !holder.is_array()))?;
        if let Some(inherited) = context.try_select(method).filter(|inherited| inherited.is(access::FINAL)) {
            return Some(inherited);
        }
        let target = unique_target(context, method).filter(|_| self.task.speculates)?;
        self.out.constants.keep_loaded(target.class);
        self.assumptions.push(Assumption::UniqueTarget { context, method, target });
        Some(target)
    }

    /// The verifier lets any receiver pass for an interface.
    fn check_implements(&mut self, receiver: Value, holder: ClassRef) {
        if holder.is_interface() {
            let implements = self.instance_condition(receiver, holder);
            self.guard(implements, Reason::Fault);
        }
    }

    fn call_by_profile(&mut self, method: MethodRef, holder: ClassRef, args: &[Value]) -> Result<Vec<Outcome>> {
        let (seen, mut outcomes) = (self.receivers(args[0]), Vec::new());
        let classes = seen.classes.iter().filter(|class| class.is_subtype_of(holder));
        let mut targets: Vec<_> = classes.filter_map(|&class| Some((class, class.try_select(method)?))).collect();
        let is_complete = targets.len() == seen.classes.len() && self.may_guess(Reason::Class);
        if !targets.iter().any(|&(_, target)| self.is_worth_knowing(target)) {
            targets.clear();
        }
        // Classes that share a target share its inlined copy.
        let mut matched = Vec::new();
        for (index, &(class, target)) in targets.iter().enumerate() {
            let (matches, next) = (self.has_class(args[0], class), targets.get(index + 1));
            if is_complete && next.is_none() {
                self.guard(matches, Reason::Class);
            }
            let [yes, no] = self.out.branch(matches, if next.is_none() { 0.9 } else { 0.5 });
            matched.extend(yes);
            if next.is_none_or(|next| next.1 != target) {
                self.out.merge(std::mem::take(&mut matched));
                let path = self.out.suspend();
                outcomes.extend(self.on_path(path, |this| this.call(Target::Exact(target), args))?);
            }
            self.out.resume(no);
        }
        if holder != method.class {
            self.check_implements(args[0], holder);
        }
        if method.vtable_index == NO_VTABLE_INDEX {
            let callee = self.method_constant(method);
            outcomes.extend(self.emit_call(Callee::Interface, callee, method, args)?);
        } else {
            let (class, offset) = (self.class_of(args[0]), VTABLE_OFFSET + 4 * usize::from(method.vtable_index));
            let callee = self.out.op(Op::Metadata(offset as u32), Kind::Int, &[class]);
            outcomes.extend(self.emit_call(Callee::Method, callee, method, args)?);
        }
        Ok(outcomes)
    }

    fn call_exactly(&mut self, method: MethodRef, args: &[Value]) -> Result<Vec<Outcome>> {
        if let Some((target, args)) = self.linker_target(method, args) {
            if method.linker != Some(Linker::InvokeBasic) && method.linker != Some(Linker::LinkToStatic) {
                self.check_not_null(args[0])?;
            }
            return self.call(target, args);
        }
        if let Some(linker) = method.linker.filter(|_| self.may_guess(Reason::Intrinsic)) {
            return self.link_while_running(linker, method, args);
        }
        if method.is_constructor() && method.class.super_class.is_none() {
            return self.construct_object(args[0]);
        }
        let mut outcomes = self.intrinsic(method, args);
        if self.out.is_dead() {
            return Ok(outcomes);
        }
        if let Some(inlined) = self.try_inline(method, args)? {
            return Ok(self.note_boxing(method, args, inlined));
        }
        let callee = self.method_constant(method);
        outcomes.extend(self.emit_call(Callee::Method, callee, method, args)?);
        Ok(outcomes)
    }

    /// `Object`'s constructor, which does nothing but make an object with a finalizer finalizable.
    fn construct_object(&mut self, object: Value) -> Result<Vec<Outcome>> {
        const FLAG: usize = offset_of!(Class, has_finalizer);
        let class = self.class_of(object);
        let word = self.out.op(Op::Metadata(FLAG as u32 & !3), Kind::Int, &[class]);
        let flag = self.out.binary_with(Binary::And, word, 1 << (8 * (FLAG % 4)));
        let is_plain = self.out.compare_with(flag, Relation::Eq, 0);
        if self.out.decide(is_plain).is_err() && self.may_guess(Reason::Intrinsic) {
            self.guard(is_plain, Reason::Intrinsic);
            return Ok(self.outcome(Value::NONE).into_iter().collect());
        }
        let [plain, finalizable] = self.out.branch(is_plain, 0.5);
        self.out.resume(plain);
        let mut outcomes = Vec::from_iter(self.outcome(Value::NONE));
        self.out.resume(finalizable);
        let register = REGISTER_FINALIZER.load(self.thread).expect("boot has loaded it");
        let callee = self.method_constant(register);
        outcomes.extend(self.emit_call(Callee::Method, callee, register, &[object])?);
        Ok(outcomes)
    }

    fn method_constant(&mut self, method: MethodRef) -> Value {
        self.out.constants.keep_loaded(method.class);
        self.out.int(method.address().cast_signed())
    }

    pub(super) fn emit_call(
        &mut self,
        kind: Callee,
        callee: Value,
        method: MethodRef,
        args: &[Value],
    ) -> Result<Option<Outcome>> {
        if self.out.is_dead() {
            return Ok(None);
        }
        self.passed_on.extend(args.iter().copied());
        let args: Args = [callee].into_iter().chain(args.iter().copied()).collect();
        let ty = declared_type(method.class, descriptor::return_descriptor(method.descriptor));
        let call = Node::new(Op::Call(kind), Kind::of(method.return_type), &args).typed(ty).at(self.state_during());
        let result = self.throwing(call)?;
        Ok(self.outcome(if self.out.kind(result) == Kind::Void { Value::NONE } else { result }))
    }
}
