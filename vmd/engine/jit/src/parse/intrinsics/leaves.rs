//! Functions that compiled code calls directly. None reaches a safepoint, so their references stay valid.

use crate::ir::class_at;
use std::slice;
use vmd_heap::{ObjRef, ShapeKind, access};
use vmd_runtime::{Class, Thread, jdk};

/// What a checked function gives instead of throwing.
pub(super) const REFUSED: i32 = -1;
/// How many characters are tested at once.
const BLOCK: usize = 16;

pub extern "C" fn identity_hash(object: ObjRef) -> i32 {
    let thread = Thread::current();
    thread.scope(|| thread.handle(object).identity_hash(thread))
}

pub extern "C" fn refers_to(reference: ObjRef, object: Option<ObjRef>) -> i32 {
    // SAFETY: every reference has this field.
    (unsafe { access::peek(reference, jdk::reference::REFERENT.offset()) } == object).into()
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

pub extern "C" fn array_length(array: Option<ObjRef>) -> i32 {
    array.filter(|array| array.shape().is_array()).map_or(REFUSED, |array| array.array_length() as i32)
}

pub extern "C" fn new_matrix(class: u32, rows: i32, columns: i32) -> Option<ObjRef> {
    let (class, rows, columns) = (class_at(class.into()), usize::try_from(rows).ok()?, usize::try_from(columns).ok()?);
    let row_shape = &class.component?.shape;
    let (first_row, row_bytes) = (class.shape.array_size(rows), row_shape.array_size(columns));
    let bytes = rows.checked_mul(row_bytes).filter(|&bytes| bytes <= i32::MAX as usize)? + first_row;
    let memory = Thread::current().allocate_quickly(bytes)?;
    // SAFETY: the memory is new, and has the size of all the arrays.
    unsafe {
        let matrix = ObjRef::initialize_array(memory, &class.shape, rows);
        for index in 0..rows {
            let row = ObjRef::initialize_array(memory + (first_row + index * row_bytes), row_shape, columns);
            access::store_element(matrix, index, Some(row));
        }
        Some(matrix)
    }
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
    // Memory outside the heap can fault, which only Java code survives.
    if one == 0 || other == 0 {
        return !length;
    }
    // SAFETY: by the contract.
    let bytes = |start: usize| unsafe { slice::from_raw_parts(start as *const u8, (length.max(0) as usize) << shift) };
    first_difference(bytes(one + offset), bytes(other + other_offset)).map_or(!0, |at| (at >> shift) as i32)
}

#[inline]
fn first_difference(one: &[u8], other: &[u8]) -> Option<usize> {
    fn skip_equal<const N: usize>(one: &[u8], other: &[u8]) -> usize {
        N * one.as_chunks::<N>().0.iter().zip(other.as_chunks().0).take_while(|(one, other)| one == other).count()
    }
    let start = skip_equal::<32>(one, other);
    let mut words = one[start..].as_chunks().0.iter().zip(other[start..].as_chunks().0);
    let mut at = start;
    let in_words = words.find_map(|(&one, &other)| {
        let bits = u64::from_le_bytes(one) ^ u64::from_le_bytes(other);
        at += bits.trailing_zeros() as usize / 8;
        (bits != 0).then_some(at)
    });
    in_words.or_else(|| one[at..].iter().zip(&other[at..]).position(|(one, other)| one != other).map(|rest| at + rest))
}

pub extern "C" fn superclass(class: u32) -> Option<ObjRef> {
    let class = class_at(class.into());
    // SAFETY: compiled code takes the reference over before its next safepoint.
    class.super_class.filter(|_| !class.is_interface()).map(|parent| unsafe { parent.mirror().raw() })
}

pub extern "C" fn known_modifiers(class: u32) -> i32 {
    class_at(class.into()).modifiers.get().copied().unwrap_or(REFUSED)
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
    let hold_objects = || shape.kind() == ShapeKind::ObjectArray && target.shape().kind() == ShapeKind::ObjectArray;
    let are_alike = shape.is_array() && (is_same_class || hold_objects());
    if !are_alike || from + length > source.array_length() || to + length > target.array_length() {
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

/// # Safety
/// Both are arrays of `T`, or null.
pub unsafe extern "C" fn copy_elements<T>(
    source: Option<ObjRef>,
    from: i32,
    target: Option<ObjRef>,
    to: i32,
    length: i32,
) -> i32 {
    let (Some(source), Some(target), true) = (source, target, from | to | length >= 0) else { return REFUSED };
    let (from, to, length) = (from as usize, to as usize, length as usize);
    if from + length > source.array_length() || to + length > target.array_length() {
        return REFUSED;
    }
    // SAFETY: the ranges lie in the arrays.
    unsafe {
        std::ptr::copy(source.array_data().as_ptr::<T>().add(from), target.array_data().as_ptr::<T>().add(to), length)
    };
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
    let (one, other) = (padded(one), padded(other));
    // What lies between an array's end and the next object can be read, but does not count.
    match first_difference(one.0, other.0).filter(|&at| at < one.1.min(other.1)) {
        Some(at) => i32::from(one.0[at]) - i32::from(other.0[at]),
        None => one.1 as i32 - other.1 as i32,
    }
}

/// A `byte[]` up to its aligned end, and its length.
fn padded<'a>(array: ObjRef) -> (&'a [u8], usize) {
    let length = array.array_length();
    // SAFETY: an object's size is a multiple of eight.
    (unsafe { slice::from_raw_parts(array.array_data().as_ptr(), length.next_multiple_of(8)) }, length)
}

pub extern "C" fn index_of_char(text: Option<ObjRef>, wanted: i32, from: i32, end: i32) -> i32 {
    let text = &*part::<u16>(text, from, end - from).unwrap_or_default();
    let start = BLOCK
        * text.as_chunks::<BLOCK>().0.iter().take_while(|block| !any(block, |char| char == wanted as u16)).count();
    text[start..].iter().position(|&char| i32::from(char) == wanted).map_or(-1, |at| from + (start + at) as i32)
}

/// Tests every element, so that it becomes vector instructions.
fn any(block: &[u16; BLOCK], test: impl Fn(u16) -> bool) -> bool {
    block.iter().fold(false, |found, &char| found | test(char))
}

/// Copies characters up to the first that is not ASCII, and gives their number.
pub extern "C" fn encode_ascii(source: Option<ObjRef>, from: i32, target: Option<ObjRef>, to: i32, length: i32) -> i32 {
    let Some((chars, bytes)) = part::<u16>(source, from, length).zip(part::<u8>(target, to, length)) else {
        return REFUSED;
    };
    let start =
        BLOCK * chars.as_chunks::<BLOCK>().0.iter().take_while(|block| !any(block, |char| char >= 0x80)).count();
    let count = start + chars[start..].iter().take_while(|&&char| char < 0x80).count();
    bytes.iter_mut().zip(&chars[..count]).for_each(|(byte, &char)| *byte = char as u8);
    count as i32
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
