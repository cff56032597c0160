//! The broker's side of PLAIN (RFC 4616), SCRAM (RFC 5802) and OAUTHBEARER (RFC 7628). Only
//! [`Step::Verified`] names a user.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clattering_metadata::{Mechanism, SaslSettings, Users};
use clattering_protocol::scram::{Scram, Verifier, random_bytes};

use super::oauth::{FirstMessage, VerifiedToken};
use super::{Authenticator, Principal};

/// As in Kafka, this is all that a client learns about why its token was refused.
const INVALID_TOKEN: &str = r#"{"status":"invalid_token"}"#;

/// Why a login failed, in Kafka's words. No message quotes the client's token.
#[derive(Debug, thiserror::Error)]
pub(super) enum SaslError {
    #[error("Invalid SASL/PLAIN response: expected 3 tokens, got {0}")]
    PlainParts(usize),
    #[error("Authentication failed: username not specified")]
    NoUser,
    #[error("Authentication failed: password not specified")]
    NoPassword,
    #[error("Authentication failed: Invalid username or password")]
    WrongPassword,
    #[error(
        "Authentication failed: Client requested an authorization id that is different from username"
    )]
    OtherIdentity,
    #[error("Authentication failed during authentication due to invalid credentials with SASL mechanism {}", .0.name())]
    InvalidCredentials(Mechanism),
    #[error("{INVALID_TOKEN}")]
    InvalidToken,
    #[error(
        "Authentication failed: Client requested an authorization id that is different from the token's principal name"
    )]
    OtherThanSubject,
    #[error("SASL mechanism '{new}' requested by client is not supported for re-authentication of mechanism '{}'", first.name())]
    OtherMechanism { first: Mechanism, new: String },
    #[error("Cannot change principals during re-authentication from {} to {}", first.as_str(), new.as_str())]
    OtherPrincipal { first: Principal, new: Principal },
}

/// This is what the broker awaits from the client.
pub(super) enum Exchange {
    Plain,
    ScramFirst(Scram),
    ScramFinal {
        user: String,
        verifier: Verifier,
        nonce: String,
        transcript: String,
    },
    OAuthBearer,
    /// Whatever the client sends gets this error.
    Refused(SaslError),
}

/// Each step has a token for the client.
pub(super) enum Step {
    Next(Exchange, Vec<u8>),
    Verified {
        principal: Principal,
        token: Vec<u8>,
        /// The client's credential expires after this time, if it ever does.
        lifetime: Option<Duration>,
    },
}

impl Step {
    fn verified(user: &str, token: Vec<u8>) -> Self {
        Self::Verified { principal: Principal::user(user), token, lifetime: None }
    }
}

impl Exchange {
    pub(super) fn new(mechanism: Mechanism) -> Self {
        match mechanism {
            Mechanism::Plain => Self::Plain,
            Mechanism::Scram(scram) => Self::ScramFirst(scram),
            Mechanism::OAuthBearer => Self::OAuthBearer,
        }
    }

    /// Takes the client's next token.
    pub(super) async fn step(
        self,
        authenticator: &Authenticator,
        sasl: &SaslSettings,
        token: &[u8],
    ) -> Result<Step, SaslError> {
        let text = String::from_utf8_lossy(token);
        match self {
            Self::Plain => plain(authenticator, &sasl.plain_users, &text).await,
            Self::ScramFirst(scram) => scram_first(authenticator, scram, &text),
            Self::ScramFinal { user, verifier, nonce, transcript } => {
                let signature = scram_final(&verifier, &nonce, &transcript, &text);
                let mechanism = Mechanism::Scram(verifier.scram);
                let signature = signature.ok_or(SaslError::InvalidCredentials(mechanism))?;
                Ok(Step::verified(&user, format!("v={signature}").into()))
            }
            Self::OAuthBearer => oauth_bearer(authenticator, sasl, &text).await,
            Self::Refused(error) => Err(error),
        }
    }
}

async fn plain(
    authenticator: &Authenticator,
    listed: &Users,
    token: &str,
) -> Result<Step, SaslError> {
    let parts: Vec<_> = token.splitn(4, '\0').collect();
    let [identity, user, password] = parts[..] else {
        return Err(SaslError::PlainParts(parts.len()));
    };
    let fault = if user.is_empty() {
        SaslError::NoUser
    } else if password.is_empty() {
        SaslError::NoPassword
    } else if !authenticator.check_password([listed], user, password).await {
        SaslError::WrongPassword
    } else if !identity.is_empty() && identity != user {
        SaslError::OtherIdentity
    } else {
        return Ok(Step::verified(user, Vec::new()));
    };
    Err(fault)
}

async fn oauth_bearer(
    authenticator: &Authenticator,
    sasl: &SaslSettings,
    message: &str,
) -> Result<Step, SaslError> {
    let (message, settings) = FirstMessage::parse(message)
        .zip(sasl.oauth.as_ref())
        .ok_or(SaslError::InvalidCredentials(Mechanism::OAuthBearer))?;
    match authenticator.tokens.validate(settings, message.token).await {
        Ok(token) if message.identity.is_some_and(|it| it != token.user) => {
            Err(SaslError::OtherThanSubject)
        }
        Ok(VerifiedToken { user, lifetime }) => {
            let principal = Principal::user(&user);
            Ok(Step::Verified { principal, token: Vec::new(), lifetime: Some(lifetime) })
        }
        // RFC 7628 sends the error as a challenge, and fails the login at the client's answer. Some
        // clients hang up instead of answering, so the cause is logged now.
        Err(cause) => {
            tracing::warn!("refused a client's token: {cause}");
            Ok(Step::Next(Exchange::Refused(SaslError::InvalidToken), INVALID_TOKEN.into()))
        }
    }
}

fn scram_first(
    authenticator: &Authenticator,
    scram: Scram,
    token: &str,
) -> Result<Step, SaslError> {
    let invalid = || SaslError::InvalidCredentials(Mechanism::Scram(scram));
    let (identity, bare) =
        token.strip_prefix("n,").and_then(|it| it.split_once(',')).ok_or_else(invalid)?;
    let mut fields = bare.split(',');
    let mut field =
        |key| fields.next().and_then(|it| it.strip_prefix(key)).filter(|it| !it.is_empty());
    let (name, client_nonce) = field("n=").zip(field("r=")).ok_or_else(invalid)?;
    // That user's name would be the id of a delegation token.
    if fields.any(|extension| extension.eq_ignore_ascii_case("tokenauth=true")) {
        return Err(invalid());
    }
    let user = name.replace("=2C", ",").replace("=3D", "=");
    let topics = authenticator.catalog.topics();
    let verifier =
        authenticator.env.settings.verifiers(&topics.image, &user).find(|it| it.scram == scram);
    let verifier = verifier.cloned().ok_or_else(invalid)?;
    if !identity.is_empty() && identity.strip_prefix("a=") != Some(name) {
        return Err(SaslError::OtherIdentity);
    }
    let nonce = format!("{client_nonce}{}", BASE64_STANDARD.encode(random_bytes()));
    let salt = BASE64_STANDARD.encode(&verifier.salt);
    let challenge = format!("r={nonce},s={salt},i={}", verifier.iterations);
    let transcript = format!("{bare},{challenge}");
    Ok(Step::Next(Exchange::ScramFinal { user, verifier, nonce, transcript }, challenge.into()))
}

/// Returns the broker's signature, if the client's proof holds.
fn scram_final(verifier: &Verifier, nonce: &str, transcript: &str, token: &str) -> Option<String> {
    let (signed, proof) = token.rsplit_once(",p=")?;
    let sent_nonce = signed.strip_prefix("c=")?.split(',').nth(1)?.strip_prefix("r=")?;
    let transcript = format!("{transcript},{signed}");
    // librdkafka before 2.6.1 repeats its own part of the nonce.
    let holds = sent_nonce.ends_with(nonce)
        && verifier.accepts_proof(&BASE64_STANDARD.decode(proof).ok()?, transcript.as_bytes());
    holds.then(|| BASE64_STANDARD.encode(verifier.signature(transcript.as_bytes())))
}
