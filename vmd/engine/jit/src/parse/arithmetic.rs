//! Constants, arithmetic, conversions and comparisons.

use super::Parser;
use crate::Result;
use crate::ir::*;
use vmd_classfile::BasicType;
use vmd_classfile::opcode::*;
use vmd_runtime::compiled::Fault;

impl Parser<'_> {
    pub(super) fn arithmetic(&mut self, instruction: Instruction) -> Result<()> {
        use Kind::{Double, Float, Int, Long};
        let opcode = instruction.opcode;
        let result = match opcode {
            ACONST_NULL => self.out.null(),
            LCONST_0 | LCONST_1 => self.out.long((opcode - LCONST_0).into()),
            FCONST_0..=FCONST_2 => self.out.constant(Float, f32::from(opcode - FCONST_0).to_bits().into()),
            DCONST_0 | DCONST_1 => self.out.constant(Double, f64::from(opcode - DCONST_0).to_bits().cast_signed()),
            ICONST_M1..=SIPUSH => self.out.int(instruction.immediate().expect("it pushes an int")),
            INEG..=DNEG => {
                let value = self.pop();
                self.out.unary(Unary::Negate, self.out.kind(value), value)
            }
            I2L..=D2F => {
                let kinds = [Long, Float, Double, Int, Float, Double, Int, Long, Double, Int, Long, Float];
                let value = self.pop();
                self.out.unary(Unary::Convert, kinds[usize::from(opcode - I2L)], value)
            }
            I2B..=I2S => {
                let value = self.pop();
                self.narrowed(value, [BasicType::Byte, BasicType::Char, BasicType::Short][usize::from(opcode - I2B)])
            }
            LCMP..=DCMPG => {
                let operands = self.pop_many::<2>();
                self.out.op(Op::Compare(if matches!(opcode, FCMPG | DCMPG) { 1 } else { -1 }), Int, &operands)
            }
            _ => {
                use Binary::*;
                let [left, right] = self.pop_many();
                if matches!(opcode, IDIV | LDIV | IREM | LREM) {
                    let divides = self.out.compare_with(right, Relation::Ne, 0);
                    self.check(divides, Fault::DivisionByZero, &[])?;
                }
                let op = match opcode {
                    IADD..=DREM => [Add, Sub, Mul, Div, Rem][usize::from(opcode - IADD) / 4],
                    _ => [Shl, Shr, Ushr, And, Or, Xor][usize::from(opcode - ISHL) / 2],
                };
                self.out.binary(op, left, right)
            }
        };
        self.push(result);
        Ok(())
    }

    /// What a field or result of this type keeps of `value`.
    pub(super) fn narrowed(&mut self, value: Value, stored: BasicType) -> Value {
        match stored {
            BasicType::Boolean => self.out.binary_with(Binary::And, value, 1),
            BasicType::Byte => self.out.unary(Unary::ToByte, Kind::Int, value),
            BasicType::Char => self.out.unary(Unary::ToChar, Kind::Int, value),
            BasicType::Short => self.out.unary(Unary::ToShort, Kind::Int, value),
            _ => value,
        }
    }
}
