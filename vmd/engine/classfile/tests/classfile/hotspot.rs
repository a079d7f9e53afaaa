//! Runs the JDK's tools and `Oracle.java`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub const JARS: [&str; 3] =
    ["/usr/share/java/commons-lang3.jar", "/usr/share/java/guava.jar", "/usr/share/java/eclipse-jdt-core.jar"];

/// A folder for one test's files.
pub fn scratch(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("classfile").join(name);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

pub fn source(class: &str) -> String {
    format!("{}/tests/java/{class}.java", env!("CARGO_MANIFEST_DIR"))
}

/// Runs a tool of JDK 17 in `folder`, and gives its output.
pub fn run(tool: &str, folder: &Path, arguments: &[&str]) -> Vec<u8> {
    let home = std::env::var("VMD_JAVA_HOME").unwrap_or_else(|_| "/usr/lib/jvm/java-17-openjdk-amd64".into());
    let quick_start = if tool == "java" { "-XX:TieredStopAtLevel=1" } else { "-J-XX:TieredStopAtLevel=1" };
    let mut command = Command::new(format!("{home}/bin/{tool}"));
    let output = command.arg(quick_start).args(arguments).current_dir(folder).output().expect("JDK 17 is installed");
    assert!(output.status.success(), "{tool} {arguments:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn ask_oracle(arguments: &[&str]) -> Vec<Vec<u8>> {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = scratch("oracle");
        run("javac", &folder, &["-d", ".", &source("Oracle")]);
        folder
    });
    let output = run("java", &FOLDER, &[&["-cp", &format!(".:{}", JARS.join(":")), "Oracle"], arguments].concat());
    let (mut rest, mut items) = (&output[..], Vec::new());
    while let Some((length, body)) = rest.split_first_chunk() {
        let (item, after) = body.split_at(u32::from_be_bytes(*length) as usize);
        items.push(item.to_vec());
        rest = after;
    }
    items
}

/// The class files in jars, or under `jrt:` addresses.
pub fn class_files(sources: &[&str]) -> Vec<Vec<u8>> {
    ask_oracle(&[&["dump"], sources].concat())
}

/// What came of defining and linking a class in a loader of its own.
#[derive(Debug, Default)]
pub struct Verdict {
    /// The error's class; empty if there was none.
    pub error: String,
    pub message: String,
    /// The classes that the loader was asked for.
    pub loaded: BTreeSet<String>,
}

impl Verdict {
    pub fn first_line(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

pub fn judge(test: &str, classes: &[Vec<u8>]) -> Vec<Verdict> {
    let file = scratch(test).join("classes");
    let framed = classes.iter().flat_map(|class| [&(class.len() as u32).to_be_bytes()[..], class].concat());
    std::fs::write(&file, framed.collect::<Vec<_>>()).unwrap();
    let fields = ask_oracle(&["judge", file.to_str().unwrap()]);
    assert_eq!(fields.len(), 3 * classes.len());
    let verdict = |fields: &[Vec<u8>; 3]| {
        let [error, message, loaded] = fields.clone().map(|field| String::from_utf8(field).unwrap());
        Verdict { error, message, loaded: loaded.split_terminator(' ').map(String::from).collect() }
    };
    fields.as_chunks().0.iter().map(verdict).collect()
}
