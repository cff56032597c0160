//! These tests cover Avro. `scripts/avro-verdicts` runs the one that needs Java.

mod compatibility;
mod generator;
mod java;
mod parsing;
mod records;

use clattering_schemas::{Format, Schema};
use serde_json::{Value, json};

fn parse(schema: impl ToString) -> Schema {
    let text = schema.to_string();
    Schema::parse(Format::Avro, &text, &[]).unwrap_or_else(|error| panic!("{error}: {text}"))
}

fn order(fields: Value) -> Value {
    json!({"type": "record", "name": "Order", "fields": fields})
}

/// Returns a record with one field, which is named `f`.
fn holding(field_type: Value) -> Value {
    order(json!([{"name": "f", "type": field_type}]))
}
