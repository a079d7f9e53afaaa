//! The constant pool: a table of offsets, whose entries are decoded on demand.

use crate::error::FormatError;
use crate::reader::Reader;

const UTF8: u8 = 1;
const INTEGER: u8 = 3;
const FLOAT: u8 = 4;
const LONG: u8 = 5;
const DOUBLE: u8 = 6;
const CLASS: u8 = 7;
const STRING: u8 = 8;
const FIELD_REF: u8 = 9;
const METHOD_REF: u8 = 10;
const INTERFACE_METHOD_REF: u8 = 11;
const NAME_AND_TYPE: u8 = 12;
const METHOD_HANDLE: u8 = 15;
const METHOD_TYPE: u8 = 16;
const DYNAMIC: u8 = 17;
const INVOKE_DYNAMIC: u8 = 18;
const MODULE: u8 = 19;
const PACKAGE: u8 = 20;

/// The offset of index 0 and of the second half of a long or double. The magic number there is no tag.
const NO_ENTRY: u32 = 0;

/// One entry. Every `u16` but `bootstrap` is the index of another entry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constant<'a> {
    /// Index 0, an index out of range, or the second half of a long or double.
    Unusable,
    Utf8(&'a [u8]),
    Integer(i32),
    Float(f32),
    Long(i64),
    Double(f64),
    Class(u16),
    String(u16),
    FieldRef {
        class: u16,
        name_and_type: u16,
    },
    MethodRef {
        class: u16,
        name_and_type: u16,
    },
    InterfaceMethodRef {
        class: u16,
        name_and_type: u16,
    },
    NameAndType {
        name: u16,
        descriptor: u16,
    },
    MethodHandle {
        kind: u8,
        reference: u16,
    },
    MethodType(u16),
    Dynamic {
        bootstrap: u16,
        name_and_type: u16,
    },
    InvokeDynamic {
        bootstrap: u16,
        name_and_type: u16,
    },
}

impl Constant<'_> {
    /// Whether `ldc` or a bootstrap argument can name it.
    pub fn is_loadable(&self) -> bool {
        use Constant::*;
        let is_number = matches!(self, Integer(_) | Float(_) | Long(_) | Double(_));
        is_number || matches!(self, Class(_) | String(_) | MethodHandle { .. } | MethodType(_) | Dynamic { .. })
    }
}

/// A field, method or interface method reference, with its names looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemberRef<'a> {
    pub class_index: u16,
    pub class_name: &'a [u8],
    pub name: &'a [u8],
    pub descriptor: &'a [u8],
    pub is_interface: bool,
}

#[derive(Clone, Default)]
pub struct ConstantPool<'a> {
    file: &'a [u8],
    offsets: Box<[u32]>,
}

impl std::fmt::Debug for ConstantPool<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_map().entries(self.indexes().map(|index| (index, self.get(index)))).finish()
    }
}

impl<'a> ConstantPool<'a> {
    /// Reads the pool at `reader`, a cursor in `file`. Also gives the tag of a module or package entry, if there is
    /// one: which error that is depends on the access flags that follow.
    pub(crate) fn read(
        file: &'a [u8],
        reader: &mut Reader<'a>,
        major: u16,
        class: &[u8],
    ) -> Result<(Self, Option<u8>), FormatError> {
        let count = usize::from(reader.u16().ok_or_else(FormatError::truncated)?);
        if count == 0 {
            return Err(FormatError::in_class("Illegal constant pool size 0", class));
        }
        let mut offsets = vec![NO_ENTRY; count].into_boxed_slice();
        let mut module_tag = None;
        let mut offset = file.len() - reader.rest.len();
        let mut index = 1;
        while index < count {
            // No entry is shorter than this.
            let Some(&[tag, high, low]) = file.get(offset..offset + 3) else { return Err(FormatError::truncated()) };
            offsets[index] = u32::try_from(offset).map_err(|_| FormatError::truncated())?;
            offset += match tag {
                UTF8 => 3 + usize::from(u16::from_be_bytes([high, low])),
                CLASS | STRING => 3,
                INTEGER | FLOAT | FIELD_REF | METHOD_REF | INTERFACE_METHOD_REF | NAME_AND_TYPE => 5,
                LONG | DOUBLE if index + 1 == count => {
                    return Err(FormatError::in_class(format_args!("Invalid constant pool entry {index}"), class));
                }
                LONG | DOUBLE => {
                    index += 1;
                    9
                }
                METHOD_TYPE if major >= 51 => 3,
                METHOD_HANDLE if major >= 51 => 4,
                INVOKE_DYNAMIC if major >= 51 => 5,
                DYNAMIC if major >= 55 => 5,
                METHOD_TYPE | METHOD_HANDLE | INVOKE_DYNAMIC | DYNAMIC => {
                    let problem = format_args!("Class file version does not support constant tag {tag}");
                    return Err(FormatError::in_class(problem, class));
                }
                MODULE | PACKAGE if major >= 53 => {
                    module_tag = module_tag.or(Some(tag));
                    3
                }
                _ => return Err(FormatError::in_class(format_args!("Unknown constant tag {tag}"), class)),
            };
            index += 1;
        }
        reader.rest = file.get(offset..).ok_or_else(FormatError::truncated)?;
        Ok((Self { file, offsets }, module_tag))
    }

    /// `constant_pool_count`: one more than the highest index.
    #[inline]
    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    pub fn is_empty(&self) -> bool {
        self.offsets.len() <= 1
    }

    pub fn indexes(&self) -> std::ops::Range<u16> {
        1..self.offsets.len() as u16
    }

    /// The entry's tag as in JVMS 4.4, or 0 where `get` gives `Unusable`.
    #[inline]
    pub fn tag(&self, index: u16) -> u8 {
        self.entry(index).map(|(tag, _)| tag).filter(|&tag| tag < MODULE).unwrap_or(0)
    }

    #[inline]
    fn entry(&self, index: u16) -> Option<(u8, Reader<'a>)> {
        let offset = *self.offsets.get(usize::from(index))?;
        let mut reader = Reader::new(self.file.get(offset as usize..)?);
        Some((reader.u8()?, reader))
    }

    #[inline]
    fn tagged(&self, index: u16, expected: u8) -> Option<Reader<'a>> {
        self.entry(index).and_then(|(tag, body)| (tag == expected).then_some(body))
    }

    pub fn get(&self, index: u16) -> Constant<'a> {
        self.decode(index).unwrap_or(Constant::Unusable)
    }

    fn decode(&self, index: u16) -> Option<Constant<'a>> {
        let (tag, mut body) = self.entry(index)?;
        Some(match tag {
            UTF8 => Constant::Utf8(self.utf8(index)?),
            INTEGER => Constant::Integer(body.i32()?),
            FLOAT => Constant::Float(f32::from_be_bytes(body.array()?)),
            LONG => Constant::Long(i64::from_be_bytes(body.array()?)),
            DOUBLE => Constant::Double(f64::from_be_bytes(body.array()?)),
            CLASS => Constant::Class(body.u16()?),
            STRING => Constant::String(body.u16()?),
            FIELD_REF => Constant::FieldRef { class: body.u16()?, name_and_type: body.u16()? },
            METHOD_REF => Constant::MethodRef { class: body.u16()?, name_and_type: body.u16()? },
            INTERFACE_METHOD_REF => Constant::InterfaceMethodRef { class: body.u16()?, name_and_type: body.u16()? },
            NAME_AND_TYPE => Constant::NameAndType { name: body.u16()?, descriptor: body.u16()? },
            METHOD_HANDLE => Constant::MethodHandle { kind: body.u8()?, reference: body.u16()? },
            METHOD_TYPE => Constant::MethodType(body.u16()?),
            DYNAMIC => Constant::Dynamic { bootstrap: body.u16()?, name_and_type: body.u16()? },
            INVOKE_DYNAMIC => Constant::InvokeDynamic { bootstrap: body.u16()?, name_and_type: body.u16()? },
            _ => return None,
        })
    }

    #[inline]
    pub fn utf8(&self, index: u16) -> Option<&'a [u8]> {
        let mut body = self.tagged(index, UTF8)?;
        let length = body.u16()?;
        body.take(usize::from(length))
    }

    #[inline]
    pub fn class_name(&self, index: u16) -> Option<&'a [u8]> {
        self.utf8(self.tagged(index, CLASS)?.u16()?)
    }

    /// The text of a `String` entry.
    pub fn string(&self, index: u16) -> Option<&'a [u8]> {
        self.utf8(self.tagged(index, STRING)?.u16()?)
    }

    /// The name and descriptor of a `NameAndType` entry.
    #[inline]
    pub fn name_and_type(&self, index: u16) -> Option<(&'a [u8], &'a [u8])> {
        let mut body = self.tagged(index, NAME_AND_TYPE)?;
        Some((self.utf8(body.u16()?)?, self.utf8(body.u16()?)?))
    }

    pub fn member(&self, index: u16) -> Option<MemberRef<'a>> {
        let (tag @ FIELD_REF..=INTERFACE_METHOD_REF, mut body) = self.entry(index)? else { return None };
        let class_index = body.u16()?;
        let (name, descriptor) = self.name_and_type(body.u16()?)?;
        let class_name = self.class_name(class_index)?;
        Some(MemberRef { class_index, class_name, name, descriptor, is_interface: tag == INTERFACE_METHOD_REF })
    }

    /// The name and descriptor of a member reference, dynamic constant or dynamic call site.
    pub fn name_and_type_of(&self, index: u16) -> Option<(&'a [u8], &'a [u8])> {
        let (FIELD_REF..=INTERFACE_METHOD_REF | DYNAMIC | INVOKE_DYNAMIC, mut body) = self.entry(index)? else {
            return None;
        };
        body.u16()?;
        self.name_and_type(body.u16()?)
    }
}
