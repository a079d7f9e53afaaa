//! The command-line tools, each a client of the `vmd.v1` API and a formatter, and the client code they share.

pub mod client;
pub mod jcmd;
pub mod jhat;
pub mod jinfo;
pub mod jmap;
pub mod jps;
pub mod jstack;
pub mod jstat;
pub mod jtop;
pub mod profile;
pub mod web;

mod cli;
mod heap_report;
mod manual;
mod markup;
mod session;

pub use session::attach_client;
