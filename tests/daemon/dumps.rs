//! Dumps that are kept with a service, and dumps that cross a network.

use std::fs;

use serde_json::Value;

use crate::sandbox::{Run, Sandbox, until};

fn listed(sandbox: &Sandbox) -> Vec<Value> {
    serde_json::from_str(&sandbox.vmd("dumps ls --json").succeeds()).unwrap()
}

#[test]
fn heap_dumps_and_crash_reports_are_kept_fetched_and_removed() {
    let sandbox = Sandbox::configured("dumps.kept = 1", "--listen 127.0.0.1:0");
    let token = sandbox.token("--role diagnose");
    let _events = sandbox.background(&mut sandbox.vmd("events --since 1h"), "events");
    let crashed = sandbox.start("crash --max-core-size 0", "crash");
    sandbox.start("leak", "leak");
    sandbox.wait("leak");
    let pid = sandbox.vmd("restart leak").succeeds();
    sandbox.wait("leak");
    sandbox.wait("crash");
    let (report, dump) = (format!("hs_err_pid{crashed}.log"), format!("java_pid{}.hprof", pid.trim()));
    assert_eq!(Vec::from_iter(listed(&sandbox).iter().map(|dump| dump["name"].clone())), [&*report, &*dump]);
    for event in [format!("crash-report  pid {crashed}  {report}"), format!("heap-dump  pid {}  {dump}", pid.trim())] {
        until(&event, || sandbox.read("events").contains(&event).then_some(()));
    }

    sandbox.remote(&token, &format!("vmd dumps get leak {dump}")).succeeds();
    let original = fs::read(sandbox.path(&format!("state/services/leak/dumps/{dump}"))).unwrap();
    assert!(original.starts_with(b"JAVA PROFILE") && fs::read(sandbox.path(&dump)).unwrap() == original);
    sandbox.vmd(&format!("dumps get crash {report} -o {dump}")).fails_with("already exists");
    sandbox.vmd("dumps get leak ../service.json -o copy").fails_with("no dump of that name");
    sandbox.remote(&token, &format!("vmd dumps rm leak {dump}")).fails_with("needs the admin role");
    sandbox.vmd(&format!("dumps rm leak {dump}")).succeeds();
    assert_eq!(listed(&sandbox).len(), 1);
}

mod needs_root {
    use std::io::{self, Read};
    use std::net::{Shutdown, TcpListener, TcpStream};
    use std::process::Command;
    use std::sync::mpsc;
    use std::thread;

    use nix::sched::{CloneFlags, unshare};

    use super::*;

    #[test]
    fn no_link_among_a_services_dumps_is_followed() {
        let sandbox = Sandbox::serving("");
        let pid = sandbox.start("leak --user 64103", "leak");
        sandbox.wait("leak");
        let dumps = sandbox.path("state/services/leak/dumps");
        fs::write(sandbox.path("private"), "the daemon's").unwrap();
        std::os::unix::fs::symlink(sandbox.path("private"), dumps.join("symbolic.hprof")).unwrap();
        std::os::unix::fs::lchown(dumps.join("symbolic.hprof"), Some(64_103), None).unwrap();
        fs::hard_link(sandbox.path("private"), dumps.join("hard.hprof")).unwrap();
        nix::unistd::mkfifo(&dumps.join("pipe.hprof"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        assert_eq!(
            Vec::from_iter(listed(&sandbox).iter().map(|dump| dump["name"].clone())),
            [format!("java_pid{pid}.hprof")]
        );
        for name in ["symbolic", "hard", "pipe"] {
            sandbox.vmd(&format!("dumps get leak {name}.hprof")).fails_with("no dump of that name");
        }
        sandbox.vmd("rm leak").succeeds();
        assert_eq!(sandbox.read("private"), "the daemon's");
    }

    fn ip(line: &str) {
        Command::new("ip").args(line.split(' ')).succeeds();
    }

    const CUT_AFTER: u64 = 8 << 20;

    /// Passes connections on to the daemon, cuts each after `CUT_AFTER` bytes, and reports what each carried.
    fn relay(listener: TcpListener, daemon: String) -> mpsc::Receiver<u64> {
        let (report, carried) = mpsc::channel();
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let server = TcpStream::connect(&daemon).unwrap();
                let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
                thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
                let mut limited = (&server).take(CUT_AFTER);
                io::copy(&mut limited, &mut client).ok();
                report.send(CUT_AFTER - limited.limit()).ok();
                client.shutdown(Shutdown::Both).ok();
            }
        });
        carried
    }

    #[test]
    fn dumps_cross_between_network_namespaces_and_resume_when_cut() {
        // This thread and what it starts are the daemon's host; the thread below is the client's.
        unshare(CloneFlags::CLONE_NEWNET).unwrap();
        ip("link set lo up");
        ip("link add host type veth peer name client");
        ip("address add 192.0.2.1/24 dev host");
        ip("link set host up");
        let sandbox = Sandbox::serving("--listen 0.0.0.0:7000");
        let token = sandbox.token("--role diagnose");
        sandbox.start_ready("heavy", "hold 20");
        sandbox.start("leak", "leak");
        sandbox.wait("leak");
        let kept = listed(&sandbox)[0]["name"].as_str().unwrap().to_owned();
        let carried = relay(TcpListener::bind("192.0.2.1:7001").unwrap(), "127.0.0.1:7000".into());

        let (sandbox, token, kept) = (&sandbox, &token, &kept);
        let client = move || {
            let host = format!("/proc/self/task/{}/ns/net", nix::unistd::gettid());
            let host = fs::File::open(host).unwrap();
            unshare(CloneFlags::CLONE_NEWNET).unwrap();
            let own = nix::unistd::gettid();
            thread::spawn(move || {
                nix::sched::setns(host, CloneFlags::CLONE_NEWNET).unwrap();
                ip(&format!("link set client netns {own}"));
            })
            .join()
            .unwrap();
            ip("address add 192.0.2.2/24 dev client");
            ip("link set client up");
            let fetch = |line: &str, file: &str| {
                sandbox.remote(token, line).env("VMD_ADDR", "192.0.2.1:7001").succeeds();
                let (bytes, connections) = (fs::read(sandbox.path(file)).unwrap(), Vec::from_iter(carried.try_iter()));
                assert!(connections.iter().filter(|&&bytes| bytes == CUT_AFTER).count() >= 2, "{connections:?}");
                bytes
            };
            // No connection could carry a whole dump, and jmap keeps a file only if its checksum is right.
            let live = fetch("jmap -dump:file=live.hprof heavy", "live.hprof");
            assert!(live.len() > 20 << 20 && live.ends_with(&[0x2c, 0, 0, 0, 0, 0, 0, 0, 0]));
            let original = fs::read(sandbox.path(&format!("state/services/leak/dumps/{kept}"))).unwrap();
            assert!(fetch(&format!("vmd dumps get leak {kept}"), kept) == original);
        };
        thread::scope(|scope| drop(scope.spawn(client)));
    }
}

#[test]
fn the_daemon_finds_the_leak_of_a_service() {
    let sandbox = Sandbox::serving("");
    sandbox.start_ready("web", "hold 20");
    let report = sandbox.tool("jmap -leaks web").succeeds();
    assert!(report.contains("Suspect 1: static field Subject.kept"), "{report}");
}
