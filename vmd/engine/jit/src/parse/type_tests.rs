//! `checkcast`, `instanceof`, and the check in `aastore`.

use super::{Outcome, Parser};
use crate::Result;
use crate::ir::*;
use crate::profile::Receivers;
use std::mem::offset_of;
use vmd_classfile::opcode::*;
use vmd_heap::Shape;
use vmd_runtime::classes::NOT_IN_DISPLAY;
use vmd_runtime::compiled::{Fault, Reason};
use vmd_runtime::{Class, ClassRef, jdk};

impl Parser<'_> {
    pub(super) fn class_of(&mut self, object: Value) -> Value {
        self.out.op(Op::ClassOf, Kind::Int, &[object])
    }

    /// The class whose mirror `getClass` has just given. A later use of it would keep the whole object alive that long.
    pub(super) fn class_just_mirrored(&self, mirror: Value) -> Option<Value> {
        let graph = &self.out.graph;
        let class = graph.args_of(mirror, Op::Metadata(Shape::MIRROR_OFFSET as u32))?[0];
        let mut since = graph.nodes.values().skip(mirror.as_u32() as usize);
        let may_collect = |node: &Node| node.op.is_safepoint() || matches!(node.op, Op::Phi | Op::LoopEntry(..));
        (!since.any(may_collect)).then_some(class)
    }

    pub(super) fn has_class(&mut self, object: Value, class: ClassRef) -> Condition {
        Condition::new(self.class_of(object), Relation::Eq, self.out.class(class))
    }

    pub(super) fn subtype_condition(&mut self, class: Value, target: Value) -> Condition {
        let outcome = self.out.op(Op::IsSubtype, Kind::Int, &[class, target]);
        self.out.compare_with(outcome, Relation::Ne, 0)
    }

    /// The object is not null.
    pub(super) fn instance_condition(&mut self, object: Value, target: ClassRef) -> Condition {
        let (class, target) = (self.class_of(object), self.out.class(target));
        self.subtype_condition(class, target)
    }

    /// The classes seen at the current instruction that `object` can have.
    pub(super) fn receivers(&mut self, object: Value) -> Receivers {
        let mut seen = self.profile().receivers(self.scope.bci);
        seen.classes.iter().for_each(|class| self.out.constants.keep_loaded(class));
        let ty = self.out.type_of(object);
        seen.classes.retain(|class| !ty.exact && ty.class.is_none_or(|known| class.is_subtype_of(known)));
        seen
    }

    /// Gives the outcome `if_null` for null, and goes on with any other object.
    pub(super) fn split_null(&mut self, object: Value, is_expected: bool, if_null: Value) -> Vec<Outcome> {
        let is_null = self.out.compare_with(object, Relation::Eq, 0);
        if !is_expected && self.may_guess(Reason::Null) && self.out.decide(is_null).is_err() {
            self.guard(is_null.negated(), Reason::Null);
        }
        let [null, other] = self.out.branch(is_null, 0.2);
        self.out.resume(null);
        let outcome = self.outcome(if_null);
        self.out.resume(other);
        outcome.into_iter().collect()
    }

    pub(super) fn type_test(&mut self, instruction: Instruction) -> Result<()> {
        let (object, is_cast) = (self.pop(), instruction.opcode == CHECKCAST);
        let (mut seen, if_null) = (self.receivers(object), if is_cast { object } else { self.out.int(0) });
        let Some(target) = self.scope.method.file.resolved_class(instruction.pool_index()) else {
            // The class is resolved only for an object.
            let is_null = self.out.compare_with(object, Relation::Eq, 0);
            self.guard(is_null, Reason::Unreached);
            self.push(if_null);
            return Ok(());
        };
        match (self.out.is_instance(object, target), is_cast) {
            (Some(true), true) | (Some(false), false) => {
                self.push(if_null);
                return Ok(());
            }
            (None, _) if target.depth == NOT_IN_DISPLAY && !target.is_interface() && !has_no_subtypes(target) => {}
            _ => seen.classes.clear(),
        }
        let mut outcomes = self.split_null(
            object,
            self.profile().at(instruction.bci).null_seen() || !self.profile().has_run(instruction.bci),
            if_null,
        );
        // Arrays and deep classes need a search, which the classes seen so far can skip.
        seen.classes.retain(|class| !is_cast || class.is_subtype_of(target));
        let is_complete = !seen.many && self.may_guess(Reason::Class);
        for (index, &class) in seen.classes.iter().enumerate() {
            let matches = self.has_class(object, class);
            if is_complete && index + 1 == seen.classes.len() {
                self.guard(matches, Reason::Class);
            }
            let [yes, no] = self.out.branch(matches, 0.5);
            self.out.resume(yes);
            let result = if is_cast { object } else { self.out.int(class.is_subtype_of(target).into()) };
            outcomes.extend(self.outcome(result));
            self.out.resume(no);
        }
        let passes = self.instance_condition(object, target);
        if is_cast {
            let operands = [self.class_of(object), self.out.class(target)];
            self.check(passes, Fault::Cast, &operands)?;
            outcomes.extend(self.outcome(object));
            self.join(outcomes);
            self.out.assume(object, RefType::instance_of(target));
            self.push(object);
            return Ok(());
        }
        let result = self.out.boolean(passes);
        outcomes.extend(self.outcome(result));
        self.proceed(instruction, outcomes)
    }

    pub(super) fn check_store(&mut self, array: Value, value: Value) -> Result<()> {
        if self.out.graph.constant(value).is_some() {
            return Ok(());
        }
        // An array is nearly always of the very class that it is declared as.
        if let Some(declared) =
            self.out.type_of(array).class.filter(|class| class.is_array() && self.may_guess(Reason::Class))
        {
            let is_declared = self.has_class(array, declared);
            self.guard(is_declared, Reason::Class);
        }
        let (mut outcomes, known) =
            (Vec::new(), self.out.type_of(array).exact_class().and_then(|class| class.component));
        let component = match known {
            Some(component) if self.out.is_instance(value, component) == Some(true) => return Ok(()),
            Some(component) => self.out.class(component),
            None => {
                let class = self.class_of(array);
                let component = self.out.op(Op::Metadata(offset_of!(Class, component) as u32), Kind::Int, &[class]);
                let any = self.out.class(jdk::OBJECT.get());
                outcomes.extend(self.leave_if(Condition::new(component, Relation::Eq, any)));
                component
            }
        };
        outcomes.extend(self.split_null(value, true, Value::NONE));
        let class = self.class_of(value);
        if known.is_none() {
            outcomes.extend(self.leave_if(Condition::new(class, Relation::Eq, component)));
        }
        let fits = self.subtype_condition(class, component);
        self.check(fits, Fault::ArrayStore, &[class])?;
        outcomes.extend(self.outcome(Value::NONE));
        self.join(outcomes);
        Ok(())
    }

    fn leave_if(&mut self, condition: Condition) -> Option<Outcome> {
        let [yes, no] = self.out.branch(condition, 0.6);
        self.out.resume(yes);
        let outcome = self.outcome(Value::NONE);
        self.out.resume(no);
        outcome
    }
}
