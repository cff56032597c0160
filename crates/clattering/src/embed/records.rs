//! Creates topics, writes records to them, and reads the records back.

use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

use clattering_records::{Header, Offset, Timestamp};

use super::{Broker, Error};

/// A record for [`Broker::produce`], which also takes a value or a `(key, value)` in its place.
#[derive(Clone, Debug)]
#[must_use]
pub struct NewRecord(clattering_broker::NewRecord);

impl NewRecord {
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self(clattering_broker::NewRecord { value: Some(value.into()), ..Default::default() })
    }

    /// Makes a record with a null value.
    pub fn tombstone(key: impl Into<Vec<u8>>) -> Self {
        Self(Default::default()).key(key)
    }

    pub fn key(mut self, key: impl Into<Vec<u8>>) -> Self {
        self.0.key = Some(key.into());
        self
    }

    pub fn partition(mut self, partition: i32) -> Self {
        self.0.partition = Some(partition);
        self
    }

    /// Sets the record's timestamp. The default is the time of writing.
    pub fn timestamp(mut self, time: SystemTime) -> Self {
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or(Duration::ZERO);
        self.0.timestamp = Some(Timestamp(0) + since_epoch);
        self
    }

    pub fn header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.0.headers.push(Header { key: name.into().into(), value: Some(value.into().into()) });
        self
    }
}

macro_rules! from_value {
    ($($value:ty),*) => {$(
        impl From<$value> for NewRecord {
            fn from(value: $value) -> Self {
                Self::new(value)
            }
        }
    )*};
}
from_value!(&str, String, &[u8], Vec<u8>);

impl<K: Into<Vec<u8>>, V: Into<Vec<u8>>> From<(K, V)> for NewRecord {
    fn from((key, value): (K, V)) -> Self {
        Self::new(value).key(key)
    }
}

/// A record as it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    pub partition: i32,
    pub offset: i64,
    /// The timestamp is `None` if the producer gave none.
    pub timestamp: Option<SystemTime>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Record {
    /// Returns the key, if the record has one that is UTF-8.
    pub fn key_str(&self) -> Option<&str> {
        str::from_utf8(self.key.as_ref()?).ok()
    }

    /// Returns the value, if the record has one that is UTF-8.
    pub fn value_str(&self) -> Option<&str> {
        str::from_utf8(self.value.as_ref()?).ok()
    }

    pub(super) fn new(partition: i32, record: clattering_records::Record) -> Self {
        let since_epoch = record.timestamp.0.try_into().ok().map(Duration::from_millis);
        let header = |Header { key, value }| {
            (String::from_utf8_lossy(&key).into_owned(), value.map(Vec::from))
        };
        Self {
            partition,
            offset: record.offset.0,
            timestamp: since_epoch.and_then(|it| SystemTime::UNIX_EPOCH.checked_add(it)),
            key: record.key.map(Vec::from),
            value: record.value.map(Vec::from),
            headers: record.headers.into_iter().map(header).collect(),
        }
    }
}

impl Broker {
    /// Creates a topic. The call fails if the topic exists.
    pub fn create_topic(&self, name: &str, partitions: i32) -> Result<(), Error> {
        let (control, name) = (self.control()?, name.to_owned());
        let created = async move { control.create_topic(&name, Some(partitions)).await };
        self.runtime.run(created).map_err(Error::of)
    }

    /// Writes records as a producer would, except that no fault applies.
    ///
    /// A record with no partition goes where Java's producer would put its key. Records with no key
    /// go to each partition in turn, from the first.
    pub fn produce(
        &self,
        topic: &str,
        records: impl IntoIterator<Item = impl Into<NewRecord>>,
    ) -> Result<(), Error> {
        let records = records.into_iter().map(|record| record.into().0).collect();
        let (control, topic) = (self.control()?, topic.to_owned());
        self.runtime.run(async move { control.append(&topic, records).await }).map_err(Error::of)
    }

    /// Returns every record that a `read_committed` consumer would get now, by partition and then
    /// by offset.
    pub fn records(&self, topic: &str) -> Result<Vec<Record>, Error> {
        let (control, mut records) = (self.control()?, Vec::new());
        for index in 0..control.topic(topic).map_err(Error::of)?.metadata.partitions {
            let keep = |record| {
                records.push(Record::new(index, record));
                ControlFlow::Continue(())
            };
            control.read(topic, index, Offset(0), keep).map_err(Error::of)?;
        }
        Ok(records)
    }
}
