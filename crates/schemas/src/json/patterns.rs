//! This module compiles a schema's regular expressions, within limits on memory and time.

use std::collections::{BTreeSet, HashMap};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, PatternCache, PatternOptions, ValidationOptions, Validator};
use serde_json::{Value, json};

use super::wording::quoted;
use crate::error::InvalidSchema;

const MAX_PATTERNS: usize = 1_000;
const MAX_PATTERN_BYTES: usize = 4_096;
/// The memory that the compiled patterns of one schema share, and the most that one may take.
const MAX_COMPILED_BYTES: usize = 64 << 20;
const MAX_COMPILED_BYTES_EACH: usize = 4 << 20;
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
        if patterns.len() > MAX_PATTERNS {
            return Err(InvalidSchema::Malformed(format!(
                "the schema has {} different patterns, and the limit is {MAX_PATTERNS}",
                patterns.len()
            )));
        }
        // A pattern that backtracks is compiled in parts, and each counted repetition may be large.
        let parts =
            |pattern: &&str| 1 + usize::from(backtracks(pattern)) * pattern.matches('{').count();
        let share = MAX_COMPILED_BYTES / patterns.iter().map(parts).sum::<usize>().max(1);
        let mut all = Self { size_limit: share.min(MAX_COMPILED_BYTES_EACH), ..Self::default() };
        for pattern in patterns {
            let refusal = |problem: String| {
                InvalidSchema::Malformed(format!("the pattern {} {problem}", quoted(pattern)))
            };
            if pattern.len() > MAX_PATTERN_BYTES {
                return Err(refusal(format!("is longer than {MAX_PATTERN_BYTES} bytes")));
            }
            let options = all.options().with_draft(Draft::Draft7);
            let validator = options.build(&json!({ "pattern": pattern })).map_err(|_| {
                refusal(format!(
                    "is not a valid regular expression, or takes more than {} bytes when compiled",
                    all.size_limit
                ))
            })?;
            all.compiled.insert(pattern.to_owned(), validator);
        }
        Ok(all)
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
            .dfa_size_limit(self.size_limit);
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
