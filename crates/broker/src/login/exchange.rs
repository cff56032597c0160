//! The broker's side of PLAIN (RFC 4616) and SCRAM (RFC 5802). Only [`Step::Verified`] names a user.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clattering_metadata::{Mechanism, SaslSettings, Users};
use clattering_protocol::scram::{Scram, Verifier, random_bytes};

use super::Principal;
use crate::node::{Node, blocking};

const OTHER_IDENTITY: &str =
    "Authentication failed: Client requested an authorization id that is different from username";

/// What the broker awaits from the client.
pub(super) enum Exchange {
    Plain,
    ScramFirst(Scram),
    ScramFinal {
        user: String,
        verifier: Verifier,
        nonce: String,
        transcript: String,
    },
    /// Whatever comes gets this message.
    Refused(String),
}

/// Each has a token for the client.
pub(super) enum Step {
    Next(Exchange, Vec<u8>),
    Verified(Principal, Vec<u8>),
}

impl Exchange {
    pub(super) fn new(mechanism: Mechanism) -> Self {
        match mechanism {
            Mechanism::Plain => Self::Plain,
            Mechanism::Scram(scram) => Self::ScramFirst(scram),
        }
    }

    /// A failure is the message for the client, which never quotes its token.
    pub(super) async fn step(
        self,
        node: &Node,
        sasl: &SaslSettings,
        token: &[u8],
    ) -> Result<Step, String> {
        let text = String::from_utf8_lossy(token);
        match self {
            Self::Plain => plain(node, &sasl.plain_users, &text).await,
            Self::ScramFirst(scram) => scram_first(node, scram, &text),
            Self::ScramFinal { user, verifier, nonce, transcript } => {
                let signature = scram_final(&verifier, &nonce, &transcript, &text);
                let signature = signature.ok_or_else(|| invalid_credentials(verifier.scram))?;
                Ok(Step::Verified(Principal::user(&user), format!("v={signature}").into()))
            }
            Self::Refused(message) => Err(message),
        }
    }
}

/// Whether `password` is that of `user`, among `listed` users or else the broker's.
pub(crate) async fn check_password<'a>(
    node: &Node,
    listed: impl IntoIterator<Item = &'a Users>,
    user: &str,
    password: &str,
) -> bool {
    let topics = node.catalog.topics();
    let verifiers: Vec<_> = listed
        .into_iter()
        .filter_map(|users| users.verifiers(user).next().cloned())
        .chain(node.settings.verifiers(&topics.image, user).cloned())
        .collect();
    let password = password.to_owned();
    let turn = node.password_checks.clone().acquire_owned().await;
    blocking(move || {
        // The check goes on even if the client leaves.
        let _turn = turn;
        verifiers.iter().any(|it| it.accepts_password(password.as_bytes()))
    })
    .await
}

async fn plain(node: &Node, listed: &Users, token: &str) -> Result<Step, String> {
    let parts: Vec<_> = token.splitn(4, '\0').collect();
    let [identity, user, password] = parts[..] else {
        return Err(format!("Invalid SASL/PLAIN response: expected 3 tokens, got {}", parts.len()));
    };
    let fault = if user.is_empty() {
        "Authentication failed: username not specified"
    } else if password.is_empty() {
        "Authentication failed: password not specified"
    } else if !check_password(node, [listed], user, password).await {
        "Authentication failed: Invalid username or password"
    } else if !identity.is_empty() && identity != user {
        OTHER_IDENTITY
    } else {
        return Ok(Step::Verified(Principal::user(user), Vec::new()));
    };
    Err(fault.to_owned())
}

fn scram_first(node: &Node, scram: Scram, token: &str) -> Result<Step, String> {
    let invalid = || invalid_credentials(scram);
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
    let topics = node.catalog.topics();
    let verifier = node.settings.verifiers(&topics.image, &user).find(|it| it.scram == scram);
    let verifier = verifier.cloned().ok_or_else(invalid)?;
    if !identity.is_empty() && identity.strip_prefix("a=") != Some(name) {
        return Err(OTHER_IDENTITY.to_owned());
    }
    let nonce = format!("{client_nonce}{}", BASE64_STANDARD.encode(random_bytes()));
    let salt = BASE64_STANDARD.encode(&verifier.salt);
    let challenge = format!("r={nonce},s={salt},i={}", verifier.iterations);
    let transcript = format!("{bare},{challenge}");
    Ok(Step::Next(Exchange::ScramFinal { user, verifier, nonce, transcript }, challenge.into()))
}

/// The broker's signature, if the client's proof holds.
fn scram_final(verifier: &Verifier, nonce: &str, transcript: &str, token: &str) -> Option<String> {
    let (signed, proof) = token.rsplit_once(",p=")?;
    let sent_nonce = signed.strip_prefix("c=")?.split(',').nth(1)?.strip_prefix("r=")?;
    let transcript = format!("{transcript},{signed}");
    // librdkafka before 2.6.1 repeats its own part of the nonce.
    let holds = sent_nonce.ends_with(nonce)
        && verifier.accepts_proof(&BASE64_STANDARD.decode(proof).ok()?, transcript.as_bytes());
    holds.then(|| BASE64_STANDARD.encode(verifier.signature(transcript.as_bytes())))
}

fn invalid_credentials(scram: Scram) -> String {
    format!(
        "Authentication failed during authentication due to invalid credentials with SASL mechanism {}",
        scram.name()
    )
}
