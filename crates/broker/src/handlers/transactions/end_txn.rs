//! EndTxn: commits or aborts a transaction. The reply waits until the markers are durable.

use std::ops::RangeInclusive;

use clattering_coordinator::TransactionRequest;
use clattering_metadata::Operation::Write;
use clattering_metadata::Resource::TransactionalId;
use clattering_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::common::{fencing_code, id_and_epoch, renew};
use crate::api::{Api, Authorized, Call, Gate, top_level_error};

/// Older versions know a fenced producer's error by another name (KIP-588).
const FIRST_VERSION_WITH_FENCING_ERROR: i16 = 2;
/// From this version on, ending a transaction raises the producer's epoch (KIP-890).
const FIRST_BUMPING_VERSION: i16 = 5;

top_level_error!(EndTxnRequest);

impl Api for EndTxnRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Write, |it| TransactionalId(&it.transactional_id))
    }

    async fn handle(call: Call<'_>, request: Self) -> EndTxnResponse {
        let end = |fresh| TransactionRequest::End {
            id: request.transactional_id.0.clone(),
            producer: id_and_epoch(request.producer_id, request.producer_epoch),
            commit: request.committed,
            bumps_epoch: call.version >= FIRST_BUMPING_VERSION,
            fresh,
        };
        let response = EndTxnResponse::default();
        match renew(&call, end).await {
            Ok(next) => {
                response.with_producer_id(next.id.0.into()).with_producer_epoch(next.epoch.0)
            }
            Err(error) => response.with_error_code(fencing_code(
                error,
                call.version >= FIRST_VERSION_WITH_FENCING_ERROR,
            )),
        }
    }
}
