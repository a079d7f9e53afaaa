//! Measures the daemon under many VMs and counter streams, and a remote heap dump beside a local one.
//!
//! `cargo bench --bench daemon-load`, with these variables to make it smaller: `VMS` (50), `STREAMS` (1000),
//! `SECONDS_HELD` (600), `HEAP_MB` (500) and `ENGINE` (hotspot).

#[allow(dead_code, reason = "shared with the tests")]
mod rpc;
#[allow(dead_code, reason = "shared with the tests")]
mod sandbox;

use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tonic::Streaming;
use vmd_proto::v1::{CounterSample, StreamCountersRequest};

use crate::sandbox::{Run, Sandbox, proc_status};

const INTERVAL_MS: u64 = 100;
const DUMP_ROUNDS: usize = 5;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

fn megabytes(pid: u32, field: &str) -> f64 {
    proc_status(pid, field).unwrap().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}

/// Its own and that of the children it has waited for.
fn cpu_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(4);
    ticks.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// How many samples came, and how many more there should have been between the first and the last.
async fn count(mut samples: Streaming<CounterSample>) -> (u64, u64) {
    let first = samples.message().await.unwrap().unwrap().time_ms;
    let (mut last, mut received) = (first, 1);
    while let Some(sample) = samples.message().await.unwrap() {
        (last, received) = (sample.time_ms, received + 1);
    }
    (received, (1 + (last.abs_diff(first) + INTERVAL_MS / 2) / INTERVAL_MS).saturating_sub(received))
}

fn hold_streams(sandbox: &Sandbox, token: &str) {
    let (vms, streams, seconds) = (setting("VMS", 50), setting("STREAMS", 1000), setting("SECONDS_HELD", 600));
    for vm in 0..vms {
        sandbox.start_ready(&format!("vm{vm}"), "idle");
    }
    // What `jstat -gcutil` reads.
    let spaces = ["generation.0.space.0", "generation.0.space.1", "generation.0.space.2", "generation.1.space.0"];
    let pools = spaces.into_iter().chain(["metaspace", "compressedclassspace"]);
    let mut names: Vec<_> =
        pools.flat_map(|pool| ["used", "capacity"].map(|what| format!("sun.gc.{pool}.{what}"))).collect();
    names.extend(
        (0..3).flat_map(|number| ["invocations", "time"].map(|what| format!("sun.gc.collector.{number}.{what}"))),
    );
    names.push("sun.os.hrt.frequency".into());

    let daemon = sandbox.daemon_pid();
    let (began, cpu_before) = (Instant::now(), cpu_seconds(daemon));
    let counts = rpc::block_on(async {
        let mut readers = tokio::task::JoinSet::new();
        for stream in 0..streams {
            let request = StreamCountersRequest {
                vm: format!("vm{}", stream % vms),
                interval_ms: INTERVAL_MS,
                count: seconds * 1000 / INTERVAL_MS,
                names: names.clone(),
                ..Default::default()
            };
            // Each has a connection of its own, as each jstat would.
            let channel = rpc::connect(sandbox).await;
            readers
                .spawn(count(rpc::call(&channel, Some(token), "vmd.v1.Attach/StreamCounters", request).await.unwrap()));
        }
        readers.join_all().await
    });
    let cores = (cpu_seconds(daemon) - cpu_before) / began.elapsed().as_secs_f64();
    let (received, missed) = counts.iter().fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
    println!("{vms} VMs, {streams} streams at {INTERVAL_MS} ms for {seconds} s: {received} samples, {missed} missed");
    println!("daemon: {cores:.2} cores, {:.1} MB at most", megabytes(daemon, "VmHWM"));
    for vm in 0..vms {
        sandbox.vmd(&format!("rm -f vm{vm}")).succeeds();
    }
}

/// `contents` is a mode of `Subject`: "objects" for small ones, or "hold" for large arrays of random bytes.
fn compare_dumps(sandbox: &Sandbox, token: &str, contents: &str) {
    let heap = setting("HEAP_MB", 500);
    let start = sandbox
        .start_line(contents, &format!("{contents} {heap}"))
        .replace("-Xmx64m", &format!("-Xmx{}m", 2 * heap + 64));
    let pid = sandbox.vmd(&start).succeeds();
    sandbox.output_with(contents, "ready");
    let line = format!("jmap -dump:format=b,file=heap.hprof {pid}");
    let time = |command: &mut Command| {
        let began = Instant::now();
        command.succeeds();
        let taken = began.elapsed();
        fs::remove_file(sandbox.path("heap.hprof")).unwrap();
        taken
    };
    let mut times: [Vec<Duration>; 3] = Default::default();
    for _ in 0..DUMP_ROUNDS {
        times[0].push(time(&mut sandbox.remote(token, &line)));
        times[1].push(time(sandbox.tool(&line).env("VMD_STATE_DIR", "no daemon")));
        times[2].push(time(sandbox.command("jmap").args(line.split_whitespace().skip(1))));
    }
    let [remote, local, jdk] = times.map(|mut times| times.select_nth_unstable(DUMP_ROUNDS / 2).1.as_secs_f64());
    println!(
        "{contents}: dump of {heap} MB, median of {DUMP_ROUNDS}: over loopback {remote:.2} s, local {local:.2} s, the JDK's jmap {jdk:.2} s"
    );
    println!("over loopback / local: {:.2}; over loopback / the JDK's: {:.2}", remote / local, remote / jdk);
    sandbox.vmd(&format!("rm -f {contents}")).succeeds();
}

fn main() {
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files).unwrap();
    let mut sandbox = Sandbox::serving("--listen 127.0.0.1:0");
    sandbox.engine = env::var("ENGINE").map_or("hotspot", |engine| engine.leak());
    let token = sandbox.token("");
    sandbox.remote(&token, "vmd ls").succeeds();
    println!("idle daemon: {:.1} MB", megabytes(sandbox.daemon_pid(), "VmRSS"));
    hold_streams(&sandbox, &token);
    compare_dumps(&sandbox, &token, "objects");
    compare_dumps(&sandbox, &token, "hold");
}
