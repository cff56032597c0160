//! HTTP Basic login, by the broker's users. A route gets the broker only as its client may see it.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::api::{Access, Failure};

/// The address of a request's connection.
#[derive(Clone, Copy)]
pub(crate) struct Peer(pub IpAddr);

pub(crate) async fn check(
    State(access): State<Access>,
    mut request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let broker = access.serving()?;
    let Peer(host) = *request.extensions().get().expect("the server names each peer");
    let given = basic(request.headers());
    let Some(visited) = broker.visit(given.as_ref().and_then(|it| it.split_once(':')), host).await
    else {
        let message = match given {
            Some(_) => "the user's name or password is wrong",
            None => "this broker needs a user's name and password",
        };
        let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="Clattering", charset="UTF-8""#)];
        return Ok((challenge, Failure::new(StatusCode::UNAUTHORIZED, message)).into_response());
    };
    request.extensions_mut().insert(visited);
    Ok(next.run(request).await)
}

/// `NAME:PASSWORD`.
fn basic(headers: &HeaderMap) -> Option<String> {
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    String::from_utf8(decoded).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))
}
