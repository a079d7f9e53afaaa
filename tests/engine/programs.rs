//! Each file in `programs/` must print the same and exit alike on HotSpot and under each of the engine's self-checks.
//!
//! A line `// flags: ...` gives options for both JVMs, and `// not with: ...` those under which the program's claim does
//! not hold. `VMD_PROGRAM=Name` runs that program alone.

use crate::support::{self, ENGINE, EXPORT_ASM, HOTSPOT, Outcome};
use std::sync::LazyLock;

struct Program {
    name: String,
    arguments: Vec<String>,
    not_with: Vec<String>,
    expected: Outcome,
}

static PROGRAMS: LazyLock<Vec<Program>> = LazyLock::new(|| {
    let classes = support::compile("engine/programs").display().to_string();
    let only = std::env::var("VMD_PROGRAM").ok();
    let programs = support::java_files(&support::source_path("engine/programs")).into_iter().filter_map(|path| {
        let name = path.file_stem()?.to_str().filter(|name| only.as_ref().is_none_or(|only| only == name))?.to_owned();
        let source = std::fs::read_to_string(&path).unwrap();
        let after = |label| source.lines().find_map(|line| line.strip_prefix(label)).unwrap_or("").split_whitespace();
        let not_with = after("// not with:").map(String::from).collect();
        let words = [EXPORT_ASM].into_iter().chain(after("// flags:"));
        let arguments: Vec<String> = words.chain(["-cp", &classes, &name]).map(String::from).collect();
        let expected =
            support::run(HOTSPOT, ["-XX:+UseSerialGC"].into_iter().chain(arguments.iter().map(String::as_str)));
        assert!(!expected.stdout.is_empty(), "{name} prints nothing on HotSpot: {expected:?}");
        Some(Program { name, arguments, not_with, expected })
    });
    programs.collect()
});

fn all_match_with(options: &[&str]) {
    assert!(!PROGRAMS.is_empty(), "no program to run");
    let failures: Vec<String> = PROGRAMS
        .iter()
        .filter(|program| !program.not_with.iter().any(|option| options.contains(&option.as_str())))
        .filter_map(|program| {
            let arguments = options.iter().copied().chain(program.arguments.iter().map(String::as_str));
            let difference = support::run(ENGINE, arguments).difference_from(&program.expected)?;
            Some(format!("{}: {difference}", program.name))
        })
        .collect();
    assert!(failures.is_empty(), "with {options:?}:\n\n{}", failures.join("\n\n"));
}

#[test]
fn by_default() {
    all_match_with(&[]);
}

#[test]
fn interpreted() {
    all_match_with(&["-Xint"]);
}

#[test]
fn with_wide_references() {
    all_match_with(&["-XX:-UseCompressedOops"]);
}

#[test]
fn with_frequent_verified_collections() {
    all_match_with(&[
        "-XX:+UseSerialGC",
        "-XX:+VerifyBeforeGC",
        "-XX:+VerifyAfterGC",
        "-XX:CollectEveryNthAllocation=20011",
    ]);
}

fn all_match_under(collector: &str) {
    all_match_with(&[
        collector,
        "-XX:ParallelGCThreads=3",
        "-XX:+VerifyAfterGC",
        "-XX:CollectEveryNthAllocation=20011",
    ]);
}

#[test]
fn under_the_parallel_collector() {
    all_match_under("-XX:+UseParallelGC");
}

#[test]
fn under_the_par_new_collector() {
    all_match_under("-XX:+UseParNewGC");
}

#[test]
fn under_the_cms_collector() {
    all_match_under("-XX:+UseConcMarkSweepGC");
}

#[test]
fn under_the_g1_collector() {
    all_match_under("-XX:+UseG1GC");
}

#[test]
fn under_the_z_collector() {
    all_match_with(&["-XX:+UseZGC", "-XX:+VerifyAfterGC", "-XX:CollectEveryNthAllocation=20011"]);
}

#[test]
fn all_compiled() {
    all_match_with(&["-Xcomp"]);
}

#[test]
fn deoptimized_at_every_chance() {
    all_match_with(&["-XX:+DeoptimizeALot", "-XX:CompileThreshold=200", "-XX:-BackgroundCompilation"]);
}
