//! jhat and `jmap -leaks` on real dumps.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;
use vmd_analysis::{Heap, Source};
use vmd_hprof::{Record, Type};

use crate::support::*;

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");
const JARS: &str = "/usr/share/visualvm/visualvm/modules/org-graalvm-visualvm-lib-jfluid-heap.jar:\
    /usr/share/java/tomcat10-embed-core.jar:/usr/share/java/tomcat10-annotations-api.jar";
const HOSTILE: &str = "<img src=x onerror=alert(1)>\"\u{1b}[2J世";

static CLASSES: LazyLock<PathBuf> = LazyLock::new(|| {
    let classes = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("jhat");
    succeed(jdk_tool("javac --release 8 tools/jhat/Leaky.java -d").arg(&classes).current_dir(TESTS));
    classes
});

/// Starts a program, and returns it with its first line.
fn start(command: &mut Command) -> (Running, String) {
    let mut process = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    let mut line = String::new();
    BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert!(!line.is_empty(), "{command:?} ended");
    (process, line)
}

fn leaky(engine: Engine, leak: &str) -> Running {
    let mut java = Command::new(engine.java());
    start(java.env("JAVA_HOME", &*JDK_17).args(["-Xmx256m", "-cp"]).arg(&*CLASSES).args(["Leaky", leak])).0
}

fn dump(jvm: &Running, directory: &tempfile::TempDir, name: &str, settings: &str) -> String {
    let path = format!("{}/{name}", directory.path().display());
    ours(&format!("jmap -dump:{settings},file={path} {}", jvm.pid()));
    path
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

#[test]
fn planted_leaks_come_first_and_name_their_field() {
    let thread_local = format!("the ThreadLocal in static field Leaky.BUFFERS for thread \"{HOSTILE}\"");
    for engine in [HOTSPOT, Engine::Builtin, Engine::Jdk(8)] {
        for (leak, holder, words) in [
            ("map", "static field Leaky.SESSIONS", "The java.util.HashMap held by"),
            ("local", &thread_local, "The java.util.ArrayList held by"),
            ("loader", "static field Leaky.LISTENERS", "class loaders alive: 30 of java.net.URLClassLoader"),
        ] {
            let jvm = leaky(engine, leak);
            let report = ours_json(&format!("jmap -leaks {}", jvm.pid())).remove(0);
            let first = &report["suspects"][0];
            assert_eq!(first["holder"], holder, "{engine:?}: {report}");
            assert!(first["description"].as_str().unwrap().contains(words), "{engine:?}: {first}");
            assert!((9_000_000..9_500_000).contains(&number(&first["retained_bytes"])), "{engine:?}: {first}");
            assert!(number(&report["bytes"]) - number(&report["reachable_bytes"]) >= 12_000_000, "the soft array");
            assert_eq!(report["duplicate_strings"][0]["text"], HOSTILE);
            assert_eq!(find(&report["finalizer_queue"], "class", "Leaky$Stuck")["instances"], 7, "{engine:?}");
        }
    }
}

/// The status line and everything after it.
fn get(address: &str, path: &str, headers: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn dumps_are_reported_compared_and_served() {
    let directory = scratch();
    let before = dump(&leaky(HOTSPOT, "none"), &directory, "before.gz", "live,gz=1");
    let after = dump(&leaky(HOTSPOT, "map"), &directory, "after", "live");

    let report = ours_json(&format!("jhat --report -baseline {before} {after}")).remove(0);
    assert_eq!((&report["partial"], &report["growth"][0]["class"]), (&Value::Null, &"byte[]".into()));
    assert!((9_000_000..9_100_000).contains(&number(&report["growth"][0]["bytes_added"])));
    let plain = ours_json(&format!("jhat --histo {after}")).remove(0);
    for class in report["classes"].as_array().unwrap() {
        let same = find(&plain["classes"], "class", class["class"].as_str().unwrap());
        assert_eq!((&same["instances"], &same["bytes"]), (&class["instances"], &class["bytes"]), "{class}");
    }
    let text = ours(&format!("jhat -J-Xmx1g --report {after}"));
    assert!(text.contains("Suspect 1: static field Leaky.SESSIONS") && !text.contains('\u{1b}'), "{text}");

    let (_server, line) = start(&mut tool(&format!("jhat -port 0 -baseline {before} {after}")));
    let address = line.split('/').nth(2).unwrap();
    let path = report["suspects"][0]["path"].as_array().unwrap();
    let [class, map, table] = [0, 1, 2].map(|step| path[step]["id"].as_str().unwrap());
    let escaped = r"&lt;img src=x onerror=alert(1)&gt;&quot;\u{1b}[2J世";
    for (path, expected) in [
        ("/", "1. static field Leaky.SESSIONS"),
        ("/histo?sort=retained", "java.util.HashMap$Node"),
        ("/dominators", "class Leaky"),
        ("/threads", escaped),
        ("/threads", "at Leaky.main(Leaky.java:"),
        ("/loaders", "AppClassLoader"),
        ("/strings", escaped),
        ("/finalizers", "Leaky$Stuck"),
        ("/growth", "byte[]"),
        ("/class/0", "Instances"),
        (&format!("/object/{class}"), escaped),
        (&format!("/object/{map}"), ">900<"),
        (&format!("/object/{table}?from=200"), "?from=400"),
        (&format!("/referrers/{table}"), "field java.util.HashMap.table"),
    ] {
        let page = get(address, path, "Host: localhost:1");
        assert!(
            page.starts_with("HTTP/1.1 200") && page.contains(expected) && !page.contains("<img"),
            "{path}: {page}"
        );
    }
    for (path, headers, status) in [
        ("/object/0x1", "Host: 127.0.0.1", 404),
        ("/", "Host: rebound.example", 403),
        ("/", "Host: localhost\r\nSec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: iframe", 403),
        ("/", "Host: [::1]\r\nSec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: document", 200),
    ] {
        assert!(get(address, path, headers).starts_with(&format!("HTTP/1.1 {status}")), "{path} with {headers}");
    }
    ours_fails(&format!("jhat -port {} {after}", address.split_once(':').unwrap().1), "cannot listen on port");

    let length = fs::metadata(&after).unwrap().len() - 1_000_000;
    File::options().write(true).open(&after).unwrap().set_len(length).unwrap();
    let cut = ours_json(&format!("jhat --report {after}")).remove(0);
    assert!((1..=length).contains(&number(&cut["partial"]["offset"])) && number(&cut["reachable_objects"]) > 1000);
    assert!(ours(&format!("jhat --report {after}")).starts_with("This dump is partial"));
    ours_fails("jhat --report Cargo.toml", "not an HPROF heap dump");
    ours_fails("jhat --report missing.hprof", "No such file");
}

/// For VisualVM, a weak reference or an unreachable referrer shares an object with its strong holder, which then does
/// not retain it. So it gets the dump without those references.
fn clear_weak_references(path: &str, heap: &Heap) {
    let mut bytes = fs::read(path).unwrap();
    let mut reader = vmd_hprof::Reader::new(BufReader::new(File::open(path).unwrap())).unwrap();
    let is_dead = |id| !heap.is_reachable(heap.find(id).unwrap());
    let (mut referent, mut classes) = (0, HashMap::new());
    while let Some(record) = reader.next_record().unwrap() {
        match record {
            Record::String { id, modified_utf8: b"referent" } => referent = id,
            Record::Class(class) => drop(classes.insert(class.id, class)),
            Record::Instance { id, class, values } => {
                let length = values.len();
                let mut offset = reader.offset() as usize - length;
                let ancestry = std::iter::successors(classes.get(&class), |class| classes.get(&class.superclass));
                for field in ancestry.flat_map(|class| &class.fields) {
                    if field.kind == Type::Object && (field.name == referent || is_dead(id)) {
                        bytes[offset..offset + 8].fill(0);
                    }
                    offset += field.kind.size(8);
                }
            }
            Record::ObjectArray { id, elements, .. } if is_dead(id) => {
                let length = elements.len();
                bytes[reader.offset() as usize - length..][..length].fill(0);
            }
            _ => {}
        }
    }
    fs::write(path, bytes).unwrap();
}

#[test]
fn retained_sizes_agree_with_visualvm_on_tomcat() {
    let directory = scratch();
    let sources = "tools/jhat/Retained.java workloads/apps/tomcat/Shop.java workloads/apps/tomcat/TomcatCase.java";
    succeed(
        jdk_tool(&format!("javac -encoding UTF-8 -cp {JARS} {sources} -d")).arg(directory.path()).current_dir(TESTS),
    );
    let java = || {
        let mut java = Command::new(HOTSPOT.java());
        java.args(["-XX:TieredStopAtLevel=1", "-Xmx512m", "-cp", &format!(".:{JARS}")]).current_dir(&directory);
        java
    };
    let path = dump(&start(java().args(["TomcatCase", "serve", "0"])).0, &directory, "heap.hprof", "live");
    let source = Source::plain(File::open(&path).unwrap()).unwrap();
    let heap = Heap::analyse(source, &|_, _| {}).unwrap();
    clear_weak_references(&path, &heap);
    let theirs = succeed(java().args(["Retained", &path]));
    let differs = |line: &str| {
        let numbers: Vec<u64> = line.split(' ').map_while(|number| number.parse().ok()).collect();
        let node = heap.find(numbers[0]).unwrap();
        let ours = [heap.shallow_size(node), heap.retained_size(node)];
        (ours != numbers[1..]).then(|| format!("{line}: {ours:?}"))
    };
    let differences: Vec<_> = theirs.lines().filter_map(differs).collect();
    assert!(theirs.lines().count() > 500 && differences.is_empty(), "of {}: {differences:#?}", theirs.lines().count());
}
