//! The registry's side of HTTP: logins, content types and bodies. Every error has Confluent's shape.

use std::time::Duration;

use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::Request;
use axum::http::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::Response;
use clattering_broker::HttpClient;
use clattering_registry::limits::MAX_BODY_BYTES;
use clattering_registry::{Code, Error, is_registry_path};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::{Access, guard, login};
use crate::error::HttpError;
use crate::registry::{self, SentRequest};

/// The first is the default.
const JSON_TYPES: [&str; 3] = [
    "application/vnd.schemaregistry.v1+json",
    "application/vnd.schemaregistry+json",
    "application/json",
];
/// Larger bodies share a budget, since there can be thousands of connections.
const SMALL_BODY_BYTES: usize = 16 << 10;
const BODY_BUDGET_BYTES: usize = 8 * MAX_BODY_BYTES;
const BODY_TIMEOUT: Duration = Duration::from_secs(20);

/// Says whether a request on the broker's HTTP port is for the registry. At `/`, a browser gets the
/// page, and only a client that asks for JSON gets the registry.
pub(crate) fn is_for_registry<B>(request: &Request<B>) -> bool {
    let names = |kind| accepted(request.headers()).any(|(it, _)| it.ends_with(kind));
    match request.uri().path() {
        "/" => names("json") && !names("html"),
        path => is_registry_path(path),
    }
}

/// The registry on one port.
pub(crate) struct Endpoint {
    access: Access,
    body_budget: Semaphore,
}

impl Endpoint {
    pub fn new(access: Access) -> Self {
        Self { access, body_budget: Semaphore::new(BODY_BUDGET_BYTES) }
    }

    pub async fn serve(&self, client: &HttpClient, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let media_type = reply_type(&head.headers);
        let (status, body) = match self.answer(client, &head, body, media_type.is_some()).await {
            Ok(body) if body.is_empty() => (StatusCode::NO_CONTENT, body),
            Ok(body) => (StatusCode::OK, body),
            Err(error) => (registry::status(&error), error.to_json()),
        };
        let mut response = Response::new(body.into());
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type.unwrap_or(JSON_TYPES[0])));
        if status == StatusCode::UNAUTHORIZED {
            headers
                .insert(WWW_AUTHENTICATE, HeaderValue::from_static(login::challenge(&self.access)));
        }
        guard::protect(headers);
        response
    }

    async fn answer(
        &self,
        client: &HttpClient,
        head: &Parts,
        body: Body,
        accepts_json: bool,
    ) -> Result<String, Error> {
        guard::admit(&self.access.hosts, client, head).map_err(refusal)?;
        let broker = self.access.serving().map_err(refusal)?;
        let control = login::visit(&self.access, &broker, client, &head.headers).await;
        let control = control.map_err(refusal)?;
        if !accepts_json {
            return Err(Error::new(Code::NotAcceptable, "HTTP 406 Not Acceptable"));
        }
        let (body, _room) = self.read_body(&head.headers, body).await?;
        let target = head.uri.path_and_query().map_or("/", |it| it.as_str());
        let sent = SentRequest { method: head.method.to_string(), target: target.into(), body };
        registry::answer(&control, sent).await
    }

    /// No HTML form can state one of the accepted types, which keeps out the forms of other sites.
    async fn read_body(
        &self,
        headers: &HeaderMap,
        body: Body,
    ) -> Result<(String, Option<SemaphorePermit<'_>>), Error> {
        if body.is_end_stream() {
            return Ok((String::new(), None));
        }
        let given = headers.get(CONTENT_TYPE).map(|it| media_type(it.to_str().unwrap_or_default()));
        let mut known = JSON_TYPES.into_iter().chain(["application/octet-stream"]);
        if given.is_some_and(|given| !known.any(|it| it.eq_ignore_ascii_case(given))) {
            return Err(Error::new(Code::UnsupportedMediaType, "HTTP 415 Unsupported Media Type"));
        }
        let unreadable = || {
            let message =
                format!("The body is cut short, or has more than {MAX_BODY_BYTES} bytes.");
            Error::new(Code::BodyTooLarge, message)
        };
        let most_bytes = body.size_hint().exact().unwrap_or(u64::MAX).min(MAX_BODY_BYTES as u64);
        let room = match most_bytes > SMALL_BODY_BYTES as u64 {
            true => self.body_budget.acquire_many(most_bytes as u32).await.ok(),
            false => None,
        };
        let bytes = timeout(BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await;
        let bytes =
            bytes.map_err(|_| Error::new(Code::BodyTimedOut, "The body came too slowly."))?;
        let text = String::from_utf8(bytes.map_err(|_| unreadable())?.into());
        Ok((text.map_err(|_| Error::new(Code::BadRequest, "The body is not UTF-8."))?, room))
    }
}

fn refusal(HttpError(status, message): HttpError) -> Error {
    let code = match status {
        StatusCode::UNAUTHORIZED => Code::NotLoggedIn,
        StatusCode::FORBIDDEN => Code::Refused,
        _ => Code::NotServing,
    };
    Error { code, message }
}

/// Returns the type of the reply, or `None` if the client accepts no JSON.
fn reply_type(headers: &HeaderMap) -> Option<&'static str> {
    if accepted(headers).next().is_none() {
        return Some(JSON_TYPES[0]);
    }
    let offers =
        accepted(headers).filter(|(_, weight)| *weight > 0.0).filter_map(|(it, weight)| {
            let is_wildcard = it.starts_with('*') || it.eq_ignore_ascii_case("application/*");
            let named = JSON_TYPES.into_iter().find(|known| known.eq_ignore_ascii_case(it));
            Some((named.or(is_wildcard.then_some(JSON_TYPES[0]))?, weight))
        });
    offers.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(it, _)| it)
}

/// Returns the types in `Accept`, with their weights.
fn accepted(headers: &HeaderMap) -> impl Iterator<Item = (&str, f32)> {
    let lists = headers.get_all(ACCEPT).into_iter().filter_map(|it| it.to_str().ok());
    lists.flat_map(|it| it.split(',')).filter(|it| !it.trim().is_empty()).map(|item| {
        let weight = item.split(';').find_map(|it| it.trim().strip_prefix("q=")?.parse().ok());
        (media_type(item), weight.unwrap_or(1.0))
    })
}

fn media_type(value: &str) -> &str {
    value.split_once(';').map_or(value, |(it, _)| it).trim()
}
