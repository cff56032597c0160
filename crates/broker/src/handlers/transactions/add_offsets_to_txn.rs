//! AddOffsetsToTxn: adds a group's partition of `__consumer_offsets` to a transaction.

use std::ops::RangeInclusive;

use clattering_metadata::CONSUMER_OFFSETS;
use clattering_metadata::Operation::{Read, Write};
use clattering_metadata::Resource::{Group, TransactionalId};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::common::{fencing_code, id_and_epoch, offsets_partition};
use crate::api::{Api, Authorized, Call, Gate, SelectorKind, top_level_error};

/// Older versions know a fenced producer's error by another name (KIP-588).
const FIRST_VERSION_WITH_FENCING_ERROR: i16 = 2;

top_level_error!(AddOffsetsToTxnRequest, group: group_id);

impl Api for AddOffsetsToTxnRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=4;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Write, |it| TransactionalId(&it.transactional_id))?
            .require(Read, |it| Group(&it.group_id))
    }

    async fn handle(call: Call<'_>, request: Self) -> AddOffsetsToTxnResponse {
        let producer = id_and_epoch(request.producer_id, request.producer_epoch);
        let outcome = async {
            // A producer looks for the group's coordinator only after this.
            call.services
                .metadata
                .ensure_internal_topic(CONSUMER_OFFSETS)
                .await
                .map_err(|refusal| refusal.code)?;
            let topics = call.topics();
            let coordinator = topics.coordinating(CONSUMER_OFFSETS, &request.group_id);
            let partition = offsets_partition(coordinator.ok_or(ErrorCode::NotCoordinator)?.0);
            call.services
                .transactions
                .add_partitions(&request.transactional_id, producer, partition, false)
                .await
        };
        let error_code = outcome.await.map_or_else(
            |error| fencing_code(error, call.version >= FIRST_VERSION_WITH_FENCING_ERROR),
            |_| 0,
        );
        AddOffsetsToTxnResponse::default().with_error_code(error_code)
    }
}
