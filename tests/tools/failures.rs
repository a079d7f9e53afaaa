//! Each failure exits with 1 and one line that names its cause, also where the JDK's tools exit with 0.

use crate::support::*;

/// Above the kernel's greatest pid.
const DEAD: &str = "4194305";

#[test]
fn bad_command_lines() {
    for (line, cause) in [
        ("jps -x", "illegal argument: -x"),
        ("jps nowhere", "'nowhere' is not an address"),
        ("jstat -bogus 1", "Unknown option: -bogus"),
        ("jstat 1", "-<option> required"),
        ("jstat -gcutil 1 1x", "Could not convert interval: 1x"),
        ("jstat -gcutil 1 1 many", "illegal count value: many"),
        ("jstat -gcutil -hx 1", "illegal -h argument: x"),
        ("jstat -gcutil file:/dev/null", "not a counter file"),
        ("jinfo -flag 1", "-flag takes a flag and a VMID"),
        ("jmap -dump:live 1", "-dump needs file=FILE"),
        ("jmap -dump:gz=10,file=x 1", "out of range (1-9): 10"),
        ("jmap -histo:lively 1", "invalid option: 'lively'"),
        ("jstack", "name one VM"),
        ("jstack --top=0 1", "illegal argument: --top=0"),
        ("jstack @host:1", "is not a VMID"),
        ("jcmd 1 -f /nonexistent", "cannot read /nonexistent"),
    ] {
        ours_fails(line, cause);
    }
}

#[test]
fn no_such_vm() {
    for tool in ["jstat -gcutil", "jinfo", "jmap -histo", "jstack", "jcmd"] {
        ours_fails(&format!("{tool} {DEAD}"), &format!("{DEAD}: No such process"));
        ours_fails(
            &format!("{tool} No.Such.Main.Class"),
            "Could not find any processes matching : 'No.Such.Main.Class'",
        );
    }
}

#[test]
fn no_such_daemon() {
    let directory = scratch();
    let address = format!("unix:{}/none.sock", directory.path().display());
    fail(tool("jps").env("VMD_ADDR", &address), &format!("cannot reach the daemon at {address}"));
    ours_fails(&format!("jstack {DEAD}@{address}"), "cannot reach the daemon");
}

#[test]
fn refusals_of_the_vm() {
    let mut jvm = Jvm::start(HOTSPOT, &[]);
    let (pid, existing) = (jvm.pid.clone(), jvm.path("target.jar"));
    let thread = ours_json(&format!("jstack {pid}"))[0]["threads"][1]["native_id"].to_string();
    for (line, cause) in [
        (format!("jinfo -flag NoSuch {pid}"), "no such flag 'NoSuch'"),
        (format!("jinfo -flag MaxHeapSize=1 {pid}"), "flag 'MaxHeapSize' cannot be changed"),
        (format!("jcmd {pid} No.such"), "Unknown diagnostic command"),
        (format!("jcmd {pid} help No.such"), "Help unavailable"),
        (format!("jcmd {pid} VM.set_flag MaxHeapSize 1"), "only 'writeable' flags can be set"),
        (format!("jcmd {pid} GC.heap_dump {existing}"), "File exists"),
        (format!("jcmd {pid} VM.version {}", "x".repeat(1024)), "at most 1024 bytes"),
        (format!("jmap -dump:file={existing} {pid}"), "File exists"),
        (format!("jmap -dump:file=/nonexistent/heap {pid}"), "No such file or directory"),
        (format!("jmap -histo:file=/dev/full {pid}"), "No space left on device"),
        (format!("jstat -gcutil --since 1m {pid}"), "only a daemon records"),
        (format!("jstack {thread}"), "is a thread of process"),
    ] {
        ours_fails(&line, cause);
    }
    jvm.assert_undisturbed();
}
