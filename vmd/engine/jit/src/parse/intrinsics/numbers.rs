//! Intrinsics of `Math` and the box classes.

use super::Parser;
use crate::ir::*;
use vmd_runtime::MethodRef;

impl Parser<'_> {
    pub(super) fn number_intrinsic(&mut self, class: &[u8], method: MethodRef, args: &[Value]) -> Option<Value> {
        let (kind, is_math) = (Kind::of(method.return_type), class.ends_with(b"Math"));
        if !method.is_static() {
            return None;
        }
        Some(match *args {
            [value] => {
                let op = match method.name {
                    b"sqrt" => Unary::Sqrt,
                    b"abs" => Unary::Abs,
                    b"floor" => Unary::Floor,
                    b"ceil" => Unary::Ceil,
                    b"rint" => Unary::Rint,
                    b"bitCount" => Unary::BitCount,
                    b"numberOfLeadingZeros" => Unary::LeadingZeros,
                    b"numberOfTrailingZeros" => Unary::TrailingZeros,
                    b"reverseBytes" => Unary::ReverseBytes,
                    b"floatToRawIntBits" | b"intBitsToFloat" | b"doubleToRawLongBits" | b"longBitsToDouble" => {
                        Unary::Reinterpret
                    }
                    _ => return None,
                };
                self.out.unary(op, kind, value)
            }
            [left, right] => match method.name {
                b"min" if is_math => self.out.binary(Binary::Min, left, right),
                b"max" if is_math => self.out.binary(Binary::Max, left, right),
                b"multiplyHigh" => self.out.binary(Binary::MulHigh, left, right),
                b"rotateLeft" => self.out.binary(Binary::RotateLeft, left, right),
                b"rotateRight" => {
                    let count = self.out.unary(Unary::Negate, Kind::Int, right);
                    self.out.binary(Binary::RotateLeft, left, count)
                }
                _ => return None,
            },
            [_, _, _] if method.name == b"fma" && crate::arch::has_fused_multiply_add() => {
                self.out.op(Op::FusedMultiplyAdd, kind, args)
            }
            _ => return None,
        })
    }
}
