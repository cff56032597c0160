//! Logs a client in, by its certificate or by Basic authentication. A route then sees only what
//! that client's ACLs allow.

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clattering_broker::{Control, HttpClient, HttpLoginError};

use super::{Access, not_serving};
use crate::error::HttpError;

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
    let given = basic(request.headers());
    let login = given.as_ref().and_then(|it| it.split_once(':'));
    match broker.visit(&access.security, &client, login).await {
        Ok(visited) => {
            if is_serving {
                request.extensions_mut().insert(visited.clone());
            }
            request.extensions_mut().insert(LoggedIn(visited));
            Ok(next.run(request).await)
        }
        // A challenge would make a browser ask for the password, and send it in the clear.
        Err(cause @ (HttpLoginError::NeedsTls | HttpLoginError::PasswordInClear)) => {
            Err(HttpError::new(StatusCode::FORBIDDEN, cause))
        }
        Err(cause @ (HttpLoginError::NeedsPassword | HttpLoginError::WrongPassword)) => {
            let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="Clattering", charset="UTF-8""#)];
            Ok((challenge, HttpError::new(StatusCode::UNAUTHORIZED, cause)).into_response())
        }
    }
}

/// Returns the `NAME:PASSWORD` of a Basic `Authorization` header.
fn basic(headers: &HeaderMap) -> Option<String> {
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    String::from_utf8(decoded).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))
}
