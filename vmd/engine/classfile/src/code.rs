//! A method's `Code` attribute and its debugging tables.

use crate::attributes::{Attributes, Entry, Table, entry};
use crate::instruction::Instructions;
use crate::pool::ConstantPool;
use crate::reader::Reader;

entry! {
    /// An exception handler at `handler` for `start..end`. `catch_type` is a pool index, or 0 to catch everything.
    Handler { 0: start, 1: end, 2: handler, 3: catch_type }
}
entry! {
    LineNumber { 0: start, 1: line }
}
entry! {
    /// `name` and `descriptor` are pool indexes.
    LocalVariable { 0: start, 1: length, 2: name, 3: descriptor, 4: slot }
}

impl Handler {
    #[inline]
    pub fn covers(&self, bci: usize) -> bool {
        usize::from(self.start) <= bci && bci < usize::from(self.end)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Code<'a> {
    pub max_stack: u16,
    pub max_locals: u16,
    pub bytes: &'a [u8],
    pub handlers: Table<'a, Handler>,
    pub attributes: Attributes<'a>,
}

impl<'a> Code<'a> {
    /// Reads the body of a `Code` attribute.
    pub fn read(body: &'a [u8]) -> Option<Self> {
        Self::read_from(&mut Reader::new(body))
    }

    pub(crate) fn read_from(body: &mut Reader<'a>) -> Option<Self> {
        Some(Self {
            max_stack: body.u16()?,
            max_locals: body.u16()?,
            bytes: body.block()?,
            handlers: body.table()?,
            attributes: Attributes::read(body)?,
        })
    }

    pub fn instructions(&self) -> Instructions<'a> {
        Instructions::new(self.bytes)
    }

    fn entries<T: Entry>(&self, pool: &ConstantPool<'_>, name: &[u8]) -> impl Iterator<Item = T> {
        self.attributes.find_all(pool, name).filter_map(|body| Reader::new(body).table()).flatten()
    }

    pub fn line_numbers(&self, pool: &ConstantPool<'_>) -> impl Iterator<Item = LineNumber> {
        self.entries(pool, b"LineNumberTable")
    }

    pub fn local_variables(&self, pool: &ConstantPool<'_>) -> impl Iterator<Item = LocalVariable> {
        self.entries(pool, b"LocalVariableTable")
    }

    /// The source line of the instruction at `bci`. Among duplicate entries it picks the one that HotSpot does.
    pub fn line_at(&self, pool: &ConstantPool<'_>, bci: usize) -> Option<u16> {
        let mut nearest: Option<LineNumber> = None;
        for entry in self.line_numbers(pool) {
            if usize::from(entry.start) == bci {
                return Some(entry.line);
            }
            if usize::from(entry.start) < bci && nearest.is_none_or(|nearest| entry.start >= nearest.start) {
                nearest = Some(entry);
            }
        }
        nearest.map(|entry| entry.line)
    }

    /// The name of the variable in `slot` at `bci`. As on HotSpot, a scope includes its end.
    pub fn local_name(&self, pool: &ConstantPool<'a>, slot: u16, bci: usize) -> Option<&'a [u8]> {
        let in_scope = |variable: &LocalVariable| {
            let start = usize::from(variable.start);
            variable.slot == slot && (start..=start + usize::from(variable.length)).contains(&bci)
        };
        pool.utf8(self.local_variables(pool).find(in_scope)?.name)
    }
}
