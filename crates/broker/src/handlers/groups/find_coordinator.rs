//! FindCoordinator. The first call for each kind of key creates its internal topic.

use std::ops::RangeInclusive;
use std::sync::Arc;

use clattering_metadata::Operation::{ClusterAction, Describe};
use clattering_metadata::Resource::{Cluster, Group, TransactionalId};
use clattering_metadata::{CONSUMER_OFFSETS, Refusal, Resource, TRANSACTION_STATE};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::find_coordinator_response::Coordinator;
use clattering_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use clattering_records::TopicId;
use clattering_replication::LeaderAndIsr;

use crate::api::{Api, Authorized, Call, ErrorForm, Gate, SelectorKind, added, code_for};
use crate::handlers::brokers::Brokers;
use crate::services::faults::{RequestPart, Selector};
use crate::storage::Topics;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;
const FIRST_VERSION_WITH_SHARE_KEYS: i16 = 6;

impl Api for FindCoordinatorRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=6;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group];

    fn authorize(mut gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        let (operation, resource): (_, fn(&str) -> Resource<'_>) = match gate.request.key_type {
            0 => (Describe, |key| Group(key)),
            1 => (Describe, |key| TransactionalId(key)),
            _ => (ClusterAction, |_| Cluster),
        };
        if gate.version < 4 {
            return gate.require(operation, |it| resource(&it.key));
        }
        let keys = &mut gate.request.coordinator_keys;
        let denied =
            keys.extract_if(.., |key| !gate.rights.allows_or_logs(operation, resource(key)));
        let denied = Self::default().with_coordinator_keys(denied.collect());
        let refusal = denied.refusal(gate.version, code_for(resource("")));
        if keys.is_empty() {
            return gate.reply(refusal);
        }
        Ok(gate.amend(|reply, _| reply.coordinators.extend(refusal.coordinators)))
    }

    async fn handle(call: Call<'_>, request: Self) -> FindCoordinatorResponse {
        if let (GROUP, [] | [_]) = (request.key_type, &*request.coordinator_keys) {
            let id = request.coordinator_keys.first().unwrap_or(&request.key);
            call.services.groups.recent_lookups.note_group(call.lookup_of(id));
        }
        let topic = prepare(&call, request.key_type).await;
        let topics = call.topics();
        let brokers = Brokers::new(&call, &topics);
        let find = |key: &str| {
            let lead = match topic.clone()? {
                Some(topic) => topics.coordinating(topic, key).map(|(_, lead)| lead),
                None => Some(share_partition_leader(&topics, key)?),
            };
            let nobody = || {
                Refusal::new(
                    ErrorCode::CoordinatorNotAvailable,
                    "The coordinator is not available.",
                )
            };
            // While a partition has no leader, this node names itself, and then answers NOT_COORDINATOR.
            // Clients retry that, but a librdkafka producer hangs after three refusals of this request.
            let named = |lead: Arc<LeaderAndIsr>| brokers.find(lead.leader.or(Some(call.env.id.0)));
            lead.and_then(named).ok_or_else(nobody)
        };
        let describe = |key: &str| match find(key) {
            Ok(it) => Coordinator::default()
                .with_node_id(it.id)
                .with_host(it.host.clone())
                .with_port(it.port),
            Err(refusal) => Coordinator::default()
                .with_node_id((-1).into())
                .with_port(-1)
                .with_error_code(refusal.code.code())
                .with_error_message(Some(refusal.message.into())),
        };
        let response = FindCoordinatorResponse::default();
        if call.version >= 4 {
            let keys = request.coordinator_keys.into_iter();
            return response
                .with_coordinators(keys.map(|key| describe(&key).with_key(key)).collect());
        }
        let found = describe(&request.key);
        let message = if found.error_code == 0 { Some("NONE".into()) } else { found.error_message };
        response
            .with_error_code(found.error_code)
            .with_error_message(message)
            .with_node_id(found.node_id)
            .with_host(found.host)
            .with_port(found.port)
    }
}

/// Gives the topic whose leaders coordinate keys of that type. Share-partitions need none.
async fn prepare(call: &Call<'_>, key_type: i8) -> Result<Option<&'static str>, Refusal> {
    let topic = match key_type {
        GROUP => CONSUMER_OFFSETS,
        TRANSACTION => TRANSACTION_STATE,
        SHARE if call.version >= FIRST_VERSION_WITH_SHARE_KEYS => return Ok(None),
        _ => {
            let message = "There is no such type of coordinator.";
            return Err(Refusal::new(ErrorCode::InvalidRequest, message));
        }
    };
    call.services.metadata.ensure_internal_topic(topic).await.map(|()| Some(topic))
}

/// A share-partition's state is kept by the leader of its partition.
fn share_partition_leader(topics: &Topics, key: &str) -> Result<Arc<LeaderAndIsr>, Refusal> {
    let parse = || {
        let (rest, index) = key.rsplit_once(':')?;
        let (group, topic) = rest.rsplit_once(':')?;
        Some((TopicId::parse(topic)?, index.parse().ok()?)).filter(|_| !group.trim().is_empty())
    };
    let message = "The key of a share-partition is GROUP:TOPIC_ID:PARTITION.";
    let (topic, index) = parse().ok_or_else(|| Refusal::new(ErrorCode::InvalidRequest, message))?;
    Ok(topics.leadership(topic, index).unwrap_or_else(|| topics.leaders.of_metadata().clone()))
}

impl ErrorForm for FindCoordinatorRequest {
    fn is_named_by(&self, selector: &Selector) -> bool {
        let mut keys = self.coordinator_keys.iter().chain([&self.key]);
        self.key_type == 0 && keys.any(|key| selector.covers(RequestPart::group(key)))
    }

    fn refusal(&self, version: i16, code: i16) -> FindCoordinatorResponse {
        let mut reply = FindCoordinatorResponse::default();
        if version < 4 {
            return reply.with_error_code(code).with_node_id(BrokerId(-1)).with_port(-1);
        }
        for key in &self.coordinator_keys {
            let it = added(&mut reply.coordinators);
            (it.key, it.error_code, it.node_id, it.port) = (key.clone(), code, BrokerId(-1), -1);
        }
        reply
    }
}
