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

use crate::runtime::Clock;

/// Beyond this many disconnected members, the older half is forgotten.
const MAX_DISCONNECTED: usize = 2048;
const MAX_TEXT_BYTES: usize = 512;

pub(crate) type MemberKey = (GroupId, StrBytes);

/// This member's connections closed although it had not left its group, and it has not been heard from
/// since.
#[derive(Clone, Debug)]
pub struct DisconnectedMember {
    pub member_id: StrBytes,
    pub client_id: StrBytes,
    pub peer: SocketAddr,
    pub first_heard: Timestamp,
    pub at: Timestamp,
}

#[derive(Default)]
pub(crate) struct MemberConnections(Mutex<Members>);

#[derive(Default)]
struct Members {
    /// This has each connected member, with its number of connections. franz-go uses two.
    connected: HashMap<MemberKey, (DisconnectedMember, usize)>,
    disconnected: HashMap<MemberKey, DisconnectedMember>,
}

impl MemberConnections {
    /// Notes a request from `peer`. `known` is the member that was last heard on that connection.
    pub(crate) fn note(
        &self,
        known: &Mutex<Option<MemberKey>>,
        peer: SocketAddr,
        client_id: &StrBytes,
        request: &Request,
        clock: &Clock,
    ) {
        let member = match request {
            Request::Join(it) => Some((&it.group_id, &it.member_id)),
            Request::Sync(it) => Some((&it.group_id, &it.member_id)),
            Request::Heartbeat(it) => Some((&it.group_id, &it.member_id)),
            Request::ConsumerHeartbeat(it) => {
                (it.member_epoch >= 0).then_some((&it.group_id, &it.member_id))
            }
            Request::ShareHeartbeat(it) => {
                (it.member_epoch >= 0).then_some((&it.group_id, &it.member_id))
            }
            Request::Leave(_) => None,
            _ => return,
        };
        let member = member.filter(|(group, id)| {
            !id.is_empty() && group.len() + id.len() + client_id.len() <= MAX_TEXT_BYTES
        });
        let mut known = known.lock();
        if known.as_ref().map(|(group, id)| (group, id)) == member {
            return;
        }
        let mut members = self.0.lock();
        known.take().and_then(|key| members.connected.remove(&key));
        let Some((group, id)) = member else { return };
        let key = known.insert((GroupId(owned(group)), owned(id))).clone();
        let now = clock.monotonic();
        let first_heard = members.disconnected.remove(&key).map_or(now, |it| it.first_heard);
        let (member_id, client_id) = (key.1.clone(), owned(client_id));
        let member = DisconnectedMember { member_id, client_id, peer, first_heard, at: now };
        members.connected.entry(key).or_insert((member, 0)).1 += 1;
    }

    pub(crate) fn note_disconnect(&self, known: &Mutex<Option<MemberKey>>, now: Timestamp) {
        let Some(key) = known.lock().take() else { return };
        let mut members = self.0.lock();
        let Entry::Occupied(mut entry) = members.connected.entry(key) else { return };
        entry.get_mut().1 -= 1;
        if entry.get().1 > 0 {
            return;
        }
        let (key, (member, _)) = entry.remove_entry();
        if members.disconnected.len() >= MAX_DISCONNECTED {
            let mut times: Vec<_> = members.disconnected.values().map(|it| it.at).collect();
            let middle = *times.select_nth_unstable(MAX_DISCONNECTED / 2).1;
            members.disconnected.retain(|_, it| it.at > middle);
        }
        members.disconnected.insert(key, DisconnectedMember { at: now, ..member });
    }

    /// Returns the group's disconnected members, the earliest first.
    pub(crate) fn disconnected_from(&self, group: &str) -> Vec<DisconnectedMember> {
        let members = self.0.lock();
        let mut found: Vec<_> = members
            .disconnected
            .iter()
            .filter(|(key, _)| **key.0 == *group)
            .map(|it| it.1.clone())
            .collect();
        found.sort_by_key(|it| it.at);
        found
    }
}
