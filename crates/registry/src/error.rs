//! Confluent's errors. Clients match some messages, so those keep Confluent's words.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use serde_json::json;

/// The `error_code` of a reply. Its first three digits are the HTTP status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u16)]
pub enum Code {
    BadRequest = 400,
    NotLoggedIn = 401,
    Refused = 403,
    NoSuchRoute = 404,
    MethodNotAllowed = 405,
    NotAcceptable = 406,
    BodyTimedOut = 408,
    Incompatible = 409,
    BodyTooLarge = 413,
    UnsupportedMediaType = 415,
    InvalidBody = 422,
    NotServing = 503,
    Forbidden = 40301,
    SubjectNotFound = 40401,
    VersionNotFound = 40402,
    SchemaNotFound = 40403,
    SubjectSoftDeleted = 40404,
    SubjectNotSoftDeleted = 40405,
    VersionSoftDeleted = 40406,
    VersionNotSoftDeleted = 40407,
    ConfigNotFound = 40408,
    ModeNotFound = 40409,
    InvalidSchema = 42201,
    InvalidVersion = 42202,
    InvalidLevel = 42203,
    InvalidMode = 42204,
    NotPermitted = 42205,
    ReferenceExists = 42206,
    InvalidSubject = 42208,
    SchemaTooLarge = 42209,
    ContextNotEmpty = 42211,
    Store = 50001,
    TimedOut = 50002,
    NotForwarded = 50003,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
}

impl Error {
    pub fn new(code: Code, message: impl Display) -> Self {
        Self { code, message: message.to_string() }
    }

    pub fn status(&self) -> u16 {
        let code = self.code as u16;
        if code < 1000 { code } else { code / 100 }
    }

    /// Returns the body of the reply.
    pub fn to_json(&self) -> String {
        json!({ "error_code": self.code as u16, "message": self.message }).to_string()
    }

    pub(crate) fn no_such_route() -> Self {
        Self::new(Code::NoSuchRoute, "HTTP 404 Not Found")
    }

    pub(crate) fn no_subject(subject: impl Display) -> Self {
        Self::new(Code::SubjectNotFound, format!("Subject '{subject}' not found."))
    }

    pub(crate) fn no_version(version: impl Display) -> Self {
        Self::new(Code::VersionNotFound, format!("Version {version} not found."))
    }

    pub(crate) fn invalid_schema(cause: impl Display) -> Self {
        Self::new(Code::InvalidSchema, format!("Invalid schema: {cause}"))
    }

    pub(crate) fn not_permitted(message: impl Display) -> Self {
        Self::new(Code::NotPermitted, message)
    }
}

impl From<clattering_schemas::InvalidSchema> for Error {
    fn from(cause: clattering_schemas::InvalidSchema) -> Self {
        let is_large = matches!(cause, clattering_schemas::InvalidSchema::TooLarge(_));
        let error = Self::invalid_schema(cause);
        if is_large { Self { code: Code::SchemaTooLarge, ..error } } else { error }
    }
}
