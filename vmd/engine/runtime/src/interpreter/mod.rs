//! The interpreter.
//!
//! It does not run bytecode itself but *cells*: one `u32` for each byte of a method's code, so that a cell's index is
//! its instruction's bci. All cells start as 0. The first execution of an instruction decodes it, resolves what it
//! names, and leaves a quick operation in its first cell and operands or a profile in the others ([`cell`]).
//!
//! 1. [`run`] holds the fast paths. A call from one interpreted method to another stays inside it.
//! 2. For anything else it saves its registers in the frame and leaves the instruction to [`slow`], which may reach a
//!    safepoint, and then reloads them.
//! 3. An exception is delivered by [`activation::unwind`], between the two.

mod activation;
mod cell;
mod decode;
pub mod profile;
mod run;
mod slow;
mod timing;

pub(crate) use activation::interpret;
pub use activation::{Continuation, SuspendedFrame, find_handler, resume};
pub(crate) use profile::{forget_classes, method_being_called};
pub(crate) use timing::{start_timing, stop_timing};

/// The start of the dispatch loop's code, by which its native frames are known.
pub(crate) fn loop_address() -> usize {
    vmd_heap::with_barriers!(B => run::run::<B> as *const () as usize)
}
