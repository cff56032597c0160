//! The error of a route. A client gets it as JSON: `{"error": "..."}`.

use std::fmt::{self, Display};

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use clattering_broker::NoMajority;
use serde_json::json;

pub(crate) struct HttpError(pub StatusCode, pub String);

impl HttpError {
    pub(crate) fn new(status: StatusCode, message: impl Display) -> Self {
        Self(status, message.to_string())
    }
}

impl Display for HttpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1)
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

impl From<NoMajority> for HttpError {
    fn from(no_majority: NoMajority) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, no_majority)
    }
}

impl From<PathRejection> for HttpError {
    fn from(rejection: PathRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

impl From<QueryRejection> for HttpError {
    fn from(rejection: QueryRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}
