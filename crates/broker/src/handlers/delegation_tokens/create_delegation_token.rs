//! CreateDelegationToken: always refused, because the broker issues no tokens.

use std::ops::RangeInclusive;

use clattering_protocol::messages::{CreateDelegationTokenRequest, CreateDelegationTokenResponse};
use clattering_protocol::{ErrorCode, StrBytes};

use super::{no_timestamp, refusal_for};
use crate::api::{Api, Authorized, Call, ErrorForm, Gate, top_level_error};

const USER: &str = "User";

top_level_error!(CreateDelegationTokenRequest, |_version, reply| {
    let timestamp = no_timestamp(reply.error_code);
    reply
        .with_issue_timestamp_ms(timestamp)
        .with_expiry_timestamp_ms(timestamp)
        .with_max_timestamp_ms(timestamp)
});

impl Api for CreateDelegationTokenRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=3;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        Ok(gate)
    }

    async fn handle(call: Call<'_>, request: Self) -> CreateDelegationTokenResponse {
        let has_bad_renewer = request.renewers.iter().any(|it| it.principal_type.as_str() != USER);
        let error = match refusal_for(&call) {
            ErrorCode::DelegationTokenAuthDisabled if has_bad_renewer => {
                ErrorCode::InvalidPrincipalType
            }
            error => error,
        };
        let mut reply = request.refusal(call.version, error.code());
        let principal = call.client.login.principal();
        let name = principal.as_str().split_once(':').map_or("", |(_, name)| name);
        let requester = (StrBytes::from(USER), StrBytes::from(name.to_owned()));
        if call.version >= 3 {
            (reply.token_requester_principal_type, reply.token_requester_principal_name) =
                requester.clone();
        }
        (reply.principal_type, reply.principal_name) = match request.owner_principal_name {
            Some(owner) if !owner.is_empty() => {
                (request.owner_principal_type.unwrap_or_default(), owner)
            }
            _ => requester,
        };
        reply
    }
}
