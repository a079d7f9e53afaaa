//! Making objects. Each function here may collect, and throws `OutOfMemoryError` when that is not enough.

use super::Primitive;
use crate::exceptions::Shortage;
use crate::{Class, ClassRef, Handle, Result, Thread, gc, java, jdk};
use vmd_heap::{Address, ObjRef, access};

/// As in HotSpot.
pub const MAX_ARRAY_LENGTH: usize = i32::MAX as usize - 2;

impl Thread {
    /// Bumps the thread's buffer. The caller writes a header before its next safepoint.
    #[inline(always)]
    pub fn allocate_quickly(&self, bytes: usize) -> Option<Address> {
        // SAFETY: only this thread uses its buffer while it is running.
        unsafe { (*self.tlab.get()).allocate(bytes) }
    }

    /// `format` turns the zeroed memory into an object.
    #[inline]
    pub(crate) fn allocate(&self, bytes: usize, format: impl Fn(Address) -> ObjRef) -> Result<Handle> {
        match self.allocate_quickly(bytes) {
            Some(memory) => Ok(self.handle(format(memory))),
            None => gc::allocate_slowly(self, bytes, &format),
        }
    }

    /// An instance with zeroed fields. The class must be concrete, and initialised or being initialised.
    pub fn new_instance(&self, class: ClassRef) -> Result<Handle> {
        // SAFETY: the memory has the instance's size.
        self.allocate(class.instance_size(), |memory| unsafe { ObjRef::initialize(memory, &class.shape) })
    }

    /// For a clone, and for an object whose construction has reached `Object`'s constructor (JLS 12.6.1).
    pub(crate) fn register_if_finalizable(&self, object: Handle) -> Result<Handle> {
        if object.class().has_finalizer {
            jdk::reference::REGISTER_FINALIZER.call(self, &[object.into()])?;
        }
        Ok(object)
    }

    /// `class` is the array's class, not its elements'.
    pub fn new_array(&self, class: ClassRef, length: i32) -> Result<Handle> {
        match usize::try_from(length) {
            Err(_) => self.throw(java::NEGATIVE_ARRAY_SIZE, length.to_string()),
            Ok(length) if length > MAX_ARRAY_LENGTH => self.throw_out_of_memory(Shortage::ArraySize),
            Ok(length) => self.allocate(class.shape.array_size(length), |memory| {
                // SAFETY: the memory has the array's size.
                unsafe { ObjRef::initialize_array(memory, &class.shape, length) }
            }),
        }
    }

    /// `multianewarray`: `class` has at least as many dimensions as there are lengths.
    pub fn new_multi_array(&self, class: ClassRef, lengths: &[i32]) -> Result<Handle> {
        if let Some(negative) = lengths.iter().find(|length| **length < 0) {
            return self.throw(java::NEGATIVE_ARRAY_SIZE, negative.to_string());
        }
        let array = self.new_array(class, lengths[0])?;
        if let (Some(component), [_, ..]) = (class.component, &lengths[1..]) {
            for index in 0..array.length() {
                self.scope(|| {
                    self.new_multi_array(component, &lengths[1..]).map(|row| array.set_element(index, Some(row)))
                })?;
            }
        }
        Ok(array)
    }

    fn new_array_sized(&self, element: ClassRef, length: usize) -> Result<Handle> {
        self.new_array(element.array_class(self)?, length.try_into().unwrap_or(i32::MAX))
    }

    pub fn new_primitive_array<T: Primitive>(&self, elements: &[T]) -> Result<Handle> {
        let array = self.new_array_sized(Class::primitive(T::TYPE), elements.len())?;
        array.with_elements(|target| target.copy_from_slice(elements));
        Ok(array)
    }

    /// An array of `element` with one entry for each item. The handles that `make` creates are released as it goes.
    pub fn new_array_from<T>(
        &self,
        element: ClassRef,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        mut make: impl FnMut(T) -> Result<Option<Handle>>,
    ) -> Result<Handle> {
        let items = items.into_iter();
        let array = self.new_array_sized(element, items.len())?;
        for (index, item) in items.enumerate() {
            self.scope(|| make(item).map(|value| array.set_element(index, value)))?;
        }
        Ok(array)
    }

    /// An `Object[]`.
    pub fn new_object_array(&self, elements: &[Option<Handle>]) -> Result<Handle> {
        self.new_array_from(jdk::OBJECT.get(), elements, |element| Ok(*element))
    }

    /// A shallow copy, with no check for `Cloneable`.
    pub fn clone_object(&self, source: Handle) -> Result<Handle> {
        // SAFETY: the memory has the source's size, and the source is read after any collection.
        let copy = self.allocate(source.size(), |memory| unsafe { access::clone_object(source.raw(), memory) })?;
        self.register_if_finalizable(copy)
    }
}
