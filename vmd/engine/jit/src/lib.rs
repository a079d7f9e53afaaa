//! The optimising compiler.
//!
//! 1. [`policy`] decides what is hot, and queues it for the thread in [`worker`].
//! 2. [`parse`] turns its bytecode into the graph of [`ir`], inlining and guessing from the interpreter's profile.
//! 3. [`passes`] remove allocations and move work out of loops. Like the parser, they build through [`emit`].
//! 4. [`lower`] has Cranelift make machine code, which goes to the runtime's code cache with tables for its frames.

mod arch;
mod assumptions;
mod emit;
mod ir;
mod lower;
mod parse;
mod passes;
mod policy;
mod profile;
mod worker;

pub use policy::Jit;

use vmd_runtime::compiled::Unit;

/// Why a method stays interpreted.
#[derive(Clone, Copy, Debug)]
struct Bailout(&'static str);

type Result<T> = std::result::Result<T, Bailout>;

/// One compilation.
struct Task {
    unit: Unit,
    /// For a loop, how many monitors its frame holds.
    held_locks: usize,
    history: &'static profile::History,
    /// Whether to inline all that pays. Most code is not hot enough to earn the compile time back.
    is_thorough: bool,
    /// Whether to make guesses and assumptions at all.
    speculates: bool,
    /// `DeoptimizeALot`.
    stresses: bool,
}
