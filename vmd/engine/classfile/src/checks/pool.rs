//! Checks of the constant pool, in three passes: strings, references between entries, then names.

use super::{Checked, Checker};
use crate::error::{FormatError, text};
use crate::pool::Constant;

const NEW_INVOKE_SPECIAL: u8 = 8;

impl<'a> Checker<'a> {
    pub fn pool_entries(&self) -> Checked {
        let mut strings = self.pool.indexes().filter_map(|index| self.pool.utf8(index));
        self.require(strings.all(|string| self.is_modified_utf8(string)), "Illegal UTF8 string in constant pool")?;
        self.pool.indexes().try_for_each(|index| self.references(index))?;
        self.pool.indexes().try_for_each(|index| self.names(index))
    }

    fn refers(&self, index: u16, holds: bool) -> Checked {
        self.require(holds, format_args!("Invalid constant pool index {index}"))
    }

    fn references(&self, index: u16) -> Checked {
        let utf8 = |index| self.refers(index, self.pool.utf8(index).is_some());
        let pair = |index| self.refers(index, matches!(self.pool.get(index), Constant::NameAndType { .. }));
        match self.pool.get(index) {
            Constant::Class(name) | Constant::String(name) | Constant::MethodType(name) => utf8(name),
            Constant::NameAndType { name, descriptor } => utf8(name).and_then(|()| utf8(descriptor)),
            Constant::FieldRef { class, name_and_type }
            | Constant::MethodRef { class, name_and_type }
            | Constant::InterfaceMethodRef { class, name_and_type } => {
                self.refers(class, matches!(self.pool.get(class), Constant::Class(_)))?;
                pair(name_and_type)
            }
            Constant::Dynamic { name_and_type, .. } | Constant::InvokeDynamic { name_and_type, .. } => {
                pair(name_and_type)
            }
            Constant::MethodHandle { kind, reference } => self.method_handle_target(index, kind, reference),
            _ => Ok(()),
        }
    }

    fn method_handle_target(&self, index: u16, kind: u8, reference: u16) -> Checked {
        self.refers(reference, self.pool.indexes().contains(&reference))?;
        let expected = match (kind, self.pool.get(reference)) {
            (1..=4, Constant::FieldRef { .. })
            | (5..=8, Constant::MethodRef { .. })
            | (9, Constant::InterfaceMethodRef { .. }) => return Ok(()),
            (6 | 7, Constant::InterfaceMethodRef { .. }) if self.major >= 52 => return Ok(()),
            (1..=4, _) => "a field",
            (5..=8, _) => "a method",
            (9, _) => "an interface method",
            _ => return Err(self.error(format_args!("Bad method handle kind at constant pool index {index}"))),
        };
        let error = self.error(format_args!("Invalid constant pool index {reference}"));
        Err(FormatError::format(format!("{error} (not {expected})")))
    }

    /// An entry that the second pass has shown to be a string.
    fn string(&self, index: u16) -> &'a [u8] {
        self.pool.utf8(index).unwrap_or_default()
    }

    /// The index of the name in a `NameAndType` entry.
    fn name_index(&self, name_and_type: u16) -> u16 {
        if let Constant::NameAndType { name, .. } = self.pool.get(name_and_type) { name } else { 0 }
    }

    fn names(&self, index: u16) -> Checked {
        let descriptor_is = |for_method: bool, kind: &str| {
            let (name, descriptor) = self.pool.name_and_type_of(index).unwrap_or_default();
            let fits = descriptor.starts_with(b"(") == for_method;
            if fits { Ok(()) } else { Err(self.illegal_descriptor(kind, name, descriptor)) }
        };
        match self.pool.get(index) {
            Constant::Class(name) => self.class_name(self.string(name)),
            Constant::NameAndType { name, descriptor } => self.name_and_type(name, descriptor),
            Constant::MethodType(descriptor) => self.method_descriptor(b"", self.string(descriptor)),
            Constant::Dynamic { .. } => descriptor_is(false, "CONSTANT_Dynamic"),
            Constant::FieldRef { .. } => descriptor_is(false, "Field"),
            Constant::InterfaceMethodRef { .. } | Constant::InvokeDynamic { .. } => descriptor_is(true, "Method"),
            Constant::MethodRef { name_and_type, .. } => {
                descriptor_is(true, "Method")?;
                let name_index = self.name_index(name_and_type);
                let name = self.string(name_index);
                let problem = format_args!("Bad method name at constant pool index {name_index}");
                self.require(!name.starts_with(b"<") || name == b"<init>", problem)
            }
            Constant::MethodHandle { kind: kind @ 5..=NEW_INVOKE_SPECIAL, reference } => {
                let (Constant::MethodRef { name_and_type, .. } | Constant::InterfaceMethodRef { name_and_type, .. }) =
                    self.pool.get(reference)
                else {
                    return Ok(());
                };
                let name_index = self.name_index(name_and_type);
                let role = if kind == NEW_INVOKE_SPECIAL { "constructor" } else { "method" };
                let problem = format_args!("Bad {role} name at constant pool index {name_index}");
                self.require((self.string(name_index) == b"<init>") == (kind == NEW_INVOKE_SPECIAL), problem)
            }
            _ => Ok(()),
        }
    }

    fn name_and_type(&self, name: u16, descriptor: u16) -> Checked {
        if let Some(empty) = [descriptor, name].into_iter().find(|&index| self.string(index).is_empty()) {
            let class = text(self.class);
            return Err(FormatError::format(format!(
                "Illegal zero length constant pool entry at {empty} in class {class}"
            )));
        }
        let (name, descriptor) = (self.string(name), self.string(descriptor));
        if descriptor.starts_with(b"(") {
            self.method_name(name)?;
            self.method_descriptor(name, descriptor)
        } else {
            self.field_name(name)?;
            self.field_descriptor(name, descriptor)
        }
    }
}
