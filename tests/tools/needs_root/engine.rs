//! Our engine read from outside. The judge is what the VM itself says while it can still answer.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use super::{AS_NOBODY, confined};
use crate::support::*;

const STUCK: [&str; 6] = ["main", "monitor-1", "monitor-2", "lock-1", "lock-2", "hot"];

/// A thread's lines in a dump, with only the name, number and `nid` of its heading.
fn stack_of(dump: &str, name: &str) -> String {
    let start = dump.find(&format!("\n\"{name}\" #")).unwrap_or_else(|| panic!("no thread {name} in {dump}"));
    let (heading, rest) = dump[start + 1..].split_once('\n').unwrap();
    let identity =
        heading.split(' ').filter(|word| ["#", "daemon", "prio=", "nid="].iter().any(|key| word.starts_with(key)));
    format!(
        "{}\n{}",
        identity.collect::<Vec<_>>().join(" "),
        rest[..rest.find("\n\"").unwrap_or(rest.len())].trim_end()
    )
}

fn assert_same_stacks(outside: &str, own: &str) {
    STUCK.iter().for_each(|name| assert_eq!(stack_of(outside, name), stack_of(own, name)));
    let deadlocks = |dump: &str| dump[dump.find("Found one Java-level deadlock").unwrap()..].to_owned();
    assert_eq!(deadlocks(outside), deadlocks(own));
    assert!(outside.contains("Found 2 deadlocks."), "{outside}");
}

/// Leaves the thread "hot" blocked in a method that is inlined in compiled code, and returns the VM's own dump.
fn block_in_compiled_code(jvm: &mut Jvm) -> String {
    jvm.tell("heat");
    wait_until("the hot loop is compiled", || {
        let stack = stack_of(&ours(&format!("jstack -m {}", jvm.pid)), "hot");
        assert!(!stack.contains("unknown"), "{stack}");
        stack.lines().any(|line| line.contains("Target.heat(") && line.ends_with("[compiled]"))
    });
    jvm.tell("close");
    // Makes the locked objects old, so that a young collection leaves the addresses in the dump true.
    ours(&format!("jcmd {} GC.run", jvm.pid));
    let mut own = String::new();
    wait_until("every thread rests", || {
        own = ours(&format!("jstack -l {}", jvm.pid));
        stack_of(&own, "hot").contains("waiting to lock") && stack_of(&own, "main").contains("readBytes")
    });
    own
}

fn assert_mixed(dump: &str) {
    let stack = stack_of(dump, "hot");
    let in_order =
        ["libc.so", "vmd_runtime::threads::monitor", "Target.pass(", "[inlined]", "Target.heat(", "[compiled]"];
    let in_order = in_order.into_iter().chain(["Thread.run(", "[interpreted]", "interpreter::run::run", "libc.so"]);
    let rest = in_order.into_iter().try_fold(&stack[..], |rest, text| Some(rest.split_once(text)?.1));
    assert!(rest.is_some(), "{stack}");
}

/// Both how many there are and how large.
fn nodes_in_histogram(histogram: &str) -> Vec<&str> {
    histogram.lines().find(|row| row.ends_with(" Target$Node")).unwrap().split_whitespace().skip(1).collect()
}

#[test]
#[cfg_attr(not(feature = "engine"), ignore = "needs the engine")]
fn a_stopped_engine_gives_its_stacks_and_heap_by_force() {
    for options in [&[][..], &["-XX:-UseCompressedOops", "-XX:+UseParallelGC"], &["-XX:+UseZGC"]] {
        let mut jvm = Jvm::start(Engine::Builtin, options);
        let (pid, dump) = (jvm.pid.clone(), jvm.path("heap.hprof"));
        let (own, own_histogram) = (block_in_compiled_code(&mut jvm), ours(&format!("jmap -histo {pid}")));
        jvm.stop();
        assert_same_stacks(&ours(&format!("jstack -F -l {pid}")), &own);
        assert_mixed(&ours(&format!("jstack -m {pid}")));
        let histogram = ours(&format!("jmap -F -histo {pid}"));
        assert_eq!(nodes_in_histogram(&histogram), nodes_in_histogram(&own_histogram));
        assert!(histogram.lines().last().unwrap().starts_with("Total"), "{histogram}");
        ours(&format!("jmap -F -dump:file={dump} {pid}"));
        assert_eq!(nodes_in_dump(&dump), NODES);
        assert_is_closed(&dump);
        assert!(ours(&format!("jmap -F -heap {pid}")).contains("MaxHeapSize              = 67108864"));
        assert!(ours(&format!("jmap -F -clstats {pid}")).contains("ClassLoaders$AppClassLoader"));
        assert!(ours(&format!("jmap -F -finalizerinfo {pid}")).starts_with("No instances"));
        ours_fails(&format!("jstack {pid}"), "is stopped");
        jvm.resume();
        jvm.assert_undisturbed();
    }
}

/// Every root and every element of an array is an object of the dump, and a frame holds the end of the list.
fn assert_is_closed(path: &str) {
    use vmd_hprof::{Record, Root};
    let mut reader = vmd_hprof::Reader::new(std::io::BufReader::new(fs::File::open(path).unwrap())).unwrap();
    let (mut objects, mut named, mut in_frames) = (std::collections::HashSet::from([0]), Vec::new(), Vec::new());
    let mut nodes = Vec::new();
    while let Some(record) = reader.next_record().unwrap() {
        match record {
            Record::Root { id, root: Root::JavaFrame { .. } } => in_frames.push(id),
            Record::Root { id, .. } => named.push(id),
            Record::Class(class) => _ = objects.insert(class.id),
            Record::Instance { id, class, values } => {
                nodes.extend(values.starts_with(&0x5ec2e75ec2e75ec2_u64.to_be_bytes()).then_some(id));
                named.push(class);
                objects.insert(id);
            }
            Record::ObjectArray { id, elements, .. } => {
                named.extend(elements.as_chunks().0.iter().map(|id| u64::from_be_bytes(*id)));
                objects.insert(id);
            }
            Record::PrimitiveArray { id, .. } => _ = objects.insert(id),
            _ => {}
        }
    }
    assert_eq!(named.iter().chain(&in_frames).find(|id| !objects.contains(id)), None);
    assert_eq!(nodes.len(), NODES);
    assert!(nodes.iter().any(|node| in_frames.contains(node)), "no frame holds a node");
}

#[test]
#[cfg_attr(not(feature = "engine"), ignore = "needs the engine")]
fn running_threads_show_where_they_are() {
    for (option, tier) in [("-Xint", "[interpreted]"), ("-Xmixed", "[compiled]")] {
        let mut jvm = Jvm::start(Engine::Builtin, &[option]);
        jvm.tell("spin");
        jvm.tell("heat");
        let top_frame =
            |dump: &str, name| stack_of(dump, name).lines().find(|line| line.starts_with("\tat ")).map(str::to_owned);
        wait_until("the spinner runs in its tier", || {
            let top = top_frame(&ours(&format!("jstack -m {}", jvm.pid)), "spinner");
            top.is_some_and(|top| top.contains("Target.spin(") && top.ends_with(tier))
        });
        let own = top_frame(&ours(&format!("jstack {}", jvm.pid)), "spinner").unwrap();
        let dumps: Vec<_> = (0..10).map(|_| ours(&format!("jstack -F {}", jvm.pid))).collect();
        for dump in &dumps {
            // The interpreter's place is in some register, and cannot always be told from the others.
            let top = top_frame(dump, "spinner").unwrap();
            assert!(top == own || option == "-Xint" && top == "\tat Target.spin(Target.java)", "{top}");
            let hot = stack_of(dump, "hot");
            assert!(hot.matches("Target.heat(").count() == 1 && hot.contains("Thread.run("), "{hot}");
        }
        assert!(option != "-Xint" || dumps.iter().any(|dump| top_frame(dump, "spinner").unwrap() == own));
        jvm.assert_undisturbed();
    }
}

#[test]
#[cfg_attr(not(feature = "engine"), ignore = "needs the engine")]
fn a_heap_in_mid_collection_is_refused_and_the_stacks_are_not() {
    let mut jvm = Jvm::start(Engine::Builtin, &[]);
    let pid = jvm.pid.clone();
    jvm.tell("collect");
    wait_until("the VM is stopped in a collection", || {
        jvm.resume();
        jvm.stop();
        let output = tool(&format!("jmap -F -histo {pid}")).output().unwrap();
        let histogram = String::from_utf8_lossy(&output.stdout);
        assert!(!output.status.success() || nodes_in_histogram(&histogram)[0] == NODES.to_string());
        !output.status.success()
    });
    ours_fails(&format!("jmap -F -histo {pid}"), "in the middle of a garbage collection");
    ours_fails(
        &format!("jmap -F -dump:file={} {pid}", jvm.path("heap.hprof")),
        "in the middle of a garbage collection",
    );
    let stacks = ours(&format!("jstack -F {pid}"));
    assert!(stacks.contains("are left out") && stacks.contains("Target.enterBoth(Target.java:"), "{stacks}");
    assert!(!stacks.contains("- locked"), "{stacks}");
}

fn start_with_cores(options: &[&str]) -> Jvm {
    let mut java = Command::new("sh");
    java.args(["-c", "ulimit -c unlimited && exec \"$0\" \"$@\" 2> errors"]).arg(Engine::Builtin.java());
    Jvm::start_with(java, Engine::Builtin, options).ready()
}

/// Gives the core file.
fn crash(jvm: &mut Jvm) -> std::path::PathBuf {
    if !fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap().starts_with("core") {
        // This system keeps its cores elsewhere.
        succeed(Command::new("gcore").args(["-o", &jvm.path("core"), &jvm.pid]));
    }
    signal("SEGV", &jvm.pid);
    let input = jvm.process.0.stdin.take();
    let status = jvm.process.0.wait().unwrap();
    drop(input);
    assert!(status.signal() == Some(11) && status.core_dumped(), "{status}");
    let mut files = fs::read_dir(&jvm.directory).unwrap().flatten();
    files.find(|file| file.file_name().to_string_lossy().starts_with("core")).unwrap().path()
}

#[test]
#[cfg_attr(not(feature = "engine"), ignore = "needs the engine")]
fn a_crash_leaves_a_report_and_a_core_that_gives_the_same_stacks() {
    let mut jvm = start_with_cores(&[]);
    let (pid, own) = (jvm.pid.clone(), block_in_compiled_code(&mut jvm));
    // Printing them for the first time adds the time zone.
    ours(&format!("jinfo -sysprops {pid}"));
    let (flags, properties) = (ours(&format!("jinfo -flags {pid}")), ours(&format!("jinfo -sysprops {pid}")));
    let core = crash(&mut jvm);
    assert!(fs::read_to_string(jvm.path(&format!("hs_err_pid{pid}.log"))).unwrap().contains("SIGSEGV (0xb) at pc="));

    let operands = format!("{} {}", Engine::Builtin.java().display(), core.display());
    assert_same_stacks(&ours(&format!("jstack -l {operands}")), &own);
    let mixed = ours(&format!("jstack -m {operands}"));
    assert_mixed(&mixed);
    // The signal's handler, and below it the code that it interrupted.
    let below_handler = mixed.split_once("crash::on_fault").unwrap().1.split("\n\n").next().unwrap();
    assert!(below_handler.contains("(vmd-java)\n") && below_handler.lines().count() > 4, "{below_handler}");
    assert_eq!(ours(&format!("jinfo -flags {operands}")), flags);
    let sorted = |text: &str| {
        text.lines().filter(|line| line.contains('=')).map(str::to_owned).collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(sorted(&ours(&format!("jinfo -sysprops {operands}"))), sorted(&properties));
    assert_eq!(nodes_in_histogram(&ours(&format!("jmap -histo {operands}")))[0], NODES.to_string());
    let dump = jvm.path("heap.hprof");
    ours(&format!("jmap -dump:file={dump} {operands}"));
    assert_is_closed(&dump);

    ours_fails(&format!("jstack {} {dump}", Engine::Builtin.java().display()), "is not a core file");
    let other = patched_engine(&jvm.path("other"), |bytes| bytes[9] ^= 1);
    ours_fails(&format!("jstack {other} {}", core.display()), "is not from this build");
    let file = fs::File::options().write(true).open(&core).unwrap();
    for length in [file.metadata().unwrap().len() / 2, 100] {
        file.set_len(length).unwrap();
        ours_fails(&format!("jstack {operands}"), "the core file is truncated");
    }
}

#[test]
#[cfg_attr(not(feature = "engine"), ignore = "needs the engine")]
fn a_heap_is_read_between_allocations_and_concurrent_cycles() {
    let cms = ["-XX:+UseConcMarkSweepGC", "-XX:CMSInitiatingOccupancyFraction=0", "-XX:CMSWaitDuration=1"];
    let g1 = ["-XX:+UseG1GC", "-XX:InitiatingHeapOccupancyPercent=0", "-XX:-G1UseAdaptiveIHOP"];
    for always in [cms, g1] {
        let mut jvm = Jvm::start(Engine::Builtin, &always);
        jvm.tell("churn");
        for _ in 0..5 {
            assert_eq!(nodes_in_histogram(&ours(&format!("jmap -F -histo {}", jvm.pid)))[0], NODES.to_string());
        }
        jvm.assert_undisturbed();
    }
}

#[test]
#[cfg_attr(not(feature = "engine"), ignore = "needs the engine")]
fn a_core_of_zgc_gives_objects_that_have_moved() {
    let mut jvm = start_with_cores(&["-XX:+UseZGC", "-XX:ZFragmentationLimit=0"]);
    let (pid, dump) = (jvm.pid.clone(), jvm.path("heap.hprof"));
    block_in_compiled_code(&mut jvm);
    // Until the next marking, the references in the heap name the old addresses.
    ours(&format!("jcmd {pid} GC.run"));
    let operands = format!("{} {}", Engine::Builtin.java().display(), crash(&mut jvm).display());
    ours(&format!("jmap -dump:file={dump} {operands}"));
    assert_is_closed(&dump);
    assert!(ours(&format!("jmap -heap {operands}")).contains("ZHeap:"));
}

fn patched_engine(path: &str, patch: impl FnOnce(&mut [u8])) -> String {
    let (mut bytes, draft) = (fs::read(Engine::Builtin.java()).unwrap(), format!("{path}.draft"));
    patch(&mut bytes);
    fs::write(&draft, bytes).unwrap();
    // Not in this process, where a child of another test could still hold the copy open when we run it.
    succeed(Command::new("install").args([&draft, path]));
    path.to_owned()
}

#[test]
#[cfg_attr(not(feature = "engine"), ignore = "needs the engine")]
fn a_table_of_another_version_is_refused() {
    let directory = scratch();
    let engine = patched_engine(directory.path().join("vmd-java").to_str().unwrap(), |bytes| {
        let start = b"vmd-postmortem\0\0\x01\0\0\0\0\0\0\0";
        let table = bytes.windows(start.len()).position(|window| window == start).unwrap();
        bytes[table + 16] = 99;
    });
    let mut jvm = Jvm::start_with(Command::new(engine), Engine::Builtin, &[]).ready();
    ours_fails(&format!("jstack -F {}", jvm.pid), "in format 99, and these tools read format 1");
    jvm.assert_undisturbed();
}

#[test]
#[cfg_attr(not(feature = "engine"), ignore = "needs the engine")]
fn another_users_engine_in_a_container_is_read_as_that_user() {
    let unshare = "--pid --fork --kill-child --mount-proc";
    let mut jvm = confined(Engine::Builtin, unshare, "mount -t tmpfs none /tmp", AS_NOBODY);
    let (pid, dump) = (jvm.pid.clone(), jvm.path("heap.hprof"));
    // Yama lets a user trace only descendants.
    if fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|scope| scope.trim() != "0") {
        ours_fails(&format!("jstack -F {pid}"), "Operation not permitted");
    } else {
        block_in_compiled_code(&mut jvm);
        assert_mixed(&ours(&format!("jstack -m {pid}")));
        ours(&format!("jmap -F -dump:redact,file={dump} {pid}"));
        assert_eq!(nodes_in_dump(&dump), NODES);
        assert!(!fs::read(&dump).unwrap().windows(16).any(|window| window == b"password-hunter2"));
    }
    jvm.assert_undisturbed();
}
