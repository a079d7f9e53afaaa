//! Reads one object's contents from the file.
//!
//! ```text
//! instance          tag  id  trace  class   bytes  values
//! object array      tag  id  trace  length  class  elements
//! primitive array   tag  id  trace  length  type   elements
//! ```

use std::ops::Range;

use vmd_hprof::{Record, Type};

use crate::catalog::Shape;
use crate::duplicates::Coding;
use crate::{ClassId, Heap, Id, Node, Result, number};

/// How much of a string is read.
const MAX_TEXT_UNITS: u64 = 200;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Object(Node),
    /// A reference to something that is not in the dump.
    Missing(Id),
    /// As Java would print it.
    Primitive(String),
}

/// A field, or one of a class's references to its superclass and loader.
pub struct Member {
    pub name: String,
    /// `None` for what is no field in Java.
    pub declared_in: Option<ClassId>,
    pub weak: bool,
    pub value: Value,
}

fn header_length(shape: Shape, id_size: usize) -> u64 {
    match shape {
        Shape::Instance | Shape::Array(Type::Object) => 9 + 2 * id_size as u64,
        Shape::Array(_) => 10 + id_size as u64,
    }
}

pub(crate) fn record_length(record: &Record<'_>, id_size: usize) -> Option<u64> {
    let (shape, contents) = match *record {
        Record::Instance { values, .. } => (Shape::Instance, values),
        Record::ObjectArray { elements, .. } => (Shape::Array(Type::Object), elements),
        Record::PrimitiveArray { kind, elements, .. } => (Shape::Array(kind), elements),
        _ => return None,
    };
    Some(header_length(shape, id_size) + contents.len() as u64)
}

impl Heap {
    pub fn id(&self, node: Node) -> Result<Id> {
        match self.mirrored(node) {
            Some(class) => Ok(self.catalog[class].record.id),
            None => Ok(number(&self.source.read(self.offset(node) + 1, self.catalog.id_size)?)),
        }
    }

    /// Its class's name, or `class NAME` for a class.
    pub fn type_name(&self, node: Node) -> String {
        match self.mirrored(node) {
            Some(class) => format!("class {}", self.catalog[class].name),
            None => self.class(node).name.clone(),
        }
    }

    fn contents(&self, node: Node, range: Range<u64>) -> Result<Vec<u8>> {
        let start = self.offset(node) + header_length(self.class(node).shape, self.catalog.id_size);
        self.source.read(start + range.start, (range.end - range.start) as usize)
    }

    fn value(&self, kind: Type, bits: u64) -> Value {
        Value::Primitive(match kind {
            Type::Object if bits == 0 => return Value::Null,
            Type::Object => return self.find(bits).map_or(Value::Missing(bits), Value::Object),
            Type::Boolean => (bits != 0).to_string(),
            Type::Char => char::from_u32(bits as u32).map_or(format!("'\\u{bits:04x}'"), |char| format!("{char:?}")),
            Type::Float => format!("{:?}", f32::from_bits(bits as u32)),
            Type::Double => format!("{:?}", f64::from_bits(bits)),
            Type::Byte => (bits as i8).to_string(),
            Type::Short => (bits as i16).to_string(),
            Type::Int => (bits as i32).to_string(),
            Type::Long => bits.cast_signed().to_string(),
        })
    }

    /// An instance's fields or a class's static ones. An array has none.
    pub fn members(&self, node: Node) -> Result<Vec<Member>> {
        let catalog = &self.catalog;
        if let Some(class) = self.mirrored(node) {
            let record = &catalog[class].record;
            let statics = record.statics.iter().map(|(field, bits)| (catalog.symbol(field.name), field.kind, *bits));
            let own = [
                ("<superclass>", record.superclass),
                ("<loader>", record.loader),
                ("<signers>", record.signers),
                ("<protection domain>", record.protection_domain),
            ];
            let own = own.into_iter().filter(|(_, id)| *id != 0).map(|(name, id)| (name, Type::Object, id));
            let member = |(name, kind, bits): (&str, _, _)| Member {
                name: name.to_owned(),
                declared_in: Some(class).filter(|_| !name.starts_with('<')),
                weak: false,
                value: self.value(kind, bits),
            };
            return Ok(statics.chain(own).map(member).collect());
        }
        let class = self.class(node);
        let (Shape::Instance, Some(length)) = (class.shape, class.value_bytes) else { return Ok(Vec::new()) };
        let values = self.contents(node, 0..length as u64)?;
        let members = class.slots.iter().map(|slot| Member {
            name: catalog.symbol(slot.name).to_owned(),
            declared_in: Some(slot.declared_in),
            weak: slot.weak,
            value: self.value(slot.kind, number(&values[slot.offset..][..slot.kind.size(catalog.id_size)])),
        });
        Ok(members.collect())
    }

    /// The value of the field with this name that is declared furthest up, which is the JDK's own.
    fn member(&self, node: Node, name: &str) -> Result<Option<Value>> {
        Ok(self.members(node)?.into_iter().rfind(|member| member.name == name).map(|member| member.value))
    }

    pub(crate) fn field(&self, node: Node, name: &str) -> Result<Option<Node>> {
        Ok(if let Some(Value::Object(target)) = self.member(node, name)? { Some(target) } else { None })
    }

    /// The type of its elements and their number.
    fn array(&self, node: Node) -> Result<Option<(Type, u64)>> {
        let (Shape::Array(kind), None) = (self.class(node).shape, self.mirrored(node)) else { return Ok(None) };
        Ok(Some((kind, number(&self.source.read(self.offset(node) + 5 + self.catalog.id_size as u64, 4)?))))
    }

    /// `None` unless it is an array.
    pub fn length(&self, node: Node) -> Result<Option<u64>> {
        Ok(self.array(node)?.map(|(_, length)| length))
    }

    /// Those of an array's elements that have these indexes.
    pub fn elements(&self, node: Node, range: Range<u64>) -> Result<Vec<Value>> {
        let Some((kind, length)) = self.array(node)? else { return Ok(Vec::new()) };
        let size = kind.size(self.catalog.id_size);
        let bytes = self.contents(node, range.start.min(length) * size as u64..range.end.min(length) * size as u64)?;
        Ok(bytes.chunks_exact(size).map(|element| self.value(kind, number(element))).collect())
    }

    /// Where an array of objects first holds `target`.
    pub(crate) fn position(&self, array: Node, target: Node) -> Result<Option<u64>> {
        const STEP: u64 = 1 << 16;
        let Some((Type::Object, length)) = self.array(array)? else { return Ok(None) };
        let (id, size) = (self.id(target)?, self.catalog.id_size);
        for start in (0..length).step_by(STEP as usize) {
            let bytes = self.contents(array, start * size as u64..(start + STEP).min(length) * size as u64)?;
            if let Some(index) = bytes.chunks_exact(size).position(|element| number(element) == id) {
                return Ok(Some(start + index as u64));
            }
        }
        Ok(None)
    }

    /// The beginning of a `String` or a `char[]`.
    pub fn text(&self, node: Node) -> Result<Option<String>> {
        match &*self.class(node).name {
            "char[]" => self.decode(node, Coding::Plain),
            "java.lang.String" => {
                let is_wide = self.member(node, "coder")? == Some(Value::Primitive("1".to_owned()));
                let Some(array) = self.field(node, "value")? else { return Ok(None) };
                self.decode(array, if is_wide { Coding::Utf16 } else { Coding::Plain })
            }
            _ => Ok(None),
        }
    }

    pub(crate) fn decode(&self, array: Node, coding: Coding) -> Result<Option<String>> {
        let (unit, length, decode): (_, _, fn(&[u8]) -> u16) = match (self.array(array)?, coding) {
            (Some((Type::Char, length)), _) => (2, length, |unit| number(unit) as u16),
            // These are in the VM's byte order, which the dump does not give.
            (Some((Type::Byte, length)), Coding::Utf16) => {
                (2, length / 2, |unit| u16::from_le_bytes([unit[0], unit[1]]))
            }
            (Some((Type::Byte, length)), _) => (1, length, |unit| unit[0].into()),
            _ => return Ok(None),
        };
        let bytes = self.contents(array, 0..length.min(MAX_TEXT_UNITS) * unit)?;
        let text = String::from_utf16_lossy(&bytes.chunks_exact(unit as usize).map(decode).collect::<Vec<_>>());
        Ok(Some(if length > MAX_TEXT_UNITS { text + "…" } else { text }))
    }

    /// What the field `name` of a thread or class loader says.
    pub(crate) fn given_name(&self, node: Node) -> Result<Option<String>> {
        self.field(node, "name")?.map_or(Ok(None), |name| self.text(name))
    }
}
