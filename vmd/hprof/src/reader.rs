//! Reads a dump record by record. Memory grows with the bytes that are really there, never with a length they claim.

use std::fmt;
use std::io::{self, BufRead, Read};

use crate::{Class, Field, Frame, Id, Root, Trace, Type, tag};

#[derive(Debug)]
pub enum Error {
    NotHprof,
    /// The dump stops before its end record. What was read so far is sound.
    Truncated,
    Malformed {
        offset: u64,
        problem: &'static str,
    },
    Io(io::Error),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::NotHprof => f.write_str("not an HPROF heap dump"),
            Error::Truncated => f.write_str("the heap dump is cut off"),
            Error::Malformed { offset, problem } => write!(f, "the heap dump is damaged at byte {offset}: {problem}"),
            Error::Io(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        if error.kind() == io::ErrorKind::UnexpectedEof { Error::Truncated } else { Error::Io(error) }
    }
}

/// Slices hold the file's own bytes: big-endian, with ids of [`Reader::id_size`] bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    String { id: Id, modified_utf8: &'a [u8] },
    LoadClass { serial: u32, id: Id, name: Id },
    Frame(Frame),
    Trace(Trace),
    Root { id: Id, root: Root },
    Class(Class),
    Instance { id: Id, class: Id, values: &'a [u8] },
    ObjectArray { id: Id, class: Id, elements: &'a [u8] },
    PrimitiveArray { id: Id, kind: Type, elements: &'a [u8] },
}

pub struct Reader<R> {
    input: R,
    id_size: usize,
    epoch_millis: u64,
    offset: u64,
    /// Where the present record ends. No read may pass it.
    record_end: u64,
    in_segment: bool,
    complete: bool,
    buffer: Vec<u8>,
    /// The bytes of the input's buffer that the latest record borrowed, which are yet to be consumed.
    lent: usize,
    /// If arrays are skipped, the bytes of elements that the latest had.
    skipped: Option<u64>,
}

#[inline]
fn type_of(code: u8) -> Option<Type> {
    Type::ALL.into_iter().find(|kind| *kind as u8 == code)
}

#[inline]
fn number_at<const SIZE: usize>(bytes: &[u8], offset: usize) -> u64 {
    let mut number = [0; 8];
    number[8 - SIZE..].copy_from_slice(&bytes[offset..offset + SIZE]);
    u64::from_be_bytes(number)
}

/// The length of the sound instance or array with 8-byte ids that `bytes` begin with, if they hold all of it. Nearly every
/// record is one, and is then read where it lies.
#[inline]
fn wide_object_length(bytes: &[u8]) -> Option<usize> {
    let head = bytes.first_chunk::<25>()?;
    let length = match head[0] {
        tag::INSTANCE => 25 + number_at::<4>(head, 21),
        tag::OBJECT_ARRAY => 25 + 8 * number_at::<4>(head, 13),
        tag::PRIMITIVE_ARRAY => 18 + type_of(head[17])?.size(8) as u64 * number_at::<4>(head, 13),
        _ => return None,
    };
    (length <= bytes.len() as u64).then_some(length as usize)
}

/// `bytes` are those that [`wide_object_length`] counted.
#[inline]
fn wide_object(bytes: &[u8]) -> Record<'_> {
    let id = number_at::<8>(bytes, 1);
    match bytes[0] {
        tag::INSTANCE => Record::Instance { id, class: number_at::<8>(bytes, 13), values: &bytes[25..] },
        tag::OBJECT_ARRAY => Record::ObjectArray { id, class: number_at::<8>(bytes, 17), elements: &bytes[25..] },
        _ => Record::PrimitiveArray { id, kind: type_of(bytes[17]).expect("it gave a length"), elements: &bytes[18..] },
    }
}

impl<R: BufRead> Reader<R> {
    pub fn new(mut input: R) -> Result<Self, Error> {
        let mut magic = Vec::new();
        input.by_ref().take(19).read_to_end(&mut magic)?;
        if !matches!(&magic[..], b"JAVA PROFILE 1.0.1\0" | b"JAVA PROFILE 1.0.2\0") {
            return Err(Error::NotHprof);
        }
        let mut reader = Reader {
            input,
            id_size: 0,
            epoch_millis: 0,
            offset: 19,
            record_end: 31,
            in_segment: false,
            complete: false,
            buffer: magic,
            lent: 0,
            skipped: None,
        };
        reader.id_size = reader.u32()? as usize;
        reader.epoch_millis = reader.number(8)?;
        if matches!(reader.id_size, 4 | 8) { Ok(reader) } else { Err(reader.malformed("ids take 4 or 8 bytes")) }
    }

    /// Makes every array look empty, so that memory does not grow with the largest.
    pub fn skipping_elements(self) -> Self {
        Self { skipped: Some(0), ..self }
    }

    /// The bytes of elements that were left out of the latest array.
    pub fn skipped_bytes(&self) -> u64 {
        self.skipped.unwrap_or(0)
    }

    pub fn id_size(&self) -> usize {
        self.id_size
    }

    /// When the dump was taken.
    pub fn epoch_millis(&self) -> u64 {
        self.epoch_millis
    }

    /// How many bytes have been read.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The next record, or `None` at the end of a whole dump. Records that only profilers write are skipped.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>, Error> {
        self.input.consume(std::mem::take(&mut self.lent));
        if self.in_segment && self.id_size == 8 && self.skipped.is_none() {
            let length = wide_object_length(self.input.fill_buf()?);
            if let Some(length) = length.filter(|length| *length as u64 <= self.record_end - self.offset) {
                (self.lent, self.offset) = (length, self.offset + length as u64);
                return Ok(Some(wide_object(&self.input.fill_buf()?[..length])));
            }
        }
        self.any_record()
    }

    fn any_record(&mut self) -> Result<Option<Record<'_>>, Error> {
        loop {
            if self.in_segment && self.offset < self.record_end {
                return self.heap_entry().map(Some);
            }
            self.skip(self.record_end - self.offset)?;
            if self.input.fill_buf()?.is_empty() {
                return if self.complete { Ok(None) } else { Err(Error::Truncated) };
            }
            self.record_end = self.offset + 9;
            let (kind, _time, length) = (self.u8()?, self.u32()?, self.u32()?);
            self.record_end = self.offset + u64::from(length);
            self.in_segment = matches!(kind, tag::HEAP | tag::SEGMENT);
            return Ok(Some(match kind {
                tag::STRING => {
                    Record::String { id: self.id()?, modified_utf8: self.bytes(self.record_end - self.offset)? }
                }
                tag::LOAD_CLASS => Record::LoadClass { serial: self.u32()?, id: self.object_id()?, name: self.id()? },
                tag::FRAME => Record::Frame(Frame {
                    id: self.id()?,
                    method_name: self.id()?,
                    signature: self.id()?,
                    source_file: self.id()?,
                    class_serial: self.u32()?,
                    line: self.u32()?.cast_signed(),
                }),
                tag::TRACE => Record::Trace(Trace {
                    serial: self.u32()?,
                    thread: self.u32()?,
                    frames: (0..self.u32()?).map(|_| self.id()).collect::<Result<_, _>>()?,
                }),
                tag::HEAP | tag::SEGMENT | tag::END => {
                    self.complete = kind != tag::SEGMENT;
                    continue;
                }
                _ => continue,
            }));
        }
    }

    fn heap_entry(&mut self) -> Result<Record<'_>, Error> {
        let (kind, id) = (self.u8()?, self.id()?);
        if matches!(kind, tag::CLASS..=tag::PRIMITIVE_ARRAY) {
            let _allocation_trace = self.u32()?;
        }
        let root = match kind {
            tag::CLASS => return self.class(id).map(Record::Class),
            tag::INSTANCE => {
                let (class, length) = (self.id()?, self.number(4)?);
                return Ok(Record::Instance { id, class, values: self.bytes(length)? });
            }
            tag::OBJECT_ARRAY => {
                let (count, class) = (self.number(4)?, self.id()?);
                return Ok(Record::ObjectArray { id, class, elements: self.elements(count * self.id_size as u64)? });
            }
            tag::PRIMITIVE_ARRAY => {
                let (count, kind) = (self.number(4)?, self.kind()?);
                let elements = self.elements(count * kind.size(self.id_size) as u64)?;
                return Ok(Record::PrimitiveArray { id, kind, elements });
            }
            tag::ROOT_UNKNOWN => Root::Unknown,
            tag::ROOT_SYSTEM_CLASS => Root::SystemClass,
            tag::ROOT_MONITOR => Root::Monitor,
            tag::ROOT_JNI_GLOBAL => self.id().map(|_handle| Root::JniGlobal)?,
            tag::ROOT_JNI_LOCAL => Root::JniLocal { thread: self.u32()?, frame: self.u32()? },
            tag::ROOT_JAVA_FRAME => Root::JavaFrame { thread: self.u32()?, frame: self.u32()? },
            tag::ROOT_NATIVE_STACK => Root::NativeStack { thread: self.u32()? },
            tag::ROOT_THREAD_BLOCK => Root::ThreadBlock { thread: self.u32()? },
            tag::ROOT_THREAD => Root::Thread { thread: self.u32()?, trace: self.u32()? },
            _ => return Err(self.malformed("unknown kind of heap entry")),
        };
        Ok(Record::Root { id, root })
    }

    fn class(&mut self, id: Id) -> Result<Class, Error> {
        let (superclass, loader, signers, protection_domain) = (self.id()?, self.id()?, self.id()?, self.id()?);
        let (_unused, _also_unused, instance_size) = (self.id()?, self.id()?, self.u32()?);
        for _constant in 0..self.number(2)? {
            let (_index, kind) = (self.number(2)?, self.kind()?);
            self.number(kind.size(self.id_size))?;
        }
        let mut class = Class { id, superclass, loader, signers, protection_domain, instance_size, ..Class::default() };
        for _ in 0..self.number(2)? {
            let field = self.field()?;
            class.statics.push((field, self.number(field.kind.size(self.id_size))?));
        }
        class.fields = (0..self.number(2)?).map(|_| self.field()).collect::<Result<_, _>>()?;
        Ok(class)
    }

    fn field(&mut self) -> Result<Field, Error> {
        Ok(Field { name: self.id()?, kind: self.kind()? })
    }

    fn kind(&mut self) -> Result<Type, Error> {
        type_of(self.u8()?).ok_or_else(|| self.malformed("unknown type"))
    }

    /// An id and the serial number of its allocation trace, which no JVM fills in.
    fn object_id(&mut self) -> Result<Id, Error> {
        let id = self.id()?;
        self.u32().map(|_trace| id)
    }

    fn id(&mut self) -> Result<Id, Error> {
        self.number(self.id_size)
    }

    fn u8(&mut self) -> Result<u8, Error> {
        self.number(1).map(|number| number as u8)
    }

    fn u32(&mut self) -> Result<u32, Error> {
        self.number(4).map(|number| number as u32)
    }

    fn number(&mut self, size: usize) -> Result<u64, Error> {
        self.advance(size as u64)?;
        let mut bytes = [0; 8];
        self.input.read_exact(&mut bytes[8 - size..])?;
        Ok(u64::from_be_bytes(bytes))
    }

    fn bytes(&mut self, length: u64) -> Result<&[u8], Error> {
        self.advance(length)?;
        self.buffer.clear();
        let read = self.input.by_ref().take(length).read_to_end(&mut self.buffer)?;
        if read as u64 == length { Ok(&self.buffer) } else { Err(Error::Truncated) }
    }

    fn elements(&mut self, length: u64) -> Result<&[u8], Error> {
        if self.skipped.is_none() {
            return self.bytes(length);
        }
        self.skipped = Some(length);
        self.skip(length).map(|()| &[][..])
    }

    fn skip(&mut self, length: u64) -> Result<(), Error> {
        self.advance(length)?;
        let mut left = length;
        while left > 0 {
            let step = left.min(self.input.fill_buf()?.len() as u64);
            if step == 0 {
                return Err(Error::Truncated);
            }
            self.input.consume(step as usize);
            left -= step;
        }
        Ok(())
    }

    fn advance(&mut self, length: u64) -> Result<(), Error> {
        if length > self.record_end - self.offset {
            return Err(self.malformed("a value runs past the end of its record"));
        }
        self.offset += length;
        Ok(())
    }

    fn malformed(&self, problem: &'static str) -> Error {
        Error::Malformed { offset: self.offset, problem }
    }
}
