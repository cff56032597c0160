//! These tests cover Protobuf schemas: their text, their compatibility and their records.

mod compatibility;
mod records;
mod refusals;
mod seeded;
mod text;

use base64::prelude::{BASE64_STANDARD, Engine};
use clattering_schemas::{Format, InvalidSchema, Schema, Source};
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;

/// Between them, these two schemas use every feature of the language.
const PROTO2: &str = include_str!("proto2.proto");
const PROTO3: &str = include_str!("proto3.proto");

fn try_parse(text: &str, references: &[(&str, &str)]) -> Result<Schema, InvalidSchema> {
    let references: Vec<_> = references.iter().map(|&(name, text)| Source { name, text }).collect();
    Schema::parse(Format::Protobuf, text, &references)
}

#[track_caller]
fn parse(text: &str) -> Schema {
    try_parse(text, &[]).unwrap()
}

fn proto3(declarations: &str) -> String {
    format!("syntax = \"proto3\"; {declarations}")
}

fn descriptor(schema: &Schema) -> FileDescriptorProto {
    let bytes = BASE64_STANDARD.decode(schema.formatted("serialized")).unwrap();
    FileDescriptorProto::decode(&bytes[..]).unwrap()
}

fn base64(descriptor: &FileDescriptorProto) -> String {
    BASE64_STANDARD.encode(descriptor.encode_to_vec())
}
