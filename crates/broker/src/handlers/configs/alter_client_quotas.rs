//! AlterClientQuotas (KIP-546): sets and removes the quotas of users, client ids and addresses.

use std::ops::RangeInclusive;

use clattering_metadata::Operation::AlterConfigs;
use clattering_metadata::Resource::Cluster;
use clattering_metadata::{Refusal, alter_client_quotas};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::alter_client_quotas_response::EntityData;
use clattering_protocol::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse};

use crate::api::{Api, Authorized, Call, Gate, by_item};
use crate::services::faults::RequestPart;

by_item!(AlterClientQuotasRequest: entries => entries, |_it, result| RequestPart::default(), {
    let parts = _it.entity.iter().map(|part| {
        EntityData::default()
            .with_entity_type(part.entity_type.clone())
            .with_entity_name(part.entity_name.clone())
    });
    result.entity = parts.collect();
});

impl Api for AlterClientQuotasRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(AlterConfigs, |_| Cluster)
    }

    async fn handle(call: Call<'_>, request: Self) -> AlterClientQuotasResponse {
        let decide = |image: &_| alter_client_quotas(image, &request);
        // A node of an older release could not load the record of a quota.
        let (stored, mut response) = match call.services.peers.check_feature_level() {
            Ok(()) => call.services.metadata.change(decide).await,
            Err(cause) => {
                let refusal = Refusal::new(ErrorCode::UnsupportedVersion, cause.to_string());
                (Err(refusal), decide(&call.topics().image).1)
            }
        };
        if let Err(refusal) = stored {
            for entry in response.entries.iter_mut().filter(|entry| entry.error_code == 0) {
                entry.error_code = refusal.code.code();
                entry.error_message = Some(refusal.message.clone().into());
            }
        }
        response
    }
}
