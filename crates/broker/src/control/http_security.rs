//! What the HTTP port asks of its clients.
//!
//! It has no security settings of its own. It takes those of the strictest listener, so it is never
//! the weaker way in.

use std::io;
use std::net::IpAddr;

use clattering_metadata::{ListenerSettings, Mechanism, SaslSettings, Settings};
use clattering_protocol::Quoted;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::services::Services;
use crate::services::security::Principal;
use crate::services::security::tls::Tls;

pub struct HttpSecurity {
    tls: Option<Tls>,
    sasl: SaslSettings,
}

#[derive(Debug, thiserror::Error)]
pub enum HttpSecurityError {
    #[error("there is no listener {}", Quoted(.0))]
    NoSuchListener(String),
    #[error(transparent)]
    Tls(#[from] io::Error),
}

/// This is what a connection to the HTTP port has shown of its client.
#[derive(Clone)]
pub struct HttpClient {
    address: IpAddr,
    has_tls: bool,
    /// This is the name in its certificate.
    certified: Option<Principal>,
}

/// This is what a request's `Authorization` header holds.
#[derive(Clone, Copy)]
pub enum HttpLogin<'a> {
    Basic { user: &'a str, password: &'a str },
    Bearer(&'a str),
}

/// This is why an HTTP request is not let in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HttpLoginError {
    #[error("this broker uses TLS, so it serves this route only by HTTPS, on the same port")]
    NeedsTls,
    #[error(
        "this broker's listener does not allow PLAIN, so HTTP takes no password from another \
         machine; give the broker a listener with TLS"
    )]
    PasswordInClear,
    #[error("this broker needs a user's name and password")]
    NeedsPassword,
    #[error("the user's name or password is wrong")]
    WrongPassword,
    #[error("this broker needs an OAuth token, as in Authorization: Bearer TOKEN")]
    NeedsToken,
    #[error("the token is not valid")]
    InvalidToken,
}

impl HttpClient {
    pub fn without_tls(address: IpAddr) -> Self {
        Self { address, has_tls: false, certified: None }
    }

    pub fn has_tls(&self) -> bool {
        self.has_tls
    }

    pub(super) fn address(&self) -> IpAddr {
        self.address
    }
}

impl HttpSecurity {
    /// Follows the listener of that name, or else the strictest. If the strictest has no TLS and
    /// another has, both apply. It blocks to read the key and the certificates.
    pub fn new(settings: &Settings, listener: Option<&str>) -> Result<Self, HttpSecurityError> {
        let is_chosen =
            |it: &&ListenerSettings| listener.is_none_or(|name| it.name.eq_ignore_ascii_case(name));
        let candidates = || settings.listeners.iter().filter(is_chosen);
        // Among equal items `max_by_key` takes the last, and the first listener should win.
        let strictest = candidates().rev().max_by_key(|it| strictness(it));
        let strictest = strictest
            .ok_or_else(|| HttpSecurityError::NoSuchListener(listener.unwrap_or("").into()))?;
        let tls = strictest.tls.as_ref().or_else(|| candidates().find_map(|it| it.tls.as_ref()));
        Ok(Self { tls: tls.map(Tls::new).transpose()?, sasl: strictest.sasl.clone() })
    }

    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Returns true if the listener has no mechanism for passwords, so that HTTP takes none either.
    pub fn takes_only_tokens(&self) -> bool {
        self.sasl.oauth.is_some()
            && self.sasl.mechanisms.iter().all(|it| *it == Mechanism::OAuthBearer)
    }

    /// Does the TLS handshake, which fails without a certificate if the listener requires one.
    pub async fn accept_tls(
        &self,
        socket: TcpStream,
    ) -> io::Result<(impl AsyncRead + AsyncWrite + Unpin + use<>, HttpClient)> {
        let tls = self.tls.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let address = socket.peer_addr()?.ip();
        let (stream, certified) = tls.accept(socket).await?;
        Ok((stream, HttpClient { address, has_tls: true, certified }))
    }

    /// As on a listener, a certificate gives the name only where no SASL login is required.
    pub(super) async fn identify(
        &self,
        services: &Services,
        client: &HttpClient,
        login: Option<HttpLogin<'_>>,
    ) -> Result<Principal, HttpLoginError> {
        if self.has_tls() && !client.has_tls {
            return Err(HttpLoginError::NeedsTls);
        }
        if !self.sasl.is_required {
            return Ok(client.certified.clone().unwrap_or_else(Principal::anonymous));
        }
        if let (Some(HttpLogin::Bearer(token)), Some(oauth)) = (login, &self.sasl.oauth) {
            return match services.authenticator.tokens.validate(oauth, token).await {
                Ok(token) => Ok(Principal::user(&token.user)),
                Err(cause) => {
                    tracing::warn!("refused a token from {} on HTTP: {cause}", client.address);
                    tokio::time::sleep(services.env.settings.failed_authentication_delay).await;
                    Err(HttpLoginError::InvalidToken)
                }
            };
        }
        if self.takes_only_tokens() {
            return Err(HttpLoginError::NeedsToken);
        }
        // Basic authentication shows the password as PLAIN does, and SCRAM does not.
        let allows_plain = self.sasl.mechanisms.contains(&Mechanism::Plain);
        if !(allows_plain || client.has_tls || client.address.to_canonical().is_loopback()) {
            return Err(HttpLoginError::PasswordInClear);
        }
        let Some(HttpLogin::Basic { user, password }) = login else {
            return Err(HttpLoginError::NeedsPassword);
        };
        let plain_users = allows_plain.then_some(&self.sasl.plain_users);
        if !services.authenticator.check_password(plain_users, user, password).await {
            tokio::time::sleep(services.env.settings.failed_authentication_delay).await;
            return Err(HttpLoginError::WrongPassword);
        }
        Ok(Principal::user(user))
    }
}

/// A required certificate counts most, then a required login, and then TLS. Anyone can write an
/// unsigned token, so a listener that takes those ranks below the others with a login.
fn strictness(ListenerSettings { tls, sasl, .. }: &ListenerSettings) -> [bool; 4] {
    let takes_unsigned = sasl.oauth.as_ref().is_some_and(|it| it.key_set.is_none());
    [
        tls.as_ref().is_some_and(|it| it.requires_certificate),
        sasl.is_required && !takes_unsigned,
        sasl.is_required,
        tls.is_some(),
    ]
}
