//! Records with their bytes, as slices of the uncompressed batch.

use std::io::Cursor;

use bytes::Bytes;

use crate::scan::{MAX_BODY_BYTES, Scanner, Span};
use crate::{BatchError, BatchHeader, Offset, Timestamp};

/// One record. Its fields keep the whole batch's buffer alive, so copy what you store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    /// In the producer's order. A key may repeat.
    pub headers: Vec<Header>,
}

/// One of a record's headers. Kafka does not check that the key is UTF-8.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub key: Bytes,
    pub value: Option<Bytes>,
}

/// The iterator behind [`Batch::records`](crate::Batch::records).
pub struct Records {
    /// `None` once the end or a fault has been reported.
    state: Option<Result<Walk, BatchError>>,
}

struct Walk {
    body: Bytes,
    scanner: Scanner<Cursor<Bytes>>,
}

impl Records {
    pub(crate) fn new(header: BatchHeader, body: Result<Bytes, BatchError>) -> Self {
        let walk = body.map(|body| Walk {
            scanner: Scanner::new(header, Cursor::new(body.clone()), MAX_BODY_BYTES),
            body,
        });
        Self { state: Some(walk) }
    }
}

impl Iterator for Records {
    type Item = Result<Record, BatchError>;

    fn next(&mut self) -> Option<Self::Item> {
        let step = self.state.take()?.and_then(|mut walk| {
            let record = walk.next_record()?;
            self.state = record.is_some().then_some(Ok(walk));
            Ok(record)
        });
        step.transpose()
    }
}

impl Walk {
    fn next_record(&mut self) -> Result<Option<Record>, BatchError> {
        let slice = |span: Span| self.body.slice(span);
        let mut headers = Vec::new();
        let outline = self.scanner.next_record(|key, value| {
            headers.push(Header { key: slice(key), value: value.map(slice) });
        })?;
        Ok(outline.map(|outline| Record {
            offset: outline.offset,
            timestamp: outline.timestamp,
            key: outline.key.map(slice),
            value: outline.value.map(slice),
            headers,
        }))
    }
}
