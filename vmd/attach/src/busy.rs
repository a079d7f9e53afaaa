//! Finds the threads that use the CPU, from the kernel's own accounting.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use vmd_proto::v1::{BusyThread, Thread};

use crate::error::Result;
use crate::process::{Stat, Status};
use crate::socket::Target;

/// Each thread's share of a core over `interval`, with the id that the VM knows it by.
pub(crate) fn measure(target: &Target, interval: Duration) -> Result<HashMap<u32, BusyThread>> {
    let process = &target.process;
    let cpu_time = |directory: &std::path::Path| Stat::read(directory)?.cpu_time();
    let started = Instant::now();
    let before: HashMap<_, _> = process.threads()?.into_iter().map(|(id, path)| (id, cpu_time(&path))).collect();
    target.pause(interval)?;
    let elapsed = started.elapsed();
    let after: Vec<_> = process.threads()?.into_iter().map(|(id, path)| (id, cpu_time(&path), path)).collect();
    let share = |(id, time, path): (u32, Option<Duration>, std::path::PathBuf)| {
        let used = time?.saturating_sub(before.get(&id).copied().flatten().unwrap_or_default());
        // Times come in steps of 10 ms, which can add up to more than the interval.
        let cpu_percent = 100.0 * used.div_duration_f64(elapsed).min(1.0);
        let inner_id = Status::read(&path).ok()?.inner_pid().unwrap_or(id);
        Some((inner_id, BusyThread { host_thread_id: id, cpu_percent, thread: None }))
    };
    Ok(after.into_iter().filter_map(share).collect())
}

/// Joins the measurements with a thread dump, busiest first.
pub(crate) fn rank(mut shares: HashMap<u32, BusyThread>, threads: Vec<Thread>) -> Vec<BusyThread> {
    let join =
        |thread: Thread| shares.remove(&thread.native_id).map(|busy| BusyThread { thread: Some(thread), ..busy });
    let mut busy: Vec<_> = threads.into_iter().filter_map(join).collect();
    busy.sort_by(|a, b| b.cpu_percent.total_cmp(&a.cpu_percent));
    busy
}
