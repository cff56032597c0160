//! Parses a seed file. Each line is a JSON object, which is a topic or a record as the routes take
//! them.

use std::collections::BTreeMap;

use clattering_broker::{NewTopic, Seed, SeedEntry, SeedError};
use clattering_metadata::Refusal;
use serde::Deserialize;
use serde_json::Value;

use crate::record_json::{RecordJson, invalid};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TopicLine {
    create_topic: String,
    partitions: Option<i32>,
    configs: Option<BTreeMap<String, String>>,
}

/// Blank lines are skipped.
pub fn parse_seed(text: &str) -> Result<Seed, SeedError> {
    let lines = (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty());
    let entries = lines.map(|(line, text)| match parse_line(text) {
        Ok(entry) => Ok((line, entry)),
        Err(cause) => Err(SeedError::Line(line, cause)),
    });
    entries.collect::<Result<_, _>>().map(Seed)
}

fn parse_line(text: &str) -> Result<SeedEntry, Refusal> {
    // The parser sees one line at a time, so its own line number would mislead.
    let mut fields: Value = serde_json::from_str(text).map_err(|cause| {
        let cause = cause.to_string().replace("at line 1 column", "at column");
        invalid(format!("each line must be one JSON object: {cause}"))
    })?;
    if fields.get("create_topic").is_some() {
        let TopicLine { create_topic: name, partitions, configs } =
            serde_json::from_value(fields).map_err(invalid)?;
        let configs = configs.into_iter().flatten().collect();
        return Ok(SeedEntry::Topic(NewTopic { name, partitions, configs }));
    }
    match fields.as_object_mut().and_then(|it| it.remove("topic")) {
        Some(Value::String(topic)) => Ok(SeedEntry::Record(
            topic,
            serde_json::from_value::<RecordJson>(fields).map_err(invalid)?.decode()?,
        )),
        _ => Err(invalid("expected an object with a topic's name in `topic` or `create_topic`")),
    }
}
