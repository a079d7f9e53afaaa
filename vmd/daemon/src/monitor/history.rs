//! An hour of every JVM's counters, one sample a second. It is on disk, so it costs no memory and
//! outlasts both the VM and the daemon.
//!
//! A file covers ten minutes of one VM: a heading, then a line for each sample with what changed.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use vmd_attach::CounterFile;
use vmd_proto::v1::{self, CounterSample, Vm};

use super::{Vms, WITHOUT_ARGUMENTS};
use crate::process::Process;
use crate::store::document::{self, Versioned};
use crate::store::{Moment, StateDir};

const KEPT: Duration = Duration::from_secs(3600);
const INTERVAL: Duration = Duration::from_secs(1);
const FILE_SPAN: Duration = Duration::from_secs(600);
/// Several times what a busy VM needs. A VM's owner decides what its counters hold, but not how much disk they take.
const MAX_FILE_BYTES: usize = 2 << 20;
const DISCOVER_EVERY: u64 = 5;
const PRUNE_EVERY: u64 = 60;

#[derive(Clone, Serialize, Deserialize)]
struct Heading {
    process: Process,
    uid: u32,
    service: String,
    main: String,
    time_ms: Moment,
}

impl Versioned for Heading {
    const VERSION: u32 = 1;
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Value {
    Number(i64),
    Text(String),
}

/// Name, unit, variability, and whether it is supported; the numbers are the API's.
type Definition = (String, i32, i32, bool);

#[derive(Serialize, Deserialize)]
struct Line {
    time_ms: Moment,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_ms: Option<u64>,
    /// Counters that are new in this file. They are numbered from 0 in the order that they appear.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    new: Vec<Definition>,
    set: Vec<(usize, Value)>,
}

/// The file that is being written for one VM.
struct Recording {
    began: Instant,
    /// `None` after a failure, since later lines would build on the one that is missing.
    file: Option<File>,
    bytes: usize,
    last: HashMap<String, (usize, Value)>,
}

impl Recording {
    fn begin(dir: &Path, heading: &Heading) -> io::Result<Self> {
        let path = dir.join(format!("{}-{}.jsonl", heading.time_ms.0, heading.process.pid));
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?;
        file.write_all(&document::encode(heading)?).inspect_err(|_| drop(fs::remove_file(&path)))?;
        Ok(Self { began: Instant::now(), file: Some(file), bytes: 0, last: HashMap::new() })
    }

    fn is_over(&self) -> bool {
        self.began.elapsed() >= FILE_SPAN || (self.file.is_none() && self.bytes <= MAX_FILE_BYTES)
    }

    fn add(&mut self, time_ms: Moment, sample: CounterSample) -> io::Result<()> {
        let Some(mut file) = self.file.take() else { return Ok(()) };
        let mut line = Line { time_ms, cpu_ms: sample.cpu_ms, new: Vec::new(), set: Vec::new() };
        for counter in sample.counters {
            let value = match counter.value {
                Some(v1::counter::Value::Number(number)) => Value::Number(number),
                Some(v1::counter::Value::Text(text)) => Value::Text(text),
                None => continue,
            };
            let index = match self.last.get(&counter.name) {
                Some((_, last)) if *last == value => continue,
                Some((index, _)) => *index,
                None => {
                    line.new.push((counter.name.clone(), counter.unit, counter.variability, counter.supported));
                    self.last.len()
                }
            };
            line.set.push((index, value.clone()));
            self.last.insert(counter.name, (index, value));
        }
        let mut json = serde_json::to_vec(&line)?;
        json.push(b'\n');
        self.bytes += json.len();
        if self.bytes <= MAX_FILE_BYTES {
            file.write_all(&json)?;
            self.file = Some(file);
        }
        Ok(())
    }
}

struct Watched {
    vm: Vm,
    counters: CounterFile,
    recording: Option<Recording>,
}

impl Watched {
    fn sample(&mut self, dir: &Path, process: &Process) -> io::Result<()> {
        let Ok(sample) = self.counters.sample(&[], &WITHOUT_ARGUMENTS) else { return Ok(()) };
        let time_ms = Moment::now();
        self.recording.take_if(|recording| recording.is_over());
        let recording = match &mut self.recording {
            Some(recording) => recording,
            none => {
                let (service, main) = (self.vm.service.clone(), self.vm.main.clone());
                let heading = Heading { process: process.clone(), uid: self.vm.uid, service, main, time_ms };
                none.insert(Recording::begin(dir, &heading)?)
            }
        };
        recording.add(time_ms, sample)
    }
}

fn discover(vms: &Vms, mut known: HashMap<Process, Watched>) -> HashMap<Process, Watched> {
    let watch = |vm: Vm| {
        let process = Process::find(vm.pid)?;
        let watched = match known.remove(&process).filter(|watched| watched.vm.service == vm.service) {
            Some(watched) => watched,
            None => Watched { counters: CounterFile::open(vm.pid).ok()?, vm, recording: None },
        };
        Some((process, watched))
    };
    vms.list().into_iter().filter_map(watch).collect()
}

pub fn record(state: &StateDir, vms: &Vms) -> ! {
    let dir = state.history();
    let mut watched = HashMap::new();
    let (mut hosted, mut hosted_since) = (vms.names(), 0);
    let mut was_failing = false;
    let mut round = 0;
    loop {
        let began = Instant::now();
        if round % PRUNE_EVERY == 0 {
            let expired = files(&dir).filter(|(_, written)| written.elapsed() > KEPT);
            expired.for_each(|(path, _)| drop(fs::remove_file(path)));
        }
        if std::mem::replace(&mut hosted, vms.names()) != hosted {
            hosted_since = round;
        }
        // Searching the host costs far more than sampling, so it is frequent only while a service is new.
        if round % DISCOVER_EVERY == 0 || round - hosted_since < DISCOVER_EVERY {
            watched = discover(vms, watched);
        }
        let failure = watched.iter_mut().filter_map(|(process, one)| one.sample(&dir, process).err()).last();
        if let Some(error) = failure.as_ref().filter(|_| !was_failing) {
            tracing::error!("cannot record the history of counters: {error}");
        }
        was_failing = failure.is_some();
        round += 1;
        thread::sleep(INTERVAL.saturating_sub(began.elapsed()));
    }
}

/// Each with the time that it was last written.
fn files(dir: &Path) -> impl Iterator<Item = (PathBuf, Moment)> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?.modified().ok()?.into())))
}

fn open(path: &Path) -> Option<(Heading, impl Iterator<Item = Line> + use<>)> {
    let mut lines = BufReader::new(File::open(path).ok()?).split(b'\n');
    let heading = document::decode(&lines.next()?.ok()?).ok()?;
    // The last line may be half written.
    Some((heading, lines.map_while(|line| serde_json::from_slice(&line.ok()?).ok())))
}

fn replay(pid: u32, lines: impl Iterator<Item = Line>, since: Moment) -> impl Iterator<Item = CounterSample> {
    let mut counters: Vec<v1::Counter> = Vec::new();
    lines.filter_map(move |line| {
        for (name, unit, variability, supported) in line.new {
            counters.push(v1::Counter { name, unit, variability, supported, value: None });
        }
        for (index, value) in line.set {
            counters.get_mut(index)?.value = Some(match value {
                Value::Number(number) => v1::counter::Value::Number(number),
                Value::Text(text) => v1::counter::Value::Text(text),
            });
        }
        let time_ms = line.time_ms.0.cast_signed();
        (line.time_ms >= since).then(|| CounterSample { pid, time_ms, cpu_ms: line.cpu_ms, counters: counters.clone() })
    })
}

/// The samples of every VM that the service `vm` has had; failing that, of the latest VM with that pid or main class.
pub fn read(
    state: &StateDir,
    vm: &str,
    since: Moment,
    only_uid: Option<u32>,
) -> impl Iterator<Item = CounterSample> + use<> {
    let dir = state.history();
    let recent = files(&dir).filter(|(_, written)| *written >= since);
    let mut found: Vec<(Heading, PathBuf)> = recent.filter_map(|(path, _)| Some((open(&path)?.0, path))).collect();
    found.retain(|(heading, _)| only_uid.is_none_or(|uid| uid == heading.uid));
    found.sort_by_key(|(heading, _)| heading.time_ms);

    let is_service = found.iter().any(|(heading, _)| heading.service == vm);
    let is_named =
        |heading: &Heading| vm.parse().map_or(heading.main.contains(vm), |pid: u32| pid == heading.process.pid);
    let latest = found.iter().rfind(|(heading, _)| is_named(heading)).map(|(heading, _)| heading.process.clone());
    found.retain(
        |(heading, _)| if is_service { heading.service == vm } else { Some(&heading.process) == latest.as_ref() },
    );
    let opened = found.into_iter().filter_map(|(_, path)| open(&path));
    opened.flat_map(move |(heading, lines)| replay(heading.process.pid, lines, since))
}
