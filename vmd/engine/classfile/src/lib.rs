//! Class file parsing, format checks, verification and bytecode analyses.
//!
//! Everything borrows from the class file's bytes, and names are raw modified UTF-8. This crate knows nothing of the
//! heap or of threads.

#![forbid(unsafe_code)]

pub mod access;
mod annotations;
mod attributes;
mod blocks;
mod checks;
mod class;
mod code;
pub mod descriptor;
mod effect;
mod error;
mod instruction;
mod liveness;
pub mod null_messages;
pub mod opcode;
mod pool;
mod reader;
pub mod slots;
pub mod subroutines;
pub mod verify;

pub use attributes::{Attribute, Attributes, BootstrapMethod, EnclosingMethod, InnerClass, MethodParameter};
pub use attributes::{RecordComponent, Table};
pub use class::{Checks, ClassFile, MAX_MAJOR_VERSION, Member, parse, parse_named};
pub use code::{Code, Handler, LineNumber, LocalVariable};
pub use descriptor::BasicType;
pub use error::{ErrorKind, FormatError};
pub use pool::{Constant, ConstantPool, MemberRef};
