//! Lends the run-time image to the class library, which would otherwise start all of NIO to map it again.

use crate::jni::new_direct_buffer;
use std::path::Path;
use vmd_runtime::{Arguments, Result, Thread, Value, strings, vm};

/// `NativeImageBuffer.getNativeMap`: null for any image but the one that the VM runs on.
pub fn native_map(thread: &Thread, arguments: Arguments) -> Result<Value> {
    let own = vm().options.java_home.join("lib/modules");
    if Path::new(&strings::to_string(arguments.non_null(thread, 0)?)) != own {
        return Ok(Value::NULL);
    }
    let image = vm().image.bytes();
    new_direct_buffer(thread, image.as_ptr().addr(), image.len() as i32).map(Value::from)
}
