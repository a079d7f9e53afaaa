//! The natives' machine code, for x86-64 Linux.

mod calls;
mod faults;

pub(crate) use calls::forward_variadic;
pub use calls::{Call, VaList};
pub use faults::{on_new_stack, recover_from_bus_error, surviving_bus_errors};
