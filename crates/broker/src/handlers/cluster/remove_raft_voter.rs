//! RemoveRaftVoter (KIP-853) is always refused, with the reason.

use std::ops::RangeInclusive;

use clattering_metadata::Operation::Alter;
use clattering_metadata::Resource::Cluster;
use clattering_protocol::messages::{RemoveRaftVoterRequest, RemoveRaftVoterResponse};

use super::membership::refuse_voter_change;
use crate::api::{Api, Authorized, Call, Gate, top_level_error};

top_level_error!(RemoveRaftVoterRequest);

impl Api for RemoveRaftVoterRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Alter, |_| Cluster)
    }

    async fn handle(call: Call<'_>, request: Self) -> RemoveRaftVoterResponse {
        let is_valid = request.voter_id >= 0 && !request.voter_directory_id.is_nil();
        let advice = "To remove a node, use `clattering cluster remove`.";
        let refusal = refuse_voter_change(&call, request.cluster_id.as_ref(), is_valid, advice);
        RemoveRaftVoterResponse::default()
            .with_error_code(refusal.code.code())
            .with_error_message(Some(refusal.message.into()))
    }
}
