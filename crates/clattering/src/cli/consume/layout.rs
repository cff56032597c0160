//! Turns a record into a line of output.

use std::io::{self, IsTerminal, Write};

use clattering_client::Partition;
use clattering_protocol::Printable;
use clattering_records::Record;

use super::ConsumeArgs;
use super::decoder::Decoder;
use crate::cli::output;
use crate::cli::produce::BYTE_ORDER_MARK;
use crate::cli::record_json::{self, Decoded};

pub struct Layout {
    is_json: bool,
    /// A pipe or a file gets the bytes as they are.
    is_terminal: bool,
    key_separator: Option<String>,
    decoder: Option<Decoder>,
    has_warned: bool,
}

impl Layout {
    pub fn of(args: &ConsumeArgs) -> anyhow::Result<Self> {
        let registry = args.decode.then(|| args.registry.find(&args.server)).transpose()?;
        Ok(Self {
            is_json: args.json,
            is_terminal: io::stdout().is_terminal(),
            key_separator: args.key_separator.as_ref().map(|text| text.replace("\\t", "\t")),
            decoder: registry.map(Decoder::new),
            has_warned: false,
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
        if !self.has_warned && decoded.value.as_deref() == Some("null") {
            let ((topic, index), offset) = (partition, record.offset);
            output::warn(format!(
                "the value at offset {offset} of {topic}-{index} decodes to null, and so looks \
                 like a tombstone; --json without --decode keeps every record exactly"
            ));
            self.has_warned = true;
        }
        if self.is_json {
            let line = output::escape_json(&record_json::write(partition, record, decoded));
            return Ok(writeln!(text, "{line}")?);
        }
        if !self.has_warned
            && let Some(cause) = self.ambiguity(record, &decoded)
        {
            let ((topic, index), offset) = (partition, record.offset);
            output::warn(format!(
                "the record at offset {offset} of {topic}-{index} {cause}, which a plain line \
                 cannot represent; --json keeps every record exactly"
            ));
            self.has_warned = true;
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

    /// Says why `produce` would not read the same key and value from the record's line.
    fn ambiguity(&self, record: &Record, decoded: &Decoded) -> Option<&'static str> {
        let Some(value) = record.value.as_deref() else {
            // Among decoded values, `null` is JSON's own word for it.
            return self.decoder.is_none().then_some("is a tombstone");
        };
        let value = decoded.value.as_deref().map_or(value, str::as_bytes);
        let mut start = value;
        if let Some(separator) = self.key_separator.as_deref().filter(|it| !it.is_empty()) {
            let Some(key) = record.key.as_deref() else { return Some("has no key") };
            let (separator, length) = (separator.as_bytes(), separator.len());
            let with_end = [key, &separator[..length - 1]].concat();
            if decoded.key.is_none() && with_end.windows(length).any(|it| it == separator) {
                return Some("has the separator in its key");
            }
            start = decoded.key.as_deref().map_or(key, str::as_bytes);
        } else if value.trim_ascii().is_empty() {
            return Some("has a blank value");
        }
        let has_break = |bytes: &[u8]| bytes.contains(&b'\n') || bytes.contains(&b'\r');
        // A terminal gets line breaks escaped.
        if !self.is_terminal && (has_break(start) || has_break(value)) {
            return Some("has a line break");
        }
        start.starts_with(BYTE_ORDER_MARK).then_some("starts with a byte order mark")
    }

    fn decode(&mut self, partition: &Partition, record: &Record) -> anyhow::Result<Decoded> {
        let Some(decoder) = &mut self.decoder else { return Ok(Decoded::default()) };
        let value = decoder.value(partition, record)?;
        let shows_key = self.is_json || self.key_separator.is_some();
        Ok(Decoded { key: if shows_key { decoder.key(partition, record)? } else { None }, value })
    }
}
