//! The web console: a page, and a bridge from its requests to gRPC.
//!
//! The bridge is one more client of the daemon. It passes the browser's token on with each call and decides nothing, so
//! roles, limits and the audit log are the gate's. The token is never a cookie, so no other site can make a browser
//! send it.

mod bridge;
mod download;
mod files;

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use tonic::body::Body;
use tonic::{Code, Status};
use tower::ServiceExt;
use vmd_tools::client::Connection;
use vmd_tools::web;

/// The page's own scripts and styles, and no way to turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
/// A request is read before its token is checked, and the page sends only short ones.
const MAX_REQUEST_BYTES: usize = 64 << 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Over TLS, the certificate keeps a site from pointing its own name here. Without, the name must be loopback's.
pub async fn answer(request: Request<Body>, daemon: Connection, is_tls: bool) -> Response<Body> {
    let rebound = web::foreign_name(&request).filter(|_| !is_tls);
    if let Some(reason) = rebound.or_else(|| web::foreign_site(&request)) {
        return text(StatusCode::FORBIDDEN, reason);
    }
    let (head, body) = request.into_parts();
    let path = head.uri.path();
    let reads = [Method::GET, Method::HEAD].contains(&head.method);
    match (path.strip_prefix("/call/"), files::find(path)) {
        (Some(call), _) if head.method == Method::POST => {
            let daemon = with_token(daemon, head.headers.get(header::AUTHORIZATION).cloned());
            let answer = async { bridge::call(daemon, call, &read(body).await?).await };
            answer.await.unwrap_or_else(|status| bridge::failure(&status))
        }
        _ if path == "/download" && head.method == Method::POST => {
            let answer = async { download::start(daemon, &read(body).await?).await };
            answer.await.unwrap_or_else(|status| text(http_status(&status), status.message()))
        }
        (_, Some((kind, content))) if reads => response(StatusCode::OK, kind, Body::new(content.to_owned())),
        (None, None) if path != "/download" => text(StatusCode::NOT_FOUND, "try / or /metrics"),
        _ => text(StatusCode::METHOD_NOT_ALLOWED, if reads { "use POST" } else { "this method is not for this path" }),
    }
}

fn with_token(daemon: Connection, authorization: Option<header::HeaderValue>) -> Connection {
    Connection::new(daemon.map_request(move |mut request: Request<Body>| {
        request.headers_mut().extend(authorization.clone().map(|value| (header::AUTHORIZATION, value)));
        request
    }))
}

async fn read(body: Body) -> Result<Bytes, Status> {
    match tokio::time::timeout(REQUEST_TIMEOUT, Limited::new(body, MAX_REQUEST_BYTES).collect()).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes()),
        Ok(Err(error)) => {
            Err(Status::invalid_argument(format!("cannot read {MAX_REQUEST_BYTES} bytes or fewer: {error}")))
        }
        Err(_) => Err(Status::deadline_exceeded(format!("the request did not arrive within {REQUEST_TIMEOUT:?}"))),
    }
}

fn http_status(status: &Status) -> StatusCode {
    match status.code() {
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::PermissionDenied => StatusCode::FORBIDDEN,
        Code::NotFound | Code::Unimplemented => StatusCode::NOT_FOUND,
        Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
        Code::Internal | Code::Unknown | Code::DataLoss => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::BAD_REQUEST,
    }
}

fn response(status: StatusCode, kind: &'static str, body: Body) -> Response<Body> {
    web::response(status, kind, POLICY, body)
}

fn text(status: StatusCode, line: &str) -> Response<Body> {
    response(status, "text/plain; charset=utf-8", Body::new(format!("{line}\n")))
}
