//! Connects the schema registry's rules, which are in `clattering_registry`, to the log.
//!
//! `replica` keeps a node's state up to date with `_schemas`, and answers from that state. `write`
//! stores the records of an answer. Nothing is read, and no topic is made, before the first request
//! that needs it.

mod replica;
mod write;

use axum::http::StatusCode;
use clattering_broker::Control;
use clattering_registry::Kind;
pub(crate) use clattering_registry::{Error as RegistryError, Found};
pub(crate) use clattering_schemas::SchemaId as SchemaKey;

use self::replica::Node;
pub(crate) use self::write::{SentRequest, answer_relayed};
use crate::error::HttpError;

/// Returns the body of the reply to a request of the REST API.
pub(crate) async fn answer(control: &Control, sent: SentRequest) -> Result<String, RegistryError> {
    let (node, request) = (Node::of(control), sent.parse()?);
    match request.kind() {
        Kind::Write | Kind::Delete => Box::pin(node.write(request, sent)).await,
        Kind::Constant | Kind::ById | Kind::Read => Ok(node.read(request).await?.body),
    }
}

/// Returns the parsed schema of an id or a GUID, if the viewer may see it. `subject` only helps to
/// find the context.
pub(crate) async fn schema(
    control: &Control,
    subject: &str,
    key: SchemaKey,
) -> Result<Found, RegistryError> {
    let node = Node::of(control);
    let look_up = |snapshot| {
        let subject = subject.to_owned();
        node.run_blocking(snapshot, move |registry| registry.schema(&subject, key))
    };
    match look_up(node.local_snapshot().await?).await {
        Err(_) => look_up(node.latest_snapshot().await?).await,
        found => found,
    }
}

/// Returns the parsed schema of a subject's version, if the viewer may see it. -1 means the latest.
pub(crate) async fn version(
    control: &Control,
    subject: &str,
    version: i32,
) -> Result<Found, RegistryError> {
    let (node, subject) = (Node::of(control), subject.to_owned());
    let snapshot = node.latest_snapshot().await?;
    node.run_blocking(snapshot, move |registry| registry.schema_of_version(&subject, version)).await
}

pub(crate) fn status(error: &RegistryError) -> StatusCode {
    StatusCode::from_u16(error.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

impl From<RegistryError> for HttpError {
    fn from(error: RegistryError) -> Self {
        Self(status(&error), error.message)
    }
}
