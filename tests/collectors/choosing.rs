//! What holds for every collector. JDK 8, which has them all, is the judge of names and of its log format.

use std::collections::BTreeSet;

use crate::script::*;

const COLLECTORS: [&str; 5] = [
    "-XX:+UseSerialGC",
    "-XX:+UseParNewGC",
    "-XX:+UseParallelGC",
    "-XX:+UseParallelGC -XX:-UseParallelOldGC",
    "-XX:+UseConcMarkSweepGC",
];

#[test]
fn beans_and_counters_have_the_names_of_jdk_8() {
    for options in COLLECTORS.into_iter().chain(["-XX:+UseParallelOldGC", "-XX:+UseConcMarkSweepGC -XX:+UseParNewGC"]) {
        assert_eq!(run(options, "names"), run_on(&JDK_8, options, "names"), "{options}");
    }
}

#[test]
fn the_log_has_the_lines_of_jdk_8() {
    for collector in COLLECTORS {
        let options = format!(
            "{collector} -Xms64m -Xmx64m -XX:+PrintGCDetails -XX:+PrintGCTimeStamps -XX:+PrintTenuringDistribution"
        );
        let [ours, theirs] = [ENGINE, &JDK_8].map(|jvm| {
            let log = without_numbers(&run_on(jvm, &options, "keep:1 young:2 gc"));
            // HotSpot gives a fourth address for a tenured space, and the summary of the metaspace is JDK 17's.
            let log = log.replace("[0,0,0,0)", "[0,0,0)");
            log.lines().take_while(|line| !line.starts_with(" Metaspace")).map(String::from).collect::<BTreeSet<_>>()
        });
        assert_eq!(ours, theirs, "{collector}");
    }
}

#[test]
fn the_default_follows_the_processors_as_on_hotspot() {
    for options in ["-XX:ActiveProcessorCount=1", "-XX:ActiveProcessorCount=2"] {
        let [ours, theirs] = [ENGINE, "java"].map(|jvm| run_on(jvm, &format!("{options} -Xlog:gc::none"), ""));
        assert_eq!(ours.lines().next(), theirs.lines().next(), "{options}");
    }
    assert_in_order(&run("-XX:-UseG1GC -Xlog:gc", ""), &["Using Serial"]);
}

#[test]
fn conflicting_choices_are_refused() {
    for (options, message) in [
        ("-XX:+UseSerialGC -XX:+UseParallelOldGC", "collectors selected: -XX:+UseSerialGC and -XX:+UseParallelOldGC"),
        ("-XX:+UseParallelGC -XX:+UseParNewGC", "collectors selected: -XX:+UseParallelGC and -XX:+UseParNewGC"),
        ("-XX:+UseConcMarkSweepGC -XX:+UseSerialGC", "selected: -XX:+UseSerialGC and -XX:+UseConcMarkSweepGC"),
        ("-XX:+UseConcMarkSweepGC -XX:-UseParNewGC", "needs ParNew"),
        ("-XX:+UseParallelGC -XX:ParallelGCThreads=0", "cannot run with -XX:ParallelGCThreads=0"),
    ] {
        let output = try_on(ENGINE, options, "names");
        assert_eq!((output.status.code(), &*output.stdout), (Some(1), &[][..]), "{options}");
        assert_in_order(&String::from_utf8_lossy(&output.stderr), &[message]);
    }
    assert_in_order(&run("-XX:+UseSerialGC -XX:-UseSerialGC -XX:+UseParallelGC", "names"), &["PS Scavenge"]);
}

#[test]
fn a_flag_of_another_collector_gets_a_warning() {
    let warnings = |options| String::from_utf8(try_on(ENGINE, options, "").stderr).unwrap();
    assert_in_order(
        &warnings("-XX:+UseSerialGC -XX:MaxGCPauseMillis=50 -XX:+CMSScavengeBeforeRemark"),
        &["-XX:MaxGCPauseMillis=50 has no effect", "-XX:+CMSScavengeBeforeRemark has no effect"],
    );
    assert_eq!(warnings("-XX:+UseParallelGC -XX:MaxGCPauseMillis=50 -XX:ParallelGCThreads=2"), "");
}

#[test]
fn the_number_of_threads_follows_the_flag_or_the_processors() {
    // The thread that asks for a collection is one of them.
    let threads = |options: &str| measure(&format!("-Xmx32m {options}"), "young:3 sleep:200 threads") + 1;
    assert_eq!(threads("-XX:+UseSerialGC"), 1);
    assert_eq!(threads("-XX:+UseParNewGC -XX:ParallelGCThreads=3"), 3);
    assert_eq!(threads("-XX:+UseConcMarkSweepGC -XX:ParallelGCThreads=1"), 1);
    assert_eq!(threads("-XX:+UseParallelGC -XX:ActiveProcessorCount=16"), 13);
}

#[test]
fn compiled_threads_keep_their_objects_in_a_tight_verified_heap() {
    for collector in COLLECTORS[1..].iter().chain(&["-XX:+UseG1GC"]) {
        let options = format!("{collector} -Xmx10m -Xmn3m -XX:ParallelGCThreads=3 -XX:+VerifyAfterGC -Xlog:gc");
        let log = run(&options, "trade:250");
        assert!(log.contains("Pause Full") || log.contains("Pause Remark"), "{collector}: {log}");
    }
}

#[test]
fn a_dump_holds_what_is_in_both_generations() {
    for collector in COLLECTORS.into_iter().chain(["-XX:+UseG1GC"]) {
        let options = format!("{collector} -Xmx64m -Xmn8m -XX:CMSInitiatingOccupancyFraction=0 -XX:CMSWaitDuration=1");
        let sizes = run(&options, "keep:20 dump:0 thin dump:1");
        let sizes: Vec<u64> = sizes.lines().map(|line| line["dump ".len()..].parse().unwrap()).collect();
        assert!(sizes[0] >= 20 && (10..20).contains(&sizes[1]), "{collector}: {sizes:?}");
    }
}

#[test]
fn conditional_card_marks_are_compiled_in_and_lose_nothing() {
    let code_size = |options: &str| {
        let options = format!("{options} -Xbatch -Xmx10m -Xmn3m -XX:+VerifyBeforeGC");
        measure(&options, "relink:200")
    };
    assert!(code_size("-XX:+UseCondCardMark") > code_size("-XX:-UseCondCardMark"));
    code_size("-XX:+UseCondCardMark -XX:+UseConcMarkSweepGC -XX:CMSInitiatingOccupancyFraction=0");
}

#[test]
fn pre_touching_backs_the_heap_at_start_and_as_it_grows() {
    for collector in COLLECTORS.iter().chain(&["-XX:+UseG1GC", "-XX:+UseZGC"]) {
        let resident = |flag: &str| measure(&format!("{collector} -Xms200m -Xmx400m {flag}"), "resident");
        let (lazy, touched) = (resident(""), resident("-XX:+AlwaysPreTouch"));
        assert!(lazy < 100 && (200..300).contains(&touched), "{collector}: {lazy} and {touched} MB");
    }
    for collector in ["-XX:+UseSerialGC", "-XX:+UseG1GC"] {
        let options = format!("{collector} -Xms8m -Xmx400m -XX:MinHeapFreeRatio=90 -XX:MaxHeapFreeRatio=95");
        let resident = |flag: &str| measure(&format!("{options} {flag}"), "keep:20 gc resident");
        let (lazy, touched) = (resident(""), resident("-XX:+AlwaysPreTouch"));
        assert!(touched > lazy + 50, "{collector}: {lazy} and {touched} MB");
    }
}
