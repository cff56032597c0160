//! The client's side of SASL.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use clattering_protocol::scram::{ITERATIONS, Scram, Verifier, random_bytes};

use crate::connection::Connection;
use crate::error::check_with;
use crate::{Error, Result};

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
    /// `None` selects the PLAIN mechanism.
    pub scram: Option<Scram>,
}

impl Login {
    /// Logs in, and returns how long the login lasts if it expires.
    pub(crate) fn perform(&self, connection: &mut Connection) -> Result<Option<Duration>> {
        let (user, stop) = (&self.user, &AtomicBool::new(false));
        let mechanism = self.scram.map_or("PLAIN", Scram::name);
        let offer = connection
            .call(&SaslHandshakeRequest::default().with_mechanism(mechanism.into()), stop)?;
        let message = match ErrorCode::try_from_code(offer.error_code) {
            Some(ErrorCode::IllegalSaslState) => "this listener takes no login".to_owned(),
            _ => format!(
                "the broker has {}, not {mechanism}",
                offer.mechanisms.iter().map(|it| it.as_str()).collect::<Vec<_>>().join(" and ")
            ),
        };
        check_with(offer.error_code, &Some(message.into()), "user", user)?;
        let mut lifetime_ms = 0;
        let mut exchange = |token: String| -> Result<String> {
            let reply = connection
                .call(&SaslAuthenticateRequest::default().with_auth_bytes(token.into()), stop)?;
            check_with(reply.error_code, &reply.error_message, "user", user)?;
            lifetime_ms = reply.session_lifetime_ms;
            Ok(String::from_utf8_lossy(&reply.auth_bytes).into())
        };
        match self.scram {
            None => drop(exchange(format!("\0{user}\0{}", self.password))?),
            Some(scram) => self.prove(scram, exchange)?,
        }
        Ok((lifetime_ms > 0).then(|| Duration::from_millis(lifetime_ms as u64)))
    }

    fn prove(
        &self,
        scram: Scram,
        mut exchange: impl FnMut(String) -> Result<String>,
    ) -> Result<()> {
        let impostor = || Error::Invalid("the broker has not shown that it knows this user".into());
        let own_nonce = BASE64_STANDARD.encode(random_bytes());
        let first =
            format!("n={},r={own_nonce}", self.user.replace('=', "=3D").replace(',', "=2C"));
        let challenge = exchange(format!("n,,{first}"))?;
        let field = |key| challenge.split(',').find_map(|it| it.strip_prefix(key));
        let nonce = field("r=").filter(|it| it.starts_with(&own_nonce)).ok_or_else(impostor)?;
        let salt =
            field("s=").and_then(|it| BASE64_STANDARD.decode(it).ok()).ok_or_else(impostor)?;
        let iterations =
            field("i=").and_then(|it| it.parse().ok()).filter(|it| ITERATIONS.contains(it));
        let iterations = iterations.ok_or_else(impostor)?;
        let salted = scram.salt_password(self.password.as_bytes(), &salt, iterations);
        let signed = format!("c=biws,r={nonce}");
        let transcript = format!("{first},{challenge},{signed}");
        let proof = BASE64_STANDARD.encode(scram.proof(&salted, transcript.as_bytes()));
        let signature = Verifier::of_salted_password(scram, &salted, &salt, iterations)
            .signature(transcript.as_bytes());
        let expected = format!("v={}", BASE64_STANDARD.encode(signature));
        let last = exchange(format!("{signed},p={proof}"))?;
        if last.split(',').next() == Some(&expected) { Ok(()) } else { Err(impostor()) }
    }
}
