//! Checks of the `Code` attribute, short of its instructions.

use rustc_hash::FxHashMap;

use super::{Checked, Checker};
use crate::code::{Code, LineNumber, LocalVariable};
use crate::descriptor::BasicType;
use crate::error::{FormatError, text};
use crate::reader::Reader;

impl<'a> Checker<'a> {
    pub(super) fn code(&self, body: &'a [u8], argument_slots: usize) -> Checked {
        const WRONG_LENGTH: &str = "Code segment has wrong length";
        let length = self.present(body.get(4..).and_then(|rest| Reader::new(rest).u32()), WRONG_LENGTH)?;
        let mut reader = Reader::new(body);
        self.require((1..=0xffff).contains(&length), format_args!("Invalid method Code length {length}"))?;
        let code = self.present(Code::read_from(&mut reader), WRONG_LENGTH)?;
        self.require(argument_slots <= code.max_locals.into(), "Arguments can't fit into locals")?;
        let length = code.bytes.len() as u16;
        for handler in code.handlers {
            self.require(handler.start < handler.end && handler.end <= length, "Illegal exception table range")?;
            self.require(handler.handler < length, "Illegal exception table handler")?;
            let catches_class = handler.catch_type == 0 || self.is_class(handler.catch_type);
            self.require(catches_class, "Catch type in exception table has bad constant type")?;
        }
        let mut has_stack_map = false;
        let (mut variables, mut generic_variables) = (Vec::new(), Vec::new());
        for attribute in code.attributes.iter() {
            let index = attribute.name_index;
            match self.present(self.pool.utf8(index), format_args!("Invalid code attribute name index {index}"))? {
                b"LineNumberTable" => {
                    let mut lines =
                        self.whole_table::<LineNumber>(attribute.body, "LineNumberTable attribute has wrong length")?;
                    self.require(lines.all(|line| line.start < length), "Invalid pc in LineNumberTable")?;
                }
                b"LocalVariableTable" => self.local_variables(&code, attribute.body, false, &mut variables)?,
                b"LocalVariableTypeTable" if self.major >= 49 => {
                    self.local_variables(&code, attribute.body, true, &mut generic_variables)?;
                }
                b"StackMapTable" if self.major >= 50 => {
                    self.require(!has_stack_map, "Multiple StackMapTable attributes")?;
                    has_stack_map = true;
                }
                _ => {}
            }
        }
        self.require(reader.is_empty(), WRONG_LENGTH)?;
        self.matching_variables(&variables, &generic_variables)
    }

    fn local_variables(&self, code: &Code<'_>, body: &'a [u8], generic: bool, all: &mut Vec<LocalVariable>) -> Checked {
        let table = if generic { "LocalVariableTypeTable" } else { "LocalVariableTable" };
        for variable in self.whole_table(body, format_args!("{table} has wrong length"))? {
            let LocalVariable { start, length, name, descriptor, slot } = variable;
            self.require(usize::from(start) < code.bytes.len(), format_args!("Invalid start_pc {start} in {table}"))?;
            let end = usize::from(start) + usize::from(length);
            self.require(end <= code.bytes.len(), format_args!("Invalid length {length} in {table}"))?;
            let utf8 = |role, index| {
                self.present(
                    self.pool.utf8(index),
                    format_args!("{role} index {index} in {table} has bad constant type"),
                )
            };
            let (name, descriptor) = (utf8("Name", name)?, utf8("Signature", descriptor)?);
            self.field_name(name)?;
            if !generic {
                self.field_descriptor(name, descriptor)?;
            }
            let width = if generic { 1 } else { BasicType::of(descriptor).slots() };
            let fits = usize::from(slot) + width <= code.max_locals.into();
            self.require(fits, format_args!("Invalid index {slot} in {table}"))?;
            all.push(variable);
        }
        Ok(())
    }

    /// No variable is listed twice, and each generic signature belongs to a listed one.
    fn matching_variables(&self, variables: &[LocalVariable], generic_variables: &[LocalVariable]) -> Checked {
        if self.major < 49 || variables.is_empty() || (variables.len() == 1 && generic_variables.is_empty()) {
            return Ok(());
        }
        let key = |variable: &LocalVariable| (variable.start, variable.length, variable.name, variable.slot);
        let name = |variable: &LocalVariable| text(self.pool.utf8(variable.name).unwrap_or_default());
        let duplicated =
            |table, variable| self.error(format_args!("Duplicated {table} attribute entry for '{}'", name(variable)));
        let mut is_generic = FxHashMap::with_capacity_and_hasher(variables.len(), Default::default());
        if let Some(variable) = variables.iter().find(|variable| is_generic.insert(key(variable), false).is_some()) {
            return Err(duplicated("LocalVariableTable", variable));
        }
        for variable in generic_variables {
            match is_generic.insert(key(variable), true) {
                Some(false) => {}
                Some(true) => return Err(duplicated("LocalVariableTypeTable", variable)),
                None => {
                    let entry = self.error(format_args!("LVTT entry for '{}'", name(variable)));
                    return Err(FormatError::format(format!("{entry} does not match any LVT entry")));
                }
            }
        }
        Ok(())
    }
}
