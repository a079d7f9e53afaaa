use crate::support::*;

#[test]
fn the_beans_say_what_hotspots_say() {
    let scratch = tempfile::tempdir().unwrap();
    let [ours, theirs] = [engine("-XX:+UseSerialGC -Xms48m -Xmx48m Beans"), hotspot("-Xms48m -Xmx48m Beans")]
        .map(|mut command| run(command.env("SCRATCH", scratch.path())).success());
    for (ours, theirs) in ours.lines().zip(theirs.lines()) {
        assert_eq!(ours, theirs);
    }
    assert_eq!(ours, theirs);
}

#[test]
fn the_jmx_agent_starts_with_the_vm_or_on_request() {
    for (option, running) in [("-Dcom.sun.management.jmxremote", true), ("", false)] {
        let target = Target::start(engine(&format!("-Djava.rmi.server.hostname=127.0.0.1 {option} Target")));
        let printed = run(&mut hotspot(&format!("JmxClient {}", target.pid()))).success();
        assert_eq!(printed, format!("{running}\nvmd 64-Bit Server VM\n"));
    }
}
