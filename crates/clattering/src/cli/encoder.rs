//! Encodes the JSON that `produce` reads with a subject's schema.

use anyhow::{Context, bail};
use clattering_protocol::{Printable, Quoted};
use clattering_schemas::{Format, Frame, Schema, SchemaId};

use super::registry::{Registry, SubjectVersion};

pub struct Encoder {
    id: i32,
    schema: Schema,
    /// The Protobuf message to write, if it is not the schema's first.
    message: Option<String>,
}

impl Encoder {
    pub fn new(
        registry: &Registry,
        SubjectVersion { subject, version }: &SubjectVersion,
        message: Option<String>,
    ) -> anyhow::Result<Self> {
        let found = registry.version(subject, *version)?;
        let subject = Quoted(subject);
        let schema = registry.parse(&found).with_context(|| format!("the schema of {subject}"))?;
        if message.is_some() && schema.format() != Format::Protobuf {
            bail!("only Protobuf has messages, and the schema of {subject} is {}", schema.format());
        }
        Ok(Self { id: found.id()?, schema, message })
    }

    /// Returns the bytes that Confluent's serializers write: the schema's id, and then the data.
    pub fn encode(&self, json: &[u8]) -> anyhow::Result<Vec<u8>> {
        let json = str::from_utf8(json).context("it is not UTF-8")?;
        match self.schema.encode(json, self.message.as_deref()) {
            Ok(payload) => {
                Ok(Frame { schema: SchemaId::Id(self.id), payload: &payload }.to_bytes())
            }
            Err(cause) => bail!("{}", Printable::of(&cause.to_string())),
        }
    }
}
