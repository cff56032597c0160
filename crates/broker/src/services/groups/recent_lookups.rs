//! Who has lately looked for a group's coordinator, or for a topic that does not exist.
//!
//! A classic librdkafka consumer leaves such a topic out of its subscription, and with no other it
//! never joins. These inquiries are all that the broker sees of the mistake.

use std::collections::{BTreeSet, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use clattering_records::Timestamp;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

const MAX_LOOKUPS: usize = 512;
const MAX_TEXT_BYTES: usize = 256;
/// librdkafka asks again every five minutes.
const TOPIC_MEMORY: Duration = Duration::from_secs(360);

#[derive(Default)]
pub(crate) struct RecentLookups {
    groups: Mutex<VecDeque<Lookup>>,
    topics: Mutex<VecDeque<Lookup>>,
}

#[derive(Clone)]
pub(crate) struct Lookup {
    /// This is a group id or a topic's name.
    pub name: String,
    pub client_id: String,
    pub peer: SocketAddr,
    /// This is cancelled once the client's connection has closed.
    pub closing: CancellationToken,
    pub at: Timestamp,
}

impl RecentLookups {
    pub(crate) fn note_group(&self, lookup: Lookup) {
        note(&self.groups, lookup);
    }

    pub(crate) fn note_missing_topic(&self, lookup: Lookup) {
        note(&self.topics, lookup);
    }

    /// Returns each missing topic that a connected client of only `group` has asked for, with that
    /// client's id.
    pub(crate) fn missed_by(
        &self,
        now: Timestamp,
        group: &str,
        has_members: bool,
    ) -> BTreeSet<(String, String)> {
        let (groups, topics) = (self.groups.lock().clone(), self.topics.lock().clone());
        let is_of_group = |topic: &Lookup| {
            // A producer may share the client id, so that counts only where nothing else can tell.
            let has_own = has_members || groups.iter().any(|it| it.peer == topic.peer);
            let is_same = |it: &&Lookup| match has_own {
                true => it.peer == topic.peer,
                false => it.peer.ip() == topic.peer.ip() && it.client_id == topic.client_id,
            };
            BTreeSet::from_iter(groups.iter().filter(is_same).map(|it| &*it.name)) == [group].into()
        };
        let live = topics
            .into_iter()
            .filter(|it| !it.closing.is_cancelled() && now - it.at < TOPIC_MEMORY);
        live.filter(is_of_group).map(|it| (it.name, it.client_id)).collect()
    }
}

fn note(list: &Mutex<VecDeque<Lookup>>, lookup: Lookup) {
    if lookup.name.len().max(lookup.client_id.len()) > MAX_TEXT_BYTES {
        return;
    }
    let mut list = list.lock();
    list.retain(|it| it.peer != lookup.peer || it.name != lookup.name);
    if list.len() == MAX_LOOKUPS {
        list.pop_front();
    }
    list.push_back(lookup);
}
