//! UnregisterController is always refused, with the reason.

use std::ops::RangeInclusive;

use clattering_metadata::Operation::Alter;
use clattering_metadata::Resource::Cluster;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::{UnregisterControllerRequest, UnregisterControllerResponse};

use super::membership::refuse_to_unregister;
use crate::api::{Api, Authorized, Call, Gate, top_level_error};

top_level_error!(UnregisterControllerRequest);

impl Api for UnregisterControllerRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Alter, |_| Cluster)
    }

    async fn handle(call: Call<'_>, request: Self) -> UnregisterControllerResponse {
        let unknown = ErrorCode::ControllerIdNotRegistered;
        let refusal = refuse_to_unregister(&call, request.controller_id, unknown);
        UnregisterControllerResponse::default()
            .with_error_code(refusal.code.code())
            .with_error_message(Some(refusal.message.into()))
    }
}
