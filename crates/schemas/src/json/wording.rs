//! This module writes the paths and values that appear in messages. A path is in JSONPath's
//! notation, such as `$.lines[0].price`, where `$` is the whole document.

use std::fmt::Display;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use serde_json::Value;

/// Returns the part of a path that leads from an object to one of its properties.
pub(super) fn property_step(name: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "_-$".contains(letter);
    if !name.is_empty() && name.chars().all(is_plain) {
        format!(".{}", shortened(name, 80))
    } else {
        format!("[{}]", quoted(name))
    }
}

pub(super) fn quoted(text: &str) -> String {
    brief(Value::from(shortened(text, 80)))
}

pub(super) fn brief(value: impl Display) -> String {
    shortened(&value.to_string(), 100)
}

/// Cuts a text off after `limit` characters, and escapes the characters that control a terminal.
pub(super) fn shortened(text: &str, limit: usize) -> String {
    let mut short = String::new();
    let mut letters = text.chars();
    for letter in letters.by_ref().take(limit) {
        if letter.is_control() {
            short.extend(letter.escape_default());
        } else {
            short.push(letter);
        }
    }
    short.extend(letters.next().map(|_| '…'));
    short
}

/// Names the field of `document` that a validator refused, and says why.
pub(super) fn refusal(error: &ValidationError, document: &Value) -> String {
    let error = most_specific(error);
    let mut path = "$".to_owned();
    let mut value = document;
    for segment in error.instance_path().as_str().split('/').skip(1) {
        let name = segment.replace("~1", "/").replace("~0", "~");
        value = match (value, name.parse::<usize>()) {
            (Value::Array(_), Ok(index)) => {
                path += &format!("[{index}]");
                &value[index]
            }
            _ => {
                path += &property_step(&name);
                &value[&name]
            }
        };
    }
    let reason = error.masked_with(brief(error.instance())).to_string();
    format!("{path}: {}", shortened(&reason, 400))
}

/// When no branch of a union fits, the branch that got furthest is the likely one to be meant.
fn most_specific<'e, 'v>(error: &'e ValidationError<'v>) -> &'e ValidationError<'v> {
    use ValidationErrorKind::{AnyOf, Constant, OneOfNotValid, Type};
    let (AnyOf { context } | OneOfNotValid { context }) = error.kind() else { return error };
    let has_wrong_type = |cause: &ValidationError| {
        matches!(cause.kind(), Type { .. }) && cause.instance_path() == error.instance_path()
    };
    let distance = |causes: &&Vec<ValidationError>| {
        (causes.iter().any(|cause| matches!(cause.kind(), Constant { .. })), causes.len())
    };
    let branches = context.iter().filter(|causes| !causes.iter().any(has_wrong_type));
    match branches.min_by_key(distance).and_then(|causes| causes.first()) {
        Some(cause) => most_specific(cause),
        None => error,
    }
}
