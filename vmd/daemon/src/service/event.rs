//! What keepers report to the journal that they share.

use std::io;

use serde::{Deserialize, Serialize};

use super::Exit;
use crate::store::document::Versioned;
use crate::store::journal::{self, Rotation};
use crate::store::{Moment, StateDir};

const ROTATION: Rotation = Rotation { file_bytes: 1 << 20, files: 4 };

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    Started,
    Restarted,
    Exited,
    LaunchFailed,
    HeapDump,
    CrashReport,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Event {
    pub time_ms: Moment,
    pub service: String,
    /// The service's user, which decides who may see the event.
    pub uid: u32,
    pub kind: EventKind,
    pub pid: Option<u32>,
    pub exit: Option<Exit>,
    pub detail: Option<String>,
}

impl Event {
    pub fn publish(&self, state: &StateDir) -> io::Result<()> {
        journal::append_record(&state.events(), ROTATION, self)
    }
}

impl Versioned for Event {
    const VERSION: u32 = 1;
}
