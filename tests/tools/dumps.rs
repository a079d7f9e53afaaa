//! Spooling and fetching heap dumps.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use tonic::{Code, Request, Streaming};
use vmd_attach::{AttachService, Caller, DumpLimits, NoServices};
use vmd_proto::v1::attach_client::AttachClient;
use vmd_proto::v1::attach_server::{Attach, AttachServer};
use vmd_proto::v1::heap_dump_part::Part;
use vmd_proto::v1::*;

use crate::support::*;

fn service(jvm: &Jvm, limits: DumpLimits) -> AttachService {
    let spool = jvm.path("spool");
    fs::create_dir_all(&spool).unwrap();
    AttachService::new(Arc::new(NoServices), limits).with_spool_directories(vec!["/nonexistent".into(), spool.into()])
}

fn client(jvm: &Jvm, limits: DumpLimits) -> AttachClient<AttachServer<AttachService>> {
    AttachClient::new(service(jvm, limits).into_server())
}

fn request(jvm: &Jvm) -> DumpHeapRequest {
    DumpHeapRequest { vm: jvm.pid.clone(), live: true, ..DumpHeapRequest::default() }
}

async fn header(stream: &mut Streaming<HeapDumpPart>) -> heap_dump_part::Header {
    match stream.message().await.unwrap().unwrap().part {
        Some(Part::Header(header)) => header,
        other => panic!("{other:?}"),
    }
}

/// The bytes up to the trailer, and its checksum.
async fn rest(mut stream: Streaming<HeapDumpPart>) -> (Vec<u8>, u32) {
    let mut bytes = Vec::new();
    loop {
        match stream.message().await.unwrap().unwrap().part.unwrap() {
            Part::Header(_) => {}
            Part::Chunk(chunk) => bytes.extend(chunk.data),
            Part::Trailer(trailer) => return (bytes, trailer.crc32),
        }
    }
}

#[tokio::test]
async fn a_dump_resumes_at_any_offset_until_it_is_released() {
    let jvm = Jvm::start(HOTSPOT, &[]);
    let mut client = client(&jvm, DumpLimits::default());
    let mut stream = client.dump_heap(request(&jvm)).await.unwrap().into_inner();
    let heap_dump_part::Header { id, size } = header(&mut stream).await;
    assert_eq!(fs::read_dir(jvm.path("spool")).unwrap().count(), 0);
    let (whole, checksum) = rest(stream).await;
    assert_eq!(whole.len() as u64, size);
    let resume = |offset| ResumeHeapDumpRequest { id: id.clone(), offset, compress: false };
    for offset in [0, 300_001, size] {
        let tail = rest(client.resume_heap_dump(resume(offset)).await.unwrap().into_inner()).await;
        assert!(tail.0 == whole[offset as usize..] && tail.1 == checksum, "from {offset}");
    }
    assert_eq!(client.resume_heap_dump(resume(size + 1)).await.unwrap_err().code(), Code::InvalidArgument);
    client.release_heap_dump(ReleaseHeapDumpRequest { id: id.clone() }).await.unwrap();
    assert_eq!(client.resume_heap_dump(resume(0)).await.unwrap_err().code(), Code::NotFound);
}

#[tokio::test]
async fn limits_refuse_dumps_and_a_stalled_one_expires() {
    let jvm = Jvm::start(HOTSPOT, &[]);
    let defaults = DumpLimits::default();
    for (limits, cause) in [
        (DumpLimits { quota_bytes: 1 << 20, ..defaults }, "spool quota"),
        (DumpLimits { concurrent: 0, ..defaults }, "concurrent heap dumps"),
    ] {
        let refusal = client(&jvm, limits).dump_heap(request(&jvm)).await.unwrap_err();
        assert!(refusal.code() == Code::ResourceExhausted && refusal.message().contains(cause), "{refusal}");
    }
    let keep = Duration::from_millis(500);
    let mut client = client(&jvm, DumpLimits { keep, ..defaults });
    let mut stalled = client.dump_heap(request(&jvm)).await.unwrap().into_inner();
    let id = header(&mut stalled).await.id;
    tokio::time::sleep(3 * keep).await;
    let resume = ResumeHeapDumpRequest { id, ..ResumeHeapDumpRequest::default() };
    assert_eq!(client.resume_heap_dump(resume).await.unwrap_err().code(), Code::NotFound);
}

#[tokio::test]
async fn a_limited_caller_sees_neither_other_users_nor_arguments() {
    fn from<T>(caller: &Caller, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.extensions_mut().insert(caller.clone());
        request
    }
    let jvm = Jvm::start(HOTSPOT, &[]);
    let service = service(&jvm, DumpLimits::default());
    let list = ListVmsRequest { all: true, matching: jvm.pid.clone() };

    let stranger = Caller { only_uid: Some(u32::MAX - 1), ..Caller::default() };
    assert_eq!(service.list_vms(from(&stranger, list.clone())).await.unwrap_err().code(), Code::PermissionDenied);
    assert_eq!(service.dump_heap(from(&stranger, request(&jvm))).await.err().unwrap().code(), Code::PermissionDenied);

    let monitor = Caller { hide_arguments: true, ..Caller::default() };
    let vms = service.list_vms(from(&monitor, list)).await.unwrap().into_inner().vms;
    let sample = vmd_attach::CounterFile::open(vms[0].pid).unwrap().sample(&[], &monitor).unwrap();
    let seen = format!("{vms:?} {sample:?}");
    assert!(seen.contains("sun.gc.cause") && !seen.contains("secret") && !seen.contains("one two"), "{seen}");
}

#[test]
fn gzip_reads_a_compressed_dump() {
    let jvm = Jvm::start(HOTSPOT, &[]);
    let directory = jvm.path("é and space");
    fs::create_dir(&directory).unwrap();
    succeed(tool(&format!("jmap -dump:live,gz=1,file=heap.gz {}", jvm.pid)).current_dir(&directory));
    succeed(Command::new("gunzip").arg(format!("{directory}/heap.gz")));
    assert_eq!(nodes_in_dump(&format!("{directory}/heap")), NODES);
    assert_eq!(fs::read_dir(directory).unwrap().count(), 1);
}

#[test]
fn a_local_dump_is_written_once_and_a_compressed_one_shows_its_progress() {
    let jvm = Jvm::start(HOTSPOT, &[]);
    // A shell's count of written bytes includes the children that it has waited for.
    let script = "\"$0\" -dump:$1 $2 > /dev/null && grep wchar /proc/$$/io";
    for setting in ["live", "redact"] {
        let (path, mut shell) = (jvm.path(setting), without_daemon(Command::new("sh")));
        shell.args(["-c", script]).arg(tool_path("jmap")).args([&format!("{setting},file={path}"), &jvm.pid]);
        let written: u64 = succeed(&mut shell).split_whitespace().last().unwrap().parse().unwrap();
        let file = fs::metadata(&path).unwrap();
        // Redacting rewrites the file where it is.
        assert!(written < file.len() / 10 + if setting == "redact" { file.len() } else { 0 }, "{written} {file:?}");
        assert_eq!((nodes_in_dump(&path), file.permissions().mode() & 0o777), (NODES, 0o600));
    }
    assert!(spool_directories(jvm.directory.path()).is_empty());

    let line = |file: &str| format!("-dump:gz=1,file={} {}", jvm.path(file), jvm.pid);
    let mut terminal = without_daemon(Command::new("script"));
    terminal.args(["-qec", &format!("'{}' {}", tool_path("jmap").display(), line("seen.gz")), "/dev/null"]);
    let screen = succeed(terminal.env("TERM", "xterm").stdin(Stdio::null()));
    let (bar, after) = screen.rsplit_once("\x1b[2K").unwrap_or_else(|| panic!("nothing was erased: {screen:?}"));
    assert!(bar.contains('░') && bar.contains("MiB") && after.starts_with("Heap dump file created"), "{screen:?}");
    assert_eq!(tool(&format!("jmap {}", line("piped.gz"))).output().unwrap().stderr, b"");
}

/// Those of the dumps now under way.
fn spool_directories(parent: &std::path::Path) -> Vec<std::path::PathBuf> {
    let entries = fs::read_dir(parent).unwrap().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(".vmd-dump-"))
        .map(|entry| entry.path())
        .collect()
}

#[test]
fn a_tool_that_is_interrupted_or_killed_leaves_no_spool_file() {
    let mut jvm = Jvm::start(HOTSPOT, &[]);
    ours(&format!("jcmd {} VM.uptime", jvm.pid));
    for name in ["INT", "KILL"] {
        // A silent client keeps the VM from starting on the dump until the tool is gone.
        let silent = std::os::unix::net::UnixStream::connect(jvm.socket()).unwrap();
        let destination = scratch();
        let mut jmap = tool(&format!("jmap -dump:file=heap {}", jvm.pid));
        let mut jmap = Running::start(jmap.current_dir(&destination).stdout(Stdio::null()).stderr(Stdio::null()));
        let mut spools = Vec::new();
        wait_until("the spool directory exists", || {
            spools = spool_directories(destination.path());
            has_child(&jmap.pid()) && !spools.is_empty()
        });
        signal(name, &jmap.pid());
        assert!(!jmap.0.wait().unwrap().success());
        drop(silent);
        ours(&format!("jcmd {} VM.uptime", jvm.pid));
        wait_until("the spool directory is gone", || spools.iter().all(|path| !path.exists()));
        assert!(!destination.path().join("heap").exists());
        assert!(name == "KILL" || fs::read_dir(&destination).unwrap().count() == 0);
    }
    jvm.assert_undisturbed();
}

/// A tool's only child is the janitor of its dump.
fn has_child(pid: &str) -> bool {
    let mut tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    tasks.any(|task| fs::read(task.path().join("children")).is_ok_and(|children| !children.is_empty()))
}
