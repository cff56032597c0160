//! Clients' regular expressions, which have RE2's syntax and must match the whole of a name.

use regex::bytes::{Regex, RegexBuilder};

/// Bounds the memory of a compiled regex, and the time that one match can take.
const MAX_REGEX_BYTES: usize = 1 << 20;

/// Fails with a few words that say what is wrong.
pub(crate) fn compile(pattern: &str) -> Result<Regex, String> {
    // RE2's `\w` and `\d` are ASCII.
    let build =
        |text: &str| RegexBuilder::new(text).unicode(false).size_limit(MAX_REGEX_BYTES).build();
    let unquoted = expand_quotes(pattern);
    // On its own first: `a)(b` would pass inside the group.
    build(&unquoted).and_then(|_| build(&format!("^(?:{unquoted})$"))).map_err(|error| {
        let error = error.to_string();
        let last_line = error.lines().last().unwrap_or_default();
        last_line.trim_start_matches("error: ").trim_end_matches('.').to_owned()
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
