//! The JDK's wrappers of the `printf` family.

use crate::arch::{VaList, forward_variadic};
use libc::{FILE, c_char};

unsafe extern "C" {
    fn vsnprintf(buffer: *mut c_char, size: usize, format: *const c_char, arguments: *mut VaList) -> i32;
    fn vfprintf(file: *mut FILE, format: *const c_char, arguments: *mut VaList) -> i32;
}

/// Unlike `vsnprintf`, gives -1 when the text does not fit.
#[unsafe(no_mangle)]
extern "C" fn jio_vsnprintf(buffer: *mut c_char, size: isize, format: *const c_char, arguments: *mut VaList) -> i32 {
    if size <= 0 {
        return -1;
    }
    // SAFETY: the caller's arguments are passed on.
    let length = unsafe { vsnprintf(buffer, size as usize, format, arguments) };
    if length as isize >= size { -1 } else { length }
}

#[unsafe(no_mangle)]
extern "C" fn jio_vfprintf(file: *mut FILE, format: *const c_char, arguments: *mut VaList) -> i32 {
    // SAFETY: the caller's arguments are passed on.
    unsafe { vfprintf(file, format, arguments) }
}

#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn jio_snprintf() {
    forward_variadic!(3, jio_vsnprintf)
}

#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn jio_fprintf() {
    forward_variadic!(2, jio_vfprintf)
}
