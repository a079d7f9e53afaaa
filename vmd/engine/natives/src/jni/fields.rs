//! `Get*Field` and `Set*Field`.

use super::JavaType;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use vmd_classfile::{BasicType, access};
use vmd_runtime::foreign::JObject;
use vmd_runtime::objects::Primitive;
use vmd_runtime::{FieldRef, Handle, Thread, entry};

pub extern "C" fn get<T: JavaType>(thread: &Thread, object: JObject, field: FieldRef) -> T::C {
    thread.serve(|| Ok(T::from_value(object.non_null(thread)?.value(thread, field))))
}

pub extern "C" fn get_static<T: JavaType>(thread: &Thread, _class: JObject, field: FieldRef) -> T::C {
    thread.serve(|| Ok(T::from_value(field.class.mirror().value(thread, field))))
}

fn store<T: Primitive>(holder: Handle, field: FieldRef, value: T) {
    holder.set(field, value);
    if field.basic_type == BasicType::Boolean {
        holder.set(field, holder.get::<u8>(field) & 1);
    }
    publish(field);
}

fn publish(field: FieldRef) {
    if field.is(access::VOLATILE) {
        fence(SeqCst);
    }
}

pub extern "C" fn set<T: Primitive>(thread: &Thread, object: JObject, field: FieldRef, value: T) {
    thread.serve(|| object.non_null(thread).map(|object| store(object, field, value)))
}

pub extern "C" fn set_static<T: Primitive>(thread: &Thread, _class: JObject, field: FieldRef, value: T) {
    thread.running(|| store(field.class.mirror(), field, value));
}

entry! {
    pub fn set_object(thread, object: JObject, field: FieldRef, value: JObject) {
        object.non_null(thread)?.set_object(field, value.get());
        publish(field);
        Ok(())
    }

    pub fn set_static_object(thread, _class: JObject, field: FieldRef, value: JObject) {
        field.class.mirror().set_object(field, value.get());
        publish(field);
        Ok(())
    }
}
