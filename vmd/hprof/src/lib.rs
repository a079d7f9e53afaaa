//! HPROF 1.0.2 heap dumps: a [`Writer`] that never seeks and a [`Reader`] that holds one record at a time.
//!
//! A dump is a header and then big-endian records. Names, classes and stack traces come first; roots and objects follow
//! in heap segments; an end record shows that nothing was cut off.

#![forbid(unsafe_code)]

mod gzip;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

pub use gzip::BlockGzip;
pub use reader::{Error, Reader, Record};
pub use writer::Writer;

/// Names an object, a class, a string or a frame. 0 is null.
pub type Id = u64;

mod tag {
    pub const STRING: u8 = 0x01;
    pub const LOAD_CLASS: u8 = 0x02;
    pub const FRAME: u8 = 0x04;
    pub const TRACE: u8 = 0x05;
    pub const HEAP: u8 = 0x0c;
    pub const SEGMENT: u8 = 0x1c;
    pub const END: u8 = 0x2c;

    // Inside a segment.
    pub const ROOT_UNKNOWN: u8 = 0xff;
    pub const ROOT_JNI_GLOBAL: u8 = 0x01;
    pub const ROOT_JNI_LOCAL: u8 = 0x02;
    pub const ROOT_JAVA_FRAME: u8 = 0x03;
    pub const ROOT_NATIVE_STACK: u8 = 0x04;
    pub const ROOT_SYSTEM_CLASS: u8 = 0x05;
    pub const ROOT_THREAD_BLOCK: u8 = 0x06;
    pub const ROOT_MONITOR: u8 = 0x07;
    pub const ROOT_THREAD: u8 = 0x08;
    pub const CLASS: u8 = 0x20;
    pub const INSTANCE: u8 = 0x21;
    pub const OBJECT_ARRAY: u8 = 0x22;
    pub const PRIMITIVE_ARRAY: u8 = 0x23;
}

/// The type of a field or an array's elements. The values are the file's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Object = 2,
    Boolean = 4,
    Char = 5,
    Float = 6,
    Double = 7,
    Byte = 8,
    Short = 9,
    Int = 10,
    Long = 11,
}

impl Type {
    const ALL: [Type; 9] = {
        use Type::*;
        [Object, Boolean, Char, Float, Double, Byte, Short, Int, Long]
    };

    /// The type whose field descriptor starts with `letter`.
    pub fn from_descriptor(letter: u8) -> Type {
        Type::ALL.into_iter().find(|kind| kind.descriptor() == letter).unwrap_or(Type::Object)
    }

    /// The first letter of the type's field descriptor.
    pub fn descriptor(self) -> u8 {
        b"??L?ZCFDBSIJ"[self as usize]
    }

    /// How many bytes a value takes in a file whose ids take `id_size`.
    #[inline]
    pub fn size(self, id_size: usize) -> usize {
        match self {
            Type::Object => id_size,
            Type::Boolean | Type::Byte => 1,
            Type::Char | Type::Short => 2,
            Type::Float | Type::Int => 4,
            Type::Double | Type::Long => 8,
        }
    }
}

/// Why an object is alive. `thread` is a thread's serial number, and `frame` counts from the top of its trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    Unknown,
    SystemClass,
    Monitor,
    JniGlobal,
    JniLocal { thread: u32, frame: u32 },
    JavaFrame { thread: u32, frame: u32 },
    NativeStack { thread: u32 },
    ThreadBlock { thread: u32 },
    Thread { thread: u32, trace: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: Id,
    pub kind: Type,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Class {
    pub id: Id,
    pub superclass: Id,
    pub loader: Id,
    pub signers: Id,
    pub protection_domain: Id,
    pub instance_size: u32,
    /// Each with the bits of its value.
    pub statics: Vec<(Field, u64)>,
    /// Its own instance fields. An instance holds the values of these, then those of each superclass.
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub id: Id,
    pub method_name: Id,
    pub signature: Id,
    pub source_file: Id,
    pub class_serial: u32,
    /// Positive, or -1 for unknown and -3 for a native method.
    pub line: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trace {
    pub serial: u32,
    pub thread: u32,
    /// Innermost first.
    pub frames: Vec<Id>,
}
