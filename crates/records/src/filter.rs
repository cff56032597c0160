//! Chooses the records that a search is for.

use bytes::Bytes;
use memchr::memmem::Finder;

use crate::{Header, Record};

/// A record matches if it meets all the conditions that are set. Bytes are compared as they are, so
/// letter case matters.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    key: Option<Bytes>,
    headers: Vec<Header>,
    text: Option<Finder<'static>>,
}

impl Filter {
    /// Asks for exactly this key.
    #[must_use]
    pub fn with_key(self, key: &str) -> Self {
        Self { key: Some(Bytes::copy_from_slice(key.as_bytes())), ..self }
    }

    /// Asks for a header, which is given as `KEY=VALUE`, or as `KEY` if any value will do.
    #[must_use]
    pub fn with_header(mut self, header: &str) -> Self {
        let bytes = |text: &str| Bytes::copy_from_slice(text.as_bytes());
        let (key, value) = header.split_once('=').unzip();
        let key = bytes(key.unwrap_or(header).trim());
        self.headers.push(Header { key, value: value.map(bytes) });
        self
    }

    /// Asks for a text in the key, in the value or in a header's value.
    #[must_use]
    pub fn with_text(self, text: &str) -> Self {
        Self { text: Some(Finder::new(text).into_owned()), ..self }
    }

    pub fn matches(&self, record: &Record) -> bool {
        let has_header = |wanted: &Header| {
            let mut named = record.headers.iter().filter(|it| it.key == wanted.key);
            named.any(|it| wanted.value.is_none() || it.value == wanted.value)
        };
        let has_text = |text: &Finder<'_>| {
            let headers = record.headers.iter().map(|it| &it.value);
            let mut fields = [&record.key, &record.value].into_iter().chain(headers).flatten();
            fields.any(|it| text.find(it).is_some())
        };
        (self.key.is_none() || self.key == record.key)
            && self.headers.iter().all(has_header)
            && self.text.as_ref().is_none_or(has_text)
    }
}
