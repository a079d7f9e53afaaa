//! The process: its clocks, properties, arguments and end.

use crate::built_in::{clocks, perf};
use crate::jni;
use std::ffi::c_char;
use vmd_runtime::foreign::JObject;
use vmd_runtime::jdk::{self, KnownClass, KnownMethod};
use vmd_runtime::{Handle, Result, Thread, entry, flags, strings, vm};

static PROPERTIES: KnownClass = KnownClass::new("java/util/Properties");
static PUT: KnownMethod = PROPERTIES.method("put", "(Ljava/lang/Object;Ljava/lang/Object;)Ljava/lang/Object;");

fn string_array(thread: &Thread, texts: Vec<&String>) -> Result<Handle> {
    thread.new_array_from(jdk::STRING.get(), texts, |text| strings::from_str(thread, text).map(Some))
}

entry! { exported:
    /// Keys and values in turn.
    fn JVM_GetProperties(thread) -> Handle {
        string_array(thread, vm().options.properties.iter().flat_map(|(key, value)| [key, value]).collect())
    }

    fn JVM_GetVmArguments(thread) -> Handle {
        string_array(thread, vm().options.vm_arguments.iter().collect())
    }

    fn JVM_InitAgentProperties(thread, properties: JObject) -> Handle {
        let (properties, options) = (properties.non_null(thread)?, &vm().options);
        let command = options.property("sun.java.command").unwrap_or_default();
        let arguments = options.vm_arguments.join(" ");
        for (key, value) in [("sun.java.command", command), ("sun.jvm.flags", ""), ("sun.jvm.args", &arguments)] {
            let (key, value) = (strings::from_str(thread, key)?, strings::from_str(thread, value)?);
            PUT.call_virtual(thread, &[properties.into(), key.into(), value.into()])?;
        }
        Ok(properties)
    }

    /// Where tools look for the counters and the attach socket, whatever `java.io.tmpdir` says.
    fn JVM_GetTemporaryDirectory(thread) -> Handle {
        strings::from_str(thread, perf::TOOL_DIRECTORY)
    }
}

#[unsafe(no_mangle)]
extern "C" fn JVM_CurrentTimeMillis() -> i64 {
    clocks::current_time_millis()
}

#[unsafe(no_mangle)]
extern "C" fn JVM_NanoTime() -> i64 {
    clocks::nano_time()
}

#[unsafe(no_mangle)]
extern "C" fn JVM_GetNanoTimeAdjustment(_: &Thread, _class: JObject, offset_seconds: i64) -> i64 {
    clocks::nanos_since(offset_seconds)
}

#[unsafe(no_mangle)]
extern "C" fn JVM_ActiveProcessorCount() -> i32 {
    vm().options.processors as i32
}

#[unsafe(no_mangle)]
extern "C" fn JVM_IsUseContainerSupport() -> bool {
    flags::USE_CONTAINER_SUPPORT.get()
}

#[unsafe(no_mangle)]
extern "C" fn JVM_IsSupportedJNIVersion(version: i32) -> bool {
    jni::is_supported_version(version)
}

#[unsafe(no_mangle)]
extern "C" fn JVM_SupportsCX8() -> bool {
    cfg!(target_has_atomic = "64")
}

/// Only Windows has paths to normalise.
#[unsafe(no_mangle)]
extern "C" fn JVM_NativePath(path: *mut c_char) -> *mut c_char {
    path
}

/// A notice before the shutdown hooks, for work that needs a live class library. This VM has none.
#[unsafe(no_mangle)]
extern "C" fn JVM_BeforeHalt() {}

#[unsafe(no_mangle)]
extern "C" fn JVM_Halt(status: i32) {
    let thread = Thread::current();
    thread.running(|| vm().halt(thread, status))
}
