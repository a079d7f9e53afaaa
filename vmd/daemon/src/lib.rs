//! The `vmd` command: the daemon, the keepers that it starts, and the client commands that talk to it.
//! `docs/daemon.md` is the manual.

mod access;
mod api;
mod cli;
mod config;
mod console;
mod keeper;
mod monitor;
mod process;
mod server;
mod service;
mod store;
mod supervisor;
mod units;

pub use cli::main;
