//! Who a connection is, and whether it may send a request yet.
//!
//! [`Login::admit`] sees every request before it is decoded. A connection whose login has failed
//! gets the reply that says so, and nothing more. [`Login::revocation`] ends the connection of a user
//! that has been removed.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clattering_metadata::{Mechanism, Refusal, SaslSettings};
use clattering_protocol::messages::ApiKey;
use clattering_protocol::{ErrorCode, Quoted};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Authenticator;
use super::sasl::{Exchange, SaslError, Step};

/// A principal is a user as ACLs name it: `User:NAME`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Principal(Arc<str>);

impl Principal {
    pub fn user(name: &str) -> Self {
        Self(format!("User:{name}").into())
    }

    pub fn anonymous() -> Self {
        Self::user("ANONYMOUS")
    }

    pub fn name(&self) -> &str {
        self.0.strip_prefix("User:").unwrap_or(&self.0)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Quoted(&self.0).fmt(f)
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum LoginError {
    #[error("it sent {0:?} before it had logged in; this listener requires SASL")]
    Premature(ApiKey),
    #[error("the login of {0} has expired, and it did not log in again")]
    Expired(Principal),
    #[error("{0} has been removed")]
    Revoked(Principal),
    #[error("its login failed: {0}")]
    Failed(Refusal),
}

pub(crate) struct Login {
    sasl: Arc<SaslSettings>,
    state: Mutex<State>,
    logged_in: Notify,
}

struct State {
    /// With SASL, this is `None` until the first login has succeeded.
    principal: Option<Principal>,
    mechanism: Option<Mechanism>,
    phase: Phase,
}

enum Phase {
    AwaitingHandshake,
    /// After a SaslHandshake v0, tokens come `bare`: with no header.
    Exchanging {
        exchange: Exchange,
        bare: bool,
    },
    Checking,
    Open {
        until: Option<Instant>,
    },
    Failed(Refusal),
}

/// This is the answer to a client's token.
pub(crate) struct Challenge {
    pub token: Vec<u8>,
    /// The last challenge of a login says how long the login lasts.
    pub session: Option<Duration>,
}

impl Login {
    /// `certified` is the name in the client's certificate. It counts only without SASL.
    pub(crate) fn new(sasl: Arc<SaslSettings>, certified: Option<Principal>) -> Self {
        let (principal, phase) = if sasl.is_required {
            (None, Phase::AwaitingHandshake)
        } else {
            (Some(certified.unwrap_or_else(Principal::anonymous)), Phase::Open { until: None })
        };
        let state = Mutex::new(State { principal, mechanism: None, phase });
        Self { sasl, state, logged_in: Notify::new() }
    }

    /// A connection that has not logged in reaches only the handlers of the login.
    pub(crate) fn principal(&self) -> Principal {
        self.state.lock().principal.clone().unwrap_or_else(Principal::anonymous)
    }

    pub(crate) fn mechanisms(&self) -> &[Mechanism] {
        let needs_none = matches!(self.state.lock().phase, Phase::Open { until: None });
        if needs_none { &[] } else { &self.sasl.mechanisms }
    }

    /// Says what may be read from the client next.
    pub(crate) fn expects(&self) -> Result<Expected, LoginError> {
        let max_bytes = self.sasl.max_request_bytes;
        match &self.state.lock().phase {
            Phase::Open { .. } => Ok(Expected::Anything),
            Phase::Checking => Ok(Expected::Nothing),
            Phase::Exchanging { bare: true, .. } => Ok(Expected::BareToken { max_bytes }),
            Phase::Exchanging { .. } | Phase::AwaitingHandshake => {
                Ok(Expected::Request { max_bytes })
            }
            Phase::Failed(refusal) => Err(LoginError::Failed(refusal.clone())),
        }
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        self.state.lock().principal.is_some()
    }

    pub(crate) fn admit(&self, api: ApiKey) -> Result<(), LoginError> {
        let state = self.state.lock();
        match (&state.phase, api) {
            (Phase::Open { until: None }, _)
            | (Phase::Open { .. } | Phase::AwaitingHandshake, ApiKey::SaslHandshake)
            | (Phase::AwaitingHandshake, ApiKey::ApiVersions)
            | (Phase::Exchanging { bare: false, .. }, ApiKey::SaslAuthenticate) => Ok(()),
            (Phase::Open { until: Some(end) }, _) if Instant::now() < *end => Ok(()),
            (Phase::Open { .. }, _) => Err(LoginError::Expired(
                state.principal.clone().unwrap_or_else(Principal::anonymous),
            )),
            (Phase::Failed(refusal), _) => Err(LoginError::Failed(refusal.clone())),
            _ => Err(LoginError::Premature(api)),
        }
    }

    /// Returns a future that completes once the user no longer has a credential for the mechanism that
    /// it logged in with. A new password does not complete it. Returns `None` on a listener without
    /// SASL.
    pub(crate) fn revocation<'a>(
        &'a self,
        authenticator: &'a Authenticator,
    ) -> Option<BoxFuture<'a, LoginError>> {
        let revocation = async move {
            self.logged_in.notified().await;
            let (principal, mechanism) = (self.principal(), self.state.lock().mechanism);
            let has_credential = || {
                let (topics, user) = (authenticator.catalog.topics(), principal.name());
                let mut verifiers = authenticator.env.settings.verifiers(&topics.image, user);
                match mechanism {
                    Some(Mechanism::Scram(scram)) => verifiers.any(|it| it.scram == scram),
                    // The broker does not know the issuer's users. The session ends with the token.
                    Some(Mechanism::OAuthBearer) => true,
                    _ => self.sasl.plain_users.has(user) || verifiers.next().is_some(),
                }
            };
            let mut metadata = authenticator.catalog.applied.subscribe();
            while has_credential() && metadata.changed().await.is_ok() {}
            LoginError::Revoked(principal)
        };
        self.sasl.is_required.then(|| Box::pin(revocation) as _)
    }

    /// Begins a login, or a renewal of one that has an end.
    pub(crate) fn handshake(&self, name: &str, bare: bool) -> Result<(), ErrorCode> {
        let mut state = self.state.lock();
        if matches!(state.phase, Phase::Open { until: None }) {
            return Err(ErrorCode::IllegalSaslState);
        }
        let offered = Mechanism::named(name).filter(|it| self.sasl.mechanisms.contains(it));
        let Some(mechanism) = offered else {
            let code = ErrorCode::UnsupportedSaslMechanism;
            state.phase =
                Phase::Failed(Refusal::new(code, format!("Unsupported SASL mechanism {name}")));
            return Err(code);
        };
        let exchange = match *state.mechanism.get_or_insert(mechanism) {
            first if first == mechanism => Exchange::new(mechanism),
            first => Exchange::Refused(SaslError::OtherMechanism { first, new: name.to_owned() }),
        };
        state.phase = Phase::Exchanging { exchange, bare };
        Ok(())
    }

    /// Takes the client's token at once. The result waits for its check.
    pub(crate) fn answer<'a>(
        &'a self,
        authenticator: &'a Authenticator,
        token: bytes::Bytes,
    ) -> impl Future<Output = Result<Challenge, Refusal>> + 'a {
        let taken = {
            let phase = &mut self.state.lock().phase;
            match std::mem::replace(phase, Phase::Checking) {
                Phase::Exchanging { exchange, bare } => Some((exchange, bare)),
                other => {
                    *phase = other;
                    None
                }
            }
        };
        async move {
            let (exchange, bare) = taken.ok_or_else(|| {
                let message = "SaslAuthenticate request received after successful authentication";
                Refusal::new(ErrorCode::IllegalSaslState, message)
            })?;
            let step = exchange.step(authenticator, &self.sasl, &token).await;
            match step.and_then(|step| self.advance(step, bare)) {
                Ok(challenge) => Ok(challenge),
                Err(error) => {
                    tokio::time::sleep(authenticator.env.settings.failed_authentication_delay)
                        .await;
                    let refusal =
                        Refusal::new(ErrorCode::SaslAuthenticationFailed, error.to_string());
                    self.state.lock().phase = Phase::Failed(refusal.clone());
                    Err(refusal)
                }
            }
        }
    }

    fn advance(&self, step: Step, bare: bool) -> Result<Challenge, SaslError> {
        let mut state = self.state.lock();
        match step {
            Step::Next(exchange, token) => {
                state.phase = Phase::Exchanging { exchange, bare };
                Ok(Challenge { token, session: None })
            }
            Step::Verified { principal, token, lifetime } => {
                let first = state.principal.get_or_insert(principal.clone());
                if *first != principal {
                    return Err(SaslError::OtherPrincipal { first: first.clone(), new: principal });
                }
                let session = self.sasl.session.into_iter().chain(lifetime).min();
                state.phase =
                    Phase::Open { until: session.and_then(|it| Instant::now().checked_add(it)) };
                self.logged_in.notify_one();
                Ok(Challenge { token, session })
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expected {
    Anything,
    /// Only a request that belongs to the login may come.
    Request {
        max_bytes: usize,
    },
    BareToken {
        max_bytes: usize,
    },
    /// A token is being checked.
    Nothing,
}
