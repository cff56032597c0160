//! These tests use JSON Schema through the crate's public interface.

mod changes;
mod compatibility;
mod generated;
mod hostile;
mod parsing;
mod records;

use clattering_schemas::{Format, InvalidSchema, Schema, Source};
use serde_json::Value;

const DRAFT_4: &str = "http://json-schema.org/draft-04/schema#";
const DRAFT_2019: &str = "https://json-schema.org/draft/2019-09/schema";
const DRAFT_2020: &str = "https://json-schema.org/draft/2020-12/schema";

fn parse(schema: &Value, references: &[(&str, Value)]) -> Result<Schema, InvalidSchema> {
    let texts: Vec<_> =
        references.iter().map(|(name, schema)| (name, schema.to_string())).collect();
    let sources: Vec<_> = texts.iter().map(|(name, text)| Source { name, text }).collect();
    Schema::parse(Format::Json, &schema.to_string(), &sources)
}

#[track_caller]
fn schema(schema: &Value) -> Schema {
    parse(schema, &[]).unwrap_or_else(|error| panic!("{error}: {schema}"))
}

#[track_caller]
fn refusal(schema: &Value) -> String {
    parse(schema, &[]).unwrap_err().to_string()
}

fn accepts(schema: &Schema, value: &Value) -> bool {
    schema.encode(&value.to_string(), None).is_ok()
}

/// Returns the path and the rule of each incompatibility.
fn faults(reader: &Schema, writer: &Schema) -> String {
    let faults = reader.check_reads(writer);
    let faults: Vec<_> = faults.iter().map(|it| format!("{} {}", it.path, it.rule)).collect();
    faults.join(", ")
}
