//! Lends the run-time image to the class library, which would otherwise start all of NIO to map it.

use crate::jni::new_direct_buffer;
use memmap2::Mmap;
use std::fs::File;
use std::path::Path;
use std::sync::OnceLock;
use vmd_runtime::{Arguments, Result, Thread, Value, strings, vm};

/// `NativeImageBuffer.getNativeMap`: null for any image but the one that the VM runs on.
pub fn native_map(thread: &Thread, arguments: Arguments) -> Result<Value> {
    static IMAGE: OnceLock<Option<Mmap>> = OnceLock::new();
    let own = vm().options.java_home.join("lib/modules");
    if Path::new(&strings::to_string(arguments.non_null(thread, 0)?)) != own {
        return Ok(Value::NULL);
    }
    // SAFETY: Rust never reads this mapping.
    match IMAGE.get_or_init(|| File::open(own).and_then(|file| unsafe { Mmap::map(&file) }).ok()) {
        Some(image) => new_direct_buffer(thread, image.as_ptr().addr(), image.len() as i32).map(Value::from),
        None => Ok(Value::NULL),
    }
}
