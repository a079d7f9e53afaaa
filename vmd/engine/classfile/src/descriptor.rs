//! Field and method descriptors (JVMS 4.3). A malformed one gives a meaningless result, never a panic.

use crate::error::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BasicType {
    Boolean,
    Byte,
    Char,
    Short,
    Int,
    Long,
    Float,
    Double,
    Reference,
    Void,
}

impl BasicType {
    /// The type that a field or return descriptor names.
    #[inline]
    pub fn of(descriptor: &[u8]) -> Self {
        descriptor.first().and_then(|&letter| Self::from_letter(letter)).unwrap_or(Self::Void)
    }

    #[inline]
    pub fn from_letter(letter: u8) -> Option<Self> {
        Some(match letter {
            b'Z' => Self::Boolean,
            b'B' => Self::Byte,
            b'C' => Self::Char,
            b'S' => Self::Short,
            b'I' => Self::Int,
            b'J' => Self::Long,
            b'F' => Self::Float,
            b'D' => Self::Double,
            b'L' | b'[' => Self::Reference,
            b'V' => Self::Void,
            _ => return None,
        })
    }

    /// The element type that the operand of `newarray` names.
    #[inline]
    pub fn from_array_code(code: u8) -> Option<Self> {
        Self::from_letter(*b"ZCFDBSIJ".get(usize::from(code.checked_sub(4)?))?)
    }

    /// The first letter of the type's descriptor; `L` for every reference.
    #[inline]
    pub fn letter(self) -> u8 {
        b"ZBCSIJFDLV"[self as usize]
    }

    /// How many local variable or operand stack slots a value takes.
    #[inline]
    pub fn slots(self) -> usize {
        match self {
            Self::Void => 0,
            Self::Long | Self::Double => 2,
            _ => 1,
        }
    }

    /// The Java keyword, or `object` for a reference.
    pub fn name(self) -> &'static str {
        ["boolean", "byte", "char", "short", "int", "long", "float", "double", "object", "void"][self as usize]
    }
}

/// An iterator over the descriptors of a method's parameters.
#[derive(Clone, Debug)]
pub struct Parameters<'a> {
    rest: &'a [u8],
}

impl<'a> Iterator for Parameters<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let element = self.rest.iter().position(|&byte| byte != b'[')?;
        let last = match self.rest[element] {
            b')' => return None,
            b'L' => self.rest.iter().position(|&byte| byte == b';')?,
            _ => element,
        };
        let (parameter, rest) = self.rest.split_at(last + 1);
        self.rest = rest;
        Some(parameter)
    }
}

#[inline]
pub fn parameters(method_descriptor: &[u8]) -> Parameters<'_> {
    Parameters { rest: method_descriptor.get(1..).unwrap_or_default() }
}

pub fn return_descriptor(method_descriptor: &[u8]) -> &[u8] {
    // A class name may contain ')', so the parameters have to be walked.
    let mut parameters = parameters(method_descriptor);
    parameters.by_ref().for_each(drop);
    parameters.rest.get(1..).unwrap_or_default()
}

pub fn return_type(method_descriptor: &[u8]) -> BasicType {
    BasicType::of(return_descriptor(method_descriptor))
}

/// The slots that the parameters take, without the receiver.
pub fn parameter_slots(method_descriptor: &[u8]) -> usize {
    parameters(method_descriptor).map(|parameter| BasicType::of(parameter).slots()).sum()
}

/// The name of a reference type as a `Class` entry has it: `java/lang/String`, or `[I` for an array.
pub fn class_name(field_descriptor: &[u8]) -> Option<&[u8]> {
    match field_descriptor {
        [b'L', name @ .., b';'] => Some(name),
        [b'[', ..] => Some(field_descriptor),
        _ => None,
    }
}

/// A field or return descriptor as Java writes it: `[Ljava/lang/String;` is `java.lang.String[]`.
pub fn external_name(field_descriptor: &[u8]) -> String {
    let dimensions = field_descriptor.iter().take_while(|&&byte| byte == b'[').count();
    let element = &field_descriptor[dimensions..];
    let name = match class_name(element) {
        Some(name) => text(name).replace('/', "."),
        None => BasicType::of(element).name().to_owned(),
    };
    name + &"[]".repeat(dimensions)
}

/// The name in a `Class` entry as Java writes it: `java.lang.String`, or `int[]` for `[I`.
pub fn external_class_name(class_name: &[u8]) -> String {
    if class_name.starts_with(b"[") { external_name(class_name) } else { text(class_name).replace('/', ".") }
}

/// A method's parameter types as Java writes them: `int, java.lang.String`.
pub fn external_parameters(method_descriptor: &[u8]) -> String {
    parameters(method_descriptor).map(external_name).collect::<Vec<_>>().join(", ")
}

/// A method as HotSpot's messages name it: `int java.lang.String.indexOf(int, int)`.
pub fn external_method(class_name: &[u8], name: &[u8], method_descriptor: &[u8]) -> String {
    let result = external_name(return_descriptor(method_descriptor));
    let class = text(class_name).replace('/', ".");
    format!("{result} {class}.{}({})", text(name), external_parameters(method_descriptor))
}
