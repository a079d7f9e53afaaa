//! What earlier releases stored still opens. Each folder in `stored/` was written by that release and never changes.

use std::fs;

use crate::sandbox::{PROJECT, Run, Sandbox};

fn restore(release: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let saved = format!("{PROJECT}/tests/daemon/stored/{release}/.");
    sandbox.command("cp").args(["-r", "--no-preserve=mode", &saved, "."]).succeeds();
    // The files name the user and directory of the host that wrote them.
    let (uid, gid) = (nix::unistd::geteuid(), nix::unistd::getegid());
    let record = sandbox.read("state/services/web/service.json");
    let record = record.replace(r#""uid":0,"gid":0"#, &format!(r#""uid":{uid},"gid":{gid}"#));
    fs::write(
        sandbox.path("state/services/web/service.json"),
        record.replace("/srv/app", sandbox.path("").to_str().unwrap()),
    )
    .unwrap();
    sandbox
}

#[test]
fn the_state_and_configuration_of_0_1_0_open_whole() {
    let mut sandbox = restore("0.1.0");
    let authority = sandbox.read("state/ca.pem");
    sandbox.serve("--config vmd.toml");
    assert_eq!(sandbox.read("state/ca.pem"), authority);
    let remote = |line| sandbox.remote(sandbox.read("secret").trim(), line).succeeds();
    assert_eq!(remote("vmd logs job"), "out\nerr\n");
    assert_eq!(sandbox.wait("job"), 3);
    sandbox.output_with("web", "ready\nready\n");
    sandbox.output_with("declared", "ready\n");
    assert!(remote("vmd token list").contains("kept"));

    let first: serde_json::Value =
        serde_json::from_str(sandbox.read("state/events/00000001.log").lines().next().unwrap()).unwrap();
    let _events = sandbox.background(&mut sandbox.vmd("events --since 90years"), "events");
    let started = format!("web  started  pid {}", first["pid"]);
    crate::sandbox::until(&started, || sandbox.read("events").contains(&started).then_some(()));
    sandbox.vmd("stop web").succeeds();
    let history = sandbox.tool("jstat -gcutil --since 500000h web").succeeds();
    assert!(history.lines().count() >= 4, "{history}");
}

#[test]
fn what_a_newer_release_or_a_fault_wrote_is_named_and_left_alone() {
    let mut sandbox = restore("0.1.0");
    let (record, layout) = ("state/services/web/service.json", "state/layout.json");
    let newer = sandbox.read(record).replace(r#""version":1"#, r#""version":99"#);
    fs::write(sandbox.path(record), &newer).unwrap();
    sandbox.serve("");
    sandbox.vmd("restart web").fails_with("service.json: a newer vmd wrote it");
    assert!(sandbox.logged("cannot read ").contains("service.json"));
    assert_eq!(sandbox.read(record), newer);
    fs::write(sandbox.path(record), &newer[..30]).unwrap();
    sandbox.vmd("stop web").fails_with("service.json: EOF");
    assert_eq!(sandbox.service("job")["state"], "failed");

    sandbox.kill_daemon();
    fs::write(sandbox.path(layout), r#"{"version":99}"#).unwrap();
    sandbox.vmd("serve").fails_with("layout.json: a newer vmd wrote it");
}
