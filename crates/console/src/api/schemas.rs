//! What the page needs beyond the registry's own routes: decoded records, and the changes between
//! two versions of a subject.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;
use clattering_broker::Control;
use clattering_records::Record;
use clattering_schemas::{
    KEY_SCHEMA_HEADER, Schema, SchemaId, VALUE_SCHEMA_HEADER, compare, readable, unframe,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::topics::{DECODED_RECORDS, Window, read_window, record, show_records, text};
use super::{Access, AuthorizedBroker, HttpError, HttpResult, InPath, InQuery};
use crate::registry::{self, Found, RegistryError};

/// One request decodes with at most this many schemas.
const MAX_SCHEMAS: usize = 64;
/// A few bytes can stand for megabytes of JSON, so a request stops decoding after this much work.
const MAX_DECODING_TIME: Duration = Duration::from_secs(2);

/// A schema's id, and whether a `key` or a `value` named it. The two may use different contexts.
type Named = (SchemaId, &'static str);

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
    let (place, window) = (place?.0, window?.0);
    // The records are read twice, so that no query thread waits for the registry.
    let first = place.clone();
    let named =
        broker.run_blocking(move |broker| Ok(named_schemas(broker, &first, window))).await?;
    let mut add = decoder(look_up(&broker.0, &place.0, named).await, text);
    show_records(broker, place, window, move |found| add(found, record(found))).await
}

/// Adds the same two fields to the JSON that comes with each record. `show` makes their text.
pub(super) async fn add_decoded(
    broker: &AuthorizedBroker,
    topic: &str,
    records: Vec<(Record, Value)>,
    show: fn(&[u8]) -> String,
) -> Result<Vec<Value>, HttpError> {
    let mut named = HashSet::new();
    if !records.is_empty() && may_have_schemas(&broker.0, topic) {
        records.iter().for_each(|(record, _)| note_schemas(&mut named, record));
    }
    let mut add = decoder(look_up(&broker.0, topic, named).await, show);
    let all = records.into_iter().map(move |(record, shown)| add(&record, shown));
    broker.run_blocking(|_| Ok(all.collect())).await
}

/// Returns a function that adds a record's decoded key and value to its JSON.
fn decoder(
    schemas: HashMap<Named, Result<Found, RegistryError>>,
    show: fn(&[u8]) -> String,
) -> impl FnMut(&Record, Value) -> Value {
    let mut spent = Duration::ZERO;
    move |found, mut shown| {
        for (named @ (id, part), payload) in framed(found) {
            let Some(schema) = schemas.get(&named) else { continue };
            let started = Instant::now();
            shown[format!("decoded_{part}")] = match schema {
                Err(cause) => failure(id, cause),
                Ok(_) if spent > MAX_DECODING_TIME => failure(id, "earlier records took too long"),
                Ok(schema) => decode(id, schema, &payload, show),
            };
            spent += started.elapsed();
        }
        shown
    }
}

/// Lists the record's key and value, as far as they name a schema.
fn framed(record: &Record) -> impl Iterator<Item = (Named, Cow<'_, [u8]>)> {
    [("key", KEY_SCHEMA_HEADER, &record.key), ("value", VALUE_SCHEMA_HEADER, &record.value)]
        .into_iter()
        .filter_map(|(part, header, bytes)| {
            let header = record.headers.iter().rfind(|it| it.key == header);
            let header = header.and_then(|it| it.value.as_deref());
            let (id, payload) = unframe(header, bytes.as_deref()?).ok()?;
            Some(((id, part), payload))
        })
}

/// This call blocks. If the records cannot be read, the second reading reports that.
fn named_schemas(broker: &Control, place: &(String, i32), window: Window) -> HashSet<Named> {
    let mut all = HashSet::new();
    if may_have_schemas(broker, &place.0) {
        let _ = read_window(broker, place, window, |record| note_schemas(&mut all, record));
    }
    all
}

/// The records of internal topics begin with a version, which looks like a schema's id.
fn may_have_schemas(broker: &Control, topic: &str) -> bool {
    broker.topic(topic).is_ok_and(|it| !it.metadata.is_internal())
}

fn note_schemas(all: &mut HashSet<Named>, record: &Record) {
    let room = MAX_SCHEMAS - all.len();
    all.extend(framed(record).map(|(named, _)| named).take(room));
}

async fn look_up(
    broker: &Control,
    topic: &str,
    all: HashSet<Named>,
) -> HashMap<Named, Result<Found, RegistryError>> {
    let (mut schemas, mut outage) = (HashMap::new(), None);
    for (id, part) in all {
        let found = match outage.clone() {
            // Once the registry is unavailable, the other schemas do not each wait for it.
            Some(outage) => Err(outage),
            None => registry::schema(broker, &format!("{topic}-{part}"), id).await,
        };
        outage = found.as_ref().err().filter(|it| it.status() >= 500).cloned();
        schemas.insert((id, part), found);
    }
    schemas
}

fn decode(id: SchemaId, found: &Found, payload: &[u8], show: fn(&[u8]) -> String) -> Value {
    match found.schema.decode(payload) {
        Ok(json) => json!({
            "schema_id": found.id,
            "format": found.schema.format().name(),
            "json_text": show(json.as_bytes()),
        }),
        Err(cause) => failure(id, cause),
    }
}

fn failure(id: SchemaId, cause: impl Display) -> Value {
    json!({ "error": text(format!("schema {id}: {cause}").as_bytes()) })
}
