//! A client's regular expression has RE2's syntax, and must match the whole of a name.

use regex::bytes::{Regex, RegexBuilder};

/// This bounds the memory of a compiled regex, and the time that one match can take.
const MAX_REGEX_BYTES: usize = 1 << 20;

/// This error says in a few words what is wrong with a regular expression.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct InvalidRegex(String);

pub(crate) fn compile(pattern: &str) -> Result<Regex, InvalidRegex> {
    // RE2's `\w` and `\d` are ASCII.
    let build =
        |text: &str| RegexBuilder::new(text).unicode(false).size_limit(MAX_REGEX_BYTES).build();
    let unquoted = expand_quotes(pattern);
    // The pattern is first compiled alone, because `a)(b` would be valid inside the parentheses.
    build(&unquoted).and_then(|_| build(&format!("^(?:{unquoted})$"))).map_err(|error| {
        let error = error.to_string();
        let last_line = error.lines().last().unwrap_or_default();
        InvalidRegex(last_line.trim_start_matches("error: ").trim_end_matches('.').to_owned())
    })
}

/// Spells out `\Q...\E`, which Java's `Pattern.quote` writes and the `regex` crate lacks.
fn expand_quotes(mut pattern: &str) -> String {
    let mut expanded = String::new();
    while let Some((plain, escaped)) = pattern.split_once('\\') {
        expanded += plain;
        if let Some(quoted) = escaped.strip_prefix('Q') {
            let (literal, rest) = quoted.split_once("\\E").unwrap_or((quoted, ""));
            expanded += &regex::escape(literal);
            pattern = rest;
        } else {
            let (letter, rest) = escaped.split_at(escaped.ceil_char_boundary(1));
            expanded.extend(["\\", letter]);
            pattern = rest;
        }
    }
    expanded + pattern
}
