use crate::support::*;

/// The paragraphs about the test's own threads, less what differs from run to run.
fn cases(dump: &str) -> Vec<String> {
    let stable = |line: &str| match line.split_once(" #") {
        Some((name, _)) => name.to_owned(),
        None if line.contains("0x") => without_numbers(line),
        None => line.to_owned(),
    };
    let about_cases = dump.split("\n\n").filter(|text| text.contains("\"case-") || text.contains("\t- <0x"));
    about_cases.map(|text| text.lines().map(stable).collect::<Vec<_>>().join("\n")).collect()
}

#[test]
fn jstack_shows_the_frames_locks_and_deadlocks_that_it_shows_for_hotspot() {
    let [ours, theirs] = [engine("Target"), hotspot("Target")].map(|java| {
        let mut target = Target::start(java);
        target.order("block");
        target.tool("jstack -l -e PID")
    });
    assert_contains(
        &ours,
        &["Found 2 deadlocks.", " allocated=", " defined_classes=0 ", "Locked ownable synchronizers:\n\t- None"],
    );
    assert_eq!(cases(&ours).join("\n\n"), cases(&theirs).join("\n\n"));
}

#[test]
fn sigquit_prints_a_dump_and_sigterm_exits() {
    let mut target = Target::start(engine("-XX:+UseSerialGC -XX:+PrintClassHistogram Target"));
    target.signal("QUIT");
    assert_contains(&target.read_until("Total"), &["Full thread dump", "at Target.main(", "eden space", "#instances"]);
    target.signal("TERM");
    target.read_to_end();
    assert_eq!(target.wait().code(), Some(143));
}

/// The processor time of each thread in clock ticks, and its id, as `top -H` finds them.
fn thread_times(pid: u32) -> impl Iterator<Item = (u64, u32)> {
    std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().filter_map(|task| {
        let stat = std::fs::read_to_string(task.ok()?.path().join("stat")).ok()?;
        let user_time = stat.rsplit_once(')')?.1.split_whitespace().nth(11)?.parse().ok()?;
        Some((user_time, stat.split(' ').next()?.parse().ok()?))
    })
}

#[test]
fn a_compiled_endless_loop_stops_for_collections_and_its_nid_finds_its_line() {
    let mut target = Target::start(engine("-Xmx32m -Xbatch -XX:+PrintCompilation Target"));
    let early = target.order("spin");
    let (_, busiest) = eventually("a thread is busy", || thread_times(target.pid()).max().filter(|top| top.0 > 100));
    let printed = early + &target.order("churn") + &target.order("gc");
    assert!(printed.lines().any(|line| line.contains('%') && line.contains("Target::lambda$main$")), "{printed}");
    let compiler = target.tool("jstat -compiler PID");
    assert_ne!(compiler.lines().nth(1).unwrap().split_whitespace().next(), Some("0"), "{compiler}");
    let dump = target.tool("jstack PID");
    let thread = dump.split("\n\n").find(|thread| thread.contains(&format!(" nid={busiest:#x} "))).unwrap();
    let line = include_str!("java/Target.java").lines().position(|line| line.contains("while (true) {}")).unwrap() + 1;
    assert_contains(thread, &["\"spinner\"", "RUNNABLE\n\tat Target.lambda$main$", &format!("(Target.java:{line})")]);
}
