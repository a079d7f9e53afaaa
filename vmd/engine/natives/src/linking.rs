//! Binding native methods to C functions, and calling those.

use crate::arch::Call;
use crate::{built_in, jni, libraries};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::collections::BTreeMap;
use std::fmt::Write;
use vmd_classfile::BasicType;
use vmd_runtime::foreign::JObject;
use vmd_runtime::jdk::{self, KnownMethod};
use vmd_runtime::{Arguments, Handle, MethodRef, Result, Thread, Value, java, mutf8, strings};

static FIND_NATIVE: KnownMethod =
    jdk::CLASS_LOADER.method("findNative", "(Ljava/lang/ClassLoader;Ljava/lang/String;)J");

/// A C function, with the types of the Java arguments that it takes.
#[derive(PartialEq, Eq, Hash)]
struct Target {
    function: usize,
    arguments: Box<[BasicType]>,
}

/// Targets are shared and never freed, since a method may be rebound while it runs.
static TARGETS: Mutex<FxHashSet<&Target>> = Mutex::new(FxHashSet::with_hasher(FxBuildHasher));

/// By the agent's environment: what it puts before the names of the native methods that it wraps.
static PREFIXES: Mutex<BTreeMap<usize, Vec<Vec<u8>>>> = Mutex::new(BTreeMap::new());

pub fn set_prefixes(environment: usize, prefixes: Vec<Vec<u8>>) {
    PREFIXES.lock().insert(environment, prefixes);
}

/// The name that a native method had before agents renamed it, and put a wrapper in its place.
fn unprefixed(method: MethodRef) -> Option<&'static [u8]> {
    let (prefixes, mut name) = (PREFIXES.lock(), method.name);
    while let Some(rest) = prefixes.values().flatten().find_map(|prefix| name.strip_prefix(&prefix[..])) {
        name = rest;
    }
    method.class.declared_method(name, method.descriptor).filter(|wrapper| *wrapper != method).map(|_| name)
}

pub fn link(thread: &Thread, method: MethodRef) -> Result<()> {
    if let Some(call) = built_in::find(method) {
        method.native.bind(call, 0);
        return Ok(());
    }
    let parameters = method.descriptor[1..].split(|byte| *byte == b')').next().unwrap_or_default();
    for name in [Some(method.name), unprefixed(method)].into_iter().flatten() {
        let short = format!("Java_{}_{}", mangle(method.class.name), mangle(name));
        let long = format!("{short}__{}", mangle(parameters));
        for symbol in [short, long] {
            if let function @ 1.. = find(thread, method, &symbol)? {
                bind(method, function);
                return Ok(());
            }
        }
    }
    thread.throw(java::UNSATISFIED_LINK, format!("'{}'", method.external_name()))
}

/// The address of the function of this name in the libraries of the method's loader, or 0.
fn find(thread: &Thread, method: MethodRef, name: &str) -> Result<usize> {
    let loader = method.class.loader;
    if loader.is_boot()
        && let function @ 1.. = libraries::find_in_libjava(thread, name)
    {
        return Ok(function);
    }
    let name = strings::from_str(thread, name)?;
    Ok(FIND_NATIVE.call(thread, &[loader.object(thread).into(), name.into()])?.long() as usize)
}

fn mangle(name: &[u8]) -> String {
    let mut mangled = String::with_capacity(name.len());
    for unit in mutf8::decode(name) {
        match u8::try_from(unit) {
            Ok(b'/') => mangled.push('_'),
            Ok(b'_') => mangled.push_str("_1"),
            Ok(b';') => mangled.push_str("_2"),
            Ok(b'[') => mangled.push_str("_3"),
            Ok(plain) if plain.is_ascii_alphanumeric() => mangled.push(plain.into()),
            _ => write!(mangled, "_0{unit:04x}").expect("strings grow"),
        }
    }
    mangled
}

pub fn bind(method: MethodRef, function: usize) {
    let wanted = Target { function, arguments: method.argument_types().collect() };
    let mut targets = TARGETS.lock();
    let target = targets.get(&wanted).copied().unwrap_or_else(|| Box::leak(Box::new(wanted)));
    targets.insert(target);
    method.native.bind(call, std::ptr::from_ref(target) as usize);
}

pub fn c_function(method: MethodRef) -> Option<*const ()> {
    method.native.call()?;
    // SAFETY: a built-in function has 0 here, and any other one of the targets, which are never freed.
    unsafe { (method.native.target() as *const Target).as_ref() }.map(|target| target.function as *const ())
}

fn call(thread: &Thread, arguments: Arguments) -> Result<Value> {
    let method = arguments.method;
    // SAFETY: `bind` pairs this function with a target, and those are never freed.
    let target = unsafe { &*(method.native.target() as *const Target) };
    let mut call = Call::default();
    call.push_integer(std::ptr::from_ref(thread) as u64);
    if method.is_static() {
        call.push_integer(thread.copy_handle(method.class.mirror()).slot() as u64);
    }
    let mut slot = 0;
    for &basic_type in &target.arguments {
        match basic_type {
            BasicType::Reference => call.push_integer(arguments.object(slot).map_or(0, |object| object.slot() as u64)),
            BasicType::Float | BasicType::Double => call.push_float(arguments.long(slot) as u64),
            BasicType::Long => call.push_integer(arguments.long(slot) as u64),
            _ => call.push_integer(arguments.int(slot) as u64),
        }
        slot += basic_type.slots();
    }
    // SAFETY: the library vouches that its function fits the method.
    let outcome = jni::keeping_local_frames(thread, || thread.blocked(|| unsafe { call.make(target.function) }));
    thread.check()?;
    let bits = match method.return_type {
        BasicType::Float | BasicType::Double => outcome.float.to_bits(),
        _ => outcome.integer,
    };
    // SAFETY: the function returned a value of the method's type.
    Ok(unsafe { value_from_c(method.return_type, bits) })
}

/// The value whose C form lies in the low end of `bits`.
///
/// # Safety
/// For a reference, `bits` is a `jobject`.
#[inline]
pub unsafe fn value_from_c(basic_type: BasicType, bits: u64) -> Value {
    match basic_type {
        BasicType::Void => Value::Void,
        BasicType::Boolean => (bits as u8 != 0).into(),
        BasicType::Byte => (bits as i8).into(),
        BasicType::Char => (bits as u16).into(),
        BasicType::Short => (bits as i16).into(),
        BasicType::Int => (bits as i32).into(),
        BasicType::Long => (bits as i64).into(),
        BasicType::Float => f32::from_bits(bits as u32).into(),
        BasicType::Double => f64::from_bits(bits).into(),
        // SAFETY: by the contract.
        BasicType::Reference => Option::<Handle>::into(unsafe { JObject::of_slot(bits as *mut _) }.get()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_mangled_as_jni_specifies() {
        assert_eq!(super::mangle("p/A$b_é[I;".as_bytes()), "p_A_00024b_1_000e9_3I_2");
    }
}
