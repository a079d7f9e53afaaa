//! Serves the pages on loopback.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use super::Analysis;
use super::pages::Site;
use crate::cli::{self, Failure, Result};
use crate::web;

const POLICY: &str =
    "default-src 'none'; style-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'";
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub(super) async fn listen(port: u16) -> Result<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    listener.map_err(|error| Failure::Message(format!("cannot listen on port {port}: {error}; choose one with -port")))
}

pub(super) async fn serve(listener: TcpListener, analysis: Analysis) -> Result {
    let address = listener.local_addr().map_err(|error| Failure::Message(error.to_string()))?;
    let file = analysis.file.clone();
    let site = Arc::new(Site::new(analysis).map_err(|error| super::unreadable(&file, &error))?);
    cli::print(format!("Serving http://{address}/\nServer is ready.\n"))?;
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let site = Arc::clone(&site);
        let service = service_fn(move |request| {
            let site = Arc::clone(&site);
            async move { Ok::<_, Infallible>(answer(site, request).await) }
        });
        tokio::spawn(http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service));
    }
}

async fn answer(site: Arc<Site>, request: Request<Incoming>) -> Response<String> {
    let refuse = |status, why: &str| web::response(status, "text/plain; charset=utf-8", POLICY, format!("{why}\n"));
    if let Some(reason) = web::foreign_name(&request).or_else(|| web::foreign_site(&request)) {
        return refuse(StatusCode::FORBIDDEN, reason);
    }
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        return refuse(StatusCode::METHOD_NOT_ALLOWED, "use GET");
    }
    let uri = request.uri().clone();
    if uri.path() == "/style.css" {
        return web::response(StatusCode::OK, "text/css", POLICY, web::STYLE.to_owned());
    }
    match tokio::task::spawn_blocking(move || site.page(&uri)).await {
        Ok((status, page)) => web::response(status, "text/html; charset=utf-8", POLICY, page),
        Err(error) => refuse(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
    }
}
