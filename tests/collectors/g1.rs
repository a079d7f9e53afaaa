//! The flags of G1, its cycle and its failures. HotSpot 17 is the judge of names and of the log.

use std::collections::BTreeSet;

use crate::script::*;

/// 64 regions, which a young collection promotes into at once.
fn g1(options: &str) -> String {
    format!("-XX:+UseG1GC -Xms64m -Xmx64m -XX:MaxTenuringThreshold=0 -XX:-G1UseAdaptiveIHOP {options}")
}

/// Old regions that are half garbage, a cycle that finds them, and the collections that follow it.
const MIXED: &str = "keep:24 young:1 thin gc young:4 sleep:100 young:4";
const CONCURRENT: &str = "-XX:+ExplicitGCInvokesConcurrent";

#[test]
fn beans_and_counters_have_the_names_of_hotspot() {
    let (options, script) = (g1(CONCURRENT), "keep:30 gc names beans");
    assert_eq!(run(&options, "names beans"), run_on("java", &options, "names beans"));
    assert_in_order(&run(&options, script), &["G1 Old Generation: G1 Eden Space, G1 Survivor Space, G1 Old Gen: 0\n"]);
}

#[test]
fn the_log_has_the_lines_of_hotspot() {
    let options = g1(&format!("{CONCURRENT} -Xlog:gc*::tags"));
    let [ours, theirs] = [ENGINE, "java"].map(|jvm| {
        let log = run_on(jvm, &options, MIXED) + &run_on(jvm, &g1("-Xlog:gc*::tags"), "young:1 gc");
        // Tags are padded to the widest so far, and HotSpot alone has preventive collections.
        let log = without_numbers(&log).replace("G0 Preventive Collection", "G0 Evacuation Pause");
        let lines = log.lines().filter(|line| !line.starts_with("[gc,init"));
        lines
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ").replace(" ]", "]"))
            .collect::<BTreeSet<_>>()
    });
    assert_eq!(ours.difference(&theirs).collect::<Vec<_>>(), [""; 0]);
    assert!(ours.len() > 35, "{ours:#?}");
}

#[test]
fn a_cycle_and_mixed_collections_free_old_objects() {
    let log = run(&g1(&format!("{CONCURRENT} -XX:+VerifyAfterGC -Xlog:gc")), &format!("{MIXED} old-used"));
    let cycle = ["(Concurrent Start) (System.gc())", "Concurrent Mark Cycle\n", "Pause Remark", "Pause Cleanup"];
    assert_in_order(
        &log,
        &[&["Using G1"][..], &cycle, &["Concurrent Mark Cycle ", "(Prepare Mixed)", "(Mixed)"]].concat(),
    );
    let used: u64 = log.split_whitespace().last().unwrap().parse().unwrap();
    assert!(!log.contains("Pause Full") && (12..20).contains(&used), "{log}");
}

#[test]
fn the_log_of_jdk_8_has_its_lines() {
    for details in ["-XX:+PrintGC", "-XX:+PrintGCDetails"] {
        let [ours, theirs] = [(ENGINE, "-XX:-G1UseAdaptiveIHOP"), (&JDK_8, "")].map(|(jvm, adaptive)| {
            let options = g1(details).replace("-XX:-G1UseAdaptiveIHOP", adaptive);
            let log = run_on(jvm, &format!("{options} {CONCURRENT}"), MIXED) + &run_on(jvm, &options, "gc");
            without_numbers(&log).replace("0K", "0M").replace("0B", "0M")
        });
        assert_in_order(
            &ours,
            &["(initial-mark)", "concurrent-mark-end", "GC remark", "GC cleanup", "(mixed)", "Full GC"],
        );
        // The steps within a remark are each collector's own, and the closing summary is JDK 17's.
        for line in
            ours.lines().filter(|line| !["remark", "garbage-first", "reserved"].iter().any(|it| line.contains(it)))
        {
            assert_in_order(&theirs, &[line.trim_end()]);
        }
    }
}

#[test]
fn occupancy_starts_a_cycle() {
    let starts = |percent: u32, script| {
        run(&g1(&format!("-XX:InitiatingHeapOccupancyPercent={percent} -Xlog:gc")), script).contains("Concurrent Start")
    };
    assert_eq!([25, 60].map(|percent| starts(percent, "keep:24 young:3")), [true, false]);
}

#[test]
fn a_cycle_unloads_classes_and_clears_references() {
    let options = g1(&format!("{CONCURRENT} -XX:+VerifyAfterGC -Xlog:gc"));
    let log = run(&options, "load:20 gc unloaded");
    assert!(log.split_whitespace().last().unwrap().parse::<u64>().unwrap() >= 20 && !log.contains("Full"), "{log}");
    assert_in_order(&run(&options, "weakly:1"), &["weakly-held 0\n"]);
}

#[test]
fn what_is_read_weakly_or_moved_during_a_marking_stays_alive() {
    for tier in ["-Xint", "-Xbatch"] {
        let options = g1(&format!("{CONCURRENT} -XX:+VerifyAfterGC -XX:ConcGCThreads=2 {tier}"));
        assert_in_order(&run(&options, "hide:6"), &["hidden and found\n"]);
    }
}

#[test]
fn an_evacuation_can_fail() {
    let log = run(&g1("-Xmn30m -XX:+VerifyAfterGC -Xlog:gc"), "keep:20 young:6 keep:32 young:1 drop young:1");
    assert_in_order(&log, &["To-space exhausted"]);
}

#[test]
fn dead_humongous_arrays_need_no_cycle_and_living_ones_make_way() {
    let log = run(&g1("-Xlog:gc"), &"array:9 ".repeat(40));
    assert!(log.contains("(G1 Humongous Allocation)") && !log.contains("Remark") && !log.contains("Full"), "{log}");
    let log = run(&g1("-XX:+VerifyAfterGC -Xlog:gc"), "keep-humongous:56 thin array:24");
    assert_in_order(&log, &["Pause Full (G1 Compaction Pause)"]);
}

#[test]
fn an_idle_heap_gives_memory_back() {
    let options = "-XX:+UseG1GC -Xms8m -Xmx512m -XX:MaxTenuringThreshold=0";
    for (flag, step) in [("-XX:G1PeriodicGCInterval=50", ""), ("", "period:50")] {
        let sizes =
            run(&format!("{options} {flag}"), &format!("keep:200 resident drop {step} await-shrinking:60 resident"));
        let sizes: Vec<u64> = sizes.lines().map(|line| line["resident ".len()..].parse().unwrap()).collect();
        assert!(sizes[0] > sizes[1] + 130, "{sizes:?}");
    }
}

#[test]
fn cycles_keep_the_metaspace_small_while_classes_come_and_go() {
    // Eden never fills, so each young pause starts a cycle.
    assert!(measure("-XX:+UseG1GC -Xms1g -Xmn512m -XX:MetaspaceSize=8m", "churn-classes:60") < 24);
}

#[test]
fn sizes_and_threads_follow_the_flags_as_on_hotspot() {
    for options in ["-Xmx64m", "-Xmx6g", "-Xmx70g", "-Xmx1g -XX:G1HeapRegionSize=3m", "-XX:ActiveProcessorCount=16"] {
        let [ours, theirs] = [ENGINE, "java"].map(|jvm| {
            let flags = run_on(jvm, &format!("-XX:+UseG1GC -XX:+PrintFlagsFinal {options}"), "");
            ["G1HeapRegionSize", "ConcGCThreads", "MaxGCPauseMillis", "GCTimeRatio", "G1ReservePercent"].map(|name| {
                flags.split_once(&format!(" {name} ")).unwrap().1.split_whitespace().nth(1).unwrap().to_owned()
            })
        });
        assert_eq!(ours, theirs, "{options}");
    }
    for options in ["-XX:G1HeapRegionSize=64m", "-XX:G1HeapRegionSize=64k", "-XX:G1ReservePercent=51"] {
        assert_eq!(try_on(ENGINE, &g1(options), "").status.code(), Some(1), "{options}");
    }
}

#[test]
fn the_region_map_shows_each_role() {
    let map = run("-XX:+UseG1GC -Xms32m -Xmx64m", "gc array:3 keep-humongous:2 keep:1 young:1 keep:1 regions");
    assert!(map.starts_with("Region size: 1048576 bytes\nRegions: 64\nIndex Role      Used\n    0 old "), "{map}");
    let roles: BTreeSet<_> = map.lines().skip(3).filter_map(|row| row.split_whitespace().nth(1)).collect();
    assert_eq!(roles, BTreeSet::from(["eden", "free", "humongous", "old", "survivor"]));
    let refusal = try_on(ENGINE, "-XX:+UseSerialGC", "regions").stderr;
    assert_in_order(&String::from_utf8_lossy(&refusal), &["GC.region_map needs the G1 collector"]);
}

#[test]
fn a_marking_keeps_the_old_value_of_a_final_field_that_compiled_code_hands_out() {
    for collector in [g1(CONCURRENT), "-XX:+UseZGC -Xmx256m".into()] {
        let printed = run(&format!("{collector} -XX:+VerifyAfterGC -Xbatch"), "keep:40 overwrite");
        assert_in_order(&printed, &["stored 42\n"]);
    }
}
