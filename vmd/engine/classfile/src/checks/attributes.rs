//! Checks of the attributes of classes, fields, methods and record components. An attribute that is unknown, or
//! newer than the class file, is ignored.

use std::fmt::Display;

use super::{Checked, Checker, first_duplicate};
use crate::access;
use crate::attributes::{Attributes, Entry, InnerClass, Table};
use crate::class::{ClassFile, Member};
use crate::descriptor::BasicType;
use crate::error::{ErrorKind, FormatError, text};
use crate::pool::Constant;
use crate::reader::Reader;

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Class,
    Field,
    Method,
    RecordComponent,
}

/// The attributes met so far, of those that may appear only once.
type Seen<'a> = Vec<&'a [u8]>;

fn single_index(body: &[u8]) -> Option<u16> {
    body.try_into().ok().map(u16::from_be_bytes)
}

impl<'a> Checker<'a> {
    pub(super) fn is_class(&self, index: u16) -> bool {
        self.pool.class_name(index).is_some()
    }

    /// The table that makes up all of `body`.
    pub(super) fn whole_table<T: Entry>(&self, body: &'a [u8], problem: impl Display) -> Checked<Table<'a, T>> {
        let mut reader = Reader::new(body);
        self.present(reader.table().filter(|_| reader.is_empty()), problem)
    }

    fn once(&self, seen: &mut Seen<'a>, name: &'a [u8], place: &str) -> Checked {
        if seen.contains(&name) {
            return Err(self.error(format_args!("Multiple {} attributes{place}", text(name))));
        }
        seen.push(name);
        Ok(())
    }

    fn attribute_name(&self, owner: Owner, index: u16) -> Checked<&'a [u8]> {
        let problem = match owner {
            Owner::Class => "Attribute name has bad constant pool index",
            Owner::Field => "Invalid field attribute index",
            Owner::Method => "Invalid method attribute name index",
            Owner::RecordComponent => "Invalid Record attribute name index",
        };
        self.present(self.pool.utf8(index), format_args!("{problem} {index}"))
    }

    /// Checks the attributes that several kinds of owner can have.
    fn common(&self, owner: Owner, seen: &mut Seen<'a>, name: &'a [u8], body: &[u8]) -> Checked {
        let (kind, place) = match owner {
            Owner::Class => ("classfile", ""),
            Owner::Field => ("field", " for field"),
            Owner::Method => ("method", " for method"),
            Owner::RecordComponent => ("", " for Record component"),
        };
        let length = body.len();
        match name {
            b"Synthetic" | b"Deprecated" if owner != Owner::RecordComponent && length != 0 => {
                Err(self.error(format_args!("Invalid {} {kind} attribute length {length}", text(name))))
            }
            _ if self.major < 49 => Ok(()),
            b"Signature" => {
                self.once(seen, name, place)?;
                let index = single_index(body).ok_or_else(|| match owner {
                    Owner::Class => self.error(format_args!("Wrong Signature attribute length {length}")),
                    Owner::Field => self.error(format_args!("Wrong size {length} for field's Signature attribute")),
                    Owner::Method => self.error(format_args!("Invalid Signature attribute length {length}")),
                    Owner::RecordComponent => {
                        self.error(format_args!("Invalid Signature attribute length {length} in Record component"))
                    }
                })?;
                match self.pool.utf8(index) {
                    Some(_) => Ok(()),
                    None if owner == Owner::Class => {
                        Err(self.error(format_args!("Invalid constant pool index {index} in Signature attribute")))
                    }
                    None => Err(self.error(format_args!("Invalid Signature attribute at constant pool index {index}"))),
                }
            }
            b"RuntimeVisibleAnnotations"
            | b"RuntimeInvisibleAnnotations"
            | b"RuntimeVisibleTypeAnnotations"
            | b"RuntimeInvisibleTypeAnnotations" => self.once(seen, name, place),
            b"RuntimeVisibleParameterAnnotations" | b"RuntimeInvisibleParameterAnnotations" | b"AnnotationDefault"
                if owner == Owner::Method =>
            {
                self.once(seen, name, place)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn field_attributes(&self, field: &Member<'a>) -> Checked {
        let mut seen = Seen::new();
        let mut has_value = false;
        for attribute in field.attributes.iter() {
            match self.attribute_name(Owner::Field, attribute.name_index)? {
                b"ConstantValue" if field.is_static() => {
                    self.require(!has_value, "Duplicate ConstantValue attribute")?;
                    has_value = true;
                    self.constant_value(field.descriptor, attribute.body)?;
                }
                name => self.common(Owner::Field, &mut seen, name, attribute.body)?,
            }
        }
        Ok(())
    }

    fn constant_value(&self, descriptor: &[u8], body: &[u8]) -> Checked {
        let length = body.len();
        let index =
            self.present(single_index(body), format_args!("Invalid ConstantValue field attribute length {length}"))?;
        let in_range = self.pool.indexes().contains(&index);
        self.require(in_range, format_args!("Bad initial value index {index} in ConstantValue attribute"))?;
        let value = self.pool.get(index);
        let consistent = match BasicType::of(descriptor) {
            BasicType::Long => matches!(value, Constant::Long(_)),
            BasicType::Float => matches!(value, Constant::Float(_)),
            BasicType::Double => matches!(value, Constant::Double(_)),
            BasicType::Reference if descriptor.starts_with(b"[") => {
                return Err(self.error(format_args!("Unable to set initial value {index}")));
            }
            BasicType::Reference => {
                let is_string = matches!(value, Constant::String(_)) && descriptor == b"Ljava/lang/String;";
                return self.require(is_string, "Bad string initial value");
            }
            _ => matches!(value, Constant::Integer(_)),
        };
        self.require(consistent, "Inconsistent constant value type")
    }

    pub(super) fn method_attributes(&self, method: &Member<'a>, argument_slots: usize) -> Checked {
        let needs_code = method.access & (access::NATIVE | access::ABSTRACT) == 0;
        let mut has_code = false;
        let mut seen = Seen::new();
        for attribute in method.attributes.iter() {
            let (name, body) = (self.attribute_name(Owner::Method, attribute.name_index)?, attribute.body);
            match name {
                b"Code" => {
                    self.require(needs_code, "Code attribute in native or abstract methods")?;
                    self.require(!has_code, "Multiple Code attributes")?;
                    has_code = true;
                    self.code(body, argument_slots)?;
                }
                b"Exceptions" => {
                    self.once(&mut seen, name, "")?;
                    for index in self.whole_table(body, "Exceptions attribute has wrong length")? {
                        let problem = format_args!("Exception name has bad type at constant pool {index}");
                        self.require(self.is_class(index), problem)?;
                    }
                }
                b"MethodParameters" => {
                    self.once(&mut seen, name, "")?;
                    let length = body.len();
                    if body.first().is_none_or(|&count| length != 1 + 4 * usize::from(count)) {
                        let message =
                            format!("Invalid MethodParameters method attribute length {length} in class file");
                        return Err(FormatError::format(message));
                    }
                }
                _ => self.common(Owner::Method, &mut seen, name, body)?,
            }
        }
        self.require(has_code || !needs_code, "Absent Code attribute in method that is not native or abstract")
    }

    pub(super) fn class_attributes(&self, class: &ClassFile<'a>) -> Checked {
        let mut seen = Seen::new();
        let mut bootstrap_count = None;
        for attribute in class.attributes.iter() {
            let (name, body) = (self.attribute_name(Owner::Class, attribute.name_index)?, attribute.body);
            let first_version = match name {
                b"SourceFile" | b"SourceDebugExtension" | b"InnerClasses" => 45,
                b"EnclosingMethod" => 49,
                b"BootstrapMethods" => 51,
                b"NestHost" | b"NestMembers" => 55,
                b"Record" => 60,
                b"PermittedSubclasses" => 61,
                _ => u16::MAX,
            };
            if self.major < first_version {
                self.common(Owner::Class, &mut seen, name, body)?;
                continue;
            }
            self.once(&mut seen, name, "")?;
            match name {
                b"SourceFile" => {
                    let index = self.present(single_index(body), "Wrong SourceFile attribute length")?;
                    let problem = format_args!("Invalid SourceFile attribute at constant pool index {index}");
                    self.present(self.pool.utf8(index), problem)?;
                }
                b"InnerClasses" => self.inner_classes(body)?,
                b"EnclosingMethod" => self.enclosing_method(body)?,
                b"BootstrapMethods" => bootstrap_count = Some(self.bootstrap_methods(body)?),
                b"NestHost" => {
                    self.require(
                        !seen.contains(&&b"NestMembers"[..]),
                        "Conflicting NestMembers and NestHost attributes",
                    )?;
                    let index = self.present(single_index(body), "Wrong NestHost attribute length")?;
                    self.class_index("Nest-host class_info_index", index)?;
                }
                b"NestMembers" => {
                    self.require(!seen.contains(&&b"NestHost"[..]), "Conflicting NestHost and NestMembers attributes")?;
                    let mut members = self.whole_table(body, "Wrong NestMembers attribute length")?;
                    members.try_for_each(|index| self.class_index("Nest member class_info_index", index))?;
                }
                b"PermittedSubclasses" => {
                    if class.access & access::FINAL != 0 {
                        let message = format!("PermittedSubclasses attribute in final class file {}", text(self.class));
                        return Err(FormatError::format(message));
                    }
                    let mut subclasses = self.whole_table(body, "Wrong PermittedSubclasses attribute length")?;
                    subclasses.try_for_each(|index| self.class_index("Permitted subclass class_info_index", index))?;
                }
                b"Record" => self.record(body)?,
                _ => {}
            }
        }
        for index in self.pool.indexes() {
            if let Constant::Dynamic { bootstrap, .. } | Constant::InvokeDynamic { bootstrap, .. } =
                self.pool.get(index)
            {
                let count = self.present(bootstrap_count, "Missing BootstrapMethods attribute")?;
                self.require(bootstrap < count, "Short length on BootstrapMethods")?;
            }
        }
        Ok(())
    }

    fn typed_index(&self, holds: bool, role: &str, index: u16) -> Checked {
        self.require(holds, format_args!("{role} {index} has bad constant type"))
    }

    fn class_index(&self, role: &str, index: u16) -> Checked {
        self.typed_index(self.is_class(index), role, index)
    }

    fn inner_classes(&self, body: &'a [u8]) -> Checked {
        const WRONG_LENGTH: &str = "Wrong InnerClasses attribute length";
        let mut reader = Reader::new(body);
        let entries = self.present(reader.table::<InnerClass>(), WRONG_LENGTH)?;
        for InnerClass { inner, outer, name, access: flags } in entries {
            self.class_index("inner_class_info_index", inner)?;
            if outer != 0 {
                self.class_index("outer_class_info_index", outer)?;
                self.require(
                    !matches!(self.pool.class_name(outer), Some([b'[', ..])),
                    "Outer class is an array class",
                )?;
            }
            self.typed_index(name == 0 || self.pool.utf8(name).is_some(), "inner_name_index", name)?;
            self.require(inner != outer, "Class is both outer and inner class")?;
            if self.major >= 53 && flags & access::MODULE != 0 {
                let message = format!("{} is not a class because access_flag ACC_MODULE is set", text(self.class));
                return Err(FormatError::new(ErrorKind::NoClassDefFound, message));
            }
            let implied = if self.major < 50 && flags & access::INTERFACE != 0 { access::ABSTRACT } else { 0 };
            self.class_flags(flags & access::INNER_CLASS_FLAGS | implied)?;
        }
        if self.major >= 49 {
            let keys =
                entries.map(|entry| (entry.inner, entry.outer, entry.name, entry.access & access::INNER_CLASS_FLAGS));
            self.require(first_duplicate(keys).is_none(), "Duplicate entry in InnerClasses attribute")?;
            self.require(reader.is_empty(), WRONG_LENGTH)?;
        }
        Ok(())
    }

    fn enclosing_method(&self, body: &[u8]) -> Checked {
        let length = body.len();
        let indexes =
            body.split_at_checked(2).and_then(|(class, method)| single_index(class).zip(single_index(method)));
        let (class, method) = self.present(indexes, format_args!("Wrong EnclosingMethod attribute length {length}"))?;
        self.require(class != 0, "Invalid class index in EnclosingMethod attribute")?;
        self.require(self.is_class(class), "Invalid or out-of-bounds class index in EnclosingMethod attribute")?;
        let names_method = method == 0 || self.pool.name_and_type(method).is_some();
        self.require(names_method, "Invalid or out-of-bounds method index in EnclosingMethod attribute")
    }

    /// Gives the number of bootstrap methods.
    fn bootstrap_methods(&self, body: &[u8]) -> Checked<u16> {
        const TOO_SHORT: &str = "Invalid BootstrapMethods num_bootstrap_methods or num_bootstrap_arguments value";
        let (mut reader, length) = (Reader::new(body), body.len());
        let count = self.present(reader.u16(), format_args!("Invalid BootstrapMethods attribute length {length}"))?;
        for _ in 0..count {
            let method = self.present(reader.u16(), TOO_SHORT)?;
            let is_handle = matches!(self.pool.get(method), Constant::MethodHandle { .. });
            self.typed_index(is_handle, "bootstrap_method_index", method)?;
            for argument in self.present(reader.table::<u16>(), TOO_SHORT)? {
                self.typed_index(self.pool.get(argument).is_loadable(), "argument_index", argument)?;
            }
        }
        self.require(reader.is_empty(), "Bad length on BootstrapMethods")?;
        Ok(count)
    }

    fn record(&self, body: &'a [u8]) -> Checked {
        const WRONG_LENGTH: &str = "Record attribute has wrong length";
        let mut reader = Reader::new(body);
        for _ in 0..self.present(reader.u16(), WRONG_LENGTH)? {
            let mut utf8 = |role| {
                let index = self.present(reader.u16(), WRONG_LENGTH)?;
                let problem = format_args!("Invalid constant pool index {index} for {role} in Record attribute");
                self.present(self.pool.utf8(index), problem)
            };
            let name = utf8("name")?;
            self.field_name(name)?;
            self.field_descriptor(name, utf8("descriptor")?)?;
            let mut seen = Seen::new();
            for attribute in self.present(Attributes::read(&mut reader), WRONG_LENGTH)?.iter() {
                let name = self.attribute_name(Owner::RecordComponent, attribute.name_index)?;
                self.common(Owner::RecordComponent, &mut seen, name, attribute.body)?;
            }
        }
        self.require(reader.is_empty(), WRONG_LENGTH)
    }
}
