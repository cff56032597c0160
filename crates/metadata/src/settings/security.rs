//! This module reads the settings of TLS, SASL and the authorizer. No message here quotes a secret.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clattering_protocol::Quoted;
use clattering_protocol::scram::Scram;

use super::peers::PEER_LISTENER;
use super::unsupported::{KERBEROS, PLUG_IN};
use super::{OAuthSettings, PrincipalRules, SettingError, jaas};
use crate::definitions::{self, Value};
use crate::{AclSubject, Users};

const AUTHORIZERS: [&str; 3] = [
    "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "kafka.security.authorizer.AclAuthorizer",
    "kafka.security.auth.SimpleAclAuthorizer",
];
/// This is the only setting whose empty value differs from its default.
pub(super) const HOST_CHECK: &str = "ssl.endpoint.identification.algorithm";
const STORE_TYPES: [&str; 3] = ["JKS", "PKCS12", "PEM"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    Scram(Scram),
    OAuthBearer,
}

impl Mechanism {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(scram) => scram.name(),
            Self::OAuthBearer => "OAUTHBEARER",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let found = [Self::Plain, Self::OAuthBearer].into_iter().find(|it| it.name() == name);
        found.or(Scram::named(name).map(Self::Scram))
    }
}

#[derive(Clone, Debug)]
pub struct SaslSettings {
    pub is_required: bool,
    pub mechanisms: Vec<Mechanism>,
    /// A login lasts this long, if clients must authenticate again (KIP-368).
    pub session: Option<Duration>,
    /// A request before the login may have this many bytes.
    pub max_request_bytes: usize,
    /// These users come from this listener's `sasl.jaas.config`. They can use only PLAIN.
    pub plain_users: Users,
    /// This is set exactly if `mechanisms` has OAUTHBEARER.
    pub oauth: Option<OAuthSettings>,
}

#[derive(Clone, Debug)]
pub struct TlsSettings {
    pub key: KeySource,
    /// This is `None` if the chain is in the same store as the key.
    pub chain: Option<KeySource>,
    pub passwords: TlsPasswords,
    /// These authorities sign clients' certificates. This is `None` if clients are not asked for
    /// one.
    pub client_authorities: Option<KeySource>,
    pub requires_certificate: bool,
    /// False if a peer's certificate need not name its host. Only the secret then tells a node
    /// from a client that has a certificate of the same authority.
    pub checks_peer_hosts: bool,
    pub allows_tls12: bool,
    pub allows_tls13: bool,
    /// These are Java's names. An empty list allows every suite.
    pub cipher_suites: Vec<String>,
    pub principal_rules: PrincipalRules,
}

/// These are kept so that the broker can read a renewed store. `Debug` shows none of them.
#[derive(Clone)]
pub struct TlsPasswords {
    pub keystore: Option<String>,
    pub key: Option<String>,
    pub truststore: Option<String>,
}

impl fmt::Debug for TlsPasswords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsPasswords").finish_non_exhaustive()
    }
}

/// This says where keys or certificates are. `Debug` shows that place, and never the content.
#[derive(Clone, PartialEq)]
pub enum KeySource {
    File(PathBuf),
    Inline { setting: &'static str, text: String },
}

impl fmt::Debug for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.fmt(f),
            Self::Inline { setting, .. } => f.write_str(setting),
        }
    }
}

#[derive(Clone, Debug)]
pub struct AuthorizerSettings {
    /// Each is written `User:NAME`.
    pub super_users: Vec<String>,
    pub allows_if_no_acl: bool,
}

impl AuthorizerSettings {
    /// Returns `None` for a super user.
    pub fn subject(&self, principal: &str, host: IpAddr) -> Option<AclSubject> {
        self.super_users.iter().all(|it| it != principal).then(|| AclSubject {
            principal: principal.into(),
            host: host.to_canonical(),
            allows_if_no_acl: self.allows_if_no_acl,
        })
    }
}

/// These are the security settings as they were given, with any listener's prefix. They include
/// secrets, so they are dropped once they have been read.
#[derive(Clone, Default)]
pub struct SecurityConfig(pub(super) BTreeMap<String, Value>);

impl fmt::Debug for SecurityConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl SecurityConfig {
    pub(super) fn authorizer(&self) -> Result<Option<AuthorizerSettings>, SettingError> {
        let Some(class) = self.text("", "authorizer.class.name") else { return Ok(None) };
        if !AUTHORIZERS.contains(&class.as_str()) {
            return Err(SettingError::Unsupported(format!(
                "authorizer.class.name: {} cannot be loaded, because it is a Java plug-in and \
                 Clattering runs no Java. Use {}, which is built in",
                Quoted(&class),
                AUTHORIZERS[0]
            )));
        }
        let list = self.text("", "super.users").unwrap_or_default();
        let super_users = list.split(';').map(str::trim).filter(|it| !it.is_empty());
        let super_users: Vec<_> = super_users.map(str::to_owned).collect();
        if let Some(bare) = super_users.iter().find(|it| !it.contains(':')) {
            let bare = Quoted(bare);
            return Err(SettingError::Invalid(format!("super.users: {bare} is not User:NAME")));
        }
        let allows = self.value("", "allow.everyone.if.no.acl.found") == Some(Value::Boolean(true));
        Ok(Some(AuthorizerSettings { super_users, allows_if_no_acl: allows }))
    }

    /// Returns the settings for TLS between peers, which is always mutual. They are the `ssl.`
    /// settings of `listener`, overridden by those that the peers have of their own.
    pub(super) fn mutual_tls(&self, listener: &str) -> Result<TlsSettings, SettingError> {
        let (mut mutual, own_prefix) = (self.clone(), prefixed(PEER_LISTENER, ""));
        for (name, value) in &self.0 {
            if let Some(setting) = name.strip_prefix(&own_prefix) {
                mutual.0.insert(prefixed(listener, setting), value.clone());
            }
        }
        mutual.0.insert(prefixed(listener, "ssl.client.auth"), Value::Text("required".into()));
        mutual.tls(listener, false)
    }

    pub(super) fn sasl(
        &self,
        listener: &str,
        is_required: bool,
    ) -> Result<SaslSettings, SettingError> {
        let names = self.text(listener, "sasl.enabled.mechanisms").unwrap_or_default();
        let mut mechanisms: Vec<_> =
            names.to_ascii_uppercase().split(',').filter_map(Mechanism::named).collect();
        if is_required {
            self.check_mechanisms(listener, &names, &mechanisms)?;
        } else {
            // `--user` may yet turn SASL on for this listener, but only for passwords.
            mechanisms.retain(|it| *it != Mechanism::OAuthBearer);
        }
        let has_oauth = mechanisms.contains(&Mechanism::OAuthBearer);
        let session =
            |name: &str| self.value(listener, name)?.as_millis().filter(|it| !it.is_zero());
        let by_mechanism = mechanisms.iter().filter_map(|mechanism| {
            session(&format!("{}.connections.max.reauth.ms", mechanism.name().to_ascii_lowercase()))
        });
        let size =
            self.value(listener, "sasl.server.max.receive.size").and_then(|it| it.as_number());
        let plain_users = self.text(listener, "plain.sasl.jaas.config").map(|it| jaas::users(&it));
        Ok(SaslSettings {
            is_required,
            session: by_mechanism.chain(session("connections.max.reauth.ms")).min(),
            mechanisms,
            max_request_bytes: size.and_then(|it| it.try_into().ok()).unwrap_or_default(),
            plain_users: plain_users.transpose()?.unwrap_or_default(),
            oauth: has_oauth.then(|| OAuthSettings::new(self, listener)).transpose()?,
        })
    }

    /// Refuses a listener on which the clients that its settings describe could not log in.
    fn check_mechanisms(
        &self,
        listener: &str,
        names: &str,
        supported: &[Mechanism],
    ) -> Result<(), SettingError> {
        let given = |name| self.0.contains_key(&prefixed(listener, name));
        let setting = "sasl.enabled.mechanisms";
        // Kafka's default is GSSAPI.
        if !given(setting) && !self.0.contains_key(setting) && given("gssapi.sasl.jaas.config") {
            return Err(SettingError::Security {
                name: prefixed(listener, "gssapi.sasl.jaas.config"),
            });
        }
        let cause = match names.to_ascii_uppercase() {
            _ if !supported.is_empty() => return Ok(()),
            names if names.contains("GSSAPI") => KERBEROS,
            _ => PLUG_IN,
        };
        Err(SettingError::Unsupported(format!(
            "{setting}: {} names none of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER: \
             {cause}",
            Quoted(names)
        )))
    }

    pub(super) fn tls(&self, listener: &str, has_sasl: bool) -> Result<TlsSettings, SettingError> {
        let inline = |setting: &'static str| {
            self.text(listener, setting).map(|text| KeySource::Inline { setting, text })
        };
        let file = |setting: &str| Some(KeySource::File(self.text(listener, setting)?.into()));
        let source = |setting: &'static str, store: &str| {
            let kind = self.text(listener, &format!("ssl.{store}.type")).unwrap_or_default();
            if !STORE_TYPES.iter().any(|it| it.eq_ignore_ascii_case(&kind)) {
                return Err(SettingError::Invalid(format!(
                    "ssl.{store}.type is {}, and only JKS, PKCS12 and PEM are read. \
                     `keytool -importkeystore -deststoretype PKCS12` converts a store",
                    Quoted(&kind)
                )));
            }
            inline(setting).or_else(|| file(&format!("ssl.{store}.location"))).ok_or_else(|| {
                SettingError::Invalid(format!(
                    "listener {listener} needs ssl.{store}.location or {setting}"
                ))
            })
        };
        // As in Kafka, a listener with SASL asks for certificates only if the setting has that
        // listener's prefix (KIP-684).
        let client_auth = match self.0.get(&prefixed(listener, "ssl.client.auth")) {
            None if has_sasl => None,
            _ => self.text(listener, "ssl.client.auth").filter(|choice| choice != "none"),
        };
        let protocols = self.text(listener, "ssl.enabled.protocols").unwrap_or_default();
        let [allows_tls12, allows_tls13] = ["TLSv1.2", "TLSv1.3"]
            .map(|version| protocols.split(',').any(|it| it.eq_ignore_ascii_case(version)));
        if !allows_tls12 && !allows_tls13 {
            return Err(SettingError::Invalid(
                "ssl.enabled.protocols names neither TLSv1.2 nor TLSv1.3".into(),
            ));
        }
        let rules = self.text(listener, "ssl.principal.mapping.rules").unwrap_or_default();
        let suites = self.text(listener, "ssl.cipher.suites").unwrap_or_default();
        let key = source("ssl.keystore.key", "keystore")?;
        let chain = inline("ssl.keystore.certificate.chain")
            .or_else(|| file("ssl.keystore.certificate.chain.location"))
            .or_else(|| inline("ssl.keystore.key").and(file("ssl.keystore.location")));
        Ok(TlsSettings {
            key,
            chain,
            passwords: TlsPasswords {
                keystore: self.text(listener, "ssl.keystore.password"),
                key: self.text(listener, "ssl.key.password"),
                truststore: self.text(listener, "ssl.truststore.password"),
            },
            cipher_suites: suites.split_terminator(',').map(str::to_owned).collect(),
            client_authorities: client_auth
                .as_ref()
                .map(|_| source("ssl.truststore.certificates", "truststore"))
                .transpose()?,
            requires_certificate: client_auth.as_deref() == Some("required"),
            checks_peer_hosts: self.text(listener, HOST_CHECK).is_some()
                || self.text("", "cluster.secret").is_none(),
            allows_tls12,
            allows_tls13,
            principal_rules: rules.parse().map_err(SettingError::invalid)?,
        })
    }

    /// Returns the listener's own value, or else the broker's, or else the default.
    pub(super) fn value(&self, listener: &str, name: &str) -> Option<Value> {
        let given = self.0.get(&prefixed(listener, name)).or(self.0.get(name));
        given.cloned().or_else(|| definitions::broker_setting(name)?.default_value())
    }

    pub(super) fn text(&self, listener: &str, name: &str) -> Option<String> {
        self.value(listener, name).map(|value| value.to_string()).filter(|text| !text.is_empty())
    }
}

pub(super) fn prefixed(listener: &str, name: &str) -> String {
    format!("listener.name.{}.{name}", listener.to_ascii_lowercase())
}
