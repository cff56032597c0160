//! SaslHandshake and SaslAuthenticate, and the bare tokens that follow a SaslHandshake v0.

use bytes::{BufMut, Bytes};
use clattering_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};

use super::{Call, Started};
use crate::client::Client;
use crate::login::LoginError;
use crate::node::Node;

pub(super) fn handshake(
    call: Call<'_>,
    request: SaslHandshakeRequest,
) -> impl Future<Output = SaslHandshakeResponse> {
    let login = &call.client.login;
    let outcome = login.handshake(&request.mechanism, call.version == 0);
    let response = SaslHandshakeResponse::default()
        .with_error_code(outcome.map_or_else(|error| error.code(), |()| 0))
        .with_mechanisms(login.mechanisms().iter().map(|it| it.name().into()).collect());
    std::future::ready(response)
}

pub(super) fn authenticate(
    call: Call<'_>,
    request: SaslAuthenticateRequest,
) -> impl Future<Output = SaslAuthenticateResponse> {
    let answer = call.client.login.answer(call.node, request.auth_bytes);
    async move {
        let response = SaslAuthenticateResponse::default();
        match answer.await {
            Ok(challenge) => {
                let session = challenge.session.filter(|_| call.version >= 1).unwrap_or_default();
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

/// A failure has no reply in this form.
pub(crate) fn start_bare_token<'a>(
    node: &'a Node,
    client: &'a Client,
    token: Bytes,
) -> Started<'a> {
    let answer = client.login.answer(node, token);
    Started::Alone(Box::pin(async move {
        let token = answer.await.map_err(LoginError::Failed)?.token;
        let mut reply = Vec::new();
        reply.put_u32(token.len() as u32);
        reply.put_slice(&token);
        Ok(Some(Bytes::from(reply).into()))
    }))
}
