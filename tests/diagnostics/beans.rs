use crate::support::*;

const SEEN_THROUGH_JMX: &str = "vmd 64-Bit Server VM\nmain runs Target.main\nnotified of System.gc()\n";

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
        assert_eq!(printed, format!("{running}\n{SEEN_THROUGH_JMX}"));
    }
}

#[test]
fn the_jmx_agent_serves_a_port() {
    let options = ["port=0", "host=127.0.0.1", "authenticate=false", "ssl=false"]
        .map(|option| format!("-Dcom.sun.management.jmxremote.{option}"));
    let target = Target::start(engine(&format!("-Djava.rmi.server.hostname=127.0.0.1 {} Target", options.join(" "))));
    let counters = target.tool("jcmd PID PerfCounter.print");
    let url = counters.split('"').find(|text| text.starts_with("service:jmx:rmi:///jndi/")).expect(&counters);
    assert_eq!(run(&mut hotspot(&format!("JmxClient {url}"))).success(), SEEN_THROUGH_JMX);
}
