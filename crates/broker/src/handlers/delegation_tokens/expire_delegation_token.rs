//! ExpireDelegationToken: always refused, because there are no tokens to expire.

use std::ops::RangeInclusive;

use clattering_protocol::messages::{ExpireDelegationTokenRequest, ExpireDelegationTokenResponse};

use super::{no_timestamp, refusal_for};
use crate::api::{Api, Authorized, Call, ErrorForm, Gate, top_level_error};

top_level_error!(ExpireDelegationTokenRequest, |_version, reply| {
    let timestamp = no_timestamp(reply.error_code);
    reply.with_expiry_timestamp_ms(timestamp)
});

impl Api for ExpireDelegationTokenRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=2;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        Ok(gate)
    }

    async fn handle(call: Call<'_>, request: Self) -> ExpireDelegationTokenResponse {
        request.refusal(call.version, refusal_for(&call).code())
    }
}
