//! jtop in a real terminal: a tmux server of each test's own.

use std::fs;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::support::*;

struct Terminal {
    directory: TempDir,
}

impl Terminal {
    /// The shell then reports jtop's status, and whether the terminal's settings are as they were.
    fn run(columns: u16, rows: u16, environment: &[(&str, &str)], arguments: &[&str]) -> Self {
        const SCRIPT: &str = r#"echo before; was=$(stty -g); "$0" -d 200ms "$@"; status=$?
            [ "$was" = "$(stty -g)" ] && echo "status $status, restored"; exec cat"#;
        let terminal = Self { directory: scratch() };
        let mut tmux = terminal.tmux(&format!("new-session -d -x {columns} -y {rows} sh -c"));
        succeed(tmux.arg(SCRIPT).arg(tool_path("jtop")).args(arguments).envs(environment.iter().copied()));
        terminal
    }

    fn tmux(&self, line: &str) -> Command {
        let mut tmux = without_daemon(Command::new("tmux"));
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.directory.path().join("tmux")).args(line.split(' '));
        tmux.env_remove("TMUX");
        tmux
    }

    fn press(&self, keys: &str) {
        succeed(&mut self.tmux(&format!("send-keys {keys}")));
    }

    fn resize(&self, columns: u16, rows: u16) {
        succeed(&mut self.tmux(&format!("resize-window -x {columns} -y {rows}")));
    }

    fn screen(&self) -> String {
        succeed(&mut self.tmux("capture-pane -p"))
    }

    fn wait(&self, what: &str, holds: impl Fn(&str) -> bool) {
        wait_until(what, || {
            std::thread::sleep(std::time::Duration::from_millis(50));
            holds(&self.screen())
        });
    }

    fn shows(&self, texts: &[&str]) {
        self.wait(&format!("the screen shows {texts:?}"), |screen| texts.iter().all(|text| screen.contains(text)));
    }

    fn ends_with(&self, status: u8) {
        self.shows(&["before", &format!("status {status}, restored")]);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let screen = self.tmux("capture-pane -p").output().map(|output| output.stdout).unwrap_or_default();
            eprintln!("{}", String::from_utf8_lossy(&screen));
        }
        let _ = self.tmux("kill-server").status();
    }
}

/// The cells of the first line that has this cell.
fn row<'a>(screen: &'a str, cell: &str) -> Vec<&'a str> {
    let rows = screen.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.into_iter().find(|cells| cells.contains(&cell)).unwrap_or_default()
}

fn is_above_zero(cell: Option<&&str>) -> bool {
    cell.and_then(|cell| cell.trim_end_matches(['K', 'M', 'G']).parse::<f64>().ok()).is_some_and(|number| number > 0.0)
}

fn spinner_is_first(screen: &str) -> bool {
    let first = screen.lines().skip_while(|line| !(line.contains("CPU%") && line.contains("THREAD"))).nth(1);
    first.is_some_and(|line| line.contains("spinner"))
}

#[test]
fn the_list_shows_both_engines_at_work() {
    let mut jvms = [Engine::Builtin, HOTSPOT].map(|engine| Jvm::start(engine, &["-Xmn4m"]));
    jvms.iter_mut().for_each(|jvm| jvm.tell("churn"));
    let silent = Jvm::start(HOTSPOT, &["-XX:-UsePerfData"]);
    // Other tests' JVMs are listed too.
    let terminal = Terminal::run(110, 200, &[], &[]);
    terminal.shows(&["CPU%", "HEAP", "ALLOC/s", "GC%", "q quit"]);
    for jvm in &jvms {
        for column in 2..8 {
            terminal.wait("each figure is seen", |screen| is_above_zero(row(screen, &jvm.pid).get(column)));
        }
        terminal.wait("the limit and name are seen", |screen| {
            let cells = row(screen, &jvm.pid);
            cells.get(4) == Some(&"64.0M") && cells.last() == Some(&"target.jar")
        });
    }
    terminal.wait("what is not known is a dash", |screen| row(screen, &silent.pid).get(3..7) == Some(&["-"; 4]));
    let [gone, _stays] = jvms;
    let pid = gone.pid.clone();
    drop(gone);
    terminal.wait("an ended VM leaves the list", |screen| screen.contains("PID") && row(screen, &pid).is_empty());
    terminal.press("q");
    terminal.ends_with(0);
}

fn one_vm_is_shown_until_it_exits(engine: Engine) {
    let mut jvm = Jvm::start(engine, &[]);
    jvm.tell("spin");
    let terminal = Terminal::run(100, 30, &[], &[&jvm.pid]);
    terminal.shows(&["target.jar", "of 64.0M", "Eden", "Survivor 1", "Old", "Metaspace", "COLLECTOR", "Target.spin:"]);
    terminal.wait("the spinner leads", spinner_is_first);
    terminal.press("Enter");
    terminal.shows(&["\"spinner\"", "  at Target.spin(Target.java:", "Thread.run(", "Esc back"]);
    terminal.press("Down");
    terminal.wait("the stack scrolls", |screen| screen.contains("at Target.spin(") && !screen.contains("\"spinner\""));
    terminal.press("Escape");
    terminal.shows(&["Eden"]);
    terminal.press("Down Enter");
    terminal.wait("another thread's stack is shown", |screen| screen.contains(" nid=") && !screen.contains("spin"));
    terminal.press("Left Left");
    terminal.shows(&["jtop: 1 JVM", "ALLOC/s"]);
    terminal.press("Enter");
    terminal.wait("the spinner leads", spinner_is_first);

    jvm.assert_undisturbed();
    let ended = format!("{} has ended", jvm.pid);
    drop(jvm);
    terminal.shows(&[&ended, "Eden", "spinner"]);
    terminal.press("C-c");
    terminal.ends_with(0);
}

#[test]
fn vmd_java_is_shown_until_it_exits() {
    one_vm_is_shown_until_it_exits(Engine::Builtin);
}

#[test]
fn hotspot_is_shown_until_it_exits() {
    one_vm_is_shown_until_it_exits(HOTSPOT);
}

#[test]
fn a_narrow_terminal_keeps_what_matters() {
    let mut jvm = Jvm::start(Engine::Builtin, &[]);
    jvm.tell("spin");
    let terminal = Terminal::run(36, 10, &[], &[&jvm.pid]);
    terminal.shows(&["CPU ", "of 64.0M", "q quit"]);
    terminal.wait("the spinner leads", spinner_is_first);
    terminal.press("Left");
    terminal.wait("lesser columns are dropped", |screen| {
        row(screen, "PID") == ["PID", "CPU%", "HEAP", "NAME"] && row(screen, &jvm.pid).last() == Some(&"target.jar")
    });
    // Every page is drawn with next to no room.
    terminal.resize(2, 2);
    for key in ["Enter", "Enter", "End", "Left", "Left"] {
        terminal.press(key);
    }
    terminal.resize(120, 20);
    terminal.shows(&["ALLOC/s", "THREADS", "q quit"]);
    terminal.press("q");
    terminal.shows(&["status 0, restored"]);
}

#[test]
fn a_stopped_vm_keeps_its_figures_and_the_keys_work() {
    let jvm = Jvm::start(Engine::Builtin, &[]);
    jvm.stop();
    let terminal = Terminal::run(100, 30, &[], &[&jvm.pid]);
    terminal.shows(&["Eden", "No threads: ", "is stopped"]);
    jvm.resume();
    terminal.shows(&["RUNNABLE"]);
    terminal.press("q");
    terminal.ends_with(0);
}

#[test]
fn a_monitor_token_sees_figures_but_no_threads_and_outlasts_its_daemon() {
    let (jvm, state) = (Jvm::start(Engine::Builtin, &[]), tempfile::tempdir().unwrap());
    let vmd = |line: &str| {
        let mut command = tool(&format!("vmd {line}"));
        command.env("VMD_STATE_DIR", state.path());
        command
    };
    let (log, authority) = (jvm.path("daemon.log"), state.path().join("ca.pem"));
    let daemon = Running::start(vmd("serve --listen 127.0.0.1:0").stderr(fs::File::create(&log).unwrap()));
    wait_until("the daemon listens", || fs::read_to_string(&log).unwrap().contains("listening on unix:"));
    let log = fs::read_to_string(&log).unwrap();
    let address = log.split_whitespace().find(|word| word.starts_with("127.0.0.1:")).unwrap();
    let token = succeed(&mut vmd("token create --role monitor"));
    let environment = [("VMD_TOKEN", token.trim()), ("VMD_CA", authority.to_str().unwrap())];
    let terminal = Terminal::run(100, 30, &environment, &[&format!("{}@{address}", jvm.pid)]);
    terminal.shows(&["Eden", "needs the diagnose role"]);
    drop(daemon);
    terminal.shows(&["Eden", "lost the daemon"]);
    terminal.press("q");
    terminal.ends_with(0);
}

#[test]
fn json_needs_no_terminal_and_ends_with_its_vm() {
    let both = |collector| [(Engine::HotSpot(collector), None), (Engine::Builtin, Some(collector))];
    for (engine, option) in ["-XX:+UseG1GC", "-XX:+UseZGC"].into_iter().flat_map(both).chain([(Engine::Jdk(8), None)]) {
        let jvm = Jvm::start(engine, option.as_slice());
        let rows = ours_json(&format!("jtop -d 100ms -n 2 {}", jvm.pid));
        assert_eq!(rows.len(), 2);
        let bytes = |name: &str| rows[1][format!("heap_{name}_bytes")].as_u64().unwrap();
        assert!(0 < bytes("used") && bytes("used") <= bytes("committed") && bytes("max") == 64 << 20, "{rows:?}");
        assert!(["cpu_percent", "gc_percent", "threads"].iter().all(|key| rows[1][key].is_number()), "{rows:?}");
    }
    let jvm = Jvm::start(Engine::Builtin, &[]);
    ours_fails(&format!("jtop {}", jvm.pid), "needs a terminal");
    ours_fails(&format!("jtop -d 5 {}", jvm.pid), "from 100ms to 1m");
    ours_fails(&format!("jtop {}", jvm.path("no.jar")), "Could not find any processes");
    let mut jtop = Running::start(tool(&format!("jtop --json -d 100ms {}", jvm.pid)).stdout(Stdio::piped()));
    std::io::Read::read_exact(jtop.0.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    drop(jvm);
    assert!(jtop.0.wait().unwrap().success());
}
