//! The one way from a request's frame to its encoded reply.
//!
//! Every request passes the same steps: the login check, decoding, quotas, the ACLs, injected faults, the
//! handler, the ACLs' changes to the reply, and encoding. No handler can skip one.

mod faults;
mod observer;
mod quotas;

use std::future::ready;
use std::sync::Arc;
use std::time::Instant;

use bytes::{BufMut, Bytes};
use clattering_protocol::messages::ApiKey;
use clattering_protocol::{DecodeError, ErrorCode, Frame};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use self::faults::MatchedFaults;
use self::quotas::Metering;
use crate::api::{
    Allowed, Api, Call, Clearance, Client, Envelope, Outgoing, Reply, RequestError, Scheduling,
    Start, ThrottleTime, authorize,
};
use crate::handlers::{self, Visitor};
use crate::services::Services;
use crate::services::security::LoginError;

/// The encoded reply to a request that has started, or `None` if it gets none.
pub(crate) type ReplyFuture<'a> = BoxFuture<'a, Result<Option<Outgoing>, RequestError>>;

/// How far a request has come when [`start`] returns.
pub(crate) enum Started<'a> {
    Running(ReplyFuture<'a>),
    /// Its writes are still being submitted, and no later request may start before they are.
    Submitting(BoxFuture<'a, Submitted>),
    /// It begins once the requests before it are answered, and none may pass it.
    Alone(ReplyFuture<'a>),
}

/// The reply to a request whose writes have their places in the log.
pub(crate) struct Submitted(pub ReplyFuture<'static>);

pub(crate) fn start<'a>(
    services: &'a Arc<Services>,
    client: &'a Client,
    frame: &Frame,
) -> Result<Started<'a>, RequestError> {
    let (key, version, env) = (frame.api.key, frame.version, &*services.env);
    client.login.admit(key)?;
    let envelope = Envelope {
        correlation_id: frame.correlation_id,
        version,
        max_bytes: env.max_response_bytes(),
    };
    if key == ApiKey::ApiVersions && !frame.api.serves(version) {
        let reply =
            Envelope { version: 0, ..envelope }.encode(&handlers::unsupported_version(frame.api));
        return Ok(Started::Running(Box::pin(ready(reply))));
    }
    let call = Call { env, services, client, client_id: frame.client_id.clone(), version };
    handlers::visit(key, Serve { call, frame, envelope })
        .ok_or(DecodeError::UnknownApi(key as i16))?
}

struct Serve<'a, 'f> {
    call: Call<'a>,
    frame: &'f Frame,
    envelope: Envelope,
}

impl<'a> Visitor for Serve<'a, '_> {
    type Output = Result<Started<'a>, RequestError>;

    fn visit<R: Api>(self) -> Self::Output {
        let began = self.call.services.catalog.has_quotas().then(Instant::now);
        let mut request: R = self.frame.decode()?;
        let Some(began) = began else { return self.serve(request, None) };
        let metering = Metering::begin(&self.call, &mut request, self.frame.size());
        match metering.as_ref().and_then(|it| it.request_time.clone()) {
            Some(limit) => Ok(quotas::count_time(self.serve(request, metering)?, limit, began)),
            None => self.serve(request, metering),
        }
    }
}

impl<'a> Serve<'a, '_> {
    fn serve<R: Api>(
        self,
        request: R,
        metering: Option<Box<Metering>>,
    ) -> Result<Started<'a>, RequestError> {
        let Self { call, frame, envelope } = self;
        let (encoder, refuses) = (request.encoder(), call.version >= R::REFUSED_OVER_QUOTA_SINCE);
        let wait = metering.as_ref().filter(|_| refuses).and_then(|it| it.wait_for_mutations());
        let encode = move |mut reply: Reply<R::Response>| {
            match (wait, metering) {
                (Some(wait), _) => reply.response.set_throttle_time(wait.as_millis() as i32),
                (None, Some(metering)) => metering.finish(&mut reply),
                (None, None) => {}
            }
            encoder(envelope, reply)
        };
        let admitted = match request.precheck(&call)? {
            Some(response) => Err(Box::new(response)),
            None if wait.is_some() => {
                let code = ErrorCode::ThrottlingQuotaExceeded.code();
                Err(Box::new(request.refusal(call.version, code)))
            }
            None => authorize(&call, request),
        };
        let Allowed { request, amendments, topics } = match admitted {
            Ok(allowed) => allowed,
            Err(refusal) => {
                return Ok(Started::Running(Box::pin(async move { encode((*refusal).into()) })));
            }
        };
        let clearance =
            Clearance { topics, is_amended: !amendments.is_empty(), request_bytes: frame.size() };
        let finish = move |Reply { response, extents }| {
            encode(Reply { response: amendments.apply(response), extents })
        };
        if const { observer::is_observed(R::KEY) }
            && let Some(observer) = call.services.faults.observer.get()
        {
            let response = observer::serve(observer, call, request);
            return Ok(Started::Alone(Box::pin(async move { finish(response.await?.into()) })));
        }
        if let Some(faults) = MatchedFaults::find(&call, &request) {
            let response = faults.serve(call, request);
            return Ok(Started::Alone(Box::pin(async move { finish(response.await?.into()) })));
        }
        Ok(match R::start(call, request, clearance) {
            Start::Running(reply) => Started::Running(Box::pin(reply.map(finish))),
            Start::Submitting(submitting) => Started::Submitting(Box::pin(async move {
                let response = submitting.await;
                Submitted(Box::pin(async move { finish(response.await.into()) }))
            })),
        })
    }
}

/// Says when a connection may start a request of this API.
pub(crate) fn scheduling(key: ApiKey) -> Scheduling {
    struct Read;
    impl Visitor for Read {
        type Output = Scheduling;

        fn visit<R: Api>(self) -> Scheduling {
            R::SCHEDULING
        }
    }
    handlers::visit(key, Read).unwrap_or(Scheduling::Serial)
}

/// Starts on a token that follows a SaslHandshake v0. It has no header, and a failure gets no reply.
pub(crate) fn start_bare_token<'a>(
    services: &'a Services,
    client: &'a Client,
    token: Bytes,
) -> Started<'a> {
    let answer = client.login.answer(&services.authenticator, token);
    Started::Alone(Box::pin(async move {
        let token = answer.await.map_err(LoginError::Failed)?.token;
        let mut reply = Vec::new();
        reply.put_u32(token.len() as u32);
        reply.put_slice(&token);
        Ok(Some(Bytes::from(reply).into()))
    }))
}
