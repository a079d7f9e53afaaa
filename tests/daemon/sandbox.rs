//! A directory with a daemon in it, and ways to run commands against that daemon.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

pub const VMD: &str = env!("CARGO_BIN_EXE_vmd");
pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
const PATIENCE: Duration = Duration::from_secs(90);

static SUBJECT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let out = tempfile::tempdir().unwrap();
    Command::new("javac").arg("-d").arg(out.path()).arg(format!("{PROJECT}/tests/daemon/java/Subject.java")).succeeds();
    fs::read(out.path().join("Subject.class")).unwrap()
});

pub trait Run {
    /// Returns standard output.
    fn succeeds(&mut self) -> String;
    /// Expects one line on standard error, which names the cause.
    fn fails_with(&mut self, cause: &str);
}

impl Run for Command {
    #[track_caller]
    fn succeeds(&mut self) -> String {
        let output = self.output().unwrap_or_else(|error| panic!("{self:?}: {error}"));
        assert!(output.status.success(), "{self:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn fails_with(&mut self, cause: &str) {
        let output = self.output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        let is_clear = message.lines().count() == 1 && message.contains(cause);
        assert!(output.status.code() == Some(1) && is_clear, "{self:?} should fail with {cause:?}: {output:?}");
    }
}

#[track_caller]
pub fn until<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = found() {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(Duration::from_millis(25));
    }
}

pub fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid.cast_signed()), signal).unwrap();
}

pub fn proc_status(pid: u32, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned()))
}

pub fn is_alive(pid: u32) -> bool {
    proc_status(pid, "State").is_some_and(|state| !state.starts_with('Z'))
}

pub fn keeper_of(vm: u32) -> u32 {
    let parent = proc_status(vm, "PPid").unwrap().parse().unwrap();
    assert_eq!(proc_status(parent, "Name").unwrap(), "vmd-keeper");
    parent
}

/// A child that ends with the test.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub struct Sandbox {
    dir: TempDir,
    pub engine: &'static str,
    pub daemon: Option<Background>,
    /// A command that the daemon is run under.
    pub wrapper: Vec<String>,
    /// Where the executables are.
    pub bin: PathBuf,
}

impl Sandbox {
    /// Its path has a space and an accent in it, as people's paths do.
    pub fn new() -> Self {
        let dir = tempfile::Builder::new().prefix("vmd tést ").tempdir_in("/tmp").unwrap();
        fs::set_permissions(dir.path(), Permissions::from_mode(0o755)).unwrap();
        fs::write(dir.path().join("Subject.class"), &*SUBJECT).unwrap();
        let bin = Path::new(VMD).parent().unwrap().into();
        Self { dir, engine: "hotspot", daemon: None, wrapper: Vec::new(), bin }
    }

    pub fn serving(options: &str) -> Self {
        let mut sandbox = Self::new();
        sandbox.serve(options);
        sandbox
    }

    pub fn configured(config: &str, options: &str) -> Self {
        let mut sandbox = Self::new();
        fs::write(sandbox.path("vmd.toml"), config).unwrap();
        sandbox.serve(&format!("--config vmd.toml {options}"));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// What a file holds, or nothing.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    /// Runs in the sandbox, where "the local daemon" is the sandbox's.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir.path()).env("VMD_STATE_DIR", self.path("state")).stdin(Stdio::null());
        command.env("LC_ALL", "C.UTF-8").env_remove("VMD_ADDR").env_remove("VMD_TOKEN").env_remove("VMD_CA");
        command
    }

    /// One of the project's executables and its arguments, split at spaces.
    pub fn tool(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = self.command(self.bin.join(words.next().unwrap()));
        command.args(words);
        command
    }

    pub fn vmd(&self, line: &str) -> Command {
        self.tool(&format!("vmd {line}"))
    }

    /// The same over TCP.
    pub fn remote(&self, token: &str, line: &str) -> Command {
        let mut command = self.tool(line);
        command.env("VMD_ADDR", self.address()).env("VMD_TOKEN", token).env("VMD_CA", self.path("state/ca.pem"));
        command
    }

    /// The same as another user, who may be unable to reach the build directory.
    pub fn as_user(&self, uid: u32, gid: u32, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let name = words.next().unwrap();
        if !self.path(name).exists() {
            // Copied by another process: a child forked by another test could keep our descriptor open for writing.
            Command::new("cp").arg(self.bin.join(name)).arg(self.path(name)).succeeds();
        }
        let mut command = self.command(self.path(name));
        command.args(words).uid(uid).gid(gid);
        command
    }

    pub fn serve(&mut self, options: &str) {
        let mut words = self.wrapper.iter().map(PathBuf::from).chain([self.bin.join("vmd")]);
        let mut command = self.command(words.next().unwrap());
        command.args(words).arg("serve").args(options.split_whitespace()).env("DAEMONS_SECRET", "not for services");
        let mut daemon = Background(command.stderr(File::create(self.path("daemon.log")).unwrap()).spawn().unwrap());
        until("the daemon", || {
            assert!(daemon.0.try_wait().unwrap().is_none(), "the daemon ended: {}", self.read("daemon.log"));
            self.read("daemon.log").contains("listening on unix:").then_some(())
        });
        self.daemon = Some(daemon);
    }

    pub fn daemon_pid(&self) -> u32 {
        self.daemon.as_ref().unwrap().0.id()
    }

    /// With SIGKILL.
    pub fn kill_daemon(&mut self) {
        self.daemon = None;
    }

    /// The rest of the first line of the daemon's log that has this text.
    pub fn logged(&self, text: &str) -> String {
        until(text, || Some(self.read("daemon.log").split_once(text)?.1.split_once('\n')?.0.to_owned()))
    }

    pub fn address(&self) -> String {
        self.logged("listening on ")
    }

    pub fn token(&self, options: &str) -> String {
        self.vmd(&format!("token create {options}")).succeeds().trim().into()
    }

    /// The words of `vmd start` for the test program. `options` begins with the service's name.
    pub fn start_line(&self, options: &str, behaviour: &str) -> String {
        format!("start {options} --engine {} -- -XX:+UseSerialGC -Xmx64m -cp . Subject {behaviour}", self.engine)
    }

    #[track_caller]
    pub fn start(&self, options: &str, behaviour: &str) -> u32 {
        self.vmd(&self.start_line(options, behaviour)).succeeds().trim().parse().unwrap()
    }

    #[track_caller]
    pub fn start_ready(&self, options: &str, behaviour: &str) -> u32 {
        let pid = self.start(options, behaviour);
        self.output_with(options.split(' ').next().unwrap(), "ready\n");
        pid
    }

    #[track_caller]
    pub fn output_with(&self, name: &str, text: &str) -> String {
        until(text, || Some(self.vmd(&format!("logs {name}")).succeeds()).filter(|output| output.contains(text)))
    }

    pub fn services(&self) -> Vec<Value> {
        serde_json::from_str(&self.vmd("ls --json").succeeds()).unwrap()
    }

    #[track_caller]
    pub fn service(&self, name: &str) -> Value {
        self.services().into_iter().find(|service| service["name"] == name).expect("no such service")
    }

    #[track_caller]
    pub fn service_when(&self, name: &str, is_ready: impl Fn(&Value) -> bool) -> Value {
        until(name, || Some(self.service(name)).filter(&is_ready))
    }

    /// The pid of the service's VM, once it has one that is not `old`.
    #[track_caller]
    pub fn new_pid(&self, name: &str, old: u32) -> u32 {
        let is_new = |service: &Value| {
            service["state"] == "running" && service["pid"].as_u64().is_some_and(|pid| pid != u64::from(old))
        };
        self.service_when(name, is_new)["pid"].as_u64().unwrap().try_into().unwrap()
    }

    /// What `vmd wait` exits with, which it also prints.
    #[track_caller]
    pub fn wait(&self, name: &str) -> i32 {
        let output = self.vmd(&format!("wait {name}")).output().unwrap();
        let status = output.status.code().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), format!("{status}\n"), "{output:?}");
        status
    }

    /// Runs a command in the background, with both of its outputs in a file.
    pub fn background(&self, command: &mut Command, file: &str) -> Background {
        let file = File::create(self.path(file)).unwrap();
        Background(command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap())
    }

    /// Keepers, VMs and daemons that `vmd start` started: all have this sandbox's path on their command lines.
    pub fn processes(&self) -> Vec<(u32, String)> {
        let own = self.path("state").display().to_string();
        let describe = |entry: fs::DirEntry| {
            let line = String::from_utf8_lossy(&fs::read(entry.path().join("cmdline")).ok()?).replace('\0', " ");
            Some((entry.file_name().to_str()?.parse().ok()?, line))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(describe).filter(|(_, line)| line.contains(&own)).collect()
    }

    /// As a power cut would: nothing gets to see anything else end.
    pub fn kill_everything(&mut self) {
        self.kill_daemon();
        until("the sandbox's processes to end", || {
            let processes = self.processes();
            for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
                processes.iter().for_each(|(pid, _)| _ = kill(Pid::from_raw(pid.cast_signed()), signal));
            }
            processes.is_empty().then_some(())
        });
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the daemon's log:\n{}", self.read("daemon.log"));
        }
        self.kill_everything();
    }
}
