//! SaslHandshake: a client chooses a mechanism, and so begins a login.

use std::ops::RangeInclusive;

use clattering_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use crate::api::{Api, Authorized, Call, Gate, Scheduling, top_level_error};

top_level_error!(SaslHandshakeRequest);

impl Api for SaslHandshakeRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const SCHEDULING: Scheduling = Scheduling::SmallReply;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        Ok(gate)
    }

    fn handle(call: Call<'_>, request: Self) -> impl Future<Output = SaslHandshakeResponse> + Send {
        let login = &call.client.login;
        let outcome = login.handshake(&request.mechanism, call.version == 0);
        let response = SaslHandshakeResponse::default()
            .with_error_code(outcome.map_or_else(|error| error.code(), |()| 0))
            .with_mechanisms(login.mechanisms().iter().map(|it| it.name().into()).collect());
        std::future::ready(response)
    }
}
