//! InitProducerId. Without a transactional id, each call gets a new producer id, at epoch 0.

use std::ops::RangeInclusive;

use clattering_coordinator::{ProducerIdAndEpoch, TransactionRequest};
use clattering_metadata::Operation::{IdempotentWrite, Write};
use clattering_metadata::Resource::{Cluster, TransactionalId};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use clattering_records::ProducerEpoch;

use super::common::{fencing_code, id_and_epoch, renew};
use crate::api::{Api, Authorized, Call, Gate, code_for, top_level_error};

const FIRST_VERSION_WITH_FENCING_ERROR: i16 = 4;

top_level_error!(InitProducerIdRequest, |_version, reply| reply.with_producer_epoch(-1));

impl Api for InitProducerIdRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        match &gate.request.transactional_id {
            Some(id) if gate.rights.allows_or_logs(Write, TransactionalId(id)) => Ok(gate),
            Some(_) => gate.refuse(code_for(TransactionalId(""))),
            None if gate.rights.may_write_somewhere() => Ok(gate),
            None => gate.require(IdempotentWrite, |_| Cluster),
        }
    }

    async fn handle(call: Call<'_>, request: Self) -> InitProducerIdResponse {
        let response = InitProducerIdResponse::default();
        match init(&call, &request).await {
            Ok(producer) => response
                .with_producer_id(producer.id.0.into())
                .with_producer_epoch(producer.epoch.0),
            Err(error) => {
                let code = fencing_code(error, call.version >= FIRST_VERSION_WITH_FENCING_ERROR);
                response.with_error_code(code).with_producer_epoch(-1)
            }
        }
    }
}

async fn init(
    call: &Call<'_>,
    request: &InitProducerIdRequest,
) -> Result<ProducerIdAndEpoch, ErrorCode> {
    let expected = match (request.producer_id.0, request.producer_epoch) {
        (-1, -1) => None,
        (-1, _) | (_, -1) => return Err(ErrorCode::InvalidRequest),
        _ => Some(id_and_epoch(request.producer_id, request.producer_epoch)),
    };
    let Some(id) = &request.transactional_id else {
        return Ok(ProducerIdAndEpoch {
            id: call.services.producer_ids.next().await?,
            epoch: ProducerEpoch(0),
        });
    };
    let timeout_ms = request.transaction_timeout_ms;
    let init = |fresh| TransactionRequest::Init { id: id.0.clone(), timeout_ms, expected, fresh };
    renew(call, init).await
}
