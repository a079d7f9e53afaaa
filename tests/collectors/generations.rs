//! The flags of the generational policy, which the collectors share.

use crate::script::*;

/// The `total` and `used` kilobytes of a generation, from the summary that ends Serial's detailed log.
fn at_exit(generation: &str, options: &str, script: &str) -> [u64; 2] {
    let log = run(&format!("-XX:+UseSerialGC -XX:+PrintGCDetails {options}"), script);
    let line = log.lines().rfind(|line| line.trim_start().starts_with(generation)).expect(&log);
    ["total ", "used "].map(|label| line.split(label).nth(1).unwrap().split('K').next().unwrap().parse().unwrap())
}

#[test]
fn the_young_generation_has_the_sizes_that_hotspot_gives_it() {
    for options in ["-XX:NewRatio=7", "-XX:NewSize=40m", "-XX:MaxNewSize=6m", "-Xmn30m -XX:SurvivorRatio=1"] {
        let options = format!("-XX:+UseSerialGC -Xms64m -Xmx64m -XX:+PrintGCDetails {options}");
        let [ours, theirs] = [ENGINE, &JDK_8].map(|jvm| {
            let log = run_on(jvm, &options, "");
            let spaces = log.lines().filter_map(|line| line.split_once(" space ")?.1.split_once(','));
            spaces.take(4).map(|(size, _)| size.trim().to_owned()).collect::<Vec<_>>()
        });
        assert_eq!((ours.len(), &ours), (4, &theirs), "{options}");
    }
}

#[test]
fn age_and_a_crowded_survivor_space_promote() {
    for collector in ["-XX:+UseSerialGC", "-XX:+UseParNewGC", "-XX:+UseConcMarkSweepGC"] {
        let promoted = |options: &str| {
            let options = format!("{collector} -Xmx64m -Xmn32m -XX:SurvivorRatio=2 {options}");
            measure(&options, "keep:2 young:3 old-used")
        };
        assert_eq!(promoted("-XX:TargetSurvivorRatio=90"), 0, "{collector}");
        assert!(promoted("-XX:TargetSurvivorRatio=10") >= 2, "{collector}");
        assert!(promoted("-XX:TargetSurvivorRatio=90 -XX:MaxTenuringThreshold=1") >= 2, "{collector}");
    }
}

#[test]
fn large_objects_can_start_out_old() {
    let old = |threshold| {
        measure(&format!("-XX:+UseSerialGC -Xms64m -Xmn32m -XX:PretenureSizeThreshold={threshold}"), "array:5 old-used")
    };
    assert_eq!(["4m", "6m"].map(old), [5, 0]);
}

#[test]
fn a_thread_takes_a_whole_buffer_of_the_given_size() {
    let used = |options: &str| at_exit("def new generation", &format!("-Xms512m -Xmn400m {options}"), "")[1] >> 10;
    assert!(used("-XX:TLABSize=16m") >= 16);
    assert!(used("-XX:TLABSize=16m -XX:-UseTLAB") < 8);
}

#[test]
fn the_free_ratios_grow_and_shrink_the_old_generation() {
    let size = |options: &str, script| {
        at_exit("tenured generation", &format!("-Xms16m -Xmx256m -Xmn8m {options}"), script)[0] >> 10
    };
    assert!(size("-XX:MinHeapFreeRatio=75 -XX:MaxHeapFreeRatio=90", "keep:20 gc") >= 80);
    assert!(size("-XX:MinHeapFreeRatio=10", "keep:20 gc") < 40);
    assert!(size("-XX:MaxHeapFreeRatio=100", "keep:40 gc drop gc gc gc gc") >= 60);
    assert!(size("-XX:MaxHeapFreeRatio=50", "keep:40 gc drop gc gc gc gc") <= 10);
}
