//! The connections on which each member has been heard, and whether all have closed.
//!
//! A member that crashes stays in its group until its session ends. Only its connection shows that
//! it is gone.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::SocketAddr;

use clattering_coordinator::Request;
use clattering_protocol::messages::GroupId;
use clattering_protocol::{StrBytes, owned};
use clattering_records::Timestamp;
use parking_lot::Mutex;

use crate::api::Call;
use crate::client::Client;

/// Beyond this, the older half is forgotten.
const MAX_VANISHED: usize = 2048;
const MAX_TEXT_BYTES: usize = 512;

pub(crate) type MemberKey = (GroupId, StrBytes);

/// A member whose connection closed without its leaving, and that has not been heard from since.
#[derive(Clone, Debug)]
pub struct Vanished {
    pub member_id: StrBytes,
    pub client_id: StrBytes,
    pub peer: SocketAddr,
    pub first_heard: Timestamp,
    pub at: Timestamp,
}

#[derive(Default)]
pub(crate) struct Presence(Mutex<Members>);

#[derive(Default)]
struct Members {
    /// Each as it would be if it vanished, with its number of connections: franz-go uses two.
    connected: HashMap<MemberKey, (Vanished, usize)>,
    vanished: HashMap<MemberKey, Vanished>,
}

impl Presence {
    pub(crate) fn note(&self, call: &Call<'_>, request: &Request) {
        let member = match request {
            Request::Join(it) => Some((&it.group_id, &it.member_id)),
            Request::Sync(it) => Some((&it.group_id, &it.member_id)),
            Request::Heartbeat(it) => Some((&it.group_id, &it.member_id)),
            Request::ConsumerHeartbeat(it) => {
                (it.member_epoch >= 0).then_some((&it.group_id, &it.member_id))
            }
            Request::Leave(_) => None,
            _ => return,
        };
        let member = member.filter(|(group, id)| {
            !id.is_empty() && group.len() + id.len() + call.client_id.len() <= MAX_TEXT_BYTES
        });
        let mut known = call.client.member.lock();
        if known.as_ref().map(|(group, id)| (group, id)) == member {
            return;
        }
        let mut members = self.0.lock();
        known.take().and_then(|key| members.connected.remove(&key));
        let Some((group, id)) = member else { return };
        let key = known.insert((GroupId(owned(group)), owned(id))).clone();
        let now = call.node.clock.steady();
        let first_heard = members.vanished.remove(&key).map_or(now, |it| it.first_heard);
        let (member_id, client_id) = (key.1.clone(), owned(&call.client_id));
        let member =
            Vanished { member_id, client_id, peer: call.client.peer, first_heard, at: now };
        members.connected.entry(key).or_insert((member, 0)).1 += 1;
    }

    pub(crate) fn note_disconnect(&self, client: &Client, now: Timestamp) {
        let Some(key) = client.member.lock().take() else { return };
        let mut members = self.0.lock();
        let Entry::Occupied(mut entry) = members.connected.entry(key) else { return };
        entry.get_mut().1 -= 1;
        if entry.get().1 > 0 {
            return;
        }
        let (key, (member, _)) = entry.remove_entry();
        if members.vanished.len() >= MAX_VANISHED {
            let mut times: Vec<_> = members.vanished.values().map(|it| it.at).collect();
            let middle = *times.select_nth_unstable(MAX_VANISHED / 2).1;
            members.vanished.retain(|_, it| it.at > middle);
        }
        members.vanished.insert(key, Vanished { at: now, ..member });
    }

    /// The earliest first.
    pub(crate) fn vanished_from(&self, group: &str) -> Vec<Vanished> {
        let members = self.0.lock();
        let mut found: Vec<_> = members
            .vanished
            .iter()
            .filter(|(key, _)| **key.0 == *group)
            .map(|it| it.1.clone())
            .collect();
        found.sort_by_key(|it| it.at);
        found
    }
}
