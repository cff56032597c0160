//! FindCoordinator. The first call for each kind of key creates its internal topic.

use clattering_metadata::{CONSUMER_OFFSETS, Refusal, TRANSACTION_STATE};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::find_coordinator_response::Coordinator;
use clattering_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

use super::Call;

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
    let found = match prepare(&call, request.key_type).await {
        Ok(()) => Coordinator::default()
            .with_node_id(call.node.id)
            .with_host(call.client.broker_host.clone())
            .with_port(call.client.broker_port),
        Err(refusal) => Coordinator::default()
            .with_node_id((-1).into())
            .with_port(-1)
            .with_error_code(refusal.code.code())
            .with_error_message(Some(refusal.message.into())),
    };
    let response = FindCoordinatorResponse::default();
    if call.version >= 4 {
        let keys = request.coordinator_keys.into_iter();
        return response.with_coordinators(keys.map(|key| found.clone().with_key(key)).collect());
    }
    let message = if found.error_code == 0 { Some("NONE".into()) } else { found.error_message };
    response
        .with_error_code(found.error_code)
        .with_error_message(message)
        .with_node_id(found.node_id)
        .with_host(found.host)
        .with_port(found.port)
}

/// Makes sure that this node coordinates keys of that type.
async fn prepare(call: &Call<'_>, key_type: i8) -> Result<(), Refusal> {
    let invalid = |message| Err(Refusal::new(ErrorCode::InvalidRequest, message));
    match key_type {
        GROUP => call.node.host_internal_topic(CONSUMER_OFFSETS).await,
        TRANSACTION => call.node.host_internal_topic(TRANSACTION_STATE).await,
        SHARE => invalid("This broker does not serve share groups."),
        _ => invalid("There is no such type of coordinator."),
    }
}
