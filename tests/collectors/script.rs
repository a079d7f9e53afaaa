//! Runs `Script.java`, whose arguments say what to do to the heap.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

pub const ENGINE: &str = env!("CARGO_BIN_EXE_vmd-java");
/// A run that takes longer has hung.
const TIME_LIMIT: &str = "120s";

/// Where `tests/fetch-jdks` puts it.
pub static JDK_8: LazyLock<String> = LazyLock::new(|| std::env::var("HOME").unwrap() + "/.cache/vmd/jdk8/bin/java");

static CLASSES: LazyLock<PathBuf> = LazyLock::new(|| {
    let classes = Path::new(env!("CARGO_TARGET_TMPDIR")).join("collectors");
    let sources = ["Script", "Hiding", "Overwritten"]
        .map(|name| format!("{}/tests/collectors/{name}.java", env!("CARGO_MANIFEST_DIR")));
    let status = Command::new("javac")
        .args(["-source", "8", "-target", "8", "-Xlint:-options", "-XDignore.symbol.file", "-d"])
        .arg(&classes)
        .args(sources)
        .status();
    assert!(status.expect("javac from JDK 17 is on PATH").success());
    classes
});

pub fn try_on(jvm: &str, options: &str, script: &str) -> Output {
    let mut command = Command::new("timeout");
    command.args(["--foreground", "--signal=KILL", TIME_LIMIT, jvm]).args(options.split_whitespace());
    for variable in ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"] {
        command.env_remove(variable);
    }
    command.arg("-cp").arg(&*CLASSES).arg("Script").args(script.split_whitespace()).output().unwrap()
}

/// The standard output of a run that succeeds.
pub fn run_on(jvm: &str, options: &str, script: &str) -> String {
    let Output { status, stdout, stderr } = try_on(jvm, options, script);
    let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8_lossy(&stderr));
    assert!(status.success(), "{jvm} {options} Script {script}: {status}\n{stdout}{stderr}");
    stdout
}

pub fn run(options: &str, script: &str) -> String {
    run_on(ENGINE, options, script)
}

/// The number that the script's last step prints.
pub fn measure(options: &str, script: &str) -> u64 {
    run(options, script).split_whitespace().last().unwrap().parse().unwrap()
}

/// Each run of digits or address, with the padding before it, becomes one `0`.
pub fn without_numbers(text: &str) -> String {
    let (mut result, mut in_number) = (String::new(), false);
    for character in text.chars() {
        let continues = in_number && (character.is_ascii_digit() || "abcdefx".contains(character));
        if !continues && character.is_ascii_digit() {
            result.truncate(result.trim_end_matches(' ').len());
            result.push('0');
        } else if !continues {
            result.push(character);
        }
        in_number = continues || character.is_ascii_digit();
    }
    result
}

pub fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in its place in:\n{text}")).1
    });
}
