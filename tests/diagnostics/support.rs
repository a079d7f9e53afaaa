//! Runs the Java programs of `java/` on either VM, and the JDK's tools on them.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub const ENGINE: &str = env!("CARGO_BIN_EXE_vmd-java");
pub const VISUALVM: &str = "/usr/share/visualvm/visualvm/modules/org-graalvm-visualvm-lib-jfluid-heap.jar";

/// The JDK that the engine runs on.
pub static JDK: LazyLock<PathBuf> = LazyLock::new(|| {
    let settings = run(Command::new(ENGINE).args(["-XshowSettings:properties", "-version"]));
    let home = settings.stderr.lines().find_map(|line| line.trim().strip_prefix("java.home = "));
    home.unwrap_or_else(|| panic!("the engine does not start: {}", settings.stderr)).into()
});

pub static CLASSES: LazyLock<PathBuf> = LazyLock::new(|| {
    let classes = Path::new(env!("CARGO_TARGET_TMPDIR")).join("diagnostics-classes");
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/diagnostics/java");
    let files = sources.read_dir().unwrap().map(|file| file.unwrap().path());
    run(jdk_tool("javac").args(["-cp", VISUALVM, "-d"]).arg(&classes).args(files)).success();
    classes
});

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.status, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }
}

pub fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Outcome { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

fn without_ambient_options(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    for variable in ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "CLASSPATH"] {
        command.env_remove(variable);
    }
    command.env("LC_ALL", "C.UTF-8");
    command
}

pub fn jdk_tool(name: &str) -> Command {
    without_ambient_options(JDK.join("bin").join(name))
}

/// The engine, with the test programs on its class path. `arguments` are split at spaces.
pub fn engine(arguments: &str) -> Command {
    let mut command = without_ambient_options(ENGINE);
    command.env("CLASSPATH", &*CLASSES).args(arguments.split_whitespace());
    command
}

pub fn hotspot(arguments: &str) -> Command {
    let mut command = jdk_tool("java");
    command.env("CLASSPATH", &*CLASSES).arg("-XX:+UseSerialGC").args(arguments.split_whitespace());
    command
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

/// Replaces each number, decimal or `0x` hex, with `N`.
pub fn without_numbers(text: &str) -> String {
    let mut shape = String::new();
    let mut rest = text;
    while let Some(start) = rest.find(|character: char| character.is_ascii_digit()) {
        shape.extend([&rest[..start], "N"]);
        rest = match rest[start..].strip_prefix("0x") {
            Some(hex) => hex.trim_start_matches(|character: char| character.is_ascii_hexdigit()),
            None => rest[start..].trim_start_matches(|character: char| character.is_ascii_digit()),
        };
    }
    shape + rest
}

#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A running `Target.java`, which obeys commands on its standard input.
pub struct Target {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Target {
    pub fn start(mut command: Command) -> Target {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut target = Target { output: BufReader::new(child.stdout.take().unwrap()), child };
        target.read_until("ready");
        target
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Returns what the process printed up to the end of the command.
    pub fn order(&mut self, command: &str) -> String {
        writeln!(self.child.stdin.as_ref().unwrap(), "{command}").unwrap();
        self.read_until("done")
    }

    pub fn read_until(&mut self, prefix: &str) -> String {
        let mut text = String::new();
        loop {
            let start = text.len();
            assert_ne!(self.output.read_line(&mut text).unwrap(), 0, "the target ended after printing:\n{text}");
            if text[start..].starts_with(prefix) {
                return text;
            }
        }
    }

    pub fn read_to_end(&mut self) {
        std::io::copy(&mut self.output, &mut std::io::sink()).unwrap();
    }

    /// Runs one of the JDK's tools, with this process's pid for `PID`.
    pub fn try_tool(&self, command_line: &str) -> Outcome {
        let command_line = command_line.replace("PID", &self.pid().to_string());
        let (name, arguments) = command_line.split_once(' ').unwrap();
        run(jdk_tool(name).args(["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC"]).args(arguments.split(' ')))
    }

    #[track_caller]
    pub fn tool(&self, command_line: &str) -> String {
        self.try_tool(command_line).success()
    }

    pub fn signal(&self, name: &str) {
        run(Command::new("sh").arg("-c").arg(format!("kill -{name} {}", self.pid()))).success();
    }

    pub fn wait(&mut self) -> std::process::ExitStatus {
        self.child.wait().unwrap()
    }
}

impl Drop for Target {
    /// The end of its input makes the program exit, and so remove its counter file and socket.
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = self.child.kill();
        }
        let _ = self.child.wait();
    }
}
