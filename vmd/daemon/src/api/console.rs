//! `vmd.v1.Console`.

use std::sync::Arc;

use tonic::{Request, Response, Status};
use vmd_proto::v1;
use vmd_proto::v1::console_server::Console;

use super::services::open;
use crate::access;
use crate::server::{HttpPort, host_name};

pub struct Api {
    pub port: Arc<HttpPort>,
}

#[tonic::async_trait]
impl Console for Api {
    async fn get_session(&self, request: Request<v1::GetSessionRequest>) -> Result<Response<v1::Session>, Status> {
        let (caller, _) = open(request)?;
        Ok(Response::new(v1::Session {
            caller: caller.to_string(),
            role: caller.role().to_string(),
            calls: access::calls_of(caller.role()).map(str::to_owned).collect(),
            host_name: host_name(),
            version: env!("CARGO_PKG_VERSION").into(),
            http_port: self.port.get(),
        }))
    }

    async fn open_http_port(
        &self,
        request: Request<v1::OpenHttpPortRequest>,
    ) -> Result<Response<v1::HttpPort>, Status> {
        if open(request)?.0.only_uid().is_some() {
            return Err(Status::permission_denied("only the daemon's operator may open a port"));
        }
        self.port.open().map(Response::new).map_err(|error| Status::failed_precondition(format!("{error:#}")))
    }
}
