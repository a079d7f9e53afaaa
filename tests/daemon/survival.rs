//! Daemons, keepers and hosts that die, and disks that fill.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::sandbox::{Run, Sandbox, is_alive, keeper_of, signal, until};

fn assert_no_line_is_lost(output: &str) {
    let total = output.lines().count() - 1;
    let expected: String = (0..total).map(|line| format!("line {line}\n")).collect();
    assert_eq!(output, format!("{expected}total {total}\n"));
}

#[test]
fn vms_output_and_exits_outlive_the_daemon() {
    let mut sandbox = Sandbox::serving("");
    let steady = sandbox.start("steady", "idle");
    let counter = sandbox.start("counter", "count-until enough");
    let phoenix = sandbox.start("phoenix --restart always", "sign-in phoenixes");
    sandbox.output_with("counter", "line 5\n");
    sandbox.output_with("phoenix", "ready");
    sandbox.kill_daemon();

    fs::write(sandbox.path("enough"), "").unwrap();
    signal(phoenix, Signal::SIGKILL);
    until("the end", || (!is_alive(counter)).then_some(()));
    until("a restart", || (sandbox.read("phoenixes").lines().count() == 2).then_some(()));
    sandbox.serve("");
    assert_eq!(sandbox.service("steady")["pid"], steady);
    assert_eq!(sandbox.wait("counter"), 7);
    assert_no_line_is_lost(&sandbox.vmd("logs counter").succeeds());

    signal(sandbox.daemon_pid(), Signal::SIGTERM);
    assert!(sandbox.daemon.as_mut().unwrap().0.wait().unwrap().success());
    assert!(is_alive(steady) && !sandbox.path("state/vmd.sock").exists());
}

#[test]
fn a_killed_keepers_vm_is_adopted_and_not_started_again() {
    let sandbox = Sandbox::serving("");
    let counter = sandbox.start("counter", "count-until enough");
    let hooked = sandbox.start_ready("hooked", "hook");
    sandbox.output_with("counter", "line 5\n");
    signal(keeper_of(hooked), Signal::SIGKILL);
    signal(keeper_of(counter), Signal::SIGKILL);
    sandbox.vmd("stop hooked").succeeds();
    assert_eq!(sandbox.vmd("logs hooked").succeeds(), "ready\nhook ran\n");

    let lines = || sandbox.vmd("logs counter").succeeds().lines().count();
    let before = lines();
    until("more output", || (lines() > before).then_some(()));
    assert_eq!(sandbox.service("counter")["pid"], counter);
    fs::write(sandbox.path("enough"), "").unwrap();
    sandbox.vmd("wait counter").fails_with("exit status is unknown");
    assert_eq!(sandbox.service("counter")["restarts"], 0);
}

#[test]
fn after_a_reboot_what_should_run_runs() {
    let mut sandbox = Sandbox::serving("");
    let cut = sandbox.start("cut", "idle");
    let shut_down = sandbox.start_ready("shut-down", "hook");
    sandbox.start("stopped --restart always", "idle");
    sandbox.vmd("stop stopped").succeeds();
    sandbox.start("finished", "exit 0");
    sandbox.wait("finished");

    sandbox.kill_daemon();
    let keeper = keeper_of(shut_down);
    signal(keeper, Signal::SIGTERM);
    until("an orderly end", || (!is_alive(keeper)).then_some(()));
    sandbox.kill_everything();
    sandbox.serve("");
    sandbox.new_pid("cut", cut);
    sandbox.new_pid("shut-down", shut_down);
    sandbox.output_with("shut-down", "ready\nhook ran\nready\n");
    for (name, state) in [("stopped", "stopped"), ("finished", "exited")] {
        let service = sandbox.service(name);
        assert!(service["state"] == state && service["restarts"] == 0, "{service}");
    }
}

#[test]
fn a_daemon_whose_executable_was_replaced_goes_on() {
    let mut sandbox = Sandbox::new();
    let (built, install) = (sandbox.bin.join("vmd"), sandbox.path("vmd"));
    let upgrade = || std::process::Command::new("cp").arg("--remove-destination").args([&built, &install]).succeeds();
    upgrade();
    sandbox.bin = sandbox.path("");
    sandbox.serve("");
    let old = sandbox.start("old", "idle");
    upgrade();
    let new = sandbox.start("new", "idle");
    sandbox.kill_daemon();
    sandbox.serve("");
    assert_eq!([sandbox.new_pid("old", 0), sandbox.new_pid("new", 0)], [old, new]);
    sandbox.vmd("start builtin -- A").fails_with("vmd-java: No such file or directory");
}

/// `VMD_KILL_ROUNDS=100` makes this the long test.
#[test]
fn kills_at_random_moments_lose_nothing_and_double_nothing() {
    let rounds: u64 = std::env::var("VMD_KILL_ROUNDS").map_or(6, |rounds| rounds.parse().unwrap());
    let mut sandbox = Sandbox::configured("dumps.spool_dirs = ['spool']", "");
    fs::create_dir(sandbox.path("spool")).unwrap();
    let dumped = sandbox.start_ready("dumped", "hold 20");
    let mut random = 0x9e37_79b9_7f4a_7c15_u64;
    let mut previous: Option<String> = None;
    for round in 0..rounds {
        let name = format!("s{round}");
        let mut commands = vec![sandbox.vmd(&sandbox.start_line(&name, &format!("sign-in {name}.pids")))];
        commands.extend(previous.iter().map(|previous| sandbox.vmd(&format!("stop {previous}"))));
        commands.push(sandbox.tool("jmap -dump:file=heap.hprof dumped"));
        let mut running: Vec<_> = commands.iter_mut().map(|command| sandbox.background(command, "ignored")).collect();
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        std::thread::sleep(Duration::from_micros((random >> 33) % (2000 << (round % 8))));
        signal(sandbox.daemon_pid(), Signal::SIGSTOP);
        let succeeded =
            Vec::from_iter(running.iter_mut().map(|run| run.0.try_wait().unwrap().is_some_and(|s| s.success())));
        // Without a daemon, `vmd start` would start one and jmap would work alone, so both go with it.
        drop(running);
        sandbox.kill_daemon();
        sandbox.serve("--config vmd.toml");

        let exists = sandbox.services().iter().any(|service| service["name"] == *name);
        assert!(exists || !succeeded[0], "round {round} lost a service");
        if exists {
            let pid = sandbox.new_pid(&name, 0);
            sandbox.output_with(&name, "ready");
            assert_eq!(sandbox.read(&format!("{name}.pids")), format!("{pid}\n"), "round {round}");
        }
        if let Some(previous) = previous {
            assert!(!succeeded[1] || sandbox.service(&previous)["state"] == "stopped", "round {round} lost a stop");
            sandbox.vmd(&format!("stop {previous}")).succeeds();
            assert_eq!(sandbox.wait(&previous), 143, "round {round}");
            assert_eq!(sandbox.read(&format!("{previous}.pids")).lines().count(), 1, "round {round}");
            sandbox.vmd(&format!("rm {previous}")).succeeds();
        }
        until("an empty spool", || fs::read_dir(sandbox.path("spool")).unwrap().next().is_none().then_some(()));
        fs::remove_file(sandbox.path("heap.hprof")).ok();

        let vms =
            sandbox.processes().into_iter().filter(|(_, line)| line.contains("Subject")).map(|(pid, _)| u64::from(pid));
        let listed = sandbox.services().into_iter().filter_map(|service| service["pid"].as_u64());
        assert_eq!(vms.collect::<HashSet<_>>(), listed.collect(), "round {round}");
        assert_eq!(sandbox.service("dumped")["pid"], dumped);
        previous = exists.then_some(name);
    }
}

mod needs_root {
    use super::*;
    use nix::mount::{MsFlags, mount, umount};
    use nix::sched::{CloneFlags, unshare};

    #[test]
    fn a_full_disk_gives_errors_and_corrupts_nothing() {
        let mut sandbox = Sandbox::new();
        // Only this thread and its children see the mount.
        unshare(CloneFlags::CLONE_NEWNS).unwrap();
        mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>).unwrap();
        fs::create_dir(sandbox.path("state")).unwrap();
        mount(Some("tmpfs"), &sandbox.path("state"), Some("tmpfs"), MsFlags::empty(), Some("size=2m,mode=711"))
            .unwrap();
        sandbox.serve("");
        let steady = sandbox.start("steady", "idle");
        let counter = sandbox.start("counter", "count-until enough");
        let ending = sandbox.start("ending", "count-until end");
        sandbox.output_with("ending", "line 1\n");

        fs::write(sandbox.path("state/filler"), vec![0; 3 << 20]).unwrap_err();
        for line in [&*sandbox.start_line("new", "idle"), "stop steady", "restart steady", "token create"] {
            sandbox.vmd(line).fails_with("No space left on device");
        }
        fs::write(sandbox.path("end"), "").unwrap();
        until("the end", || (!is_alive(ending)).then_some(()));
        let log = sandbox.path("state/services/counter/logs/00000001.log");
        until("a full log", || log.metadata().unwrap().len().is_multiple_of(4096).then_some(()));
        sandbox.kill_daemon();
        sandbox.serve("");
        assert_eq!(sandbox.services().len(), 3);

        fs::remove_file(sandbox.path("state/filler")).unwrap();
        assert_eq!(sandbox.wait("ending"), 7);
        sandbox.output_with("counter", "bytes of output could not be written");
        assert_eq!([sandbox.new_pid("steady", 0), sandbox.new_pid("counter", 0)], [steady, counter]);
        sandbox.start("new", "idle");
        assert_eq!(sandbox.vmd("token list --json").succeeds(), "[]\n");
        sandbox.kill_everything();
        until("the unmount", || umount(&sandbox.path("state")).ok());
    }
}
