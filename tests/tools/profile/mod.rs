//! `vmd profile`, on programs whose true profile is known.

mod perf_map;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::support::*;

static CLASSES: LazyLock<PathBuf> = LazyLock::new(|| {
    let classes = Path::new(env!("CARGO_TARGET_TMPDIR")).join("profile");
    fs::create_dir_all(&classes).unwrap();
    let sources = ["tests/workloads/profile/Split.java", "tests/tools/profile/Turmoil.java"];
    succeed(jdk_tool("javac --release 8 -d").arg(&classes).args(sources).current_dir(env!("CARGO_MANIFEST_DIR")));
    classes
});

struct Subject {
    process: Running,
    directory: TempDir,
}

impl Subject {
    fn start(engine: Engine, arguments: &str) -> Self {
        Self::start_with(Command::new(engine.java()), arguments)
    }

    fn start_with(mut java: Command, arguments: &str) -> Self {
        java.args(["-Xmx64m", "-cp"]).arg(&*CLASSES).args(arguments.split(' ')).env("JAVA_HOME", &*JDK_17);
        let process = Running::start(java.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let mut subject = Self { process, directory: scratch() };
        subject.rounds();
        subject
    }

    fn rounds(&mut self) -> u64 {
        let (child, mut line) = (&mut self.process.0, String::new());
        writeln!(child.stdin.as_ref().unwrap()).unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        line.trim().parse().unwrap_or_else(|_| panic!("the JVM died or printed {line:?}"))
    }

    fn command(&self, options: &str) -> Command {
        let mut command = tool(&format!("vmd profile {} {options}", self.process.pid()));
        command.current_dir(&self.directory);
        command
    }

    fn record(&self, options: &str, file: &str) -> String {
        succeed(self.command(options).args(["-o", file]));
        fs::read_to_string(self.directory.path().join(file)).unwrap()
    }

    /// Records until the stacks that hold `frame` weigh this much, however busy the machine is.
    fn record_until(&self, options: &str, frame: &str, least: u64) -> String {
        let mut stacks = String::new();
        wait_until(&format!("{frame} is sampled"), || {
            stacks += &self.record(options, "stacks.txt");
            weight(&stacks, frame) >= least
        });
        stacks
    }

    fn timers(&self) -> usize {
        fs::read_to_string(format!("/proc/{}/timers", self.process.pid())).unwrap().matches("ID:").count()
    }
}

impl Drop for Subject {
    /// A clean exit takes the JVM's files in /tmp with it.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert!(self.process.0.wait().unwrap().success());
        }
    }
}

/// Of the collapsed stacks that hold this text.
fn weight(stacks: &str, text: &str) -> u64 {
    let lines = stacks.lines().filter(|line| line.contains(text));
    lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

/// Chance alone puts a short profile off now and then, so one that is off is made longer. Bias stays.
fn assert_seventy_thirty(subject: &Subject, options: &str, least: u64) -> String {
    let (mut stacks, mut shares) = (String::new(), [0.0; 2]);
    for _ in 0..6 {
        stacks += &subject.record_until(options, "Split.descend", least);
        let share = |method| 100.0 * weight(&stacks, method) as f64 / weight(&stacks, "Split.descend") as f64;
        shares = ["Split.seventy", "Split.thirty"].map(share);
        // The loop that calls them has a share of its own, which shows in the interpreter.
        let both = shares[0] + shares[1];
        if both > 85.0 && (100.0 * shares[0] / both - 70.0).abs() < 5.0 {
            return stacks;
        }
    }
    panic!("the shares are {shares:?}:\n{stacks}");
}

fn assert_whole(stacks: &str, leaf: &str) {
    let below = ";Split.lambda$main$0".to_owned() + &";Split.descend".repeat(50);
    let whole = weight(stacks, &format!("java.lang.Thread.run{below};{leaf}"));
    assert!(whole * 100 >= weight(stacks, leaf) * 98 && whole > 0, "{stacks}");
}

#[test]
fn time_is_split_rightly_between_inlined_methods_without_a_safepoint() {
    let subject = Subject::start(Engine::Builtin, "Split cpu");
    wait_until("both methods run inlined", || {
        let picture = subject.record("-d 300ms", "flame.svg");
        let is_inlined = |line: &str, method| line.contains(method) && line.contains(", inlined</title>");
        ["<title>Split.seventy: ", "<title>Split.thirty: "]
            .iter()
            .all(|it| picture.lines().any(|line| is_inlined(line, it)))
    });
    assert_whole(&assert_seventy_thirty(&subject, "-d 1s", 300), "Split.compute");
}

#[test]
fn time_is_split_rightly_in_the_interpreter() {
    let subject = Subject::start(Engine::Builtin, "-Xint Split cpu");
    assert_whole(&assert_seventy_thirty(&subject, "-d 1s --frequency 250", 400), "Split.compute");
}

#[test]
fn allocation_is_split_rightly_and_adds_up() {
    for collector in ["Serial", "G1", "Z"] {
        let mut subject = Subject::start(Engine::Builtin, &format!("-XX:+Use{collector}GC Split alloc"));
        let before = subject.rounds();
        let stacks = assert_seventy_thirty(&subject, "--event alloc -d 1s", 100 << 20);
        let allocated = (subject.rounds() - before) * 400_000;
        // The program also allocates between the recordings.
        assert!((allocated / 4..allocated * 5 / 4).contains(&weight(&stacks, "Split.")), "{allocated}: {stacks}");
        assert_eq!(weight(&stacks, "Split.seventy;byte[] "), weight(&stacks, "Split.seventy"));
        assert_eq!(weight(&stacks, "Split.thirty;long[] "), weight(&stacks, "Split.thirty"));
        assert_whole(&stacks, "Split.allocate");
    }
}

#[test]
fn sampling_survives_unloading_overflows_collections_and_brief_threads() {
    for options in ["-XX:+UseG1GC", "-XX:+UseZGC", "-XX:+UseParallelGC -XX:+DeoptimizeALot"] {
        let mut subject = Subject::start(Engine::Builtin, &format!("{options} -Xss256k Turmoil"));
        let mut allocation = Running::start(subject.command("-e alloc -d 1s -o alloc.txt").stdout(Stdio::null()));
        let (mut stacks, before) = (String::new(), subject.rounds());
        wait_until("every kind of stack is seen", || {
            stacks += &subject.record("-d 1s --frequency 1000", "stacks.txt");
            let collection = if options.contains("ZGC") { "[ZDriver]" } else { "java.lang.Runtime.gc;[" };
            let wanted = ["Turmoil.unload;Turmoil$Brief.getAsInt", "[truncated];Turmoil.overflow", collection];
            wanted.iter().all(|frames| stacks.contains(frames)) && subject.rounds() > before + 2
        });
        assert!(allocation.0.wait().unwrap().success());
        // Return addresses of earlier calls lie about on the stack, and must not be taken for frames.
        let callees =
            weight(&stacks, "Turmoil$Brief.getAsInt;java.") - weight(&stacks, "getAsInt;java.lang.Object.hashCode");
        let callees = callees - weight(&stacks, "getAsInt;java.lang.ClassLoader.loadClass");
        assert!(callees * 100 <= weight(&stacks, "Turmoil$Brief.getAsInt"), "{stacks}");
        let rooted = weight(&stacks, "java.lang.Thread.run;Turmoil.round") + weight(&stacks, "[truncated];");
        let all = weight(&stacks, "Turmoil.round") + weight(&stacks, "[truncated];");
        assert!(rooted * 100 >= all * 98 && weight(&stacks, "[unknown]") * 50 <= all, "{stacks}");
    }
}

#[test]
fn a_client_that_leaves_ends_the_sampling_and_a_vm_that_ends_says_so() {
    let mut subject = Subject::start(Engine::Builtin, "Split cpu");
    let start = || Running::start(subject.command("-d 10m -o never.svg").stderr(Stdio::piped()));
    let client = start();
    wait_until("the sampling begins", || subject.timers() > 1);
    fail(&mut subject.command("-o second.svg"), "another profile of this event is being recorded");
    drop(client);
    wait_until("the sampling ends", || subject.timers() == 0);
    wait_until("the next may begin", || subject.command("-d 1ms -o next.txt").output().unwrap().status.success());

    let mut client = start();
    wait_until("the sampling begins", || subject.timers() > 1);
    subject.process.0.stdin.take();
    let errors = std::io::read_to_string(client.0.stderr.take().unwrap()).unwrap();
    assert!(
        !client.0.wait().unwrap().success() && errors.contains("ended before its profile was complete"),
        "{errors}"
    );
    assert_eq!(fs::read_dir(&subject.directory).unwrap().count(), 1, "only next.txt was written");
}

#[test]
fn hotspot_is_sampled_by_thread_dumps_and_says_so() {
    for engine in [HOTSPOT, Engine::Jdk(8), Engine::Jdk(25)] {
        let subject = Subject::start(engine, "Split cpu");
        let stacks = subject.record_until("-d 500ms", "Split.lambda$main$0;Split.descend", 20);
        // A dump calls the main thread RUNNABLE while it waits for input.
        assert!(weight(&stacks, "Split.main") <= 2, "{stacks}");
        let output = subject.command("-d 200ms -o flame.svg").output().unwrap();
        let picture = fs::read_to_string(subject.directory.path().join("flame.svg")).unwrap();
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("coarser") && picture.contains("coarser"),
            "{output:?}"
        );
        fail(&mut subject.command("--event alloc -o flame.svg"), "only vmd-java can sample allocation");
        assert_eq!(fs::read_to_string(subject.directory.path().join("flame.svg")).unwrap(), picture);
    }
}

#[test]
fn a_flame_graph_is_xml_whose_boxes_stand_on_their_callers() {
    const CHECK: &str = "import sys, xml.etree.ElementTree as tree
boxes = [box.attrib for box in tree.parse(sys.argv[1]).getroot() if box.get('class') == 'box']
spans = [(int(box['y']), x := float(box['x'][:-1]), x + float(box['width'][:-1])) for box in boxes]
row = int(boxes[0]['height'])
assert spans[0][1:] == (0, 100) and len(spans) > 50, spans
for y, left, right in spans[1:]:
    assert any(below == y + row and a - .001 <= left and right <= b + .001 for below, a, b in spans), (y, left)";
    let subject = Subject::start(Engine::Builtin, "Split alloc");
    wait_until("a sample is drawn", || subject.record("-e alloc -d 200ms", "my flamé.SVG").contains("Split.thirty"));
    succeed(Command::new("python3").args(["-c", CHECK, "my flamé.SVG"]).current_dir(&subject.directory));
}

#[test]
fn wrong_requests_are_refused_before_any_sampling() {
    let subject = Subject::start(Engine::Builtin, "Split cpu");
    for (options, cause) in [
        ("-d 20m -o flame.png", "must end in .svg"),
        ("-d 20m -o missing/flame.svg", "cannot write missing/flame.svg"),
        ("-d 31m -o flame.svg", "at most half an hour"),
        ("-d 0 -o flame.svg", "at least 1ms"),
        ("--frequency 1001 -o flame.svg", "at most 1000 Hz"),
        ("--frequency 10 --event alloc -o flame.svg", "takes no frequency"),
    ] {
        fail(&mut subject.command(options), cause);
    }
    let shell = Running::start(Command::new("cat").stdin(Stdio::piped()));
    for event in ["cpu", "alloc"] {
        let mut command = tool(&format!("vmd profile {} -e {event} -o flame.svg", shell.pid()));
        fail(command.current_dir(&subject.directory), "is not a Java virtual machine");
    }
}
