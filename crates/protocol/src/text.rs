//! Keeping and showing text that a client chose.

use std::fmt;

use kafka_protocol::protocol::StrBytes;

/// A copy that does not keep the whole request alive, as a decoded string does.
pub fn owned(text: &StrBytes) -> StrBytes {
    StrBytes::from_string(text.as_str().to_owned())
}

/// Shows text in double quotes, on one line, with control characters escaped.
#[derive(Clone, Copy, Debug)]
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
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
