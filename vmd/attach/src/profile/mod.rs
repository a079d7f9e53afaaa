//! Records a profile: `vmd-java` samples itself, and HotSpot is sampled by thread dumps.

mod engine;
mod thread_dumps;

use std::cmp::Reverse;
use std::time::Duration;

use vmd_proto::v1::profile::Event;
use vmd_proto::v1::{Profile, RecordProfileRequest};

use crate::error::{Error, Result};
use crate::process::is_engine;
use crate::socket::Target;

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
/// Well within the patience for one command.
const MAX_DURATION: Duration = Duration::from_secs(30 * 60);
const MAX_FREQUENCY_HZ: u32 = 1000;

/// A request that is known to be sound.
pub(crate) struct Recording {
    event: Event,
    duration: Duration,
    /// Each way of sampling has its own default.
    frequency_hz: Option<u32>,
}

impl Recording {
    pub fn new(request: &RecordProfileRequest) -> Result<Self> {
        let invalid = |message: String| Err(Error::Invalid(message));
        let event = match Event::try_from(request.event) {
            Ok(Event::Unspecified) => Event::Cpu,
            Ok(event) => event,
            Err(_) => return invalid(format!("there is no event {} to profile", request.event)),
        };
        let duration = match Duration::from_millis(request.duration_ms) {
            Duration::ZERO => DEFAULT_DURATION,
            duration if duration > MAX_DURATION => return invalid("a profile lasts at most half an hour".to_owned()),
            duration => duration,
        };
        let frequency_hz = match (request.frequency_hz, event) {
            (0, _) => None,
            (_, Event::Alloc) => return invalid("allocation is sampled by bytes, so it takes no frequency".to_owned()),
            (hertz @ ..=MAX_FREQUENCY_HZ, _) => Some(hertz),
            _ => return invalid(format!("the frequency is at most {MAX_FREQUENCY_HZ} Hz")),
        };
        Ok(Self { event, duration, frequency_hz })
    }

    pub fn run(&self, target: &Target) -> Result<Profile> {
        let process = &target.process;
        let mut profile = match self.event {
            _ if is_engine(&process.path("exe")) => engine::record(target, self)?,
            Event::Alloc if process.mappings()?.libjvm.is_none() => return Err(process.not_java()),
            Event::Alloc => {
                let pid = process.pid;
                return Err(Error::Unsupported(format!("{pid} runs HotSpot, and only vmd-java can sample allocation")));
            }
            _ => thread_dumps::record(target, self)?,
        };
        profile.stacks.sort_by_key(|stack| Reverse(stack.weight));
        Ok(Profile { pid: process.pid, event: self.event.into(), ..profile })
    }
}
