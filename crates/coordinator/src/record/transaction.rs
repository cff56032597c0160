//! Kafka's `TransactionLogKey` and `TransactionLogValue` hold the whole state of a transactional
//! id.

use std::time::Duration;

use clattering_protocol::StrBytes;
use clattering_protocol::messages::TopicName;
use clattering_records::{ProducerEpoch, ProducerId, Timestamp};

use super::RecordError;
use super::codec::{Reader, Writer};
use crate::common::clock::from_millis;
use crate::{EncodedRecord, PartitionSet, ProducerIdAndEpoch};

const KEY_TYPE: i16 = 0;
/// This is also the first flexible version.
const NEWEST_VERSION: i16 = 1;

const PREVIOUS_ID_TAG: usize = 0;
const NEXT_ID_TAG: usize = 1;
const PROTOCOL_TAG: usize = 2;
/// Clattering adds this tagged field, which Kafka's tools skip. Kafka forgets the previous epoch
/// when it restarts.
const PREVIOUS_EPOCH_TAG: usize = 100;
/// KIP-890 is `transaction.version` 2.
const TRANSACTION_VERSION_2: i16 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Transaction {
    pub producer: ProducerIdAndEpoch,
    /// This is the id and epoch before their last change. It is kept while the producer may not
    /// have heard of that change.
    pub previous_producer: Option<ProducerIdAndEpoch>,
    /// This producer id replaces one whose epochs are exhausted, once the markers are written.
    pub next_id: Option<ProducerId>,
    pub timeout_ms: i32,
    pub state: TxnState,
    /// This is empty unless the transaction is Ongoing or is being ended.
    pub partitions: PartitionSet,
    pub updated: Timestamp,
    pub started: Timestamp,
    /// This is true if the last EndTxn followed KIP-890.
    pub bumps_epoch: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TxnState {
    Empty,
    Ongoing,
    Prepare { commit: bool },
    Complete { commit: bool },
}

impl TxnState {
    /// A state is stored as its index in this list.
    pub const ALL: [Self; 6] = [
        Self::Empty,
        Self::Ongoing,
        Self::Prepare { commit: true },
        Self::Prepare { commit: false },
        Self::Complete { commit: true },
        Self::Complete { commit: false },
    ];
}

impl Transaction {
    pub fn new(producer: ProducerIdAndEpoch, timeout_ms: i32) -> Self {
        Self {
            producer,
            previous_producer: None,
            next_id: None,
            timeout_ms,
            state: TxnState::Empty,
            partitions: PartitionSet::new(),
            updated: Timestamp::NONE,
            started: Timestamp::NONE,
            bumps_epoch: false,
        }
    }

    pub fn timeout(&self) -> Duration {
        from_millis(self.timeout_ms)
    }

    /// `None` is a tombstone.
    pub fn encode(id: &str, transaction: Option<&Self>) -> EncodedRecord {
        let mut key = Writer::new(KEY_TYPE, false);
        key.string(id);
        EncodedRecord { key: key.finish(), value: transaction.map(|it| it.write().finish()) }
    }

    pub fn decode(
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<(StrBytes, Option<Self>), RecordError> {
        match Reader::key(key)? {
            (KEY_TYPE, mut key) => Ok((key.string()?, value.map(Self::read).transpose()?)),
            (unknown, _) => Err(RecordError::UnknownType(unknown)),
        }
    }

    fn write(&self) -> Writer {
        let mut writer = Writer::new(NEWEST_VERSION, true);
        writer.i64(self.producer.id.0);
        writer.i16(self.producer.epoch.0);
        writer.i32(self.timeout_ms);
        writer.i8(TxnState::ALL.iter().take_while(|state| **state != self.state).count() as i8);
        writer.array(&self.partitions, |(topic, indexes), writer| {
            writer.string(topic);
            writer.array(indexes, |index, writer| writer.i32(*index));
            writer.no_tagged_fields();
        });
        writer.i64(self.updated.0);
        writer.i64(self.started.0);
        let fields = [
            (PREVIOUS_ID_TAG, self.previous_producer.map(|it| it.id.0.to_be_bytes().to_vec())),
            (NEXT_ID_TAG, self.next_id.map(|id| id.0.to_be_bytes().to_vec())),
            (PROTOCOL_TAG, self.bumps_epoch.then(|| TRANSACTION_VERSION_2.to_be_bytes().to_vec())),
            (
                PREVIOUS_EPOCH_TAG,
                self.previous_producer.map(|it| it.epoch.0.to_be_bytes().to_vec()),
            ),
        ];
        writer.tagged_fields(&Vec::from_iter(
            fields.into_iter().filter_map(|(tag, field)| Some((tag, field?))),
        ));
        writer
    }

    fn read(bytes: &[u8]) -> Result<Self, RecordError> {
        let (_, mut reader) = Reader::value(bytes, NEWEST_VERSION, NEWEST_VERSION)?;
        let producer = ProducerIdAndEpoch {
            id: ProducerId(reader.i64()?),
            epoch: ProducerEpoch(reader.i16()?),
        };
        let timeout_ms = reader.i32()?;
        let number = reader.i8()?;
        let state = *TxnState::ALL.get(number as usize).ok_or(RecordError::UnknownState(number))?;
        let partitions = reader.array(|reader| {
            let topic =
                (TopicName(reader.string()?), reader.array(Reader::i32)?.into_iter().collect());
            reader.skip_tagged_fields().map(|()| topic)
        })?;
        let (updated, started) = (Timestamp(reader.i64()?), Timestamp(reader.i64()?));
        let previous_id = reader.clone().tagged_field(PREVIOUS_ID_TAG, Reader::i64)?;
        let previous_epoch = reader.clone().tagged_field(PREVIOUS_EPOCH_TAG, Reader::i16)?;
        let previous = previous_id.map(ProducerId).zip(previous_epoch.map(ProducerEpoch));
        Ok(Self {
            producer,
            previous_producer: previous.map(|(id, epoch)| ProducerIdAndEpoch { id, epoch }),
            next_id: reader.clone().tagged_field(NEXT_ID_TAG, Reader::i64)?.map(ProducerId),
            timeout_ms,
            state,
            partitions: partitions.into_iter().collect(),
            updated,
            started,
            bumps_epoch: reader.tagged_field(PROTOCOL_TAG, Reader::i16)?
                >= Some(TRANSACTION_VERSION_2),
        })
    }
}
