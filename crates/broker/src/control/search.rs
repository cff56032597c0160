//! Searches the committed records of a topic, one partition after another.
//!
//! The broker keeps nothing between two steps of a search. Each step does a bounded amount of work,
//! and returns the cursor at which the next one starts.

use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use bytes::Bytes;
use clattering_metadata::{Operation, Refusal, Resource};
use clattering_records::{Batch, Codec, Filter, Offset, Record};
use memchr::memmem::Finder;

use super::Control;
use super::records::{existing, unanswered};
use crate::services::peers::Source;
use crate::services::peers::queries::{Aborted, FindTimestamp, Read, State};

/// A step ends with the batch that takes it beyond one of these two bounds.
const MAX_SCANNED_BYTES: usize = 64 << 20;
const MAX_STEP_TIME: Duration = Duration::from_millis(250);
/// A step also ends with the match that takes its matches beyond this size.
const MAX_MATCHED_BYTES: usize = 4 << 20;

/// A record matches if it meets all the conditions that are set. [`Filter`] defines the first three.
pub struct Search {
    pub key: Option<String>,
    pub header: Option<String>,
    pub text: Option<String>,
    /// Both ends of the time are included.
    pub from_timestamp_ms: Option<i64>,
    pub to_timestamp_ms: Option<i64>,
    pub partitions: Range<i32>,
    /// A step ends once it has this many matches.
    pub limit: usize,
}

/// The place at which a step of a search starts.
#[derive(Clone, PartialEq, Eq)]
pub struct SearchCursor {
    pub partition: i32,
    /// These offsets remain. Their end is fixed when the search reaches the partition, so that
    /// producers cannot keep the search from ending.
    pub offsets: Option<Range<i64>>,
}

#[derive(Default)]
pub struct SearchStep {
    /// Each record comes with its partition.
    pub matches: Vec<(i32, Record)>,
    /// This is the size of the batches that were read, as they are stored.
    pub scanned_bytes: usize,
    /// This is `None` once the search is complete.
    pub next: Option<SearchCursor>,
}

/// A step that is under way.
struct Scan<'a> {
    search: &'a Search,
    filter: Filter,
    /// Every match contains these bytes.
    required: Option<Finder<'a>>,
    deadline: Instant,
    matched_bytes: usize,
    step: SearchStep,
}

impl<'a> Scan<'a> {
    fn new(search: &'a Search) -> Self {
        let (key, text) = (search.key.as_deref(), search.text.as_deref());
        let header = search.header.as_deref();
        let filter = Filter::new(key, search.header.as_slice(), text);
        let in_header = header.map(|it| it.split_once('=').map_or(it.trim(), |(_, value)| value));
        let required = [key, text, in_header].into_iter().flatten().max_by_key(|it| it.len());
        Self {
            search,
            filter,
            required: required.map(Finder::new),
            deadline: Instant::now() + MAX_STEP_TIME,
            matched_bytes: 0,
            step: SearchStep::default(),
        }
    }

    /// Rules out most batches without parsing their records.
    fn may_match(&self, batch: &Batch) -> bool {
        let is_in_body = |required: &Finder<'_>| required.find(batch.body()).is_some();
        batch.codec() != Codec::None || self.required.as_ref().is_none_or(is_in_body)
    }

    fn matches(&self, record: &Record) -> bool {
        self.search.from_timestamp_ms.is_none_or(|from| record.timestamp.0 >= from)
            && self.search.to_timestamp_ms.is_none_or(|to| record.timestamp.0 <= to)
            && self.filter.matches(record)
    }

    fn keep(&mut self, partition: i32, record: &Record) {
        let values = record.headers.iter().map(|it| &it.value).chain([&record.key, &record.value]);
        let fields = values.flatten().chain(record.headers.iter().map(|it| &it.key));
        self.matched_bytes +=
            size_of_val(&record.headers[..]) + fields.map(Bytes::len).sum::<usize>();
        self.step.matches.push((partition, record.detached()));
    }

    fn is_at_a_bound(&self) -> bool {
        self.step.matches.len() >= self.search.limit
            || self.matched_bytes >= MAX_MATCHED_BYTES
            || self.step.scanned_bytes >= MAX_SCANNED_BYTES
            || Instant::now() >= self.deadline
    }
}

impl Control {
    /// Takes one step of a search. This call blocks.
    pub fn search(
        &self,
        topic: &str,
        search: &Search,
        from: &SearchCursor,
    ) -> Result<SearchStep, Refusal> {
        self.require(Operation::Read, Resource::Topic(topic))?;
        let (mut scan, mut cursor) = (Scan::new(search), from.clone());
        loop {
            match self.search_partition(topic, &mut scan, &mut cursor) {
                Ok(ControlFlow::Continue(())) => {
                    cursor = SearchCursor { partition: cursor.partition + 1, offsets: None };
                }
                Err(refusal) if cursor == *from => return Err(refusal),
                // After a failure the caller gets the matches so far, and the next step reports it.
                Ok(ControlFlow::Break(())) | Err(_) => break,
            }
            if cursor.partition >= search.partitions.end {
                return Ok(scan.step);
            }
            if scan.is_at_a_bound() {
                break;
            }
        }
        Ok(SearchStep { next: Some(cursor), ..scan.step })
    }

    /// Moves the cursor through its partition. It breaks if a bound stops it before the end.
    fn search_partition(
        &self,
        topic: &str,
        scan: &mut Scan<'_>,
        cursor: &mut SearchCursor,
    ) -> Result<ControlFlow<()>, Refusal> {
        let index = cursor.partition;
        let view = self.query_blocking(Source::Leader, (topic, index), State::default())?.view;
        let end = view.last_stable.0;
        let remaining = match (&cursor.offsets, scan.search.from_timestamp_ms) {
            (Some(offsets), _) => offsets.start..offsets.end.min(end),
            (None, Some(time)) => {
                let first =
                    self.query_blocking(Source::Leader, (topic, index), FindTimestamp(time))?;
                first.map_or(end, |it| it.offset)..end
            }
            (None, None) => view.log_start.0..end,
        };
        let offsets = cursor.offsets.insert(remaining);
        if offsets.is_empty() {
            return Ok(ControlFlow::Continue(()));
        }
        let (key, mut outcome) =
            (existing(&*self.hosted(topic)?, index)?, ControlFlow::Continue(()));
        let fetch = |read| self.services.peers.query_blocking(Source::Leader, key, read);
        let read = Read::new(Offset(offsets.start), Offset(offsets.end), Aborted::Skip);
        let visited = read.visit_batches(fetch, |batch, records| {
            scan.step.scanned_bytes += batch.size();
            let mut next = batch.next_offset().0;
            if scan.may_match(batch) {
                for record in records {
                    let record = record?;
                    if record.offset.0 < offsets.end && scan.matches(&record) {
                        scan.keep(index, &record);
                        offsets.start = record.offset.0 + 1;
                        if scan.is_at_a_bound() {
                            next = offsets.start;
                            break;
                        }
                    }
                }
            }
            offsets.start = next;
            if offsets.is_empty() {
                return Ok(ControlFlow::Break(()));
            }
            if scan.is_at_a_bound() {
                outcome = ControlFlow::Break(());
            }
            Ok(outcome)
        });
        visited.map(|()| outcome).map_err(|cause| unanswered(topic, index, &cause))
    }
}
