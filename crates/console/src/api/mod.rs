//! The routes. Every failure is JSON: `{"error": "..."}`.

mod faults;

use std::fmt::Display;

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::extract::{DefaultBodyLimit, FromRequestParts};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use clattering_broker::Control;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::watch;

const MAX_BODY_BYTES: usize = 64 << 10;

/// What HTTP clients can reach.
#[derive(Clone)]
pub struct Access {
    /// `None` while the broker recovers, and once it stops.
    pub broker: watch::Receiver<Option<Control>>,
    pub allows_faults: bool,
}

pub(crate) fn routes(access: Access) -> Router {
    Router::new()
        .route("/health", get(async || "ok\n"))
        .route("/ready", get(async |_: Ready| "ready\n"))
        .merge(faults::routes(&access))
        .fallback(async || Failure::new(StatusCode::NOT_FOUND, "there is no such route"))
        .method_not_allowed_fallback(async || {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(access)
}

/// The broker, for a route that needs it to be serving.
struct Ready(Control);

impl FromRequestParts<Access> for Ready {
    type Rejection = Failure;

    async fn from_request_parts(_: &mut Parts, access: &Access) -> Result<Self, Failure> {
        let control = access.broker.borrow().clone().map(Self);
        control.ok_or(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the broker is not serving"))
    }
}

pub(crate) struct Failure(StatusCode, String);

impl Failure {
    pub(crate) fn new(status: StatusCode, message: impl Display) -> Self {
        Self(status, message.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

impl From<PathRejection> for Failure {
    fn from(rejection: PathRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

/// The parameters in a route's path.
type InPath<T> = Result<axum::extract::Path<T>, PathRejection>;

type Body = Result<Bytes, BytesRejection>;

/// Takes any content type, since `curl -d` and `urllib` both claim to send a form.
fn parse<T: DeserializeOwned>(body: Body) -> Result<T, Failure> {
    let body = body.map_err(|rejection| Failure(rejection.status(), rejection.body_text()))?;
    serde_json::from_slice(&body).map_err(|cause| Failure::new(StatusCode::BAD_REQUEST, cause))
}
