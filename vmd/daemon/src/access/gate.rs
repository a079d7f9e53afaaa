//! What every gRPC call passes through: who is it, may they, is there room, and write it down.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use tokio::time::{Interval, MissedTickBehavior, interval_at, timeout};
use tonic::body::Body;
use tonic::{Code, Status};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use super::audit::Action;
use super::policy::{self, Noted};
use super::quota::{Place, Quota};
use super::{Principal, Role, tokens};
use crate::service::Account;
use crate::store::StateDir;
use crate::supervisor::Supervisor;

const MAX_REQUEST_BYTES: usize = 1 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const LOGIN_WINDOW: Duration = Duration::from_secs(60);
/// More addresses than this with failed logins in one window are all treated as over the limit.
const MAX_FAILING_ADDRESSES: usize = 1000;
const TOKEN_RECHECK: Duration = Duration::from_secs(1);

/// gRPC services by their full names.
pub type Routes = HashMap<&'static str, BoxCloneSyncService<Request<Body>, Response<Body>, Infallible>>;

/// The other end of a connection.
#[derive(Clone, Copy)]
pub enum Peer {
    Local { account: Account, pid: i32 },
    Remote(SocketAddr),
}

impl Peer {
    pub fn is_operator(&self) -> bool {
        matches!(self, Self::Local { account, .. } if account.uid == 0 || account.uid == Account::current().uid)
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Local { pid, .. } => write!(out, "pid {pid}"),
            Self::Remote(address) => address.fmt(out),
        }
    }
}

pub struct Gate {
    supervisor: Arc<Supervisor>,
    routes: Routes,
    /// Whether the Unix socket is open to a group. The socket's permissions decide who is in it.
    admits_group: bool,
    streams: Quota,
    /// When the current window began, and the failures of each address in it.
    failed_logins: Mutex<(Instant, HashMap<IpAddr, u32>)>,
}

impl Gate {
    pub fn new(supervisor: Arc<Supervisor>, routes: Routes, admits_group: bool) -> Self {
        let failed_logins = Mutex::new((Instant::now(), HashMap::new()));
        Self { supervisor, routes, admits_group, streams: Quota::default(), failed_logins }
    }

    /// A good token is never turned away for others' failures: it cannot be guessed, and they may share its address.
    pub fn authenticate(&self, peer: Peer, headers: &HeaderMap, call: &str) -> Result<Principal, Status> {
        let refusal = match peer {
            Peer::Local { account, .. } if peer.is_operator() => return Ok(Principal::Operator { uid: account.uid }),
            Peer::Local { account, .. } if self.admits_group => return Ok(Principal::Member(account)),
            Peer::Local { .. } => Status::permission_denied("this socket admits only its owner and root"),
            Peer::Remote(address) => match self.check_token(headers) {
                Ok(principal) => return Ok(principal),
                Err(reason) => {
                    self.count_failure(address.ip())?;
                    Status::unauthenticated(reason)
                }
            },
        };
        let action = Action { who: "unknown".into(), from: peer.to_string(), call: call.into(), target: None };
        action.record(&self.supervisor.state, "unauthenticated");
        Err(refusal)
    }

    fn check_token(&self, headers: &HeaderMap) -> Result<Principal, &'static str> {
        let secret = (headers.get(http::header::AUTHORIZATION))
            .and_then(|value| value.to_str().ok()?.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or("this call needs a bearer token; make one with `vmd token create`")?
            .1;
        match tokens::verify(&self.supervisor.state, secret.trim()) {
            Ok(Some(token)) if token.has_expired() => Err("the token has expired"),
            Ok(Some(token)) => Ok(Principal::Token { id: token.id, role: token.role }),
            Ok(None) => Err("the token is wrong or has been revoked"),
            Err(error) => {
                tracing::error!("{error:#}");
                Err("the daemon cannot read this token; see its log")
            }
        }
    }

    fn count_failure(&self, address: IpAddr) -> Result<(), Status> {
        let limit = self.supervisor.settings().limits.failed_logins;
        let mut window = self.failed_logins.lock().unwrap_or_else(PoisonError::into_inner);
        if window.0.elapsed() >= LOGIN_WINDOW {
            *window = (Instant::now(), HashMap::new());
        }
        if window.1.len() < MAX_FAILING_ADDRESSES {
            let failures = window.1.entry(address).or_default();
            if *failures < limit {
                *failures += 1;
                return Ok(());
            }
        }
        let reason = format!("too many failed logins from {address}: the limit is {limit} wrong tokens a minute");
        Err(Status::resource_exhausted(reason))
    }

    pub async fn call(
        &self,
        peer: Peer,
        principal: Principal,
        request: Request<Body>,
    ) -> Result<Response<Body>, Status> {
        let state = &self.supervisor.state;
        let path = request.uri().path().to_owned();
        let unknown = || Status::unimplemented("this daemon has no such call; it may be older than the client");
        let (needed, noted) = policy::rule(&path).ok_or_else(unknown)?;
        let (service, method) = path[1..].split_once('/').ok_or_else(unknown)?;
        let route = self.routes.get(service).ok_or_else(unknown)?.clone();

        // The operator can always get in to see what is wrong.
        let limit = if peer.is_operator() { usize::MAX } else { self.supervisor.settings().limits.streams };
        let place = self.streams.take(&principal.to_string(), limit).ok_or_else(|| {
            Status::resource_exhausted(format!("{principal} already has its limit of {limit} calls and streams open"))
        })?;

        let (mut head, body) = request.into_parts();
        let (body, target) = if service.starts_with("vmd.") {
            let whole = read_request(body).await?;
            (Body::new(Full::new(whole.clone())), noted.extract(&whole))
        } else {
            // Reflection is a conversation, so its request has no end to wait for.
            debug_assert!(noted == Noted::Nothing, "{path} cannot be audited");
            (Body::new(Limited::new(body, MAX_REQUEST_BYTES)), None)
        };
        let action = Action { who: principal.to_string(), from: peer.to_string(), call: path[1..].into(), target };
        if principal.role() < needed {
            action.record(state, "denied");
            let role = principal.role();
            return Err(Status::permission_denied(format!("{method} needs the {needed} role; this token has {role}")));
        }
        // Recorded before it is done, so that a crash cannot hide it. Monitoring would drown the rest.
        let audited = needed > Role::Monitor;
        if audited {
            action.record(state, "allowed");
        }

        let watch = match &principal {
            Principal::Token { id, .. } => Some(TokenWatch::new(state.clone(), id.clone())),
            Principal::Operator { .. } | Principal::Member(_) => None,
        };
        let (only_uid, hide_arguments) = (principal.only_uid(), !principal.sees_arguments());
        head.extensions.insert(vmd_attach::Caller { only_uid, hide_arguments, ..Default::default() });
        head.extensions.insert(principal);
        let Ok(response) = route.oneshot(Request::from_parts(head, body)).await;
        let failure = Status::from_header_map(response.headers()).filter(|status| status.code() != Code::Ok);
        if let Some(status) = failure.filter(|_| audited) {
            action.record(state, &format!("failed: {:?}", status.code()));
        }
        Ok(response.map(|body| Body::new(Admitted { body, watch, _place: place })))
    }
}

async fn read_request(body: Body) -> Result<Bytes, Status> {
    match timeout(REQUEST_TIMEOUT, Limited::new(body, MAX_REQUEST_BYTES).collect()).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            Err(Status::resource_exhausted(format!("the request is over the limit of {MAX_REQUEST_BYTES} bytes")))
        }
        Ok(Err(error)) => Err(Status::cancelled(format!("the request broke off: {error}"))),
        Err(_) => Err(Status::deadline_exceeded(format!("the request did not arrive within {REQUEST_TIMEOUT:?}"))),
    }
}

struct TokenWatch {
    state: StateDir,
    id: String,
    ticks: Interval,
}

impl TokenWatch {
    fn new(state: StateDir, id: String) -> Self {
        let mut ticks = interval_at(tokio::time::Instant::now() + TOKEN_RECHECK, TOKEN_RECHECK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { state, id, ticks }
    }

    fn has_lapsed(&mut self, context: &mut Context) -> bool {
        while self.ticks.poll_tick(context).is_ready() {
            // A failure to read is no revocation.
            if tokens::find(&self.state, &self.id).is_ok_and(|token| token.is_none_or(|token| token.has_expired())) {
                return true;
            }
        }
        false
    }
}

/// A response that holds its caller's place until it ends, and ends when their token does.
struct Admitted {
    body: Body,
    watch: Option<TokenWatch>,
    _place: Place,
}

impl http_body::Body for Admitted {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        if self.watch.as_mut().is_some_and(|watch| watch.has_lapsed(context)) {
            (self.body, self.watch) = (Body::empty(), None);
            let mut trailers = HeaderMap::new();
            let added = Status::unauthenticated("the token has expired or been revoked").add_header(&mut trailers);
            return Poll::Ready(Some(added.map(|()| Frame::trailers(trailers))));
        }
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
