//! Serves each connection on a task of its own, within the limits on their number and idleness.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{Method, Request, Response, StatusCode, header};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::time::sleep;
use tonic::body::Body;
use tonic::{Code, Status};

use super::listen::{Accepted, Listener, Stream};
use crate::access::{Gate, Peer, Principal, Quota};
use crate::console;
use crate::monitor::{Vms, metrics};
use crate::supervisor::Supervisor;

/// A connection that has shown no good token after this long is closed.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);
const KEEP_ALIVE: Duration = Duration::from_secs(30);
/// How many connections over the limit are served only to be told so. Any more are just closed.
const MAX_REFUSED: usize = 64;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const H2: &[u8] = b"h2";

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Grpc,
    Http,
}

pub struct Server {
    gate: Gate,
    supervisor: Arc<Supervisor>,
    vms: Arc<Vms>,
    connections: Quota,
}

struct Connection {
    server: Arc<Server>,
    peer: Peer,
    /// The limit on connections, if this one is over it.
    over_limit: Option<usize>,
    /// Set by any call, read by the login timer. Nothing else depends on it, so no ordering is needed.
    logged_in: AtomicBool,
}

impl Server {
    pub fn new(gate: Gate, supervisor: Arc<Supervisor>, vms: Arc<Vms>) -> Self {
        Self { gate, supervisor, vms, connections: Quota::default() }
    }

    pub async fn accept(self: Arc<Self>, listener: Listener, protocol: Protocol) {
        loop {
            match listener.accept().await {
                Ok(accepted) => drop(tokio::spawn(self.clone().admit(accepted, protocol))),
                Err(error) => {
                    tracing::warn!("cannot accept a connection on {listener}: {error}");
                    sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }

    async fn admit(self: Arc<Self>, accepted: Accepted, protocol: Protocol) {
        let peer = accepted.peer;
        let limit = self.supervisor.settings().limits.connections;
        let place = match peer.is_operator() {
            true => self.connections.take("operator", usize::MAX),
            false => self.connections.take("served", limit),
        };
        let over_limit = place.is_none().then_some(limit);
        let Some(_place) = place.or_else(|| self.connections.take("refused", MAX_REFUSED)) else { return };
        let logged_in = AtomicBool::new(over_limit.is_none() && matches!(peer, Peer::Local { .. }));
        let connection = Arc::new(Connection { server: self, peer, over_limit, logged_in });
        let never_logged_in = async {
            sleep(LOGIN_TIMEOUT).await;
            if connection.logged_in.load(Ordering::Relaxed) {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            outcome = connection.clone().serve(accepted, protocol) => if let Err(error) = outcome {
                tracing::debug!("the connection from {peer} broke: {error}");
            },
            () = never_logged_in => {}
        }
    }
}

impl Connection {
    async fn serve(self: Arc<Self>, accepted: Accepted, protocol: Protocol) -> anyhow::Result<()> {
        let mut is_h2 = protocol == Protocol::Grpc;
        let is_tls = accepted.tls.is_some();
        let stream: Box<dyn Stream> = match accepted.tls {
            Some(tls) => {
                let secured = tls.accept(accepted.stream).await?;
                is_h2 |= secured.get_ref().1.alpn_protocol() == Some(H2);
                Box::new(secured)
            }
            None => accepted.stream,
        };
        // Clients queue silently at HTTP/2's own limit, so it is set above the one that the gate explains.
        let streams = self.server.supervisor.settings().limits.streams.saturating_add(100);
        let service = service_fn(move |request: Request<Incoming>| {
            let (connection, request) = (self.clone(), request.map(Body::new));
            async move {
                Ok::<_, Infallible>(match protocol {
                    Protocol::Grpc => connection.grpc(request).await,
                    Protocol::Http if request.uri().path() == "/metrics" => {
                        connection.metrics(request).await.map(Body::new)
                    }
                    Protocol::Http => console::answer(request, connection.as_client(), is_tls).await,
                })
            }
        });
        if is_h2 {
            http2::Builder::new(TokioExecutor::new())
                .timer(TokioTimer::new())
                .keep_alive_interval(KEEP_ALIVE)
                .keep_alive_timeout(KEEP_ALIVE)
                .max_concurrent_streams(u32::try_from(streams).ok())
                .serve_connection(TokioIo::new(stream), service)
                .await?;
        } else {
            http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service).await?;
        }
        Ok(())
    }

    fn log_in(&self, request: &Request<Body>) -> Result<Principal, Status> {
        if let Some(limit) = self.over_limit {
            return Err(Status::resource_exhausted(format!("the daemon has its limit of {limit} connections open")));
        }
        let call = request.uri().path().trim_start_matches('/');
        let principal = self.server.gate.authenticate(self.peer, request.headers(), call)?;
        self.logged_in.store(true, Ordering::Relaxed);
        Ok(principal)
    }

    async fn grpc(&self, request: Request<Body>) -> Response<Body> {
        match self.log_in(&request) {
            Ok(principal) => {
                self.server.gate.call(self.peer, principal, request).await.unwrap_or_else(Status::into_http)
            }
            Err(refusal) => refusal.into_http(),
        }
    }

    /// Makes calls as if this connection's peer had sent them.
    fn as_client(self: &Arc<Self>) -> vmd_tools::client::Connection {
        let connection = self.clone();
        vmd_tools::client::Connection::new(tower::service_fn(move |request| {
            let connection = connection.clone();
            async move { Ok(connection.grpc(request).await) }
        }))
    }

    async fn metrics(&self, request: Request<Body>) -> Response<String> {
        match self.log_in(&request) {
            Err(refusal) if refusal.code() == Code::ResourceExhausted => {
                page(StatusCode::TOO_MANY_REQUESTS, format!("{}\n", refusal.message()))
            }
            Err(refusal) => {
                let mut response = page(StatusCode::UNAUTHORIZED, format!("{}\n", refusal.message()));
                response.headers_mut().insert(header::WWW_AUTHENTICATE, header::HeaderValue::from_static("Bearer"));
                response
            }
            Ok(_) if ![Method::GET, Method::HEAD].contains(request.method()) => {
                page(StatusCode::METHOD_NOT_ALLOWED, "use GET\n".into())
            }
            // Every role may monitor.
            Ok(_) => {
                let (supervisor, vms) = (self.server.supervisor.clone(), self.server.vms.clone());
                match tokio::task::spawn_blocking(move || metrics::page(&supervisor, &vms)).await {
                    Ok(text) => page(StatusCode::OK, text),
                    Err(error) => page(StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
                }
            }
        }
    }
}

fn page(status: StatusCode, text: String) -> Response<String> {
    let mut response = Response::new(text);
    *response.status_mut() = status;
    let kind = header::HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(header::CONTENT_TYPE, kind);
    response
}
