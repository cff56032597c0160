//! SaslAuthenticate: one step of a login.

use std::ops::RangeInclusive;

use clattering_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};

use crate::api::{Api, Authorized, Call, Gate, Scheduling, top_level_error};

top_level_error!(SaslAuthenticateRequest);

impl Api for SaslAuthenticateRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    const SCHEDULING: Scheduling = Scheduling::SmallReply;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        Ok(gate)
    }

    fn handle(
        call: Call<'_>,
        request: Self,
    ) -> impl Future<Output = SaslAuthenticateResponse> + Send {
        let answer = call.client.login.answer(&call.services.authenticator, request.auth_bytes);
        async move {
            let response = SaslAuthenticateResponse::default();
            match answer.await {
                Ok(challenge) => {
                    let session =
                        challenge.session.filter(|_| call.version >= 1).unwrap_or_default();
                    response
                        .with_auth_bytes(challenge.token.into())
                        .with_session_lifetime_ms(session.as_millis() as i64)
                }
                Err(refusal) => response
                    .with_error_code(refusal.code.code())
                    .with_error_message(Some(refusal.message.into())),
            }
        }
    }
}
