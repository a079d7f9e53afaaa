//! Constant folding and algebra on pure nodes.

use super::Emitter;
use super::conditions::range_of;
use crate::ir::*;
use vmd_classfile::BasicType;

impl Emitter<'_> {
    /// A value to use instead of `node`. Otherwise `node` may be left in a canonical form.
    pub(super) fn fold(&mut self, node: &mut Node) -> Option<Value> {
        let first = node.args.first().copied().unwrap_or(Value::NONE);
        match node.op {
            Op::Unary(op) => self.fold_unary(op, node.kind, first),
            Op::Binary(op) if !node.kind.is_float() => {
                let rank = |value| (self.graph.constant(value).is_some(), value);
                if op.commutes() && rank(first) > rank(node.args[1]) {
                    node.args.swap(0, 1);
                }
                self.fold_binary(op, node.kind, node.args[0], node.args[1])
            }
            Op::Compare(_) if !self.kind(first).is_float() => {
                let (left, right) = self.graph.constant(first).zip(self.graph.constant(node.args[1]))?;
                Some(self.int(left.cmp(&right) as i32))
            }
            Op::Select(_) if node.args[2] == node.args[3] => Some(node.args[2]),
            Op::Select(test) => match self.decide(Condition::of(test, &node.args)) {
                Ok(holds) => Some(node.args[if holds { 2 } else { 3 }]),
                Err(condition) => {
                    node.op = Op::Select(condition.test);
                    node.args[..2].copy_from_slice(&[condition.left, condition.right]);
                    None
                }
            },
            Op::ClassOf => self.type_of(first).exact_class().map(|class| self.class(class)),
            Op::ArrayLength => match self.graph[first].op {
                Op::NewArray(_) => Some(self.graph[first].args[0]),
                _ => self.constant_length(first).map(|length| self.int(length)),
            },
            Op::IsSubtype => self.fold_subtype(first, node.args[1]),
            Op::Metadata(offset) => self.constant_metadata(first, offset, node.kind),
            _ => None,
        }
    }

    /// Something that is zero exactly when `value` is, and no dearer. That spares `n % 2 == 0` the sign of `n`.
    pub fn zero_when(&mut self, value: Value) -> Value {
        let compared = match self.graph[value].args[..] {
            [left, right]
                if matches!(self.graph[value].op, Op::Compare(_)) && self.graph.constant(right) == Some(0) =>
            {
                left
            }
            _ => value,
        };
        let remainder =
            self.graph.args_of(compared, Op::Binary(Binary::Rem)).filter(|_| !self.kind(compared).is_float());
        match remainder.and_then(|args| Some((args[0], self.graph.constant(args[1])?))) {
            Some((dividend, by @ 1..)) if by.count_ones() == 1 => self.binary_with(Binary::And, dividend, by - 1),
            _ => value,
        }
    }

    fn fold_subtype(&mut self, class: Value, target: Value) -> Option<Value> {
        if class == target {
            return Some(self.int(1));
        }
        let above = class_at(self.graph.constant(target)?);
        let known = match self.graph[class].op {
            Op::Constant(class) => Some(class_at(class).is_subtype_of(above)),
            Op::ClassOf => self.is_instance(self.graph[class].args[0], above),
            _ => None,
        };
        match known {
            Some(known) => Some(self.int(known.into())),
            None => has_no_subtypes(above).then(|| self.boolean(Condition::new(class, Relation::Eq, target))),
        }
    }

    fn fold_unary(&mut self, op: Unary, kind: Kind, value: Value) -> Option<Value> {
        let from = self.kind(value);
        if let Some(bits) = self.graph.constant(value).and_then(|bits| evaluate_unary(op, from, kind, bits)) {
            return Some(self.constant(kind, bits));
        }
        let fits = |stored| self.range(value).0 >= range_of(stored).0 && self.range(value).1 <= range_of(stored).1;
        let undone = self.graph.args_of(value, Op::Unary(op)).map(|args| args[0]).filter(|&at| self.kind(at) == kind);
        match op {
            Unary::ToByte => fits(BasicType::Byte).then_some(value),
            Unary::ToChar => fits(BasicType::Char).then_some(value),
            Unary::ToShort => fits(BasicType::Short).then_some(value),
            Unary::Convert if (from, kind) == (Kind::Long, Kind::Int) => undone,
            Unary::Reinterpret => undone,
            _ => None,
        }
    }

    fn fold_binary(&mut self, op: Binary, kind: Kind, left: Value, right: Value) -> Option<Value> {
        use Binary::*;
        let Some(constant) = self.graph.constant(right) else {
            return match op {
                And | Or | Min | Max if left == right => Some(left),
                Sub | Xor if left == right => Some(self.constant(kind, 0)),
                _ => None,
            };
        };
        if let Some(left) = self.graph.constant(left) {
            return evaluate(op, kind, left, constant).map(|bits| self.constant(kind, bits));
        }
        let count = constant & if kind == Kind::Int { 31 } else { 63 };
        let exponent = (constant > 0 && constant.count_ones() == 1).then(|| i64::from(constant.trailing_zeros()));
        match (op, constant) {
            (Add | Sub | Or | Xor, 0) | (Mul | Div, 1) | (And, -1) => Some(left),
            (Shl | Shr | Ushr | RotateLeft, _) if count == 0 => Some(left),
            (Mul | And, 0) | (Rem, 1 | -1) => Some(self.constant(kind, 0)),
            (Mul | Div, -1) => Some(self.unary(Unary::Negate, kind, left)),
            (Sub, _) => Some(self.binary_with(Add, left, constant.wrapping_neg())),
            (Mul, _) => exponent.map(|exponent| self.binary_with(Shl, left, exponent)),
            (Div, _) if self.range(left).0 >= 0 => exponent.map(|exponent| self.binary_with(Shr, left, exponent)),
            (Rem, _) if self.range(left).0 >= 0 => exponent.map(|_| self.binary_with(And, left, constant - 1)),
            (And, _)
                if constant & constant.wrapping_add(1) == 0
                    && self.range(left).0 >= 0
                    && self.range(left).1 <= constant =>
            {
                Some(left)
            }
            (Add | And, _) => {
                let &[inner, first] = self.graph.args_of(left, Op::Binary(op))? else { return None };
                let both = evaluate(op, kind, self.graph.constant(first)?, constant)?;
                Some(self.binary_with(op, inner, both))
            }
            _ => None,
        }
    }
}

/// The result may have any bits above an `int`'s.
fn evaluate(op: Binary, kind: Kind, left: i64, right: i64) -> Option<i64> {
    let narrow = kind == Kind::Int;
    let count = right as u32 & if narrow { 31 } else { 63 };
    Some(match op {
        Binary::Add => left.wrapping_add(right),
        Binary::Sub => left.wrapping_sub(right),
        Binary::Mul => left.wrapping_mul(right),
        Binary::MulHigh => ((i128::from(left) * i128::from(right)) >> 64) as i64,
        Binary::Div | Binary::Rem if right == 0 => return None,
        Binary::Div => left.wrapping_div(right),
        Binary::Rem => left.wrapping_rem(right),
        Binary::And => left & right,
        Binary::Or => left | right,
        Binary::Xor => left ^ right,
        Binary::Shl => left << count,
        Binary::Shr => left >> count,
        Binary::Ushr if narrow => (left as u32 >> count).into(),
        Binary::Ushr => (left.cast_unsigned() >> count).cast_signed(),
        Binary::RotateLeft if narrow => (left as u32).rotate_left(count).into(),
        Binary::RotateLeft => left.rotate_left(count),
        Binary::Min => left.min(right),
        Binary::Max => left.max(right),
    })
}

fn evaluate_unary(op: Unary, from: Kind, to: Kind, bits: i64) -> Option<i64> {
    Some(match (op, from, to) {
        (Unary::Reinterpret, ..) => bits,
        (_, Kind::Float | Kind::Double, _) => return None,
        (Unary::Convert, _, Kind::Float) => (bits as f32).to_bits().into(),
        (Unary::Convert, _, Kind::Double) => (bits as f64).to_bits().cast_signed(),
        (Unary::Convert, ..) => bits,
        (Unary::Negate, ..) => bits.wrapping_neg(),
        (Unary::ToByte, ..) => (bits as i8).into(),
        (Unary::ToChar, ..) => (bits as u16).into(),
        (Unary::ToShort, ..) => (bits as i16).into(),
        (Unary::LeadingZeros, Kind::Int, _) => (bits as i32).leading_zeros().into(),
        _ => return None,
    })
}
