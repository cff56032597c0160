//! This module decides which draft of JSON Schema a schema is written in.

use jsonschema::Draft;
use serde_json::Value;

/// Returns the draft that a schema's `$schema` names, if it names one.
pub(super) fn stated_draft(schema: &Value) -> Option<Draft> {
    let stated = schema.get("$schema")?.as_str()?;
    let draft = Draft::from_schema_uri(stated);
    (draft != Draft::Unknown && stated.contains("/draft")).then_some(draft)
}

pub(super) fn draft_of(schema: &Value) -> Draft {
    stated_draft(schema).unwrap_or(Draft::Draft7)
}

pub(super) fn draft_name(draft: Draft) -> &'static str {
    match draft {
        Draft::Draft4 => "draft 4",
        Draft::Draft6 => "draft 6",
        Draft::Draft201909 => "2019-09",
        Draft::Draft202012 => "2020-12",
        _ => "draft 7",
    }
}
