//! Real applications and the benchmarks give HotSpot's output. Their speed is not judged here.

use crate::support::{ENGINE, source_path};
use std::process::Command;

fn all_match(cases: &str, options: &str) {
    let mut compare = Command::new(source_path("workloads/compare"));
    compare.arg("--cases").arg(source_path("workloads").join(cases)).arg(format!("--jvm-args={options}")).arg(ENGINE);
    let output = compare.output().expect("python3 is installed");
    let (report, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{report}{errors}");
}

#[test]
fn applications() {
    all_match("apps", "");
}

#[test]
fn benchmarks() {
    all_match("bench", "");
}
