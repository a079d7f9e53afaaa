//! Loading shared libraries.

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use vmd_runtime::foreign::{CText, JBoolean};
use vmd_runtime::{Thread, java, vm};

/// Written before a second thread exists.
static LIBJAVA: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

fn open(path: *const c_char) -> Result<*mut c_void, String> {
    // SAFETY: the path is a C string, and so is the error that follows a failure.
    unsafe {
        let library = libc::dlopen(path, libc::RTLD_LAZY);
        if library.is_null() { Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into()) } else { Ok(library) }
    }
}

pub fn open_in_jdk(java_home: &Path, name: &str) -> Result<*mut c_void, String> {
    let path = java_home.join("lib").join(name).into_os_string().into_vec();
    let path = CString::new(path).map_err(|error| error.to_string())?;
    open(path.as_ptr()).map_err(|error| format!("Unable to load native library: {error}"))
}

pub fn load_libjava() -> Result<(), String> {
    LIBJAVA.store(open_in_jdk(&vm().options.java_home, "libjava.so")?, Relaxed);
    Ok(())
}

/// The address of a function in `libjava.so`, or 0.
pub fn find_in_libjava(thread: &Thread, name: &str) -> usize {
    let name = CString::new(name).expect("mangled names have no NUL");
    // Another thread may be in a library's constructor, which holds the dynamic linker's lock.
    // SAFETY: the library is open.
    thread.blocked(|| unsafe { libc::dlsym(LIBJAVA.load(Relaxed), name.as_ptr()) } as usize)
}

#[unsafe(no_mangle)]
extern "C" fn JVM_LoadLibrary(path: CText, throw_on_failure: JBoolean) -> *mut c_void {
    open(path.as_ptr()).unwrap_or_else(|error| {
        if throw_on_failure.get() {
            let (thread, path) = (Thread::current(), String::from_utf8_lossy(path.get().unwrap_or_default()));
            thread.serve::<()>(|| thread.throw(java::UNSATISFIED_LINK, format!("{path}: {error}")));
        }
        null_mut()
    })
}

#[unsafe(no_mangle)]
extern "C" fn JVM_UnloadLibrary(library: *mut c_void) {
    // SAFETY: the JDK passes what `JVM_LoadLibrary` gave it.
    unsafe { libc::dlclose(library) };
}

#[unsafe(no_mangle)]
extern "C" fn JVM_FindLibraryEntry(library: *mut c_void, name: CText) -> *mut c_void {
    // SAFETY: the JDK passes an open library.
    unsafe { libc::dlsym(library, name.as_ptr()) }
}
