//! Records with their bytes, as slices of the uncompressed batch.

use std::io::Cursor;

use bytes::Bytes;

use crate::batch::record_parser::{MAX_BODY_BYTES, RecordParser, Span};
use crate::{BatchError, BatchHeader, Offset, Timestamp};

/// One record. Its fields keep the whole batch's buffer alive, so copy what you store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    /// The headers in the producer's order. A key may repeat.
    pub headers: Vec<Header>,
}

impl Record {
    /// Returns a copy that does not keep the batch's buffer alive.
    #[must_use]
    pub fn detached(&self) -> Self {
        let copy = |bytes: &Option<Bytes>| bytes.as_deref().map(Bytes::copy_from_slice);
        let header =
            |it: &Header| Header { key: Bytes::copy_from_slice(&it.key), value: copy(&it.value) };
        let headers = self.headers.iter().map(header).collect();
        Self { key: copy(&self.key), value: copy(&self.value), headers, ..*self }
    }
}

/// One of a record's headers. Kafka does not check that the key is UTF-8.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub key: Bytes,
    pub value: Option<Bytes>,
}

/// The iterator behind [`Batch::records`](crate::Batch::records).
pub struct Records {
    /// This is `None` once the end or an error has been reported.
    state: Option<Result<Reader, BatchError>>,
}

struct Reader {
    body: Bytes,
    parser: RecordParser<Cursor<Bytes>>,
}

impl Records {
    pub(crate) fn new(header: BatchHeader, body: Result<Bytes, BatchError>) -> Self {
        let reader = body.map(|body| Reader {
            parser: RecordParser::new(header, Cursor::new(body.clone()), MAX_BODY_BYTES),
            body,
        });
        Self { state: Some(reader) }
    }
}

impl Iterator for Records {
    type Item = Result<Record, BatchError>;

    fn next(&mut self) -> Option<Self::Item> {
        let step = self.state.take()?.and_then(|mut reader| {
            let record = reader.next_record()?;
            self.state = record.is_some().then_some(Ok(reader));
            Ok(record)
        });
        step.transpose()
    }
}

impl Reader {
    fn next_record(&mut self) -> Result<Option<Record>, BatchError> {
        let slice = |span: Span| self.body.slice(span);
        let mut headers = Vec::new();
        let layout = self.parser.next_record(|key, value| {
            headers.push(Header { key: slice(key), value: value.map(slice) });
        })?;
        Ok(layout.map(|layout| Record {
            offset: layout.offset,
            timestamp: layout.timestamp,
            key: layout.key.map(slice),
            value: layout.value.map(slice),
            headers,
        }))
    }
}
