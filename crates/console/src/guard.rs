//! Keeps other web pages away from the broker.
//!
//! A browser lets any page send requests to loopback. It names that page in `Origin` or
//! `Sec-Fetch-Site`. A page whose own name was made to resolve to loopback shows in `Host`.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use crate::api::Failure;

const PROTECTIONS: [(&str, &str); 3] = [
    ("content-security-policy", "default-src 'self'; frame-ancestors 'none'"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

pub(crate) async fn check(
    State(is_loopback): State<bool>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let host = request.headers().get(HOST).map(|host| host.to_str().unwrap_or_default());
    if is_loopback && host.is_some_and(|host| !names_loopback(host)) {
        let message = "this port is on loopback, and answers only to localhost or its IP address";
        return Err(Failure::new(StatusCode::FORBIDDEN, message));
    }
    if is_from_elsewhere(request.method(), request.headers(), host) {
        return Err(Failure::new(StatusCode::FORBIDDEN, "other web origins are refused"));
    }
    let mut response = next.run(request).await;
    for (name, value) in PROTECTIONS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}

fn names_loopback(host: &str) -> bool {
    host.parse().is_ok_and(|authority: Authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
    })
}

fn is_from_elsewhere(method: &Method, headers: &HeaderMap, host: Option<&str>) -> bool {
    let is = |name, value| headers.get(name).is_some_and(|given| given == value);
    if let Some(origin) = headers.get(ORIGIN) {
        let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        return origin
            .zip(host)
            .is_none_or(|((_, origin), host)| !origin.eq_ignore_ascii_case(host));
    }
    // Following a link shows the other page nothing.
    let is_link = method == Method::GET && is("sec-fetch-dest", "document");
    (is("sec-fetch-site", "cross-site") || is("sec-fetch-site", "same-site")) && !is_link
}
