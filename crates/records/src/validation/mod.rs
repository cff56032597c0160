//! Decides whether a producer's bytes may be stored.
//!
//! These are Kafka's checks that need no partition state, in Kafka's order, since the first failed
//! check decides the error code. An admitted batch can be read by any consumer: its records are
//! well formed, numbered from 0 without gaps, and summed up truthfully by its header.

pub(crate) mod refusal;

use std::io::BufRead;

use bytes::Bytes;

use crate::RefusalKind::{
    CorruptMessage, InvalidRecord, InvalidTimestamp, MessageTooLarge, RecordListTooLarge,
    UnknownServerError, UnsupportedCompressionType,
};
use crate::batch::header::{ATTRIBUTES_AT, CODEC_BITS, MAGIC, MAGIC_AT, PREFIX_BYTES};
use crate::batch::record_parser::{
    MAX_BODY_BYTES, MAX_VARINT_BYTES, RecordLayout, RecordParser, Span,
};
use crate::validation::refusal::RecordErrors;
use crate::{Batch, BatchBuilder, BatchError, Codec, Offset, Refusal, Timestamp, TimestampType};

/// The most headers that one record may have. An empty header takes 2 bytes, and 32 times that once
/// it is read.
const MAX_HEADERS: usize = 65_536;

/// The shortest entry of any format that Kafka ever had.
const MIN_ENTRY_BYTES: i32 = 14;
/// Bounds the work and the memory that a small batch can cause. Kafka has no such limit.
const MAX_EXPANSION_BYTES: usize = 128 << 20;

/// What a topic and a request's version allow.
#[derive(Clone, Copy, Debug)]
pub struct Rules<'a> {
    /// The topic and the partition appear in error messages.
    pub topic: &'a str,
    pub partition: i32,
    /// `max.message.bytes`.
    pub max_batch_bytes: usize,
    /// `segment.bytes`: a batch must fit in one segment.
    pub segment_bytes: usize,
    /// `max.decompressed.message.bytes`: the longest that one record of a compressed batch may be.
    /// The whole batch may expand to this or to 128 MiB, whichever is more.
    pub max_decompressed_bytes: usize,
    /// True from Produce v7 on (KIP-110).
    pub allow_zstd: bool,
    /// Whether `cleanup.policy` includes `compact`, so that each record needs a key.
    pub compacted: bool,
    /// `compression.type`, where `None` is `producer`.
    pub compression: Option<Codec>,
    /// `message.timestamp.type`.
    pub timestamp_type: TimestampType,
    /// `message.timestamp.before.max.ms`.
    pub timestamp_before_max_ms: i64,
    /// `message.timestamp.after.max.ms`.
    pub timestamp_after_max_ms: i64,
}

impl Default for Rules<'_> {
    /// Returns Kafka's defaults, except for a lower limit on decompression.
    fn default() -> Self {
        Self {
            topic: "",
            partition: 0,
            max_batch_bytes: 1_048_588,
            segment_bytes: 1 << 30,
            max_decompressed_bytes: MAX_EXPANSION_BYTES,
            allow_zstd: true,
            compacted: false,
            compression: None,
            timestamp_type: TimestampType::CreateTime,
            timestamp_before_max_ms: i64::MAX,
            timestamp_after_max_ms: 3_600_000,
        }
    }
}

/// Checks the `records` field of a Produce request, and returns the batch to store.
///
/// The records are copied only if they must be recompressed or renumbered.
pub fn admit(records: Bytes, rules: &Rules<'_>, now: Timestamp) -> Result<Batch, Refusal> {
    let entry = only_entry(records, rules)?;
    check_size(entry.len(), rules)?;
    let batch = Batch::parse(&entry)?;
    check_header(&batch)?;
    let summary = check_records(&batch, rules, now)?;
    let batch = rewrite_if_needed(batch, summary.numbered_in_order, rules)?;
    if batch.size() > rules.segment_bytes {
        let cause = format!("a batch of {} bytes exceeds segment.bytes", batch.size());
        return Err(Refusal::new(RecordListTooLarge, cause));
    }
    let max_timestamp = match rules.timestamp_type {
        TimestampType::CreateTime => summary.max_timestamp,
        TimestampType::LogAppendTime => now,
    };
    Ok(batch.with_timestamp(rules.timestamp_type, max_timestamp))
}

/// Finds the field's one batch. Like Kafka, this ignores an incomplete one after it.
fn only_entry(mut records: Bytes, rules: &Rules<'_>) -> Result<Bytes, Refusal> {
    let size = entry_size(&records)?
        .ok_or_else(|| Refusal::new(InvalidRecord, "the request holds no whole batch"))?;
    let entry = records.split_to(size);
    let magic = entry[MAGIC_AT].cast_signed();
    if magic != MAGIC {
        return Err(BatchError::Magic(magic).into());
    }
    let codec = i16::from(entry[ATTRIBUTES_AT + 1]) & CODEC_BITS;
    if codec == Codec::Zstd as i16 && !rules.allow_zstd {
        return Err(Refusal::new(UnsupportedCompressionType, "zstd needs Produce v7 or later"));
    }
    match entry_size(&records) {
        Ok(None) => {}
        Ok(Some(_)) => {
            return Err(Refusal::new(InvalidRecord, "the request holds several batches"));
        }
        Err(refusal) => return Err(Refusal::new(refusal.kind, refusal)),
    }
    match entry.first_chunk().map(|bytes| i64::from_be_bytes(*bytes)) {
        Some(base) if base != 0 => {
            Err(Refusal::invalid(format!("the batch's base offset is {base}, not 0")))
        }
        _ => Ok(entry),
    }
}

/// Returns the size of the entry that `bytes` starts with, if all of it is there.
fn entry_size(bytes: &[u8]) -> Result<Option<usize>, Refusal> {
    let Some(&[.., a, b, c, d]) = bytes.first_chunk::<PREFIX_BYTES>() else { return Ok(None) };
    let length = i32::from_be_bytes([a, b, c, d]);
    if length < MIN_ENTRY_BYTES {
        let message = format!(
            "Record size {length} is less than the minimum record overhead ({MIN_ENTRY_BYTES})"
        );
        return Err(Refusal::explained(CorruptMessage, message));
    }
    let Some(magic) = bytes.get(MAGIC_AT).map(|byte| byte.cast_signed()) else { return Ok(None) };
    if !(0..=MAGIC).contains(&magic) {
        let message = format!("Invalid magic found in record: {magic}");
        return Err(Refusal::explained(CorruptMessage, message));
    }
    let size = PREFIX_BYTES + length as usize;
    Ok((size <= bytes.len()).then_some(size))
}

fn check_size(size: usize, rules: &Rules<'_>) -> Result<(), Refusal> {
    let limit = rules.max_batch_bytes;
    if size > limit {
        let cause = format!("a batch of {size} bytes exceeds max.message.bytes, which is {limit}");
        return Err(Refusal::new(MessageTooLarge, cause));
    }
    Ok(())
}

fn check_header(batch: &Batch) -> Result<(), Refusal> {
    let (count, offsets) = (batch.record_count(), batch.next_offset().0);
    if count <= 0 || i64::from(count) != offsets {
        return Err(Refusal::invalid(format!(
            "the batch has {count} records for {offsets} offsets"
        )));
    }
    if batch.is_control() {
        return Err(Refusal::invalid("clients may not write control records"));
    }
    match batch.producer() {
        Some(producer) if producer.base_sequence < 0 => {
            Err(Refusal::invalid("the batch has a producer id but no sequence number"))
        }
        _ => Ok(()),
    }
}

/// What the records say, whatever their header claims.
struct RecordSummary {
    max_timestamp: Timestamp,
    numbered_in_order: bool,
}

fn check_records(
    batch: &Batch,
    rules: &Rules<'_>,
    now: Timestamp,
) -> Result<RecordSummary, Refusal> {
    let header = *batch.header();
    if batch.codec() == Codec::None {
        return summarize(
            batch,
            RecordParser::new(header, &batch.body()[..], usize::MAX),
            rules,
            now,
        );
    }
    let one_record = rules.max_decompressed_bytes.saturating_add(MAX_VARINT_BYTES as usize);
    let limit = one_record.clamp(MAX_EXPANSION_BYTES, MAX_BODY_BYTES);
    let parser = RecordParser::new(header, batch.codec().reader(batch.body(), limit)?, limit);
    summarize(batch, parser.with_record_limit(rules.max_decompressed_bytes), rules, now)
}

fn summarize(
    batch: &Batch,
    mut parser: RecordParser<impl BufRead>,
    rules: &Rules<'_>,
    now: Timestamp,
) -> Result<RecordSummary, Refusal> {
    let mut summary = RecordSummary { max_timestamp: Timestamp::NONE, numbered_in_order: true };
    let mut errors = RecordErrors::default();
    let mut index = 0;
    let mut headers = 0;
    while let Some(record) = parser.next_record(|_, _| headers += 1)? {
        if std::mem::take(&mut headers) > MAX_HEADERS {
            return Err(Refusal::invalid(format!("A record has more than {MAX_HEADERS} headers")));
        }
        summary.max_timestamp = summary.max_timestamp.max(record.timestamp);
        summary.numbered_in_order &= record.offset == Offset(index.into());
        if let Some(violation) = find_violation(batch, &record, rules, now) {
            let kind = if violation == Violation::NoKey { InvalidRecord } else { InvalidTimestamp };
            errors.add(kind, index, || violation.message(batch, &record, rules, now));
        }
        index += 1;
    }
    errors.into_result().map(|()| summary)
}

#[derive(Clone, Copy, PartialEq)]
enum Violation {
    NoKey,
    TimestampOutOfRange,
    ClaimsLogAppendTime,
}

#[inline(always)]
fn find_violation(
    batch: &Batch,
    record: &RecordLayout,
    rules: &Rules<'_>,
    now: Timestamp,
) -> Option<Violation> {
    if rules.compacted && record.key.is_none() {
        return Some(Violation::NoKey);
    }
    if rules.timestamp_type == TimestampType::CreateTime && record.timestamp != Timestamp::NONE {
        let too_old = now.0.saturating_sub(record.timestamp.0) > rules.timestamp_before_max_ms;
        let too_new = record.timestamp.0.saturating_sub(now.0) > rules.timestamp_after_max_ms;
        return (too_old || too_new).then_some(Violation::TimestampOutOfRange);
    }
    (batch.timestamp_type() == TimestampType::LogAppendTime)
        .then_some(Violation::ClaimsLogAppendTime)
}

impl Violation {
    fn message(
        self,
        batch: &Batch,
        record: &RecordLayout,
        rules: &Rules<'_>,
        now: Timestamp,
    ) -> String {
        let RecordLayout { offset, timestamp, .. } = record;
        let size = |field: &Option<Span>| field.as_ref().map_or(0, Span::len);
        match self {
            Self::NoKey => format!(
                "Compacted topic cannot accept message without key in topic partition {}-{}",
                rules.topic, rules.partition
            ),
            Self::TimestampOutOfRange => format!(
                "Timestamp {timestamp} of message with offset {offset} is out of range. \
                 The timestamp should be within [{}, {}]",
                now.0.wrapping_sub(rules.timestamp_before_max_ms),
                now.0.wrapping_add(rules.timestamp_after_max_ms)
            ),
            Self::ClaimsLogAppendTime => format!(
                "Invalid timestamp type in message {}DefaultRecord(offset={offset}, \
                 timestamp={timestamp}, key={} bytes, value={} bytes). \
                 Producer should not set timestamp type to LogAppendTime.",
                if stays_compressed(batch, rules) { "Partial" } else { "" },
                size(&record.key),
                size(&record.value)
            ),
        }
    }
}

fn stays_compressed(batch: &Batch, rules: &Rules<'_>) -> bool {
    batch.codec() != Codec::None && rules.compression.is_none_or(|codec| codec == batch.codec())
}

/// Rewrites the batch if it is not in the topic's codec, or not numbered in order.
fn rewrite_if_needed(
    batch: Batch,
    numbered_in_order: bool,
    rules: &Rules<'_>,
) -> Result<Batch, Refusal> {
    let codec = rules.compression.unwrap_or(batch.codec());
    if codec == batch.codec() && numbered_in_order {
        return Ok(batch);
    }
    if stays_compressed(&batch, rules) {
        let cause = "the compressed records are not numbered in order";
        return Err(Refusal::new(UnknownServerError, cause).showing_log_start());
    }
    let mut builder = BatchBuilder::new(codec).producer(batch.header().producer);
    if batch.is_transactional() {
        builder = builder.transactional();
    }
    for record in batch.records() {
        let record = record?;
        let (key, value) = (record.key.as_deref(), record.value.as_deref());
        builder.push_with_headers(record.timestamp, key, value, &record.headers);
    }
    let rewritten = builder.build();
    check_size(rewritten.size(), rules)?;
    Ok(rewritten)
}
