//! The changes to metadata, and their form as records of the metadata log.
//!
//! A record holds the whole state of the thing that its key names, so the last record of each key
//! is all that a reader needs. Keys are text (`topic/ID`, `producer-ids`) and values are JSON.

use std::collections::BTreeMap;

use bytes::Bytes;
use clattering_records::{ProducerId, TopicId};
use serde::Deserialize;
use serde_json::json;

use crate::{Overrides, Topic, check_topic_name};

const TOPIC_PREFIX: &str = "topic/";
const PRODUCER_IDS: &str = "producer-ids";

/// One step from an [`Image`](crate::Image) to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// A new topic, or the new state of the topic with that id.
    Topic(Topic),
    TopicDeleted(TopicId),
    /// Every producer id below `next` is claimed.
    ProducerIds {
        next: ProducerId,
    },
}

/// A record of the metadata log that this version cannot read.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error(
        "the metadata record {key:?} is of an unknown kind; a newer version may have written it"
    )]
    UnknownKind { key: String },
    #[error("the metadata record {key:?} is malformed: {reason}")]
    Malformed { key: String, reason: String },
}

#[derive(Deserialize)]
struct TopicValue {
    name: String,
    partitions: i32,
    overrides: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct ProducerIdsValue {
    next: i64,
}

impl Change {
    /// The key and the value of its record. No value is a tombstone.
    pub fn encode(&self) -> (Bytes, Option<Bytes>) {
        let (key, value) = match self {
            Self::Topic(Topic { id, name, partitions, overrides }) => {
                let overrides: BTreeMap<_, _> = overrides.iter().collect();
                let value =
                    json!({ "name": **name, "partitions": partitions, "overrides": overrides });
                (format!("{TOPIC_PREFIX}{id}"), Some(value))
            }
            Self::TopicDeleted(id) => (format!("{TOPIC_PREFIX}{id}"), None),
            Self::ProducerIds { next } => (PRODUCER_IDS.into(), Some(json!({ "next": next.0 }))),
        };
        (key.into(), value.map(|value| value.to_string().into()))
    }

    /// Reads what [`Change::encode`] wrote.
    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, DecodeError> {
        let key = String::from_utf8_lossy(key).into_owned();
        let decoded = match key.strip_prefix(TOPIC_PREFIX) {
            Some(id) => decode_topic(id, value),
            None if key == PRODUCER_IDS => decode_producer_ids(value),
            None => return Err(DecodeError::UnknownKind { key }),
        };
        decoded.map_err(|reason| DecodeError::Malformed { key, reason })
    }
}

fn decode_topic(id: &str, value: Option<&[u8]>) -> Result<Change, String> {
    let id = TopicId::parse(id).ok_or("its key holds no topic id")?;
    let Some(value) = value else { return Ok(Change::TopicDeleted(id)) };
    let TopicValue { name, partitions, overrides } =
        serde_json::from_slice(value).map_err(|error| error.to_string())?;
    check_topic_name(&name).map_err(|refusal| refusal.to_string())?;
    let overrides = Overrides::parse(overrides).map_err(|refusal| refusal.to_string())?;
    Ok(Change::Topic(Topic { id, name: name.into(), partitions, overrides }))
}

fn decode_producer_ids(value: Option<&[u8]>) -> Result<Change, String> {
    let ProducerIdsValue { next } = serde_json::from_slice(value.ok_or("it has no value")?)
        .map_err(|error| error.to_string())?;
    Ok(Change::ProducerIds { next: ProducerId(next) })
}
