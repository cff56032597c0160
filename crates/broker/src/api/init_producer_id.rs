//! InitProducerId. Without a transactional id, each call gets a new producer id, at epoch 0.

use clattering_coordinator::{Incarnation, TransactionRequest};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use clattering_records::ProducerEpoch;

use super::Call;
use super::transaction_control::{code_for, incarnation};
use crate::transactions;

const FIRST_VERSION_WITH_FENCING_ERROR: i16 = 4;

pub(super) async fn handle(
    call: Call<'_>,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let response = InitProducerIdResponse::default();
    match init(&call, &request).await {
        Ok(producer) => {
            response.with_producer_id(producer.id.0.into()).with_producer_epoch(producer.epoch.0)
        }
        Err(error) => {
            let code = code_for(error, call.version >= FIRST_VERSION_WITH_FENCING_ERROR);
            response.with_error_code(code).with_producer_epoch(-1)
        }
    }
}

async fn init(call: &Call<'_>, request: &InitProducerIdRequest) -> Result<Incarnation, ErrorCode> {
    let expected = match (request.producer_id.0, request.producer_epoch) {
        (-1, -1) => None,
        (-1, _) | (_, -1) => return Err(ErrorCode::InvalidRequest),
        _ => Some(incarnation(request.producer_id, request.producer_epoch)),
    };
    let Some(id) = &request.transactional_id else {
        return Ok(Incarnation { id: call.node.new_producer_id().await?, epoch: ProducerEpoch(0) });
    };
    let timeout_ms = request.transaction_timeout_ms;
    let init = |fresh| TransactionRequest::Init { id: id.0.clone(), timeout_ms, expected, fresh };
    transactions::renew(call, init).await
}
