//! The figures that jtop shows. They come from the kernel and from counters, so reading them stops no VM.

use std::collections::HashMap;

use tonic::{Code, Status};
use vmd_proto::v1::{ListVmsRequest, StreamCountersRequest, Vm};

use crate::jstat::{Counters, rates};
use crate::session::Session;

const FREQUENCY: &str = "sun.os.hrt.frequency";
const LIVE_THREADS: &str = "java.threads.live";
const START_TIME: &str = "sun.rt.createVmBeginTime";
const POLICY: &str = "sun.gc.policy.name";
const LAST_CAUSE: &str = "sun.gc.lastCause";
const GROUPS: [&str; 3] = ["sun.gc.generation.", "sun.gc.collector.", "sun.gc.metaspace."];
const HEAP_SPACES: [(&str, &str); 4] = [
    ("Eden", "sun.gc.generation.0.space.0"),
    ("Survivor 0", "sun.gc.generation.0.space.1"),
    ("Survivor 1", "sun.gc.generation.0.space.2"),
    ("Old", "sun.gc.generation.1.space.0"),
];

/// In bytes.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub used: f64,
    pub committed: f64,
    pub max: Option<f64>,
}

pub(super) struct Collector<'a> {
    pub name: &'a str,
    pub count: f64,
    pub seconds: f64,
}

/// One JVM at one time. Rates are since the reading before.
#[derive(Clone)]
pub(super) struct Reading {
    pub vm: Vm,
    pub counters: Option<Counters>,
    pub heap: Option<Usage>,
    /// 100 is one whole core.
    pub cpu_percent: Option<f64>,
    /// Bytes in a second.
    pub allocation_rate: Option<f64>,
    pub gc_percent: Option<f64>,
}

fn usage(counters: &Counters, space: &str) -> Option<Usage> {
    let number = |name| counters.number(&format!("{space}.{name}"));
    Some(Usage { used: number("used")?, committed: number("capacity")?, max: None })
}

fn heap(counters: &Counters) -> Option<Usage> {
    let spaces = HEAP_SPACES.iter().filter_map(|(_, space)| usage(counters, space));
    let (used, committed) = spaces.map(|space| (space.used, space.committed)).reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
    let limits = (0..2).filter_map(|index| counters.number(&format!("sun.gc.generation.{index}.maxCapacity")));
    // Under G1, and ZGC which names no policy, either generation may take the whole heap.
    let max = match counters.text(POLICY) {
        None | Some("GarbageFirst") => limits.reduce(f64::max),
        Some(_) => limits.reduce(|young, old| young + old),
    };
    // HotSpot's G1 adds a word to each space, so that no capacity is ever zero.
    let unpadded = |bytes: f64| bytes - bytes % 1024.0;
    Some(Usage { used, committed: unpadded(committed), max: max.map(unpadded) })
}

impl Reading {
    fn new(vm: Vm, counters: Option<Counters>, before: Option<&Reading>) -> Self {
        let pair = before.and_then(|before| before.counters.as_ref()).zip(counters.as_ref());
        let rate = |rate: fn(&Counters, &Counters) -> Option<f64>| pair.and_then(|(before, now)| rate(before, now));
        let allocation_rate = rate(rates::allocation).map(|megabytes| megabytes * rates::MEGABYTE).or(rate(growth));
        let (cpu_percent, gc_percent) = (rate(cpu_percent), rate(rates::pause_percent));
        Self { vm, heap: counters.as_ref().and_then(heap), counters, cpu_percent, allocation_rate, gc_percent }
    }

    pub fn threads(&self) -> Option<f64> {
        self.counters.as_ref()?.number(LIVE_THREADS)
    }

    pub fn uptime_seconds(&self) -> Option<f64> {
        let counters = self.counters.as_ref()?;
        Some((counters.time_ms as f64 - counters.number(START_TIME).filter(|time| *time > 0.0)?) / 1000.0)
    }

    pub fn last_cause(&self) -> Option<&str> {
        self.counters.as_ref()?.text(LAST_CAUSE)
    }

    pub fn spaces(&self) -> Vec<(&'static str, Usage)> {
        let read = |(name, space): (_, &str)| Some((name, usage(self.counters.as_ref()?, space)?));
        let mut spaces: Vec<_> = HEAP_SPACES.into_iter().filter_map(read).collect();
        if let [(only, _)] = &mut spaces[..] {
            *only = "Heap";
        }
        spaces.extend(read(("Metaspace", "sun.gc.metaspace")));
        spaces
    }

    pub fn collectors(&self) -> Vec<Collector<'_>> {
        let read = |index| {
            let (counters, name) = (self.counters.as_ref()?, |name| format!("sun.gc.collector.{index}.{name}"));
            let seconds = counters.number(&name("time"))? / counters.number(FREQUENCY)?;
            Some(Collector {
                name: counters.text(&name("name"))?,
                count: counters.number(&name("invocations"))?,
                seconds,
            })
        };
        (0..3).filter_map(read).collect()
    }
}

fn cpu_percent(before: &Counters, now: &Counters) -> Option<f64> {
    Some(now.cpu_ms?.checked_sub(before.cpu_ms?)? as f64 / 10.0 / rates::seconds(before, now))
}

/// The allocation rate of a heap that has no eden, which is known only between collections.
fn growth(before: &Counters, now: &Counters) -> Option<f64> {
    let bytes = heap(now)?.used - heap(before)?.used;
    (bytes >= 0.0 && rates::pause_percent(before, now)? == 0.0).then(|| bytes / rates::seconds(before, now))
}

pub(super) struct Reader {
    pub session: Session,
    /// As in a VMID. Empty for every JVM.
    name: String,
    /// By pid. `None` before the first reading.
    latest: Option<HashMap<u32, Reading>>,
}

impl Reader {
    pub fn new(session: Session, name: String) -> Self {
        Self { session, name, latest: None }
    }

    pub fn has_name(&self) -> bool {
        !self.name.is_empty()
    }

    /// Busiest first. A name that matches nothing is an error only the first time.
    pub async fn read(&mut self) -> Result<Vec<Reading>, Status> {
        let request = ListVmsRequest { all: true, matching: self.name.clone() };
        let has_ended = |status: &Status| matches!(status.code(), Code::NotFound | Code::FailedPrecondition);
        let vms = match self.session.client.list_vms(request).await {
            Err(status) if self.latest.is_some() && has_ended(&status) => Vec::new(),
            reply => reply?.into_inner().vms,
        };
        let (before, mut readings) = (self.latest.take().unwrap_or_default(), Vec::new());
        for vm in vms {
            let counters = if vm.has_counters { self.counters(vm.pid).await } else { None };
            let before = before.get(&vm.pid);
            readings.push(Reading::new(vm, counters, before));
        }
        self.latest = Some(readings.iter().map(|reading| (reading.vm.pid, reading.clone())).collect());
        readings.sort_by(|a, b| b.cpu_percent.unwrap_or(0.0).total_cmp(&a.cpu_percent.unwrap_or(0.0)));
        Ok(readings)
    }

    /// `None` if the VM has just ended.
    async fn counters(&mut self, pid: u32) -> Option<Counters> {
        let names = GROUPS.into_iter().chain([FREQUENCY, LIVE_THREADS, START_TIME, POLICY, LAST_CAUSE]);
        let request =
            StreamCountersRequest { vm: pid.to_string(), names: names.map(Into::into).collect(), ..Default::default() };
        let mut samples = self.session.client.stream_counters(request).await.ok()?.into_inner();
        samples.message().await.ok()?.map(Counters::from)
    }
}
