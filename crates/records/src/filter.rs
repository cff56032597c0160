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
    /// Asks for exactly this `key`, for all these `headers`, and for this `text` in the key, in the
    /// value or in a header's value. A header is `KEY=VALUE`, or `KEY` if any value will do.
    pub fn new(key: Option<&str>, headers: &[String], text: Option<&str>) -> Self {
        let bytes = |text: &str| Bytes::copy_from_slice(text.as_bytes());
        let headers = headers.iter().map(|header| {
            let (key, value) = header.split_once('=').unzip();
            Header { key: bytes(key.unwrap_or(header).trim()), value: value.map(bytes) }
        });
        let text = text.map(|it| Finder::new(it).into_owned());
        Self { key: key.map(bytes), headers: headers.collect(), text }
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
