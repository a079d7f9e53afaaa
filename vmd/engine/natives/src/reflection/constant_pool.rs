//! `jdk.internal.reflect.ConstantPool`, through which the class library parses annotations.

use super::jdk::constant_pool;
use super::members;
use vmd_classfile::{Constant, ConstantPool, MemberRef};
use vmd_runtime::{ClassRef, Handle, Result, Thread, java, jdk, strings};

const RUNTIME_EXCEPTION: &str = "java/lang/RuntimeException";

/// Whether a look-up may load a class, or gives null for one that is not loaded yet.
#[derive(Clone, Copy, PartialEq)]
pub enum Loading {
    Allowed,
    Avoided,
}

pub fn of(thread: &Thread, class: ClassRef) -> Result<Option<Handle>> {
    if class.file.is_none() {
        return Ok(None);
    }
    let object = thread.new_instance(constant_pool::CLASS.initialized(thread)?)?;
    object.set_object(&constant_pool::OWNER, Some(class.mirror()));
    Ok(Some(object))
}

fn within(class: ClassRef, index: i32) -> Option<u16> {
    u16::try_from(index).ok().filter(|index| usize::from(*index) < class.pool().len())
}

pub fn throw_unusable<T>(thread: &Thread, class: ClassRef, index: i32) -> Result<T> {
    match within(class, index) {
        Some(_) => thread.throw(java::ILLEGAL_ARGUMENT, "Wrong type at constant pool index"),
        None => thread.throw(java::ILLEGAL_ARGUMENT, "Constant pool index out of bounds"),
    }
}

/// One entry of a class's pool, which may not exist.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub thread: &'a Thread,
    pub class: ClassRef,
    pub index: i32,
}

impl Entry<'_> {
    fn read<T>(self, read: impl FnOnce(&ConstantPool<'static>, u16) -> Option<T>) -> Result<T> {
        let value = within(self.class, self.index).and_then(|index| read(self.class.pool(), index));
        value.map_or_else(|| throw_unusable(self.thread, self.class, self.index), Ok)
    }

    /// What `pick` makes of the constant; `None` means that it is of the wrong kind.
    pub fn pick<T>(self, pick: impl FnOnce(Constant) -> Option<T>) -> Result<T> {
        self.read(|pool, index| pick(pool.get(index)))
    }

    pub fn tag(self) -> Result<u8> {
        self.read(|pool, index| Some(pool.tag(index)))
    }

    pub fn utf8(self) -> Result<Handle> {
        strings::from_mutf8(self.thread, self.read(ConstantPool::utf8)?)
    }

    pub fn string(self) -> Result<Handle> {
        strings::intern_mutf8(self.thread, self.read(ConstantPool::string)?)
    }

    pub fn class(self, loading: Loading) -> Result<Option<ClassRef>> {
        let (name, index) = self.read(|pool, index| Some((pool.class_name(index)?, index)))?;
        let element = match name {
            [b'[', .., b';'] => {
                name.iter().position(|byte| *byte == b'L').map(|start| &name[start + 1..name.len() - 1])
            }
            [b'[', ..] => None,
            _ => Some(name),
        };
        if loading == Loading::Avoided && element.is_some_and(|name| self.class.loader.find_loaded(name).is_none()) {
            return Ok(None);
        }
        self.class.resolve_class(self.thread, index).map(Some)
    }

    pub fn member(self) -> Result<MemberRef<'static>> {
        self.read(ConstantPool::member)
    }

    fn holder(self, member: MemberRef, loading: Loading) -> Result<Option<ClassRef>> {
        Entry { index: member.class_index.into(), ..self }.class(loading)
    }

    pub fn method(self, loading: Loading) -> Result<Option<Handle>> {
        let member =
            self.read(|pool, index| pool.member(index).filter(|member| member.descriptor.starts_with(b"(")))?;
        let Some(holder) = self.holder(member, loading)? else { return Ok(None) };
        match holder.declared_method(member.name, member.descriptor) {
            Some(method) => members::method_object(self.thread, method).map(Some),
            None => self.thread.throw(RUNTIME_EXCEPTION, "Unable to look up method in target class"),
        }
    }

    pub fn field(self, loading: Loading) -> Result<Option<Handle>> {
        let member =
            self.read(|pool, index| pool.member(index).filter(|member| !member.descriptor.starts_with(b"(")))?;
        let Some(holder) = self.holder(member, loading)? else { return Ok(None) };
        let mut supertypes = holder.ancestry().chain(holder.all_interfaces.iter().copied());
        match supertypes.find_map(|class| class.declared_field(member.name, member.descriptor)) {
            Some(field) => members::field_object(self.thread, field).map(Some),
            None => self.thread.throw(RUNTIME_EXCEPTION, "Unable to look up field in target class"),
        }
    }

    fn texts(self, texts: &[&[u8]]) -> Result<Handle> {
        self.thread.new_array_from(jdk::STRING.get(), texts, |text| strings::from_mutf8(self.thread, text).map(Some))
    }

    pub fn member_texts(self) -> Result<Handle> {
        let member = self.member()?;
        self.texts(&[member.class_name, member.name, member.descriptor])
    }

    pub fn name_and_type_texts(self) -> Result<Handle> {
        let (name, descriptor) = self.read(ConstantPool::name_and_type)?;
        self.texts(&[name, descriptor])
    }

    pub fn name_and_type_index(self) -> Result<u16> {
        self.pick(|constant| match constant {
            Constant::FieldRef { name_and_type, .. }
            | Constant::MethodRef { name_and_type, .. }
            | Constant::InterfaceMethodRef { name_and_type, .. }
            | Constant::InvokeDynamic { name_and_type, .. } => Some(name_and_type),
            _ => None,
        })
    }
}
