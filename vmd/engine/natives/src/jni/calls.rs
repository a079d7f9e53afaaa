//! `Call*Method` and `NewObject`, each in three forms: variadic, with a `va_list` (`_v`) and with an array (`_a`).

use super::{JavaType, allocate_instance};
use crate::arch::{VaList, forward_variadic};
use crate::linking::value_from_c;
use smallvec::SmallVec;
use vmd_classfile::{BasicType, descriptor};
use vmd_runtime::foreign::JObject;
use vmd_runtime::{Handle, MethodRef, Result, Thread, Value};

/// The arguments that C passed, which fit the method's descriptor.
enum Source {
    List(VaList),
    Array(*const u64),
}

impl Source {
    fn values(mut self, receiver: Option<Handle>, method: MethodRef) -> SmallVec<[Value; 8]> {
        // SAFETY: there is one argument for each parameter, of its type.
        let read = |basic_type| unsafe {
            let bits = match &mut self {
                Source::List(list) => list.next(basic_type),
                Source::Array(next) => {
                    *next = next.add(1);
                    next.sub(1).read()
                }
            };
            value_from_c(basic_type, bits)
        };
        let parameters = descriptor::parameters(method.descriptor).map(BasicType::of).map(read);
        receiver.map(Value::from).into_iter().chain(parameters).collect()
    }
}

fn call_virtual<R: JavaType>(thread: &Thread, receiver: JObject, method: MethodRef, source: Source) -> R::C {
    thread.serve(|| {
        let receiver = receiver.non_null(thread)?;
        let selected = if method.is_statically_bound() { method } else { receiver.class().select(thread, method)? };
        thread.call(selected, &source.values(Some(receiver), method)).map(R::from_value)
    })
}

fn call_nonvirtual<R: JavaType>(thread: &Thread, receiver: JObject, method: MethodRef, source: Source) -> R::C {
    thread.serve(|| thread.call(method, &source.values(Some(receiver.non_null(thread)?), method)).map(R::from_value))
}

fn call_static<R: JavaType>(thread: &Thread, method: MethodRef, source: Source) -> R::C {
    thread.serve(|| {
        method.class.initialize(thread)?;
        thread.call(method, &source.values(None, method)).map(R::from_value)
    })
}

fn new_object(thread: &Thread, class: JObject, constructor: MethodRef, source: Source) -> JObject {
    thread.serve(|| -> Result<Handle> {
        let object = allocate_instance(thread, class.class(thread)?)?;
        thread.call(constructor, &source.values(Some(object), constructor)).map(|_| object)
    })
}

#[unsafe(naked)]
pub extern "C" fn virtual_call<R: JavaType>() {
    forward_variadic!(3, virtual_v::<R>)
}

pub extern "C" fn virtual_v<R: JavaType>(thread: &Thread, object: JObject, method: MethodRef, list: &VaList) -> R::C {
    call_virtual::<R>(thread, object, method, Source::List(list.clone()))
}

pub extern "C" fn virtual_a<R: JavaType>(thread: &Thread, object: JObject, method: MethodRef, all: *const u64) -> R::C {
    call_virtual::<R>(thread, object, method, Source::Array(all))
}

#[unsafe(naked)]
pub extern "C" fn nonvirtual_call<R: JavaType>() {
    forward_variadic!(4, nonvirtual_v::<R>)
}

pub extern "C" fn nonvirtual_v<R: JavaType>(
    thread: &Thread,
    object: JObject,
    _class: JObject,
    method: MethodRef,
    list: &VaList,
) -> R::C {
    call_nonvirtual::<R>(thread, object, method, Source::List(list.clone()))
}

pub extern "C" fn nonvirtual_a<R: JavaType>(
    thread: &Thread,
    object: JObject,
    _class: JObject,
    method: MethodRef,
    all: *const u64,
) -> R::C {
    call_nonvirtual::<R>(thread, object, method, Source::Array(all))
}

#[unsafe(naked)]
pub extern "C" fn static_call<R: JavaType>() {
    forward_variadic!(3, static_v::<R>)
}

pub extern "C" fn static_v<R: JavaType>(thread: &Thread, _class: JObject, method: MethodRef, list: &VaList) -> R::C {
    call_static::<R>(thread, method, Source::List(list.clone()))
}

pub extern "C" fn static_a<R: JavaType>(thread: &Thread, _class: JObject, method: MethodRef, all: *const u64) -> R::C {
    call_static::<R>(thread, method, Source::Array(all))
}

#[unsafe(naked)]
pub extern "C" fn construct() {
    forward_variadic!(3, construct_v)
}

pub extern "C" fn construct_v(thread: &Thread, class: JObject, constructor: MethodRef, list: &VaList) -> JObject {
    new_object(thread, class, constructor, Source::List(list.clone()))
}

pub extern "C" fn construct_a(thread: &Thread, class: JObject, constructor: MethodRef, all: *const u64) -> JObject {
    new_object(thread, class, constructor, Source::Array(all))
}
