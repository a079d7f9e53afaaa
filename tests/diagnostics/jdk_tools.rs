use std::collections::HashMap;
use std::path::PathBuf;

use crate::support::*;

fn columns(table: &str) -> HashMap<String, String> {
    let mut rows = table.lines().map(|row| row.split_whitespace().map(str::to_owned));
    rows.next().unwrap().zip(rows.next().unwrap()).collect()
}

#[test]
fn jps_and_jstat_read_true_counters() {
    let mut target = Target::start(engine("-Xms32m -Xmx32m -Xmn10m -XX:+UseSerialGC Target one two"));
    assert_contains(&target.tool("jps -lmv"), &[&format!("{} Target one two -Xms32m -Xmx32m -Xmn10m", target.pid())]);
    target.order("churn");
    target.order("gc");
    let sizes = columns(&target.tool("jstat -gc PID"));
    let figures = ["S0C", "S1C", "EC", "OC", "FGC"].map(|name| sizes[name].as_str());
    assert_eq!(figures, ["1024.0", "1024.0", "8192.0", "22528.0", "1"]);
    assert!(sizes["YGC"].parse::<u32>().unwrap() >= 6 && sizes["OU"].parse::<f64>().unwrap() > 100.0, "{sizes:?}");
    assert_contains(&target.tool("jstat -gccause PID"), &["System.gc()", "No GC"]);
    for option in target.tool("jstat -options").lines() {
        let table = target.tool(&format!("jstat {option} -t PID"));
        let concurrent = ["CGC", "CGCT"];
        let missing =
            columns(&table).into_iter().filter(|(name, value)| value == "-" && !concurrent.contains(&&**name));
        assert_eq!(missing.count(), 0, "{option}:\n{table}");
    }
}

#[test]
fn jinfo_reads_and_sets_flags() {
    let mut target = Target::start(engine("-Xmx32m -Dgreeting=hello Target"));
    assert_contains(&target.tool("jinfo PID"), &["greeting=hello", "-XX:MaxHeapSize=33554432", "java_command: Target"]);
    assert_eq!(target.order("gc"), "done\n");
    target.tool("jinfo -flag +PrintGC PID");
    assert_eq!(target.tool("jinfo -flag PrintGC PID"), "-XX:+PrintGC\n");
    assert_contains(&target.order("gc"), &["[Full GC (System.gc())"]);
    assert_contains(
        &target.try_tool("jinfo -flag MaxHeapSize=1 PID").stderr,
        &["flag 'MaxHeapSize' cannot be changed"],
    );
    assert_contains(&target.try_tool("jinfo -flag MinHeapFreeRatio=99 PID").stderr, &["MaxHeapFreeRatio"]);
}

#[test]
fn jcmd_runs_every_usual_command() {
    let mut target = Target::start(engine("-Xmx32m -XX:+UseSerialGC Target"));
    let script = tempfile::NamedTempFile::new().unwrap();
    let cases = [
        ("help", "GC.heap_dump\n"),
        ("help GC.heap_dump", "Syntax : GC.heap_dump [options] <filename>"),
        ("VM.version", "JDK 17"),
        ("VM.set_flag MaxHeapFreeRatio 80", ""),
        ("VM.flags -all", "= 80 "),
        ("VM.uptime", " s\n"),
        ("VM.command_line", "jvm_args: -Xmx32m"),
        ("VM.system_properties", "java.vm.name=vmd"),
        ("VM.metaspace", "Class space"),
        ("VM.metaspace show-loaders show-classes scale=KB", " KB used\n        Target\n"),
        ("help -all", "GC.run\n\tRuns a full collection."),
        ("VM.classloader_stats", "ClassLoaders$AppClassLoader"),
        ("VM.log what=gc decorators=none", ""),
        ("VM.log list", "gc=info none"),
        ("Thread.print -l", "\"main\" #1"),
        ("GC.run", ""),
        ("GC.heap_info", "tenured generation"),
        ("GC.class_histogram", "java.lang.String (java.base@17"),
        ("GC.finalizer_info", "No instances waiting for finalization found"),
    ];
    std::fs::write(script.path(), cases.map(|(command, _)| command).join("\n")).unwrap();
    assert_contains(&target.tool(&format!("jcmd PID -f {}", script.path().display())), &cases.map(|(_, reply)| reply));
    assert_contains(&target.order("gc"), &["GC(0) Pause Full (Diagnostic Command)"]);
    assert_contains(&target.tool("jcmd PID PerfCounter.print"), &["sun.gc.collector.1.name=\"MSC\""]);
    assert_contains(&target.try_tool("jcmd PID Nope").stderr, &["Unknown diagnostic command"]);
    assert_contains(&target.try_tool("jcmd PID VM.flags -nope").stderr, &["Unknown argument '-nope'"]);
}

#[test]
fn the_counter_file_and_socket_are_restored_and_finally_removed() {
    let target = Target::start(engine("-Xrs Target"));
    let pid = target.pid().to_string();
    let in_tmp = std::fs::read_dir("/tmp").unwrap().map(|entry| entry.unwrap().path());
    let mut counters = in_tmp.filter(|path| path.to_string_lossy().contains("hsperfdata_")).map(|path| path.join(&pid));
    let files = [counters.find(|path| path.exists()).unwrap(), PathBuf::from(format!("/tmp/.java_pid{pid}"))];
    files.iter().for_each(|file| std::fs::remove_file(file).unwrap());
    eventually("both files are back", || files.iter().all(|file| file.exists()).then_some(()));
    assert_contains(&target.tool("jcmd PID VM.uptime"), &[" s"]);
    drop(target);
    assert!(!files.iter().any(|file| file.exists()));
}

#[test]
fn a_silent_client_holds_nobody_up_and_attach_can_be_disabled() {
    let target = Target::start(engine("-XX:+StartAttachListener Target"));
    let _silent = std::os::unix::net::UnixStream::connect(format!("/tmp/.java_pid{}", target.pid())).unwrap();
    assert_contains(&target.tool("jcmd PID VM.uptime"), &[" s"]);
    let closed = Target::start(engine("-XX:+DisableAttachMechanism Target"));
    assert_contains(&closed.try_tool("jstack PID").stderr, &["does not support the attach mechanism"]);
}
