//! The flags of the Parallel collector.

use crate::script::*;

#[test]
fn the_log_has_the_lines_of_jdk_17() {
    let options = "-XX:+UseParallelGC -Xms64m -Xmx64m -Xlog:gc,gc+start,gc+phases,gc+heap,gc+cpu::none";
    let [ours, theirs] = [ENGINE, "java"].map(|jvm| without_numbers(&run_on(jvm, options, "keep:1 young:2 gc")));
    assert_eq!(ours, theirs);
}

#[test]
fn adaptive_sizing_follows_the_goals() {
    let young =
        |options: &str| measure(&format!("-XX:+UseParallelGC -Xms12m -Xmx96m {options}"), "young:20 young-size");
    // No collector can meet the one ratio, and none can miss the other.
    assert_eq!(young("-XX:GCTimeRatio=4000000000"), 32);
    assert!(young("-XX:GCTimeRatio=0") <= 8);
    assert!(young("-XX:GCTimeRatio=4000000000 -XX:MaxGCPauseMillis=0") <= 8);
    assert_eq!(young("-XX:-UseAdaptiveSizePolicy"), 4);
}

#[test]
fn a_request_is_preceded_by_a_young_collection_unless_that_is_off() {
    let scavenges = |sign| {
        let log = run(&format!("-XX:+UseParallelGC -Xlog:gc -XX:{sign}ScavengeBeforeFullGC"), "gc");
        log.contains("Pause Young (System.gc())")
    };
    assert_eq!(["+", "-"].map(scavenges), [true, false]);
}

#[test]
fn the_overhead_limit_ends_a_slow_leak() {
    let error = |options: &str| run(&format!("-XX:+UseParallelGC -Xmx8m {options}"), "leak");
    assert_eq!(error("-XX:GCTimeLimit=10 -XX:GCHeapFreeLimit=20"), "GC overhead limit exceeded\n");
    assert_eq!(error("-XX:GCTimeLimit=100 -XX:GCHeapFreeLimit=20"), "Java heap space\n");
    assert_eq!(error("-XX:GCTimeLimit=10 -XX:GCHeapFreeLimit=0"), "Java heap space\n");
    assert_eq!(error("-XX:GCTimeLimit=10 -XX:GCHeapFreeLimit=20 -XX:-UseGCOverheadLimit"), "Java heap space\n");
}
