//! What can go wrong on the wire. Kafka answers each of these errors by closing the connection.

use kafka_protocol::messages::ApiKey;

/// The client sent something that cannot be answered.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("a request of {0} bytes is impossible")]
    ImpossibleSize(i32),
    #[error("the client speaks {0}, but this port speaks Kafka's protocol in plain text")]
    OtherProtocol(&'static str),
    #[error("API key {0} is not served")]
    UnknownApi(i16),
    #[error("version {version} of {api:?} is not served")]
    UnsupportedVersion { api: ApiKey, version: i16 },
    #[error("a {api:?} request of {size} bytes is over the limit of {limit}")]
    TooLarge { api: ApiKey, size: usize, limit: usize },
    #[error("the request has too many parts")]
    TooManyParts,
    #[error("the request is malformed: {0}")]
    Malformed(String),
}

/// A response is too large, or holds something that its version cannot carry.
#[derive(Debug, thiserror::Error)]
#[error("the response cannot be encoded: {0}")]
pub struct EncodeError(String);

impl EncodeError {
    pub(crate) fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

/// Returns an error code's name, as Kafka's protocol guide spells it.
pub fn error_name(code: i16) -> Option<String> {
    let error = match crate::ErrorCode::try_from_code(code) {
        None => return Some("NONE".to_owned()),
        Some(crate::ErrorCode::Unknown(_)) => return None,
        Some(error) => format!("{error:?}"),
    };
    let words =
        error.chars().flat_map(|it| it.is_uppercase().then_some('_').into_iter().chain([it]));
    Some(words.skip(1).collect::<String>().to_uppercase())
}
