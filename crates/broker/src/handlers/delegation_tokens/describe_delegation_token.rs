//! DescribeDelegationToken: always refused, because there are no tokens to describe.

use std::ops::RangeInclusive;

use clattering_protocol::messages::{
    DescribeDelegationTokenRequest, DescribeDelegationTokenResponse,
};

use super::refusal_for;
use crate::api::{Api, Authorized, Call, ErrorForm, Gate, top_level_error};

top_level_error!(DescribeDelegationTokenRequest);

impl Api for DescribeDelegationTokenRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        Ok(gate)
    }

    async fn handle(call: Call<'_>, request: Self) -> DescribeDelegationTokenResponse {
        request.refusal(call.version, refusal_for(&call).code())
    }
}
