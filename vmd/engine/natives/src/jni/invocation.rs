//! The invocation interface: `JavaVM*`, and threads that C code attaches.

use super::{ERROR, OK};
use crate::agents;
use std::ffi::c_void;
use std::ops::ControlFlow;
use vmd_runtime::foreign::{CText, JObject};
use vmd_runtime::{Thread, mutf8, vm};

const DETACHED: i32 = -2;
const WRONG_VERSION: i32 = -3;
const NO_MEMORY: i32 = -4;
const EXISTS: i32 = -5;
const VERSIONS: [i32; 7] = [0x1_0001, 0x1_0002, 0x1_0004, 0x1_0006, 0x1_0008, 0x9_0000, 0xa_0000];

/// Where the caller wants the `JNIEnv*`.
type EnvironmentOut<'a> = &'a mut Option<&'static Thread>;
type Attach = extern "C" fn(JavaVm, EnvironmentOut, Option<&AttachArguments>) -> i32;
pub type JavaVm = &'static &'static Interface;

#[repr(C)]
pub struct Interface {
    reserved: [usize; 3],
    destroy: extern "C" fn(JavaVm) -> i32,
    attach: Attach,
    detach: extern "C" fn(JavaVm) -> i32,
    environment: extern "C" fn(JavaVm, &mut *const c_void, i32) -> i32,
    attach_daemon: Attach,
}

pub static JAVA_VM: &Interface = &Interface {
    reserved: [0; 3],
    destroy,
    attach: attach::<false>,
    detach,
    environment,
    attach_daemon: attach::<true>,
};

#[repr(C)]
struct AttachArguments {
    version: i32,
    name: CText,
    group: JObject,
}

pub fn is_supported_version(version: i32) -> bool {
    VERSIONS.contains(&version)
}

pub extern "C" fn version(_: &Thread) -> i32 {
    VERSIONS[VERSIONS.len() - 1]
}

pub extern "C" fn java_vm(_: &Thread, out: *mut JavaVm) -> i32 {
    // SAFETY: the caller passed a place for the pointer.
    unsafe { out.write(&JAVA_VM) };
    OK
}

extern "C" fn environment(_: JavaVm, out: &mut *const c_void, version: i32) -> i32 {
    if agents::is_tool_version(version) {
        *out = agents::create_environment();
        return OK;
    }
    let thread = Thread::try_current().filter(|_| is_supported_version(version));
    *out = thread.map_or(std::ptr::null(), |thread| std::ptr::from_ref(thread).cast());
    match Thread::try_current() {
        None => DETACHED,
        Some(_) if thread.is_none() => WRONG_VERSION,
        Some(_) => OK,
    }
}

extern "C" fn attach<const DAEMON: bool>(_: JavaVm, out: EnvironmentOut, arguments: Option<&AttachArguments>) -> i32 {
    *out = Thread::try_current();
    if out.is_some() {
        return OK;
    }
    let Ok(thread) = Thread::attach() else { return NO_MEMORY };
    let arguments = arguments.filter(|arguments| is_supported_version(arguments.version));
    let created = thread.scope(|| {
        let name = arguments.and_then(|arguments| arguments.name.get()).map(mutf8::text);
        let group = arguments.and_then(|arguments| arguments.group.get()).or(vm().roots.main_group.get());
        thread.create_object(name.as_deref(), group, DAEMON)
    });
    if created.is_err() {
        thread.clear_exception();
        thread.detach();
        return ERROR;
    }
    thread.turn_safe();
    *out = Some(thread);
    OK
}

fn is_inside_java(thread: &Thread) -> bool {
    let mut found = false;
    thread.running(|| {
        thread.walk(|_| {
            found = true;
            ControlFlow::Break(())
        })
    });
    found
}

extern "C" fn detach(_: JavaVm) -> i32 {
    match Thread::try_current() {
        Some(thread) if is_inside_java(thread) => return ERROR,
        Some(thread) => {
            thread.turn_running();
            thread.detach();
        }
        None => {}
    }
    OK
}

/// Waits for the other non-daemon threads and runs the shutdown hooks.
extern "C" fn destroy(java_vm: JavaVm) -> i32 {
    let mut thread = None;
    let status = attach::<false>(java_vm, &mut thread, None);
    match thread {
        Some(thread) if is_inside_java(thread) => ERROR,
        Some(thread) => {
            thread.running(|| vm().shut_down(thread));
            detach(java_vm)
        }
        None => status,
    }
}

#[unsafe(no_mangle)]
extern "C" fn JNI_GetCreatedJavaVMs(buffer: *mut JavaVm, capacity: i32, count: Option<&mut i32>) -> i32 {
    if capacity > 0 {
        // SAFETY: the buffer has room.
        unsafe { buffer.write(&JAVA_VM) };
    }
    if let Some(count) = count {
        *count = 1;
    }
    OK
}

/// Whoever can call this is inside the one VM that a process may have.
#[unsafe(no_mangle)]
extern "C" fn JNI_CreateJavaVM(_vm: *mut JavaVm, _environment: *mut c_void, _arguments: *mut c_void) -> i32 {
    EXISTS
}

/// The arguments start with the version that the caller expects, and have no defaults to fill in.
#[unsafe(no_mangle)]
extern "C" fn JNI_GetDefaultJavaVMInitArgs(version: &i32) -> i32 {
    if VERSIONS[1..].contains(version) { OK } else { ERROR }
}
