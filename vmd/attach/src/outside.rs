//! Reads a VM that cannot answer, or its core file, by running the serviceability agent of the VM's own JDK.
//! Our own engine needs none: see [`crate::engine`].

use std::ffi::OsString;
use std::fs;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use crate::engine;
use crate::error::{Context, Error, Result};
use crate::process::is_engine;
use crate::socket::{MAX_REPLY_BYTES, Target};

/// What to read from outside.
#[derive(Clone, Debug)]
pub enum Inspection {
    Stacks { locks: bool, mixed: bool },
    Histogram,
    HeapSummary,
    Finalizers,
    ClassLoaders,
    HeapDump(PathBuf),
    Flags,
    Properties,
    FlagsAndProperties,
}

impl Inspection {
    /// The tool's name, and its options for jhsdb or for JDK 8.
    fn command(&self, jhsdb: bool) -> (&'static str, Vec<OsString>) {
        let option = |modern: &str, old: &str| OsString::from(if jhsdb { modern } else { old });
        match self {
            Self::Stacks { locks, mixed } => {
                let options = [locks.then(|| option("--locks", "-l")), mixed.then(|| option("--mixed", "-m"))];
                ("jstack", options.into_iter().flatten().collect())
            }
            Self::Histogram => ("jmap", vec![option("--histo", "-histo")]),
            Self::HeapSummary => ("jmap", vec![option("--heap", "-heap")]),
            Self::Finalizers => ("jmap", vec![option("--finalizerinfo", "-finalizerinfo")]),
            Self::ClassLoaders => ("jmap", vec![option("--clstats", "-clstats")]),
            Self::HeapDump(path) => {
                let mut file = option("--dumpfile=", "-dump:format=b,file=");
                file.push(path);
                ("jmap", jhsdb.then(|| "--binaryheap".into()).into_iter().chain([file]).collect())
            }
            Self::Flags => ("jinfo", vec![option("--flags", "-flags")]),
            Self::Properties => ("jinfo", vec![option("--sysprops", "-sysprops")]),
            Self::FlagsAndProperties => ("jinfo", Vec::new()),
        }
    }
}

/// Reads a core file of the JVM at `executable`, and returns the report.
pub fn inspect_core(executable: &Path, core: &Path, inspection: &Inspection) -> Result<Vec<u8>> {
    fs::File::open(core).cannot(|| format!("read {}", core.display()))?;
    let executable = executable.canonicalize().cannot(|| format!("find {}", executable.display()))?;
    if is_engine(&executable) {
        return engine::inspect_core(&executable, core, inspection);
    }
    let (mut command, jhsdb) = agent_command(&executable, inspection)?;
    if jhsdb {
        command.arg("--exe").arg(executable).arg("--core").arg(core);
    } else {
        command.arg(executable).arg(core);
    }
    run(command, || Ok(()))
}

/// Reads a live process, which the agent holds stopped meanwhile.
pub(crate) fn inspect_process(target: &Target, inspection: &Inspection) -> Result<Vec<u8>> {
    let process = &target.process;
    let mappings = process.mappings()?;
    let Some(libjvm) = &mappings.libjvm else {
        return if process.is_jvm(&mappings) {
            engine::inspect_process(target, inspection)
        } else {
            Err(process.not_java())
        };
    };
    // Otherwise a container would choose which of the host's programs we run.
    if !process.shares_our_files() {
        let pid = process.pid;
        return Err(Error::Unsupported(format!("{pid} has its own file system: run -F and -m inside its container")));
    }
    let (mut command, jhsdb) = agent_command(libjvm, inspection)?;
    command.arg(if jhsdb { "--pid" } else { "-F" }).arg(process.pid.to_string()).env_clear().current_dir("/");
    if process.owner.differs() {
        command.uid(process.owner.uid).gid(process.owner.gid);
    }
    run(command, || target.check_wanted())
}

/// The agent's command line in the JDK that holds `file`, and whether it is jhsdb.
fn agent_command(file: &Path, inspection: &Inspection) -> Result<(Command, bool)> {
    // The deepest case is JDK 8's jre/lib/amd64/server/libjvm.so.
    for home in file.ancestors().skip(2).take(4) {
        let jhsdb = home.join("bin/jhsdb").is_file();
        if jhsdb || home.join("lib/sa-jdi.jar").is_file() {
            let (tool, options) = inspection.command(jhsdb);
            let mut command = Command::new(home.join("bin").join(if jhsdb { "jhsdb" } else { tool }));
            command.args(jhsdb.then_some(tool)).args(options);
            return Ok((command, jhsdb));
        }
        // A runtime without the agent must not borrow that of another JDK further up.
        if home.join("lib/modules").is_file() {
            break;
        }
    }
    Err(Error::Unsupported(format!(
        "this needs jhsdb, which the runtime of {} lacks: install its full JDK",
        file.display()
    )))
}

fn run(mut command: Command, check_wanted: impl Fn() -> Result<()>) -> Result<Vec<u8>> {
    let program = Path::new(command.get_program()).display().to_string();
    let action = || format!("run {program}");
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().cannot(action)?;
    let (output, errors) = (collect(child.stdout.take()), collect(child.stderr.take()));
    let succeeded = wait(&mut child, check_wanted)?;
    let finish = |reader: Collector| reader.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into())).cannot(action);
    let (output, errors) = (finish(output)?, finish(errors)?);
    if output.len() >= MAX_REPLY_BYTES {
        return Err(Error::Limit(format!("the output of {program} exceeds {} MiB", MAX_REPLY_BYTES >> 20)));
    }
    // The agent exits with 0 after some failures.
    let text = String::from_utf8_lossy(&[&errors[..], &output[..]].concat()).into_owned();
    let failure =
        text.lines().find(|line| line.starts_with("Error attaching") || line.starts_with("Exception in thread"));
    match failure.or_else(|| (!succeeded).then(|| text.lines().next().unwrap_or("it failed"))) {
        Some(line) => Err(Error::Refused(format!("{program}: {line}"))),
        None => Ok(output),
    }
}

type Collector = thread::JoinHandle<io::Result<Vec<u8>>>;

fn collect(pipe: Option<impl Read + Send + 'static>) -> Collector {
    thread::spawn(|| {
        let mut bytes = Vec::new();
        pipe.ok_or(io::ErrorKind::BrokenPipe)?.take(MAX_REPLY_BYTES as u64).read_to_end(&mut bytes).map(|_| bytes)
    })
}

/// Whether the child succeeded. It is killed when nobody wants its result, which lets its target run again.
fn wait(child: &mut Child, check_wanted: impl Fn() -> Result<()>) -> Result<bool> {
    loop {
        if let Some(status) = child.try_wait().cannot(|| "wait for the serviceability agent".to_owned())? {
            return Ok(status.success());
        }
        if let Err(error) = check_wanted() {
            let _ = child.kill().and_then(|()| child.wait());
            return Err(error);
        }
        thread::sleep(Duration::from_millis(20));
    }
}
