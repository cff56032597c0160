//! Reads a partition as a `read_committed` consumer does.

use std::collections::HashSet;

use clattering_log::*;
use clattering_records::*;

/// Fetches `max_bytes` at a time up to the last stable offset, and skips what it is told to.
pub fn consume(partition: &Partition, max_bytes: usize) -> Vec<Record> {
    let View { log_start: mut next, last_stable, .. } = partition.view();
    let mut records = Vec::new();
    while next < last_stable {
        let limit = ReadLimit { max_bytes, at_least_one: true };
        let located = partition.locate_committed(next, limit).unwrap();
        assert!(located.size() > 0, "a consumer is stuck at {next}");
        let (mut ahead, mut skipped) = (located.aborted.clone(), HashSet::new());
        for batch in split(located.read().unwrap()).map(Result::unwrap) {
            assert!(next < batch.next_offset() && batch.next_offset() <= last_stable);
            let begun = ahead.extract_if(.., |it| it.first_offset <= batch.last_offset());
            skipped.extend(begun.map(|it| it.producer));
            if let Some(marker) = batch.marker().filter(|marker| !marker.commit) {
                skipped.remove(&marker.producer_id);
            }
            let is_aborted = batch.is_transactional()
                && batch.producer().is_some_and(|producer| skipped.contains(&producer.id));
            if !batch.is_control() && !is_aborted {
                records.extend(batch.records().map(Result::unwrap).filter(|it| it.offset >= next));
            }
            next = batch.next_offset();
        }
    }
    records
}

/// Each record as `offset:key=value`, or `offset:key` for a tombstone.
pub fn committed(partition: &Partition) -> Vec<String> {
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
    let show = |record: &Record| {
        let value = record.value.as_ref().map(|value| format!("={}", text(value)));
        format!(
            "{}:{}{}",
            record.offset,
            text(record.key.as_ref().unwrap()),
            value.unwrap_or_default()
        )
    };
    consume(partition, usize::MAX).iter().map(show).collect()
}
