//! Where clients lately began to read each partition, or went back to.
//!
//! A consumer that fails on a record fetches it again, after a seek or after a restart. A fetch
//! names no group, so the doctor matches these starts to members by client id and host. A fetch
//! that simply reads on touches only its own connection's state.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;

use clattering_protocol::StrBytes;
use clattering_records::{Offset, Timestamp, TopicId};
use parking_lot::Mutex;

use crate::runtime::Clock;

const MAX_STARTS: usize = 8;
/// Beyond this many partitions, the half with the oldest starts is forgotten.
const MAX_PARTITIONS: usize = 2048;
/// Beyond this many partitions, a connection forgets its positions.
const MAX_POSITIONS: usize = 65536;
const MAX_CLIENT_ID_BYTES: usize = 256;

type Key = (TopicId, i32);

/// A client was sent records from this offset, without having read up to it on that connection.
#[derive(Clone, Debug)]
pub struct ReadStart {
    pub at: Timestamp,
    pub offset: Offset,
    pub client_id: StrBytes,
    pub host: IpAddr,
    /// This is true if the same connection had already been sent that offset, or a later one.
    pub is_repeat: bool,
}

#[derive(Default)]
pub(crate) struct ReadStarts(Mutex<HashMap<Key, VecDeque<ReadStart>>>);

/// This follows the reads of one connection.
pub(crate) struct ReadPositions {
    starts: Arc<ReadStarts>,
    clock: Clock,
    client_id: StrBytes,
    host: IpAddr,
    /// The last records that the connection was sent began at these offsets.
    last_sent: Mutex<HashMap<Key, Offset>>,
}

impl ReadStarts {
    /// Returns a partition's starts, the earliest first.
    pub(crate) fn of(&self, key: Key) -> Vec<ReadStart> {
        self.0.lock().get(&key).into_iter().flatten().cloned().collect()
    }

    fn add(&self, key: Key, start: ReadStart) {
        let mut all = self.0.lock();
        if all.len() >= MAX_PARTITIONS && !all.contains_key(&key) {
            let latest = |starts: &VecDeque<ReadStart>| starts.back().map(|it| it.at);
            let mut times: Vec<_> = all.values().map(latest).collect();
            let middle = *times.select_nth_unstable(MAX_PARTITIONS / 2).1;
            all.retain(|_, starts| latest(starts) > middle);
        }
        let starts = all.entry(key).or_default();
        if starts.len() == MAX_STARTS {
            starts.pop_front();
        }
        starts.push_back(start);
    }
}

impl ReadPositions {
    pub(crate) fn new(
        starts: Arc<ReadStarts>,
        clock: Clock,
        client_id: &str,
        host: IpAddr,
    ) -> Self {
        let client_id = &client_id[..client_id.floor_char_boundary(MAX_CLIENT_ID_BYTES)];
        let client_id = client_id.to_owned().into();
        Self { starts, clock, client_id, host: host.to_canonical(), last_sent: Mutex::default() }
    }

    /// Notes that the connection is being sent a partition's records from `offset` on.
    pub(crate) fn note_sent(&self, key: Key, offset: Offset) {
        let mut last_sent = self.last_sent.lock();
        if last_sent.len() >= MAX_POSITIONS {
            last_sent.clear();
        }
        let before = last_sent.insert(key, offset);
        if before.is_none_or(|before| offset <= before) {
            let (at, client_id) = (self.clock.monotonic(), self.client_id.clone());
            let is_repeat = before.is_some();
            self.starts.add(key, ReadStart { at, offset, client_id, host: self.host, is_repeat });
        }
    }
}
