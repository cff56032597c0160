//! Logs a client in, by its certificate, by Basic authentication or by a bearer token. A route then
//! sees only what that client's ACLs allow.

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clattering_broker::{Control, HttpClient, HttpLogin, HttpLoginError};

use super::{Access, not_serving};
use crate::error::HttpError;

/// Returns the `WWW-Authenticate` header of a 401.
pub(crate) fn challenge(access: &Access) -> &'static str {
    if access.security.takes_only_tokens() {
        r#"Bearer realm="Clattering""#
    } else {
        r#"Basic realm="Clattering", charset="UTF-8""#
    }
}

/// The client's rights. The broker may be stopped, so this serves only to check them.
#[derive(Clone)]
pub(super) struct LoggedIn(pub Control);

pub(crate) async fn check(
    State(access): State<Access>,
    Extension(client): Extension<HttpClient>,
    mut request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    // A stopped broker still checks logins, so that only those with the right can start it again.
    let running = access.nodes.control();
    let is_serving = running.is_some();
    let broker = running.or_else(|| access.nodes.latest_control()).ok_or_else(not_serving)?;
    match visit(&access, &broker, &client, request.headers()).await {
        Ok(visited) => {
            if is_serving {
                request.extensions_mut().insert(visited.clone());
            }
            request.extensions_mut().insert(LoggedIn(visited));
            Ok(next.run(request).await)
        }
        Err(error @ HttpError(StatusCode::UNAUTHORIZED, _)) => {
            Ok(([(WWW_AUTHENTICATE, challenge(&access))], error).into_response())
        }
        Err(error) => Err(error),
    }
}

/// Returns the broker as the client may see it. The reply to a 401 needs the [`challenge`].
pub(crate) async fn visit(
    access: &Access,
    broker: &Control,
    client: &HttpClient,
    headers: &HeaderMap,
) -> Result<Control, HttpError> {
    let given = basic(headers);
    let login = match given.as_ref().and_then(|it| it.split_once(':')) {
        Some((user, password)) => Some(HttpLogin::Basic { user, password }),
        None => authorization(headers, "bearer").map(HttpLogin::Bearer),
    };
    broker.visit(&access.security, client, login).await.map_err(|cause| match cause {
        // A challenge would make a browser ask for the password, and send it in the clear.
        HttpLoginError::NeedsTls | HttpLoginError::PasswordInClear => {
            HttpError::new(StatusCode::FORBIDDEN, cause)
        }
        HttpLoginError::NeedsPassword
        | HttpLoginError::WrongPassword
        | HttpLoginError::NeedsToken
        | HttpLoginError::InvalidToken => HttpError::new(StatusCode::UNAUTHORIZED, cause),
    })
}

/// Returns the `NAME:PASSWORD` of a Basic `Authorization` header.
fn basic(headers: &HeaderMap) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(authorization(headers, "basic")?).ok()?).ok()
}

/// Returns the rest of the `Authorization` header, if it starts with `scheme`.
fn authorization<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, rest) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(rest.trim())
}
