//! Starts JVMs and runs tools.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::Value;
use tempfile::TempDir;

/// JDK 17: `JAVA_HOME` or the JDK on `PATH` if that is 17, else Debian's.
pub static JDK_17: LazyLock<PathBuf> = LazyLock::new(|| {
    let on_path = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .filter_map(|directory| Some(directory.join("javac").canonicalize().ok()?.parent()?.parent()?.to_owned()))
        .collect::<Vec<_>>();
    let installed = fs::read_dir("/usr/lib/jvm").into_iter().flatten().flatten().map(|entry| entry.path());
    let is_17 = |home: &PathBuf| {
        fs::read_to_string(home.join("release")).is_ok_and(|release| release.contains("JAVA_VERSION=\"17"))
            && home.join("bin/javac").exists()
    };
    env::var_os("JAVA_HOME")
        .map(PathBuf::from)
        .into_iter()
        .chain(on_path)
        .chain(installed)
        .find(is_17)
        .expect("install JDK 17")
});

static JAR: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("tools");
    let (classes, jar) = (directory.join("classes"), directory.join("target.jar"));
    fs::create_dir_all(&classes).unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/Target.java");
    succeed(jdk_tool("javac").args(["--release", "8", source, "-d"]).arg(&classes));
    succeed(jdk_tool("jar").arg("cfe").arg(&jar).args(["Target", "-C"]).arg(&classes).arg("."));
    jar
});

/// A kind of JVM.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    /// HotSpot 17 with the flag that chooses a collector.
    HotSpot(&'static str),
    /// Another release of HotSpot.
    Jdk(u32),
    Builtin,
}

pub const HOTSPOT: Engine = Engine::HotSpot("-XX:+UseSerialGC");

impl Engine {
    pub fn java(self) -> PathBuf {
        match self {
            Self::HotSpot(_) => JDK_17.join("bin/java"),
            Self::Jdk(version) => {
                let cache = env::var_os("XDG_CACHE_HOME")
                    .map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
                cache.join(format!("vmd/jdk{version}/bin/java")).canonicalize().expect("run tests/fetch-jdks")
            }
            // The variable lets a build without the engine test one from elsewhere.
            Self::Builtin => env::var_os("VMD_JAVA")
                .or(option_env!("CARGO_BIN_EXE_vmd-java").map(Into::into))
                .expect("build the engine, or set VMD_JAVA")
                .into(),
        }
    }
}

/// A directory that every user may write to.
pub fn scratch() -> TempDir {
    // Not /tmp, which some tests hide from their JVM.
    let directory = tempfile::Builder::new().prefix("vmd-test-").tempdir_in("/var/tmp").unwrap();
    fs::set_permissions(&directory, Permissions::from_mode(0o777)).unwrap();
    directory
}

/// A child that does not outlive its test.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")))
    }

    pub fn pid(&self) -> String {
        self.0.id().to_string()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A running `Target`, from a jar whose path no other JVM has.
pub struct Jvm {
    pub pid: String,
    pub process: Running,
    output: BufReader<ChildStdout>,
    pub directory: TempDir,
}

impl Jvm {
    pub fn start(engine: Engine, options: &[&str]) -> Self {
        Self::start_with(Command::new(engine.java()), engine, options).ready()
    }

    /// `command` is `java`, or ends by running it. The JVM is not ready yet.
    pub fn start_with(mut command: Command, engine: Engine, options: &[&str]) -> Self {
        let directory = scratch();
        let jar = directory.path().join("target.jar");
        fs::copy(&*JAR, &jar).unwrap();
        fs::set_permissions(&jar, Permissions::from_mode(0o644)).unwrap();
        if let Engine::HotSpot(collector) = engine {
            command.arg(collector);
        }
        command.args(["-Xmx64m", "-Dsecret=é x"]).args(options).arg("-jar").arg(jar).args(["one", "two"]);
        command.env("JAVA_HOME", &*JDK_17).env("LC_ALL", "C.UTF-8").current_dir(&directory);
        let mut process = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let output = BufReader::new(process.0.stdout.take().unwrap());
        Self { pid: process.pid(), process, output, directory }
    }

    pub fn ready(mut self) -> Self {
        self.expect_line("ready");
        self
    }

    fn expect_line(&mut self, expected: &str) {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        assert_eq!(line.trim_end(), expected, "the JVM died or printed something");
    }

    pub fn tell(&mut self, command: &str) {
        writeln!(self.process.0.stdin.as_ref().unwrap(), "{command}").unwrap();
        self.expect_line(command);
    }

    /// Checks that the JVM runs, and that nothing made it print a thread dump.
    pub fn assert_undisturbed(&mut self) {
        self.tell("ping");
    }

    pub fn stop(&self) {
        signal("STOP", &self.pid);
        let stopped =
            |task: fs::DirEntry| fs::read_to_string(task.path().join("stat")).is_ok_and(|stat| stat.contains(") T "));
        wait_until("the JVM stops", || {
            fs::read_dir(format!("/proc/{}/task", self.pid)).unwrap().flatten().all(stopped)
        });
    }

    pub fn resume(&self) {
        signal("CONT", &self.pid);
    }

    pub fn path(&self, name: &str) -> String {
        self.directory.path().join(name).to_str().unwrap().to_owned()
    }

    /// The file that the JVM maps as its counters.
    pub fn counter_file(&self) -> PathBuf {
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.pid)).unwrap();
        maps.split_whitespace().find(|word| word.contains("/hsperfdata_")).unwrap().into()
    }

    pub fn socket(&self) -> PathBuf {
        format!("/tmp/.java_pid{}", self.pid).into()
    }
}

impl Drop for Jvm {
    /// A clean exit takes the JVM's files in /tmp with it.
    fn drop(&mut self) {
        if matches!(self.process.0.try_wait(), Ok(None)) {
            let _ = Command::new("sh").args(["-c", "kill -CONT $0", &self.pid]).status();
            self.process.0.stdin.take();
            let deadline = Instant::now() + Duration::from_secs(5);
            while matches!(self.process.0.try_wait(), Ok(None)) && Instant::now() < deadline {
                thread::sleep(Duration::from_millis(5));
            }
        }
    }
}

pub fn signal(name: &str, pid: &str) {
    succeed(Command::new("sh").args(["-c", "kill -$0 $1", name, pid]));
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub fn tool_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_BIN_EXE_jps")).with_file_name(name)
}

/// Keeps a tool away from any daemon of the user who runs the tests.
pub fn without_daemon(mut command: Command) -> Command {
    command.env_remove("VMD_ADDR").env("VMD_STATE_DIR", "/nonexistent");
    command
}

/// One of our tools, from a command line whose words hold no spaces.
pub fn tool(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = without_daemon(Command::new(tool_path(words.next().unwrap())));
    command.args(words);
    command
}

/// The same for JDK 17's tools, with options that make them start sooner.
pub fn jdk_tool(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(JDK_17.join("bin").join(words.next().unwrap()));
    command.args(["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-J-XX:-UsePerfData"]).args(words);
    command.env("LC_ALL", "C.UTF-8");
    command
}

fn output(command: &mut Command) -> (Output, String) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    (output, errors)
}

/// Standard output.
pub fn succeed(command: &mut Command) -> String {
    let (output, errors) = output(command);
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{command:?}: {}\n{text}{errors}", output.status);
    text
}

/// Checks for exit code 1 and one line that holds `cause`.
pub fn fail(command: &mut Command, cause: &str) {
    let (output, errors) = output(command);
    assert_eq!(output.status.code(), Some(1), "{command:?}: {errors}");
    assert!(errors.contains(cause) && errors.lines().count() == 1, "{command:?}: expected '{cause}' in: {errors}");
}

pub fn ours(line: &str) -> String {
    succeed(&mut tool(line))
}

pub fn ours_fails(line: &str, cause: &str) {
    fail(&mut tool(line), cause);
}

/// Each line that the tool prints with `--json`.
pub fn ours_json(line: &str) -> Vec<Value> {
    succeed(tool(line).arg("--json")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The element of a JSON array whose `key` is `value`.
pub fn find<'a>(array: &'a Value, key: &str, value: &str) -> &'a Value {
    array.as_array().unwrap().iter().find(|item| item[key] == value).unwrap_or_else(|| panic!("no {value} in {array}"))
}

/// The line of a jps listing that is about this pid.
pub fn line_of(listing: &str, pid: &str) -> Option<String> {
    listing.lines().find(|line| line.split(' ').next() == Some(pid)).map(str::to_owned)
}

/// How many `Target$Node`s a whole dump holds.
pub fn nodes_in_dump(path: &str) -> usize {
    use vmd_hprof::Record;
    let mut reader = vmd_hprof::Reader::new(BufReader::new(fs::File::open(path).unwrap())).unwrap();
    let (mut node_name, mut node_class, mut nodes) = (None, None, 0);
    while let Some(record) = reader.next_record().unwrap() {
        match record {
            Record::String { id, modified_utf8: b"Target$Node" } => node_name = Some(id),
            Record::LoadClass { id, name, .. } if Some(name) == node_name => node_class = Some(id),
            Record::Instance { class, .. } if Some(class) == node_class => nodes += 1,
            _ => {}
        }
    }
    nodes
}

pub const NODES: usize = 12_000;
