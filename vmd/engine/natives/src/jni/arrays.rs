//! Arrays.

use super::{copy_for_c, report_copy};
use std::ffi::c_void;
use std::ops::Range;
use vmd_runtime::foreign::JObject;
use vmd_runtime::objects::Primitive;
use vmd_runtime::{Class, Handle, Result, Thread, entry, java};

const COMMIT: i32 = 1;
const ABORT: i32 = 2;

fn checked_index(thread: &Thread, array: Handle, index: i32) -> Result<usize> {
    match usize::try_from(index) {
        Ok(index) if index < array.length() => Ok(index),
        _ => thread.throw_out_of_bounds(index, array.length()),
    }
}

fn checked_range(thread: &Thread, array: Handle, start: i32, length: i32) -> Result<Range<usize>> {
    let (end, size) = (i64::from(start) + i64::from(length), array.length());
    let message = if length < 0 {
        format!("Length {length} is negative")
    } else if start < 0 || end as usize > size {
        format!("Array region {start}..{end} out of bounds for length {size}")
    } else {
        return Ok(start as usize..end as usize);
    };
    thread.throw(java::ARRAY_INDEX_OUT_OF_BOUNDS, message)
}

entry! {
    pub fn length(thread, array: JObject) -> i32 {
        Ok(array.non_null(thread)?.length() as i32)
    }

    pub fn new_of_objects(thread, length: i32, element_class: JObject, initial: JObject) -> Handle {
        let element_class = element_class.class(thread)?;
        element_class.bottom().initialize(thread)?;
        let array = thread.new_array(element_class.array_class(thread)?, length)?;
        if let initial @ Some(_) = initial.get() {
            (0..array.length()).for_each(|index| array.set_element(index, initial));
        }
        Ok(array)
    }

    pub fn element(thread, array: JObject, index: i32) -> Option<Handle> {
        let array = array.non_null(thread)?;
        Ok(array.element(thread, checked_index(thread, array, index)?))
    }

    pub fn set_element(thread, array: JObject, index: i32, value: JObject) {
        let (array, value) = (array.non_null(thread)?, value.get());
        let index = checked_index(thread, array, index)?;
        let component = array.class().component.expect("an array");
        if let Some(misfit) = value.map(Handle::class).filter(|class| !class.is_subtype_of(component)) {
            let inner = "[]".repeat(component.name.iter().take_while(|byte| **byte == b'[').count());
            let message = format!("type mismatch: can not store {misfit:?} to {:?}[{index}]{inner}", component.bottom());
            return thread.throw(java::ARRAY_STORE, message);
        }
        array.set_element(index, value);
        Ok(())
    }

    /// No object moves until the region is released, because the thread does not turn safe.
    pub fn critical(thread, array: JObject, is_copy: Option<&mut u8>) -> *mut c_void {
        let array = array.non_null(thread)?;
        report_copy(is_copy, false);
        thread.enter_critical();
        // SAFETY: see above.
        Ok(unsafe { array.raw() }.array_data().as_ptr())
    }
}

pub extern "C" fn release_critical(thread: &Thread) {
    thread.running(|| thread.leave_critical());
}

pub extern "C" fn new<T: Primitive>(thread: &Thread, length: i32) -> JObject {
    thread.serve(|| thread.new_array(Class::primitive(T::TYPE).array_class(thread)?, length))
}

pub extern "C" fn elements<T: Primitive>(thread: &Thread, array: JObject, is_copy: Option<&mut u8>) -> *mut T {
    report_copy(is_copy, true);
    thread.serve(|| Ok(array.non_null(thread)?.with_elements(|elements: &mut [T]| copy_for_c(elements))))
}

pub extern "C" fn release_elements<T: Primitive>(thread: &Thread, array: JObject, copy: *mut T, mode: i32) {
    if mode != ABORT {
        // SAFETY: the copy has as many elements as the array.
        let write_back = |elements: &mut [T]| unsafe { copy.copy_to(elements.as_mut_ptr(), elements.len()) };
        thread.serve(|| array.non_null(thread).map(|array| array.with_elements(write_back)));
    }
    if mode != COMMIT {
        // SAFETY: the copy came from `copy_for_c`.
        unsafe { libc::free(copy.cast()) };
    }
}

fn with_region<T: Primitive>(thread: &Thread, array: JObject, start: i32, length: i32, work: impl FnOnce(&mut [T])) {
    thread.serve(|| {
        let array = array.non_null(thread)?;
        let range = checked_range(thread, array, start, length)?;
        array.with_elements(|elements| work(&mut elements[range]));
        Ok(())
    })
}

pub extern "C" fn region<T: Primitive>(thread: &Thread, array: JObject, start: i32, length: i32, buffer: *mut T) {
    // SAFETY: the caller's buffer holds the region.
    with_region(thread, array, start, length, |region: &mut [T]| unsafe {
        buffer.copy_from(region.as_ptr(), region.len())
    });
}

pub extern "C" fn set_region<T: Primitive>(thread: &Thread, array: JObject, start: i32, length: i32, buffer: *const T) {
    // SAFETY: the caller's buffer holds the region.
    with_region(thread, array, start, length, |region: &mut [T]| unsafe {
        buffer.copy_to(region.as_mut_ptr(), region.len())
    });
}
