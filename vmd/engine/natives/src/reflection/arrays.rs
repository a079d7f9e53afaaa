//! `java.lang.reflect.Array`.

use super::conversion::{unbox, widen};
use vmd_classfile::BasicType;
use vmd_runtime::objects::boxing;
use vmd_runtime::{ClassRef, Handle, Result, Thread, Value, java};

const MAX_DIMENSIONS: usize = 255;

fn component(thread: &Thread, array: Handle) -> Result<ClassRef> {
    array.class().component.map_or_else(|| thread.throw(java::ILLEGAL_ARGUMENT, "Argument is not an array"), Ok)
}

fn primitive_component(thread: &Thread, array: Handle) -> Result<BasicType> {
    let refuse = || thread.throw(java::ILLEGAL_ARGUMENT, "Argument is not an array of primitive type");
    component(thread, array)?.primitive.map_or_else(refuse, Ok)
}

fn position(thread: &Thread, array: Handle, index: i32) -> Result<usize> {
    let position = usize::try_from(index).ok().filter(|position| *position < array.length());
    position.map_or_else(|| thread.throw_bare(java::ARRAY_INDEX_OUT_OF_BOUNDS), Ok)
}

pub fn length(thread: &Thread, array: Handle) -> Result<i32> {
    component(thread, array).map(|_| array.length() as i32)
}

pub fn get(thread: &Thread, array: Handle, index: i32) -> Result<Option<Handle>> {
    let stored = component(thread, array)?.basic_type();
    boxing::boxed(thread, stored, array.element_value(thread, position(thread, array, index)?))
}

pub fn get_primitive(thread: &Thread, array: Handle, index: i32, wanted: BasicType) -> Result<Value> {
    let stored = primitive_component(thread, array)?;
    widen(thread, array.element_value(thread, position(thread, array, index)?), stored, wanted)
}

pub fn set(thread: &Thread, array: Handle, index: i32, element: Option<Handle>) -> Result<()> {
    let component = component(thread, array)?;
    if component.primitive.is_some() {
        let (given, value) = unbox(thread, element)?;
        return set_primitive(thread, array, index, given, value);
    }
    let position = position(thread, array, index)?;
    if element.is_some_and(|element| !element.is_instance_of(component)) {
        return thread.throw(java::ILLEGAL_ARGUMENT, "array element type mismatch");
    }
    array.set_element(position, element);
    Ok(())
}

pub fn set_primitive(thread: &Thread, array: Handle, index: i32, given: BasicType, value: Value) -> Result<()> {
    let stored = primitive_component(thread, array)?;
    array.set_element_value(position(thread, array, index)?, widen(thread, value, given, stored)?);
    Ok(())
}

/// The class of an array of `element` with one dimension for each length.
#[inline]
fn array_class(thread: &Thread, element: ClassRef, lengths: &[i32]) -> Result<ClassRef> {
    if let Some(negative) = lengths.iter().find(|length| **length < 0) {
        return thread.throw(java::NEGATIVE_ARRAY_SIZE, negative.to_string());
    }
    let dimensions = element.name.iter().take_while(|byte| **byte == b'[').count() + lengths.len();
    if element.primitive == Some(BasicType::Void) || dimensions > MAX_DIMENSIONS {
        return thread.throw_bare(java::ILLEGAL_ARGUMENT);
    }
    lengths.iter().try_fold(element, |class, _| class.array_class(thread))
}

pub fn new(thread: &Thread, element: ClassRef, length: i32) -> Result<Handle> {
    thread.new_array(array_class(thread, element, &[length])?, length)
}

pub fn new_multi(thread: &Thread, element: ClassRef, lengths: Handle) -> Result<Handle> {
    if !(1..=MAX_DIMENSIONS).contains(&lengths.length()) {
        return thread.throw_bare(java::ILLEGAL_ARGUMENT);
    }
    let lengths = lengths.to_vec::<i32>();
    thread.new_multi_array(array_class(thread, element, &lengths)?, &lengths)
}
