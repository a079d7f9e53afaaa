//! Lowers arithmetic, conversions and comparisons.

use super::{Lowerer, type_of};
use crate::ir::*;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self as clif, InstBuilder, types};

extern "C" fn float_remainder(left: f32, right: f32) -> f32 {
    left % right
}

extern "C" fn double_remainder(left: f64, right: f64) -> f64 {
    left % right
}

impl Lowerer<'_> {
    pub(super) fn condition(&mut self, condition: Condition) -> clif::Value {
        let Condition { test: Test { relation, if_unordered }, left, right } = condition;
        let asks_subtype = matches!(relation, Relation::Eq | Relation::Ne) && self.graph.constant(right) == Some(0);
        if let Some(&(entry, class)) = self.supertype_entries.get(&left).filter(|_| asks_subtype) {
            let code = if relation == Relation::Ne { IntCC::Equal } else { IntCC::NotEqual };
            return self.out.ins().icmp(code, entry, class);
        }
        let (left, right) = (self.value(left), self.value(right));
        let Some(if_unordered) = if_unordered else {
            use IntCC::*;
            let signed =
                [Equal, NotEqual, SignedLessThan, SignedGreaterThanOrEqual, SignedGreaterThan, SignedLessThanOrEqual];
            let unsigned = [UnsignedLessThan, UnsignedGreaterThanOrEqual, UnsignedGreaterThan, UnsignedLessThanOrEqual];
            let code = signed.into_iter().chain(unsigned).nth(relation as usize).expect("one for each relation");
            return self.out.ins().icmp(code, left, right);
        };
        use FloatCC::*;
        let (ordered, unordered) = match relation {
            Relation::Eq => (Equal, UnorderedOrEqual),
            Relation::Ne => (OrderedNotEqual, NotEqual),
            Relation::Lt => (LessThan, UnorderedOrLessThan),
            Relation::Ge => (GreaterThanOrEqual, UnorderedOrGreaterThanOrEqual),
            Relation::Gt => (GreaterThan, UnorderedOrGreaterThan),
            _ => (LessThanOrEqual, UnorderedOrLessThanOrEqual),
        };
        self.out.ins().fcmp(if if_unordered { unordered } else { ordered }, left, right)
    }

    /// Hides the comparison, or a later branch could repeat it on references that have moved since.
    fn flag(&mut self, condition: Condition) -> clif::Value {
        let holds = self.condition(condition);
        let flag = self.out.ins().uextend(types::I32, holds);
        self.cast(types::I32, flag)
    }

    pub(super) fn select(&mut self, condition: Condition, yes: Value, no: Value) -> clif::Value {
        match (self.graph[yes].kind, self.graph.constant(yes), self.graph.constant(no)) {
            (Kind::Int, Some(1), Some(0)) => self.flag(condition),
            (Kind::Int, Some(0), Some(1)) => self.flag(condition.negated()),
            _ => {
                let (yes, no, holds) = (self.value(yes), self.value(no), self.condition(condition));
                self.out.ins().select(holds, yes, no)
            }
        }
    }

    pub(super) fn compare(&mut self, unordered: i8, left: Value, right: Value) -> clif::Value {
        let floating = self.graph[left].kind.is_float();
        let [above, below] = [(Relation::Gt, 1), (Relation::Lt, -1)].map(|(relation, outcome)| {
            let if_unordered = floating.then_some(unordered == outcome);
            self.flag(Condition { test: Test { relation, if_unordered }, left, right })
        });
        self.out.ins().isub(above, below)
    }

    pub(super) fn unary(&mut self, op: Unary, kind: Kind, operand: Value) -> clif::Value {
        let (from, ty, value) = (self.graph[operand].kind, type_of(kind), self.value(operand));
        let out = self.out.ins();
        let result = match op {
            Unary::Negate if kind.is_float() => out.fneg(value),
            Unary::Negate => out.ineg(value),
            Unary::Abs if kind.is_float() => out.fabs(value),
            Unary::Abs => out.iabs(value),
            Unary::Sqrt => out.sqrt(value),
            Unary::Floor => out.floor(value),
            Unary::Ceil => out.ceil(value),
            Unary::Rint => out.nearest(value),
            Unary::Reinterpret => self.cast(ty, value),
            Unary::Convert => match (from, kind) {
                (Kind::Int, Kind::Long) => out.sextend(ty, value),
                (Kind::Long, Kind::Int) => out.ireduce(ty, value),
                (Kind::Float, Kind::Double) => out.fpromote(ty, value),
                (Kind::Double, Kind::Float) => out.fdemote(ty, value),
                (Kind::Int | Kind::Long, _) => out.fcvt_from_sint(ty, value),
                _ => out.fcvt_to_sint_sat(ty, value),
            },
            Unary::ToByte | Unary::ToShort => {
                let narrow = out.ireduce(if op == Unary::ToByte { types::I8 } else { types::I16 }, value);
                self.out.ins().sextend(ty, narrow)
            }
            Unary::ToChar => out.band_imm_u(value, 0xffff),
            Unary::BitCount => out.popcnt(value),
            Unary::LeadingZeros => out.clz(value),
            Unary::TrailingZeros => out.ctz(value),
            Unary::ReverseBytes => out.bswap(value),
        };
        if self.out.func.dfg.value_type(result) == ty { result } else { self.out.ins().ireduce(ty, result) }
    }

    pub(super) fn binary(&mut self, op: Binary, kind: Kind, left: Value, right: Value) -> clif::Value {
        let divisor = self.graph.constant(right).filter(|divisor| divisor.unsigned_abs() > 1);
        let (left, right) = (self.value(left), self.value(right));
        match (op, kind.is_float(), divisor) {
            (Binary::Rem, true, _) => {
                let function =
                    if kind == Kind::Float { float_remainder as *const () } else { double_remainder as *const () };
                self.call_leaf(function as usize, &[left, right], Some(type_of(kind))).expect("it has a result")
            }
            (Binary::Div, false, None) => self.divide(kind, left, right),
            (Binary::Div, false, Some(divisor)) => self.divide_by(kind, left, divisor),
            (Binary::Rem, false, Some(divisor)) => {
                let quotient = self.divide_by(kind, left, divisor);
                let whole = match divisor > 0 && divisor.count_ones() == 1 {
                    true => self.out.ins().ishl_imm_u(quotient, i64::from(divisor.trailing_zeros())),
                    false => self.out.ins().imul(quotient, right),
                };
                self.out.ins().isub(left, whole)
            }
            (_, floating, _) => self.plain_binary(op, floating, left, right),
        }
    }

    /// An operation that is one of Cranelift's own, on scalars or vectors.
    pub(super) fn plain_binary(
        &mut self,
        op: Binary,
        floating: bool,
        left: clif::Value,
        right: clif::Value,
    ) -> clif::Value {
        let out = self.out.ins();
        match (op, floating) {
            (Binary::Add, true) => out.fadd(left, right),
            (Binary::Sub, true) => out.fsub(left, right),
            (Binary::Mul, true) => out.fmul(left, right),
            (Binary::Min, true) => out.fmin(left, right),
            (Binary::Max, true) => out.fmax(left, right),
            (Binary::Div, _) => out.fdiv(left, right),
            (Binary::Add, _) => out.iadd(left, right),
            (Binary::Sub, _) => out.isub(left, right),
            (Binary::Mul, _) => out.imul(left, right),
            (Binary::MulHigh, _) => out.smulhi(left, right),
            (Binary::Rem, _) => out.srem(left, right),
            (Binary::And, _) => out.band(left, right),
            (Binary::Or, _) => out.bor(left, right),
            (Binary::Xor, _) => out.bxor(left, right),
            (Binary::Shl, _) => out.ishl(left, right),
            (Binary::Shr, _) => out.sshr(left, right),
            (Binary::Ushr, _) => out.ushr(left, right),
            (Binary::RotateLeft, _) => out.rotl(left, right),
            (Binary::Min, _) => out.smin(left, right),
            (Binary::Max, _) => out.smax(left, right),
        }
    }

    /// The processor faults on `MIN / -1`, so -1 becomes 1 and a negation.
    fn divide(&mut self, kind: Kind, dividend: clif::Value, divisor: clif::Value) -> clif::Value {
        let (one, negated) = (self.integer(type_of(kind), 1), self.out.ins().ineg(dividend));
        let negates = self.out.ins().icmp_imm_s(IntCC::Equal, divisor, -1);
        let dividend = self.out.ins().select(negates, negated, dividend);
        let divisor = self.out.ins().select(negates, one, divisor);
        self.out.ins().sdiv(dividend, divisor)
    }

    /// Multiplies by a reciprocal, after Granlund and Montgomery.
    fn divide_by(&mut self, kind: Kind, dividend: clif::Value, divisor: i64) -> clif::Value {
        let (bits, size) = (i64::from(type_of(kind).bits()), divisor.unsigned_abs());
        let log = i64::from(size.next_power_of_two().trailing_zeros());
        if size.is_power_of_two() && divisor > 0 {
            // A shift rounds down, so a negative dividend first gets `divisor - 1` added.
            let sign = if log == 1 { dividend } else { self.out.ins().sshr_imm_u(dividend, bits - 1) };
            let bias = self.out.ins().ushr_imm_u(sign, bits - log);
            let biased = self.out.ins().iadd(dividend, bias);
            return self.out.ins().sshr_imm_u(biased, log);
        }
        let reciprocal = self.integer(types::I64, ((1u128 << (bits - 1 + log)) / u128::from(size) + 1) as i64);
        let floor = if kind == Kind::Int {
            let wide = self.out.ins().sextend(types::I64, dividend);
            let product = self.out.ins().imul(wide, reciprocal);
            let floor = self.out.ins().sshr_imm_u(product, 31 + log);
            self.out.ins().ireduce(types::I32, floor)
        } else {
            let high = self.out.ins().smulhi(dividend, reciprocal);
            let sum = self.out.ins().iadd(high, dividend);
            self.out.ins().sshr_imm_u(sum, log - 1)
        };
        let sign = self.out.ins().sshr_imm_u(dividend, bits - 1);
        if divisor > 0 { self.out.ins().isub(floor, sign) } else { self.out.ins().isub(sign, floor) }
    }
}
