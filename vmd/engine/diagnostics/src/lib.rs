//! What the engine tells the world: counters, logs, dumps, diagnostic commands and the management beans.
//!
//! The launcher calls [`prepare`] first, gives [`Diagnostics`] to the runtime, and calls [`start`] once the VM is up.

#![expect(clippy::mutable_key_type, reason = "classes and loaders hash by address")]

mod attach;
mod classes;
pub mod clock;
mod commands;
mod counters;
pub mod crash;
mod events;
mod heap_dump;
mod histogram;
pub mod log;
mod management;
mod memory;
mod names;
mod out_of_memory;
mod profile;
mod regions;
pub mod settings;
mod threads;
mod watcher;

pub use commands::java::start_management_agent;
pub use events::Diagnostics;
pub use log::gc8::redirect as redirect_gc_log;
pub use watcher::{catch_quit as prepare, remove_files};

use std::io::Write;

use vmd_runtime::{Class, vm};

/// The stack of the threads that run commands and listeners.
const SERVICE_STACK: usize = 512 << 10;

/// Opens the VM to tools.
pub fn start() -> std::io::Result<()> {
    watcher::start()?;
    counters::started_up();
    Ok(())
}

/// Writes to standard output, which the program may have closed.
pub fn print(text: &str) {
    let mut out = std::io::stdout().lock();
    let _ = out.write_all(text.as_bytes()).and_then(|()| out.flush());
}

pub fn warn(message: &str) {
    let _ = writeln!(std::io::stderr(), "vmd-java warning: {message}");
}

/// A system property as it was at start-up; empty if it was not set.
fn property(key: &str) -> &'static str {
    vm().options.property(key).unwrap_or_default()
}

/// Such as `java.base@17.0.9`; `None` in an unnamed module.
fn module_label(class: &Class) -> Option<String> {
    let module = class.module().name.as_ref()?;
    Some(module.version.get().map_or_else(|| module.name.clone(), |version| format!("{}@{version}", module.name)))
}
