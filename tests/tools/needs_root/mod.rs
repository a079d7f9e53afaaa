//! Other users, namespaces and small file systems.

mod engine;
mod outside;

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::process::Command;

use crate::support::*;

const AS_NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";

/// Runs the shell commands `set_up` in a mount namespace of their own, and there starts `prefix java`.
fn confined(engine: Engine, unshare: &str, set_up: &str, prefix: &str) -> Jvm {
    // The JVM's own place may be closed to other users, or about to be hidden.
    let java = engine.java();
    let home = java.ancestors().nth(2).unwrap();
    let script =
        format!("set -e; mkdir home; mount --rbind \"$0\" home; {set_up}; exec {prefix} \"$PWD/home/$PROGRAM\" \"$@\"");
    let mut command = Command::new("unshare");
    command.args(unshare.split_whitespace()).args(["--mount", "sh", "-c", &script]).arg(home);
    command.env("PROGRAM", java.strip_prefix(home).unwrap());
    let mut jvm = Jvm::start_with(command, engine, &[]).ready();
    if unshare.contains("--fork") {
        jvm.pid = fs::read_to_string(format!("/proc/{0}/task/{0}/children", jvm.pid)).unwrap().trim().to_owned();
    }
    jvm
}

fn every_tool_works(jvm: &mut Jvm) {
    let pid = jvm.pid.clone();
    assert_eq!(line_of(&ours("jps"), &pid), Some(format!("{pid} target.jar")));
    assert!(ours_json(&format!("jstat -gc {pid}"))[0]["FGC"].as_u64().unwrap() > 0);
    assert!(ours(&format!("jstack {pid}")).contains("\"monitor-1\""));
    let dump = jvm.path("heap.hprof");
    ours(&format!("jmap -dump:file={dump} {pid}"));
    assert_eq!((nodes_in_dump(&dump), fs::metadata(&dump).unwrap().uid()), (NODES, 0));
    assert_eq!(
        find(&ours_json(&format!("jmap -leaks {pid}"))[0]["classes"], "class", "Target$Node")["instances"],
        NODES
    );
    jvm.assert_undisturbed();
}

#[test]
fn root_reaches_another_users_jvm() {
    // JDK 8 refuses root itself.
    for engine in [HOTSPOT, Engine::Jdk(8)] {
        let mut jvm = confined(engine, "", "true", AS_NOBODY);
        every_tool_works(&mut jvm);
        assert_eq!(ours_json("jps").iter().find(|vm| vm["pid"] == jvm.process.0.id()).unwrap()["user"], "nobody");
    }
}

#[test]
#[cfg_attr(not(feature = "engine"), ignore = "needs the engine")]
fn root_reaches_the_engine_of_another_user_in_a_container() {
    every_tool_works(&mut confined(
        Engine::Builtin,
        "--pid --fork --kill-child --mount-proc",
        "mount -t tmpfs none /tmp",
        AS_NOBODY,
    ));
}

#[test]
fn the_agent_runs_as_the_owner() {
    let mut java = Command::new("sh");
    java.args(["-c", &format!("exec {AS_NOBODY} \"$0\" \"$@\"")]).arg(HOTSPOT.java());
    let mut jvm = Jvm::start_with(java, HOTSPOT, &[]).ready();
    // Yama lets a user trace only descendants.
    if fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|scope| scope.trim() != "0") {
        ours_fails(&format!("jstack -F {}", jvm.pid), "Operation not permitted");
    } else {
        assert!(ours(&format!("jstack -F {}", jvm.pid)).contains("Target.enterBoth"));
    }
    jvm.assert_undisturbed();
}

#[test]
fn another_user_is_told_who_owns_the_jvm() {
    let mut jvm = Jvm::start(HOTSPOT, &[]);
    let jstack = jvm.path("jstack");
    // Not in this process, where a child of another test could still hold the copy open when we run it.
    succeed(Command::new("install").arg(tool_path("jstack")).arg(&jstack));
    let mut command = without_daemon(Command::new("sh"));
    fail(command.args(["-c", &format!("exec {AS_NOBODY} {jstack} {}", jvm.pid)]), "belongs to root");
    jvm.assert_undisturbed();
}

#[test]
fn a_jvm_in_a_container_is_reached_by_its_pid_on_the_host() {
    let mut jvm = confined(HOTSPOT, "--pid --fork --kill-child --mount-proc", "mount -t tmpfs none /tmp", AS_NOBODY);
    every_tool_works(&mut jvm);
    ours_fails(&format!("jstack -F {}", jvm.pid), "inside its container");
    jvm.tell("spin");
    let busiest = &ours_json(&format!("jstack --top=1 {}", jvm.pid))[0]["threads"][0];
    assert!(busiest["name"] == "spinner" && busiest["host_thread_id"] != busiest["native_id"], "{busiest}");
}

#[test]
fn a_private_tmp_is_crossed_in_either_direction() {
    every_tool_works(&mut confined(HOTSPOT, "", "mount -t tmpfs none /tmp", ""));

    let jvm = Jvm::start(HOTSPOT, &[]);
    let mut command = without_daemon(Command::new("unshare"));
    let script = "mount -t tmpfs none /tmp && ./jps && ./jstack $0";
    let output = succeed(command.args(["--mount", "sh", "-c", script, &jvm.pid]).current_dir(tool_path("")));
    assert!(line_of(&output, &jvm.pid).is_some() && output.contains("\"monitor-1\""), "{output}");
}

#[test]
fn counters_whose_file_is_deleted_are_read_from_memory() {
    let jvm = Jvm::start(HOTSPOT, &[]);
    let open = vmd_attach::CounterFile::open(jvm.process.0.id()).unwrap();
    let full_collections = || {
        let sample = open.sample(&["sun.gc.collector.1.invocations".to_owned()], &Default::default()).unwrap();
        sample.counters[0].value.clone().unwrap()
    };
    fs::remove_file(jvm.counter_file()).unwrap();
    ours(&format!("jcmd {} GC.run", jvm.pid));
    assert_eq!(ours_json(&format!("jstat -gc {}", jvm.pid))[0]["FGC"], 2);
    assert_eq!(full_collections(), vmd_proto::v1::counter::Value::Number(2));
}

#[test]
fn a_link_in_place_of_the_trigger_file_is_not_followed() {
    let mut jvm = confined(HOTSPOT, "", "mount -t tmpfs none /tmp", AS_NOBODY);
    symlink(jvm.path("planted"), format!("/proc/{0}/root/tmp/.attach_pid{0}", jvm.pid)).unwrap();
    ours_fails(&format!("jstack {}", jvm.pid), "cannot create /tmp/.attach_pid");
    assert!(!fs::exists(jvm.path("planted")).unwrap());
    jvm.assert_undisturbed();
}

#[test]
fn a_dump_is_refused_when_the_vm_has_no_room() {
    let mut jvm = confined(HOTSPOT, "", "mount -t tmpfs -o size=1m none /tmp", "");
    let enter =
        |script: &str| succeed(Command::new("nsenter").args(["--mount", "--target", &jvm.pid, "sh", "-c", script]));
    enter("mount -t tmpfs -o size=1m none /var/tmp");
    ours_fails(&format!("jmap -dump:file={} {}", jvm.path("heap.hprof"), jvm.pid), "/tmp: only 0 MiB free");
    jvm.assert_undisturbed();
}

#[test]
fn a_full_destination_fails_and_leaves_nothing() {
    let (jvm, small) = (Jvm::start(HOTSPOT, &[]), scratch());
    let script = "mount -t tmpfs -o size=1m none $1; $0 -dump:file=$1/heap $2; status=$?; ls -A $1 >&2; exit $status";
    let mut command = without_daemon(Command::new("unshare"));
    command.args(["--mount", "sh", "-c", script]).arg(tool_path("jmap")).arg(small.path()).arg(&jvm.pid);
    fail(&mut command, "No space left on device");
}
