//! The brokers and the leaders, as a client is told of them.

use clattering_protocol::messages::BrokerId;
use clattering_protocol::{ErrorCode, StrBytes};

use super::Call;
use crate::cluster::LeaderAndIsr;
use crate::topics::Topics;

const NOBODY: BrokerId = BrokerId(-1);

pub(super) struct Reachable {
    pub id: BrokerId,
    pub host: StrBytes,
    pub port: i32,
    pub rack: Option<StrBytes>,
}

/// Those that are alive, each at its listener of the name that the client came in on.
pub(super) struct Brokers(pub Vec<Reachable>);

pub(super) struct Leadership {
    pub error_code: i16,
    pub leader: BrokerId,
    pub replicas: Vec<BrokerId>,
    pub in_sync: Vec<BrokerId>,
    pub offline: Vec<BrokerId>,
}

impl Brokers {
    pub(super) fn new(Call { node, client, .. }: &Call<'_>, topics: &Topics) -> Self {
        if node.cluster.is_none() {
            let (host, port) = (client.broker_host.clone(), client.broker_port);
            return Self(vec![Reachable { id: node.id, host, port, rack: node.rack.clone() }]);
        }
        let live =
            topics.image.nodes().filter(|&(id, _)| id == node.id.0 || topics.roster.is_live(id));
        let reachable = live.filter_map(|(id, registration)| {
            let address = registration.listeners.get(&*client.listener)?;
            let (host, port) = (address.host.clone().into(), address.port.into());
            Some(Reachable {
                id: id.into(),
                host,
                port,
                rack: registration.rack.clone().map(Into::into),
            })
        });
        Self(reachable.collect())
    }

    pub(super) fn find(&self, id: Option<i32>) -> Option<&Reachable> {
        self.0.iter().find(|it| Some(it.id.0) == id)
    }

    /// Any node takes admin requests, but clients want one to be named.
    pub(super) fn controller(&self, call: &Call<'_>, topics: &Topics) -> BrokerId {
        self.find(topics.roster.of_metadata().leader).map_or(call.node.id, |it| it.id)
    }

    pub(super) fn leadership(&self, lead: &LeaderAndIsr) -> Leadership {
        let leader = self.find(lead.leader).map(|it| it.id);
        let ids = |ids: &[i32]| Vec::from_iter(ids.iter().copied().map(BrokerId));
        let mut offline = ids(&lead.replicas);
        offline.retain(|id| self.find(Some(id.0)).is_none());
        Leadership {
            error_code: leader.map_or(ErrorCode::LeaderNotAvailable.code(), |_| 0),
            leader: leader.unwrap_or(NOBODY),
            replicas: ids(&lead.replicas),
            in_sync: ids(&lead.in_sync),
            offline,
        }
    }
}
