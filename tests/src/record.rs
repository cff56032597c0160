//! A consumed record as plain text, so that a failed comparison can be read.

use std::ops::Range;

use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Timestamp,
    pub key: Option<String>,
    pub value: Option<String>,
    pub headers: Vec<(String, Option<String>)>,
}

impl From<BorrowedMessage<'_>> for Record {
    fn from(message: BorrowedMessage<'_>) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Self {
            topic: message.topic().to_owned(),
            partition: message.partition(),
            offset: message.offset(),
            timestamp: message.timestamp(),
            key: message.key().map(text),
            value: message.payload().map(text),
            headers: headers
                .map(|header| (header.key.to_owned(), header.value.map(text)))
                .collect(),
        }
    }
}

/// Makes values that name their own partition and offset, such as `orders/0@7`.
pub fn numbered(topic: &str, partition: i32, offsets: Range<i64>) -> Vec<String> {
    offsets.map(|offset| format!("{topic}/{partition}@{offset}")).collect()
}

/// Returns the values by topic and partition, and within a partition in the order of their arrival.
pub fn values(records: &[Record]) -> Vec<String> {
    let mut records: Vec<_> = records.iter().collect();
    records.sort_by_key(|record| (&record.topic, record.partition));
    records.iter().map(|record| record.value.clone().expect("the value is not null")).collect()
}
