//! This module converts a message to Protobuf's canonical JSON.
//!
//! It writes the JSON straight from the bytes, one level at a time, because a decoded message can
//! be hundreds of times larger than its bytes. Fields come in the order of their numbers, and a
//! map's entries in the order of their keys. Fields that the schema does not know are left out.

use std::collections::{BTreeMap, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::prost::Message;
use prost_reflect::prost::encoding::WireType;
use prost_reflect::{DescriptorPool, DynamicMessage, Kind, MessageDescriptor};

use super::wire::{self, WireField};
use crate::error::DecodeError;
use crate::limits::{MAX_DECODED_BYTES, MAX_NESTING};

/// The longest `Timestamp`, `Duration` or `FieldMask`. These are decoded in memory.
const MAX_STRING_MESSAGE_BYTES: usize = 64 << 10;

type Result<T = ()> = std::result::Result<T, DecodeError>;

pub(super) fn to_json(message: &MessageDescriptor, bytes: &[u8]) -> Result<String> {
    if bytes.len() > MAX_DECODED_BYTES {
        return Err(DecodeError::TooLarge);
    }
    let mut writer = Writer { json: String::new(), depth: 0 };
    writer.message(message, &[bytes])?;
    Ok(writer.json)
}

/// The occurrences of each field of one message, by the field's number.
type Fields<'a> = BTreeMap<u32, Vec<WireField<'a>>>;

/// Splits a message into its fields. A message that occurs several times has several `parts`,
/// which count as if they were concatenated. Of a oneof, only the last member is kept.
fn split<'a>(message: &MessageDescriptor, parts: &[&'a [u8]]) -> Result<Fields<'a>> {
    let mut fields = Fields::new();
    let mut oneof_members = HashMap::new();
    for mut part in parts.iter().copied() {
        while !part.is_empty() {
            let field = wire::field(&mut part)?;
            let known = message.get_field(field.number);
            if let Some(oneof) = known.and_then(|known| known.field_descriptor_proto().oneof_index)
                && let Some(previous) = oneof_members.insert(oneof, field.number)
                && previous != field.number
            {
                fields.remove(&previous);
            }
            fields.entry(field.number).or_default().push(field);
        }
    }
    Ok(fields)
}

/// What a field and an extension have in common.
struct Field {
    full_name: String,
    json_name: String,
    kind: Kind,
    is_group: bool,
    is_list: bool,
    is_map: bool,
    has_presence: bool,
}

impl Field {
    fn find(message: &MessageDescriptor, number: u32) -> Option<Self> {
        macro_rules! describe {
            ($field:ident) => {
                Self {
                    full_name: $field.full_name().to_owned(),
                    json_name: $field.json_name().to_owned(),
                    kind: $field.kind(),
                    is_group: $field.is_group(),
                    is_list: $field.is_list(),
                    is_map: $field.is_map(),
                    has_presence: $field.supports_presence(),
                }
            };
        }
        let field = message.get_field(number).map(|field| describe!(field));
        field.or_else(|| message.get_extension(number).map(|extension| describe!(extension)))
    }

    fn wire_type(&self) -> WireType {
        if self.is_group { WireType::StartGroup } else { self.kind.wire_type() }
    }

    fn mismatch(&self, cause: &str) -> DecodeError {
        DecodeError::Malformed(format!("{} {cause}", self.full_name))
    }

    fn bytes_of<'a>(&self, found: &WireField<'a>) -> Result<&'a [u8]> {
        if found.wire_type == self.wire_type() {
            return Ok(found.bytes);
        }
        Err(self.mismatch("is encoded as another type"))
    }

    /// Returns the bytes of the last occurrence, or no bytes if there is none.
    fn last<'a>(&self, found: &[WireField<'a>]) -> Result<&'a [u8]> {
        found.last().map_or(Ok(&[]), |last| self.bytes_of(last))
    }

    /// Converts a scalar to JSON. No bytes give the type's zero.
    fn scalar(&self, bytes: &[u8]) -> Result<String> {
        let bits = match self.wire_type() {
            WireType::Varint if !bytes.is_empty() => wire::varint(&mut &*bytes)?,
            WireType::LengthDelimited => 0,
            _ => bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)),
        };
        Ok(match &self.kind {
            Kind::Bool => (bits != 0).to_string(),
            Kind::Int32 | Kind::Sfixed32 => (bits as i32).to_string(),
            Kind::Uint32 | Kind::Fixed32 => (bits as u32).to_string(),
            Kind::Sint32 => wire::zigzag(u64::from(bits as u32)).to_string(),
            Kind::Int64 | Kind::Sfixed64 => format!("\"{}\"", bits.cast_signed()),
            Kind::Uint64 | Kind::Fixed64 => format!("\"{bits}\""),
            Kind::Sint64 => format!("\"{}\"", wire::zigzag(bits)),
            Kind::Float => float(&format!("{:?}", f32::from_bits(bits as u32))),
            Kind::Double => float(&format!("{:?}", f64::from_bits(bits))),
            Kind::Enum(found) if found.full_name() == "google.protobuf.NullValue" => "null".into(),
            Kind::Enum(found) => match found.get_value(bits as i32) {
                Some(value) => quoted(value.name()),
                None => (bits as i32).to_string(),
            },
            Kind::String => {
                quoted(str::from_utf8(bytes).map_err(|_| self.mismatch("is not UTF-8"))?)
            }
            Kind::Bytes | Kind::Message(_) => quoted(&BASE64_STANDARD.encode(bytes)),
        })
    }

    /// Tells whether a field counts as not set, although it occurs.
    fn is_unset(&self, found: &[WireField]) -> Result<bool> {
        if self.is_list {
            let is_packed = |found: &WireField| self.is_packed(found);
            return Ok(found.iter().all(|found| is_packed(found) && found.bytes.is_empty()));
        }
        if self.has_presence || self.is_map {
            return Ok(false);
        }
        let last = self.last(found)?;
        Ok(match self.wire_type() {
            WireType::LengthDelimited => last.is_empty(),
            _ => last.iter().all(|&byte| byte == 0),
        })
    }

    fn is_packed(&self, found: &WireField) -> bool {
        let is_number =
            !matches!(self.wire_type(), WireType::LengthDelimited | WireType::StartGroup);
        is_number && found.wire_type == WireType::LengthDelimited
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn float(text: &str) -> String {
    match text {
        "inf" => quoted("Infinity"),
        "-inf" => quoted("-Infinity"),
        "NaN" => quoted("NaN"),
        _ => text.to_owned(),
    }
}

/// The messages under `google.protobuf` that have a JSON form of their own.
enum WellKnown {
    Any,
    /// `Value` is written as whichever of its fields is set.
    Value,
    /// The message is written as its only field.
    Wrapper,
    /// The message is written as a string.
    Text,
}

fn well_known(message: &MessageDescriptor) -> Option<WellKnown> {
    match message.full_name().strip_prefix("google.protobuf.")? {
        "Any" => Some(WellKnown::Any),
        "Value" => Some(WellKnown::Value),
        "Struct" | "ListValue" | "DoubleValue" | "FloatValue" | "Int64Value" | "UInt64Value"
        | "Int32Value" | "UInt32Value" | "BoolValue" | "StringValue" | "BytesValue" => {
            Some(WellKnown::Wrapper)
        }
        "Timestamp" | "Duration" | "FieldMask" => Some(WellKnown::Text),
        _ => None,
    }
}

struct Writer {
    json: String,
    /// The number of messages that are being written.
    depth: usize,
}

impl Writer {
    fn push(&mut self, text: &str) -> Result {
        if self.json.len() + text.len() > MAX_DECODED_BYTES {
            return Err(DecodeError::TooLarge);
        }
        self.json.push_str(text);
        Ok(())
    }

    /// Writes a comma, unless an object or an array has only just begun.
    fn separate(&mut self) -> Result {
        if self.json.ends_with(['{', '[']) { Ok(()) } else { self.push(",") }
    }

    fn key(&mut self, quoted_key: &str) -> Result {
        self.separate()?;
        self.push(quoted_key)?;
        self.push(":")
    }

    fn message(&mut self, message: &MessageDescriptor, parts: &[&[u8]]) -> Result {
        if self.depth >= MAX_NESTING {
            return Err(DecodeError::TooDeep);
        }
        self.depth += 1;
        let fields = split(message, parts)?;
        match well_known(message) {
            Some(WellKnown::Any) => self.any(message, &fields)?,
            Some(WellKnown::Text) => self.text(message, parts)?,
            Some(WellKnown::Wrapper) => self.only_field(message, &fields, 1)?,
            Some(WellKnown::Value) => {
                self.only_field(message, &fields, fields.keys().next().copied().unwrap_or(1))?;
            }
            None => {
                self.push("{")?;
                self.fields(message, &fields)?;
                self.push("}")?;
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn fields(&mut self, message: &MessageDescriptor, fields: &Fields) -> Result {
        for (&number, found) in fields {
            if let Some(field) = Field::find(message, number)
                && !field.is_unset(found)?
            {
                self.key(&quoted(&field.json_name))?;
                self.field(&field, found)?;
            }
        }
        Ok(())
    }

    /// Writes the value of one field, or its zero if it is not set.
    fn only_field(&mut self, message: &MessageDescriptor, fields: &Fields, number: u32) -> Result {
        match Field::find(message, number) {
            Some(field) => self.field(&field, occurrences(fields, number)),
            None => self.push("null"),
        }
    }

    fn field(&mut self, field: &Field, found: &[WireField]) -> Result {
        match &field.kind {
            Kind::Message(entry) if field.is_map => self.map(field, entry, found),
            _ if field.is_list => self.list(field, found),
            _ => self.single(field, found),
        }
    }

    fn single(&mut self, field: &Field, found: &[WireField]) -> Result {
        match &field.kind {
            Kind::Message(message) => {
                let parts: Result<Vec<_>> = found.iter().map(|part| field.bytes_of(part)).collect();
                self.message(message, &parts?)
            }
            _ => self.push(&field.scalar(field.last(found)?)?),
        }
    }

    fn list(&mut self, field: &Field, found: &[WireField]) -> Result {
        self.push("[")?;
        for element in found {
            if !field.is_packed(element) {
                self.separate()?;
                self.single(field, &[*element])?;
                continue;
            }
            let mut packed = element.bytes;
            while !packed.is_empty() {
                self.separate()?;
                self.push(&field.scalar(wire::value(field.wire_type(), &mut packed)?)?)?;
            }
        }
        self.push("]")
    }

    fn map(&mut self, field: &Field, entry: &MessageDescriptor, found: &[WireField]) -> Result {
        let key_field = Field::find(entry, 1).expect("a map's entry has a key");
        // A later entry replaces an earlier one with the same key.
        let mut entries = BTreeMap::new();
        for element in found {
            let bytes = field.bytes_of(element)?;
            let fields = split(entry, &[bytes])?;
            let key = key_field.scalar(key_field.last(occurrences(&fields, 1))?)?;
            entries.insert(if key.starts_with('"') { key } else { quoted(&key) }, bytes);
        }
        self.push("{")?;
        for (key, bytes) in entries {
            self.key(&key)?;
            self.only_field(entry, &split(entry, &[bytes])?, 2)?;
        }
        self.push("}")
    }

    /// Writes an `Any`. If the schema does not know the type inside, its bytes are shown as base64.
    fn any(&mut self, any: &MessageDescriptor, fields: &Fields) -> Result {
        let last = |number| occurrences(fields, number).last().map_or(&[][..], |found| found.bytes);
        let (url, bytes) = (String::from_utf8_lossy(last(1)), last(2));
        if url.is_empty() && bytes.is_empty() {
            return self.push("{}");
        }
        self.push(&format!("{{\"@type\":{}", quoted(&url)))?;
        let name = url.rsplit_once('/').map_or(&*url, |(_, name)| name);
        match any.parent_pool().get_message_by_name(name) {
            Some(inner) if well_known(&inner).is_some() || name == "google.protobuf.Empty" => {
                self.key("\"value\"")?;
                self.message(&inner, &[bytes])?;
            }
            Some(inner) => self.fields(&inner, &split(&inner, &[bytes])?)?,
            None => {
                self.key("\"value\"")?;
                self.push(&quoted(&BASE64_STANDARD.encode(bytes)))?;
            }
        }
        self.push("}")
    }

    fn text(&mut self, message: &MessageDescriptor, parts: &[&[u8]]) -> Result {
        let name = message.full_name();
        let invalid = |cause: &dyn std::fmt::Display| {
            DecodeError::Malformed(format!("a {name} is not valid: {cause}"))
        };
        let bytes = parts.concat();
        if bytes.len() > MAX_STRING_MESSAGE_BYTES {
            return Err(invalid(&format!("it has over {MAX_STRING_MESSAGE_BYTES} bytes")));
        }
        // The schema may have its own copy of the type, so Google's declaration is used.
        let descriptor = DescriptorPool::global().get_message_by_name(name);
        let mut decoded = DynamicMessage::new(descriptor.expect("the type is well known"));
        decoded.merge(&bytes[..]).map_err(|error| invalid(&error))?;
        self.push(&serde_json::to_string(&decoded).map_err(|error| invalid(&error))?)
    }
}

fn occurrences<'f, 'a>(fields: &'f Fields<'a>, number: u32) -> &'f [WireField<'a>] {
    fields.get(&number).map_or(&[], Vec::as_slice)
}
