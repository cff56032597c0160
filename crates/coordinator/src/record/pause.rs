//! These two records are Clattering's own: a group's pause, and the partitions that were left out
//! of its latest assignment. Kafka's tools skip records of types that they do not know.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use clattering_records::{Timestamp, TopicId};

use super::RecordError;
use super::codec::{Reader, Writer};
use crate::NamedPartition;
use crate::common::pause::{Pause, TopicPause};

const VERSION: i16 = 0;

pub(super) fn encode_pause(pause: &Pause) -> Bytes {
    let mut writer = Writer::new(VERSION, true);
    writer.string(&pause.actor);
    writer.i64(pause.since.0);
    writer.i8(pause.by_default.into());
    writer.array(&pause.topics, |(name, topic), writer| {
        writer.string(name);
        writer.uuid(topic.id.0);
        writer.i8(topic.by_default.into());
        writer.array(&topic.exceptions, |index, writer| writer.i32(*index));
        writer.no_tagged_fields();
    });
    writer.no_tagged_fields();
    writer.finish()
}

pub(super) fn decode_pause(bytes: &[u8]) -> Result<Pause, RecordError> {
    let (_, mut reader) = Reader::value(bytes, VERSION, VERSION)?;
    let (actor, since) = (reader.string()?.as_str().into(), Timestamp(reader.i64()?));
    let by_default = reader.i8()? != 0;
    let topics = reader.array(|reader| {
        let name = reader.string()?.as_str().into();
        let topic = TopicPause {
            id: TopicId(reader.uuid()?),
            by_default: reader.i8()? != 0,
            exceptions: reader.array(Reader::i32)?.into_iter().collect(),
        };
        reader.skip_tagged_fields()?;
        Ok((name, topic))
    })?;
    Ok(Pause { actor, since, by_default, topics: topics.into_iter().collect() })
}

pub(super) fn encode_withheld(partitions: &BTreeSet<NamedPartition>) -> Bytes {
    let mut topics = BTreeMap::<&str, Vec<i32>>::new();
    partitions.iter().for_each(|(name, index)| topics.entry(name).or_default().push(*index));
    let mut writer = Writer::new(VERSION, true);
    writer.array(topics, |(name, indexes), writer| {
        writer.string(name);
        writer.array(indexes, |index, writer| writer.i32(index));
        writer.no_tagged_fields();
    });
    writer.no_tagged_fields();
    writer.finish()
}

pub(super) fn decode_withheld(bytes: &[u8]) -> Result<BTreeSet<NamedPartition>, RecordError> {
    let (_, mut reader) = Reader::value(bytes, VERSION, VERSION)?;
    let topics = reader.array(|reader| {
        let name = Arc::<str>::from(reader.string()?.as_str());
        let indexes = reader.array(Reader::i32)?;
        reader.skip_tagged_fields()?;
        Ok(indexes.into_iter().map(move |index| (name.clone(), index)))
    })?;
    Ok(topics.into_iter().flatten().collect())
}
