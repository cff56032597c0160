//! Records as JSON, for the routes and for the seed file. Bytes are given as text, or in Base64.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clattering_broker::NewRecord;
use clattering_metadata::Refusal;
use clattering_protocol::ErrorCode;
use clattering_records::{Header, Record, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a record, such as {\"key\": \"k\", \"value\": \"v\"}")]
pub(crate) struct RecordJson {
    key: Option<String>,
    key_base64: Option<String>,
    value: Option<String>,
    value_base64: Option<String>,
    headers: Option<Vec<HeaderJson>>,
    partition: Option<i32>,
    timestamp_ms: Option<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a header, such as {\"key\": \"k\", \"value\": \"v\"}")]
struct HeaderJson {
    key: String,
    value: Option<String>,
    value_base64: Option<String>,
}

pub(crate) fn invalid(cause: impl ToString) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, cause.to_string())
}

impl RecordJson {
    pub(crate) fn decode(self) -> Result<NewRecord, Refusal> {
        if self.timestamp_ms.is_some_and(i64::is_negative) {
            return Err(invalid("`timestamp_ms` must not be negative"));
        }
        let headers = self.headers.into_iter().flatten().map(|header| {
            let value = bytes("value", header.value, header.value_base64)?;
            Ok(Header { key: header.key.into(), value: value.map(Into::into) })
        });
        Ok(NewRecord {
            partition: self.partition,
            timestamp: self.timestamp_ms.map(Timestamp),
            key: bytes("key", self.key, self.key_base64)?,
            value: bytes("value", self.value, self.value_base64)?,
            headers: headers.collect::<Result<_, Refusal>>()?,
        })
    }
}

fn bytes(
    field: &str,
    text: Option<String>,
    base64: Option<String>,
) -> Result<Option<Vec<u8>>, Refusal> {
    match (text, base64) {
        (text, None) => Ok(text.map(String::into_bytes)),
        (None, Some(encoded)) => {
            let decoded = BASE64_STANDARD.decode(encoded);
            decoded
                .map(Some)
                .map_err(|cause| invalid(format!("`{field}_base64` is not Base64: {cause}")))
        }
        (Some(_), Some(_)) => {
            Err(invalid(format!("give `{field}` or `{field}_base64`, but not both")))
        }
    }
}

/// Shows all of a record. A text field is null if its bytes are null or are not UTF-8.
pub(crate) fn whole_record(partition: i32, record: &Record) -> Value {
    let text = |bytes: Option<&[u8]>| Value::from(bytes.and_then(|it| str::from_utf8(it).ok()));
    let base64 = |bytes: Option<&[u8]>| bytes.map(|it| BASE64_STANDARD.encode(it));
    let headers = record.headers.iter().map(|header| {
        let (key, value) = (String::from_utf8_lossy(&header.key), header.value.as_deref());
        json!({ "key": key, "value": text(value), "value_base64": base64(value) })
    });
    let (key, value) = (record.key.as_deref(), record.value.as_deref());
    json!({
        "partition": partition,
        "offset": record.offset.0,
        "timestamp_ms": record.timestamp.0,
        "key": text(key),
        "key_base64": base64(key),
        "value": text(value),
        "value_base64": base64(value),
        "headers": Value::from_iter(headers),
    })
}
