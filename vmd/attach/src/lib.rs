//! Finds the JVMs of this host, reads their counters, attaches to them, and serves all that as `vmd.v1.Attach`.
//!
//! A target and its owner are not trusted: its files are opened under its owner's ids and inside its root directory,
//! what it sends is bounded, and it gets a signal only once it is known to survive one.

mod busy;
mod classes;
mod confined;
mod counters;
mod discovery;
mod engine;
mod error;
mod leaks;
mod outside;
mod owner;
mod parse;
mod process;
mod profile;
mod redact;
mod service;
mod socket;
mod spool;
mod transfer;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tonic::Status;
use vmd_proto::v1::CounterSample;

pub use counters::CounterFile;
pub use discovery::list_vms;
pub use error::Error;
pub use leaks::heap_report;
pub use outside::{Inspection, inspect_core};
pub use service::AttachService;
pub use socket::MAX_REPLY_BYTES;
pub use spool::DumpLimits;

/// Recorded samples. Taking the next one may block.
pub type History = Box<dyn Iterator<Item = CounterSample> + Send>;

/// What a daemon knows and this crate does not. The methods may block.
pub trait Host: Send + Sync {
    /// The pid of the service with this name, or why it has none. `None` when there is no such service.
    fn service_pid(&self, name: &str, caller: &Caller) -> Option<Result<u32, Status>>;

    /// The name of the service that runs as this process.
    fn service_name(&self, pid: u32) -> Option<String>;

    /// The recorded samples of a VM, which may have ended, oldest first.
    fn history(&self, _vm: &str, _since: Duration, _caller: &Caller) -> Result<History, Status> {
        Err(Status::failed_precondition("only a daemon records the history of counters, and none is running"))
    }
}

/// The host as a tool sees it when no daemon runs.
#[derive(Debug)]
pub struct NoServices;

impl Host for NoServices {
    fn service_pid(&self, _name: &str, _caller: &Caller) -> Option<Result<u32, Status>> {
        None
    }

    fn service_name(&self, _pid: u32) -> Option<String> {
        None
    }
}

/// Limits on one request, taken from its extensions. The default has none.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    /// Reach only this user's VMs.
    pub only_uid: Option<u32>,
    /// Leave out command lines, which often hold passwords.
    pub hide_arguments: bool,
    /// Set by the service to what the request was about, such as `pid 12 GC.run`. Never holds arguments.
    pub subject: Arc<OnceLock<String>>,
}
