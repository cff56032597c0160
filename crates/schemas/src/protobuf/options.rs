//! This module prints options and their values. Equal values always give equal text.

use std::collections::HashMap;

use prost_reflect::prost_types::FieldDescriptorProto;
use prost_reflect::{
    DynamicMessage, FileDescriptor, Kind, MapKey, MessageDescriptor, ReflectMessage, Value,
};

use super::names::{Names, join, messages_of};

/// Returns `name = value` for each option that is set, with the standard options first. A descriptor's
/// option that no imported file declares has no name, and is left out.
pub(super) fn list(options: &DynamicMessage, names: &Names, scope: &str) -> Vec<String> {
    let standard =
        options.fields().map(|(field, set)| (field.name().to_owned(), field.kind(), set));
    let custom = options.extensions().map(|(extension, set)| {
        (format!("({})", names.of_option(extension.full_name(), scope)), extension.kind(), set)
    });
    let mut list = Vec::new();
    for (name, kind, set) in standard.chain(custom) {
        for element in set.as_list().unwrap_or(std::slice::from_ref(set)) {
            // Outside braces, the parser takes infinity only as a number that is too large.
            let text = match (element, value(element, &kind)) {
                (Value::F32(_) | Value::F64(_), text) => text.replace("inf", "1e999"),
                (_, text) => text,
            };
            list.push(format!("{name} = {text}"));
        }
    }
    list
}

/// Returns `default` and `json_name`, which are written as options but are not stored as such.
pub(super) fn of_field(field: &FieldDescriptorProto, kind: &Kind, default: Value) -> Vec<String> {
    let mut list = Vec::new();
    match (&field.default_value, kind) {
        (Some(name), Kind::Enum(_)) => list.push(format!("default = {name}")),
        (Some(_), _) => list.push(format!("default = {}", value(&default, kind))),
        (None, _) => {}
    }
    if field.extendee.is_none() && field.json_name() != camel_case(field.name(), false) {
        list.push(format!("json_name = {}", quoted(field.json_name())));
    }
    list
}

/// The options of extension ranges, by the message's full name and the range's first number.
pub(super) type RangeOptions = HashMap<(String, i32), DynamicMessage>;

/// `prost_reflect` has no accessor for these options, so they are read from the encoded file.
pub(super) fn of_extension_ranges(file: &FileDescriptor) -> RangeOptions {
    let children = |parent: &DynamicMessage, name: &str| -> Vec<DynamicMessage> {
        let list = parent.get_field_by_name(name);
        let list = list.as_deref().and_then(Value::as_list).unwrap_or_default();
        list.iter().filter_map(Value::as_message).cloned().collect()
    };
    let name = "google.protobuf.FileDescriptorProto";
    let descriptor = file.parent_pool().get_message_by_name(name);
    let descriptor = descriptor.unwrap_or_else(|| file.file_descriptor_proto().descriptor());
    let mut found = RangeOptions::new();
    let has_options = |message: &MessageDescriptor| {
        message.descriptor_proto().extension_range.iter().any(|range| range.options.is_some())
    };
    if !messages_of(file).iter().any(has_options) {
        return found;
    }
    let Ok(decoded) = DynamicMessage::decode(descriptor, &file.encode_to_vec()[..]) else {
        return found;
    };
    let mut pending = vec![(file.package_name().to_owned(), children(&decoded, "message_type"))];
    while let Some((scope, messages)) = pending.pop() {
        for message in messages {
            let name = message.get_field_by_name("name");
            let name = join(&scope, name.as_deref().and_then(Value::as_str).unwrap_or_default());
            for mut range in children(&message, "extension_range") {
                if let (Some(Value::I32(start)), Some(Value::Message(options))) =
                    (range.take_field_by_name("start"), range.take_field_by_name("options"))
                {
                    found.insert((name.clone(), start), options);
                }
            }
            pending.push((name, children(&message, "nested_type")));
        }
    }
    found
}

/// Drops underscores and capitalizes what follows them, as `protoc` does for the names it derives.
pub(super) fn camel_case(name: &str, mut capitalize: bool) -> String {
    let mut result = String::new();
    for character in name.chars() {
        if character != '_' {
            result.push(if capitalize { character.to_ascii_uppercase() } else { character });
        }
        capitalize = character == '_';
    }
    result
}

fn value(set: &Value, kind: &Kind) -> String {
    match set {
        Value::Bool(flag) => flag.to_string(),
        Value::I32(number) => number.to_string(),
        Value::I64(number) => number.to_string(),
        Value::U32(number) => number.to_string(),
        Value::U64(number) => number.to_string(),
        Value::F32(number) => format!("{number:?}").to_lowercase(),
        Value::F64(number) => format!("{number:?}").to_lowercase(),
        Value::String(text) => quoted(text),
        Value::Bytes(bytes) => quoted_bytes(bytes),
        Value::EnumNumber(number) => {
            let found = kind.as_enum().and_then(|enumeration| enumeration.get_value(*number));
            found.map_or_else(|| number.to_string(), |found| found.name().to_owned())
        }
        Value::Message(fields) => message(fields),
        Value::List(elements) => {
            let elements: Vec<_> = elements.iter().map(|element| value(element, kind)).collect();
            format!("[{}]", elements.join(", "))
        }
        Value::Map(entries) => {
            let entry = kind.as_message().expect("a map's entries are messages");
            let kind = entry.map_entry_value_field().kind();
            let mut entries: Vec<(&MapKey, &Value)> = entries.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            let entries = entries.into_iter().map(|(key, set)| {
                let key = value(&key.clone().into(), &Kind::String);
                format!("{{ key: {key}, value: {} }}", value(set, &kind))
            });
            format!("[{}]", entries.collect::<Vec<_>>().join(", "))
        }
    }
}

fn message(message: &DynamicMessage) -> String {
    let fields = message.fields().map(|(field, set)| {
        let kind = field.kind();
        let group = kind.as_message().filter(|_| field.is_group());
        format!("{}: {}", group.map_or(field.name(), |group| group.name()), value(set, &kind))
    });
    let extensions = message.extensions().map(|(extension, set)| {
        format!("[{}]: {}", extension.full_name(), value(set, &extension.kind()))
    });
    let fields: Vec<_> = fields.chain(extensions).collect();
    if fields.is_empty() { "{}".to_owned() } else { format!("{{ {} }}", fields.join(", ")) }
}

pub(super) fn quoted(text: &str) -> String {
    let mut result = String::from('"');
    for character in text.chars() {
        if character.is_ascii() || character.is_control() {
            result.extend(character.encode_utf8(&mut [0; 4]).bytes().map(escaped));
        } else {
            result.push(character);
        }
    }
    result + "\""
}

pub(super) fn quoted_bytes(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => quoted(text),
        Err(_) => format!("\"{}\"", bytes.iter().copied().map(escaped).collect::<String>()),
    }
}

fn escaped(byte: u8) -> String {
    match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => byte.escape_ascii().to_string(),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    }
}
