use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use crate::support::*;

/// Instances by class name, according to VisualVM.
fn count_in_dump(path: &Path) -> HashMap<String, u64> {
    let mut reader = hotspot(&format!("-XX:TieredStopAtLevel=1 ReadDump {}", path.display()));
    let counts = run(reader.env("CLASSPATH", format!("{}:{VISUALVM}", CLASSES.display()))).success();
    let rows = counts.lines().map(|row| row.split_once(' ').unwrap());
    rows.map(|(class, count)| (class.to_owned(), count.parse().unwrap())).collect()
}

fn count_in_histogram(histogram: &str) -> HashMap<String, u64> {
    let rows = histogram.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| row[0].ends_with(':')).map(|row| (row[3].to_owned(), row[1].parse().unwrap())).collect()
}

#[test]
fn an_independent_reader_agrees_with_the_histogram() {
    for options in ["-XX:+UseCompressedOops", "-XX:-UseCompressedOops -XX:-DumpHeapFromSnapshot"] {
        let scratch = tempfile::tempdir().unwrap();
        let mut target = Target::start(engine(&format!("-Xms128m -Xmx128m {options} Target")));
        target.order("fill");
        let dump = |name: &str, scope: &str| {
            let path = scratch.path().join(name);
            assert_contains(
                &target.tool(&format!("jmap -dump:{scope},file={} PID", path.display())),
                &["file created"],
            );
            count_in_dump(&path)
        };
        assert_eq!(dump("all", "all")["Target$Garbage"], 100);
        assert_eq!(dump("early", "live").get("Target$Garbage"), None);
        // A collection leaves work for the reference handler and cleaners, so the second histogram is the stable one.
        target.tool("jmap -histo:live PID");
        let histogram = count_in_histogram(&target.tool("jmap -histo:live PID"));
        let dumped = dump("live", "live");
        assert_eq!(
            (histogram["Target$Node"], dumped["long[]"], dumped["byte[]"]),
            (12_345, histogram["[J"], histogram["[B"])
        );
        // A dump has records of another kind for classes.
        for (name, count) in
            histogram.iter().filter(|(name, _)| !name.contains(['[', '/']) && *name != "java.lang.Class")
        {
            assert_eq!(dumped.get(name), Some(count), "{name}");
        }
    }
}

#[test]
fn dumps_can_be_compressed_and_never_replace_a_file_unasked() {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("dump.gz");
    let mut target = Target::start(engine("-Xmx32m Target"));
    target.order("fill");
    std::fs::write(&path, "precious").unwrap();
    assert_contains(&target.tool(&format!("jcmd PID GC.heap_dump {}", path.display())), &["File exists"]);
    assert_eq!(std::fs::read(&path).unwrap(), b"precious");
    assert_contains(&target.tool("jcmd PID GC.heap_dump -overwrite /dev/full"), &["No space left on device"]);
    target.tool(&format!("jcmd PID GC.heap_dump -overwrite -gz=1 {}", path.display()));
    run(std::process::Command::new("gunzip").arg(&path)).success();
    assert_eq!(count_in_dump(&path.with_extension(""))["Target$Node"], 12_345);
}

#[test]
fn running_out_of_memory_dumps_once_runs_commands_or_exits() {
    let scratch = tempfile::tempdir().unwrap();
    let mut command = engine("-Xmx16m -XX:+HeapDumpOnOutOfMemoryError -XX:HeapDumpPath=.");
    command.args(["-XX:OnOutOfMemoryError=echo reached $((1 + 1))", "Actions", "exhaust", "exhaust"]);
    let printed = run(command.current_dir(scratch.path())).success();
    assert_contains(&printed, &["Dumping heap to ./java_pid", "\nreached 2\ncaught Java heap space\ncaught Java heap"]);
    let dumps: Vec<_> = scratch.path().read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    assert_eq!(dumps.len(), 1);
    assert!(count_in_dump(&dumps[0])["long[]"] > 100);

    let exited = run(&mut engine("-Xmx16m -XX:+ExitOnOutOfMemoryError Actions exhaust"));
    assert_eq!(exited.status, Some(3));
    assert_eq!(exited.stdout, "Terminating due to java.lang.OutOfMemoryError: Java heap space\n");
}

#[test]
fn the_program_runs_on_while_a_snapshot_waits_for_its_reader() {
    let scratch = tempfile::tempdir().unwrap();
    let (pipe, copy) = (scratch.path().join("pipe"), scratch.path().join("copy"));
    run(std::process::Command::new("mkfifo").arg(&pipe)).success();
    let mut target = Target::start(engine("-Xmx32m Target"));
    target.order("fill");
    let mut jcmd = jdk_tool("jcmd");
    jcmd.arg(target.pid().to_string()).args(["GC.heap_dump", "-overwrite"]).arg(&pipe);
    let reply = std::thread::spawn(move || run(&mut jcmd).success());
    let mut stream = std::fs::File::open(&pipe).unwrap();
    let mut bytes = vec![0; 100];
    stream.read_exact(&mut bytes).unwrap();
    for command in ["fill", "churn", "gc"] {
        target.order(command);
    }
    stream.read_to_end(&mut bytes).unwrap();
    assert_contains(&reply.join().unwrap(), &[&format!("created [{} bytes", bytes.len())]);
    std::fs::write(&copy, bytes).unwrap();
    assert_eq!(count_in_dump(&copy)["Target$Node"], 12_345);
}

#[test]
fn full_collections_can_be_framed_by_dumps_and_histograms() {
    let scratch = tempfile::tempdir().unwrap();
    let dumps = "-XX:+HeapDumpBeforeFullGC -XX:+HeapDumpAfterFullGC -XX:HeapDumpPath=dump";
    let histograms = "-XX:+PrintClassHistogramBeforeFullGC -XX:+PrintClassHistogramAfterFullGC";
    let mut command = engine(&format!("-Xms128m -Xmx128m {dumps} {histograms} Target"));
    command.current_dir(scratch.path());
    let mut target = Target::start(command);
    target.order("fill");
    let printed = target.order("gc");
    let (before, after) = printed.split_once("(after full gc)").unwrap();
    assert!(before.contains("Target$Garbage") && !after.contains("Target$Garbage") && after.contains("Target$Node"));
    let garbage = ["dump", "dump.1"].map(|name| count_in_dump(&scratch.path().join(name)).remove("Target$Garbage"));
    assert_eq!(garbage, [Some(100), None]);
}
