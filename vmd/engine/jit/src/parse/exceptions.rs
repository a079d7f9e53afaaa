//! Checks that throw, and the way of an exception to its handler.
//!
//! Where no handler or lock is in the way, an exception just leaves the frame. Elsewhere the interpreter deals with
//! it, until that has happened once; then the way to the handler is compiled too.

use super::{Parser, Scope};
use crate::Result;
use crate::ir::*;
use crate::profile::Profile;
use vmd_classfile::access;
use vmd_classfile::opcode::{ASTORE, Instruction, POP};
use vmd_runtime::compiled::{Fault, Reason, Request};
use vmd_runtime::{ClassRef, java, vm};

impl Parser<'_> {
    /// Throws unless the condition holds.
    pub(super) fn check(&mut self, condition: Condition, fault: Fault, operands: &[Value]) -> Result<()> {
        if self.out.decide(condition) == Ok(true) {
            return Ok(());
        }
        if !self.is_guarded() {
            let args: Args = [condition.left, condition.right].into_iter().chain(operands.iter().copied()).collect();
            let guard =
                Node::new(Op::Guard(condition.test, Failure::Raise(fault)), Kind::Void, &args).at(self.bare_state());
            self.out.emit(guard);
        } else if !self.task.history.contains(self.trap(Reason::Fault)) {
            self.guard(condition, Reason::Fault);
        } else {
            let [passes, fails] = self.out.branch(condition, 0.999);
            self.on_path(fails, |this| {
                if let Some(blank) = this.discarded_class(fault).and_then(|class| this.new_instance(class)) {
                    return this.dispatch(blank);
                }
                let raise = Node::new(Op::Runtime(Request::Raise(fault)), Kind::Void, operands).at(this.state_during());
                this.effect(raise);
                this.compile_handler()?;
                this.out.finish(End::Unreachable);
                Ok(())
            })?;
            self.out.resume(passes);
        }
        Ok(())
    }

    /// The class of the fault's exception, if its handler is in this code and never looks at it. Such an exception
    /// needs no message and no trace, and escape analysis then usually removes it.
    fn discarded_class(&self, fault: Fault) -> Option<ClassRef> {
        let name = match fault {
            Fault::Null => java::NULL_POINTER,
            Fault::DivisionByZero => java::ARITHMETIC,
            Fault::Bounds => java::ARRAY_INDEX_OUT_OF_BOUNDS,
            Fault::Cast => java::CLASS_CAST,
            Fault::ArrayStore => java::ARRAY_STORE,
        };
        let class = vm().boot_loader.find_loaded(name.as_bytes())?;
        for scope in [&self.scope].into_iter().chain(self.callers.iter().rev()) {
            for handler in scope.flow.code.handlers.into_iter().filter(|handler| handler.covers(scope.bci)) {
                if handler.catch_type == 0 || class.is_subtype_of(scope.method.file.resolved_class(handler.catch_type)?)
                {
                    let first = Instruction::at(scope.flow.code.bytes, handler.handler.into())?;
                    let is_discarded = match first.local() {
                        Some((ASTORE, local)) => !scope.flow.live_locals(first.next_bci()).contains(local.into()),
                        _ => first.opcode == POP,
                    };
                    return is_discarded.then_some(class);
                }
            }
        }
        None
    }

    pub(super) fn check_not_null(&mut self, object: Value) -> Result<()> {
        let condition = self.out.compare_with(object, Relation::Ne, 0);
        self.check(condition, Fault::Null, &[])
    }

    /// Adds a call that may throw.
    pub(super) fn throwing(&mut self, node: Node) -> Result<Value> {
        let result = self.effect(node);
        let has_caught = |scope: &Scope| {
            let mut handlers = scope.flow.code.handlers.into_iter();
            handlers
                .any(|handler| handler.covers(scope.bci) && Profile::of(scope.method).has_run(handler.handler.into()))
        };
        let has_thrown = || self.task.history.contains(self.trap(Reason::Exception));
        if self.is_guarded() && (self.callers.iter().chain([&self.scope]).any(has_caught) || has_thrown()) {
            self.compile_handler()?;
        }
        Ok(result)
    }

    fn compile_handler(&mut self) -> Result<()> {
        let (thrown, normal) = (self.out.catch(), self.out.suspend());
        self.on_path(thrown, |this| {
            let exception = this.effect(Node::new(Op::Caught, Kind::Ref, &[]).typed(RefType::NON_NULL));
            this.dispatch(exception)
        })?;
        self.out.resume(normal);
        Ok(())
    }

    pub(super) fn athrow(&mut self) -> Result<()> {
        let exception = self.pop();
        self.check_not_null(exception)?;
        self.dispatch(exception)
    }

    /// Ends the current path, on which the current instruction has thrown.
    pub(super) fn dispatch(&mut self, exception: Value) -> Result<()> {
        let (method, bci) = (self.scope.method, self.scope.bci);
        self.scope.slots.depth = 0;
        let mut is_undecided = false;
        for handler in self.scope.flow.code.handlers.into_iter().filter(|handler| handler.covers(bci)) {
            let [caught, missed] = match (handler.catch_type, method.file.resolved_class(handler.catch_type)) {
                (0, _) => [self.out.suspend(), None],
                (_, Some(class)) => {
                    let is_caught = self.instance_condition(exception, class);
                    self.out.branch(is_caught, 0.5)
                }
                (_, None) => {
                    is_undecided = true;
                    break;
                }
            };
            self.on_path(caught, |this| {
                this.push(exception);
                this.jump_if_reached(handler.handler.into())
            })?;
            self.out.resume(missed);
        }
        let leaves_scope =
            !is_undecided && self.scope.slots.locks.len() == usize::from(method.is(access::SYNCHRONIZED));
        if leaves_scope {
            self.release_method_lock();
        }
        if leaves_scope && self.scope.caller_is_guarded {
            let outcome = self.outcome(exception);
            self.scope.throws.extend(outcome);
        } else if !self.out.is_dead() {
            let state = if leaves_scope { self.bare_state() } else { self.state_during() };
            self.effect(Node::new(Op::Runtime(Request::Throw), Kind::Void, &[exception]).at(state));
            self.out.finish(End::Unreachable);
        }
        Ok(())
    }
}
