//! This module implements JSON Schema, from draft 4 to 2020-12. The `jsonschema` crate checks
//! schemas, resolves `$ref` and validates values. It knows no documents but the schema, its
//! references and the drafts' own meta-schemas.
//!
//! | Module | Its job |
//! |---|---|
//! | `text` | Writes JSON without white space, and keeps its key order and numbers. |
//! | `documents` | Gives the schema and its references the URIs by which `$ref` finds them. |
//! | `drafts`, `adapter` | Choose the draft, and mend the harmless slips of code generators. |
//! | `graph`, `builder`, `unevaluated` | Reduce the keywords of all drafts to five kinds of node. |
//! | `chains` | Refuses a `$ref` that leads back to itself on the same value. |
//! | `assertions`, `types`, `patterns` | Hold the keywords that have no subschema. |
//! | `check` | Decides whether a reader accepts everything that a writer allows. |
//! | `changes` | Lists what changed between two versions. |
//! | `encoder` | Validates a value, and names the field that is wrong. |

mod adapter;
mod assertions;
mod builder;
mod chains;
mod changes;
mod check;
mod documents;
mod drafts;
mod encoder;
mod graph;
mod patterns;
mod stack;
mod text;
mod types;
mod unevaluated;
mod wording;

use std::sync::OnceLock;

use jsonschema::PatternCache;
use serde::de::IgnoredAny;
use serde_json::Value;

use self::documents::Documents;
use self::encoder::Encoder;
use self::graph::Graph;
use self::stack::on_large_stack;
use crate::compatibility::{Change, Incompatibility};
use crate::error::{DecodeError, EncodeError, InvalidSchema};
use crate::limits::{MAX_DECODED_BYTES, json_is_too_deep};
use crate::source::Source;

pub(crate) struct JsonSchema {
    text: String,
    /// The name and the text of each reference.
    references: Vec<(String, String)>,
    graph: Graph,
    /// A registry never encodes, so it does not keep a validator in memory.
    encoder: OnceLock<Result<Encoder, InvalidSchema>>,
}

impl JsonSchema {
    pub(crate) fn parse(text: &str, references: &[Source]) -> Result<Self, InvalidSchema> {
        let text = without_byte_order_mark(text);
        let graph = on_large_stack(|| {
            let documents = Documents::parse(text, references)?;
            let registry = documents.registry()?;
            let patterns = PatternCache::new();
            let graph = builder::build(&documents, &registry, &patterns)?;
            documents.compile(&registry, graph.pattern_limit.options(&patterns))?;
            Ok(graph)
        })
        .map_err(|error| InvalidSchema::Malformed(error.to_string()))??;
        let own = |source: &Source| (source.name.to_owned(), source.text.to_owned());
        Ok(Self {
            text: text::compact(text),
            references: references.iter().map(own).collect(),
            graph,
            encoder: OnceLock::new(),
        })
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn normalized(&self) -> String {
        text::sorted(&self.text)
    }

    pub(crate) fn formatted(&self, _format: &str) -> Option<String> {
        None
    }

    pub(crate) fn check_reads(&self, writer: &Self) -> Vec<Incompatibility> {
        check::check_reads(&self.graph, &writer.graph)
    }

    pub(crate) fn changes_to(&self, new: &Self) -> Vec<Change> {
        changes::list((&self.text, &self.sources()), (&new.text, &new.sources()))
    }

    /// A record is shown even if it is not valid, because serializers need not validate.
    pub(crate) fn decode(&self, payload: &[u8]) -> Result<String, DecodeError> {
        let not_json = |cause: String| DecodeError::Malformed(format!("it is not JSON: {cause}"));
        if payload.len() > MAX_DECODED_BYTES {
            return Err(DecodeError::TooLarge);
        }
        let json = str::from_utf8(payload).map_err(|error| not_json(error.to_string()))?;
        let json = without_byte_order_mark(json);
        if json_is_too_deep(json) {
            return Err(DecodeError::TooDeep);
        }
        serde_json::from_str::<IgnoredAny>(json).map_err(|error| not_json(error.to_string()))?;
        Ok(text::tokens(json).collect())
    }

    pub(crate) fn encode(&self, json: &str, message: Option<&str>) -> Result<Vec<u8>, EncodeError> {
        if let Some(message) = message {
            return Err(EncodeError::UnknownMessage(message.to_owned()));
        }
        let json = without_byte_order_mark(json);
        let value: Value =
            serde_json::from_str(json).map_err(|error| EncodeError::NotJson(error.to_string()))?;
        let encoder =
            self.encoder.get_or_init(|| Encoder::new(&self.text, &self.sources(), &self.graph));
        let encoder = encoder.as_ref().map_err(|error| EncodeError::Mismatch(error.to_string()))?;
        encoder.validate(&self.graph, &value, json.len())?;
        Ok(text::compact(json).into_bytes())
    }

    fn sources(&self) -> Vec<Source<'_>> {
        self.references.iter().map(|(name, text)| Source { name, text }).collect()
    }
}

/// Some editors on Windows begin a file with this mark.
fn without_byte_order_mark(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}
