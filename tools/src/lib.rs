//! The command-line tools, each a client of the `vmd.v1` API and a formatter, and the client code they share.

pub mod client;
