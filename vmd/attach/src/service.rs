//! The `vmd.v1.Attach` service. Waiting for a VM happens on blocking threads, so a stuck one delays nobody else.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::stream::{self, StreamExt};
use tokio::sync::Semaphore;
use tokio::time::MissedTickBehavior;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status};
use vmd_proto::v1::attach_server::{Attach, AttachServer};
use vmd_proto::v1::get_report_request::Kind;
use vmd_proto::v1::*;

use crate::classes::calls::{self, Detail};
use crate::counters::{self, CounterFile};
use crate::error::Error;
use crate::outside::{self, Inspection};
use crate::profile::Recording;
use crate::socket::{Patience, Target};
use crate::spool::{DumpLimits, Spool};
use crate::{Caller, History, Host, busy, classes, discovery, leaks, parse, transfer};

const MAX_COUNTER_NAMES: usize = 1024;
const MAX_SAMPLE_INTERVAL: Duration = Duration::from_secs(366 * 24 * 3600);
const MAX_TICK_ROUNDING: Duration = Duration::from_millis(20);
const DEFAULT_BUSY_INTERVAL: Duration = Duration::from_millis(500);
const MAX_BUSY_INTERVAL: Duration = Duration::from_secs(60);

type Reply<T> = Result<Response<T>, Status>;

/// Serves the JVMs of this host.
pub struct AttachService {
    host: Arc<dyn Host>,
    spool: Arc<Spool>,
    /// An analysis takes about as much memory as its dump has bytes, so these are limited as dumps are.
    analyses: Arc<Semaphore>,
}

impl AttachService {
    pub fn new(host: Arc<dyn Host>, limits: DumpLimits) -> Self {
        Self {
            host,
            analyses: Arc::new(Semaphore::new(limits.concurrent.min(Semaphore::MAX_PERMITS))),
            spool: Arc::new(Spool::new(limits)),
        }
    }

    /// Sets where VMs write their dumps, in place of `/var/tmp` and `/tmp`. A dump goes to the first directory that,
    /// as the VM sees it, is writable for the VM's user and has room.
    pub fn with_spool_directories(self, directories: Vec<PathBuf>) -> Self {
        let mut spool = Spool::new(self.spool.limits.clone());
        (spool.directories, spool.destination) = (directories, self.spool.destination.clone());
        Self { spool: Arc::new(spool), ..self }
    }

    /// For a client in this process: a VM of our own user dumps beside `file`, and the whole dump then replaces it.
    /// Other dumps must be fetched as usual.
    pub fn with_destination(self, file: Option<PathBuf>) -> Self {
        let mut spool = Spool::new(self.spool.limits.clone());
        (spool.directories, spool.destination) = (self.spool.directories.clone(), file);
        Self { spool: Arc::new(spool), ..self }
    }

    /// Where VMs write their dumps.
    pub fn spool_directories(&self) -> &[PathBuf] {
        &self.spool.directories
    }

    pub fn into_server(self) -> AttachServer<Self> {
        AttachServer::new(self)
    }

    /// Finds the VM and does `work` on it. `detail` follows the pid in the request's subject.
    async fn with_target<T: Send + 'static>(
        &self,
        (vm, caller): (String, Caller),
        detail: String,
        work: impl FnOnce(Target) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Status> {
        // Dropped with this future, which tells the blocking thread to give up.
        let wanted = Arc::new(());
        let (host, request) = (Arc::clone(&self.host), Arc::downgrade(&wanted));
        blocking(move || {
            let process = discovery::resolve(&vm, &*host, &caller)?;
            caller.subject.get_or_init(|| format!("pid {} {detail}", process.pid).trim_end().to_owned());
            Ok(work(Target { process, request })?)
        })
        .await
    }

    async fn answer<T: Send + 'static>(
        &self,
        vm: (String, Caller),
        work: impl FnOnce(Target) -> Result<T, Error> + Send + 'static,
    ) -> Reply<T> {
        self.with_target(vm, String::new(), work).await.map(Response::new)
    }

    async fn observe(
        &self,
        vm: (String, Caller),
        method: String,
        filter: Option<CallFilter>,
        detail: Detail,
    ) -> Reply<BoxStream<CallEvent>> {
        let request = move |target| calls::request(&target, &method, filter.unwrap_or_default(), detail);
        self.with_target(vm, String::new(), request).await?.into_events().await.map(Response::new)
    }
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Status> + Send + 'static,
) -> Result<T, Status> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Status::internal(error.to_string()))?
}

fn split<T>(request: Request<T>) -> (T, Caller) {
    let (_, mut extensions, message) = request.into_parts();
    (message, extensions.remove().unwrap_or_default())
}

fn thread_dump(target: &Target, locks: bool, extended: bool) -> Result<GetThreadDumpResponse, Error> {
    let options = [locks.then_some("-l"), extended.then_some("-e")].into_iter().flatten().collect::<Vec<_>>().join(" ");
    // Finding the owned synchronizers walks the heap.
    let text =
        target.execute("threaddump", [&options, "", ""], if locks { Patience::Long } else { Patience::Brief })?;
    let (threads, deadlocks) = parse::thread_dump(&String::from_utf8_lossy(&text));
    Ok(GetThreadDumpResponse { threads, deadlocks, text })
}

/// The recorded samples, at most one per interval.
fn recorded_samples(history: History, request: StreamCountersRequest, caller: Caller) -> BoxStream<CounterSample> {
    let mut last_period = None;
    let history: History = Box::new(history.filter_map(move |mut sample| {
        let period = Some(sample.time_ms.unsigned_abs() / request.interval_ms.max(1));
        if std::mem::replace(&mut last_period, period) == period {
            return None;
        }
        sample.counters.retain(|counter| counters::selects(&request.names, &counter.name));
        if caller.hide_arguments {
            counters::hide_arguments(&mut sample.counters);
        }
        Some(sample)
    }));
    Box::pin(stream::try_unfold(history, |mut history| blocking(|| Ok(history.next().map(|next| (next, history))))))
}

/// Samples at once and then at every interval, until the VM ends.
/// One interval from now, rounded up to a grid that all streams share. Waking once for many costs much less than waking
/// for each.
fn first_tick(interval: Duration) -> tokio::time::Instant {
    static ORIGIN: LazyLock<tokio::time::Instant> = LazyLock::new(tokio::time::Instant::now);
    let step = (interval / 5).min(MAX_TICK_ROUNDING).as_micros();
    *ORIGIN + Duration::from_micros((ORIGIN.elapsed() + interval).as_micros().next_multiple_of(step) as u64)
}

fn live_samples(file: CounterFile, request: StreamCountersRequest, caller: Caller) -> BoxStream<CounterSample> {
    let count = match (request.interval_ms, request.count) {
        (0, _) => 1,
        (_, 0) => usize::MAX,
        (_, count) => count as usize,
    };
    let interval = Duration::from_millis(request.interval_ms.max(1)).min(MAX_SAMPLE_INTERVAL);
    let mut ticks = tokio::time::interval_at(first_tick(interval), interval);
    // A client that stalls gets the present when it returns, not a burst of identical samples.
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let later = stream::poll_fn(move |context| ticks.poll_tick(context).map(|_| Some(())));
    let mut selection = vmd_perfdata::Selection::default();
    let sample = move |()| file.sample_again(&mut selection, &request.names, &caller);
    let samples = stream::iter([()]).chain(later).take(count).map(sample);
    let until_exit = samples.take_while(|sample| std::future::ready(!matches!(sample, Err(Error::NoProcess(_)))));
    Box::pin(until_exit.map(|sample| sample.map_err(Status::from)))
}

#[tonic::async_trait]
impl Attach for AttachService {
    type StreamCountersStream = BoxStream<CounterSample>;
    type DumpHeapStream = BoxStream<HeapDumpPart>;
    type ResumeHeapDumpStream = BoxStream<HeapDumpPart>;
    type TraceCallsStream = BoxStream<CallEvent>;
    type WatchCallsStream = BoxStream<CallEvent>;

    async fn list_vms(&self, request: Request<ListVmsRequest>) -> Reply<ListVmsResponse> {
        let (request, caller) = split(request);
        let host = Arc::clone(&self.host);
        blocking(move || {
            let mut vms = match &*request.matching {
                "" => discovery::list_vms(request.all, &caller),
                name => discovery::matching(name, &*host, &caller)?,
            };
            vms.iter_mut().for_each(|vm| vm.service = host.service_name(vm.pid).unwrap_or_default());
            Ok(Response::new(ListVmsResponse { vms }))
        })
        .await
    }

    async fn stream_counters(&self, request: Request<StreamCountersRequest>) -> Reply<Self::StreamCountersStream> {
        let (request, caller) = split(request);
        if request.names.len() > MAX_COUNTER_NAMES {
            return Err(Error::Invalid(format!("ask for at most {MAX_COUNTER_NAMES} counter names")).into());
        }
        let open = |target: Target| Ok((target.process.pid, CounterFile::open_process(target.process)?));
        let opened = self.with_target((request.vm.clone(), caller.clone()), String::new(), open).await;
        if request.since_ms == 0 {
            return Ok(Response::new(live_samples(opened?.1, request, caller)));
        }
        let host = Arc::clone(&self.host);
        blocking(move || {
            // A service's history spans its restarts, and outlives its VM.
            let vm = match &opened {
                Ok((pid, _)) if host.service_pid(&request.vm, &caller).is_none() => pid.to_string(),
                _ => request.vm.clone(),
            };
            let mut history = host.history(&vm, Duration::from_millis(request.since_ms), &caller)?.peekable();
            let live = match opened {
                Ok((_, file)) => live_samples(file, request.clone(), caller.clone()),
                Err(status) if history.peek().is_none() => return Err(status),
                Err(_) => Box::pin(stream::empty()),
            };
            let samples = recorded_samples(Box::new(history), request, caller).chain(live);
            Ok(Response::new(Box::pin(samples) as BoxStream<_>))
        })
        .await
    }

    async fn get_flags(&self, request: Request<GetFlagsRequest>) -> Reply<GetFlagsResponse> {
        let (GetFlagsRequest { vm, name, all }, caller) = split(request);
        self.answer((vm, caller), move |target| {
            let text = match (&*name, all) {
                ("", true) => target.jcmd("VM.flags -all", Patience::Brief)?,
                ("", false) => target.jcmd("VM.flags", Patience::Brief)?,
                (name, _) => target.execute("printflag", [name, "", ""], Patience::Brief)?,
            };
            let printed = String::from_utf8_lossy(&text);
            if !name.is_empty() && !printed.starts_with("-XX:") {
                return Err(Error::Refused(printed.trim().to_owned()));
            }
            let flags =
                if all && name.is_empty() { parse::flag_table(&printed) } else { parse::flag_options(&printed) };
            Ok(GetFlagsResponse { flags, text })
        })
        .await
    }

    async fn set_flag(&self, request: Request<SetFlagRequest>) -> Reply<SetFlagResponse> {
        let (SetFlagRequest { vm, name, value }, caller) = split(request);
        self.with_target((vm, caller), name.clone(), move |target| {
            let is_boolean = || {
                let printed = target.execute("printflag", [&name, "", ""], Patience::Brief)?;
                Ok::<_, Error>(printed.starts_with(b"-XX:+") || printed.starts_with(b"-XX:-"))
            };
            // JDK 8 takes only digits.
            let value = match &*value {
                "true" if is_boolean()? => "1",
                "false" if is_boolean()? => "0",
                other => other,
            };
            target.execute("setflag", [&name, value, ""], Patience::Brief).map(|_| Response::new(SetFlagResponse {}))
        })
        .await
    }

    async fn get_properties(&self, request: Request<GetPropertiesRequest>) -> Reply<GetPropertiesResponse> {
        let (request, caller) = split(request);
        self.answer((request.vm, caller), |target| {
            let text = target.jcmd("VM.system_properties", Patience::Brief)?;
            Ok(GetPropertiesResponse { properties: parse::properties(&String::from_utf8_lossy(&text)), text })
        })
        .await
    }

    async fn get_histogram(&self, request: Request<GetHistogramRequest>) -> Reply<GetHistogramResponse> {
        let (GetHistogramRequest { vm, live, parallel, force }, caller) = split(request);
        self.answer((vm, caller), move |target| {
            let text = if force {
                refuse_live_from_outside(live)?;
                outside::inspect_process(&target, &Inspection::Histogram)?
            } else {
                let threads = parallel.map(|threads| threads.to_string()).unwrap_or_default();
                target.execute("inspectheap", [if live { "-live" } else { "-all" }, "", &threads], Patience::Long)?
            };
            Ok(GetHistogramResponse { rows: parse::histogram(&String::from_utf8_lossy(&text)), text })
        })
        .await
    }

    async fn get_thread_dump(&self, request: Request<GetThreadDumpRequest>) -> Reply<GetThreadDumpResponse> {
        let (GetThreadDumpRequest { vm, locks, extended, force, mixed }, caller) = split(request);
        self.answer((vm, caller), move |target| {
            if force || mixed {
                let text = outside::inspect_process(&target, &Inspection::Stacks { locks, mixed })?;
                return Ok(GetThreadDumpResponse { text, ..GetThreadDumpResponse::default() });
            }
            thread_dump(&target, locks, extended)
        })
        .await
    }

    async fn get_busy_threads(&self, request: Request<GetBusyThreadsRequest>) -> Reply<GetBusyThreadsResponse> {
        let (GetBusyThreadsRequest { vm, limit, interval_ms, locks, extended }, caller) = split(request);
        let interval = if interval_ms == 0 { DEFAULT_BUSY_INTERVAL } else { Duration::from_millis(interval_ms.into()) };
        if interval > MAX_BUSY_INTERVAL {
            return Err(Error::Invalid("threads can be measured for at most a minute".to_owned()).into());
        }
        self.answer((vm, caller), move |target| {
            let shares = busy::measure(&target, interval)?;
            let dump = thread_dump(&target, locks, extended)?;
            let mut threads = busy::rank(shares, dump.threads);
            if limit > 0 {
                threads.truncate(limit as usize);
            }
            Ok(GetBusyThreadsResponse { threads, deadlocks: dump.deadlocks })
        })
        .await
    }

    async fn record_profile(&self, request: Request<RecordProfileRequest>) -> Reply<Profile> {
        let (request, caller) = split(request);
        let recording = Recording::new(&request)?;
        self.answer((request.vm, caller), move |target| recording.run(&target)).await
    }

    async fn get_report(&self, request: Request<GetReportRequest>) -> Reply<GetReportResponse> {
        let (request, caller) = split(request);
        let (kind, force) = (request.kind(), request.force);
        self.answer((request.vm, caller), move |target| {
            let text = match (kind, force) {
                (Kind::CommandLine, false) => target.jcmd("VM.command_line", Patience::Brief),
                (Kind::Finalizers, false) => target.jcmd("GC.finalizer_info", Patience::Brief),
                (Kind::ClassLoaders, false) => target.jcmd("VM.classloader_stats", Patience::Brief),
                (Kind::RegionMap, false) => target.jcmd("GC.region_map", Patience::Brief),
                (Kind::Finalizers, true) => outside::inspect_process(&target, &Inspection::Finalizers),
                (Kind::ClassLoaders, true) => outside::inspect_process(&target, &Inspection::ClassLoaders),
                (Kind::HeapSummary, true) => outside::inspect_process(&target, &Inspection::HeapSummary),
                _ => Err(Error::Invalid(format!("there is no report {} with force = {force}", kind.as_str_name()))),
            }?;
            Ok(GetReportResponse { text })
        })
        .await
    }

    async fn dump_heap(&self, request: Request<DumpHeapRequest>) -> Reply<Self::DumpHeapStream> {
        let (request, caller) = split(request);
        refuse_live_from_outside(request.force && request.live)?;
        let (spool, compress) = (Arc::clone(&self.spool), request.compress);
        let runtime = tokio::runtime::Handle::current();
        let id = self
            .with_target((request.vm.clone(), caller.clone()), String::new(), move |target| {
                let id = spool.create(&target, &request)?;
                // Started here, so that a caller who leaves just now leaks nothing.
                runtime.spawn(spool.expire(id.clone()));
                Ok(id)
            })
            .await?;
        transfer::parts(Arc::clone(&self.spool), id, 0, compress, &caller).map(Response::new)
    }

    async fn resume_heap_dump(&self, request: Request<ResumeHeapDumpRequest>) -> Reply<Self::ResumeHeapDumpStream> {
        let (ResumeHeapDumpRequest { id, offset, compress }, caller) = split(request);
        transfer::parts(Arc::clone(&self.spool), id, offset, compress, &caller).map(Response::new)
    }

    async fn release_heap_dump(&self, request: Request<ReleaseHeapDumpRequest>) -> Reply<ReleaseHeapDumpResponse> {
        let (request, caller) = split(request);
        let dump = self.spool.get(&request.id, &caller)?;
        self.spool.release(&request.id);
        // The caller need not wait while the file system frees the blocks.
        tokio::task::spawn_blocking(|| drop(dump));
        Ok(Response::new(ReleaseHeapDumpResponse {}))
    }

    async fn find_leaks(&self, request: Request<FindLeaksRequest>) -> Reply<HeapReport> {
        let (request, caller) = split(request);
        let place = Arc::clone(&self.analyses).try_acquire_owned().map_err(|_| {
            let limit = self.spool.limits.concurrent;
            Error::Limit(format!("the limit of {limit} concurrent heap analyses is reached: try again later"))
        })?;
        let spool = Arc::clone(&self.spool);
        self.answer((request.vm, caller), move |target| {
            let _place = place;
            leaks::find(&spool, &target)
        })
        .await
    }

    async fn run_command(&self, request: Request<RunCommandRequest>) -> Reply<RunCommandResponse> {
        let (RunCommandRequest { vm, command }, caller) = split(request);
        let name = command.split_whitespace().next().unwrap_or_default().to_owned();
        self.with_target((vm, caller), name, move |target| {
            let text = target.jcmd(&command, Patience::Long)?;
            let failure =
                parse::command_failure(&command, &String::from_utf8_lossy(&text)).unwrap_or_default().to_owned();
            Ok(Response::new(RunCommandResponse { text, failure }))
        })
        .await
    }

    async fn list_classes(&self, request: Request<ListClassesRequest>) -> Reply<ListClassesResponse> {
        let (ListClassesRequest { vm, pattern }, caller) = split(request);
        let list = move |target| Ok(ListClassesResponse { classes: classes::list(&target, &pattern)? });
        self.answer((vm, caller), list).await
    }

    async fn get_class(&self, request: Request<GetClassRequest>) -> Reply<GetClassResponse> {
        let (GetClassRequest { vm, name, loader }, caller) = split(request);
        let get = move |target| Ok(GetClassResponse { class_file: classes::get(&target, &name, &loader)? });
        self.answer((vm, caller), get).await
    }

    async fn redefine_classes(&self, request: Request<RedefineClassesRequest>) -> Reply<RedefineClassesResponse> {
        let (RedefineClassesRequest { vm, class_files, loader }, caller) = split(request);
        self.answer((vm, caller), move |target| {
            Ok(RedefineClassesResponse { classes: classes::redefine(&target, &class_files, &loader)? })
        })
        .await
    }

    async fn trace_calls(&self, request: Request<TraceCallsRequest>) -> Reply<Self::TraceCallsStream> {
        let (TraceCallsRequest { vm, method, filter }, caller) = split(request);
        self.observe((vm, caller), method, filter, Detail::Callees).await
    }

    async fn watch_calls(&self, request: Request<WatchCallsRequest>) -> Reply<Self::WatchCallsStream> {
        let (WatchCallsRequest { vm, method, filter, depth }, caller) = split(request);
        self.observe((vm, caller), method, filter, Detail::Values { depth }).await
    }
}

fn refuse_live_from_outside(live: bool) -> Result<(), Error> {
    if live { Err(Error::Invalid("`live` needs a collection, which -F cannot start".to_owned())) } else { Ok(()) }
}
