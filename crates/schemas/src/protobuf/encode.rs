//! This module converts Protobuf's canonical JSON to a record's payload.

use prost_reflect::prost::Message;
use prost_reflect::{DynamicMessage, FileDescriptor, MessageDescriptor, ReflectMessage, Value};

use super::indexes;
use super::names::{messages_of, without_package};
use super::parse::Tokens;
use crate::error::EncodeError;

pub(super) fn from_json(
    file: &FileDescriptor,
    json: &str,
    message: Option<&str>,
) -> Result<Vec<u8>, EncodeError> {
    let descriptor = find_message(file, message)?;
    let mut payload = indexes::of(&descriptor);
    let mut deserializer = serde_json::Deserializer::from_str(json);
    let message = DynamicMessage::deserialize(descriptor, &mut deserializer)
        .and_then(|message| deserializer.end().map(|()| message))
        .map_err(|error| {
            if error.is_data() {
                EncodeError::Mismatch(with_path(json, &error))
            } else {
                EncodeError::NotJson(error.to_string())
            }
        })?;
    check_required(&message)?;
    payload.extend(message.encode_to_vec());
    Ok(payload)
}

/// Puts the keys that lead to an error's position before the error, as in `lines.sku: ...`.
fn with_path(json: &str, error: &serde_json::Error) -> String {
    let lines = json.split_inclusive('\n').take(error.line().saturating_sub(1));
    let position = lines.map(str::len).sum::<usize>() + error.column();
    // For each open object, this holds the key whose value is being read.
    let (mut keys, mut previous) = (Vec::new(), "");
    let mut tokens = Tokens(json);
    while let Some(token) = tokens.next().filter(|_| json.len() - tokens.0.len() <= position) {
        match (token, keys.last_mut()) {
            ("{", _) => keys.push(""),
            ("}", _) => _ = keys.pop(),
            (":", Some(key)) => *key = previous.trim_matches('"'),
            _ => {}
        }
        previous = token;
    }
    keys.retain(|key| !key.is_empty());
    // An unknown key's error names that key, and is not about the key before it.
    if keys.is_empty() || is_after_key(json, position) {
        return error.to_string();
    }
    format!("{}: {error}", keys.join("."))
}

fn is_after_key(json: &str, position: usize) -> bool {
    json.get(position..).is_some_and(|rest| rest.trim_start().starts_with(':'))
}

/// Finds a message by its name, with or without the package. The default is the first message.
fn find_message(
    file: &FileDescriptor,
    name: Option<&str>,
) -> Result<MessageDescriptor, EncodeError> {
    let Some(name) = name else {
        let no_message = || EncodeError::Mismatch("the schema declares no message".to_owned());
        return file.messages().next().ok_or_else(no_message);
    };
    let wanted = name.trim_start_matches('.');
    let found = messages_of(file).into_iter().find(|message| {
        message.full_name() == wanted
            || without_package(message.full_name(), file.package_name()) == wanted
    });
    found.ok_or_else(|| EncodeError::UnknownMessage(name.to_owned()))
}

/// Consumers refuse a record that lacks a required field, so none is written.
fn check_required(message: &DynamicMessage) -> Result<(), EncodeError> {
    let descriptor = message.descriptor();
    let missing =
        descriptor.fields().find(|field| field.is_required() && !message.has_field(field));
    if let Some(field) = missing {
        let name = field.full_name();
        return Err(EncodeError::Mismatch(format!("the required field {name} is missing")));
    }
    let fields = message.fields().map(|(_, value)| value);
    fields.chain(message.extensions().map(|(_, value)| value)).try_for_each(check_value)
}

fn check_value(value: &Value) -> Result<(), EncodeError> {
    match value {
        Value::Message(message) => check_required(message),
        Value::List(elements) => elements.iter().try_for_each(check_value),
        Value::Map(entries) => entries.values().try_for_each(check_value),
        _ => Ok(()),
    }
}
