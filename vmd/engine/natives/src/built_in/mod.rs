//! Native methods written in Rust. Some have no library behind them; others are too hot for a JNI transition.

pub mod array_copy;
pub mod clocks;
mod image;
mod language;
mod memory;
pub mod perf;
pub mod references;
mod unsafe_access;
mod unsafe_objects;

use vmd_runtime::natives::NativeCall;
use vmd_runtime::{MethodRef, Value, java};

pub fn find(method: MethodRef) -> Option<NativeCall> {
    if !method.class.loader.is_boot() {
        return None;
    }
    let [class, name, descriptor] = [method.class.name, method.name, method.descriptor].map(str::from_utf8);
    let (class, name, descriptor) = (class.ok()?, name.ok()?, descriptor.ok()?);
    let own: Option<NativeCall> = match (class, name) {
        // What these would register is found here by name.
        (
            "jdk/internal/misc/Unsafe" | "jdk/internal/misc/ScopedMemoryAccess" | "jdk/internal/perf/Perf",
            "registerNatives",
        ) => Some(|_, _| Ok(Value::Void)),
        ("jdk/internal/vm/vector/VectorSupport", "registerNatives") => Some(|_, _| Ok(0.into())),
        // No vector instructions are used, for which the class library has a fallback.
        ("jdk/internal/vm/vector/VectorSupport", "getMaxLaneCount") => Some(|_, _| Ok((-1).into())),
        ("jdk/internal/misc/ScopedMemoryAccess", "closeScope0") => Some(memory::close_scope),
        ("jdk/internal/foreign/abi/ProgrammableInvoker" | "jdk/internal/foreign/abi/ProgrammableUpcallHandler", _) => {
            Some(|thread, _| thread.throw(java::UNSATISFIED_LINK, "vmd-java has no jdk.incubator.foreign.CLinker"))
        }
        ("jdk/internal/misc/Unsafe", _) => {
            unsafe_access::find(name).or_else(|| memory::find(name)).or_else(|| unsafe_objects::find(name))
        }
        ("jdk/internal/jimage/NativeImageBuffer", "getNativeMap") => Some(image::native_map),
        ("jdk/internal/perf/Perf", _) => perf::find(name),
        ("java/lang/ref/Reference" | "java/lang/ref/PhantomReference", _) => references::find(name),
        _ => language::find(class, name),
    };
    own.or_else(|| crate::reflection::find(class, name, descriptor))
}
