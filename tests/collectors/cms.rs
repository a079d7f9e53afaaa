//! The flags of CMS, its cycle and its two failures.

use crate::script::*;

/// An old generation of 32 MB that is looked at all the time, and a remark that does not wait.
fn cms(options: &str) -> String {
    "-XX:+UseConcMarkSweepGC -Xms40m -Xmx40m -Xmn8m -XX:MaxTenuringThreshold=0 -XX:+UseCMSInitiatingOccupancyOnly \
     -XX:CMSWaitDuration=10 -XX:CMSMaxAbortablePrecleanTime=0 -XX:+VerifyAfterGC "
        .to_owned()
        + options
}

#[test]
fn a_cycle_frees_old_objects_with_no_full_collection() {
    let options = cms("-XX:CMSInitiatingOccupancyFraction=0 -Xlog:gc,gc+heap");
    let log = run(&options, "keep:16 young:1 drop await-cycles:2 old-used");
    let phases = ["Pause Initial Mark", "Concurrent Mark", "Concurrent Preclean", "Pause Remark", "Concurrent Sweep"];
    assert_in_order(
        &log,
        &[&["Using Concurrent Mark Sweep", "ParNew: ", "CMS: "][..], &phases, &["Old: ", "Concurrent Reset"]].concat(),
    );
    assert!(!log.contains("Pause Full") && (log.contains("old-used 0\n") || log.contains("old-used 1\n")), "{log}");
}

#[test]
fn a_cycle_is_logged_as_in_jdk_8() {
    let options = cms("-XX:CMSInitiatingOccupancyFraction=50 -XX:+PrintGCDetails -XX:-CMSParallelRemarkEnabled");
    let options = options.replace("-XX:+VerifyAfterGC", "");
    let [ours, theirs] =
        [ENGINE, &JDK_8].map(|jvm| without_numbers(&run_on(jvm, &options, "keep:20 young:1 await-cycles:3")));
    let of_cycles = || ours.lines().filter(|line| line.contains("CMS") && !line.contains("abortable"));
    // The steps within a remark are each collector's own.
    for line in of_cycles().map(|line| line.split("[Rescan").next().unwrap()) {
        assert_in_order(&theirs, &[line]);
    }
    assert_in_order(
        &ours,
        &["CMS-initial-mark", "mark-start", "preclean-start", "CMS-remark:0K(0K)]0K(0K),0.0 secs]", "reset"],
    );
}

#[test]
fn occupancy_starts_a_cycle() {
    let script = "keep:20 young:1 sleep:500 old-count";
    assert_eq!(measure(&cms("-XX:CMSInitiatingOccupancyFraction=80"), script), 0);
    assert_eq!(
        measure(&cms("-XX:CMSInitiatingOccupancyFraction=0 -XX:CMSWaitDuration=100000"), "array:9 sleep:500 old-count"),
        0
    );
    // These end only if a cycle runs.
    run(&cms("-XX:CMSInitiatingOccupancyFraction=40"), "keep:20 young:1 await-cycles:1");
    run(&cms("-XX:CMSInitiatingOccupancyFraction=0"), "array:9 await-pause");
    run(
        &cms("-XX:CMSInitiatingOccupancyFraction=80 -XX:-UseCMSInitiatingOccupancyOnly"),
        "keep:20 young:1 await-pause",
    );
}

#[test]
fn its_waits_can_be_shortened_while_it_runs() {
    // Each script ends only if the change takes effect.
    run(&cms("-XX:CMSWaitDuration=1000000"), "CMSTriggerInterval:1 await-cycles:2");
    let eager = "-XX:CMSInitiatingOccupancyFraction=0";
    run(&cms(&format!("{eager} -XX:CMSWaitDuration=1000000")), "keep:1 young:1 CMSWaitDuration:1 await-cycles:3");
    let resting = format!("{eager} -XX:CMSMaxAbortablePrecleanTime=300 -XX:CMSAbortablePrecleanWaitMillis=1000000");
    run(&cms(&resting), "keep:1 young:1 keep:3 sleep:100 CMSAbortablePrecleanWaitMillis:1 await-cycles:2");
}

#[test]
fn a_request_can_be_met_by_a_cycle() {
    let options = "-XX:+ExplicitGCInvokesConcurrent -XX:CMSMaxAbortablePrecleanTime=1000000 -Xlog:gc";
    let log = run(&cms(options), "keep:16 young:1 drop gc old-used");
    assert_in_order(&log, &["Pause Young (System.gc())", "Pause Initial Mark", "Concurrent Sweep", "old-used "]);
    assert!(!log.contains("Pause Full") && (log.contains("old-used 0\n") || log.contains("old-used 1\n")), "{log}");
}

#[test]
fn a_young_collection_can_precede_the_remark() {
    let scavenges = |sign| {
        let options = cms(&format!("-XX:CMSInitiatingOccupancyFraction=0 -Xlog:gc -XX:{sign}CMSScavengeBeforeRemark"));
        run(&options, "young:1 await-cycles:1").contains("Pause Young (CMS Final Remark)")
    };
    assert_eq!(["+", "-"].map(scavenges), [true, false]);
}

#[test]
fn a_cycle_unloads_classes_unless_that_is_off() {
    let unloaded = |sign| {
        let options = cms(&format!("-XX:CMSInitiatingOccupancyFraction=0 -XX:{sign}CMSClassUnloadingEnabled"));
        measure(&options, "load:20 await-cycles:2 unloaded")
    };
    assert!(unloaded("+") >= 20);
    assert_eq!(unloaded("-"), 0);
}

#[test]
fn a_full_old_generation_fails_the_cycle_that_is_under_way() {
    // With 3 MB in eden, the remark waits for a young collection that never comes.
    let options = cms(
        "-XX:CMSInitiatingOccupancyFraction=0 -XX:CMSMaxAbortablePrecleanTime=1000000 -XX:+PrintGCDetails -Xlog:gc",
    );
    let log = run(&options, "keep:3 array:20 await-pause array:20");
    assert_in_order(&log, &["CMS-initial-mark", "[CMS (concurrent mode failure): ", "Concurrent mode failure"]);
}

#[test]
fn fragmentation_fails_a_promotion() {
    let options = cms("-XX:CMSInitiatingOccupancyFraction=0 -XX:+PrintGCDetails");
    let log = run(&options, "keep:29 gc thin await-cycles:2 keep-large:5 young:1");
    assert_in_order(&log, &["[ParNew (promotion failed) : ", "[Full GC (Allocation Failure) [CMS"]);
}

#[test]
fn full_collections_only_sweep_while_the_flags_allow() {
    let sweeps = |options: &str| {
        let options = cms(&format!("-XX:CMSInitiatingOccupancyFraction=100 -Xlog:gc+phases {options}"));
        let log = run(&options, "array:20 array:20 array:20 array:20");
        log.lines().filter(|line| line.contains("Phase 2")).map(|line| line.contains("Sweep")).collect::<Vec<_>>()
    };
    assert_eq!(sweeps(""), [false; 3]);
    assert_eq!(sweeps("-XX:CMSFullGCsBeforeCompaction=1"), [true, false, true]);
    assert_eq!(sweeps("-XX:-UseCMSCompactAtFullCollection"), [true; 3]);
}
