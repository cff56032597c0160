//! This module implements Avro. It follows Apache Avro's Java library, which registries use, in
//! the schemas that it accepts, the text that it stores and the changes that it allows.
//!
//! | Module | Its job |
//! |---|---|
//! | `document` | Holds JSON with its keys in order, and prints it as Java does. |
//! | `model` | Holds the types of a schema and of its references. |
//! | `parser`, `rules` | Build the model, and have `apache-avro` check each definition. |
//! | `printer` | Turns the model into the stored text. |
//! | `resolution` | Decides whether one schema reads what another writes. |
//! | `changes` | Lists the differences between two versions. |
//! | `decoder`, `encoder`, `logical` | Convert records to and from JSON. |

mod changes;
mod decoder;
mod document;
mod encoder;
mod logical;
mod model;
mod parser;
mod path;
mod printer;
mod resolution;
mod rules;

use self::model::Model;
use self::printer::Style;
use crate::compatibility::{Change, Incompatibility};
use crate::error::{DecodeError, EncodeError, InvalidSchema};
use crate::limits::MAX_SCHEMA_BYTES;
use crate::source::Source;

pub(crate) struct AvroSchema {
    model: Model,
    text: String,
}

impl AvroSchema {
    pub(crate) fn parse(text: &str, references: &[Source]) -> Result<Self, InvalidSchema> {
        let model = parser::parse(text, references)?;
        printer::check_nesting(&model)?;
        let stored = printer::print(&model, Style::Stored);
        // Clients and the registry parse the stored text again. It can be longer than the given
        // text, and a name in it can be out of reach once its definition has moved.
        if stored.len() > MAX_SCHEMA_BYTES {
            return Err(InvalidSchema::TooLarge(stored.len()));
        }
        if stored != text && model.has_mixed_namespaces() {
            parser::parse(&stored, references)?;
        }
        Ok(Self { model, text: stored })
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn normalized(&self) -> String {
        printer::print(&self.model, Style::Normalized)
    }

    pub(crate) fn formatted(&self, format: &str) -> Option<String> {
        let resolved = format.eq_ignore_ascii_case("resolved");
        resolved.then(|| printer::print(&self.model, Style::Resolved))
    }

    pub(crate) fn check_reads(&self, writer: &Self) -> Vec<Incompatibility> {
        resolution::check(&self.model, &writer.model)
    }

    pub(crate) fn changes_to(&self, new: &Self) -> Vec<Change> {
        changes::list(&self.model, &new.model)
    }

    pub(crate) fn decode(&self, payload: &[u8]) -> Result<String, DecodeError> {
        decoder::decode(&self.model, payload)
    }

    pub(crate) fn encode(&self, json: &str, message: Option<&str>) -> Result<Vec<u8>, EncodeError> {
        match message {
            Some(message) => Err(EncodeError::UnknownMessage(message.to_owned())),
            None => encoder::encode(&self.model, json),
        }
    }
}
