//! The gRPC services. Wire types stay in this module and in the client commands.

mod console;
mod convert;
mod services;
mod streams;
mod waiting;

use std::convert::Infallible;
use std::sync::Arc;

use http::{Request, Response};
use tonic::body::Body;
use tonic::server::NamedService;
use tonic_health::ServingStatus;
use tower::Service;
use tower::util::BoxCloneSyncService;
use vmd_attach::{AttachService, DumpLimits};
use vmd_proto::v1::console_server::ConsoleServer;
use vmd_proto::v1::services_server::ServicesServer;
use vmd_proto::v1::{attach_server, console_server, services_server};

use crate::access::Routes;
use crate::config::Fixed;
use crate::monitor::Vms;
use crate::server::HttpPort;
use crate::supervisor::Supervisor;

fn add<S>(routes: &mut Routes, service: S)
where
    S: NamedService + Clone + Send + Sync + 'static,
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send>,
{
    routes.insert(S::NAME, BoxCloneSyncService::new(service));
}

pub async fn routes(
    supervisor: &Arc<Supervisor>,
    vms: &Arc<Vms>,
    port: Arc<HttpPort>,
    fixed: &Fixed,
) -> anyhow::Result<Routes> {
    let mut routes = Routes::new();
    add(&mut routes, ServicesServer::new(services::Api { supervisor: supervisor.clone(), vms: vms.clone() }));
    add(&mut routes, ConsoleServer::new(console::Api { port }));

    let mut limits = DumpLimits::default();
    limits.quota_bytes = fixed.spool_quota.unwrap_or(limits.quota_bytes);
    limits.concurrent = fixed.concurrent_dumps.unwrap_or(limits.concurrent);
    let mut attach = AttachService::new(vms.clone(), limits);
    if !fixed.spool_dirs.is_empty() {
        attach = attach.with_spool_directories(fixed.spool_dirs.clone());
    }
    add(&mut routes, attach.into_server());

    let (reporter, health) = tonic_health::server::health_reporter();
    for name in [services_server::SERVICE_NAME, attach_server::SERVICE_NAME, console_server::SERVICE_NAME] {
        reporter.set_service_status(name, ServingStatus::Serving).await;
    }
    add(&mut routes, health);

    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(vmd_proto::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    add(&mut routes, reflection().build_v1()?);
    add(&mut routes, reflection().build_v1alpha()?);
    Ok(routes)
}
