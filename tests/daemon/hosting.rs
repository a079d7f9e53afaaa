//! The life of a service.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox, is_alive, keeper_of, proc_status, signal, until};

macro_rules! on_each_engine {
    ($($test:ident),* $(,)?) => {
        on_each_engine!(hotspot: $($test)*);
        #[cfg(feature = "engine")]
        on_each_engine!(builtin: $($test)*);
    };
    ($engine:ident: $($test:ident)*) => {
        mod $engine {
            $(#[test]
            fn $test() {
                let mut sandbox = super::Sandbox::serving("");
                sandbox.engine = stringify!($engine);
                super::$test(&sandbox);
            })*
        }
    };
}

on_each_engine!(
    a_service_starts_restarts_stops_and_goes,
    output_and_exit_status_are_kept,
    a_bad_program_says_what_is_wrong,
    a_crash_or_a_full_heap_disturbs_nobody_else,
    what_ignores_sigterm_is_killed_with_its_children,
);

fn a_service_starts_restarts_stops_and_goes(sandbox: &Sandbox) {
    let first = sandbox.start_ready("web", "hook");
    keeper_of(first);
    let listed = sandbox.service("web");
    assert_eq!(
        [&listed["state"], &listed["engine"], &listed["pid"]],
        [&json!("running"), &json!(sandbox.engine), &json!(first)]
    );
    assert!(listed["heap_used_bytes"].is_u64(), "{listed}");
    let table = sandbox.vmd("ls").succeeds();
    let rows: Vec<Vec<&str>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["NAME", "STATE", "ENGINE", "PID", "UPTIME", "RESTARTS", "HEAP", "LAST", "EXIT"]);
    assert_eq!(rows[1][..4], ["web", "running", sandbox.engine, &first.to_string()]);
    sandbox.vmd(&sandbox.start_line("web", "idle")).fails_with("web already exists");
    sandbox.vmd("rm web").fails_with("still running");

    let mut follower = sandbox.background(&mut sandbox.vmd("logs -f web"), "followed");
    let second: u32 = sandbox.vmd("restart web").succeeds().trim().parse().unwrap();
    assert!(!is_alive(first) && is_alive(second));
    sandbox.output_with("web", "hook ran\nready\n");
    sandbox.vmd("stop web").succeeds();
    assert!(follower.0.wait().unwrap().success());
    assert_eq!(sandbox.read("followed"), "ready\nhook ran\nready\nhook ran\n");
    let listed = sandbox.service("web");
    assert_eq!([&listed["state"], &listed["pid"], &listed["restarts"]], [&json!("stopped"), &Value::Null, &json!(1)]);
    assert_eq!(sandbox.wait("web"), 143);

    sandbox.vmd("stop web").succeeds();
    sandbox.vmd("rm web").succeeds();
    assert_eq!(sandbox.services(), [] as [Value; 0]);
    assert_eq!(sandbox.processes(), []);
}

fn output_and_exit_status_are_kept(sandbox: &Sandbox) {
    for (name, status, state) in [("good", 0, "exited"), ("one", 1, "failed"), ("bad", 3, "failed")] {
        sandbox.start(name, &format!("exit {status}"));
        assert_eq!(sandbox.wait(name), status);
        assert_eq!(sandbox.service(name)["state"], state);
        assert_eq!(sandbox.vmd(&format!("logs -f {name}")).succeeds(), "out\nerr\n");
        assert_eq!(sandbox.vmd(&format!("logs -n 1 {name}")).succeeds(), "err\n");
    }
}

fn a_bad_program_says_what_is_wrong(sandbox: &Sandbox) {
    fs::write(sandbox.path("bad.jar"), "not a zip file").unwrap();
    for (name, args, cause) in [
        ("class", "-cp . Missing", "Missing"),
        ("jar", "-jar bad.jar", "bad.jar"),
        ("flag", "-XX:+Nonsense A", "Nonsense"),
    ] {
        let mut start = sandbox.vmd(&format!("start {name} --engine {} -- {args}", sandbox.engine));
        // An unknown flag ends the VM before it is up; on a slow machine the others may come too late for `start`.
        if name == "flag" {
            start.fails_with(cause);
        } else {
            let start = start.output().unwrap();
            assert_eq!(start.status.success(), !String::from_utf8_lossy(&start.stderr).contains(cause), "{start:?}");
        }
        assert_eq!(sandbox.wait(name), 1);
        sandbox.output_with(name, cause);
    }
}

fn a_crash_or_a_full_heap_disturbs_nobody_else(sandbox: &Sandbox) {
    let bystander = sandbox.start_ready("bystander", "idle");
    sandbox.start("crash --max-core-size 0", "crash");
    sandbox.start("leak", "leak");
    assert!(sandbox.wait("crash") > 128);
    assert_eq!(sandbox.wait("leak"), 1);
    sandbox.output_with("leak", "java.lang.OutOfMemoryError");
    assert!(sandbox.service("crash")["last_exit"]["signal"].is_u64());
    assert!(sandbox.vmd("dumps ls leak").succeeds().contains("heap-dump"));
    assert_eq!(sandbox.service("bystander")["pid"], bystander);
}

fn child_of(sandbox: &Sandbox, name: &str) -> u32 {
    let output = sandbox.output_with(name, "child ");
    output.lines().find_map(|line| line.strip_prefix("child ")).unwrap().parse().unwrap()
}

fn what_ignores_sigterm_is_killed_with_its_children(sandbox: &Sandbox) {
    let vm = sandbox.start_ready("mule --stop-timeout 300ms", "stubborn");
    let child = child_of(sandbox, "mule");
    assert!(is_alive(child));
    sandbox.vmd("stop mule").succeeds();
    assert!(!is_alive(vm) && !is_alive(child));
    assert_eq!(sandbox.wait("mule"), 128 + Signal::SIGKILL as i32);

    sandbox.start("parent --stop-timeout 300ms", "abandon");
    assert_eq!(sandbox.wait("parent"), 0);
    assert!(!is_alive(child_of(sandbox, "parent")));
}

#[test]
fn restart_policies_are_followed_and_reported() {
    let sandbox = Sandbox::serving("");
    sandbox.start("once --restart on-failure", "exit 0");
    sandbox.start("again --restart always", "exit 0");
    sandbox.service_when("again", |service| service["restarts"].as_u64() >= Some(2));
    sandbox.vmd("rm -f again").succeeds();
    let once = sandbox.service_when("once", |service| service["state"] == "exited");
    assert_eq!(once["restarts"], 0);

    let _events = sandbox.background(&mut sandbox.vmd("events --json --since 1h phoenix"), "events");
    let first = sandbox.start("phoenix --restart on-failure", "idle");
    signal(first, Signal::SIGKILL);
    let second = sandbox.new_pid("phoenix", first);
    until("three events", || (sandbox.read("events").matches('\n').count() == 3).then_some(()));
    let brief = |line| {
        let event: Value = serde_json::from_str(line).unwrap();
        json!([event["kind"], event["pid"], event["exit"]["signal"]])
    };
    let text = sandbox.read("events");
    let expected = [json!(["started", first, null]), json!(["exited", first, 9]), json!(["restarted", second, null])];
    assert_eq!(Vec::from_iter(text.lines().map(brief)), expected);
}

#[test]
fn a_failing_service_waits_longer_each_time() {
    let sandbox = Sandbox::serving("");
    sandbox.start("loop --restart always", "exit 3");
    sandbox.service_when("loop", |service| service["restarts"].as_u64() >= Some(3) && service["state"] == "waiting");
    sandbox.vmd("stop loop").succeeds();
    let journal = sandbox.read("state/events/00000001.log");
    let time = |line| serde_json::from_str::<Value>(line).unwrap()["time_ms"].as_u64().unwrap();
    let times: Vec<u64> = journal.lines().map(time).collect();
    for (exit_and_start, least) in times[1..].chunks_exact(2).zip([250, 500, 1000]) {
        assert!(exit_and_start[1] - exit_and_start[0] >= least, "{journal}");
    }
    assert_eq!(sandbox.service("loop")["state"], "stopped");
}

#[test]
fn a_vm_gets_its_own_directory_environment_and_limits() {
    let sandbox = Sandbox::serving("");
    let options = "app --env A=b=c --env PASSED --max-open-files 321 --max-core-size 4k";
    let pid = sandbox.vmd(&sandbox.start_line(options, "idle")).env("PASSED", "é è").succeeds();
    let of_vm = |file| format!("/proc/{}/{file}", pid.trim());
    assert_eq!(fs::read_link(of_vm("cwd")).unwrap(), sandbox.path(""));
    let environment = fs::read_to_string(of_vm("environ")).unwrap();
    let variables: Vec<&str> = environment.split('\0').collect();
    assert!(variables.contains(&"A=b=c") && variables.contains(&"PASSED=é è"), "{variables:?}");
    assert!(!environment.contains("DAEMONS_SECRET") && !environment.contains("VMD_"), "{variables:?}");
    let limits = Vec::from_iter(fs::read_to_string(of_vm("limits")).unwrap().split_whitespace()).join(" ");
    assert!(limits.contains("open files 321 321") && limits.contains("core file size 4096 4096"), "{limits}");
    let open = fs::read_dir(of_vm("fd")).unwrap().filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    let ours: Vec<_> = open.filter(|path| path.starts_with(sandbox.path("state"))).collect();
    assert!(ours.iter().all(|path| path.ends_with("output.fifo")), "{ours:?}");
}

#[test]
fn a_refused_option_is_named() {
    let sandbox = Sandbox::configured("", "");
    sandbox.vmd("start a -- -agentlib:jdwp Subject").fails_with("--engine hotspot");
    sandbox.vmd("start b --engine hotspot -- -Xmxlots Subject").fails_with("Invalid maximum heap size: -Xmxlots");
}

#[test]
fn mistakes_are_named_and_leave_no_service() {
    let sandbox = Sandbox::configured("cgroup_root = 'not a cgroup'", "");
    for (options, cause) in [
        ("9lives", "not a service name"),
        ("../up", "not a service name"),
        ("a --dir /no/such/place", "cannot enter the directory /no/such/place"),
        ("a --restart always --java-home /no/jdk", "cannot run /no/jdk/bin/java"),
        ("a --user no-such-user", "no user"),
        ("a --env NOT_SET_ANYWHERE", "cannot pass on NOT_SET_ANYWHERE"),
        ("a --max-open-files 99999999999", "cannot limit open files"),
        ("a --max-memory 64m", "need cgroups"),
        ("a --max-cpus 0", "CPUs go from"),
    ] {
        sandbox.vmd(&sandbox.start_line(options, "idle")).fails_with(cause);
    }
    fs::write(sandbox.path("release"), "JAVA_VERSION=\"21.0.1\"\n").unwrap();
    sandbox.vmd("start a --java-home . -- Subject").fails_with("needs JDK 17, and");
    sandbox.vmd("start a --java-home /no/jdk -- Subject").fails_with("/no/jdk is not a JDK");
    for verb in ["logs", "wait", "stop", "restart", "rm", "dumps ls"] {
        sandbox.vmd(&format!("{verb} ghost")).fails_with("no service named ghost");
    }
    assert_eq!(fs::read_dir(sandbox.path("state/services")).unwrap().count(), 0);
    sandbox.vmd("serve").fails_with("another daemon is already using");
    sandbox.vmd("serve --state-dir other --listen unix:state/vmd.sock").fails_with("already in use");
    sandbox.vmd("serve --state-dir other --listen unix:Subject.class").fails_with("not a socket");
    sandbox.vmd("ls").env("VMD_ADDR", "unix:absent.sock").fails_with("cannot reach the daemon");
}

#[test]
fn start_starts_one_local_daemon() {
    let sandbox = Sandbox::new();
    sandbox.vmd("ls").fails_with("no daemon is running");
    std::thread::scope(|scope| {
        for name in ["a", "b"] {
            scope.spawn(|| sandbox.start(name, "idle"));
        }
    });
    assert_eq!(sandbox.services().len(), 2);
    let daemons = || Vec::from_iter(sandbox.processes().into_iter().filter(|(_, line)| line.contains(" serve ")));
    let (daemon, _) = until("one daemon", || Some(daemons()).filter(|all| all.len() == 1)).remove(0);
    assert_eq!(proc_status(daemon, "NSsid").unwrap().split('\t').next(), Some(&*daemon.to_string()));
    assert_eq!(sandbox.path("state/vmd.sock").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_follower_sees_the_last_words_of_a_service_that_is_removed() {
    let sandbox = Sandbox::serving("");
    sandbox.start("web", "hook");
    let mut follower = sandbox.background(&mut sandbox.vmd("logs -f web"), "followed");
    until("the first line", || (sandbox.read("followed") == "ready\n").then_some(()));
    sandbox.vmd("rm -f web").succeeds();
    assert!(follower.0.wait().unwrap().success());
    assert_eq!(sandbox.read("followed"), "ready\nhook ran\n");
}

#[test]
fn logs_rotate_and_the_newest_stay() {
    let sandbox = Sandbox::configured("[logs]\nfile_size = '4k'\nfiles = 3", "");
    sandbox.start("chatty", "lines 5000");
    assert_eq!(sandbox.wait("chatty"), 0);
    let kept = sandbox.vmd("logs chatty").succeeds();
    let all: String = (0..5000).map(|line| format!("line {line}\n")).collect();
    assert!(all.ends_with(&kept) && kept.starts_with("line ") && (8000..=3 * 4096).contains(&kept.len()), "{kept}");
}
