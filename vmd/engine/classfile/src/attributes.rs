//! Lazy views of attributes. The typed readers treat a malformed attribute as absent: refusing one is the job of
//! the format checks.

use std::marker::PhantomData;

use crate::annotations;
use crate::pool::ConstantPool;
use crate::reader::Reader;

/// An entry of fixed size in a [`Table`].
pub trait Entry: Copy {
    const SIZE: usize;
    /// `word(n)` is the entry's nth 16-bit word.
    fn decode(word: impl Fn(usize) -> u16) -> Self;
}

impl Entry for u16 {
    const SIZE: usize = 2;
    #[inline]
    fn decode(word: impl Fn(usize) -> u16) -> Self {
        word(0)
    }
}

/// Declares a table entry whose fields are consecutive 16-bit words.
macro_rules! entry {
    ($(#[$doc:meta])* $name:ident { $($word:literal: $field:ident),+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name {
            $(pub $field: u16),+
        }

        impl $crate::attributes::Entry for $name {
            const SIZE: usize = 2 * [$($word),+].len();
            #[inline]
            fn decode(word: impl Fn(usize) -> u16) -> Self {
                Self { $($field: word($word)),+ }
            }
        }
    };
}
pub(crate) use entry;

entry! {
    /// Pool indexes of two classes and a simple name; `outer` and `name` may be 0.
    InnerClass { 0: inner, 1: outer, 2: name, 3: access }
}
entry! {
    /// Pool indexes of a class and of a name and type; `method` may be 0.
    EnclosingMethod { 0: class, 1: method }
}
entry! {
    /// `name` is a pool index, or 0.
    MethodParameter { 0: name, 1: access }
}

/// Entries of fixed size, decoded on demand. A table is its own iterator, and cheap to copy.
#[derive(Clone, Copy, Debug)]
pub struct Table<'a, T> {
    bytes: &'a [u8],
    entries: PhantomData<T>,
}

impl<T> Default for Table<'_, T> {
    fn default() -> Self {
        Self { bytes: &[], entries: PhantomData }
    }
}

impl<'a, T: Entry> Table<'a, T> {
    #[inline]
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, entries: PhantomData }
    }

    #[inline]
    pub fn iter(&self) -> Self {
        *self
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<T> {
        let entry = self.bytes.chunks_exact(T::SIZE).nth(index)?;
        Some(T::decode(|word| u16::from_be_bytes([entry[2 * word], entry[2 * word + 1]])))
    }
}

impl<T: Entry> Iterator for Table<'_, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        let first = self.get(0)?;
        self.bytes = &self.bytes[T::SIZE..];
        Some(first)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let length = self.bytes.len() / T::SIZE;
        (length, Some(length))
    }
}

impl<T: Entry> ExactSizeIterator for Table<'_, T> {}

#[derive(Clone, Copy, Debug)]
pub struct Attribute<'a> {
    pub name_index: u16,
    pub body: &'a [u8],
}

/// Pool indexes of a method handle and of its static arguments.
#[derive(Clone, Copy, Debug)]
pub struct BootstrapMethod<'a> {
    pub method_handle: u16,
    pub arguments: Table<'a, u16>,
}

#[derive(Clone, Copy, Debug)]
pub struct RecordComponent<'a> {
    pub name: &'a [u8],
    pub descriptor: &'a [u8],
    pub attributes: Attributes<'a>,
}

/// The attributes of a class, member, record component or `Code`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes<'a> {
    bytes: &'a [u8],
}

impl<'a> Attributes<'a> {
    /// Steps over a count and that many attributes.
    #[inline]
    pub(crate) fn read(reader: &mut Reader<'a>) -> Option<Self> {
        let count = reader.u16()?;
        let start = reader.rest;
        for _ in 0..count {
            reader.u16()?;
            reader.block()?;
        }
        Some(Self { bytes: &start[..start.len() - reader.rest.len()] })
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Attribute<'a>> {
        let mut reader = Reader::new(self.bytes);
        std::iter::from_fn(move || Some(Attribute { name_index: reader.u16()?, body: reader.block()? }))
    }

    /// The bodies of all attributes called `name`.
    pub fn find_all(self, pool: &ConstantPool<'_>, name: &[u8]) -> impl Iterator<Item = &'a [u8]> {
        self.iter().filter(move |attribute| pool.utf8(attribute.name_index) == Some(name)).map(|found| found.body)
    }

    /// The body of the first attribute called `name`.
    pub fn find(self, pool: &ConstantPool<'_>, name: &[u8]) -> Option<&'a [u8]> {
        self.find_all(pool, name).next()
    }

    fn open(self, pool: &ConstantPool<'_>, name: &[u8]) -> Option<Reader<'a>> {
        self.find(pool, name).map(Reader::new)
    }

    /// The pool index of a field's initial value.
    pub fn constant_value(self, pool: &ConstantPool<'_>) -> Option<u16> {
        self.open(pool, b"ConstantValue")?.u16()
    }

    /// The pool indexes of the classes in a method's `throws` clause.
    pub fn exceptions(self, pool: &ConstantPool<'_>) -> Table<'a, u16> {
        self.open(pool, b"Exceptions").and_then(|mut body| body.table()).unwrap_or_default()
    }

    pub fn source_file(self, pool: &ConstantPool<'a>) -> Option<&'a [u8]> {
        pool.utf8(self.open(pool, b"SourceFile")?.u16()?)
    }

    /// The generic signature.
    pub fn signature(self, pool: &ConstantPool<'a>) -> Option<&'a [u8]> {
        pool.utf8(self.open(pool, b"Signature")?.u16()?)
    }

    pub fn inner_classes(self, pool: &ConstantPool<'_>) -> Table<'a, InnerClass> {
        self.open(pool, b"InnerClasses").and_then(|mut body| body.table()).unwrap_or_default()
    }

    pub fn enclosing_method(self, pool: &ConstantPool<'_>) -> Option<EnclosingMethod> {
        Table::new(self.find(pool, b"EnclosingMethod")?).next()
    }

    pub fn bootstrap_methods(self, pool: &ConstantPool<'_>) -> impl Iterator<Item = BootstrapMethod<'a>> + use<'a> {
        let mut body = self.open(pool, b"BootstrapMethods").unwrap_or_default();
        let count = body.u16().unwrap_or(0);
        (0..count).map_while(move |_| Some(BootstrapMethod { method_handle: body.u16()?, arguments: body.table()? }))
    }

    /// The pool index of the nest's host. It counts from version 55.
    pub fn nest_host(self, pool: &ConstantPool<'_>) -> Option<u16> {
        self.open(pool, b"NestHost")?.u16()
    }

    /// The pool indexes of the nest's members. They count from version 55.
    pub fn nest_members(self, pool: &ConstantPool<'_>) -> Table<'a, u16> {
        self.open(pool, b"NestMembers").and_then(|mut body| body.table()).unwrap_or_default()
    }

    /// The pool indexes of the permitted subclasses, or `None` if the class is not sealed. They count from version 61.
    pub fn permitted_subclasses(self, pool: &ConstantPool<'_>) -> Option<Table<'a, u16>> {
        self.open(pool, b"PermittedSubclasses")?.table()
    }

    /// The components, or `None` if the class is no record. They count from version 60.
    pub fn record(self, pool: &ConstantPool<'a>) -> Option<Vec<RecordComponent<'a>>> {
        let mut body = self.open(pool, b"Record")?;
        let count = body.u16()?;
        let component = |_| {
            let (name, descriptor) = (pool.utf8(body.u16()?)?, pool.utf8(body.u16()?)?);
            Some(RecordComponent { name, descriptor, attributes: Attributes::read(&mut body)? })
        };
        (0..count).map(component).collect()
    }

    pub fn method_parameters(self, pool: &ConstantPool<'_>) -> Option<Table<'a, MethodParameter>> {
        let mut body = self.open(pool, b"MethodParameters")?;
        let count = body.u8()?;
        body.take(usize::from(count) * MethodParameter::SIZE).map(Table::new)
    }

    /// The descriptors of the runtime-visible annotations, such as `Ljava/lang/Deprecated;`.
    pub fn annotation_types(self, pool: &ConstantPool<'a>) -> impl Iterator<Item = &'a [u8]> {
        let body = self.open(pool, b"RuntimeVisibleAnnotations").unwrap_or_default();
        annotations::type_indexes(body).map_while(|index| pool.utf8(index))
    }
}
