//! The brokers and the leaders, as a client is told of them.

use clattering_protocol::messages::BrokerId;
use clattering_protocol::{ErrorCode, StrBytes};
use clattering_replication::LeaderAndIsr;

use crate::api::Call;
use crate::storage::Topics;

const NO_LEADER: BrokerId = BrokerId(-1);

pub(super) struct ReachableBroker {
    pub id: BrokerId,
    pub host: StrBytes,
    pub port: i32,
    pub rack: Option<StrBytes>,
}

/// These are the live brokers, each with the address of its listener that has the name of the client's.
pub(super) struct Brokers(pub Vec<ReachableBroker>);

pub(super) struct Replicas {
    pub error_code: i16,
    pub leader: BrokerId,
    pub replicas: Vec<BrokerId>,
    pub in_sync: Vec<BrokerId>,
    pub offline: Vec<BrokerId>,
}

impl Brokers {
    pub(super) fn new(Call { services, client, .. }: &Call<'_>, topics: &Topics) -> Self {
        if services.peers.cluster.is_none() {
            let (host, port) = (client.broker_host.clone(), client.broker_port);
            return Self(vec![ReachableBroker {
                id: services.env.id,
                host,
                port,
                rack: services.env.rack.clone(),
            }]);
        }
        let live = topics
            .image
            .nodes()
            .filter(|&(id, _)| id == services.env.id.0 || topics.leaders.is_live(id));
        let reachable = live.filter_map(|(id, registration)| {
            let address = registration.listeners.get(&*client.listener)?;
            let (host, port) = (address.host.clone().into(), address.port.into());
            Some(ReachableBroker {
                id: id.into(),
                host,
                port,
                rack: registration.rack.clone().map(Into::into),
            })
        });
        Self(reachable.collect())
    }

    pub(super) fn find(&self, id: Option<i32>) -> Option<&ReachableBroker> {
        self.0.iter().find(|it| Some(it.id.0) == id)
    }

    /// Any node takes admin requests, but clients want one to be named.
    pub(super) fn controller(&self, call: &Call<'_>, topics: &Topics) -> BrokerId {
        self.find(topics.leaders.of_metadata().leader).map_or(call.env.id, |it| it.id)
    }

    pub(super) fn leadership(&self, lead: &LeaderAndIsr) -> Replicas {
        let leader = self.find(lead.leader).map(|it| it.id);
        let ids = |ids: &[i32]| Vec::from_iter(ids.iter().copied().map(BrokerId));
        let mut offline = ids(&lead.replicas);
        offline.retain(|id| self.find(Some(id.0)).is_none());
        Replicas {
            error_code: leader.map_or(ErrorCode::LeaderNotAvailable.code(), |_| 0),
            leader: leader.unwrap_or(NO_LEADER),
            replicas: ids(&lead.replicas),
            in_sync: ids(&lead.in_sync),
            offline,
        }
    }
}
