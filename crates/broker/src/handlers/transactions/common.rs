//! What the handlers of producers and transactions share.

use clattering_coordinator::{
    PartitionSet, ProducerIdAndEpoch, TransactionRequest, TransactionResponse,
};
use clattering_metadata::CONSUMER_OFFSETS;
use clattering_protocol::messages::TopicName;
use clattering_protocol::{ErrorCode, messages};
use clattering_records::{ProducerEpoch, ProducerId};

use crate::api::Call;

pub(super) fn id_and_epoch(id: messages::ProducerId, epoch: i16) -> ProducerIdAndEpoch {
    ProducerIdAndEpoch { id: ProducerId(id.0), epoch: ProducerEpoch(epoch) }
}

/// Old clients know a fenced producer's error by another name.
pub(super) fn fencing_code(error: ErrorCode, knows_fencing: bool) -> i16 {
    match error {
        ErrorCode::ProducerFenced if !knows_fencing => ErrorCode::InvalidProducerEpoch.code(),
        other => other.code(),
    }
}

pub(super) fn offsets_partition(index: i32) -> PartitionSet {
    [(TopicName(CONSUMER_OFFSETS.into()), [index].into())].into()
}

/// Sends a request that may need an unused producer id. Returns the producer's id and epoch after it.
pub(super) async fn renew(
    Call { services, client, .. }: &Call<'_>,
    request: impl Fn(Option<ProducerId>) -> TransactionRequest,
) -> Result<ProducerIdAndEpoch, ErrorCode> {
    let mut response = services.transactions.ask(&client.closing, request(None)).await?;
    if response == TransactionResponse::NeedsProducerId {
        let request = request(Some(services.producer_ids.next().await?));
        response = services.transactions.ask(&client.closing, request).await?;
    }
    match response {
        TransactionResponse::Continue(producer) => Ok(producer),
        other => unreachable!("a producer was answered with {other:?}"),
    }
}
