//! What a service is doing.

use serde::{Deserialize, Serialize};

use crate::process::Process;
use crate::store::Moment;
use crate::store::document::Versioned;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Starting,
    Running,
    Stopping,
    /// Between an end and the next start.
    Waiting,
    #[default]
    Stopped,
    Exited,
    Failed,
}

impl Phase {
    /// Whether a VM, or a child of one, may exist.
    pub fn has_processes(self) -> bool {
        matches!(self, Self::Starting | Self::Running | Self::Stopping)
    }

    /// Whether a keeper has work to do.
    pub fn is_active(self) -> bool {
        self.has_processes() || self == Self::Waiting
    }
}

/// Has neither code nor signal if the VM ended while it was no keeper's child.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    pub time_ms: Moment,
    pub code: Option<i32>,
    pub signal: Option<i32>,
}

impl Exit {
    pub fn unseen() -> Self {
        Self { time_ms: Moment::now(), code: None, signal: None }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    /// The generation of the record that this status answers.
    pub generation: u64,
    pub phase: Phase,
    /// The current VM, or the last.
    pub vm: Option<Process>,
    pub start_time_ms: Option<Moment>,
    pub starts: u64,
    /// Equal to `starts` once the end of `vm` has been recorded.
    pub exits: u64,
    pub last_exit: Option<Exit>,
    pub launch_error: Option<String>,
}

impl Status {
    pub fn live_vm(&self) -> Option<&Process> {
        self.vm.as_ref().filter(|vm| self.phase.has_processes() && vm.is_alive())
    }
}

impl Versioned for Status {
    const VERSION: u32 = 1;
}
