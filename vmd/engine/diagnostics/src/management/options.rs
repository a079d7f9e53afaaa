//! The flags, as `HotSpotDiagnosticMXBean` sees them.

use vmd_runtime::flags::{self, Flag, Kind, Origin, Value};
use vmd_runtime::foreign::JObject;
use vmd_runtime::{Handle, Result, Thread, entry, java, jdk, strings};

use crate::settings;

/// `jmmVMGlobal`
#[repr(C)]
pub struct Global {
    name: JObject,
    /// A `jvalue`.
    value: u64,
    kind: i32,
    origin: i32,
    /// Bit 0 for writeable, bit 1 for listed among the diagnostic options.
    attributes: u32,
    reserved: [usize; 2],
}

/// The strings in the result are local references of the calling thread's present scope.
fn describe(thread: &Thread, flag: &Flag) -> Result<Global> {
    let string = |text: &str| strings::from_str(thread, text).map(Handle::slot);
    let (kind, value) = match flag.value() {
        Value::Bool(on) => (1, on.into()),
        Value::Text(text) => (2, string(&text)? as u64),
        Value::Signed(number) => (3, number.cast_unsigned()),
        Value::Unsigned(number) => (3, number),
        Value::Double(number) => (4, number.to_bits()),
    };
    let origin = match flag.origin() {
        Origin::Default => 1,
        Origin::CommandLine => 2,
        Origin::Management => 3,
        Origin::Environment => 4,
        Origin::ConfigFile => 5,
        Origin::Ergonomic => 6,
        Origin::Attach => 7,
    };
    // SAFETY: a handle's slot is a root.
    let name = unsafe { JObject::of_slot(string(flag.name)?) };
    Ok(Global { name, value, kind, origin, attributes: if flag.manageable { 0b11 } else { 0 }, reserved: [0; 2] })
}

/// Fills in the named flags, or all of them, and returns how many it found. Unlike an `entry!` this opens no scope,
/// since it hands several references to its caller.
pub extern "C" fn values(thread: &'static Thread, names: JObject, globals: *mut Global, capacity: i32) -> i32 {
    thread.running(|| {
        let named = |names: Handle, index| names.element(thread, index).map(strings::to_string);
        let chosen: Vec<_> = match names.get() {
            Some(names) => (0..names.length()).map(|index| flags::find(&named(names, index)?)).collect(),
            None => flags::sorted().into_iter().map(Some).collect(),
        };
        let mut found = 0;
        for (index, flag) in chosen.into_iter().enumerate().take(capacity.max(0) as usize) {
            let Ok(global) = flag.map(|flag| describe(thread, flag)).transpose() else { return 0 };
            found += i32::from(global.is_some());
            // SAFETY: the caller has room for `capacity` entries. All zeroes, and so a null name, mean "unknown".
            unsafe { globals.add(index).write(global.unwrap_or(std::mem::zeroed())) };
        }
        found
    })
}

entry! {
    pub fn names(thread) -> Handle {
        thread.new_array_from(jdk::STRING.get(), flags::sorted(), |flag| strings::from_str(thread, flag.name).map(Some))
    }

    /// `value` is a `jvalue` of the flag's type.
    pub fn set(thread, name: JObject, value: u64) {
        let name = strings::to_string(name.non_null(thread)?);
        let text = match flags::find(&name).map(|flag| flag.kind) {
            Some(Kind::Bool) => (value as u8 != 0).to_string(),
            Some(Kind::Double) => f64::from_bits(value).to_string(),
            // SAFETY: for a text flag the caller passes a `jstring`.
            Some(Kind::Text) => strings::to_string(unsafe { JObject::of_slot(value as *mut _) }.non_null(thread)?),
            _ => value.cast_signed().to_string(),
        };
        settings::set_flag(&name, &text, Origin::Management).or_else(|why| thread.throw(java::ILLEGAL_ARGUMENT, why))
    }
}
