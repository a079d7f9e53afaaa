//! What is stored about a service. The daemon writes its [`Record`], which says what should be;
//! its keeper writes its [`Status`], which says what is. Neither writes the other's file.

pub mod dumps;
mod event;
mod spec;
mod status;

pub use event::{Event, EventKind};
pub use spec::{Account, DEFAULT_STOP_TIMEOUT, Engine, Intent, Limits, Record, Restart, Spec, check_name};
pub use status::{Exit, Phase, Status};
