//! Decides conditions from what earlier branches and guards have shown.

use super::Emitter;
use crate::ir::*;
use vmd_classfile::BasicType;
use vmd_runtime::ClassRef;

/// How many operations deep a range is looked for.
const RANGE_DEPTH: u32 = 4;

impl Emitter<'_> {
    fn types_at(&self, block: Block, value: Value) -> impl Iterator<Item = RefType> {
        let learnt = self.facts.get(&value).into_iter().flatten();
        let learnt = learnt.filter(move |(home, _)| self.graph.dominates(*home, block)).map(|fact| fact.1);
        std::iter::once(self.graph[value].ty).chain(learnt)
    }

    fn type_at(&self, block: Block, value: Value) -> RefType {
        self.types_at(block, value).reduce(RefType::and).unwrap_or(RefType::UNKNOWN)
    }

    pub fn type_of(&self, value: Value) -> RefType {
        self.type_at(self.block(), value)
    }

    /// What holds for each of the values at the end of its block.
    pub(super) fn common_type(&self, values: impl IntoIterator<Item = (Block, Value)>) -> RefType {
        let mut nullable = false;
        let references = values.into_iter().filter(|&(_, value)| self.kind(value) == Kind::Ref);
        let objects = references.filter(|&(_, value)| {
            nullable |= self.graph.constant(value).is_some();
            self.graph.constant(value).is_none()
        });
        let ty = objects.map(|(block, value)| self.type_at(block, value)).reduce(RefType::or);
        ty.map_or(RefType::UNKNOWN, |ty| RefType { non_null: ty.non_null && !nullable, ..ty })
    }

    /// Whether `object`, unless null, is an instance of `class`, if that is known.
    pub fn is_instance(&self, object: Value, class: ClassRef) -> Option<bool> {
        if class == vmd_runtime::jdk::OBJECT.get() {
            return Some(true);
        }
        self.types_at(self.block(), object).find_map(|ty| ty.is_instance_of(class))
    }

    /// Records what holds for `value` from here on.
    pub fn assume(&mut self, value: Value, ty: RefType) {
        if !self.is_dead() {
            self.add_fact(self.block(), value, ty);
        }
    }

    fn add_fact(&mut self, block: Block, value: Value, ty: RefType) {
        if !self.graph[value].op.floats() {
            self.facts.entry(value).or_default().push((block, ty));
        }
    }

    pub(super) fn learn(&mut self, block: Block, condition: Condition) {
        self.proven.entry(condition).or_default().push(block);
        let Some(constant) = self.graph.constant(condition.right) else { return };
        let left = &self.graph[condition.left];
        let fact = match (left.op, condition.test.relation) {
            (_, Relation::Ne) if left.kind == Kind::Ref => Some((condition.left, RefType::NON_NULL)),
            (Op::ClassOf, Relation::Eq) => Some((left.args[0], RefType::exactly(class_at(constant)))),
            (Op::IsSubtype, Relation::Ne) if constant == 0 => {
                let object = self.graph.args_of(left.args[0], Op::ClassOf).map(|args| args[0]);
                object.zip(self.graph.constant(left.args[1]).map(|class| RefType::instance_of(class_at(class))))
            }
            _ => None,
        };
        if let Some((value, ty)) = fact {
            self.add_fact(block, value, ty);
        }
    }

    fn is_proven(&self, condition: Condition) -> bool {
        let holds = |condition| {
            self.proven
                .get(&condition)
                .is_some_and(|homes| homes.iter().any(|&at| self.graph.dominates(at, self.block())))
        };
        holds(condition) || self.graph.constant(condition.right).is_none() && holds(condition.mirrored())
    }

    /// The outcome if it is certain, and otherwise the simplest form of the condition.
    pub fn decide(&self, condition: Condition) -> Result<bool, Condition> {
        let Condition { test, left, right } = condition;
        let constants = (self.graph.constant(left), self.graph.constant(right));
        let node = &self.graph[left];
        match (constants, node.op) {
            _ if node.kind.is_float() => {}
            ((Some(left), Some(right)), _) => return Ok(test.relation.holds(left, right)),
            _ if left == right => return Ok(test.relation.holds(0, 0)),
            ((Some(_), None), _) => return self.decide(condition.mirrored()),
            ((_, Some(0)), Op::Compare(unordered)) if (test.relation as u8) < Relation::Below as u8 => {
                let floating = self.kind(node.args[0]).is_float();
                let if_unordered = floating.then(|| test.relation.holds(unordered.into(), 0));
                return self.decide(Condition::of(Test { if_unordered, ..test }, &node.args));
            }
            ((_, Some(right)), Op::Select(inner)) => {
                let outcome = |arm: Value| self.graph.constant(arm).map(|arm| test.relation.holds(arm, right));
                let inner = Condition::of(inner, &node.args);
                match (outcome(node.args[2]), outcome(node.args[3])) {
                    (Some(yes), Some(no)) if yes == no => return Ok(yes),
                    (Some(yes), Some(_)) => return self.decide(if yes { inner } else { inner.negated() }),
                    _ => {}
                }
            }
            _ => {}
        }
        if !node.kind.is_float() && matches!(test.relation, Relation::Eq | Relation::Ne) && self.differ(left, right) {
            return Ok(test.relation == Relation::Ne);
        }
        for (candidate, outcome) in [(condition, true), (condition.negated(), false)] {
            if self.is_proven(candidate) || matches!(node.kind, Kind::Int | Kind::Long) && self.ranges_prove(candidate)
            {
                return Ok(outcome);
            }
        }
        Err(condition)
    }

    /// Whether two different nodes certainly have different values.
    pub(super) fn differ(&self, left: Value, right: Value) -> bool {
        let is_new = |op| matches!(op, Op::New(_) | Op::NewArray(_));
        let is_distinct = |op| is_new(op) || matches!(op, Op::Object(_) | Op::Parameter(_));
        match (self.graph[left].op, self.graph[right].op) {
            (Op::Constant(_), Op::Constant(_)) | (Op::Object(_), Op::Object(_)) => true,
            (_, Op::Constant(_)) if self.kind(left) == Kind::Ref => self.type_of(left).non_null,
            (Op::ClassOf, Op::Constant(class)) => {
                let excludes = |ty: RefType| ty.class.is_some_and(|known| !class_at(class).is_subtype_of(known));
                self.types_at(self.block(), self.graph[left].args[0]).any(excludes)
            }
            (left, right) => is_new(left) && is_distinct(right) || is_new(right) && is_distinct(left),
        }
    }

    fn ranges_prove(&self, condition: Condition) -> bool {
        let ((low, high), (other_low, other_high)) = (self.range(condition.left), self.range(condition.right));
        match condition.test.relation {
            Relation::Eq => false,
            Relation::Ne => high < other_low || low > other_high,
            Relation::Lt => high < other_low,
            Relation::Le => high <= other_low,
            Relation::Below if low >= 0 => {
                high < other_low || self.is_proven(Condition::new(condition.left, Relation::Lt, condition.right))
            }
            Relation::BelowEq => low >= 0 && high <= other_low,
            Relation::Below => false,
            _ => self.ranges_prove(condition.mirrored()),
        }
    }

    /// The least and the greatest that an `int` or `long` can be.
    pub fn range(&self, value: Value) -> (i64, i64) {
        self.range_within(value, RANGE_DEPTH)
    }

    fn range_within(&self, value: Value, depth: u32) -> (i64, i64) {
        let node = &self.graph[value];
        let (full, bits) =
            if node.kind == Kind::Int { (range_of(BasicType::Int), 32) } else { ((i64::MIN, i64::MAX), 64) };
        let arg = |index: usize| self.range_within(node.args[index], depth - 1);
        let constant = || self.graph.constant(node.args[1]);
        let found = match node.op {
            Op::Constant(value) => Some((value, value)),
            Op::ArrayLength => Some((0, full.1)),
            Op::IsSubtype => Some((0, 1)),
            Op::Compare(_) => Some((-1, 1)),
            Op::Load(access) if node.kind == Kind::Int => Some(range_of(access.stored)),
            Op::Unary(Unary::ToByte) => Some(range_of(BasicType::Byte)),
            Op::Unary(Unary::ToChar) => Some(range_of(BasicType::Char)),
            Op::Unary(Unary::ToShort) => Some(range_of(BasicType::Short)),
            Op::Unary(Unary::BitCount | Unary::LeadingZeros | Unary::TrailingZeros) => Some((0, 64)),
            _ if depth == 0 => None,
            Op::Unary(Unary::Convert) if !self.kind(node.args[0]).is_float() => Some(arg(0)),
            Op::Select(_) => Some((arg(2), arg(3))).map(|(yes, no)| (yes.0.min(no.0), yes.1.max(no.1))),
            Op::Binary(Binary::And) => {
                [arg(0), arg(1)].into_iter().filter(|side| side.0 >= 0).map(|side| (0, side.1)).min()
            }
            Op::Binary(Binary::Add) => {
                Some((arg(0), arg(1))).and_then(|(a, b)| a.0.checked_add(b.0).zip(a.1.checked_add(b.1)))
            }
            Op::Binary(Binary::Min) => Some((arg(0), arg(1))).map(|(a, b)| (a.0.min(b.0), a.1.min(b.1))),
            Op::Binary(Binary::Max) => Some((arg(0), arg(1))).map(|(a, b)| (a.0.max(b.0), a.1.max(b.1))),
            Op::Binary(Binary::Shr) => match (constant(), arg(0)) {
                (Some(count), (low, high)) => Some((low >> (count & (bits - 1)), high >> (count & (bits - 1)))),
                (None, (low, high)) => Some((low.min(0), high.max(0))),
            },
            Op::Binary(Binary::Ushr) => constant()
                .map(|count| count & (bits - 1))
                .filter(|&count| count > 0)
                .map(|count| (0, full.1 >> (count - 1))),
            Op::Binary(Binary::Rem) => {
                constant().filter(|&by| by > 0).map(|by| (if arg(0).0 >= 0 { 0 } else { 1 - by }, by - 1))
            }
            _ => None,
        };
        found.filter(|found| full.0 <= found.0 && found.1 <= full.1).unwrap_or(full)
    }

    pub(super) fn emit_guard(&mut self, test: Test, failure: Failure, mut node: Node) -> Value {
        match self.decide(Condition::of(test, &node.args)) {
            Ok(true) => Value::NONE,
            Ok(false) => self.append(Node { op: Op::Fail(failure), args: node.args[2..].into(), ..node }),
            Err(condition) => {
                node.op = Op::Guard(condition.test, failure);
                node.args[..2].copy_from_slice(&[condition.left, condition.right]);
                self.learn(self.block(), condition);
                self.append(node)
            }
        }
    }
}

pub(super) fn range_of(stored: BasicType) -> (i64, i64) {
    match stored {
        BasicType::Boolean => (0, u8::MAX.into()),
        BasicType::Byte => (i8::MIN.into(), i8::MAX.into()),
        BasicType::Char => (0, u16::MAX.into()),
        BasicType::Short => (i16::MIN.into(), i16::MAX.into()),
        _ => (i32::MIN.into(), i32::MAX.into()),
    }
}
