//! Java objects, and what the JDK's classes keep in them. An object is its address, and null is 0.

use std::rc::Rc;

use vmd_hprof::Type;

use crate::classes::{Class, Field};
use crate::{Error, Result, Vm, ensure};

const MAX_STRING_BYTES: u64 = 1 << 26;

impl Vm {
    pub(crate) fn check_objects(&self) -> Result<()> {
        if self.is_collecting { Err(Error::Collecting) } else { Ok(()) }
    }

    pub(crate) fn class_of(&self, object: u64) -> Result<Rc<Class>> {
        self.check_objects()?;
        self.class(self.memory.u32(object, self.table.object_class)?)
    }

    pub(crate) fn size_of(&self, kind: Type) -> u64 {
        kind.size(self.table.reference_size as usize) as u64
    }

    /// The bits of a primitive, or the address that a reference stands for.
    pub(crate) fn value(&self, object: u64, offset: u64, kind: Type) -> Result<u64> {
        let bits = self.memory.number(object, offset, self.size_of(kind) as usize)?;
        match &self.pages {
            Some(pages) if kind == Type::Object => pages.locate(&self.memory, bits),
            _ if kind == Type::Object && self.table.reference_size == 4 => Ok(bits << self.table.narrow_shift),
            _ => Ok(bits),
        }
    }

    /// A field by its name; 0 if the object is null. The JDK's field wins over a subclass's of the same name.
    pub(crate) fn get(&self, object: u64, name: &str) -> Result<u64> {
        if object == 0 {
            return Ok(0);
        }
        self.read_named(object, self.class_of(object)?.instance_fields(), name)
    }

    /// 0 if the class is not loaded.
    pub(crate) fn get_static(&self, class: &str, name: &str) -> Result<u64> {
        self.check_objects()?;
        self.class_named(class)?.map_or(Ok(0), |class| self.read_named(class.mirror, class.statics.iter(), name))
    }

    fn read_named<'a>(&self, object: u64, fields: impl Iterator<Item = &'a Field>, name: &str) -> Result<u64> {
        let field = fields.filter(|field| field.name == name.as_bytes()).last();
        field.map_or(Err(Error::Damaged("an object lacks a field")), |field| {
            self.value(object, field.offset, field.kind)
        })
    }

    pub(crate) fn follow(&self, object: u64, path: &[&str]) -> Result<u64> {
        path.iter().try_fold(object, |object, name| self.get(object, name))
    }

    pub(crate) fn length(&self, array: u64) -> Result<u64> {
        self.memory.u32(array, self.table.array_length)
    }

    pub(crate) fn element(&self, array: u64, index: u64) -> Result<u64> {
        self.value(array, self.table.array_data + index * self.table.reference_size, Type::Object)
    }

    pub(crate) fn utf16(&self, string: u64) -> Result<Vec<u16>> {
        let array = self.get(string, "value")?;
        let length = self.length(array)?;
        ensure(length <= MAX_STRING_BYTES, "a string is too long")?;
        let bytes = self.memory.bytes(array + self.table.array_data, length)?;
        Ok(match self.get(string, "coder")? {
            0 => bytes.into_iter().map(u16::from).collect(),
            _ => bytes.as_chunks().0.iter().map(|unit| u16::from_le_bytes(*unit)).collect(),
        })
    }

    pub(crate) fn string(&self, string: u64) -> Result<Option<String>> {
        (string != 0).then(|| Ok(String::from_utf16_lossy(&self.utf16(string)?))).transpose()
    }

    /// Such as `java.base@17.0.9`; `None` in an unnamed module, or while objects cannot be read.
    pub(crate) fn module_label(&self, class: &Class) -> Result<Option<String>> {
        let module = if self.is_collecting { 0 } else { self.get(class.mirror, "module")? };
        let Some(name) = self.string(self.get(module, "name")?)? else { return Ok(None) };
        Ok(Some(match self.string(self.follow(module, &["descriptor", "version", "version"])?)? {
            Some(version) => format!("{name}@{version}"),
            None => name,
        }))
    }

    /// The id of the thread that holds the object's monitor, or 0.
    pub(crate) fn monitor_owner(&self, object: u64) -> Result<u64> {
        let table = &self.table;
        let mut word = self.memory.u32(object, table.object_lock)?;
        if word & table.lock_inflated != 0 {
            word = self.memory.u32(word & !table.lock_inflated, table.monitor_owner)?;
        }
        Ok(word >> table.lock_owner_shift)
    }
}
