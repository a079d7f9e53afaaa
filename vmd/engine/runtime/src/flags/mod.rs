//! The `-XX:` flags. One table (`table.rs`) serves the launcher, `jinfo`, `-XX:+PrintFlagsFinal` and `docs/flags.md`.
//!
//! Each row is a static: `flags::PRINT_COMPILATION.get()` is one relaxed load. Flags are written by the launcher before
//! any other thread exists, and manageable ones later by the attach listener or a bean. No other data is published
//! through a flag, so relaxed ordering is enough.

#[cfg(test)]
mod page;
mod table;

pub use table::*;

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, RangeInclusive};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

/// Finds a flag by the name that follows `-XX:`.
pub fn find(name: &str) -> Option<&'static Flag> {
    ALL.iter().copied().find(|flag| flag.name == name)
}

/// Every flag, in the order of their names.
pub fn sorted() -> Vec<&'static Flag> {
    let mut flags = ALL.to_vec();
    flags.sort_unstable_by_key(|flag| flag.name);
    flags
}

pub(crate) fn outline() -> crate::outline::Entries {
    use std::mem::offset_of;
    let (sample, start) = (ALL[0], crate::outline::address_of(ALL[0]));
    vec![
        ("flags", ALL.as_ptr().addr()),
        ("flag_count", ALL.len()),
        ("flag_name", offset_of!(Flag, name)),
        ("flag_kind", offset_of!(Flag, kind)),
        ("flag_bits", offset_of!(Flag, bits)),
        ("flag_text", sample.text.data_ptr().addr() - start),
        ("flag_origin", sample.origin.data_ptr().addr() - start),
        ("flag_is_default", Origin::Default as usize),
        ("flag_is_bool", Kind::Bool as usize),
        ("flag_is_signed", Kind::Signed as usize),
        ("flag_is_double", Kind::Double as usize),
        ("flag_is_text", Kind::Text as usize),
    ]
}

/// Reads a number as the command line writes it: decimal or `0x` hex, with an optional `k`, `m`, `g` or `t`.
pub fn parse_size(text: &str) -> Option<u64> {
    let unit = text.chars().next_back().and_then(|last| "kmgt".find(last.to_ascii_lowercase()));
    let digits = if unit.is_some() { &text[..text.len() - 1] } else { text };
    let number = match digits.strip_prefix("0x").or_else(|| digits.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok()?,
        None if digits.starts_with('+') => return None,
        None => digits.parse().ok()?,
    };
    number.checked_mul(unit.map_or(1, |unit| 1 << (10 * (unit + 1))))
}

/// How a flag's value is written and stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    Bool,
    Signed,
    Unsigned,
    Double,
    Text,
}

/// Who gave a flag its present value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Origin {
    Default,
    CommandLine,
    Environment,
    ConfigFile,
    Management,
    Ergonomic,
    Attach,
}

impl Origin {
    /// The word that `-XX:+PrintFlagsFinal` shows.
    pub fn name(self) -> &'static str {
        match self {
            Origin::Default => "default",
            Origin::CommandLine => "command line",
            Origin::Environment => "environment",
            Origin::ConfigFile => "config file",
            Origin::Management => "management",
            Origin::Ergonomic => "ergonomic",
            Origin::Attach => "attach",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Double(f64),
    Text(String),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Value::Bool(value) => value.fmt(f),
            Value::Signed(value) => value.fmt(f),
            Value::Unsigned(value) => value.fmt(f),
            Value::Double(value) => f.pad(&format!("{value:.6}")),
            Value::Text(value) => value.fmt(f),
        }
    }
}

/// Why a flag did not take a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SetError {
    Malformed(Kind),
    OutOfRange(RangeInclusive<i64>),
}

impl fmt::Display for SetError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            SetError::Malformed(Kind::Bool) => f.write_str("flag value must be a boolean (1/0 or true/false)"),
            SetError::Malformed(Kind::Signed) => f.write_str("flag value must be an integer"),
            SetError::Malformed(Kind::Unsigned) => f.write_str("flag value must be an unsigned integer"),
            SetError::Malformed(Kind::Double | Kind::Text) => f.write_str("flag value must be a number"),
            SetError::OutOfRange(range) => {
                write!(f, "flag value is outside the allowed range [ {} ... {} ]", range.start(), range.end())
            }
        }
    }
}

impl std::error::Error for SetError {}

/// One row of the table, whatever its type.
pub struct Flag {
    pub name: &'static str,
    /// HotSpot's name for the type, such as `uintx`.
    pub type_name: &'static str,
    pub kind: Kind,
    /// Whether it may be set while the VM runs.
    pub manageable: bool,
    pub description: &'static str,
    range: Option<RangeInclusive<i64>>,
    default_bits: u64,
    bits: AtomicU64,
    text: Mutex<String>,
    origin: Mutex<Origin>,
}

impl Flag {
    pub fn value(&self) -> Value {
        match self.kind {
            Kind::Text => Value::Text(self.text.lock().clone()),
            _ => self.decode(self.bits.load(Relaxed)),
        }
    }

    pub fn default_value(&self) -> Value {
        self.decode(self.default_bits)
    }

    pub fn origin(&self) -> Origin {
        *self.origin.lock()
    }

    /// Whether the user chose the value, rather than the table or the launcher's ergonomics.
    pub fn is_explicit(&self) -> bool {
        !matches!(self.origin(), Origin::Default | Origin::Ergonomic)
    }

    /// Sets the flag from its written form. The caller checks `manageable`, where that matters.
    pub fn parse_and_set(&self, text: &str, origin: Origin) -> Result<(), SetError> {
        let bits = match self.kind {
            Kind::Bool => match text {
                "1" | "true" => Some(1),
                "0" | "false" => Some(0),
                _ => None,
            },
            Kind::Signed => {
                let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
                parse_size(digits).and_then(|size| i64::try_from(size).ok()).map(|size| (sign * size).cast_unsigned())
            }
            Kind::Unsigned => parse_size(text),
            Kind::Double => text.parse::<f64>().ok().filter(|number| number.is_finite()).map(f64::to_bits),
            Kind::Text => {
                text.clone_into(&mut self.text.lock());
                Some(0)
            }
        };
        let bits = bits.ok_or(SetError::Malformed(self.kind))?;
        if let Some(range) = &self.range {
            let within = match self.kind {
                Kind::Double => (*range.start() as f64..=*range.end() as f64).contains(&f64::from_bits(bits)),
                _ => range.contains(&bits.cast_signed()),
            };
            if !within {
                return Err(SetError::OutOfRange(range.clone()));
            }
        }
        self.store(bits, origin);
        Ok(())
    }

    /// The flag as an argument that would give it its present value: `-XX:+Name` or `-XX:Name=value`.
    pub fn as_argument(&self) -> String {
        match self.value() {
            Value::Bool(on) => format!("-XX:{}{}", if on { '+' } else { '-' }, self.name),
            value => format!("-XX:{}={value}", self.name),
        }
    }

    /// The flag's line in `-XX:+PrintFlagsFinal` and `VM.flags -all`.
    pub fn table_row(&self) -> String {
        let group = if self.manageable { "{manageable}" } else { "{product}" };
        format!(
            "{:>9} {:<39}  = {:<30} {group:>20} {{{}}}",
            self.type_name,
            self.name,
            self.value(),
            self.origin().name()
        )
    }

    fn store(&self, bits: u64, origin: Origin) {
        self.bits.store(bits, Relaxed);
        *self.origin.lock() = origin;
    }

    fn decode(&self, bits: u64) -> Value {
        match self.kind {
            Kind::Bool => Value::Bool(bits != 0),
            Kind::Signed => Value::Signed(bits.cast_signed()),
            Kind::Unsigned => Value::Unsigned(bits),
            Kind::Double => Value::Double(f64::from_bits(bits)),
            Kind::Text => Value::Text(String::new()),
        }
    }
}

/// A flag whose value has the Rust type `T`.
pub struct Typed<T>(Flag, PhantomData<T>);

impl<T> Deref for Typed<T> {
    type Target = Flag;

    fn deref(&self) -> &Flag {
        &self.0
    }
}

macro_rules! scalar_accessors {
    ($($type:ty, $decode:expr, $encode:expr;)*) => {$(
        impl Typed<$type> {
            #[inline]
            pub fn get(&self) -> $type {
                $decode(self.0.bits.load(Relaxed))
            }

            pub fn set(&self, value: $type, origin: Origin) {
                self.0.store($encode(value), origin);
            }

            /// The value, if the user chose it.
            pub fn explicit(&self) -> Option<$type> {
                self.is_explicit().then(|| self.get())
            }
        }
    )*};
}

scalar_accessors! {
    bool, |bits| bits != 0, u64::from;
    i64, u64::cast_signed, i64::cast_unsigned;
    u64, u64::from, u64::from;
    usize, |bits| bits as usize, |value| value as u64;
    f64, f64::from_bits, f64::to_bits;
}

impl Typed<String> {
    /// The text, unless it is empty.
    pub fn get(&self) -> Option<String> {
        Some(self.0.text.lock().clone()).filter(|text| !text.is_empty())
    }
}

/// Declares the table. A row is `STATIC: type Name = default, [in LOW..=HIGH,] product [+ manageable];` under a comment
/// of one line, which users see. `int` and `intx` read as `i64`, `uint` and `uintx` as `u64`, `size_t` as `usize`.
macro_rules! declare_flags {
    ($(#[doc = $doc:literal] $id:ident: $type:ident $name:ident = $default:expr, $(in $range:expr,)? product $(+ $manageable:ident)?;)*) => {
        $(
            #[doc = $doc]
            pub static $id: Typed<declare_flags!(@rust $type)> = Typed(
                Flag {
                    name: stringify!($name),
                    type_name: stringify!($type),
                    kind: declare_flags!(@kind $type),
                    manageable: declare_flags!(@manageable $($manageable)?),
                    description: $doc.trim_ascii(),
                    range: declare_flags!(@range $($range)?),
                    default_bits: declare_flags!(@bits $type $default),
                    bits: AtomicU64::new(declare_flags!(@bits $type $default)),
                    text: Mutex::new(String::new()),
                    origin: Mutex::new(Origin::Default),
                },
                PhantomData,
            );
        )*
        /// Every flag, in the order of the table.
        pub static ALL: &[&Flag] = &[$(&$id.0),*];
    };
    (@rust bool) => { bool };
    (@rust int) => { i64 };
    (@rust intx) => { i64 };
    (@rust uint) => { u64 };
    (@rust uintx) => { u64 };
    (@rust size_t) => { usize };
    (@rust double) => { f64 };
    (@rust ccstr) => { String };
    (@kind bool) => { Kind::Bool };
    (@kind int) => { Kind::Signed };
    (@kind intx) => { Kind::Signed };
    (@kind double) => { Kind::Double };
    (@kind ccstr) => { Kind::Text };
    (@kind $unsigned:ident) => { Kind::Unsigned };
    (@bits bool $default:expr) => { $default as u64 };
    (@bits int $default:expr) => { i64::cast_unsigned($default) };
    (@bits intx $default:expr) => { i64::cast_unsigned($default) };
    (@bits double $default:expr) => { f64::to_bits($default) };
    (@bits ccstr $default:expr) => {{ assert!($default.is_empty(), "text flags start empty"); 0 }};
    (@bits $unsigned:ident $default:expr) => { $default };
    (@manageable) => { false };
    (@manageable manageable) => { true };
    (@range) => { None };
    (@range $range:expr) => { Some($range) };
}
use declare_flags;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_units_and_refuse_overflow() {
        assert_eq!(parse_size("512m"), Some(512 << 20));
        assert_eq!(parse_size("2G"), Some(2 << 30));
        assert_eq!(parse_size("0x10k"), Some(16 << 10));
        for bad in ["", "m", "1.5g", "-1", "+1", "12mb", "99999999999t", "é"] {
            assert_eq!(parse_size(bad), None, "{bad}");
        }
    }

    #[test]
    fn a_refused_value_leaves_the_flag_alone() {
        let flag = &HEAP_DUMP_GZIP_LEVEL;
        assert_eq!(flag.parse_and_set("10", Origin::Attach), Err(SetError::OutOfRange(0..=9)));
        assert_eq!(flag.parse_and_set("x", Origin::Attach), Err(SetError::Malformed(Kind::Signed)));
        assert_eq!((flag.get(), flag.origin()), (0, Origin::Default));
        flag.parse_and_set("3", Origin::Attach).unwrap();
        assert_eq!((flag.as_argument().as_str(), flag.explicit()), ("-XX:HeapDumpGzipLevel=3", Some(3)));
    }
}
