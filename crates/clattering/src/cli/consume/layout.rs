//! Turns a record into a line of output.

use std::io::{self, IsTerminal, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use clattering_client::Partition;
use clattering_protocol::Printable;
use clattering_records::Record;
use serde_json::{Value, json};

use super::ConsumeArgs;
use super::decoder::Decoder;
use crate::cli::output;

pub struct Layout {
    is_json: bool,
    /// A pipe or a file gets the bytes as they are.
    is_terminal: bool,
    key_separator: Option<String>,
    decoder: Option<Decoder>,
}

/// The key and the value as JSON texts, where they were decoded.
#[derive(Default)]
struct Decoded {
    key: Option<String>,
    value: Option<String>,
}

impl Layout {
    pub fn of(args: &ConsumeArgs) -> anyhow::Result<Self> {
        let registry = args.decode.then(|| args.registry.find(&args.server)).transpose()?;
        Ok(Self {
            is_json: args.json,
            is_terminal: io::stdout().is_terminal(),
            key_separator: args.key_separator.as_ref().map(|text| text.replace("\\t", "\t")),
            decoder: registry.map(Decoder::new),
        })
    }

    /// Adds nothing to `text` if the record cannot be decoded.
    pub fn write(
        &mut self,
        text: &mut Vec<u8>,
        partition: &Partition,
        record: &Record,
    ) -> anyhow::Result<()> {
        let decoded = self.decode(partition, record)?;
        if self.is_json {
            let line = output::escape_json(&as_json(partition, record, decoded));
            return Ok(writeln!(text, "{line}")?);
        }
        let key = self.key_separator.as_deref().map(|end| (&record.key, decoded.key, end));
        for (field, json, end) in key.into_iter().chain([(&record.value, decoded.value, "\n")]) {
            match (json, field.as_deref().unwrap_or(b"null")) {
                (Some(json), _) => text.extend(output::escape_json(&json).bytes()),
                (None, bytes) if self.is_terminal => write!(text, "{}", Printable(bytes))?,
                (None, bytes) => text.extend(bytes),
            }
            text.extend(end.bytes());
        }
        Ok(())
    }

    fn decode(&mut self, partition: &Partition, record: &Record) -> anyhow::Result<Decoded> {
        let Some(decoder) = &mut self.decoder else { return Ok(Decoded::default()) };
        let value = decoder.value(partition, record)?;
        let shows_key = self.is_json || self.key_separator.is_some();
        Ok(Decoded { key: if shows_key { decoder.key(partition, record)? } else { None }, value })
    }
}

/// The decoded texts go in as they are, because a `Value` would round their long numbers.
fn as_json((topic, index): &Partition, record: &Record, decoded: Decoded) -> String {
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
