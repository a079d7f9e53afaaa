//! Threads in large numbers.

use crate::support::{self, ENGINE};
use std::sync::LazyLock;

static CLASSES: LazyLock<String> = LazyLock::new(|| support::compile("engine/threads").display().to_string());

fn run(program: &str, threads: &str) -> String {
    let outcome = support::run(ENGINE, ["-Xmx16m", "-cp", &CLASSES, program, threads]);
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
    outcome.stdout
}

#[test]
fn two_thousand_live_at_once() {
    assert_eq!(run("ManyThreads", "2000"), "2000\n2000 1\n");
}

#[test]
fn a_hundred_thousand_leave_memory_flat() {
    let resident: Vec<i64> = run("ThreadChurn", "100000").lines().map(|line| line.parse().unwrap()).collect();
    // Over the last 50,000 threads, this allows 40 bytes for each.
    assert!(resident[3] - resident[1] < 2000, "resident kilobytes after each quarter: {resident:?}");
}
