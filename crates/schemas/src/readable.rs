//! This module lays out a stored schema for people to read.

use crate::limits::json_is_too_deep;
use crate::source::Format;

const INDENT: &str = "  ";

/// Returns a schema's stored text with one item on each line. Only white space changes, so fields
/// keep their order, and numbers keep their digits.
pub fn readable(format: Format, text: &str) -> String {
    if format == Format::Protobuf || json_is_too_deep(text) {
        return text.to_owned();
    }
    let (mut lines, mut depth, mut previous) = (String::new(), 0_usize, ' ');
    let mut characters = text.chars();
    while let Some(character) = characters.find(|it| !it.is_ascii_whitespace()) {
        let (has_opened, closes) = (matches!(previous, '{' | '['), matches!(character, '}' | ']'));
        depth = (depth + usize::from(has_opened)).saturating_sub(usize::from(closes));
        // An empty object or list stays on one line.
        if has_opened != closes || previous == ',' {
            lines.push('\n');
            lines.push_str(&INDENT.repeat(depth));
        }
        lines.push(character);
        match character {
            ':' => lines.push(' '),
            '"' => copy_string(&mut characters, &mut lines),
            _ => {}
        }
        previous = character;
    }
    lines
}

/// Copies the rest of a string, with its closing quote.
fn copy_string(from: &mut impl Iterator<Item = char>, to: &mut String) {
    while let Some(character) = from.next() {
        to.push(character);
        match character {
            '"' => return,
            '\\' => to.extend(from.next()),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_white_space_outside_strings_changes() {
        let text = r#"{"z":[1.50, {}],"a": "x\", {y"}"#;
        let lines = "{\n  \"z\": [\n    1.50,\n    {}\n  ],\n  \"a\": \"x\\\", {y\"\n}";
        assert_eq!(readable(Format::Avro, text), lines);
        assert_eq!(readable(Format::Json, lines), lines);
    }
}
