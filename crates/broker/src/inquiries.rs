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

use crate::api::Call;

const MAX_INQUIRIES: usize = 512;
const MAX_TEXT_BYTES: usize = 256;
/// librdkafka asks again every five minutes.
const TOPIC_MEMORY: Duration = Duration::from_secs(360);

#[derive(Default)]
pub(crate) struct Inquiries {
    groups: Mutex<VecDeque<Inquiry>>,
    topics: Mutex<VecDeque<Inquiry>>,
}

#[derive(Clone)]
struct Inquiry {
    name: String,
    client_id: String,
    peer: SocketAddr,
    leaving: CancellationToken,
    at: Timestamp,
}

impl Inquiries {
    pub(crate) fn note_group(&self, call: &Call<'_>, id: &str) {
        note(&self.groups, call, id);
    }

    pub(crate) fn note_missing_topic(&self, call: &Call<'_>, name: &str) {
        note(&self.topics, call, name);
    }

    /// Each topic that a connected client of `group`, and of no other, has missed; with its client id.
    pub(crate) fn missed_by(
        &self,
        now: Timestamp,
        group: &str,
        has_members: bool,
    ) -> BTreeSet<(String, String)> {
        let (groups, topics) = (self.groups.lock().clone(), self.topics.lock().clone());
        let is_of_group = |topic: &Inquiry| {
            // A producer may share the client id, so that counts only where nothing else can tell.
            let has_own = has_members || groups.iter().any(|it| it.peer == topic.peer);
            let is_same = |it: &&Inquiry| match has_own {
                true => it.peer == topic.peer,
                false => it.peer.ip() == topic.peer.ip() && it.client_id == topic.client_id,
            };
            BTreeSet::from_iter(groups.iter().filter(is_same).map(|it| &*it.name)) == [group].into()
        };
        let live = topics
            .into_iter()
            .filter(|it| !it.leaving.is_cancelled() && now - it.at < TOPIC_MEMORY);
        live.filter(is_of_group).map(|it| (it.name, it.client_id)).collect()
    }
}

fn note(list: &Mutex<VecDeque<Inquiry>>, call: &Call<'_>, name: &str) {
    if name.len().max(call.client_id.len()) > MAX_TEXT_BYTES {
        return;
    }
    let (peer, leaving, at) =
        (call.client.peer, call.client.leaving.clone(), call.node.clock.steady());
    let mut list = list.lock();
    list.retain(|it| it.peer != peer || it.name != name);
    if list.len() == MAX_INQUIRIES {
        list.pop_front();
    }
    list.push_back(Inquiry {
        name: name.into(),
        client_id: call.client_id.to_string(),
        peer,
        leaving,
        at,
    });
}
