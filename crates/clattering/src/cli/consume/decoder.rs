//! `clattering consume --decode`: turns keys and values that name a schema into JSON.

use std::collections::HashMap;

use anyhow::Context;
use clattering_client::Partition;
use clattering_protocol::Printable;
use clattering_records::Record;
use clattering_schemas::{
    DecodeError, KEY_SCHEMA_HEADER, Schema, SchemaId, VALUE_SCHEMA_HEADER, unframe,
};

use crate::cli::output;
use crate::cli::registry::{Registry, refusal_status};

/// The cache is emptied when it has this many schemas.
const MAX_CACHED_SCHEMAS: usize = 256;

/// The fault is in one record, so other records may still be decoded.
#[derive(Debug, thiserror::Error)]
#[error("{}", Printable::of(.0))]
pub struct BadRecord(String);

pub struct Decoder {
    registry: Registry,
    /// An id can mean different schemas for keys and for values, if they use different contexts.
    schemas: HashMap<(SchemaId, &'static str), Schema>,
}

impl Decoder {
    pub fn new(registry: Registry) -> Self {
        Self { registry, schemas: HashMap::new() }
    }

    /// Returns `None` for a tombstone.
    pub fn value(&mut self, place: &Partition, record: &Record) -> anyhow::Result<Option<String>> {
        let Some(value) = &record.value else { return Ok(None) };
        let decoded = self.decode(&place.0, "value", header(record, VALUE_SCHEMA_HEADER), value);
        decoded.map(Some).with_context(|| cannot_decode("value", place, record))
    }

    /// Returns `None` for a key that is to be printed as it is. Many topics have schemas only for
    /// their values, and a key such as a binary number can look like a schema's id by chance.
    pub fn key(&mut self, place: &Partition, record: &Record) -> anyhow::Result<Option<String>> {
        let Some(key) = &record.key else { return Ok(None) };
        let header = header(record, KEY_SCHEMA_HEADER);
        if header.is_none() && unframe(None, key).is_err() {
            return Ok(None);
        }
        let decoded = self.decode(&place.0, "key", header, key);
        match decoded.with_context(|| cannot_decode("key", place, record)) {
            Err(failure) if header.is_none() && failure.is::<BadRecord>() => {
                output::warn(format!("{failure:#}; it is printed as it is"));
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    fn decode(
        &mut self,
        topic: &str,
        part: &'static str,
        header: Option<&[u8]>,
        bytes: &[u8],
    ) -> anyhow::Result<String> {
        let bad = |cause: DecodeError| BadRecord(cause.to_string());
        let (id, payload) = unframe(header, bytes).map_err(bad)?;
        let decoded =
            self.schema(topic, part, id).and_then(|it| Ok(it.decode(&payload).map_err(bad)?));
        decoded.with_context(|| format!("schema {id}"))
    }

    fn schema(&mut self, topic: &str, part: &'static str, id: SchemaId) -> anyhow::Result<&Schema> {
        if !self.schemas.contains_key(&(id, part)) {
            let found = match self.registry.schema(id, Some(&format!("{topic}-{part}"))) {
                Err(failure) if refusal_status(&failure) == Some(404) => {
                    return Err(BadRecord("the registry does not have it".to_owned()).into());
                }
                outcome => outcome?,
            };
            if self.schemas.len() == MAX_CACHED_SCHEMAS {
                self.schemas.clear();
            }
            self.schemas.insert((id, part), self.registry.parse(&found)?);
        }
        Ok(&self.schemas[&(id, part)])
    }
}

/// If a header repeats, the last one counts, as it does for Confluent's deserializers.
fn header<'a>(record: &'a Record, name: &str) -> Option<&'a [u8]> {
    record.headers.iter().rfind(|header| header.key == name)?.value.as_deref()
}

fn cannot_decode(part: &str, (topic, index): &Partition, record: &Record) -> String {
    format!("cannot decode the {part} at offset {} of {topic}-{index}", record.offset)
}
