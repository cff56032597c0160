//! Checks one JSON Web Token (RFC 7519): its signature, and then its claims.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use clattering_metadata::OAuthSettings;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Header, Validation};
use serde_json::{Map, Value};

use super::keys::PublicKey;

/// Java's client computes the end of a session in nanoseconds, which must not overflow.
const MAX_LIFETIME: Duration = Duration::from_secs(365 * 24 * 60 * 60);

type JsonObject = Map<String, Value>;

pub(crate) struct VerifiedToken {
    pub user: String,
    /// The token stays acceptable for this long, which is at least a millisecond.
    pub lifetime: Duration,
}

/// This is why a token is refused. It goes to the log, and never to the client.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TokenError {
    #[error("it is too long")]
    TooLong,
    #[error("it is not a valid JSON Web Token")]
    Malformed,
    #[error("it is not signed with a supported public-key algorithm")]
    Algorithm,
    #[error("it is signed, and this listener takes only unsigned tokens")]
    Signed,
    #[error("the key set has no key with its key id and algorithm")]
    UnknownKey,
    #[error("its signature is wrong")]
    Signature,
    #[error("it has expired")]
    Expired,
    #[error("it is not valid yet")]
    Premature,
    #[error("its issuer is not sasl.oauthbearer.expected.issuer")]
    Issuer,
    #[error("its audience is not in sasl.oauthbearer.expected.audience")]
    Audience,
    #[error("its claim {0:?} is missing or has the wrong type")]
    Claim(String),
}

/// Returns the header of a token that claims to be signed with a private key.
pub(super) fn signed_header(token: &str) -> Result<Header, TokenError> {
    let header = jsonwebtoken::decode_header(token).map_err(|_| {
        let is_json = token.split('.').next().is_some_and(|part| decode_object(part).is_ok());
        if is_json { TokenError::Algorithm } else { TokenError::Malformed }
    })?;
    // RFC 7515 forbids accepting a token whose critical extensions are not understood.
    if header.alg.family() == AlgorithmFamily::Hmac || header.crit.is_some() {
        return Err(TokenError::Algorithm);
    }
    Ok(header)
}

pub(super) fn check_signed(
    settings: &OAuthSettings,
    token: &str,
    header: &Header,
    keys: &[PublicKey],
) -> Result<VerifiedToken, TokenError> {
    let validation = validation(settings, header);
    let mut refusal = TokenError::UnknownKey;
    for key in keys.iter().filter(|key| key.fits(header)) {
        let error = match jsonwebtoken::decode(token, &key.decoding_key, &validation) {
            Ok(decoded) => return check_claims(settings, &decoded.claims),
            Err(error) => error,
        };
        match error.into_kind() {
            // A token without a key id may be signed with the next key.
            ErrorKind::InvalidSignature => refusal = TokenError::Signature,
            ErrorKind::InvalidIssuer => return Err(TokenError::Issuer),
            ErrorKind::InvalidAudience => return Err(TokenError::Audience),
            ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => {
                return Err(TokenError::Claim(name));
            }
            _ => return Err(TokenError::Malformed),
        }
    }
    Err(refusal)
}

/// Checks a token that Kafka's clients write for tests: its algorithm is `none`.
pub(super) fn check_unsigned(
    settings: &OAuthSettings,
    token: &str,
) -> Result<VerifiedToken, TokenError> {
    let [header, claims, signature] = token.splitn(4, '.').collect::<Vec<_>>()[..] else {
        return Err(TokenError::Malformed);
    };
    if decode_object(header)?.get("alg").is_none_or(|it| it != "none") || !signature.is_empty() {
        return Err(TokenError::Signed);
    }
    check_claims(settings, &decode_object(claims)?)
}

fn validation(settings: &OAuthSettings, header: &Header) -> Validation {
    let mut validation = Validation::new(header.alg);
    // `check_claims` checks the times, because a session needs them to the millisecond.
    validation.validate_exp = false;
    if let Some(issuer) = &settings.issuer {
        validation.set_issuer(&[issuer]);
        validation.required_spec_claims.insert("iss".into());
    }
    validation.validate_aud = !settings.audiences.is_empty();
    if validation.validate_aud {
        validation.set_audience(&settings.audiences);
        validation.required_spec_claims.insert("aud".into());
    }
    validation
}

/// Checks the times and the subject.
fn check_claims(
    settings: &OAuthSettings,
    claims: &JsonObject,
) -> Result<VerifiedToken, TokenError> {
    let invalid = |name: &str| TokenError::Claim(name.into());
    let seconds = |name| claims.get(name).and_then(Value::as_f64).ok_or_else(|| invalid(name));
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    let skew = settings.clock_skew.as_secs_f64();
    let remaining = seconds("exp")? + skew - now;
    // A session of 0 ms would tell the client that the session never ends.
    if remaining < 0.001 {
        return Err(TokenError::Expired);
    }
    if claims.contains_key("nbf") && seconds("nbf")? > now + skew {
        return Err(TokenError::Premature);
    }
    let user = claims.get(&settings.subject_claim).and_then(Value::as_str);
    let user = user.filter(|it| !it.trim().is_empty());
    Ok(VerifiedToken {
        user: user.ok_or_else(|| invalid(&settings.subject_claim))?.to_owned(),
        lifetime: Duration::from_secs_f64(remaining.min(MAX_LIFETIME.as_secs_f64())),
    })
}

fn decode_object(part: &str) -> Result<JsonObject, TokenError> {
    let json = BASE64_URL_SAFE_NO_PAD.decode(part).map_err(|_| TokenError::Malformed)?;
    serde_json::from_slice(&json).map_err(|_| TokenError::Malformed)
}
