//! RenewDelegationToken: always refused, because there are no tokens to renew.

use std::ops::RangeInclusive;

use clattering_protocol::messages::{RenewDelegationTokenRequest, RenewDelegationTokenResponse};

use super::{no_timestamp, refusal_for};
use crate::api::{Api, Authorized, Call, ErrorForm, Gate, top_level_error};

top_level_error!(RenewDelegationTokenRequest, |_version, reply| {
    let timestamp = no_timestamp(reply.error_code);
    reply.with_expiry_timestamp_ms(timestamp)
});

impl Api for RenewDelegationTokenRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=2;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        Ok(gate)
    }

    async fn handle(call: Call<'_>, request: Self) -> RenewDelegationTokenResponse {
        request.refusal(call.version, refusal_for(&call).code())
    }
}
