//! Objects in general, their monitors, and direct buffers.

use super::{ERROR, OK};
use vmd_classfile::access;
use vmd_runtime::foreign::JObject;
use vmd_runtime::jdk::{self, KnownClass, KnownField};
use vmd_runtime::{ClassRef, Global, Handle, Result, Thread, entry, java};

static BUFFER: KnownClass = KnownClass::new("java/nio/Buffer");
static ADDRESS: KnownField = BUFFER.field("address");
static CAPACITY: KnownField = BUFFER.field("capacity");
static DIRECT_BUFFER: KnownClass = KnownClass::new("sun/nio/ch/DirectBuffer");
static DIRECT_BYTE_BUFFER: KnownClass = KnownClass::new("java/nio/DirectByteBuffer");

/// An instance on which no constructor has run.
pub fn allocate_instance(thread: &Thread, class: ClassRef) -> Result<Handle> {
    if class.primitive.is_some() {
        return thread.throw_bare(java::INSTANTIATION_EXCEPTION);
    } else if class.is_array() || class.is(access::ABSTRACT | access::INTERFACE) {
        return thread.throw(java::INSTANTIATION_EXCEPTION, class.external_name());
    } else if class == jdk::CLASS.get() {
        return thread.throw("java/lang/IllegalAccessException", class.external_name());
    }
    class.initialize(thread)?;
    thread.new_instance(class)
}

pub fn new_direct_buffer(thread: &Thread, address: usize, capacity: i32) -> Result<Handle> {
    thread.construct(DIRECT_BYTE_BUFFER.load(thread)?, "(JI)V", &[(address as i64).into(), capacity.into()])
}

fn as_direct_buffer(object: JObject) -> Option<Handle> {
    object.get().filter(|object| DIRECT_BUFFER.includes(object.class()))
}

fn unlock(thread: &Thread, object: Handle) -> bool {
    // SAFETY: unlocking reaches no safepoint.
    thread.unlock(unsafe { object.raw() })
}

pub fn exit_all_monitors(thread: &Thread) {
    for object in thread.jni.monitors.take().iter().filter_map(|held| held.get(thread)) {
        unlock(thread, object);
    }
}

entry! {
    pub fn allocate(thread, class: JObject) -> Handle {
        allocate_instance(thread, class.class(thread)?)
    }

    pub fn class_of(thread, object: JObject) -> Handle {
        Ok(object.non_null(thread)?.class().mirror())
    }

    pub fn is_instance(thread, object: JObject, class: JObject) -> bool {
        let Some(object) = object.get() else { return Ok(true) };
        Ok(object.is_instance_of(class.class(thread)?))
    }

    pub fn enter_monitor(thread, object: JObject) -> i32 {
        let Ok(object) = object.non_null(thread) else { return Ok(ERROR) };
        thread.lock(object);
        thread.jni.monitors.borrow_mut().push(Global::new(Some(object)));
        Ok(OK)
    }

    pub fn exit_monitor(thread, object: JObject) -> i32 {
        let Ok(object) = object.non_null(thread) else { return Ok(ERROR) };
        if !unlock(thread, object) {
            return thread.throw(java::ILLEGAL_MONITOR_STATE, "current thread is not owner").or(Ok(ERROR));
        }
        let mut monitors = thread.jni.monitors.borrow_mut();
        if let Some(index) = monitors.iter().rposition(|held| held.get(thread) == Some(object)) {
            monitors.remove(index);
        }
        Ok(OK)
    }

    pub fn direct_buffer(thread, address: usize, capacity: i64) -> Handle {
        new_direct_buffer(thread, address, capacity as i32)
    }

    pub fn buffer_address(thread, buffer: JObject) -> i64 {
        Ok(as_direct_buffer(buffer).map_or(0, |buffer| buffer.get(&ADDRESS)))
    }

    pub fn buffer_capacity(thread, buffer: JObject) -> i64 {
        Ok(as_direct_buffer(buffer).map_or(-1, |buffer| buffer.get::<i32>(&CAPACITY).into()))
    }
}
