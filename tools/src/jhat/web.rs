//! Keeps other sites from reading the pages through the user's browser.

use std::net::IpAddr;

use http::uri::Authority;
use http::{HeaderName, HeaderValue, Request, Response, StatusCode, header};

const POLICY: &str =
    "default-src 'none'; style-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'";

/// Why a request seems to be another site's doing, if it does.
///
/// A server on loopback is known only by such names: any other means that a site has pointed its own name here.
pub(super) fn refusal<B>(request: &Request<B>) -> Option<&'static str> {
    let header = |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    let host = request.uri().authority().cloned().or_else(|| header("host")?.parse::<Authority>().ok());
    let is_loopback = |host: &str| {
        host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    };
    if !host.is_some_and(|host| is_loopback(host.host())) {
        return Some("this server answers only to localhost and loopback addresses");
    }
    let is_foreign = header("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
    // Following a link shows the page to the user, and nothing to the site that had the link.
    let is_link = request.method().is_safe() && header("sec-fetch-dest") == Some("document");
    (is_foreign && !is_link).then_some("requests from other sites are refused")
}

pub(super) fn response<B>(status: StatusCode, kind: &'static str, body: B) -> Response<B> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
