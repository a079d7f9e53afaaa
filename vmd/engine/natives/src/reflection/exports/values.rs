//! Reflective calls and array access. A `jvalue` travels as the 64 bits of its union.

use crate::reflection::{arrays, conversion, invocation};
use vmd_classfile::BasicType;
use vmd_runtime::foreign::JObject;
use vmd_runtime::{Handle, Result, Thread, Value, entry};

/// `libjava` names types as the `newarray` instruction does.
fn primitive_type(thread: &Thread, code: u8) -> Result<BasicType> {
    BasicType::from_array_code(code).map_or_else(|| conversion::throw_mismatch(thread), Ok)
}

fn from_union(basic_type: BasicType, bits: i64) -> Value {
    match basic_type {
        BasicType::Boolean => (bits as u8 != 0).into(),
        BasicType::Byte => (bits as i8).into(),
        BasicType::Char => (bits as u16).into(),
        BasicType::Short => (bits as i16).into(),
        BasicType::Long => bits.into(),
        BasicType::Float => f32::from_bits(bits as u32).into(),
        BasicType::Double => f64::from_bits(bits as u64).into(),
        _ => (bits as i32).into(),
    }
}

entry! { exported:
    fn JVM_InvokeMethod(thread, method: JObject, receiver: JObject, arguments: JObject) -> Option<Handle> {
        invocation::invoke(thread, method.non_null(thread)?, receiver.get(), arguments.get())
    }

    fn JVM_NewInstanceFromConstructor(thread, constructor: JObject, arguments: JObject) -> Handle {
        invocation::construct(thread, constructor.non_null(thread)?, arguments.get())
    }

    fn JVM_GetArrayLength(thread, array: JObject) -> i32 {
        arrays::length(thread, array.non_null(thread)?)
    }

    fn JVM_GetArrayElement(thread, array: JObject, index: i32) -> Option<Handle> {
        arrays::get(thread, array.non_null(thread)?, index)
    }

    fn JVM_SetArrayElement(thread, array: JObject, index: i32, element: JObject) {
        arrays::set(thread, array.non_null(thread)?, index, element.get())
    }

    fn JVM_GetPrimitiveArrayElement(thread, array: JObject, index: i32, code: i32) -> i64 {
        let value = arrays::get_primitive(thread, array.non_null(thread)?, index, primitive_type(thread, code as u8)?)?;
        // SAFETY: the value is no object.
        Ok(unsafe { value.to_slot() } as i64)
    }

    fn JVM_SetPrimitiveArrayElement(thread, array: JObject, index: i32, bits: i64, code: u8) {
        let given = primitive_type(thread, code)?;
        arrays::set_primitive(thread, array.non_null(thread)?, index, given, from_union(given, bits))
    }

    fn JVM_NewArray(thread, element: JObject, length: i32) -> Handle {
        arrays::new(thread, element.class(thread)?, length)
    }

    fn JVM_NewMultiArray(thread, element: JObject, lengths: JObject) -> Handle {
        arrays::new_multi(thread, element.class(thread)?, lengths.non_null(thread)?)
    }
}
