//! Parses a copy of a counter file, which is untrusted input.
#![forbid(unsafe_code)]

use std::fmt;
use std::ops::Range;

use crate::{MAGIC, MAJOR_VERSION, Unit, Variability, entry, prologue};

/// Why some bytes are not a counter file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormatError {
    NotACounterFile,
    UnknownVersion(u8),
    BadEntry { offset: usize },
}

impl fmt::Display for FormatError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotACounterFile => write!(f, "not a counter file"),
            Self::UnknownVersion(major) => write!(f, "counter file of unknown version {major}"),
            Self::BadEntry { offset } => write!(f, "damaged counter at offset {offset}"),
        }
    }
}

impl std::error::Error for FormatError {}

/// A counter's value. Text has no stated encoding and may be cut inside a character.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Long(i64),
    Text(&'a [u8]),
}

/// One counter, borrowed from the file's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter<'a> {
    pub name: &'a str,
    pub value: Value<'a>,
    pub unit: Unit,
    pub variability: Variability,
    pub supported: bool,
}

/// The counters of one reading, in the file's order.
#[derive(Debug)]
pub struct Snapshot<'a> {
    /// Whether the VM has finished starting.
    pub accessible: bool,
    pub counters: Vec<Counter<'a>>,
    /// The prologue's fields, which the JDK's tools show as counters named `sun.perfdata.*`.
    pub prologue: [Counter<'a>; 6],
}

impl<'a> Snapshot<'a> {
    /// Parses a whole file. Counters that are neither a long nor a string are left out, as the JDK's tools do.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, FormatError> {
        let file = Fields::of_file(bytes)?;
        Ok(Self::of_entries(file, &file.entries()?))
    }

    fn of_entries(file: Fields<'a>, entries: &[Range<usize>]) -> Self {
        let bytes = file.bytes;
        let counters = entries.iter().filter_map(|entry| file.counter_at(entry)).collect();
        let size = |offset| file.size(offset).unwrap_or(0) as i64;
        let fields = [
            ("sun.perfdata.majorVersion", MAJOR_VERSION.into(), Unit::None, Variability::Constant),
            ("sun.perfdata.minorVersion", bytes[prologue::MINOR].into(), Unit::None, Variability::Constant),
            ("sun.perfdata.size", bytes.len() as i64, Unit::Bytes, Variability::Monotonic),
            ("sun.perfdata.used", size(prologue::USED), Unit::Bytes, Variability::Monotonic),
            ("sun.perfdata.overflow", size(prologue::OVERFLOW), Unit::Bytes, Variability::Monotonic),
            ("sun.perfdata.timestamp", file.long(prologue::MODIFIED).unwrap_or(0), Unit::Ticks, Variability::Monotonic),
        ];
        let counter = |(name, value, unit, variability)| Counter {
            name,
            value: Value::Long(value),
            unit,
            variability,
            supported: false,
        };
        Self { accessible: bytes[prologue::ACCESSIBLE] != 0, counters, prologue: fields.map(counter) }
    }

    /// The value of the counter with this name.
    pub fn get(&self, name: &str) -> Option<Value<'a>> {
        self.counters.iter().find(|counter| counter.name == name).map(|counter| counter.value)
    }

    /// The value of a string counter.
    pub fn text(&self, name: &str) -> Option<String> {
        match self.get(name)? {
            Value::Text(text) => Some(String::from_utf8_lossy(text).into_owned()),
            Value::Long(_) => None,
        }
    }

    /// The value of a long counter.
    pub fn long(&self, name: &str) -> Option<i64> {
        match self.get(name)? {
            Value::Long(value) => Some(value),
            Value::Text(_) => None,
        }
    }
}

/// Remembers where some counters lie, so that repeated readings of one file parse only those.
#[derive(Debug, Default)]
pub struct Selection {
    /// As it was when `entries` were found. It changes whenever a counter is added.
    prologue: [u8; prologue::SIZE],
    entries: Vec<Range<usize>>,
}

impl Selection {
    /// Like [`Snapshot::parse`], with only the counters that are `wanted`, which must be the same on every call.
    pub fn parse<'a>(&mut self, bytes: &'a [u8], wanted: impl Fn(&str) -> bool) -> Result<Snapshot<'a>, FormatError> {
        let file = Fields::of_file(bytes)?;
        if !bytes.starts_with(&self.prologue) {
            self.entries = file.entries()?;
            self.entries.retain(|entry| file.counter_at(entry).is_some_and(|counter| wanted(counter.name)));
            self.entries.shrink_to_fit();
            self.prologue.copy_from_slice(&bytes[..prologue::SIZE]);
        }
        Ok(Snapshot::of_entries(file, &self.entries))
    }
}

#[derive(Clone, Copy)]
struct Fields<'a> {
    bytes: &'a [u8],
    little_endian: bool,
}

impl<'a> Fields<'a> {
    fn of_file(bytes: &'a [u8]) -> Result<Self, FormatError> {
        if bytes.len() < prologue::SIZE || !bytes.starts_with(&MAGIC) {
            return Err(FormatError::NotACounterFile);
        }
        if bytes[prologue::MAJOR] != MAJOR_VERSION {
            return Err(FormatError::UnknownVersion(bytes[prologue::MAJOR]));
        }
        Ok(Self { bytes, little_endian: bytes[prologue::BYTE_ORDER] != 0 })
    }

    fn entries(self) -> Result<Vec<Range<usize>>, FormatError> {
        let mut offset = self.size(prologue::FIRST_ENTRY).ok_or(FormatError::NotACounterFile)?;
        let mut entries = Vec::new();
        for _ in 0..self.size(prologue::COUNT).ok_or(FormatError::NotACounterFile)? {
            let damaged = FormatError::BadEntry { offset };
            let length = self.size(offset).ok_or(damaged)?;
            // HotSpot counts an entry before it fills it in.
            if length == 0 {
                break;
            }
            if length < entry::HEADER_SIZE || offset + length > self.bytes.len() {
                return Err(damaged);
            }
            entries.push(offset..offset + length);
            offset += length;
        }
        Ok(entries)
    }

    fn counter_at(self, entry: &Range<usize>) -> Option<Counter<'a>> {
        Self { bytes: self.bytes.get(entry.clone())?, ..self }.counter()
    }

    fn size(self, offset: usize) -> Option<usize> {
        let field = *self.bytes.get(offset..)?.first_chunk()?;
        usize::try_from(if self.little_endian { i32::from_le_bytes(field) } else { i32::from_be_bytes(field) }).ok()
    }

    fn long(self, offset: usize) -> Option<i64> {
        let field = *self.bytes.get(offset..)?.first_chunk()?;
        Some(if self.little_endian { i64::from_le_bytes(field) } else { i64::from_be_bytes(field) })
    }

    fn counter(self) -> Option<Counter<'a>> {
        let name = str::from_utf8(until_nul(self.bytes.get(self.size(entry::NAME_OFFSET)?..)?)).ok()?;
        let data = self.size(entry::DATA_OFFSET)?;
        let unit = Unit::from_code(self.bytes[entry::UNIT])?;
        let value = match (self.bytes[entry::TYPE], self.size(entry::VECTOR_LENGTH)?) {
            (b'J', 0) => Value::Long(self.long(data)?),
            (b'B', length) if unit == Unit::String => Value::Text(until_nul(self.bytes.get(data..data + length)?)),
            _ => return None,
        };
        let variability = Variability::from_code(self.bytes[entry::VARIABILITY])?;
        Some(Counter { name, value, unit, variability, supported: self.bytes[entry::FLAGS] & 1 != 0 })
    }
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    std::ffi::CStr::from_bytes_until_nul(bytes).map_or(bytes, |text| text.to_bytes())
}
