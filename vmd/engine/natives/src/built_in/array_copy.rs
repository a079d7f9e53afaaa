//! `System.arraycopy`.

use vmd_heap::{ObjRef, access};
use vmd_runtime::objects::size_of_type;
use vmd_runtime::{Class, ClassRef, Handle, Result, Thread, java};

#[inline]
pub fn copy(thread: &Thread, source: Handle, from: i32, target: Handle, to: i32, length: i32) -> Result<()> {
    let (Some(given), Some(wanted)) = (source.class().component, target.class().component) else {
        return throw_mismatch(thread, source.class(), target.class());
    };
    if given.primitive != wanted.primitive {
        return throw_mismatch(thread, source.class(), target.class());
    }
    let fits = |start: i32, array: Handle| start as usize + length as usize <= array.length();
    if from | to | length < 0 || !fits(from, source) || !fits(to, target) {
        return throw_out_of_bounds(thread, source, from, target, to, length);
    }
    let (from, to, length) = (from as usize, to as usize, length as usize);
    // SAFETY: both ranges lie in arrays of one kind, and no safepoint comes before the copy ends.
    let copied_all = unsafe {
        let (source, target) = (source.raw(), target.raw());
        match given.primitive.map(size_of_type) {
            Some(size) => {
                let (from, to) = (source.array_data() + from * size, target.array_data() + to * size);
                std::ptr::copy(from.as_ptr::<u8>(), to.as_ptr(), length * size);
                true
            }
            None if given == wanted || given.is_subtype_of(wanted) => {
                access::copy_array(source, from, target, to, length);
                true
            }
            None => copy_while_instances_of(wanted, source, from, target, to, length),
        }
    };
    if copied_all { Ok(()) } else { throw_misfit(thread, given, wanted) }
}

/// False if it stopped at an element of another class.
///
/// # Safety
/// The ranges lie in two different object arrays.
unsafe fn copy_while_instances_of(
    class: ClassRef,
    source: ObjRef,
    from: usize,
    target: ObjRef,
    to: usize,
    length: usize,
) -> bool {
    // SAFETY: by the contract.
    (0..length).all(|index| unsafe {
        let element = access::load_element(source, from + index);
        let fits = element.is_none_or(|element| Class::of_object(element).is_subtype_of(class));
        if fits {
            access::store_element(target, to + index, element);
        }
        fits
    })
}

fn kind_of_array(class: ClassRef) -> &'static str {
    class.component.and_then(|component| component.primitive).map_or("object array", |primitive| primitive.name())
}

#[cold]
fn throw_mismatch(thread: &Thread, source: ClassRef, target: ClassRef) -> Result<()> {
    let fault = if !source.is_array() {
        format!("source type {source:?} is not an array")
    } else if !target.is_array() {
        format!("destination type {target:?} is not an array")
    } else {
        format!("type mismatch: can not copy {}[] into {}[]", kind_of_array(source), kind_of_array(target))
    };
    thread.throw(java::ARRAY_STORE, format!("arraycopy: {fault}"))
}

#[cold]
fn throw_misfit(thread: &Thread, given: ClassRef, wanted: ClassRef) -> Result<()> {
    let fault = match wanted.is_subtype_of(given) {
        true => format!(
            "element type mismatch: can not cast one of the elements of {given:?}[] \
             to the type of the destination array, {wanted:?}"
        ),
        false => format!("type mismatch: can not copy {given:?}[] into {wanted:?}[]"),
    };
    thread.throw(java::ARRAY_STORE, format!("arraycopy: {fault}"))
}

#[cold]
fn throw_out_of_bounds(thread: &Thread, source: Handle, from: i32, target: Handle, to: i32, length: i32) -> Result<()> {
    let outside = |what: &str, index: i64, array: Handle| {
        format!("{what} index {index} out of bounds for {}[{}]", kind_of_array(array.class()), array.length())
    };
    let (from, to, length) = (i64::from(from), i64::from(to), i64::from(length));
    let fault = if from < 0 {
        outside("source", from, source)
    } else if to < 0 {
        outside("destination", to, target)
    } else if length < 0 {
        format!("length {length} is negative")
    } else if (from + length) as usize > source.length() {
        outside("last source", from + length, source)
    } else {
        outside("last destination", to + length, target)
    };
    thread.throw(java::ARRAY_INDEX_OUT_OF_BOUNDS, format!("arraycopy: {fault}"))
}
