//! Reading and writing objects through handles.
//!
//! None of these accessors reaches a safepoint. The caller vouches that a field belongs to the object's class and is
//! read as its own type; array indexes are checked.

mod allocate;
pub mod boxing;

pub use allocate::MAX_ARRAY_LENGTH;

use crate::jdk::KnownField;
use crate::{Class, ClassRef, Field, Handle, Thread, Value};
use vmd_classfile::BasicType;
use vmd_heap::layout::ARRAY_DATA_OFFSET;
use vmd_heap::{ObjRef, access};

/// Names a field. A static one is accessed on its class's mirror.
pub trait Place: Copy {
    fn offset(self) -> usize;
}

impl Place for &KnownField {
    #[inline(always)]
    fn offset(self) -> usize {
        KnownField::offset(self)
    }
}

impl Place for &Field {
    #[inline(always)]
    fn offset(self) -> usize {
        self.offset as usize
    }
}

/// A Rust type with the representation of a Java primitive.
pub trait Primitive: Copy + 'static {
    const TYPE: BasicType;
}

macro_rules! primitives {
    ($($rust:ty => $java:ident),*) => {$(
        impl Primitive for $rust {
            const TYPE: BasicType = BasicType::$java;
        }
    )*};
}
primitives!(bool => Boolean, i8 => Byte, u8 => Byte, u16 => Char, i16 => Short);
primitives!(i32 => Int, i64 => Long, f32 => Float, f64 => Double);

/// The bytes that a field or element of this type takes.
pub fn size_of_type(basic_type: BasicType) -> usize {
    match basic_type {
        BasicType::Void => 0,
        BasicType::Boolean | BasicType::Byte => 1,
        BasicType::Char | BasicType::Short => 2,
        BasicType::Int | BasicType::Float => 4,
        BasicType::Long | BasicType::Double => 8,
        BasicType::Reference => access::reference_size(),
    }
}

/// Reads a field or element as the interpreter would hold it.
///
/// # Safety
/// `object` has a value of this type at `offset`.
pub unsafe fn load_slot(object: ObjRef, offset: usize, basic_type: BasicType) -> u64 {
    let address = object.field(offset);
    // SAFETY: by the contract.
    unsafe {
        match basic_type {
            BasicType::Void => 0,
            BasicType::Boolean => address.read::<u8>().into(),
            BasicType::Byte => address.read::<i8>() as u64,
            BasicType::Char => address.read::<u16>().into(),
            BasicType::Short => address.read::<i16>() as u64,
            BasicType::Int | BasicType::Float => address.read::<u32>().into(),
            BasicType::Long | BasicType::Double => address.read(),
            BasicType::Reference => ObjRef::to_bits(access::load(object, offset)) as u64,
        }
    }
}

/// # Safety
/// As for [`load_slot`], and `slot` holds a value of this type.
pub unsafe fn store_slot(object: ObjRef, offset: usize, basic_type: BasicType, slot: u64) {
    let address = object.field(offset);
    // SAFETY: by the contract.
    unsafe {
        match basic_type {
            BasicType::Void => {}
            BasicType::Boolean => address.write(slot as u8 & 1),
            BasicType::Byte => address.write(slot as u8),
            BasicType::Char | BasicType::Short => address.write(slot as u16),
            BasicType::Int | BasicType::Float => address.write(slot as u32),
            BasicType::Long | BasicType::Double => address.write(slot),
            BasicType::Reference => access::store(object, offset, ObjRef::from_bits(slot as usize)),
        }
    }
}

impl Handle {
    /// Private, since every use here ends before the next safepoint.
    #[inline(always)]
    fn now(self) -> ObjRef {
        // SAFETY: see above.
        unsafe { self.raw() }
    }

    #[inline]
    pub fn class(self) -> ClassRef {
        Class::of_object(self.now())
    }

    #[inline]
    pub fn is_instance_of(self, class: &Class) -> bool {
        self.class().is_subtype_of(class)
    }

    /// The bytes that the object takes.
    pub fn size(self) -> usize {
        self.now().size()
    }

    pub fn identity_hash(self, thread: &Thread) -> i32 {
        self.now().identity_hash(|| {
            let mut state = thread.hash_state.get();
            state ^= state << 13;
            state ^= state >> 7;
            state ^= state << 17;
            thread.hash_state.set(state);
            (state >> 32) as u32
        }) as i32
    }

    #[inline]
    pub fn get<T: Primitive>(self, field: impl Place) -> T {
        // SAFETY: the field is the object's.
        unsafe { self.now().field(field.offset()).as_ptr::<T>().read_volatile() }
    }

    #[inline]
    pub fn set<T: Primitive>(self, field: impl Place, value: T) {
        // SAFETY: the field is the object's.
        unsafe { self.now().field(field.offset()).as_ptr::<T>().write_volatile(value) }
    }

    #[inline]
    pub fn object(self, thread: &Thread, field: impl Place) -> Option<Handle> {
        // SAFETY: the field is the object's.
        unsafe { access::load(self.now(), field.offset()) }.map(|object| thread.handle(object))
    }

    #[inline]
    pub fn set_object(self, field: impl Place, value: Option<Handle>) {
        // SAFETY: the field is the object's.
        unsafe { access::store(self.now(), field.offset(), value.map(Handle::now)) }
    }

    /// Compare and set.
    pub fn replace_object(self, field: impl Place, expected: Option<Handle>, value: Option<Handle>) -> bool {
        let expected = expected.map(Handle::now);
        // SAFETY: the field is the object's.
        unsafe { access::compare_exchange(self.now(), field.offset(), expected, value.map(Handle::now)) == expected }
    }

    pub fn value(self, thread: &Thread, field: &Field) -> Value {
        if field.is_referent() {
            // SAFETY: the field is the object's.
            return unsafe { access::load_referent(self.now(), field.offset()) }.map(|it| thread.handle(it)).into();
        }
        // SAFETY: the field is the object's.
        unsafe { Value::from_slot(thread, field.basic_type, load_slot(self.now(), field.offset(), field.basic_type)) }
    }

    pub fn set_value(self, field: &Field, value: Value) {
        // SAFETY: the field is the object's, and the value of its type.
        unsafe { store_slot(self.now(), field.offset(), field.basic_type, value.to_slot()) }
    }

    /// Of an array.
    #[inline]
    pub fn length(self) -> usize {
        self.now().array_length()
    }

    fn element_place(self, index: usize) -> (usize, BasicType) {
        let basic_type = self.class().component.expect("an array").basic_type();
        assert!(index < self.length(), "index {index} in an array of {}", self.length());
        (ARRAY_DATA_OFFSET + index * size_of_type(basic_type), basic_type)
    }

    pub fn element_value(self, thread: &Thread, index: usize) -> Value {
        let (offset, basic_type) = self.element_place(index);
        // SAFETY: the place was checked.
        unsafe { Value::from_slot(thread, basic_type, load_slot(self.now(), offset, basic_type)) }
    }

    /// The value must be of the array's element type.
    pub fn set_element_value(self, index: usize, value: Value) {
        let (offset, basic_type) = self.element_place(index);
        // SAFETY: the place was checked.
        unsafe { store_slot(self.now(), offset, basic_type, value.to_slot()) }
    }

    /// Of an object array.
    pub fn element(self, thread: &Thread, index: usize) -> Option<Handle> {
        self.element_value(thread, index).object()
    }

    /// Of an object array, with no check of the value's class.
    pub fn set_element(self, index: usize, value: Option<Handle>) {
        self.set_element_value(index, value.into());
    }

    /// Lends the elements of a primitive array to `work`, which must not reach a safepoint.
    #[inline]
    pub fn with_elements<T: Primitive, R>(self, work: impl FnOnce(&mut [T]) -> R) -> R {
        let element = self.class().component.and_then(|component| component.primitive);
        assert_eq!(element.map(size_of_type), Some(size_of::<T>()), "the elements of {:?}", self.class());
        // SAFETY: the array has this many elements of this size, and stays in place.
        work(unsafe { std::slice::from_raw_parts_mut(self.now().array_data().as_ptr(), self.length()) })
    }

    pub fn to_vec<T: Primitive>(self) -> Vec<T> {
        self.with_elements(|elements| elements.to_vec())
    }
}
