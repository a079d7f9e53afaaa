//! `java.lang.ref.Reference`'s view of its referent.

use vmd_runtime::jdk::reference::REFERENT;
use vmd_runtime::natives::NativeCall;
use vmd_runtime::{Handle, Thread, Value};

pub fn find(name: &str) -> Option<NativeCall> {
    Some(match name {
        "refersTo0" => {
            |thread, arguments| Ok(refers_to(thread, arguments.non_null(thread, 0)?, arguments.object(1)).into())
        }
        "clear0" => |thread, this| this.non_null(thread, 0).map(clear).map(Value::from),
        _ => return None,
    })
}

pub fn refers_to(thread: &Thread, reference: Handle, object: Option<Handle>) -> bool {
    reference.object(thread, &REFERENT) == object
}

pub fn clear(reference: Handle) {
    reference.set_object(&REFERENT, None);
}
