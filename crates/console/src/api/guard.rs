//! Keeps other web pages away from the broker.
//!
//! A browser lets any page send requests to any address that the browser can reach. It names that
//! page in `Origin` or `Sec-Fetch-Site`. A page can also make its own host name resolve to the
//! broker (DNS rebinding). The browser then sees one origin, but the page's name shows in `Host`.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::{CONTENT_TYPE, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use clattering_broker::HttpClient;
use clattering_metadata::Settings;
use clattering_protocol::Quoted;

use crate::error::HttpError;

const PROTECTIONS: [(&str, &str); 3] = [
    ("content-security-policy", "default-src 'self'; frame-ancestors 'none'"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];
/// These routes show nothing, and a load balancer may ask for them under any name.
const PROBES: [&str; 2] = ["/health", "/ready"];

/// The names that a request may have in `Host`.
///
/// IP addresses and names without a dot are always allowed, as no web site has its pages there.
pub struct AllowedHosts(BTreeSet<String>);

impl AllowedHosts {
    /// Allows the listeners' hosts, bound and advertised, and `others`.
    pub fn new<'a>(settings: &'a Settings, others: impl IntoIterator<Item = &'a str>) -> Self {
        let listeners = settings.listeners.iter();
        let addresses = listeners.flat_map(|it| it.advertised.iter().chain([&it.address]));
        Self(addresses.map(|it| it.host.as_str()).chain(others).map(canonical).collect())
    }

    /// Checks the value of a `Host` header, which may have a port.
    fn allow(&self, host: &str) -> bool {
        host.parse().is_ok_and(|authority: Authority| {
            let name = authority.host().trim_matches(['[', ']']);
            name.parse::<IpAddr>().is_ok()
                || !name.contains('.')
                || self.0.contains(&canonical(name))
        })
    }
}

/// DNS ignores letter case, and a dot at the end.
fn canonical(name: &str) -> String {
    name.trim_end_matches('.').to_ascii_lowercase()
}

pub(crate) async fn check(
    State(hosts): State<Arc<AllowedHosts>>,
    Extension(client): Extension<HttpClient>,
    request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    let (head, body) = request.into_parts();
    admit(&hosts, &client, &head)?;
    let mut response = next.run(Request::from_parts(head, body)).await;
    protect(response.headers_mut());
    Ok(response)
}

/// Refuses a request that another web page may have sent.
pub(crate) fn admit(
    hosts: &AllowedHosts,
    client: &HttpClient,
    head: &Parts,
) -> Result<(), HttpError> {
    let host = head.headers.get(HOST).map(|host| host.to_str().unwrap_or_default());
    if let Some(host) = host.filter(|host| !hosts.allow(host))
        && !PROBES.contains(&head.uri.path())
    {
        let message = format!(
            "this broker does not answer to the host {}; use its IP address, or add the name to \
             its --http-allowed-hosts",
            Quoted(host)
        );
        return Err(HttpError::new(StatusCode::FORBIDDEN, message));
    }
    if is_from_elsewhere(&head.method, &head.headers, host, client.has_tls()) {
        return Err(HttpError::new(StatusCode::FORBIDDEN, "other web origins are refused"));
    }
    Ok(())
}

/// Adds the headers that tell a browser how little it may do with a reply.
pub(crate) fn protect(headers: &mut HeaderMap) {
    for (name, value) in PROTECTIONS {
        headers.insert(name, HeaderValue::from_static(value));
    }
}

/// Refuses a body that an HTML form could have sent, because an old browser names no origin for a
/// form. A form always states its content type, and cannot state JSON.
pub(super) fn refuse_forms(headers: &HeaderMap) -> Result<(), HttpError> {
    let Some(given) = headers.get(CONTENT_TYPE) else { return Ok(()) };
    let given = given.to_str().unwrap_or_default();
    let media_type = given.split_once(';').map_or(given, |(media_type, _)| media_type);
    if media_type.trim().eq_ignore_ascii_case("application/json") {
        return Ok(());
    }
    let message = format!("the Content-Type must be application/json, and not {}", Quoted(given));
    Err(HttpError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message))
}

fn is_from_elsewhere(
    method: &Method,
    headers: &HeaderMap,
    host: Option<&str>,
    has_tls: bool,
) -> bool {
    let is = |name, value| headers.get(name).is_some_and(|given| given == value);
    if let Some(origin) = headers.get(ORIGIN) {
        let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        // Without TLS the scheme may be either, since a proxy in front may have ended TLS.
        let is_foreign = origin
            .filter(|(scheme, _)| !has_tls || *scheme == "https")
            .zip(host)
            .is_none_or(|((_, origin), host)| !origin.eq_ignore_ascii_case(host));
        if is_foreign {
            return true;
        }
    }
    // Following a link shows the other page nothing.
    let is_link = method == Method::GET && is("sec-fetch-dest", "document");
    (is("sec-fetch-site", "cross-site") || is("sec-fetch-site", "same-site")) && !is_link
}
