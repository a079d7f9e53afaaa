//! The conversions that reflection applies to arguments and array elements (JLS 5.1.2 and 5.1.8).

use vmd_classfile::BasicType::{self, Byte, Char, Double, Float, Int, Long, Short};
use vmd_runtime::objects::boxing;
use vmd_runtime::{Handle, Result, Thread, Value, java};

fn widened(value: Value, from: BasicType, to: BasicType) -> Option<Value> {
    Some(match (value, from, to) {
        _ if from == to => value,
        (_, Byte, Short) | (_, Byte | Char | Short, Int) => value,
        (Value::Int(value), Byte | Char | Short | Int, Long) => Value::Long(value.into()),
        (Value::Int(value), Byte | Char | Short | Int, Float) => Value::Float(value as f32),
        (Value::Int(value), Byte | Char | Short | Int, Double) => Value::Double(value.into()),
        (Value::Long(value), _, Float) => Value::Float(value as f32),
        (Value::Long(value), _, Double) => Value::Double(value as f64),
        (Value::Float(value), _, Double) => Value::Double(value.into()),
        _ => return None,
    })
}

pub fn throw_mismatch<T>(thread: &Thread) -> Result<T> {
    thread.throw(java::ILLEGAL_ARGUMENT, "argument type mismatch")
}

pub fn widen(thread: &Thread, value: Value, from: BasicType, to: BasicType) -> Result<Value> {
    widened(value, from, to).map_or_else(|| throw_mismatch(thread), Ok)
}

/// What a box holds. Any other object comes back as a reference, which widens to no primitive.
pub fn unbox(thread: &Thread, object: Option<Handle>) -> Result<(BasicType, Value)> {
    let Some(object) = object else { return thread.throw_bare(java::ILLEGAL_ARGUMENT) };
    Ok(boxing::unboxed(thread, object).unwrap_or((BasicType::Reference, object.into())))
}
