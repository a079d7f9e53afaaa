//! Awkward targets: each works or says why not, and none is harmed.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Command, Stdio};

use crate::support::*;

fn attaches(jvm: &Jvm) {
    assert!(ours(&format!("jstack {}", jvm.pid)).contains("Full thread dump"));
}

#[test]
fn a_process_that_is_not_java_gets_no_signal_even_with_a_stale_counter_file() {
    let script = "trap 'echo signalled' QUIT; echo ready; read line; echo $line";
    let mut shell =
        Running::start(Command::new("sh").args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped()));
    let mut lines = BufReader::new(shell.0.stdout.take().unwrap()).lines();
    lines.next();
    let pid = shell.pid();
    // As if an earlier JVM with this pid had been killed.
    let jvm = Jvm::start(HOTSPOT, &[]);
    let stale = jvm.counter_file().with_file_name(&pid);
    fs::copy(jvm.counter_file(), &stale).unwrap();
    assert_eq!(line_of(&ours("jps --all"), &pid), None);
    for tool in ["jstack", "jstack -F", "jstat -gc", "jinfo", "jmap -histo", "jcmd"] {
        ours_fails(&format!("{tool} {pid}"), "is not a Java virtual machine");
    }
    fs::remove_file(stale).unwrap();
    writeln!(shell.0.stdin.as_ref().unwrap(), "unharmed").unwrap();
    assert_eq!(lines.next().unwrap().unwrap(), "unharmed");
}

#[test]
fn a_killed_jvm_is_gone_though_its_files_stay() {
    let mut jvm = Jvm::start(HOTSPOT, &[]);
    attaches(&jvm);
    let counters = jvm.counter_file();
    jvm.process.0.kill().unwrap();
    // Not waited for, so a zombie.
    wait_until("the threads are gone", || fs::read_dir(format!("/proc/{}/task", jvm.pid)).unwrap().count() == 1);
    assert_eq!(line_of(&ours("jps"), &jvm.pid), None);
    ours_fails(&format!("jstack {}", jvm.pid), "No such process");
    fs::remove_file(jvm.socket()).unwrap();
    // Any JVM that has started since has removed it.
    let _ = fs::remove_file(counters);
}

#[test]
fn a_stale_socket_is_replaced_and_a_strangers_is_refused() {
    let mut jvm = Jvm::start(HOTSPOT, &[]);
    let stranger = UnixListener::bind(jvm.socket()).unwrap();
    ours_fails(&format!("jstack {}", jvm.pid), "another process listens on it");
    drop(stranger);
    // A child that another test is just starting holds the socket until it runs its program.
    wait_until("nothing listens", || UnixStream::connect(jvm.socket()).is_err());
    attaches(&jvm);
    jvm.assert_undisturbed();
}

fn survives_a_cleaner(engine: Engine) {
    let mut jvm = Jvm::start(engine, &[]);
    attaches(&jvm);
    fs::remove_file(jvm.socket()).unwrap();
    fs::remove_file(jvm.counter_file()).unwrap();
    attaches(&jvm);
    assert!(line_of(&ours("jps"), &jvm.pid).unwrap().ends_with(" target.jar"));
    jvm.assert_undisturbed();
}

fn is_reached_while_starting(engine: Engine) {
    for tool in ["jstack", "jstat -gc"] {
        let jvm = Jvm::start_with(Command::new(engine.java()), engine, &[]);
        assert_ne!(ours(&format!("{tool} {}", jvm.pid)), "");
        jvm.ready().assert_undisturbed();
    }
}

fn takes_many_first_attaches_at_once(engine: Engine) {
    let mut jvm = Jvm::start(engine, &[]);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| attaches(&jvm));
        }
    });
    assert!(!fs::exists(format!("/tmp/.attach_pid{}", jvm.pid)).unwrap());
    jvm.assert_undisturbed();
}

fn says_that_it_is_stopped(engine: Engine) {
    let mut jvm = Jvm::start(engine, &[]);
    for _before_and_after_the_first_attach in 0..2 {
        jvm.stop();
        ours_fails(&format!("jstack {}", jvm.pid), "is stopped");
        jvm.resume();
        jvm.assert_undisturbed();
        attaches(&jvm);
    }
}

fn says_that_attaching_is_disabled(engine: Engine) {
    for counters in ["-XX:+UsePerfData", "-XX:-UsePerfData"] {
        let mut jvm = Jvm::start(engine, &["-XX:+DisableAttachMechanism", counters]);
        ours_fails(&format!("jstack {}", jvm.pid), "has attaching disabled");
        assert_eq!(line_of(&ours("jcmd -l"), &jvm.pid), None);
        jvm.assert_undisturbed();
    }
}

fn is_reached_without_counters(engine: Engine) {
    let mut jvm = Jvm::start(engine, &["-XX:-UsePerfData"]);
    assert_eq!(line_of(&ours("jps"), &jvm.pid), None);
    assert_eq!(line_of(&ours("jps --all -m"), &jvm.pid), Some(format!("{} target.jar one two", jvm.pid)));
    attaches(&jvm);
    ours_fails(&format!("jstat -gc {}", jvm.pid), "publishes no counters");
    jvm.assert_undisturbed();
}

macro_rules! on_engines {
    ($($check:ident),*) => {$(
        mod $check {
            use super::*;

            #[test]
            fn hotspot() {
                $check(HOTSPOT);
            }

            #[test]
            #[cfg_attr(not(feature = "engine"), ignore = "needs the engine")]
            fn builtin() {
                $check(Engine::Builtin);
            }
        }
    )*};
}

on_engines!(
    survives_a_cleaner,
    is_reached_while_starting,
    takes_many_first_attaches_at_once,
    says_that_it_is_stopped,
    says_that_attaching_is_disabled,
    is_reached_without_counters
);

/// SIGQUIT kills JDK 8 for most of its start-up.
#[test]
fn jdk_8_is_reached_while_starting() {
    is_reached_while_starting(Engine::Jdk(8));
}

#[test]
fn a_jvm_that_does_not_catch_signals_gets_none() {
    let mut jvm = Jvm::start(HOTSPOT, &["-Xrs"]);
    attaches(&jvm);
    fs::remove_file(jvm.socket()).unwrap();
    ours_fails(&format!("jstack {}", jvm.pid), "does not catch SIGQUIT");
    jvm.assert_undisturbed();
}

#[test]
fn a_listener_that_another_client_blocks_is_given_up_on() {
    let mut jvm = Jvm::start(HOTSPOT, &[]);
    attaches(&jvm);
    let silent = UnixStream::connect(jvm.socket()).unwrap();
    ours_fails(&format!("jstack {}", jvm.pid), "did not take the command within 5 s");
    drop(silent);
    attaches(&jvm);
    jvm.assert_undisturbed();
}
