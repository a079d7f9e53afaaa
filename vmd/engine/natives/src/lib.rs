//! Everything native: JNI, the `JVM_*` functions that the JDK's libraries import, and the built-in natives.
//!
//! A native method of the boot loader is first looked up among the built-in ones, which run without leaving the VM.
//! Any other is a C function, found in a library or registered through JNI.

pub mod agents;
mod arch;
mod built_in;
mod jni;
mod jvm;
mod libraries;
mod linking;
mod reflection;

pub use arch::{on_new_stack, recover_from_bus_error};
pub use reflection::stack_trace_elements;

use std::ffi::c_void;
use vmd_runtime::natives::{Transformation, Transformed};
use vmd_runtime::{MethodRef, Natives, Result, Thread};

pub struct JdkNatives;

pub static NATIVES: JdkNatives = JdkNatives;

impl Natives for JdkNatives {
    fn start(&self, _: &Thread) -> std::result::Result<(), String> {
        libraries::load_libjava()
    }

    fn link(&self, thread: &Thread, method: MethodRef) -> Result<()> {
        linking::link(thread, method)
    }

    fn c_function(&self, method: MethodRef) -> Option<*const ()> {
        linking::c_function(method)
    }

    fn jni_table(&self) -> *const c_void {
        jni::table()
    }

    fn thread_ending(&self, thread: &Thread) {
        jni::release_thread_state(thread);
    }

    fn transform(&self, thread: &Thread, subject: &Transformation) -> Transformed {
        agents::transform(thread, subject)
    }
}
