//! What the page needs beyond the registry's own routes: decoded records, and the changes between
//! two versions of a subject.

use std::collections::HashMap;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use clattering_broker::Control;
use clattering_records::Record;
use clattering_schemas::{
    KEY_SCHEMA_HEADER, Schema, SchemaId, VALUE_SCHEMA_HEADER, compare, readable, unframe,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::topics::{DECODED_RECORDS, Window, record, show_records, text};
use super::{Access, AuthorizedBroker, HttpError, HttpResult, InPath, InQuery};
use crate::registry::{self, Found};

/// The cache of one request is emptied when it has this many schemas.
const MAX_CACHED_SCHEMAS: usize = 16;

pub(super) fn routes() -> Router<Access> {
    Router::new()
        .route("/api/subjects/{subject}/versions/{version}", get(version))
        .route(DECODED_RECORDS, get(decoded_records))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Comparison {
    /// The version to compare with.
    since: Option<i32>,
}

async fn version(
    broker: AuthorizedBroker,
    place: InPath<(String, i32)>,
    comparison: InQuery<Comparison>,
) -> HttpResult {
    let ((subject, number), Comparison { since }) = (place?.0, comparison?.0);
    let new = registry::version(&broker.0, &subject, number).await?;
    let old = match since {
        Some(number) => Some(registry::version(&broker.0, &subject, number).await?.schema),
        None => None,
    };
    let lines = |schema: &Schema| readable(schema.format(), schema.text());
    broker
        .answer(move |_| {
            Ok(json!({
                "id": new.id,
                "format": new.schema.format().name(),
                "text": lines(&new.schema),
                "old_text": old.as_deref().map(lines),
                "changes": old.map(|old| compare(&old, &new.schema)),
            }))
        })
        .await
}

/// Adds `decoded_key` and `decoded_value` to what the route for a partition's records shows.
async fn decoded_records(
    broker: AuthorizedBroker,
    place: InPath<(String, i32)>,
    window: InQuery<Window>,
) -> HttpResult {
    let (topic, index) = place?.0;
    let mut decoder = Decoder {
        broker: broker.0.clone(),
        topic: topic.clone(),
        schemas: HashMap::new(),
        outage: None,
    };
    // The records of internal topics begin with a version, which looks like a schema's id.
    let is_internal = broker.0.topic(&topic).is_ok_and(|it| it.metadata.is_internal());
    let show = move |found: &Record| {
        let mut shown = record(found);
        for (part, header, bytes) in
            [("key", KEY_SCHEMA_HEADER, &found.key), ("value", VALUE_SCHEMA_HEADER, &found.value)]
        {
            let header = found.headers.iter().rfind(|it| it.key == header);
            let header = header.and_then(|it| it.value.as_deref());
            let bytes = bytes.as_deref().filter(|_| !is_internal);
            shown[format!("decoded_{part}")] =
                bytes.and_then(|bytes| decoder.decode(part, header, bytes)).into();
        }
        shown
    };
    show_records(broker, (topic, index), window?.0, show).await
}

/// Decodes the records of one request. Its calls block.
struct Decoder {
    broker: Control,
    topic: String,
    schemas: HashMap<(SchemaId, &'static str), Result<Found, HttpError>>,
    /// Once the registry is unavailable, the remaining records do not each wait for it.
    outage: Option<String>,
}

impl Decoder {
    /// Returns `None` for bytes that name no schema.
    fn decode(&mut self, part: &'static str, header: Option<&[u8]>, bytes: &[u8]) -> Option<Value> {
        let (id, payload) = unframe(header, bytes).ok()?;
        let found = match self.schema(id, part) {
            Ok(found) => found,
            Err(cause) => return Some(failure(id, cause)),
        };
        Some(match found.schema.decode(&payload) {
            Ok(json) => json!({
                "schema_id": found.id,
                "format": found.schema.format().name(),
                "json_text": text(json.as_bytes()),
            }),
            Err(cause) => failure(id, &cause),
        })
    }

    fn schema(&mut self, id: SchemaId, part: &'static str) -> &Result<Found, HttpError> {
        if self.schemas.len() > MAX_CACHED_SCHEMAS {
            self.schemas.clear();
        }
        self.schemas.entry((id, part)).or_insert_with(|| {
            if let Some(outage) = &self.outage {
                return Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, outage));
            }
            let subject = format!("{}-{part}", self.topic);
            let found = Handle::current().block_on(registry::schema(&self.broker, &subject, id));
            found.map_err(HttpError::from).inspect_err(|HttpError(status, cause)| {
                self.outage = status.is_server_error().then(|| cause.clone());
            })
        })
    }
}

fn failure(id: SchemaId, cause: &impl std::fmt::Display) -> Value {
    json!({ "error": text(format!("schema {id}: {cause}").as_bytes()) })
}
