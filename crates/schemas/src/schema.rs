//! This module offers one type for a parsed schema of any format.

use crate::avro::AvroSchema;
use crate::compatibility::{Change, ChangeKind, Incompatibility};
use crate::error::{DecodeError, EncodeError, InvalidSchema};
use crate::json::JsonSchema;
use crate::limits;
use crate::protobuf::ProtobufSchema;
use crate::source::{Format, Source};

/// A valid schema, together with the schemas that it refers to.
pub struct Schema(Parsed);

enum Parsed {
    Avro(Box<AvroSchema>),
    Protobuf(Box<ProtobufSchema>),
    Json(Box<JsonSchema>),
}

/// Evaluates one expression on the schema, whichever format it has.
macro_rules! dispatch {
    ($self:ident, $schema:ident => $call:expr) => {
        match &$self.0 {
            Parsed::Avro($schema) => $call,
            Parsed::Protobuf($schema) => $call,
            Parsed::Json($schema) => $call,
        }
    };
}

impl Schema {
    /// Parses a schema. `references` holds every schema that it depends on, directly or through
    /// others, and each comes after the schemas that it depends on itself.
    pub fn parse(format: Format, text: &str, references: &[Source]) -> Result<Self, InvalidSchema> {
        check_sizes(text, references)?;
        Ok(Self(match format {
            Format::Avro => Parsed::Avro(AvroSchema::parse(text, references)?.into()),
            Format::Protobuf => Parsed::Protobuf(ProtobufSchema::parse(text, references)?.into()),
            Format::Json => Parsed::Json(JsonSchema::parse(text, references)?.into()),
        }))
    }

    pub fn format(&self) -> Format {
        match self.0 {
            Parsed::Avro(_) => Format::Avro,
            Parsed::Protobuf(_) => Format::Protobuf,
            Parsed::Json(_) => Format::Json,
        }
    }

    /// Returns the text that a registry stores. It does not depend on the client's white space.
    pub fn text(&self) -> &str {
        dispatch!(self, schema => schema.text())
    }

    /// Returns the text that a registry stores when it is asked to normalize.
    pub fn normalized(&self) -> String {
        dispatch!(self, schema => schema.normalized())
    }

    /// Returns the text for a request's `format` parameter, such as `serialized` or `resolved`.
    /// A value that means nothing for this schema's format gives the stored text.
    pub fn formatted(&self, format: &str) -> String {
        dispatch!(self, schema => schema.formatted(format))
            .unwrap_or_else(|| self.text().to_owned())
    }

    /// Returns the reasons why this schema cannot read what `writer` writes.
    pub fn check_reads(&self, writer: &Self) -> Vec<Incompatibility> {
        match (&self.0, &writer.0) {
            (Parsed::Avro(reader), Parsed::Avro(writer)) => reader.check_reads(writer),
            (Parsed::Protobuf(reader), Parsed::Protobuf(writer)) => reader.check_reads(writer),
            (Parsed::Json(reader), Parsed::Json(writer)) => reader.check_reads(writer),
            _ => vec![Incompatibility {
                path: "schemaType".to_owned(),
                rule: "SCHEMA_TYPE_CHANGED",
                message: format!(
                    "The reader's schema is {}, but the writer's is {}. Use another subject.",
                    self.format(),
                    writer.format()
                ),
            }],
        }
    }

    /// Converts the bytes after a record's schema id to one line of JSON.
    pub fn decode(&self, payload: &[u8]) -> Result<String, DecodeError> {
        dispatch!(self, schema => schema.decode(payload))
    }

    /// Converts JSON to the bytes that follow a record's schema id. `message` picks one of a
    /// Protobuf schema's messages instead of the first.
    pub fn encode(&self, json: &str, message: Option<&str>) -> Result<Vec<u8>, EncodeError> {
        if limits::json_is_too_deep(json) {
            return Err(EncodeError::TooDeep);
        }
        dispatch!(self, schema => schema.encode(json, message))
    }
}

/// Lists what changed from one version of a schema to another.
pub fn compare(old: &Schema, new: &Schema) -> Vec<Change> {
    match (&old.0, &new.0) {
        (Parsed::Avro(old), Parsed::Avro(new)) => old.changes_to(new),
        (Parsed::Protobuf(old), Parsed::Protobuf(new)) => old.changes_to(new),
        (Parsed::Json(old), Parsed::Json(new)) => old.changes_to(new),
        _ => vec![Change {
            path: "schemaType".to_owned(),
            kind: ChangeKind::Changed,
            message: format!("the format changed from {} to {}", old.format(), new.format()),
        }],
    }
}

impl std::fmt::Debug for Schema {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Schema").field(&self.format()).field(&self.text()).finish()
    }
}

fn check_sizes(text: &str, references: &[Source]) -> Result<(), InvalidSchema> {
    if text.len() > limits::MAX_SCHEMA_BYTES {
        return Err(InvalidSchema::TooLarge(text.len()));
    }
    if references.len() > limits::MAX_REFERENCES {
        return Err(InvalidSchema::TooManyReferences(references.len()));
    }
    let total = text.len() + references.iter().map(|source| source.text.len()).sum::<usize>();
    if total > limits::MAX_TOTAL_BYTES {
        return Err(InvalidSchema::ReferencesTooLarge(total));
    }
    Ok(())
}
