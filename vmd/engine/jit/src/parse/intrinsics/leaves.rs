//! Functions that compiled code calls directly. None reaches a safepoint, so their references stay valid.

use crate::ir::class_at;
use std::slice;
use vmd_heap::{ObjRef, ShapeKind, access};
use vmd_runtime::{Class, Thread, jdk};

/// What a checked function gives instead of throwing.
pub(super) const REFUSED: i32 = -1;

pub extern "C" fn identity_hash(object: ObjRef) -> i32 {
    let thread = Thread::current();
    thread.scope(|| thread.handle(object).identity_hash(thread))
}

pub extern "C" fn clone(source: ObjRef) -> Option<ObjRef> {
    let class = Class::of_object(source);
    let is_plain = class.is_array()
        || class.shape.kind() == ShapeKind::Instance && !class.has_finalizer && jdk::CLONEABLE.includes(class);
    let memory = is_plain.then(|| Thread::current().allocate_quickly(source.size()))??;
    // SAFETY: the memory is new, and has the source's size.
    Some(unsafe { access::clone_object(source, memory) })
}

pub extern "C" fn new_array(component: Option<ObjRef>, length: i32) -> Option<ObjRef> {
    let (shape, length) =
        (&Class::of_raw_mirror(component?)?.existing_array_class()?.shape, usize::try_from(length).ok()?);
    let memory = Thread::current().allocate_quickly(shape.array_size(length))?;
    // SAFETY: the memory is new, and has the array's size.
    Some(unsafe { ObjRef::initialize_array(memory, shape, length) })
}

/// The index of the first element that differs, or else the complement of how many were left unchecked.
///
/// # Safety
/// Each base and offset, as `Unsafe` takes them, is the start of `length` elements.
pub unsafe extern "C" fn mismatch(
    one: usize,
    offset: usize,
    other: usize,
    other_offset: usize,
    length: i32,
    shift: u32,
) -> i32 {
    const CHUNK: usize = 32;
    // Memory outside the heap can fault, which only Java code survives.
    if one == 0 || other == 0 {
        return !length;
    }
    // SAFETY: by the contract.
    let bytes = |start: usize| unsafe { slice::from_raw_parts(start as *const u8, (length.max(0) as usize) << shift) };
    let (one, other) = (bytes(one + offset), bytes(other + other_offset));
    let equal = CHUNK
        * one.as_chunks::<CHUNK>().0.iter().zip(other.as_chunks().0).take_while(|(one, other)| one == other).count();
    let differing = one[equal..].iter().zip(&other[equal..]).position(|(one, other)| one != other);
    differing.map_or(!0, |at| ((equal + at) >> shift) as i32)
}

pub extern "C" fn is_interface(class: u32) -> i32 {
    class_at(class.into()).is_interface().into()
}

pub extern "C" fn is_primitive(class: u32) -> i32 {
    class_at(class.into()).primitive.is_some().into()
}

pub extern "C" fn nano_time() -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

pub extern "C" fn array_copy(source: Option<ObjRef>, from: i32, target: Option<ObjRef>, to: i32, length: i32) -> i32 {
    let (Some(source), Some(target), true) = (source, target, from | to | length >= 0) else { return REFUSED };
    let (from, to, length, shape) = (from as usize, to as usize, length as usize, source.shape());
    let is_same_class = source.class_word() == target.class_word();
    if !shape.is_array()
        || !is_same_class && (shape.kind() != ShapeKind::ObjectArray || target.shape().kind() != ShapeKind::ObjectArray)
    {
        return REFUSED;
    } else if from + length > source.array_length() || to + length > target.array_length() {
        return REFUSED;
    }
    // SAFETY: both are arrays of one kind, and the ranges lie in them.
    unsafe {
        if shape.kind() == ShapeKind::PrimitiveArray {
            let shift = shape.element_shift();
            let (from, to) = (source.array_data() + (from << shift), target.array_data() + (to << shift));
            std::ptr::copy(from.as_ptr::<u8>(), to.as_ptr(), length << shift);
            return 0;
        }
        let class = Class::of_object(target);
        if !is_same_class && !Class::of_object(source).is_subtype_of(class) {
            // Each element is read once, since another thread may be storing others meanwhile.
            for index in 0..length {
                let element = access::load_element(source, from + index);
                if element
                    .zip(class.component)
                    .is_some_and(|(element, wanted)| !Class::of_object(element).is_subtype_of(wanted))
                {
                    // The arrays differ, so the interpreter may repeat the part that is done.
                    return REFUSED;
                }
                access::store_element(target, to + index, element);
            }
            return 0;
        }
        access::copy_array(source, from, target, to, length);
    }
    0
}

/// All the data of a primitive array, as `T`s.
pub(super) fn data<'a, T>(array: ObjRef) -> &'a mut [T] {
    let bytes = array.array_length() << array.shape().element_shift();
    // SAFETY: the data is aligned to eight bytes, and stays in place during a leaf call. Only integers are read from it.
    unsafe { slice::from_raw_parts_mut(array.array_data().as_ptr(), bytes / size_of::<T>()) }
}

pub(super) fn part<'a, T>(array: Option<ObjRef>, start: i32, length: i32) -> Option<&'a mut [T]> {
    data(array?).get_mut(usize::try_from(start).ok()?..)?.get_mut(..usize::try_from(length).ok()?)
}

pub extern "C" fn inflate(source: Option<ObjRef>, from: i32, target: Option<ObjRef>, to: i32, length: i32) -> i32 {
    let Some((bytes, chars)) = part::<u8>(source, from, length).zip(part::<u16>(target, to, length)) else {
        return REFUSED;
    };
    chars.iter_mut().zip(bytes).for_each(|(char, byte)| *char = (*byte).into());
    0
}

/// Gives the length, or 0 if some character does not fit in a byte.
pub extern "C" fn compress(source: Option<ObjRef>, from: i32, target: Option<ObjRef>, to: i32, length: i32) -> i32 {
    let Some((chars, bytes)) = part::<u16>(source, from, length).zip(part::<u8>(target, to, length)) else {
        return REFUSED;
    };
    let mut all_bits = 0;
    for (byte, &mut char) in bytes.iter_mut().zip(chars) {
        *byte = char as u8;
        all_bits |= char;
    }
    if all_bits > u8::MAX.into() { 0 } else { length }
}

pub extern "C" fn get_chars(source: Option<ObjRef>, start: i32, end: i32, target: Option<ObjRef>, to: i32) -> i32 {
    let length = end.wrapping_sub(start);
    let Some((source, target)) = part::<u16>(source, start, length).zip(part(target, to, length)) else {
        return REFUSED;
    };
    target.copy_from_slice(source);
    0
}

pub extern "C" fn bytes_equal(one: ObjRef, other: ObjRef) -> i32 {
    (data::<u8>(one) == data::<u8>(other)).into()
}

pub extern "C" fn compare_latin1(one: ObjRef, other: ObjRef) -> i32 {
    let (one, other) = (&*data::<u8>(one), &*data::<u8>(other));
    let differing = one.iter().zip(other).find(|(one, other)| one != other);
    differing.map_or(one.len() as i32 - other.len() as i32, |(&one, &other)| i32::from(one) - i32::from(other))
}

pub extern "C" fn index_of_byte(text: Option<ObjRef>, wanted: i32, from: i32, end: i32) -> i32 {
    let found = u8::try_from(wanted)
        .ok()
        .zip(part::<u8>(text, from, end - from))
        .and_then(|(byte, text)| memchr::memchr(byte, text));
    found.map_or(-1, |index| from + index as i32)
}

pub extern "C" fn index_of_bytes(
    text: Option<ObjRef>,
    length: i32,
    wanted: Option<ObjRef>,
    wanted_length: i32,
    from: i32,
) -> i32 {
    let Some((text, wanted)) = part::<u8>(text, from, length - from).zip(part::<u8>(wanted, 0, wanted_length)) else {
        return -1;
    };
    let mut starts = memchr::memchr_iter(wanted.first().copied().unwrap_or(0), text);
    starts.find(|&start| text[start..].starts_with(wanted)).map_or(-1, |index| from + index as i32)
}

pub extern "C" fn has_negatives(bytes: Option<ObjRef>, from: i32, length: i32) -> i32 {
    part::<u8>(bytes, from, length).is_some_and(|bytes| !bytes.is_ascii()).into()
}
