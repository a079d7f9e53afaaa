//! Compiling Java sources and running JVMs.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const ENGINE: &str = env!("CARGO_BIN_EXE_vmd-java");
pub const HOTSPOT: &str = "java";
/// Lets a test program generate classes with the JDK's own copy of ASM.
pub const EXPORT_ASM: &str = "--add-exports=java.base/jdk.internal.org.objectweb.asm=ALL-UNNAMED";

/// A run that takes longer has hung.
const TIME_LIMIT: &str = "300s";

pub fn source_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(relative)
}

/// A new, empty folder in Cargo's scratch space.
pub fn scratch(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("engine").join(name);
    if folder.exists() {
        std::fs::remove_dir_all(&folder).unwrap();
    }
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// The Java files directly in `folder`, by name.
pub fn java_files(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.filter(|path| path.extension() == Some("java".as_ref())).collect();
    files.sort();
    files
}

/// Compiles the Java files in `tests/RELATIVE`, and returns the folder of their classes.
pub fn compile(relative: &str) -> PathBuf {
    let (sources, classes) = (source_path(relative), scratch(relative));
    let mut javac = Command::new("javac");
    javac.args(["-encoding", "UTF-8", EXPORT_ASM, "-sourcepath"]).arg(&sources).arg("-d").arg(&classes);
    let output = javac.args(java_files(&sources)).output().expect("javac from JDK 17 is on PATH");
    assert!(output.status.success(), "javac failed:\n{}", String::from_utf8_lossy(&output.stderr));
    classes
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a JVM to its end in a plain environment.
pub fn run(jvm: &str, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Outcome {
    let mut command = Command::new("timeout");
    command.args(["--foreground", "--signal=KILL", TIME_LIMIT, jvm]).args(arguments).stdin(Stdio::null());
    for variable in ["CLASSPATH", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"] {
        command.env_remove(variable);
    }
    let output =
        command.env("LC_ALL", "C.UTF-8").env("TZ", "UTC").current_dir(env!("CARGO_TARGET_TMPDIR")).output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Outcome { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

impl Outcome {
    /// Describes how the standard output or exit status differs from `expected`'s.
    pub fn difference_from(&self, expected: &Outcome) -> Option<String> {
        if (self.status, &self.stdout) == (expected.status, &expected.stdout) {
            return None;
        }
        let same = self.stdout.lines().zip(expected.stdout.lines()).take_while(|(own, other)| own == other).count();
        let line = |outcome: &Outcome| outcome.stdout.lines().nth(same).unwrap_or("(end of output)").to_owned();
        let stderr: Vec<_> = self.stderr.lines().take(20).collect();
        Some(format!(
            "exit status {:?}, expected {:?}\nline {}:   {}\nexpected: {}\n{}",
            self.status,
            expected.status,
            same + 1,
            line(self),
            line(expected),
            stderr.join("\n"),
        ))
    }
}
