//! Asks `vmd-java` for a profile. The engine's `diagnostics/src/profile.rs` describes the operation and its reply.

use vmd_proto::v1::Profile;
use vmd_proto::v1::profile::frame::Kind;
use vmd_proto::v1::profile::{Event, Frame, Stack};

use super::Recording;
use crate::error::{Error, Result};
use crate::socket::{Patience, Target};

const DEFAULT_FREQUENCY_HZ: u32 = 100;

pub(super) fn record(target: &Target, recording: &Recording) -> Result<Profile> {
    let (pid, duration_ms) = (target.process.pid, recording.duration.as_millis() as u64);
    let (event, frequency_hz) = match recording.event {
        Event::Alloc => ("alloc", 0),
        _ => ("cpu", recording.frequency_hz.unwrap_or(DEFAULT_FREQUENCY_HZ)),
    };
    let arguments = [event, &duration_ms.to_string(), &frequency_hz.to_string()];
    let reply = target.execute("profile", arguments, Patience::Long).map_err(|error| match error {
        Error::NoAnswer(_) => Error::Refused(format!("{pid} ended before its profile was complete")),
        other => other,
    })?;
    let profile = parse(&String::from_utf8_lossy(&reply));
    let profile = profile.ok_or_else(|| Error::Refused(format!("{pid} sent a damaged profile")))?;
    Ok(Profile { duration_ms, frequency_hz, ..profile })
}

/// Passes over the items and kinds of a later engine.
fn parse(reply: &str) -> Option<Profile> {
    let mut profile = Profile::default();
    for line in reply.lines() {
        match line.split_once(' ')? {
            ("frame", rest) => {
                let (kind, name) = rest.split_once(' ')?;
                let kind = Kind::from_str_name(&format!("KIND_{}", kind.to_uppercase())).unwrap_or_default();
                profile.frames.push(Frame { name: name.to_owned(), kind: kind.into() });
            }
            ("stack", rest) => {
                let (weight, frames) = rest.split_once(' ')?;
                let listed = |word: &str| word.parse().ok().filter(|index| (*index as usize) < profile.frames.len());
                let frames = frames.split(' ').map(listed).collect::<Option<_>>()?;
                profile.stacks.push(Stack { frames, weight: weight.parse().ok()? });
            }
            ("warning", text) => profile.warnings.push(text.to_owned()),
            _ => {}
        }
    }
    Some(profile)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_may_name_only_listed_frames() {
        let profile = parse("frame inlined a.B.two words\nframe new x\nlater item\nstack 7 1 0\n").unwrap();
        assert_eq!((profile.frames[0].kind(), &*profile.frames[0].name), (Kind::Inlined, "a.B.two words"));
        assert_eq!(profile.stacks, [Stack { frames: vec![1, 0], weight: 7 }]);
        for damaged in ["stack 1 0", "frame vm x\nstack 1 1", "frame vm x\nstack -1 0", "frame vm x\nstack 1", "frame"]
        {
            assert_eq!(parse(damaged), None, "{damaged}");
        }
    }
}
