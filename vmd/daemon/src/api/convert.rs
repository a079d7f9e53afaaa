//! Between the API's messages and what is stored.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use prost_types::Timestamp;
use tonic::Status;
use vmd_proto::v1;

use crate::service::{
    Account, DEFAULT_STOP_TIMEOUT, Engine, Event, EventKind, Exit, Limits, Phase, Restart, Spec, dumps,
};
use crate::store::{Moment, millis};
use crate::supervisor::{self, Service};

impl From<supervisor::Error> for Status {
    fn from(error: supervisor::Error) -> Self {
        use supervisor::Error::*;
        let make = match error {
            NotFound(_) => Status::not_found,
            AlreadyExists(_) => Status::already_exists,
            Invalid(_) => Status::invalid_argument,
            Unfit(_) => Status::failed_precondition,
            TooMany(_) => Status::resource_exhausted,
            Storage(_) => Status::internal,
        };
        make(error.to_string())
    }
}

fn timestamp(moment: Moment) -> Timestamp {
    SystemTime::from(moment).into()
}

pub fn duration(wire: Option<prost_types::Duration>) -> Result<Option<Duration>, Status> {
    wire.map(Duration::try_from).transpose().map_err(|_| Status::invalid_argument("a duration cannot be negative"))
}

pub fn spec_from_wire(wire: v1::ServiceSpec, account: Account) -> Result<Spec, Status> {
    let unknown = |what| Status::invalid_argument(format!("this daemon does not know that {what}"));
    let path = |text: String| (!text.is_empty()).then(|| PathBuf::from(text));
    Ok(Spec {
        engine: match wire.engine.try_into().map_err(|_| unknown("engine"))? {
            v1::Engine::Unspecified | v1::Engine::Builtin => Engine::Builtin,
            v1::Engine::Hotspot => Engine::Hotspot,
        },
        restart: match wire.restart.try_into().map_err(|_| unknown("restart policy"))? {
            v1::RestartPolicy::Unspecified | v1::RestartPolicy::No => Restart::No,
            v1::RestartPolicy::OnFailure => Restart::OnFailure,
            v1::RestartPolicy::Always => Restart::Always,
        },
        args: wire.args,
        env: wire.env.into_iter().collect(),
        dir: path(wire.dir),
        account,
        java_home: path(wire.java_home),
        stop_timeout_ms: millis(duration(wire.stop_timeout)?.unwrap_or(DEFAULT_STOP_TIMEOUT)),
        limits: Limits {
            open_files: wire.max_open_files,
            core_bytes: wire.max_core_bytes,
            memory_bytes: wire.max_memory_bytes,
            cpus: wire.max_cpus,
        },
    })
}

impl From<Engine> for v1::Engine {
    fn from(engine: Engine) -> Self {
        match engine {
            Engine::Builtin => Self::Builtin,
            Engine::Hotspot => Self::Hotspot,
        }
    }
}

impl From<Restart> for v1::RestartPolicy {
    fn from(restart: Restart) -> Self {
        match restart {
            Restart::No => Self::No,
            Restart::OnFailure => Self::OnFailure,
            Restart::Always => Self::Always,
        }
    }
}

fn spec(spec: &Spec, with_arguments: bool) -> v1::ServiceSpec {
    let text = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string()).unwrap_or_default();
    v1::ServiceSpec {
        engine: v1::Engine::from(spec.engine).into(),
        args: if with_arguments { spec.args.clone() } else { Vec::new() },
        env: spec.env.clone().into_iter().filter(|_| with_arguments).collect(),
        dir: text(&spec.dir),
        user: spec.account.name(),
        java_home: text(&spec.java_home),
        restart: v1::RestartPolicy::from(spec.restart).into(),
        stop_timeout: spec.stop_timeout().try_into().ok(),
        max_open_files: spec.limits.open_files,
        max_core_bytes: spec.limits.core_bytes,
        max_memory_bytes: spec.limits.memory_bytes,
        max_cpus: spec.limits.cpus,
    }
}

fn exit(exit: Exit) -> v1::ServiceExit {
    use v1::service_exit::Cause;
    let cause = exit.code.map(Cause::Code).or(exit.signal.map(Cause::Signal));
    v1::ServiceExit { time: Some(timestamp(exit.time_ms)), cause }
}

pub fn service(service: &Service, with_arguments: bool, heap_used_bytes: Option<u64>) -> v1::Service {
    use v1::service::State;
    let status = &service.status;
    let state = match service.phase() {
        Phase::Starting => State::Starting,
        Phase::Running => State::Running,
        Phase::Stopping => State::Stopping,
        Phase::Waiting => State::Waiting,
        Phase::Stopped => State::Stopped,
        Phase::Exited => State::Exited,
        Phase::Failed => State::Failed,
    };
    v1::Service {
        name: service.name.clone(),
        spec: Some(spec(&service.record.spec, with_arguments)),
        state: state.into(),
        pid: status.vm.as_ref().map_or(0, |vm| vm.pid),
        start_time: status.start_time_ms.map(timestamp),
        restarts: status.starts.saturating_sub(1),
        last_exit: status.last_exit.map(exit),
        launch_error: status.launch_error.clone().unwrap_or_default(),
        heap_used_bytes,
        declared: service.record.declared,
        uptime: status.live_vm().and(status.start_time_ms).and_then(|start| start.elapsed().try_into().ok()),
    }
}

pub fn event(event: Event) -> v1::Event {
    use v1::event::Kind;
    let kind = match event.kind {
        EventKind::Started => Kind::Started,
        EventKind::Restarted => Kind::Restarted,
        EventKind::Exited => Kind::Exited,
        EventKind::LaunchFailed => Kind::LaunchFailed,
        EventKind::HeapDump => Kind::HeapDump,
        EventKind::CrashReport => Kind::CrashReport,
    };
    v1::Event {
        time: Some(timestamp(event.time_ms)),
        service: event.service,
        kind: kind.into(),
        pid: event.pid.unwrap_or(0),
        exit: event.exit.map(exit),
        detail: event.detail.unwrap_or_default(),
    }
}

pub fn dump(service: &str, dump: dumps::Dump) -> v1::KeptDump {
    let kind = match dump.kind {
        dumps::Kind::HeapDump => v1::kept_dump::Kind::HeapDump,
        dumps::Kind::CrashReport => v1::kept_dump::Kind::CrashReport,
    };
    v1::KeptDump {
        service: service.into(),
        name: dump.name,
        kind: kind.into(),
        size_bytes: dump.bytes,
        write_time: Some(timestamp(dump.written)),
    }
}
