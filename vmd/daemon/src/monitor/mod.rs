//! What the daemon learns from VMs' counters: heap use, metrics and history.

pub mod history;
pub mod metrics;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tonic::Status;
use vmd_attach::{Caller, CounterFile, History, Host};
use vmd_proto::v1::Vm;
use vmd_proto::v1::counter::Value;

use crate::store::Moment;
use crate::supervisor::{Error, Service, Supervisor};

/// Listing asks for the name of every VM in turn; this makes that one pass over the services.
const NAMES_LIFETIME: Duration = Duration::from_millis(100);

/// Nothing that the daemon keeps or publishes may hold a command line.
static WITHOUT_ARGUMENTS: LazyLock<Caller> = LazyLock::new(|| Caller { hide_arguments: true, ..Caller::default() });

/// Services' names by their VMs' pids.
type Names = Arc<HashMap<u32, String>>;

/// The host's JVMs, with the names that they are hosted under.
pub struct Vms {
    supervisor: Arc<Supervisor>,
    names: Mutex<Option<(Instant, Names)>>,
}

impl Vms {
    pub fn new(supervisor: Arc<Supervisor>) -> Self {
        Self { supervisor, names: Mutex::default() }
    }

    pub fn forget_names(&self) {
        *self.names.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    fn names(&self) -> Names {
        let mut cache = self.names.lock().unwrap_or_else(PoisonError::into_inner);
        cache.take_if(|(read, _)| read.elapsed() > NAMES_LIFETIME);
        let (_, names) = cache.get_or_insert_with(|| {
            let services = self.supervisor.list(None).into_iter();
            let names = services.filter_map(|service| Some((service.status.live_vm()?.pid, service.name))).collect();
            (Instant::now(), Arc::new(names))
        });
        names.clone()
    }

    /// Every JVM that publishes counters.
    fn list(&self) -> Vec<Vm> {
        let named = |vm: Vm| Vm { service: self.service_name(vm.pid).unwrap_or_default(), ..vm };
        vmd_attach::list_vms(false, &WITHOUT_ARGUMENTS).into_iter().map(named).collect()
    }
}

impl Host for Vms {
    fn service_pid(&self, name: &str, caller: &Caller) -> Option<Result<u32, Status>> {
        match self.supervisor.get(name, caller.only_uid) {
            Ok(service) => Some(
                (service.status.live_vm().map(|vm| vm.pid))
                    .ok_or_else(|| Status::failed_precondition(format!("the service {name} is not running"))),
            ),
            Err(Error::NotFound(_) | Error::Invalid(_)) => None,
            Err(error) => Some(Err(error.into())),
        }
    }

    fn service_name(&self, pid: u32) -> Option<String> {
        self.names().get(&pid).cloned()
    }

    fn history(&self, vm: &str, since: Duration, caller: &Caller) -> Result<History, Status> {
        Ok(Box::new(history::read(&self.supervisor.state, vm, Moment::now().earlier_by(since), caller.only_uid)))
    }
}

/// One VM's counters at one moment, by name.
struct Counters(HashMap<String, Value>);

impl Counters {
    fn read(pid: u32) -> Option<Self> {
        let sample = CounterFile::open(pid).ok()?.sample(&[], &WITHOUT_ARGUMENTS).ok()?;
        Some(Self(sample.counters.into_iter().filter_map(|counter| Some((counter.name, counter.value?))).collect()))
    }

    fn number(&self, name: &str) -> Option<f64> {
        match self.0.get(name)? {
            Value::Number(number) => Some(*number as f64),
            Value::Text(_) => None,
        }
    }

    fn text(&self, name: &str) -> Option<&str> {
        match self.0.get(name)? {
            Value::Text(text) => Some(text),
            Value::Number(_) => None,
        }
    }

    /// The sum of those that exist; `None` if none does.
    fn sum(&self, names: impl IntoIterator<Item: AsRef<str>>) -> Option<f64> {
        names.into_iter().filter_map(|name| self.number(name.as_ref())).reduce(|sum, number| sum + number)
    }

    /// `quantity` is `used`, `capacity` or `maxCapacity`.
    fn spaces(&self, spaces: &[(u8, u8)], quantity: &str) -> Option<f64> {
        self.sum(
            spaces.iter().map(|(generation, space)| format!("sun.gc.generation.{generation}.space.{space}.{quantity}")),
        )
    }

    fn heap(&self, quantity: &str) -> Option<f64> {
        self.spaces(&[(0, 0), (0, 1), (0, 2), (1, 0)], quantity)
    }
}

/// Blocks for a few seconds at most, if the VM is still starting.
pub fn heap_used(service: &Service) -> Option<u64> {
    // Only after those seconds would it be clear that no counters are coming.
    let is_silent = |arg: &String| arg == "-XX:-UsePerfData" || arg == "-XX:+PerfDisableSharedMem";
    let vm = service.status.live_vm().filter(|_| !service.record.spec.args.iter().any(is_silent))?;
    Counters::read(vm.pid)?.heap("used").map(|bytes| bytes as u64)
}
