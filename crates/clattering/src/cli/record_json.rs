//! The form of a record in `consume --json` and `produce --json`, which are each other's inverse.
//!
//! Bytes are a string if they are UTF-8, and otherwise `{"base64": "..."}`. With a schema, a key or a
//! value is the JSON that it decodes to.

use anyhow::{Context, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use clattering_client::Partition;
use clattering_protocol::Printable;
use clattering_records::{Header, Record};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// The key and the value as JSON texts, where they were decoded.
#[derive(Default)]
pub struct Decoded {
    pub key: Option<String>,
    pub value: Option<String>,
}

/// The decoded texts go in as they are, because a `Value` would round their long numbers.
pub fn write((topic, index): &Partition, record: &Record, decoded: Decoded) -> String {
    let field = |bytes: &[u8]| {
        str::from_utf8(bytes)
            .map_or_else(|_| json!({ "base64": BASE64_STANDARD.encode(bytes) }), Value::from)
    };
    let headers = record
        .headers
        .iter()
        .map(|it| json!({ "key": field(&it.key), "value": it.value.as_deref().map(field) }));
    let [key, value] =
        [(decoded.key, &record.key), (decoded.value, &record.value)].map(|(json, bytes)| {
            json.unwrap_or_else(|| json!(bytes.as_deref().map(field)).to_string())
        });
    format!(
        r#"{{"headers":{},"key":{key},"offset":{},"partition":{index},"timestamp_ms":{},"topic":{},"value":{value}}}"#,
        Value::from_iter(headers),
        record.offset.0,
        record.timestamp.0,
        json!(topic),
    )
}

/// The value must be given, even if it is null, so that no tombstone is written by mistake.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a record, such as {"key": "k", "value": "v"}"#)]
pub struct RecordJson<'a> {
    #[serde(borrow)]
    pub key: Option<&'a RawValue>,
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    pub value: Option<&'a RawValue>,
    #[serde(borrow)]
    headers: Option<Vec<HeaderJson<'a>>>,
    pub partition: Option<i32>,
    pub timestamp_ms: Option<i64>,
    #[serde(rename = "topic")]
    _topic: Option<IgnoredAny>,
    #[serde(rename = "offset")]
    _offset: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a header, such as {"key": "k", "value": "v"}"#)]
struct HeaderJson<'a> {
    #[serde(borrow)]
    key: &'a RawValue,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
}

impl<'a> RecordJson<'a> {
    pub fn parse(line: &'a [u8]) -> anyhow::Result<Self> {
        serde_json::from_slice(line).map_err(|cause| {
            let cause = cause.to_string().replace(" at line 1 column ", " at column ");
            anyhow!("{}", Printable::of(&cause))
        })
    }

    pub fn headers(&self) -> anyhow::Result<Vec<Header>> {
        let headers = self.headers.iter().flatten().map(|it| {
            let value = it.value.map(bytes).transpose()?;
            Ok(Header { key: bytes(it.key)?.into(), value: value.map(Into::into) })
        });
        headers.collect::<anyhow::Result<_>>().context("a header")
    }
}

/// Reads bytes that have no schema.
pub fn bytes(field: &RawValue) -> anyhow::Result<Vec<u8>> {
    #[derive(Deserialize)]
    #[serde(untagged, deny_unknown_fields)]
    enum Field {
        Text(String),
        Other { base64: String },
    }
    match serde_json::from_str(field.get()) {
        Ok(Field::Text(text)) => Ok(text.into_bytes()),
        Ok(Field::Other { base64 }) => BASE64_STANDARD.decode(base64).context("it is not Base64"),
        Err(_) => Err(anyhow!(r#"without a subject, it must be a string or {{"base64": "..."}}"#)),
    }
}
