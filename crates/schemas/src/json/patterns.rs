//! This module compiles a schema's regular expressions, within limits on memory and time.

use std::collections::{BTreeSet, HashMap};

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
/// The memory in which each pattern may remember the states that it has visited.
const MATCH_CACHE_BYTES: usize = 256 << 10;
/// A check of compatibility matches only names and the values of enums, which are short.
const BACKTRACKS_IN_CHECKS: usize = 2_000;
const BACKTRACKS_IN_RECORDS: usize = 1_000_000;

#[derive(Default)]
pub(super) struct Patterns {
    compiled: HashMap<String, Validator>,
    cache: PatternCache,
    size_limit: usize,
}

impl Patterns {
    pub fn compile(patterns: BTreeSet<&str>) -> Result<Self, InvalidSchema> {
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
        // Most patterns need far less than an equal share. The others share the same amount again.
        let mut all = Self::compile_within(&patterns, share_of(patterns.iter()));
        if all.compiled.len() < patterns.len() {
            let large = patterns.iter().filter(|pattern| !all.compiled.contains_key(**pattern));
            let share = share_of(large);
            if share > all.size_limit {
                all = Self::compile_within(&patterns, share);
            }
        }
        match patterns.iter().find(|pattern| !all.compiled.contains_key(**pattern)) {
            Some(pattern) => refusal(
                pattern,
                format!(
                    "is not a valid regular expression, or takes more than {} bytes when compiled",
                    all.size_limit
                ),
            ),
            None => Ok(all),
        }
    }

    /// Leaves out the patterns that do not compile.
    fn compile_within(patterns: &BTreeSet<&str>, size_limit: usize) -> Self {
        let mut all = Self { size_limit, ..Self::default() };
        let options = all.options().with_draft(Draft::Draft7);
        for &pattern in patterns {
            if let Ok(validator) = options.build(&json!({ "pattern": pattern })) {
                all.compiled.insert(pattern.to_owned(), validator);
            }
        }
        all
    }

    /// Returns the options for a validator that shares these compiled patterns.
    pub fn options<'a>(&self) -> ValidationOptions<'a> {
        self.options_with(BACKTRACKS_IN_CHECKS).with_pattern_cache(self.cache.clone())
    }

    pub fn options_for_records<'a>(&self) -> ValidationOptions<'a> {
        self.options_with(BACKTRACKS_IN_RECORDS)
    }

    /// `format` and the `content` keywords only describe a value, as in the newer drafts.
    fn options_with<'a>(&self, backtracks: usize) -> ValidationOptions<'a> {
        let limits = PatternOptions::fancy_regex()
            .backtrack_limit(backtracks)
            .size_limit(self.size_limit)
            .dfa_size_limit(MATCH_CACHE_BYTES);
        jsonschema::options()
            .offline()
            .should_validate_formats(false)
            .without_content_media_type_support("application/json")
            .without_content_encoding_support("base64")
            .with_pattern_options(limits)
    }

    /// Returns `None` if the pattern gave up.
    pub fn matches(&self, pattern: &str, text: &str) -> Option<bool> {
        match self.compiled.get(pattern)?.validate(&Value::from(text)) {
            Ok(()) => Some(true),
            Err(error) => {
                matches!(error.kind(), ValidationErrorKind::Pattern { .. }).then_some(false)
            }
        }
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
