//! `vmd.v1.Services`.

use std::sync::Arc;

use nix::sys::resource::{Resource, getrlimit};
use tonic::{Request, Response, Status};
use vmd_proto::v1;
use vmd_proto::v1::services_server::Services;

use super::convert;
use super::streams::{self, Stream};
use super::waiting::{Handle, blocking};
use crate::access::Principal;
use crate::monitor::{self, Vms};
use crate::service::{Account, Limits, dumps};
use crate::store::Moment;
use crate::supervisor::{Service, Supervisor};

type Reply<T> = Result<Response<T>, Status>;

pub struct Api {
    pub supervisor: Arc<Supervisor>,
    pub vms: Arc<Vms>,
}

pub(super) fn open<T>(request: Request<T>) -> Result<(Principal, T), Status> {
    let (_, mut extensions, message) = request.into_parts();
    Ok((extensions.remove().ok_or_else(|| Status::internal("the call did not pass the gate"))?, message))
}

fn describe(service: &Service, caller: &Principal) -> v1::Service {
    convert::service(service, caller.sees_arguments(), monitor::heap_used(service))
}

/// Root could raise a hard limit, but not on behalf of someone who could not.
fn check_limits(limits: &Limits) -> Result<(), Status> {
    for (resource, wanted, what) in [
        (Resource::RLIMIT_NOFILE, limits.open_files, "open files"),
        (Resource::RLIMIT_CORE, limits.core_bytes, "core size"),
    ] {
        let (_, hard) = getrlimit(resource).map_err(|error| Status::internal(error.to_string()))?;
        if wanted.is_some_and(|wanted| wanted > hard) {
            return Err(Status::permission_denied(format!("only the daemon's operator may raise {what} above {hard}")));
        }
    }
    Ok(())
}

impl Api {
    fn handle(&self, caller: &Principal, name: String) -> Handle {
        Handle { supervisor: self.supervisor.clone(), name, only_uid: caller.only_uid() }
    }

    /// Who a new service runs as. Only the operator has a choice, once there is a service user.
    fn account(&self, caller: &Principal, wanted: &str) -> Result<Account, Status> {
        let wanted = (!wanted.is_empty()).then(|| Account::find(wanted)).transpose();
        let wanted = wanted.map_err(|error| Status::invalid_argument(error.to_string()))?;
        let imposed = match caller {
            Principal::Operator { .. } => None,
            Principal::Member(own) => Some(*own),
            Principal::Token { .. } => self.supervisor.settings().service_user,
        };
        match (imposed, wanted) {
            (Some(imposed), Some(wanted)) if imposed.uid != wanted.uid => {
                Err(Status::permission_denied(format!("your services can run only as {}", imposed.name())))
            }
            _ => Ok(imposed.or(wanted).unwrap_or_else(Account::current)),
        }
    }

    async fn reply(&self, service: Service, caller: Principal) -> Reply<v1::Service> {
        blocking(move || Response::new(describe(&service, &caller))).await
    }

    fn find_dump(
        &self,
        caller: &Principal,
        service: String,
        name: &str,
    ) -> Result<(Service, std::fs::File, dumps::Dump), Status> {
        let service = self.handle(caller, service).get()?;
        let (file, dump) = dumps::open(&service.dir, service.uid(), name).ok_or_else(|| {
            Status::not_found(format!("{} has no dump of that name; `vmd dumps ls` shows what is kept", service.name))
        })?;
        if is_unfinished(&service, &dump) {
            return Err(Status::failed_precondition(format!("{name} is still being written")));
        }
        Ok((service, file, dump))
    }
}

fn is_unfinished(service: &Service, dump: &dumps::Dump) -> bool {
    service.status.live_vm().is_some_and(|vm| dumps::is_being_written(&service.dir, dump, vm.pid))
}

#[tonic::async_trait]
impl Services for Api {
    type StreamLogsStream = Stream<v1::LogChunk>;
    type StreamEventsStream = Stream<v1::Event>;
    type ReadKeptDumpStream = Stream<v1::KeptDumpChunk>;

    async fn create_service(&self, request: Request<v1::CreateServiceRequest>) -> Reply<v1::Service> {
        let (caller, request) = open(request)?;
        let wire = request.spec.unwrap_or_default();
        let account = self.account(&caller, &wire.user)?;
        let spec = convert::spec_from_wire(wire, account)?;
        if !matches!(caller, Principal::Operator { .. }) {
            check_limits(&spec.limits)?;
        }
        // On a task of its own, so that a failed launch is undone even if the caller hangs up.
        let creating = tokio::spawn(self.handle(&caller, request.name).create(spec));
        let service = creating.await.map_err(|error| Status::internal(error.to_string()))??;
        self.vms.forget_names();
        self.reply(service, caller).await
    }

    async fn get_service(&self, request: Request<v1::GetServiceRequest>) -> Reply<v1::Service> {
        let (caller, request) = open(request)?;
        self.reply(self.handle(&caller, request.name).get()?, caller).await
    }

    async fn list_services(&self, request: Request<v1::ListServicesRequest>) -> Reply<v1::ListServicesResponse> {
        let (caller, _) = open(request)?;
        let supervisor = self.supervisor.clone();
        let list =
            move || supervisor.list(caller.only_uid()).iter().map(|service| describe(service, &caller)).collect();
        Ok(Response::new(v1::ListServicesResponse { services: blocking(list).await? }))
    }

    async fn stop_service(&self, request: Request<v1::StopServiceRequest>) -> Reply<v1::Service> {
        let (caller, request) = open(request)?;
        self.reply(self.handle(&caller, request.name).stop().await?, caller).await
    }

    async fn restart_service(&self, request: Request<v1::RestartServiceRequest>) -> Reply<v1::Service> {
        let (caller, request) = open(request)?;
        let service = self.handle(&caller, request.name).restart().await?;
        self.vms.forget_names();
        self.reply(service, caller).await
    }

    async fn delete_service(&self, request: Request<v1::DeleteServiceRequest>) -> Reply<v1::DeleteServiceResponse> {
        let (caller, request) = open(request)?;
        self.handle(&caller, request.name).delete().await?;
        Ok(Response::new(v1::DeleteServiceResponse {}))
    }

    async fn wait_service(&self, request: Request<v1::WaitServiceRequest>) -> Reply<v1::Service> {
        let (caller, request) = open(request)?;
        self.reply(self.handle(&caller, request.name).wait().await?, caller).await
    }

    async fn stream_logs(&self, request: Request<v1::StreamLogsRequest>) -> Reply<Self::StreamLogsStream> {
        let (caller, request) = open(request)?;
        streams::logs(self.handle(&caller, request.name), request.follow, request.tail_lines).await.map(Response::new)
    }

    async fn stream_events(&self, request: Request<v1::StreamEventsRequest>) -> Reply<Self::StreamEventsStream> {
        let (caller, request) = open(request)?;
        let since = convert::duration(request.since)?.map(|span| Moment::now().earlier_by(span));
        let name = Some(request.name).filter(|name| !name.is_empty());
        streams::events(&self.supervisor.state, name, since, caller.only_uid()).map(Response::new)
    }

    async fn list_kept_dumps(&self, request: Request<v1::ListKeptDumpsRequest>) -> Reply<v1::ListKeptDumpsResponse> {
        let (caller, request) = open(request)?;
        let handle = self.handle(&caller, request.service);
        let list = move || {
            let services = match handle.name.as_str() {
                "" => handle.supervisor.list(handle.only_uid),
                _ => vec![handle.get()?],
            };
            let finished = |service: &Service| {
                let dumps = dumps::list(&service.dir, service.uid()).into_iter();
                Vec::from_iter(
                    dumps.filter(|dump| !is_unfinished(service, dump)).map(|dump| convert::dump(&service.name, dump)),
                )
            };
            Ok(Response::new(v1::ListKeptDumpsResponse { dumps: services.iter().flat_map(finished).collect() }))
        };
        blocking(list).await?
    }

    async fn read_kept_dump(&self, request: Request<v1::ReadKeptDumpRequest>) -> Reply<Self::ReadKeptDumpStream> {
        let (caller, request) = open(request)?;
        let (_, file, dump) = self.find_dump(&caller, request.service, &request.name)?;
        if request.offset > dump.bytes {
            return Err(Status::out_of_range(format!("{} has only {} bytes", dump.name, dump.bytes)));
        }
        Ok(Response::new(streams::file(file, dump.bytes, request.offset)))
    }

    async fn delete_kept_dump(&self, request: Request<v1::DeleteKeptDumpRequest>) -> Reply<v1::DeleteKeptDumpResponse> {
        let (caller, request) = open(request)?;
        let (service, _, dump) = self.find_dump(&caller, request.service, &request.name)?;
        blocking(move || dumps::remove(&service.dir, &dump)).await??;
        Ok(Response::new(v1::DeleteKeptDumpResponse {}))
    }
}
