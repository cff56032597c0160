//! This module compiles a schema's regular expressions, within limits on memory and time.
//! A parsed schema keeps none of them compiled, because one may take megabytes.

use std::collections::BTreeSet;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, PatternCache, PatternOptions, ValidationOptions, Validator};
use serde_json::{Value, json};

use super::wording::quoted;
use crate::error::InvalidSchema;

const MAX_PATTERNS: usize = 1_000;
const MAX_PATTERN_BYTES: usize = 4 << 10;
const MAX_BYTES_OF_ALL_PATTERNS: usize = 64 << 10;
/// The memory that the compiled patterns of one schema share, and the most that one may take.
const MAX_COMPILED_BYTES: usize = 64 << 20;
const MAX_COMPILED_BYTES_EACH: usize = 32 << 20;
/// Ignoring case in a wide class of characters takes one step for each character of Unicode.
const MAX_FOLDED_CLASSES: usize = 64;
/// The memory in which each pattern may remember the states that it has visited.
const MATCH_CACHE_BYTES: usize = 256 << 10;
/// A check of compatibility matches only names and the values of enums, which are short.
const BACKTRACKS_IN_CHECKS: usize = 2_000;
const BACKTRACKS_IN_RECORDS: usize = 1_000_000;

/// The memory that each pattern of one schema may take when it is compiled.
#[derive(Clone, Copy)]
pub(super) struct PatternLimit(usize);

impl PatternLimit {
    /// Checks the patterns, and leaves them compiled in `cache` for the schema's validator.
    pub fn find(patterns: BTreeSet<&str>, cache: &PatternCache) -> Result<Self, InvalidSchema> {
        let bytes: usize = patterns.iter().map(|pattern| pattern.len()).sum();
        if patterns.len() > MAX_PATTERNS || bytes > MAX_BYTES_OF_ALL_PATTERNS {
            return Err(InvalidSchema::Malformed(format!(
                "the schema has {} different patterns of {bytes} bytes in all, and the limits are \
                 {MAX_PATTERNS} patterns and {MAX_BYTES_OF_ALL_PATTERNS} bytes",
                patterns.len()
            )));
        }
        let refusal = |pattern: &str, problem: String| {
            Err(InvalidSchema::Malformed(format!("the pattern {} {problem}", quoted(pattern))))
        };
        if let Some(long) = patterns.iter().find(|pattern| pattern.len() > MAX_PATTERN_BYTES) {
            return refusal(long, format!("is longer than {MAX_PATTERN_BYTES} bytes"));
        }
        if patterns.iter().map(|pattern| folded_classes(pattern)).sum::<usize>()
            > MAX_FOLDED_CLASSES
        {
            return Err(InvalidSchema::Malformed(format!(
                "the schema's patterns ignore case in more than {MAX_FOLDED_CLASSES} wide classes \
                 of characters: remove the flag (?i), which JSON Schema does not define"
            )));
        }
        let failing = |limit: Self| -> Vec<&str> {
            patterns
                .iter()
                .copied()
                .filter(|pattern| limit.compile(pattern, cache).is_none())
                .collect()
        };
        // Most patterns need far less than an equal share. The others share the same amount again.
        let mut limit = Self(share_of(patterns.iter()));
        let mut failed = failing(limit);
        if !failed.is_empty() && share_of(failed.iter()) > limit.0 {
            limit = Self(share_of(failed.iter()));
            failed = failing(limit);
        }
        match failed.first() {
            Some(pattern) => refusal(
                pattern,
                format!(
                    "is not a valid regular expression, or takes more than {} bytes when compiled",
                    limit.0
                ),
            ),
            None => Ok(limit),
        }
    }

    pub fn compile(self, pattern: &str, cache: &PatternCache) -> Option<Pattern> {
        let options = self.options(cache).with_draft(Draft::Draft7);
        options.build(&json!({ "pattern": pattern })).ok().map(Pattern)
    }

    pub fn options<'a>(self, cache: &PatternCache) -> ValidationOptions<'a> {
        self.options_with(BACKTRACKS_IN_CHECKS).with_pattern_cache(cache.clone())
    }

    pub fn options_for_records<'a>(self) -> ValidationOptions<'a> {
        self.options_with(BACKTRACKS_IN_RECORDS)
    }

    /// `format` and the `content` keywords only describe a value, as in the newer drafts.
    fn options_with<'a>(self, backtracks: usize) -> ValidationOptions<'a> {
        let limits = PatternOptions::fancy_regex()
            .backtrack_limit(backtracks)
            .size_limit(self.0)
            .dfa_size_limit(MATCH_CACHE_BYTES);
        jsonschema::options()
            .offline()
            .should_validate_formats(false)
            .without_content_media_type_support("application/json")
            .without_content_encoding_support("base64")
            .with_pattern_options(limits)
    }
}

pub(super) struct Pattern(Validator);

impl Pattern {
    /// Returns `None` if the pattern gave up.
    pub fn matches(&self, text: &str) -> Option<bool> {
        match self.0.validate(&Value::from(text)) {
            Ok(()) => Some(true),
            Err(error) => {
                matches!(error.kind(), ValidationErrorKind::Pattern { .. }).then_some(false)
            }
        }
    }
}

/// Counts, generously, the wide classes of characters in a pattern that has the flag `i`.
fn folded_classes(pattern: &str) -> usize {
    let sets_flag = |group: &str| {
        let is_flag =
            |letter: &char| letter.is_alphabetic() || letter.is_whitespace() || *letter == '-';
        group.chars().take_while(is_flag).any(|flag| flag == 'i')
    };
    if !pattern.split("(?").skip(1).any(sets_flag) {
        return 0;
    }
    let is_wide = |pair: &&[u8]| {
        matches!(
            pair,
            [b'\\', b'p' | b'P' | b'S' | b'W' | b'D' | b'u' | b'U' | b'x']
                | [b'[' | b':', b'^']
                | [0xE0..=0xFF, _]
        )
    };
    match pattern.as_bytes().windows(2).filter(is_wide).count() {
        0 => 0,
        // Each set around a wide class is folded again.
        wide => wide + pattern.matches('[').count(),
    }
}

/// Divides the memory for compiled patterns. A pattern that backtracks is compiled in parts, and
/// each part with a counted repetition may be large.
fn share_of<'a>(patterns: impl Iterator<Item = &'a &'a str>) -> usize {
    let parts =
        |pattern: &&str| 1 + usize::from(backtracks(pattern)) * pattern.matches('{').count();
    (MAX_COMPILED_BYTES / patterns.map(parts).sum::<usize>().max(1)).min(MAX_COMPILED_BYTES_EACH)
}

/// Escapes the `-` in `[\w-.]`, and a `{` that begins no repetition. JavaScript takes both
/// literally, and the `jsonschema` crate would refuse them.
pub(super) fn with_literals_escaped(pattern: &str) -> String {
    let is_class = |text: &str| {
        ["\\d", "\\D", "\\s", "\\S", "\\w", "\\W"].iter().any(|class| text.starts_with(class))
    };
    let mut escaped = String::new();
    let (mut rest, mut previous, mut in_set) = (pattern, "", false);
    while let Some(first) = rest.chars().next() {
        let letters = if first == '\\' { 2 } else { 1 };
        let (token, after) = rest.split_at(rest.chars().take(letters).map(char::len_utf8).sum());
        let is_literal = match token {
            "-" => in_set && (is_class(previous) || is_class(after)),
            "{" => {
                let is_argument = ["\\p", "\\P", "\\u", "\\x"].contains(&previous);
                !in_set && !is_argument && !after.starts_with(|next: char| next.is_ascii_digit())
            }
            _ => false,
        };
        escaped.extend([if is_literal { "\\" } else { "" }, token]);
        in_set = token == "[" || (in_set && token != "]");
        (previous, rest) = (token, after);
    }
    escaped
}

/// Estimates the worst work of one match, in the steps that bound a check of compatibility.
pub(super) fn cost(pattern: &str, text: &str) -> usize {
    let scan = 2 + text.len().saturating_mul(pattern.len()) / 64;
    if backtracks(pattern) { scan.saturating_mul(100) } else { scan }
}

/// Tells whether a pattern may have a look-around, a back-reference or a word boundary.
fn backtracks(pattern: &str) -> bool {
    let is_special = |pair: &[u8]| {
        matches!(
            pair,
            [b'?', b'=' | b'!' | b'<' | b'>'] | [b'\\', b'1'..=b'9' | b'k' | b'b' | b'B']
        )
    };
    pattern.as_bytes().windows(2).any(is_special)
}

/// Tells whether no text matches both patterns. It knows this only from different literal starts.
pub(super) fn are_disjoint(a: &str, b: &str) -> bool {
    let (a, b) = (literal_start(a), literal_start(b));
    !a.starts_with(b) && !b.starts_with(a)
}

/// Returns a text with which every match of the pattern begins.
fn literal_start(pattern: &str) -> &str {
    let Some(rest) = pattern.strip_prefix('^').filter(|rest| !rest.contains('|')) else {
        return "";
    };
    let is_literal = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-:/@".contains(byte);
    let length = rest.bytes().take_while(is_literal).count();
    let last_is_optional = rest[length..].starts_with(['*', '?', '{', '+']);
    &rest[..length.saturating_sub(last_is_optional.into())]
}
