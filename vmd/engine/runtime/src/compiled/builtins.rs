//! Methods whose "compiled code" is a Rust function, in every mode. None throws or reaches a safepoint.
//!
//! `Math` may differ from `StrictMath` in the last place, but must agree with itself whether its caller is compiled or
//! not. The C library is faster than the JDK's strict functions, and closer to what HotSpot gives.

use crate::jdk::{KnownClass, OBJECT};
use crate::{ClassRef, Method, Result, Thread};
use std::sync::atomic::Ordering::{Relaxed, Release};
use vmd_heap::ObjRef;

static MATH: KnownClass = KnownClass::new("java/lang/Math");

extern "sysv64" fn hash_code(_: &Method, object: ObjRef) -> u32 {
    object.identity_hash(|| {
        let thread = Thread::current();
        thread.scope(|| thread.handle(object).identity_hash(thread)).cast_unsigned()
    })
}

extern "sysv64" fn pow(_: &Method, base: u64, exponent: u64) -> u64 {
    let (base, exponent) = (f64::from_bits(base), f64::from_bits(exponent));
    match exponent {
        2.0 => base * base,
        // C says 1 here.
        _ if base.abs() == 1.0 && !exponent.is_finite() => f64::NAN,
        _ => base.powf(exponent),
    }
    .to_bits()
}

macro_rules! unary {
    ($function:path) => {{
        extern "sysv64" fn entry(_: &Method, bits: u64) -> u64 {
            $function(f64::from_bits(bits)).to_bits()
        }
        entry as *const ()
    }};
}

fn install(class: ClassRef, name: &str, descriptor: &str, entry: *const ()) {
    if let Some(method) = class.declared_method(name.as_bytes(), descriptor.as_bytes()) {
        method.compilation.is_built_in.store(true, Relaxed);
        method.entry.store(entry as usize, Release);
    }
}

pub(crate) fn install_builtins(thread: &Thread) -> Result<()> {
    install(OBJECT.get(), "hashCode", "()I", hash_code as *const ());
    let math = MATH.load(thread)?;
    install(math, "pow", "(DD)D", pow as *const ());
    for (name, entry) in [
        ("sin", unary!(f64::sin)),
        ("cos", unary!(f64::cos)),
        ("tan", unary!(f64::tan)),
        ("exp", unary!(f64::exp)),
        ("log", unary!(f64::ln)),
        ("log10", unary!(crate::arch::log10)),
    ] {
        install(math, name, "(D)D", entry);
    }
    Ok(())
}
