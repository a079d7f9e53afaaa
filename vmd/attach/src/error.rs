//! Why a VM could not be inspected.

use std::io;

use tonic::{Code, Status};

/// Each error prints as one line that names the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}: No such process")]
    NoProcess(u32),
    #[error("Could not find any processes matching : '{0}'")]
    NoMatch(String),
    #[error("'{name}' matches several JVMs ({pids}): name one by its pid")]
    Ambiguous { name: String, pids: String },
    #[error("{pid} is a thread of process {process}")]
    Thread { pid: u32, process: u32 },
    #[error("{pid} belongs to {owner}: run this as that user or as root")]
    OtherUser { pid: u32, owner: String },
    #[error("{pid} is not a Java virtual machine (it runs {program})")]
    NotJava { pid: u32, program: String },
    #[error("{0} publishes no counters (-XX:-UsePerfData or -XX:+PerfDisableSharedMem, or its /tmp is not writable)")]
    NoCounters(u32),
    #[error("{0} is still starting: try again")]
    Starting(u32),
    #[error("{0} is stopped: continue it with `kill -CONT {0}`, or use -F")]
    Stopped(u32),
    #[error("{0} has attaching disabled (-XX:+DisableAttachMechanism)")]
    AttachDisabled(u32),
    #[error("{0} has no attach socket and does not catch SIGQUIT (-Xrs), so it cannot be asked to open one")]
    WouldDie(u32),
    #[error("{pid} {what} within {seconds} s: it is hung, or busy with another tool (-F needs no help from it)")]
    Silent { pid: u32, what: &'static str, seconds: u64 },
    #[error("{0} closed the connection without an answer")]
    NoAnswer(u32),
    /// The VM, or a tool of its JDK, said no in these words.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Limit(String),
    #[error("{0}")]
    Unsupported(String),
    #[error("the caller went away")]
    Cancelled,
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::NoProcess(_) | Error::NoMatch(_) => Code::NotFound,
            Error::Ambiguous { .. } | Error::Thread { .. } | Error::Invalid(_) => Code::InvalidArgument,
            Error::OtherUser { .. } => Code::PermissionDenied,
            Error::Silent { .. } => Code::DeadlineExceeded,
            Error::Limit(_) => Code::ResourceExhausted,
            Error::Unsupported(_) => Code::Unimplemented,
            Error::Cancelled => Code::Cancelled,
            _ => Code::FailedPrecondition,
        };
        // The message travels in a header, and part of it may come from the target.
        Self::new(code, error.to_string().replace(char::is_control, " ").chars().take(1000).collect::<String>())
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Says what was being done when a system call failed.
pub(crate) trait Context<T> {
    fn cannot(self, action: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn cannot(self, action: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|cause| Error::Io { action: action(), cause: cause.into() })
    }
}
