//! The configuration file, and reloading it.

use std::fs;

use nix::sys::signal::Signal;

use crate::sandbox::{Run, Sandbox, is_alive, signal, until};

fn declare(name: &str, argument: &str) -> String {
    format!("[services.{name}]\nengine = 'hotspot'\ndir = '.'\nargs = ['-Xmx32m', 'Subject', 'idle', '{argument}']\n")
}

fn reload(sandbox: &Sandbox, config: &str) {
    fs::write(sandbox.path("vmd.toml"), config).unwrap();
    signal(sandbox.daemon_pid(), Signal::SIGHUP);
}

#[test]
fn a_reload_changes_what_differs_and_a_mistake_changes_nothing() {
    let mut sandbox = Sandbox::configured(&["same", "edited", "dropped"].map(|name| declare(name, "1")).concat(), "");
    let [same, edited, dropped] = ["same", "edited", "dropped"].map(|name| sandbox.new_pid(name, 0));
    let manual = sandbox.start("manual", "idle");
    sandbox.vmd("rm same").fails_with("declared in the configuration file");

    let next = [declare("same", "1"), declare("edited", "2"), declare("added", "1")].concat();
    reload(&sandbox, &format!("{next}restart = 'often'\n"));
    assert!(sandbox.logged("vmd.toml, line 13: ").ends_with("nothing was changed"));
    assert_eq!(sandbox.services().len(), 4);
    assert_eq!([sandbox.new_pid("edited", 0), sandbox.new_pid("dropped", 0)], [edited, dropped]);
    sandbox.vmd("serve --config vmd.toml --state-dir other").fails_with("vmd.toml, line 13: ");
    assert!(!sandbox.path("other").exists());

    reload(&sandbox, &next);
    sandbox.logged("reloaded");
    sandbox.new_pid("added", 0);
    let renewed = sandbox.new_pid("edited", edited);
    assert!(fs::read_to_string(format!("/proc/{renewed}/cmdline")).unwrap().ends_with("idle\u{0}2\0"));
    until("the dropped service to stop", || (!is_alive(dropped)).then_some(()));
    sandbox.vmd("rm -f dropped").succeeds();

    sandbox.vmd("stop added").succeeds();
    sandbox.kill_daemon();
    sandbox.serve("--config vmd.toml");
    assert_eq!(["same", "edited", "manual"].map(|name| sandbox.new_pid(name, 0)), [same, renewed, manual]);
    assert_eq!(sandbox.service("added")["state"], "stopped");
}

#[test]
fn systemd_is_told_when_the_daemon_answers() {
    let mut sandbox = Sandbox::new();
    let systemd = std::os::unix::net::UnixDatagram::bind(sandbox.path("notify")).unwrap();
    systemd.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    let daemon = sandbox.background(sandbox.vmd("serve").env("NOTIFY_SOCKET", sandbox.path("notify")), "daemon.log");
    sandbox.daemon = Some(daemon);
    let mut message = [0; 64];
    let length = systemd.recv(&mut message).unwrap();
    assert_eq!(message[..length].trim_ascii(), b"READY=1");
    sandbox.vmd("ls").succeeds();
}
