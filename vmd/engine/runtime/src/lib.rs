//! The JVM proper: classes, linking, threads, monitors, safepoints and the interpreter.
//!
//! Nearly every function takes the calling [`Thread`], which must be running (see [`threads`]), and holds objects
//! through [`Handle`]s. A Java exception is left pending in the thread and signalled by `Err(Thrown)`.
//!
//! The natives, the compiler and the diagnostics plug in through [`Natives`], [`compiled::Compiler`] and [`Events`].

mod arch;
mod boot;
mod calls;
pub mod classes;
pub mod compiled;
pub mod compiler_counts;
pub mod events;
pub mod exceptions;
pub mod flags;
pub mod foreign;
pub mod frames;
pub mod gc;
pub mod handles;
pub mod interpreter;
pub mod jdk;
pub mod linking;
pub mod metaspace;
pub mod mutf8;
pub mod natives;
pub mod objects;
pub mod options;
mod outline;
pub mod probes;
mod region;
pub mod sampling;
pub mod strings;
pub mod threads;
mod vm;

pub use boot::{BootError, Parts, boot};
pub use calls::{Value, invoke};
pub use classes::{Class, ClassRef, Field, FieldRef, Loader, LoaderRef, Method, MethodRef};
pub use events::Events;
pub use exceptions::{Result, Thrown, java};
pub use handles::{Global, Handle};
pub use natives::{Arguments, Natives};
pub use threads::{Thread, World};
pub use vm::{ClassCounts, Vm, try_vm, vm};

/// A name or descriptor in modified UTF-8. It borrows from a class, and is valid while that class is alive.
pub type Name = &'static [u8];
