//! The error of a route. A client gets it as JSON: `{"error": "..."}`.

use std::fmt::{self, Display};

use axum::Json;
use axum::extract::path::ErrorKind;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use clattering_broker::NoMajority;
use clattering_protocol::Quoted;
use serde_json::json;

/// The words of the query's parser, and those that a client gets in their place.
const QUERY_WORDS: [(&str, &str); 5] = [
    ("Failed to deserialize query string", "the query is not valid"),
    ("invalid digit found in string", "it must be a whole number within its range"),
    ("cannot parse integer from empty string", "it must be a whole number"),
    ("number too large to fit in target type", "the number is too large"),
    ("number too small to fit in target type", "the number is too small"),
];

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
        // The only parameters that can fail to parse are numbers.
        if let PathRejection::FailedToDeserializePathParams(failure) = &rejection
            && let ErrorKind::ParseError { value, .. }
            | ErrorKind::ParseErrorAtIndex { value, .. }
            | ErrorKind::ParseErrorAtKey { value, .. } = failure.kind()
        {
            let cause = "in the path is not a whole number, or is too large";
            return Self(rejection.status(), format!("{} {cause}", Quoted(value)));
        }
        Self(rejection.status(), rejection.body_text())
    }
}

impl From<QueryRejection> for HttpError {
    fn from(rejection: QueryRejection) -> Self {
        let reword = |text: String, (theirs, ours): (&str, &str)| text.replace(theirs, ours);
        Self(rejection.status(), QUERY_WORDS.into_iter().fold(rejection.body_text(), reword))
    }
}
