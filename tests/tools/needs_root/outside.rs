//! `-F`, `-m` and core files. They need ptrace, which many systems allow only to root.

use crate::support::*;

#[test]
fn heap_is_laid_out_as_jdk_8_lays_it_out() {
    for collector in ["-XX:+UseSerialGC", "-XX:+UseParallelGC", "-XX:+UseG1GC", "-XX:+UseConcMarkSweepGC"] {
        let jvm = Jvm::start(Engine::Jdk(8), &[collector]);
        let from_configuration = |line| {
            let report = ours(&format!("{line} {}", jvm.pid));
            let (configuration, usage) = report[report.find("\nusing ").unwrap()..].split_once("Heap Usage:").unwrap();
            // Use is sampled, so only the words of that part can agree.
            let lines = usage.lines().filter(|line| !line.is_empty() && !line.contains("interned Strings"));
            let words: String =
                lines.map(|line| line.replace(|c: char| c.is_ascii_digit() || "E-".contains(c), "") + "\n").collect();
            configuration.to_owned() + &words
        };
        assert_eq!(from_configuration("jmap -heap"), from_configuration("jmap -F -heap"));
    }
}

#[test]
fn a_stopped_jvm_gives_its_stacks_and_heap_by_force() {
    for engine in [HOTSPOT, Engine::Jdk(8)] {
        let mut jvm = Jvm::start(engine, &[]);
        let (pid, dump) = (jvm.pid.clone(), jvm.path("heap.hprof"));
        jvm.stop();
        assert!(ours(&format!("jstack -F {pid}")).contains("Target.enterBoth"));
        ours(&format!("jmap -F -dump:file={dump} {pid}"));
        assert_eq!(nodes_in_dump(&dump), NODES);
        jvm.resume();
        jvm.assert_undisturbed();
    }
}

#[test]
fn mixed_stacks_and_a_forced_histogram() {
    let jvm = Jvm::start(HOTSPOT, &[]);
    let stacks = ours(&format!("jstack -m {}", jvm.pid));
    assert!(stacks.contains("Target.main(") && stacks.contains("JavaMain"), "{stacks}");
    let histogram = &ours_json(&format!("jmap -F -histo {}", jvm.pid))[0];
    assert_eq!(find(&histogram["classes"], "class", "Target$Node")["instances"], NODES);
    ours_fails(&format!("jmap -F -histo:live {}", jvm.pid), "needs a collection");
}

#[test]
fn a_core_file_gives_stacks_flags_and_a_dump() {
    let small = ["-XX:CompressedClassSpaceSize=8m", "-XX:ReservedCodeCacheSize=8m", "-Xss256k", "-Xshare:off"];
    let mut java = std::process::Command::new(HOTSPOT.java());
    java.env("MALLOC_ARENA_MAX", "1");
    let jvm = Jvm::start_with(java, HOTSPOT, &small).ready();
    succeed(std::process::Command::new("gcore").args(["-o", &jvm.path("core"), &jvm.pid]));
    let operands = format!("{} {}.{}", HOTSPOT.java().display(), jvm.path("core"), jvm.pid);
    assert!(ours(&format!("jstack {operands}")).contains("Target.enterBoth"));
    assert!(ours(&format!("jinfo -flags {operands}")).contains("-XX:MaxHeapSize=67108864"));
    let dump = jvm.path("heap.hprof");
    ours(&format!("jmap -dump:file={dump} {operands}"));
    assert_eq!(nodes_in_dump(&dump), NODES);
    ours_fails(&format!("jstack {} {dump}", HOTSPOT.java().display()), "Error attaching to core file");
}
