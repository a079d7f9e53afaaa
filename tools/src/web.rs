//! Keeps other sites from reaching jhat's pages or the console through the user's browser.

use std::net::IpAddr;

use http::uri::Authority;
use http::{HeaderName, HeaderValue, Request, Response, StatusCode, header};

/// The colours, type and common parts of both.
pub const STYLE: &str = include_str!("web.css");

fn header<'a, B>(request: &'a Request<B>, name: &str) -> Option<&'a str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or("?"))
}

/// A server on loopback is known only by such names: any other means that a site has pointed its own name here.
pub fn foreign_name<B>(request: &Request<B>) -> Option<&'static str> {
    let host = request.uri().authority().cloned().or_else(|| header(request, "host")?.parse::<Authority>().ok());
    let is_loopback = |host: &str| {
        host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    };
    host.is_none_or(|host| !is_loopback(host.host()))
        .then_some("this server answers only to localhost and loopback addresses")
}

/// The reason for refusing a request that a browser says another site made.
pub fn foreign_site<B>(request: &Request<B>) -> Option<&'static str> {
    let is_foreign = header(request, "sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
    // Following a link shows the page to the user, and nothing to the site that had the link.
    let is_link = request.method().is_safe() && header(request, "sec-fetch-dest") == Some("document");
    (is_foreign && !is_link).then_some("requests from other sites are refused")
}

/// `kind` is the media type, and `policy` the content security policy.
pub fn response<B>(status: StatusCode, kind: &'static str, policy: &'static str, body: B) -> Response<B> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
