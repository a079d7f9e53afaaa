//! `Integer` and the other boxes.

use crate::jdk::KnownClass;
use crate::{ClassRef, FieldRef, Handle, Result, Thread, Value};
use vmd_classfile::BasicType;

static BOXES: [(BasicType, KnownClass); 8] = [
    (BasicType::Int, KnownClass::new("java/lang/Integer")),
    (BasicType::Long, KnownClass::new("java/lang/Long")),
    (BasicType::Boolean, KnownClass::new("java/lang/Boolean")),
    (BasicType::Double, KnownClass::new("java/lang/Double")),
    (BasicType::Char, KnownClass::new("java/lang/Character")),
    (BasicType::Float, KnownClass::new("java/lang/Float")),
    (BasicType::Byte, KnownClass::new("java/lang/Byte")),
    (BasicType::Short, KnownClass::new("java/lang/Short")),
];

fn value_field(class: ClassRef) -> FieldRef {
    class.fields.iter().find(|field| !field.is_static()).expect("a box has one instance field")
}

/// A new box for a value of this type. An object is returned as it is, and void as null.
pub fn boxed(thread: &Thread, basic_type: BasicType, value: Value) -> Result<Option<Handle>> {
    let Some((_, class)) = BOXES.iter().find(|(boxed, _)| *boxed == basic_type) else {
        return Ok(if let Value::Object(object) = value { object } else { None });
    };
    let class = class.initialized(thread)?;
    let object = thread.new_instance(class)?;
    object.set_value(value_field(class), value);
    Ok(Some(object))
}

/// What a box holds; `None` for any other object.
pub fn unboxed(thread: &Thread, object: Handle) -> Option<(BasicType, Value)> {
    let (basic_type, _) = BOXES.iter().find(|(_, class)| class.if_loaded() == Some(object.class()))?;
    Some((*basic_type, object.value(thread, value_field(object.class()))))
}
