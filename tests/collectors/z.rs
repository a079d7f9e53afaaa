//! ZGC, with HotSpot 17 as the judge of its names and logs.

use std::collections::BTreeSet;

use crate::script::*;

fn z(options: &str) -> String {
    format!("-XX:+UseZGC {options}")
}

#[test]
fn beans_and_counters_have_the_names_of_jdk_17() {
    let options = z("-Xmx256m -Xms256m");
    assert_eq!(run(&options, "gc beans"), run_on("java", &options, "gc beans"));
}

#[test]
fn the_log_has_the_lines_of_jdk_17() {
    let [ours, theirs] = [ENGINE, "java"].map(|jvm| {
        let log = without_numbers(&run_on(jvm, &z("-Xmx64m -Xlog:gc*,gc+init=off::tags"), "gc leak"));
        log.lines().map(|line| line.replace(' ', "")).collect::<BTreeSet<_>>()
    });
    // Whether these occur is a matter of timing.
    let is_chance = |line: &&String| ["Continue", "Rate", "HighUsage", "Warmup"].iter().any(|word| line.contains(word));
    let invented: Vec<_> = ours.difference(&theirs).filter(|line| !is_chance(line)).collect();
    assert!(invented.is_empty(), "{invented:#?}\n{theirs:#?}");
    for part in ["PauseMarkStart", "PauseRelocateStart", "Reclaimed:", "AllocationStall(main)", "OutOfMemory(main)"] {
        assert!(ours.iter().any(|line| line.contains(part)), "no {part} in {ours:#?}");
    }
}

#[test]
fn a_stall_is_reported_and_the_program_goes_on() {
    // Each array needs the memory of the one before.
    let log = run(&z("-Xmx64m -verbose:gc"), "array:40 array:40 array:40 array:40 array:40 array:40");
    assert!(log.contains("Allocation Stall (main) ") && !log.contains("Out Of Memory"), "{log}");
}

#[test]
fn compiled_threads_keep_their_objects_in_a_tight_verified_heap() {
    let log = run(&z("-Xmx16m -XX:+VerifyAfterGC -Xlog:gc"), "trade:150");
    assert!(log.matches("Garbage Collection").count() > 5, "{log}");
}

#[test]
fn a_cycle_unloads_classes() {
    assert!(measure(&z("-Xmx64m"), "load:20 gc gc unloaded") >= 20);
}

#[test]
fn a_dump_holds_what_can_be_reached() {
    let sizes = run(&z("-Xmx64m -XX:ZCollectionInterval=0.001"), "keep:20 dump:0 thin dump:1");
    let sizes: Vec<u64> = sizes.lines().map(|line| line["dump ".len()..].parse().unwrap()).collect();
    assert!(sizes[0] >= 20 && (10..20).contains(&sizes[1]), "{sizes:?}");
}

#[test]
fn a_terabyte_heap_costs_what_is_used() {
    assert!(measure(&z("-Xmx1t"), "keep:50 gc dump:1 resident") < 200);
}

#[test]
fn the_soft_limit_starts_cycles_and_can_be_changed() {
    let cycles = |options, script| run(&z(options), script).matches("Garbage Collection").count();
    assert_eq!(cycles("-Xmx2g -Xlog:gc", "keep:30 sleep:300"), 0);
    // These end only if a cycle runs.
    run(&z("-Xmx100g -XX:SoftMaxHeapSize=20m"), "keep:30 await-collection");
    run(&z("-Xmx100g"), "soft-max:20 keep:30 await-collection");
    let refused = try_on(ENGINE, &z("-Xmx64m -XX:SoftMaxHeapSize=65m"), "");
    assert_in_order(&String::from_utf8_lossy(&refused.stderr), &["SoftMaxHeapSize must be less than or equal"]);
}

#[test]
fn flags_of_generations_get_a_warning() {
    let warnings = |options| String::from_utf8(try_on(ENGINE, options, "").stderr).unwrap();
    assert_in_order(&warnings("-XX:+UseZGC -XX:NewRatio=3"), &["-XX:NewRatio=3 has no effect under ZGC"]);
    assert_in_order(&warnings("-XX:ZUncommitDelay=1"), &["has no effect without -XX:+UseZGC"]);
}
