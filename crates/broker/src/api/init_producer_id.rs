//! InitProducerId, for idempotent producers: each call gets a new id, at epoch 0.

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use clattering_records::ProducerId;

use super::Call;

pub(super) async fn handle(
    call: Call<'_>,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let response = InitProducerIdResponse::default();
    match new_id(&call, &request).await {
        Ok(id) => response.with_producer_id(id.0.into()).with_producer_epoch(0),
        Err(error) => response.with_error_code(error.code()).with_producer_epoch(-1),
    }
}

async fn new_id(call: &Call<'_>, request: &InitProducerIdRequest) -> Result<ProducerId, ErrorCode> {
    let has_half_an_identity = (request.producer_id.0 == -1) != (request.producer_epoch == -1);
    match &request.transactional_id {
        _ if has_half_an_identity => Err(ErrorCode::InvalidRequest),
        Some(id) if id.is_empty() => Err(ErrorCode::InvalidRequest),
        Some(_) => Err(ErrorCode::NotCoordinator),
        // Kafka's own answer while it has no block of ids. Clients try again.
        None => call.node.new_producer_id().await.map_err(|_| ErrorCode::CoordinatorLoadInProgress),
    }
}
