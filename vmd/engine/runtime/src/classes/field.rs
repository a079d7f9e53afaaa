//! Fields.

use crate::{ClassRef, Name};
use vmd_classfile::{Attributes, BasicType, access};

pub struct Field {
    pub class: ClassRef,
    pub name: Name,
    pub descriptor: Name,
    pub attributes: Attributes<'static>,
    /// From the start of the instance, or for a static field, of the class's mirror.
    pub offset: u32,
    pub access: u16,
    /// The position in `class.fields`.
    pub index: u16,
    pub basic_type: BasicType,
    /// Added by the VM for its own use, and hidden from Java code.
    pub is_injected: bool,
}

impl Field {
    pub fn is(&self, flag: u16) -> bool {
        self.access & flag != 0
    }

    pub fn is_static(&self) -> bool {
        self.is(access::STATIC)
    }

    /// Whether this is the field through which a `java.lang.ref.Reference` holds its object weakly.
    pub fn is_referent(&self) -> bool {
        self.name == b"referent" && self.class.name == b"java/lang/ref/Reference"
    }

    /// Annotated `@Stable` by the JDK: constant once it is not zero.
    pub fn is_stable(&self) -> bool {
        let stable: &[u8] = b"Ljdk/internal/vm/annotation/Stable;";
        self.class.loader.is_privileged()
            && self.attributes.annotation_types(self.class.pool()).any(|name| name == stable)
    }

    /// Final, and beyond the reach of reflection.
    pub fn is_trusted_final(&self) -> bool {
        let in_record = || self.class.super_class.is_some_and(|parent| parent.name == b"java/lang/Record");
        self.is(access::FINAL) && (self.is_static() || self.class.is_hidden || in_record())
    }
}
