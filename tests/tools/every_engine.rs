//! For each kind of JVM: our tools print what JDK 17's print for the same process, and the typed answers are right.

use serde_json::json;

use crate::support::*;

macro_rules! for_engines {
    ($($(#[$attribute:meta])* $name:ident: $engine:expr,)*) => {$(
        mod $name {
            use super::*;

            #[test]
            $(#[$attribute])*
            fn counter_tools_match_the_jdks() {
                compare_counter_tools($engine);
            }

            #[test]
            $(#[$attribute])*
            fn attach_tools_match_the_jdks() {
                compare_attach_tools($engine);
            }

            #[test]
            $(#[$attribute])*
            fn typed_answers_describe_the_program() {
                check_typed_answers($engine);
            }
        }
    )*};
}

for_engines! {
    serial: HOTSPOT,
    parallel: Engine::HotSpot("-XX:+UseParallelGC"),
    g1: Engine::HotSpot("-XX:+UseG1GC"),
    zgc: Engine::HotSpot("-XX:+UseZGC"),
    jdk8: Engine::Jdk(8),
    jdk25: Engine::Jdk(25),
    #[cfg_attr(not(feature = "engine"), ignore = "needs the engine")]
    builtin: Engine::Builtin,
}

/// Compares the part of the output that `stable` keeps. Even an idle JVM changes now and then, so it tries again.
fn assert_same(line: &str, stable: impl Fn(&str) -> String) {
    let both = || (stable(&ours(line)), stable(&succeed(&mut jdk_tool(line))));
    let (ours, theirs) = (0..2).map(|_| both()).find(|(ours, theirs)| ours == theirs).unwrap_or_else(both);
    assert_eq!(ours, theirs, "{line}");
    assert!(!ours.trim().is_empty(), "{line} printed nothing to compare");
}

fn compare_counter_tools(engine: Engine) {
    let jvm = Jvm::start(engine, &[]);
    let pid = &jvm.pid;
    // Its counters stand still, so every digit must agree.
    jvm.stop();
    // Other releases differ from 17 in the counters of their collectors.
    let thorough = !matches!(engine, Engine::Jdk(_));
    for option in ours("jstat -options").lines().filter(|option| *option != "-gcrate") {
        if thorough || option.starts_with("-gc") {
            assert_same(&format!("jstat {option} {pid}"), str::to_owned);
        }
    }
    assert_same("jps -mlvV", |listing| line_of(listing, pid).unwrap());
    if thorough {
        for line in ["jps", "jps -q", "jps -m", "jps -l -v", "jcmd -l"] {
            assert_same(line, |listing| line_of(listing, pid).unwrap());
        }
        let file = jvm.counter_file();
        for line in [
            format!("jstat -gcutil -t -h2 {pid} 10ms 5"),
            format!("jstat -gcnew -h 1 {pid} 1s 1"),
            format!("jstat -gc file:{}", file.display()),
            format!("jstat -snap {pid}"),
            format!("jstat -J-Djstat.showUnsupported=true -snap {pid}"),
            format!("jcmd {pid} PerfCounter.print"),
        ] {
            assert_same(&line, str::to_owned);
        }
        assert_same("jstat -options", |options| options.replace("-gcrate\n", ""));
    }
}

/// Drops the date, and the figures that grow while a thread lives.
fn stable_stacks(dump: &str) -> String {
    let is_stable = |word: &&str| !["cpu=", "elapsed=", "allocated="].iter().any(|prefix| word.starts_with(prefix));
    let stable_line = |line: &str| line.split(' ').filter(is_stable).collect::<Vec<_>>().join(" ") + "\n";
    let lines = dump.lines().skip_while(|line| !line.starts_with("Full thread dump"));
    // Our engine gives each request a thread of its own.
    lines.filter(|line| !line.starts_with("\"Attach Listener\"")).map(stable_line).collect()
}

/// Keeps the heading and the program's own classes, without their ranks.
fn stable_histogram(table: &str) -> String {
    let own = table.lines().filter(|line| line.ends_with("Target$Node")).map(|line| &line[5..]);
    table.lines().take_while(|line| !line.contains(':')).chain(own).collect::<Vec<_>>().join("\n")
}

fn without_date(properties: &str) -> String {
    properties.split_inclusive('\n').filter(|line| !line.starts_with('#')).collect()
}

fn compare_attach_tools(engine: Engine) {
    let mut jvm = Jvm::start(engine, &[]);
    let pid = jvm.pid.clone();
    assert_same(&format!("jstack -l {pid}"), stable_stacks);
    assert_same(&format!("jinfo {pid}"), without_date);
    assert_same(&format!("jmap -histo:live {pid}"), stable_histogram);
    if !matches!(engine, Engine::Jdk(_)) {
        for line in ["jstack", "jstack -e -l"] {
            assert_same(&format!("{line} {pid}"), stable_stacks);
        }
        assert_same(&format!("jinfo -sysprops {pid}"), without_date);
        for line in ["jmap -histo", "jmap -histo:all,parallel=1"] {
            assert_same(&format!("{line} {pid}"), stable_histogram);
        }
        let file = jvm.path("histogram");
        assert_same(&format!("jmap -histo:live,file={file} {pid}"), |printed| {
            printed.to_owned() + &stable_histogram(&std::fs::read_to_string(&file).unwrap())
        });
        let dump = jvm.path("heap.hprof");
        assert_same(&format!("jmap -dump:live,format=b,file={dump} {pid}"), |printed| {
            let nodes = nodes_in_dump(&dump);
            std::fs::remove_file(&dump).unwrap();
            format!("{} {nodes}", printed.replace(|letter: char| letter.is_ascii_digit(), ""))
        });
        for line in ["jinfo -flags", "jinfo -flag MaxHeapSize", "jmap -finalizerinfo", "jmap -clstats", "jcmd"] {
            assert_same(&format!("{line} {pid}"), str::to_owned);
        }
        for command in ["VM.version", "GC.run", "VM.set_flag HeapDumpPath /a", "help GC.run"] {
            assert_same(&format!("jcmd {pid} {command}"), str::to_owned);
        }
        assert_eq!(succeed(&mut jdk_tool(&format!("jinfo -flag HeapDumpPath=/b {pid}"))), "");
        assert_eq!(ours(&format!("jinfo -flag HeapDumpPath {pid}")), "-XX:HeapDumpPath=/b\n");
    }
    jvm.assert_undisturbed();
}

fn check_typed_answers(engine: Engine) {
    let mut jvm = Jvm::start(engine, &[]);
    let pid = jvm.pid.clone();

    let dump = &ours_json(&format!("jstack -l {pid}"))[0];
    let threads = &dump["threads"];
    let (first, second) = (find(threads, "name", "monitor-1"), find(threads, "name", "monitor-2"));
    let frame = &first["frames"][0];
    assert_eq!(
        [&first["state"], &frame["class"], &frame["method"], &frame["file"]],
        ["BLOCKED", "Target", "enterBoth", "Target.java"]
    );
    let lock = |thread: &serde_json::Value, relation| {
        find(&thread["frames"][0]["locks"], "relation", relation)["address"].clone()
    };
    assert_eq!(lock(first, "entering"), lock(second, "held"));
    assert!(std::fs::exists(format!("/proc/{pid}/task/{}", first["native_id"])).unwrap());
    assert_eq!(find(threads, "name", "lock-1")["owned_synchronizers"].as_array().unwrap().len(), 1);
    let mut deadlocks: Vec<Vec<String>> = serde_json::from_value(dump["deadlocks"].clone()).unwrap();
    deadlocks.iter_mut().for_each(|names| names.sort());
    deadlocks.sort();
    assert_eq!(deadlocks, [["lock-1", "lock-2"], ["monitor-1", "monitor-2"]]);

    let information = &ours_json(&format!("jinfo {pid}"))[0];
    assert_eq!([&information["properties"]["secret"], &information["flags"]["MaxHeapSize"]], ["é x", "67108864"]);
    for (setting, expected) in [
        ("+HeapDumpOnOutOfMemoryError", "true"),
        ("-HeapDumpOnOutOfMemoryError", "false"),
        ("HeapDumpOnOutOfMemoryError=true", "true"),
    ] {
        assert_eq!(
            ours_json(&format!("jinfo -flag {setting} {pid}"))[0]["flags"],
            json!({"HeapDumpOnOutOfMemoryError": expected})
        );
    }

    assert_eq!(
        find(&ours_json(&format!("jmap -histo:live {pid}"))[0]["classes"], "class", "Target$Node")["instances"],
        NODES
    );
    let file = jvm.path("heap.hprof");
    assert_eq!(
        ours_json(&format!("jmap -dump:file={file} {pid}"))[0]["bytes"],
        std::fs::metadata(&file).unwrap().len()
    );
    assert_eq!(nodes_in_dump(&file), NODES);
    let redacted = jvm.path("redacted.hprof");
    ours(&format!("jmap -dump:redact,file={redacted} {pid}"));
    assert_eq!(nodes_in_dump(&redacted), NODES);
    for secret in [&b"password-hunter2"[..], &0x5ec2_e75e_c2e7_5ec2_u64.to_be_bytes()] {
        let holds_secret = |path| std::fs::read(path).unwrap().windows(secret.len()).any(|bytes| bytes == secret);
        assert_eq!((holds_secret(&file), holds_secret(&redacted)), (true, false));
    }

    let heap = &ours_json(&format!("jmap -heap {pid}"))[0];
    assert_eq!(heap["configuration"]["MaxHeapSize"], 64 << 20);
    let main_space = heap["spaces"].get("old").unwrap_or(&heap["spaces"]["heap"]);
    assert!((1..=64 << 20).contains(&main_space["capacity"].as_u64().unwrap()), "{heap}");

    let rows = ours_json(&format!("jstat -gcutil -t {pid} 10 2"));
    assert!(rows.len() == 2 && rows[0]["Timestamp"].as_f64().unwrap() > 0.0 && rows[0]["GCT"].is_f64(), "{rows:?}");

    jvm.tell("spin");
    let top = &ours_json(&format!("jstack --top=1 {pid}"))[0]["threads"];
    assert_eq!((top.as_array().unwrap().len(), &top[0]["name"]), (1, &json!("spinner")));
    assert_eq!(top[0]["host_thread_id"], top[0]["native_id"]);
    jvm.assert_undisturbed();
}
