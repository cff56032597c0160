//! FindCoordinator. The first call for each kind of key creates its internal topic.

use clattering_metadata::{CONSUMER_OFFSETS, Refusal, TRANSACTION_STATE};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::find_coordinator_response::Coordinator;
use clattering_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

use super::Call;
use super::brokers::Brokers;
use crate::cluster::LeaderAndIsr;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

pub(super) async fn handle(
    call: Call<'_>,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    if let (GROUP, [] | [_]) = (request.key_type, &*request.coordinator_keys) {
        let id = request.coordinator_keys.first().unwrap_or(&request.key);
        call.node.groups.inquiries.note_group(&call, id);
    }
    let topic = prepare(&call, request.key_type).await;
    let topics = call.node.catalog.topics();
    let brokers = Brokers::new(&call, &topics);
    let find = |key: &str| {
        let lead = topics.coordinating(topic.clone()?, key).map(|(_, lead)| lead);
        let nobody = || {
            Refusal::new(ErrorCode::CoordinatorNotAvailable, "The coordinator is not available.")
        };
        // While a partition has no leader, this node names itself, and then answers NOT_COORDINATOR.
        // Clients retry that, but a librdkafka producer hangs after three refusals of this request.
        let named = |lead: &LeaderAndIsr| brokers.find(lead.leader.or(Some(call.node.id.0)));
        lead.and_then(named).ok_or_else(nobody)
    };
    let describe = |key: &str| match find(key) {
        Ok(it) => {
            Coordinator::default().with_node_id(it.id).with_host(it.host.clone()).with_port(it.port)
        }
        Err(refusal) => Coordinator::default()
            .with_node_id((-1).into())
            .with_port(-1)
            .with_error_code(refusal.code.code())
            .with_error_message(Some(refusal.message.into())),
    };
    let response = FindCoordinatorResponse::default();
    if call.version >= 4 {
        let keys = request.coordinator_keys.into_iter();
        return response.with_coordinators(keys.map(|key| describe(&key).with_key(key)).collect());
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

/// Gives the topic whose leaders coordinate keys of that type.
async fn prepare(call: &Call<'_>, key_type: i8) -> Result<&'static str, Refusal> {
    let invalid = |message| Err(Refusal::new(ErrorCode::InvalidRequest, message));
    let topic = match key_type {
        GROUP => CONSUMER_OFFSETS,
        TRANSACTION => TRANSACTION_STATE,
        SHARE => return invalid("This broker does not serve share groups."),
        _ => return invalid("There is no such type of coordinator."),
    };
    call.node.host_internal_topic(topic).await.map(|()| topic)
}
