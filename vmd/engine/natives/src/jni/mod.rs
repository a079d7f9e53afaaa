//! The Java Native Interface: the table of functions behind every `JNIEnv*`.

mod arrays;
mod calls;
mod classes;
mod exceptions;
mod fields;
mod invocation;
mod objects;
mod references;
mod strings;

pub use invocation::{JAVA_VM, JavaVm, is_supported_version};
pub use objects::{allocate_instance, new_direct_buffer};
pub use references::keeping_local_frames;

use std::ffi::c_void;
use std::sync::LazyLock;
use vmd_runtime::foreign::Returned;
use vmd_runtime::{Handle, Thread, Value};

const OK: i32 = 0;
const ERROR: i32 = -1;

/// A JNI type, by the Rust type that we return for it.
trait JavaType: Returned {
    /// Libraries get away with asking for a type other than the declared one, so this takes any value.
    fn from_value(value: Value) -> Self;
}

fn primitive_bits(value: Value) -> u64 {
    match value {
        Value::Void | Value::Object(_) => 0,
        Value::Int(value) => value as u64,
        Value::Long(value) => value as u64,
        Value::Float(value) => value.to_bits().into(),
        Value::Double(value) => value.to_bits(),
    }
}

macro_rules! java_types {
    ($($name:ty: $convert:expr),*) => {$(
        impl JavaType for $name {
            fn from_value(value: Value) -> Self {
                $convert(primitive_bits(value))
            }
        }
    )*};
}
java_types!((): |_| (), u8: |bits| bits as u8, i8: |bits| bits as i8, u16: |bits| bits as u16, i16: |bits| bits as i16);
java_types!(i32: |bits| bits as i32, i64: |bits| bits as i64, f32: |bits| f32::from_bits(bits as u32));
java_types!(f64: f64::from_bits);

impl JavaType for Option<Handle> {
    fn from_value(value: Value) -> Self {
        if let Value::Object(object) = value { object } else { None }
    }
}

/// Sets an optional `jboolean* isCopy`.
fn report_copy(is_copy: Option<&mut u8>, copied: bool) {
    if let Some(is_copy) = is_copy {
        *is_copy = copied.into();
    }
}

/// A copy of `items` on the C heap, followed by a zero item.
pub fn copy_for_c<T: Copy>(items: &[T]) -> *mut T {
    // SAFETY: the block has room for the items and one more.
    unsafe {
        let copy = libc::malloc(size_of_val(items) + size_of::<T>()).cast::<T>();
        if !copy.is_null() {
            copy.copy_from_nonoverlapping(items.as_ptr(), items.len());
            copy.add(items.len()).write_bytes(0, 1);
        }
        copy
    }
}

/// The functions in the order of `JNINativeInterface_` in `jni.h`.
fn functions() -> Vec<usize> {
    type Object = Option<Handle>;
    let mut table = vec![0; 4];
    macro_rules! add {
        ($($function:expr),*) => { table.extend([$($function as *const () as usize),*]) };
    }
    /// Adds the functions for each type in turn.
    macro_rules! each {
        (primitive: $($rest:tt)*) => { each!([u8, i8, u16, i16, i32, i64, f32, f64] $($rest)*) };
        (result: $($rest:tt)*) => { each!([Object] $($rest)*); each!(primitive: $($rest)*); each!([()] $($rest)*) };
        ([$($name:ty),*] $module:ident::$functions:tt) => { $(each!(@one $name, $module, $functions);)* };
        (@one $name:ty, $module:ident, {$($function:ident),*}) => { add!($($module::$function::<$name>),*) };
    }
    add!(invocation::version, classes::define, classes::find, classes::method_id_of, classes::field_id_of);
    add!(classes::reflect_method, classes::superclass, classes::is_assignable, classes::reflect_field);
    add!(exceptions::throw, exceptions::throw_new, exceptions::occurred, exceptions::describe, exceptions::clear);
    add!(exceptions::fatal_error, references::push_frame, references::pop_frame, references::new_global);
    add!(references::delete_global, references::delete_local, references::is_same, references::new_local);
    add!(references::ensure_capacity, objects::allocate, calls::construct, calls::construct_v, calls::construct_a);
    add!(objects::class_of, objects::is_instance, classes::method_id);
    each!(result: calls::{virtual_call, virtual_v, virtual_a});
    each!(result: calls::{nonvirtual_call, nonvirtual_v, nonvirtual_a});
    add!(classes::field_id, fields::get::<Object>);
    each!(primitive: fields::{get});
    add!(fields::set_object);
    each!(primitive: fields::{set});
    add!(classes::static_method_id);
    each!(result: calls::{static_call, static_v, static_a});
    add!(classes::static_field_id, fields::get_static::<Object>);
    each!(primitive: fields::{get_static});
    add!(fields::set_static_object);
    each!(primitive: fields::{set_static});
    add!(strings::new, strings::length, strings::chars, strings::release);
    add!(strings::new_utf, strings::utf_length, strings::utf_chars, strings::release);
    add!(arrays::length, arrays::new_of_objects, arrays::element, arrays::set_element, arrays::new::<bool>);
    each!([i8, u16, i16, i32, i64, f32, f64] arrays::{new});
    each!(primitive: arrays::{elements});
    each!(primitive: arrays::{release_elements});
    each!(primitive: arrays::{region});
    each!(primitive: arrays::{set_region});
    add!(classes::register_natives, classes::unregister_natives, objects::enter_monitor, objects::exit_monitor);
    add!(invocation::java_vm, strings::region, strings::utf_region, arrays::critical, arrays::release_critical);
    add!(strings::chars, strings::release, references::new_weak, references::delete_weak, exceptions::check);
    add!(objects::direct_buffer, objects::buffer_address, objects::buffer_capacity, references::kind, classes::module);
    table
}

pub fn table() -> *const c_void {
    static TABLE: LazyLock<Vec<usize>> = LazyLock::new(functions);
    TABLE.as_ptr().cast()
}

/// Undoes what an ending thread's native code left behind.
pub fn release_thread_state(thread: &Thread) {
    objects::exit_all_monitors(thread);
    thread.jni.local_frames.take();
}
