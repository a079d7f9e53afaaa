//! HotSpot's counter file, `/tmp/hsperfdata_<user>/<pid>`, in version 2.0 of its format.
//!
//! ```text
//! prologue  0 magic   4 byte order   5 major   6 minor   7 accessible   8 bytes used   12 overflow
//!          16 modification time      24 first entry      28 entry count
//! entry     0 length  4 name offset  8 vector length     12 type   13 flags   14 unit   15 variability
//!          16 data offset            20 name, NUL, padding, data, padding to 8 bytes
//! ```
//!
//! Readers take no lock, so one reading may mix values from two moments.

mod reader;
mod writer;

pub use reader::{Counter, FormatError, Selection, Snapshot, Value};
pub use writer::{DEFAULT_SIZE, LongCounter, PerfMemory, StringCounter};

const MAGIC: [u8; 4] = [0xca, 0xfe, 0xc0, 0xc0];
const MAJOR_VERSION: u8 = 2;

/// Offsets in the prologue.
mod prologue {
    pub const BYTE_ORDER: usize = 4;
    pub const MAJOR: usize = 5;
    pub const MINOR: usize = 6;
    pub const ACCESSIBLE: usize = 7;
    pub const USED: usize = 8;
    pub const OVERFLOW: usize = 12;
    pub const MODIFIED: usize = 16;
    pub const FIRST_ENTRY: usize = 24;
    pub const COUNT: usize = 28;
    pub const SIZE: usize = 32;
}

/// Offsets in an entry's header.
mod entry {
    pub const NAME_OFFSET: usize = 4;
    pub const VECTOR_LENGTH: usize = 8;
    pub const TYPE: usize = 12;
    pub const FLAGS: usize = 13;
    pub const UNIT: usize = 14;
    pub const VARIABILITY: usize = 15;
    pub const DATA_OFFSET: usize = 16;
    pub const HEADER_SIZE: usize = 20;
}

/// What a counter measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    None = 1,
    Bytes = 2,
    Ticks = 3,
    Events = 4,
    String = 5,
    Hertz = 6,
}

impl Unit {
    /// The unit with this code in the file, which `jdk.internal.perf.Perf` uses too.
    pub fn from_code(code: u8) -> Option<Self> {
        [Self::None, Self::Bytes, Self::Ticks, Self::Events, Self::String, Self::Hertz]
            .into_iter()
            .find(|unit| *unit as u8 == code)
    }
}

/// How a counter changes. The JDK's tools read a constant only once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variability {
    Constant = 1,
    Monotonic = 2,
    Variable = 3,
}

impl Variability {
    /// The variability with this code in the file, which `jdk.internal.perf.Perf` uses too.
    pub fn from_code(code: u8) -> Option<Self> {
        [Self::Constant, Self::Monotonic, Self::Variable].into_iter().find(|variability| *variability as u8 == code)
    }
}

#[cfg(test)]
mod tests;
