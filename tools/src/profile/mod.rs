//! The client's half of `vmd profile`: asks for a profile, and draws it.

mod flame_graph;

use std::collections::BTreeMap;

use indicatif::{HumanBytes, HumanCount};
use vmd_proto::v1::profile::{Event, Frame, Stack};
use vmd_proto::v1::{Profile, RecordProfileRequest};

pub use flame_graph::flame_graph;

use crate::client::{self, Address};
use crate::heap_report::printable;
use crate::session::Session;

/// With no daemon to ask, does the work in this process. An error is one line.
pub async fn record(address: Option<&Address>, request: RecordProfileRequest) -> Result<Profile, String> {
    let mut session = Session::open(address).await.map_err(|failure| failure.into_message())?;
    let reply = session.client.record_profile(request).await;
    reply.map(tonic::Response::into_inner).map_err(|status| client::describe(&status))
}

/// A line for each stack: its frames, outermost first and joined by semicolons, then a space and its weight.
pub fn collapsed(profile: &Profile) -> String {
    let mut lines = BTreeMap::<String, u64>::new();
    for stack in &profile.stacks {
        let names: Vec<_> = frames_of(profile, stack).map(|frame| printable(&frame.name).replace(';', ",")).collect();
        let weight = lines.entry(names.join(";")).or_default();
        *weight = weight.saturating_add(stack.weight);
    }
    lines.into_iter().map(|(names, weight)| format!("{names} {weight}\n")).collect()
}

/// Such as "9.98 s of processor time by pid 12 in 10.0 s".
pub fn summary(profile: &Profile) -> String {
    let total = profile.stacks.iter().map(|stack| stack.weight as f64).sum();
    let what = if profile.event() == Event::Alloc { "allocated" } else { "of processor time used" };
    let seconds = profile.duration_ms as f64 / 1000.0;
    format!("{} {what} by pid {} in {seconds:.1} s", amount(profile, total), profile.pid)
}

fn amount(profile: &Profile, weight: f64) -> String {
    match profile.event() {
        Event::Alloc => HumanBytes(weight as u64).to_string(),
        Event::Cpu => format!("{:.2} s", weight / f64::from(profile.frequency_hz)),
        Event::Unspecified => HumanCount(weight as u64).to_string(),
    }
}

fn frames_of<'a>(profile: &'a Profile, stack: &'a Stack) -> impl Iterator<Item = &'a Frame> {
    stack.frames.iter().filter_map(|&index| profile.frames.get(index as usize))
}

#[cfg(test)]
mod tests {
    use vmd_proto::v1::profile::frame::Kind;

    use super::*;

    #[test]
    fn kinds_of_one_method_merge_and_names_stay_text() {
        let frames = [("a.Main.run", Kind::Interpreted), ("a.Main.run", Kind::Compiled), ("<x>;\n&\u{ffff}", Kind::Vm)];
        let stacks = [(vec![0], 1), (vec![1], 2), (vec![1, 2], 1)];
        let profile = Profile {
            event: Event::Cpu.into(),
            frequency_hz: 100,
            frames: frames.map(|(name, kind)| Frame { name: name.to_owned(), kind: kind.into() }).into(),
            stacks: stacks.map(|(frames, weight)| Stack { frames, weight }).into(),
            ..Profile::default()
        };
        assert_eq!(collapsed(&profile), "a.Main.run 3\na.Main.run;<x>,\\n&\u{ffff} 1\n");
        let picture = flame_graph(&profile);
        assert_eq!(picture.matches("<title>a.Main.run: 0.04 s, 100.0%, compiled</title>").count(), 1, "{picture}");
        assert!(picture.contains("<title>&lt;x&gt;;\\n&amp;\u{fffd}: 0.01 s, 25.0%"), "{picture}");
    }
}
