//! This module reads a listener's settings for SASL/OAUTHBEARER.
//!
//! A listener takes unsigned tokens only if it names Kafka's class for them. Kafka takes them
//! whenever no class is named, so such a set-up is refused.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use clattering_protocol::Quoted;

use super::security::{SecurityConfig, prefixed};
use super::{KeySource, SettingError, jaas};
use crate::definitions::Value;

pub(super) const HANDLER: &str = "sasl.server.callback.handler.class";
/// The second name is that of Kafka 3.1 to 3.3.
const SIGNED_HANDLERS: [&str; 2] = [
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerValidatorCallbackHandler",
];
const UNSIGNED_HANDLER: &str = "org.apache.kafka.common.security.oauthbearer.internals.unsecured.\
    OAuthBearerUnsecuredValidatorCallbackHandler";
const KEY_SET_URL: &str = "sasl.oauthbearer.jwks.endpoint.url";

/// These settings say which tokens a listener accepts.
#[derive(Clone, Debug)]
pub struct OAuthSettings {
    /// If this is `None`, the listener takes only unsigned tokens, which anyone can write.
    pub key_set: Option<KeySetSettings>,
    /// `None` accepts any issuer.
    pub issuer: Option<String>,
    /// A token must name one of these. An empty list accepts any audience.
    pub audiences: Vec<String>,
    /// This claim holds the user's name.
    pub subject_claim: String,
    pub clock_skew: Duration,
}

/// These settings say where the issuer's public keys are, and when to read them again.
#[derive(Clone, Debug, PartialEq)]
pub struct KeySetSettings {
    pub location: KeySetLocation,
    pub refresh_interval: Duration,
    pub retry_backoff: Duration,
    pub max_retry_backoff: Duration,
    /// These authorities may sign the certificate of an HTTPS server. `None` means the system's.
    pub authorities: Option<KeySource>,
    pub authorities_password: Option<StorePassword>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum KeySetLocation {
    File(PathBuf),
    Http(String),
    Https(String),
}

/// `Debug` does not show this password.
#[derive(Clone, PartialEq)]
pub struct StorePassword(pub String);

impl fmt::Debug for StorePassword {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StorePassword").finish_non_exhaustive()
    }
}

impl OAuthSettings {
    pub(super) fn new(config: &SecurityConfig, listener: &str) -> Result<Self, SettingError> {
        let given = ListenerConfig { config, listener };
        // As in Kafka, the class counts only under the listener's and the mechanism's prefix.
        let handler = given.own_name(HANDLER);
        let mut settings = match config.0.get(&handler).and_then(Value::as_text) {
            Some(class) if SIGNED_HANDLERS.contains(&class) => given.for_signed_tokens()?,
            Some(UNSIGNED_HANDLER) => Self {
                key_set: None,
                issuer: None,
                audiences: Vec::new(),
                subject_claim: "sub".into(),
                clock_skew: Duration::ZERO,
            },
            _ => {
                return Err(SettingError::Unsupported(format!(
                    "listener {listener} has OAUTHBEARER and no validator, so Kafka would accept \
                     unsigned tokens, with which anyone can be any user. Remove OAUTHBEARER from \
                     sasl.enabled.mechanisms, or set {handler} to {}. Only for tests, \
                     {UNSIGNED_HANDLER} accepts unsigned tokens",
                    SIGNED_HANDLERS[0]
                )));
            }
        };
        if let Some(jaas) = config.0.get(&given.own_name("sasl.jaas.config")) {
            settings
                .apply_jaas_options(&jaas::options(&jaas.to_string())?.into_iter().collect())?;
        }
        Ok(settings)
    }

    /// Applies the options of Kafka's `OAuthBearerLoginModule`.
    pub fn apply_jaas_options(
        &mut self,
        options: &BTreeMap<String, String>,
    ) -> Result<(), SettingError> {
        let option = |name| options.get(name).filter(|it| !it.is_empty()).cloned();
        if let Some(key_set) = &mut self.key_set {
            let setting = "ssl.truststore.certificates";
            let inline = option(setting).map(|text| KeySource::Inline { setting, text });
            let file = option("ssl.truststore.location").map(|it| KeySource::File(it.into()));
            key_set.authorities = inline.or(file);
            key_set.authorities_password = option("ssl.truststore.password").map(StorePassword);
            return Ok(());
        }
        if option("unsecuredValidatorRequiredScope").is_some() {
            return Err(SettingError::Unsupported(
                "unsecuredValidatorRequiredScope is not supported, because the broker reads no \
                 scopes. Remove it, and use ACLs"
                    .into(),
            ));
        }
        if let Some(claim) = option("unsecuredValidatorPrincipalClaimName") {
            self.subject_claim = claim;
        }
        let skew = "unsecuredValidatorAllowableClockSkewMs";
        if let Some(text) = option(skew) {
            let invalid = |_| SettingError::Invalid(format!("{skew} must be a number, 0 or more"));
            self.clock_skew = Duration::from_millis(text.parse::<u32>().map_err(invalid)?.into());
        }
        Ok(())
    }
}

/// Returns true if `class` is one of Kafka's own callback handlers that check tokens.
pub(super) fn is_handler(class: &str) -> bool {
    SIGNED_HANDLERS.contains(&class) || class == UNSIGNED_HANDLER
}

struct ListenerConfig<'a> {
    config: &'a SecurityConfig,
    listener: &'a str,
}

impl ListenerConfig<'_> {
    fn for_signed_tokens(&self) -> Result<OAuthSettings, SettingError> {
        let listener = self.listener;
        let url = self.text(KEY_SET_URL).ok_or_else(|| {
            SettingError::Invalid(format!(
                "listener {listener} needs {KEY_SET_URL}, to check the signatures of tokens"
            ))
        })?;
        let millis = |name: &str| {
            let value = self.value(&format!("sasl.oauthbearer.jwks.endpoint.{name}"));
            value.and_then(|it| it.as_millis()).unwrap_or_default()
        };
        let key_set = KeySetSettings {
            location: url.parse()?,
            refresh_interval: millis("refresh.ms"),
            retry_backoff: millis("retry.backoff.ms"),
            max_retry_backoff: millis("retry.backoff.max.ms"),
            authorities: None,
            authorities_password: None,
        };
        let issuer = self.expected("issuer")?;
        let audiences = self.expected("audience")?.unwrap_or_default();
        let skew = self.value("sasl.oauthbearer.clock.skew.seconds").and_then(|it| it.as_number());
        Ok(OAuthSettings {
            key_set: Some(key_set),
            issuer,
            audiences: audiences.split_terminator(',').map(str::to_owned).collect(),
            subject_claim: self.text("sasl.oauthbearer.sub.claim.name").unwrap_or_default(),
            clock_skew: Duration::from_secs(skew.and_then(|it| it.try_into().ok()).unwrap_or(0)),
        })
    }

    /// Returns the expected issuer or audience. As in Kafka 4.4, going without needs a setting.
    fn expected(&self, claim: &str) -> Result<Option<String>, SettingError> {
        let setting = format!("sasl.oauthbearer.expected.{claim}");
        let waiver = format!("sasl.oauthbearer.allow.unverified.{claim}");
        let expected = self.text(&setting);
        if expected.is_none() && self.value(&waiver) != Some(Value::Boolean(true)) {
            return Err(SettingError::Invalid(format!(
                "listener {} needs {setting}, or it would accept tokens that were not meant for \
                 it. Use {waiver}=true to accept any {claim}",
                self.listener
            )));
        }
        Ok(expected)
    }

    fn own_name(&self, name: &str) -> String {
        prefixed(self.listener, &format!("oauthbearer.{name}"))
    }

    /// Returns the mechanism's own value, or else the listener's, the broker's or the default.
    fn value(&self, name: &str) -> Option<Value> {
        let own = self.config.0.get(&self.own_name(name)).cloned();
        own.or_else(|| self.config.value(self.listener, name))
    }

    fn text(&self, name: &str) -> Option<String> {
        self.value(name).map(|value| value.to_string()).filter(|text| !text.is_empty())
    }
}

impl std::str::FromStr for KeySetLocation {
    type Err = SettingError;

    fn from_str(url: &str) -> Result<Self, SettingError> {
        let invalid = |problem| SettingError::Invalid(format!("{KEY_SET_URL} {problem}"));
        let (scheme, rest) = url.split_once(':').unwrap_or_default();
        let host = rest.strip_prefix("//").and_then(|it| it.split(['/', '?', '#']).next());
        match (&*scheme.to_ascii_lowercase(), host) {
            // The URL appears in the log and in DescribeConfigs.
            (_, Some(host)) if host.contains('@') => Err(invalid("must not hold a login")),
            ("http", Some(host)) if !host.is_empty() => Ok(Self::Http(format!("http:{rest}"))),
            ("https", Some(host)) if !host.is_empty() => Ok(Self::Https(format!("https:{rest}"))),
            ("file", None | Some("" | "localhost")) => {
                let path = &rest[host.map_or(0, |host| "//".len() + host.len())..];
                // A URL puts a slash before the letter of a Windows drive.
                let has_drive = cfg!(windows) && path.get(2..3) == Some(":");
                let path = path.strip_prefix('/').filter(|_| has_drive).unwrap_or(path);
                Ok(Self::File(path.into()))
            }
            _ => Err(invalid("must be https://HOST/PATH, http://HOST/PATH or file:/PATH")),
        }
    }
}

impl fmt::Display for KeySetLocation {
    /// Leaves out a URL's query, which may hold a secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "{path:?}"),
            Self::Http(url) | Self::Https(url) => {
                Quoted(url.split_once('?').map_or(url.as_str(), |(start, _query)| start)).fmt(f)
            }
        }
    }
}
