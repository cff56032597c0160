//! This module reads one file, from `.proto` text or from a descriptor in base64.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use protox::file::File;

use super::validate::{MAX_NAME_BYTES, malformed};
use crate::error::InvalidSchema;

/// The most brackets that may be open at once. Together with `MAX_NAME_PARTS` it keeps an
/// option's value within the 100 levels that `prost` can decode.
const MAX_BRACKETS: usize = 48;
const MAX_NAME_PARTS: usize = 40;
/// The parser copies the options of an `extensions` statement once for each of its ranges.
const MAX_RANGES_WITH_OPTIONS: usize = 16;
/// Linking walks all source locations once for each option, so a large file goes without them,
/// and its errors have no line numbers.
const MAX_LOCATIONS: usize = 10_000;

/// A file whose type names and options are not resolved yet.
pub(super) struct ParsedFile {
    pub(super) proto: FileDescriptorProto,
    /// The descriptor as the client sent it. Unlike `proto`, it includes custom options.
    pub(super) encoded: Option<Vec<u8>>,
}

pub(super) fn file(source: &str) -> Result<ParsedFile, InvalidSchema> {
    let source = source.trim_start_matches('\u{feff}');
    if source.trim().is_empty() {
        return Err(malformed("the schema is empty"));
    }
    // Every statement has one of these characters, and base64 has neither.
    if source.contains([';', '{']) { text(source) } else { descriptor(source) }
}

fn descriptor(source: &str) -> Result<ParsedFile, InvalidSchema> {
    let neither = |cause: &dyn std::fmt::Display| {
        malformed(format!(
            "the schema is neither .proto text nor a FileDescriptorProto in base64: {cause}"
        ))
    };
    let digits: String = source.split_whitespace().collect();
    let encoded = BASE64_STANDARD_NO_PAD
        .decode(digits.trim_end_matches('='))
        .map_err(|error| neither(&error))?;
    let proto = FileDescriptorProto::decode(&encoded[..]).map_err(|error| neither(&error))?;
    match proto.syntax() {
        "" | "proto2" | "proto3" => Ok(ParsedFile { proto, encoded: Some(encoded) }),
        "editions" => Err(editions()),
        other => Err(malformed(format!("the syntax {other:?} is neither proto2 nor proto3"))),
    }
}

fn text(source: &str) -> Result<ParsedFile, InvalidSchema> {
    check_tokens(source)?;
    let mut proto: FileDescriptorProto = File::from_source("", &with_full_ranges(source))
        .map_err(|error| {
            // Only the error's debug form has the position, as `file:line:column: message`.
            let located = format!("{error:?}");
            match located.splitn(4, ':').collect::<Vec<_>>()[..] {
                ["", line, column, cause] if line.parse::<usize>().is_ok() => {
                    malformed(format!("line {line}, column {column}:{cause}"))
                }
                _ => malformed(error.to_string()),
            }
        })?
        .into();
    proto.source_code_info.take_if(|info| info.location.len() > MAX_LOCATIONS);
    Ok(ParsedFile { proto, encoded: None })
}

/// The parser takes options after a range of extensions, but not after a single number. This
/// function rewrites `extensions 5 [` to `extensions 5 to 5 [`.
fn with_full_ranges(source: &str) -> String {
    let (mut result, mut copied) = (String::new(), 0);
    let (mut tokens, mut previous) = (Tokens(source), ["", ""]);
    while let Some(token) = tokens.next() {
        if let (["extensions" | ",", number], "[") = (previous, token)
            && number.starts_with(|first: char| first.is_ascii_digit())
        {
            let bracket = source.len() - tokens.0.len() - 1;
            result.extend([&source[copied..bracket], " to ", number, " "]);
            copied = bracket;
        }
        previous = [previous[1], token];
    }
    result + &source[copied..]
}

fn editions() -> InvalidSchema {
    malformed("Protobuf editions are not supported: use syntax = \"proto3\" or \"proto2\"")
}

/// Refuses editions, and text that would cost the parser too much stack or memory.
fn check_tokens(source: &str) -> Result<(), InvalidSchema> {
    let mut tokens = Tokens(source).peekable();
    if tokens.peek() == Some(&"edition") {
        return Err(editions());
    }
    let (mut depth, mut name_bytes, mut name_parts) = (0_usize, 0, 0);
    let mut extension_ranges = None;
    while let Some(token) = tokens.next() {
        if let ("import" | "public" | "weak", Some(next)) = (token, tokens.peek()) {
            check_import(next)?;
        }
        match token {
            "{" | "[" | "<" => depth += 1,
            "}" | "]" | ">" => depth = depth.saturating_sub(1),
            _ => {}
        }
        match token {
            "extensions" => extension_ranges = extension_ranges.or(Some(1)),
            "," => extension_ranges = extension_ranges.map(|count| count + 1),
            "[" if extension_ranges > Some(MAX_RANGES_WITH_OPTIONS) => {
                return Err(malformed(format!(
                    "an extensions statement with options has over {MAX_RANGES_WITH_OPTIONS} ranges"
                )));
            }
            ";" | "{" | "}" | "[" | "=" | ":" => extension_ranges = None,
            _ => {}
        }
        match token {
            "." => name_parts += 1,
            "(" | ")" => {}
            _ if token.starts_with(is_word) => name_bytes += token.len(),
            _ => (name_bytes, name_parts) = (0, 0),
        }
        if depth > MAX_BRACKETS {
            return Err(malformed(format!(
                "the schema is nested more than {MAX_BRACKETS} levels deep"
            )));
        }
        // A statement has up to three names in a row, as in `rpc Name(Input) returns (Output)`.
        if name_bytes > 4 * MAX_NAME_BYTES || name_parts >= MAX_NAME_PARTS {
            return Err(malformed(format!(
                "a name has over {MAX_NAME_BYTES} characters or over {MAX_NAME_PARTS} parts"
            )));
        }
    }
    Ok(())
}

/// The parser refuses these imports too, but its message for them names a wrong cause.
fn check_import(token: &str) -> Result<(), InvalidSchema> {
    let is_plain = |part: &str| !matches!(part, "" | "." | "..") && !part.contains('\\');
    if token.starts_with(['"', '\'']) && !token[1..token.len() - 1].split('/').all(is_plain) {
        return Err(malformed(format!(
            "the import {token} must be a relative path without \".\", \"..\" or backslashes"
        )));
    }
    Ok(())
}

pub(super) fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Splits text into words, quoted strings and single characters, and skips its comments.
pub(super) struct Tokens<'a>(pub(super) &'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        loop {
            let rest = self.0.trim_start();
            let first = rest.chars().next()?;
            if first == '#' || rest.starts_with("//") {
                self.0 = rest.split_once('\n')?.1;
                continue;
            }
            if let Some(comment) = rest.strip_prefix("/*") {
                self.0 = comment.split_once("*/")?.1;
                continue;
            }
            let length = match first {
                '"' | '\'' => {
                    let mut is_escaped = false;
                    2 + rest[1..].find(|character| {
                        let is_end = character == first && !is_escaped;
                        is_escaped = character == '\\' && !is_escaped;
                        is_end
                    })?
                }
                _ if is_word(first) => rest.find(|next| !is_word(next)).unwrap_or(rest.len()),
                _ => first.len_utf8(),
            };
            self.0 = &rest[length..];
            return Some(&rest[..length]);
        }
    }
}
