//! Profiles any JVM by taking thread dumps.
//!
//! A dump calls a thread RUNNABLE even while it waits for a socket, so the kernel is asked too. A thread earns the
//! processor time that it uses, and spends it on the next stack that it is seen running in.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use vmd_proto::v1::profile::frame::Kind;
use vmd_proto::v1::profile::{Frame, Stack};
use vmd_proto::v1::{Profile, Thread};

use super::Recording;
use crate::error::{Error, Result};
use crate::parse;
use crate::process::{Process, Stat, Status};
use crate::socket::{MAX_REPLY_BYTES, Patience, Target};

const DEFAULT_FREQUENCY_HZ: u32 = 20;
/// The kernel counts a thread's time in hundredths of a second, and so do the weights.
const WEIGHT_OF_A_SECOND: u32 = 100;
/// A dump stops the program, so the next waits at least this many times as long as it took.
const LEAST_REST: u32 = 4;

pub(super) fn record(target: &Target, recording: &Recording) -> Result<Profile> {
    // This fails if the VM cannot be attached to, and keeps the slow first attach out of the profile.
    dump(target)?;
    let period = Duration::from_secs(1) / recording.frequency_hz.unwrap_or(DEFAULT_FREQUENCY_HZ);
    let (mut sampler, started) = (Sampler::new(&target.process)?, Instant::now());
    let (mut rest, mut cut_short) = (period, None);
    while cut_short.is_none() && started.elapsed() < recording.duration {
        target.pause(rest.min(recording.duration.saturating_sub(started.elapsed())))?;
        let began = Instant::now();
        cut_short = sampler.sample(target).err();
        rest = period.saturating_sub(began.elapsed()).max(began.elapsed() * LEAST_REST);
    }
    let mut warnings = vec![format!(
        "This profile is coarser than vmd-java's: it is made of {} thread dumps, which see a thread only at a safepoint.",
        sampler.dumps
    )];
    warnings.extend(cut_short.map(|cause| format!("The profile was cut short: {cause}.")));
    Ok(Profile {
        duration_ms: started.elapsed().as_millis() as u64,
        frequency_hz: WEIGHT_OF_A_SECOND,
        from_thread_dumps: true,
        warnings,
        ..sampler.finish()
    })
}

fn dump(target: &Target) -> Result<Vec<Thread>> {
    let text = target.execute("threaddump", ["", "", ""], Patience::Brief)?;
    Ok(parse::thread_dump(&String::from_utf8_lossy(&text)).0)
}

fn weight(stat: &Stat) -> Option<u64> {
    Some((stat.cpu_time()? * WEIGHT_OF_A_SECOND).as_secs())
}

fn process_weight(process: &Process) -> Option<u64> {
    weight(&Stat::read(&process.path(""))?)
}

#[derive(Default)]
struct Sampler {
    /// By the host's thread id: how much of each thread's time is accounted for.
    spent: HashMap<u32, u64>,
    /// The whole process's time at the start, and at the latest dump.
    first_total: u64,
    last_total: u64,
    dumps: usize,
    frames: HashMap<(Kind, String), u32>,
    stacks: HashMap<Vec<u32>, u64>,
    stored_bytes: usize,
}

impl Sampler {
    fn new(process: &Process) -> Result<Self> {
        let total = process_weight(process).ok_or(Error::NoProcess(process.pid))?;
        let threads = process.threads()?.into_iter();
        let spent = threads.filter_map(|(id, path)| Some((id, weight(&Stat::read(&path)?)?))).collect();
        Ok(Self { spent, first_total: total, last_total: total, ..Self::default() })
    }

    fn sample(&mut self, target: &Target) -> Result<()> {
        let process = &target.process;
        let running = |(id, path): (u32, std::path::PathBuf)| {
            let used = weight(&Stat::read(&path).filter(Stat::is_running)?)?;
            Some((Status::read(&path).ok()?.inner_pid().unwrap_or(id), (id, used)))
        };
        let running: HashMap<_, _> = process.threads()?.into_iter().filter_map(running).collect();
        self.last_total = process_weight(process).unwrap_or(self.last_total);
        if running.is_empty() {
            return Ok(());
        }
        let threads = dump(target)?;
        self.dumps += 1;
        for thread in threads.iter().filter(|thread| thread.frames.is_empty() || thread.state == "RUNNABLE") {
            let Some(&(id, used)) = running.get(&thread.native_id) else { continue };
            if let earned @ 1.. = used.saturating_sub(self.spent.insert(id, used).unwrap_or(0)) {
                self.add(stack_of(thread), earned);
            }
        }
        if self.stored_bytes > MAX_REPLY_BYTES {
            return Err(Error::Limit(format!("its stacks exceed {} MiB", MAX_REPLY_BYTES >> 20)));
        }
        Ok(())
    }

    fn add(&mut self, frames: Vec<(Kind, String)>, weight: u64) {
        let index_of = |frame| {
            let next = self.frames.len() as u32;
            *self.frames.entry(frame).or_insert_with_key(|(_, name)| {
                self.stored_bytes += size_of::<Frame>() + name.len();
                next
            })
        };
        let stack = frames.into_iter().map(index_of).collect();
        *self.stacks.entry(stack).or_insert_with_key(|stack: &Vec<u32>| {
            self.stored_bytes += size_of::<Stack>() + size_of_val(&stack[..]);
            0
        }) += weight;
    }

    fn finish(mut self) -> Profile {
        // Pauses, and threads that were too brief for any dump.
        if let unseen @ 1.. = self.last_total.saturating_sub(self.first_total + self.stacks.values().sum::<u64>()) {
            self.add(vec![(Kind::Vm, "[between dumps]".to_owned())], unseen);
        }
        let mut frames = vec![Frame::default(); self.frames.len()];
        for ((kind, name), index) in self.frames {
            frames[index as usize] = Frame { name, kind: kind.into() };
        }
        let stacks = self.stacks.into_iter().map(|(frames, weight)| Stack { frames, weight }).collect();
        Profile { frames, stacks, ..Profile::default() }
    }
}

/// Outermost first.
fn stack_of(thread: &Thread) -> Vec<(Kind, String)> {
    if thread.frames.is_empty() {
        return vec![(Kind::Vm, format!("[{}]", thread.name))];
    }
    let kind = |native| if native { Kind::Native } else { Kind::Java };
    let frames = thread.frames.iter().rev();
    frames.map(|frame| (kind(frame.native), format!("{}.{}", frame.class_name, frame.method))).collect()
}
