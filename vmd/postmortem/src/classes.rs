//! Classes, their fields and their methods.

use std::cell::OnceCell;
use std::iter::successors;
use std::rc::Rc;

use vmd_hprof::Type;

use crate::class_file::{self, DebugInfo, Lines};
use crate::{Error, Result, Vm, ensure, text};

const MAX_CLASSES: u64 = 1 << 22;
const MAX_DEPTH: usize = 1024;
const MAX_FIELDS: u64 = 1 << 17;
const MAX_FILE_BYTES: u64 = 1 << 28;
const STATIC: u64 = 0x8;
const NATIVE: u64 = 0x100;

pub(crate) struct Field {
    pub name: Vec<u8>,
    pub kind: Type,
    pub offset: u64,
    /// Added by the VM for its own use.
    pub is_injected: bool,
}

pub(crate) struct Class {
    pub address: u64,
    /// With slashes, or a descriptor for an array.
    pub name: Vec<u8>,
    pub parent: Option<Rc<Class>>,
    pub mirror: u64,
    pub instance_size: u64,
    /// Its own, not those of its superclasses.
    pub fields: Vec<Field>,
    pub statics: Vec<Field>,
    /// The address and length of its class file.
    pub file: (u64, u64),
    depth: usize,
    debug_info: OnceCell<DebugInfo>,
}

impl Class {
    pub fn ancestry(&self) -> impl Iterator<Item = &Class> {
        successors(Some(self), |class| class.parent.as_deref())
    }

    pub fn instance_fields(&self) -> impl Iterator<Item = &Field> {
        self.ancestry().flat_map(|class| &class.fields)
    }

    pub fn extends(&self, name: &str) -> bool {
        self.ancestry().any(|class| class.name == name.as_bytes())
    }

    /// `None` unless it is an array class.
    pub fn element(&self) -> Option<Type> {
        self.name.strip_prefix(b"[")?.first().map(|letter| Type::from_descriptor(*letter))
    }

    pub fn is_primitive(&self) -> bool {
        self.file.1 == 0 && self.element().is_none()
    }

    /// Whether its instances are mirrors.
    pub fn is_class_class(&self) -> bool {
        self.name == b"java/lang/Class"
    }

    /// What `Class.getName` returns.
    pub fn external_name(&self) -> String {
        text(&self.name).replace('/', ".").replace("+0x", "/0x")
    }
}

pub(crate) struct Method {
    pub address: u64,
    pub class: Rc<Class>,
    pub name: Vec<u8>,
    pub descriptor: Vec<u8>,
    pub is_native: bool,
    /// For a method that a redefinition brought, and so is not from its class's first file.
    later_debug_info: OnceCell<DebugInfo>,
}

impl Vm {
    pub(crate) fn class(&self, address: u64) -> Result<Rc<Class>> {
        // Superclasses come first, without recursion.
        let mut missing = Vec::new();
        let (mut next, mut class) = (address, None);
        while next != 0 {
            class = self.classes.borrow().get(&next).cloned();
            if class.is_some() {
                break;
            }
            ensure(missing.len() < MAX_DEPTH, "a class has too many superclasses")?;
            missing.push(next);
            next = self.memory.pointer(next, self.table.class_super)?;
        }
        for address in missing.into_iter().rev() {
            let read = Rc::new(self.read_class(address, class)?);
            self.classes.borrow_mut().insert(address, Rc::clone(&read));
            class = Some(read);
        }
        class.ok_or(Error::Damaged("a class is missing"))
    }

    fn read_class(&self, address: u64, parent: Option<Rc<Class>>) -> Result<Class> {
        let (memory, table) = (&self.memory, &self.table);
        let mut class = Class {
            address,
            name: self.name(address, table.class_name)?,
            depth: parent.as_ref().map_or(0, |parent| parent.depth + 1),
            parent,
            mirror: memory.pointer(address, table.class_mirror)?,
            instance_size: memory.u32(address, table.class_instance_size)?,
            fields: Vec::new(),
            statics: Vec::new(),
            file: self.slice(address, table.class_file, MAX_FILE_BYTES)?,
            debug_info: OnceCell::new(),
        };
        let (first, count) = self.slice(address, table.class_fields, MAX_FIELDS)?;
        memory.charge(count * size_of::<Field>() as u64)?;
        for field in (0..count).map(|index| first + index * table.field_size) {
            let descriptor = self.slice(field, table.field_descriptor, u64::MAX)?.0;
            let is_static = memory.u16(field, table.field_access)? & STATIC != 0;
            (if is_static { &mut class.statics } else { &mut class.fields }).push(Field {
                name: self.name(field, table.field_name)?,
                kind: Type::from_descriptor(memory.u8(descriptor, 0)? as u8),
                offset: memory.u32(field, table.field_offset)?,
                is_injected: memory.u8(field, table.field_is_injected)? != 0,
            });
        }
        let fits = class.instance_fields().count() as u64 <= class.instance_size;
        ensure(fits && class.depth < MAX_DEPTH, "a class has too many fields or superclasses").map(|()| class)
    }

    pub(crate) fn all_classes(&self) -> Result<Vec<Rc<Class>>> {
        let (list, count) = self.vector(self.table.classes, 0, MAX_CLASSES)?;
        (0..count).map(|index| self.class(self.memory.pointer(list, 8 * index)?)).collect()
    }

    /// For classes of `java.*`, which only one loader can define.
    pub(crate) fn class_named(&self, name: &str) -> Result<Option<Rc<Class>>> {
        let (list, count) = self.vector(self.table.classes, 0, MAX_CLASSES)?;
        for index in 0..count {
            let address = self.memory.pointer(list, 8 * index)?;
            if self.name(address, self.table.class_name)? == name.as_bytes() {
                return self.class(address).map(Some);
            }
        }
        Ok(None)
    }

    pub(crate) fn method(&self, address: u64) -> Result<Method> {
        Ok(Method {
            address,
            class: self.class(self.memory.pointer(address, self.table.method_class)?)?,
            name: self.name(address, self.table.method_name)?,
            descriptor: self.name(address, self.table.method_descriptor)?,
            is_native: self.memory.u16(address, self.table.method_access)? & NATIVE != 0,
            later_debug_info: OnceCell::new(),
        })
    }

    pub(crate) fn debug_info<'a>(&self, class: &'a Class) -> Result<&'a DebugInfo> {
        self.parse_once(&class.debug_info, class.file)
    }

    fn parse_once<'a>(&self, cell: &'a OnceCell<DebugInfo>, (start, length): (u64, u64)) -> Result<&'a DebugInfo> {
        if let Some(known) = cell.get() {
            return Ok(known);
        }
        let parsed = class_file::parse(&self.memory.bytes(start, length)?);
        let parsed = parsed.ok_or(Error::Damaged("a class file is not in its place (has the JDK been replaced?)"))?;
        Ok(cell.get_or_init(|| parsed))
    }

    /// `None` if the engine rewrote the method to remove its subroutines, since its bcis are then not the file's.
    pub(crate) fn lines<'a>(&self, method: &'a Method) -> Result<Option<&'a Lines>> {
        let (memory, table) = (&self.memory, &self.table);
        if method.is_native
            || memory.u64(memory.pointer(method.address, table.method_body)?, table.body_rewritten)? != 0
        {
            return Ok(None);
        }
        let file = self.slice(memory.pointer(method.address, table.method_file)?, table.file_bytes, MAX_FILE_BYTES)?;
        let cell = if file == method.class.file { &method.class.debug_info } else { &method.later_debug_info };
        Ok(self.parse_once(cell, file)?.methods.get(memory.u16(method.address, table.method_index)? as usize))
    }
}
