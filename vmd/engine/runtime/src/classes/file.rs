//! What a class keeps of a class file. A class that has been redefined has several.

use super::{Class, ClassRef};
use crate::linking::Resolved;
use crate::{Name, metaspace};
use std::borrow::Cow;
use vmd_classfile::{Attributes, ClassFile, ConstantPool};

pub struct File {
    pub pool: ConstantPool<'static>,
    pub attributes: Attributes<'static>,
    pub major: u16,
    pub minor: u16,
    /// The pool index of the class itself.
    pub this_class: u16,
    /// The address of the class.
    pub(super) class: u32,
    /// Everything above, and every name in the file, borrows from these.
    pub bytes: &'static [u8],
    pub(crate) resolved: Resolved,
    /// What a retransformation starts from, if that is not `bytes`.
    pub(super) untransformed: Option<Vec<u8>>,
    storage: Cow<'static, [u8]>,
}

impl File {
    /// # Safety
    /// `parsed` borrows from `bytes`, and nothing else that does outlives the file.
    pub(super) unsafe fn new(
        parsed: ClassFile<'static>,
        bytes: Cow<'static, [u8]>,
        untransformed: Option<Vec<u8>>,
    ) -> File {
        let ClassFile { pool, attributes, major, minor, this_class, .. } = parsed;
        let file = File {
            pool,
            attributes,
            major,
            minor,
            this_class,
            class: 0,
            // SAFETY: the bytes stay in place when their owner moves into the file.
            bytes: unsafe { &*std::ptr::from_ref(&*bytes) },
            resolved: Resolved::default(),
            untransformed,
            storage: bytes,
        };
        metaspace::charge(file.owned_bytes());
        file
    }

    /// What counts as metaspace. The JDK's own files are read where its image is mapped, which all processes share.
    pub(super) fn owned_bytes(&self) -> usize {
        let own = if let Cow::Owned(bytes) = &self.storage { bytes.len() } else { 0 };
        own + self.untransformed.as_ref().map_or(0, Vec::len)
    }

    #[inline]
    pub fn class(&self) -> ClassRef {
        // SAFETY: the address is set before the file is used, and the class owns the file.
        unsafe { metaspace::at(self.class) }
    }

    pub fn source_file(&self) -> Option<Name> {
        self.attributes.source_file(&self.pool)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        metaspace::refund(self.owned_bytes());
    }
}

impl Class {
    /// The file that the class was defined from, which reflection goes on describing. Not for arrays and primitives.
    pub fn first_file(&self) -> &File {
        self.file.as_ref().expect("the class came from a class file")
    }
}
