//! `java.lang.ref.Reference`'s view of its referent.

use vmd_heap::access;
use vmd_runtime::jdk::reference::REFERENT;
use vmd_runtime::natives::NativeCall;
use vmd_runtime::{Handle, Value};

pub fn find(name: &str) -> Option<NativeCall> {
    Some(match name {
        "refersTo0" => |thread, arguments| Ok(refers_to(arguments.non_null(thread, 0)?, arguments.object(1)).into()),
        "clear0" => |thread, this| this.non_null(thread, 0).map(clear).map(Value::from),
        _ => return None,
    })
}

pub fn refers_to(reference: Handle, object: Option<Handle>) -> bool {
    // SAFETY: every reference has this field, and the objects are only compared.
    unsafe { access::peek(reference.raw(), REFERENT.offset()) == object.map(|object| object.raw()) }
}

pub fn clear(reference: Handle) {
    reference.set_object(&REFERENT, None);
}
