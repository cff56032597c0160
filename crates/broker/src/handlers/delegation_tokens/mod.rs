//! The APIs of delegation tokens (KIP-48). The broker issues no tokens, so it answers as Kafka does
//! without a `delegation.token.secret.key`.

mod create_delegation_token;
mod describe_delegation_token;
mod expire_delegation_token;
mod renew_delegation_token;

use clattering_protocol::ErrorCode;

use crate::api::Call;
use crate::services::security::Principal;

/// Kafka refuses a client that has not logged in before it says that tokens are turned off.
fn refusal_for(call: &Call<'_>) -> ErrorCode {
    if call.client.login.principal() == Principal::anonymous() {
        ErrorCode::DelegationTokenRequestNotAllowed
    } else {
        ErrorCode::DelegationTokenAuthDisabled
    }
}

/// Returns the timestamp that Kafka sends with this error.
fn no_timestamp(code: i16) -> i64 {
    if code == ErrorCode::DelegationTokenAuthDisabled.code() { 0 } else { -1 }
}
