//! `Method.invoke` and `Constructor.newInstance`, until the class library generates an accessor of its own.

use super::conversion::{throw_mismatch, unbox, widen};
use super::jdk::INVOCATION_TARGET;
use super::members::{self, Executable};
use vmd_classfile::access;
use vmd_runtime::objects::boxing;
use vmd_runtime::{Class, Handle, MethodRef, Result, Thread, Value, java};

/// Turns a pending exception into the cause of an `InvocationTargetException`.
fn wrapped<T>(thread: &Thread, outcome: Result<T>) -> Result<T> {
    outcome.or_else(|_| {
        let cause = thread.take_exception();
        thread.throw_object(thread.construct(
            INVOCATION_TARGET.load(thread)?,
            "(Ljava/lang/Throwable;)V",
            &[cause.into()],
        )?)
    })
}

/// The receiver, if there is one, and the arguments converted to the parameter types of `executable`.
fn values(
    thread: &Thread,
    (executable, kind): (Handle, &Executable),
    receiver: Option<Handle>,
    arguments: Option<Handle>,
) -> Result<Vec<Value>> {
    let types = executable.object(thread, kind.parameters).expect("an executable has parameter types");
    if arguments.map_or(0, Handle::length) != types.length() {
        return thread.throw(java::ILLEGAL_ARGUMENT, "wrong number of arguments");
    }
    let convert = |index| {
        let wanted = Class::of_mirror(types.element(thread, index).expect("a parameter has a type"));
        let argument = arguments.and_then(|arguments| arguments.element(thread, index));
        match wanted.primitive {
            Some(to) => unbox(thread, argument).and_then(|(from, value)| widen(thread, value, from, to)),
            None if argument.is_none_or(|argument| argument.is_instance_of(wanted)) => Ok(argument.into()),
            None => throw_mismatch(thread),
        }
    };
    receiver.map(|receiver| Ok(receiver.into())).into_iter().chain((0..types.length()).map(convert)).collect()
}

fn select(thread: &Thread, method: MethodRef, receiver: Option<Handle>) -> Result<MethodRef> {
    let Some(receiver) = receiver else { return thread.throw_bare(java::NULL_POINTER) };
    let class = receiver.class();
    if !class.is_subtype_of(method.class) {
        return thread.throw(java::ILLEGAL_ARGUMENT, "object is not an instance of declaring class");
    } else if method.is_statically_bound() {
        return Ok(method);
    }
    let target = wrapped(thread, class.select(thread, method))?;
    if target.is(access::ABSTRACT) {
        let name = class.external_method(target.name, target.descriptor);
        return wrapped(thread, thread.throw(java::ABSTRACT_METHOD, format!("'{name}'")));
    }
    Ok(target)
}

pub fn invoke(
    thread: &Thread,
    object: Handle,
    receiver: Option<Handle>,
    arguments: Option<Handle>,
) -> Result<Option<Handle>> {
    let method = members::method_of(thread, object);
    method.class.initialize(thread)?;
    let (target, receiver) =
        if method.is_static() { (method, None) } else { (select(thread, method, receiver)?, receiver) };
    let values = values(thread, (object, &members::METHOD), receiver, arguments)?;
    boxing::boxed(thread, method.return_type, wrapped(thread, thread.call(target, &values))?)
}

pub fn construct(thread: &Thread, object: Handle, arguments: Option<Handle>) -> Result<Handle> {
    let constructor = members::method_of(thread, object);
    let class = constructor.class;
    class.initialize(thread)?;
    if class.is(access::ABSTRACT | access::INTERFACE) {
        return thread.throw(java::INSTANTIATION_EXCEPTION, class.external_name());
    }
    let instance = thread.new_instance(class)?;
    let values = values(thread, (object, &members::CONSTRUCTOR), Some(instance), arguments)?;
    wrapped(thread, thread.call(constructor, &values)).map(|_| instance)
}
