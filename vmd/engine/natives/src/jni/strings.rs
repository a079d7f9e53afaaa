//! Strings. C always gets a copy, in a critical region too, since most strings are not stored as UTF-16.

use super::{copy_for_c, report_copy};
use std::ffi::c_void;
use vmd_runtime::foreign::{CText, JObject};
use vmd_runtime::{Handle, Result, Thread, entry, java, mutf8, strings};

fn units_of_region(thread: &Thread, string: JObject, start: i32, length: i32) -> Result<Vec<u16>> {
    let string = string.non_null(thread)?;
    match (usize::try_from(start), usize::try_from(length)) {
        (Ok(start), Ok(length)) if start + length <= strings::length(string) => {
            Ok(strings::part_to_utf16(string, start..start + length))
        }
        _ => thread.throw_bare(java::STRING_INDEX_OUT_OF_BOUNDS),
    }
}

entry! {
    pub fn new(thread, units: *const u16, length: i32) -> Handle {
        strings::from_utf16(thread, match usize::try_from(length) {
            // SAFETY: the caller passed this many units.
            Ok(length @ 1..) => unsafe { std::slice::from_raw_parts(units, length) },
            _ => &[],
        })
    }

    pub fn new_utf(thread, text: CText) -> Option<Handle> {
        text.get().map(|text| strings::from_mutf8(thread, text)).transpose()
    }

    pub fn length(thread, string: JObject) -> i32 {
        Ok(strings::length(string.non_null(thread)?) as i32)
    }

    pub fn utf_length(thread, string: JObject) -> i32 {
        Ok(strings::to_mutf8(string.non_null(thread)?).len().try_into().unwrap_or(i32::MAX))
    }

    pub fn chars(thread, string: JObject, is_copy: Option<&mut u8>) -> *mut u16 {
        report_copy(is_copy, true);
        Ok(copy_for_c(&strings::to_utf16(string.non_null(thread)?)))
    }

    pub fn utf_chars(thread, string: JObject, is_copy: Option<&mut u8>) -> *mut u8 {
        report_copy(is_copy, true);
        Ok(copy_for_c(&strings::to_mutf8(string.non_null(thread)?)))
    }

    pub fn region(thread, string: JObject, start: i32, length: i32, buffer: *mut u16) {
        let units = units_of_region(thread, string, start, length)?;
        // SAFETY: the caller's buffer holds the region.
        unsafe { buffer.copy_from_nonoverlapping(units.as_ptr(), units.len()) };
        Ok(())
    }

    pub fn utf_region(thread, string: JObject, start: i32, length: i32, buffer: *mut u8) {
        let mut bytes = mutf8::encode(units_of_region(thread, string, start, length)?);
        // The specification promises no terminator, but HotSpot writes one and the JDK expects it.
        bytes.push(0);
        if !buffer.is_null() {
            // SAFETY: the caller's buffer holds the region and a terminator.
            unsafe { buffer.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        Ok(())
    }
}

pub extern "C" fn release(_: &Thread, _string: JObject, copy: *mut c_void) {
    // SAFETY: the copy came from `copy_for_c`.
    unsafe { libc::free(copy) };
}
