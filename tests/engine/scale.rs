//! Threads and classes in large numbers.

use crate::support::{self, ENGINE, EXPORT_ASM};
use std::sync::LazyLock;

static CLASSES: LazyLock<String> = LazyLock::new(|| support::compile("engine/scale").display().to_string());

fn run(program: &str, count: &str) -> String {
    // Interpreted, since one late compilation takes more memory than the leaks that these tests look for.
    let outcome = support::run(
        ENGINE,
        [EXPORT_ASM, "-Xint", "-Xmx16m", "-XX:MaxMetaspaceSize=32m", "-cp", &CLASSES, program, count],
    );
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
    outcome.stdout
}

#[test]
fn two_thousand_threads_live_at_once() {
    assert_eq!(run("ManyThreads", "2000"), "2000\n2000 1\n");
}

#[test]
fn a_thread_that_cannot_start_is_not_counted() {
    assert_eq!(run("FailedStart", ""), "unable to create native thread NEW 0 0 0\n");
}

#[test]
fn a_hierarchy_too_deep_for_the_stack_is_an_error() {
    assert_eq!(run("DeepHierarchy", ""), "java.lang.StackOverflowError\nclass C4999\n");
}

#[test]
fn a_hundred_thousand_threads_leave_memory_flat() {
    let resident: Vec<i64> = run("ThreadChurn", "100000").lines().map(|line| line.parse().unwrap()).collect();
    // Over the last 50,000 threads, this allows 40 bytes for each.
    assert!(resident[3] - resident[1] < 2000, "resident kilobytes after each quarter: {resident:?}");
}

#[test]
fn a_hundred_thousand_dropped_classes_leave_memory_flat() {
    let resident: Vec<i64> = run("ClassChurn", "100000").lines().map(|line| line.parse().unwrap()).collect();
    // Kept, the last 50,000 classes would take over 100 MB.
    assert!(resident[3] - resident[1] < 4000, "resident kilobytes after each quarter: {resident:?}");
}
