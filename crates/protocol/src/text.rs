//! Keeping and showing text that a client chose.

use std::fmt::{self, Write};

use kafka_protocol::protocol::StrBytes;

/// Copies a decoded string, which would otherwise keep the whole request in memory.
pub fn owned(text: &StrBytes) -> StrBytes {
    StrBytes::from_string(text.as_str().to_owned())
}

/// Shows text in double quotes, on one line, with the characters that cannot be seen escaped. The marks
/// and joiners that emoji and many scripts need stay as they are.
#[derive(Clone, Copy, Debug)]
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for character in self.0.chars() {
            let is_blank = (character.is_whitespace() && character != ' ')
                || matches!(character, '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}')
                || matches!(character, '\u{2060}'..='\u{2064}' | '\u{feff}');
            if is_blank || is_hidden(character) || matches!(character, '"' | '\\') {
                character.escape_debug().fmt(f)
            } else {
                f.write_char(character)
            }?;
        }
        f.write_char('"')
    }
}

/// Shows a number with its noun, in the plural unless it is 1.
#[derive(Clone, Copy, Debug)]
pub struct Count<T>(pub T, pub &'static str);

impl<T: fmt::Display + PartialEq + From<u8>> fmt::Display for Count<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == T::from(1) { "" } else { "s" })
    }
}

/// Shows bytes on one line: text as it is, and whatever a terminal would act on escaped.
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a [u8]);

impl<'a> Printable<'a> {
    pub fn of(text: &'a str) -> Self {
        Self(text.as_bytes())
    }
}

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                if is_hidden(character) {
                    character.escape_debug().fmt(f)
                } else {
                    f.write_char(character)
                }?;
            }
            chunk.invalid().escape_ascii().fmt(f)?;
        }
        Ok(())
    }
}

/// Says whether a character controls a terminal, breaks a line or reorders the text around it.
pub fn is_hidden(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_keeps_its_script_and_shows_what_cannot_be_seen() {
        for text in ["❤️", "नमस्ते दुनिया", "👩‍👩‍👧", "e\u{301}", "it's  so"]
        {
            assert_eq!(Quoted(text).to_string(), format!("\"{text}\""));
        }
        assert_eq!(
            Quoted("\u{feff}a\u{a0}\"\\\n\x1b\u{202e}").to_string(),
            r#""\u{feff}a\u{a0}\"\\\n\u{1b}\u{202e}""#
        );
    }
}
