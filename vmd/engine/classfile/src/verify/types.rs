//! Verification types, and the class names in them.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::descriptor::BasicType;
use crate::effect::SlotKind;
use crate::error::text;

/// A class name, as an index into [`Names`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Name(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Element {
    Primitive(BasicType),
    Class(Name),
}

/// The type of one slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    Top,
    Int,
    Float,
    Long,
    Double,
    /// The second slot of a long or double.
    LongHalf,
    DoubleHalf,
    Null,
    UninitializedThis,
    /// Made by the `new` at this bci.
    Uninitialized(u16),
    /// Leads back to this bci of the code as it was before inlining.
    ReturnAddress(u16),
    Class(Name),
    Array {
        dimensions: u16,
        element: Element,
    },
}

impl Type {
    pub fn number(kind: SlotKind) -> Self {
        match kind {
            SlotKind::Int => Self::Int,
            SlotKind::Long => Self::Long,
            SlotKind::Float => Self::Float,
            SlotKind::Double => Self::Double,
            SlotKind::Reference | SlotKind::Unusable => Self::Top,
        }
    }

    pub fn primitive(basic: BasicType) -> Self {
        SlotKind::of(basic).map_or(Self::Top, Self::number)
    }

    pub fn array(dimensions: u16, element: Element) -> Self {
        match (dimensions, element) {
            (0, Element::Class(name)) => Self::Class(name),
            (0, Element::Primitive(basic)) => Self::primitive(basic),
            _ => Self::Array { dimensions, element },
        }
    }

    /// A class or array type as its number of dimensions and its element.
    pub fn shape(self) -> Option<(u16, Element)> {
        match self {
            Self::Class(name) => Some((0, Element::Class(name))),
            Self::Array { dimensions, element } => Some((dimensions, element)),
            _ => None,
        }
    }

    pub fn second_half(self) -> Option<Self> {
        match self {
            Self::Long => Some(Self::LongHalf),
            Self::Double => Some(Self::DoubleHalf),
            _ => None,
        }
    }

    /// The one or two slots of a value of this type.
    pub fn slots(self) -> impl Iterator<Item = Self> {
        std::iter::once(self).chain(self.second_half())
    }

    pub fn is_second_half(self) -> bool {
        matches!(self, Self::LongHalf | Self::DoubleHalf)
    }

    pub fn is_initialized_reference(self) -> bool {
        matches!(self, Self::Null | Self::Class(_) | Self::Array { .. })
    }

    pub fn is_reference(self) -> bool {
        self.is_initialized_reference() || matches!(self, Self::UninitializedThis | Self::Uninitialized(_))
    }

    /// Whether it is a whole value in one slot.
    pub fn is_narrow(self) -> bool {
        self.is_reference() || matches!(self, Self::Int | Self::Float | Self::ReturnAddress(_))
    }
}

/// The class names met while verifying one class, each with its class once that is loaded.
pub(super) struct Names<'a, Class> {
    indexes: FxHashMap<Cow<'a, [u8]>, Name>,
    entries: Vec<(Cow<'a, [u8]>, Option<Class>)>,
}

impl<Class> Default for Names<'_, Class> {
    fn default() -> Self {
        Self { indexes: FxHashMap::default(), entries: Vec::new() }
    }
}

impl<'a, Class: Copy> Names<'a, Class> {
    pub fn intern(&mut self, name: Cow<'a, [u8]>) -> Name {
        *self.indexes.entry(name).or_insert_with_key(|name| {
            self.entries.push((name.clone(), None));
            Name(self.entries.len() as u32 - 1)
        })
    }

    pub fn spelling(&self, name: Name) -> &[u8] {
        &self.entries[name.0 as usize].0
    }

    pub fn loaded(&mut self, name: Name) -> &mut Option<Class> {
        &mut self.entries[name.0 as usize].1
    }

    /// The type that a `Class` entry of the pool names.
    pub fn class(&mut self, name: &'a [u8]) -> Type {
        if name.starts_with(b"[") { self.value(name) } else { Type::Class(self.intern(name.into())) }
    }

    /// The type of a value with this field descriptor; `Top` for `V`.
    pub fn value(&mut self, descriptor: &'a [u8]) -> Type {
        let dimensions = descriptor.iter().take_while(|&&byte| byte == b'[').count();
        let element = match descriptor[dimensions..] {
            [b'L', ref name @ .., b';'] => Element::Class(self.intern(name.into())),
            ref primitive => Element::Primitive(BasicType::of(primitive)),
        };
        Type::array(dimensions as u16, element)
    }

    /// A type as HotSpot's messages write it.
    pub fn describe(&self, of: Type) -> String {
        match of {
            Type::Top => "top".into(),
            Type::Int => "integer".into(),
            Type::Float => "float".into(),
            Type::Long => "long".into(),
            Type::Double => "double".into(),
            Type::LongHalf => "long_2nd".into(),
            Type::DoubleHalf => "double_2nd".into(),
            Type::Null => "null".into(),
            Type::UninitializedThis => "uninitializedThis".into(),
            Type::Uninitialized(bci) => format!("uninitialized {bci}"),
            Type::ReturnAddress(_) => "returnAddress".into(),
            Type::Class(name) => format!("'{}'", text(self.spelling(name))),
            Type::Array { dimensions, element } => {
                let brackets = "[".repeat(dimensions.into());
                match element {
                    Element::Primitive(basic) => format!("'{brackets}{}'", char::from(basic.letter())),
                    Element::Class(name) => format!("'{brackets}L{};'", text(self.spelling(name))),
                }
            }
        }
    }
}
