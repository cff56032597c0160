//! The static config is the broker settings that the user gave at start-up. Each is accepted,
//! ignored or refused.

use std::collections::BTreeMap;
use std::time::Duration;

use indexmap::IndexMap;

use super::SettingError;
use super::groups::HEARTBEAT_INTERVAL;
use super::security::{HOST_CHECK, SecurityConfig};
use super::unsupported::{is_plug_in, is_safe_to_ignore, looks_like_security};
use crate::definitions::{self, Definition, Kind, Value};

/// This holds the checked values by name.
#[derive(Clone, Debug, Default)]
pub struct StaticConfig {
    /// None of these values is a secret.
    values: BTreeMap<&'static str, Value>,
    pub security: SecurityConfig,
    /// This setting is ignored, but it may show that there are other brokers.
    pub(super) zookeeper_connect: Option<String>,
    ignored: Vec<String>,
}

impl StaticConfig {
    pub fn parse<K: AsRef<str>, V: AsRef<str>>(
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self, SettingError> {
        let latest: IndexMap<String, V> = pairs
            .into_iter()
            .map(|(name, text)| (name.as_ref().trim().to_ascii_lowercase(), text))
            .collect();
        let mut config = Self::default();
        for (name, text) in latest {
            config.add(name, text.as_ref().trim())?;
        }
        Ok(config)
    }

    fn add(&mut self, name: String, text: &str) -> Result<(), SettingError> {
        let Some(definition) = definitions::broker_or_listener_setting(&name) else {
            // Placeholders have been resolved by now, with the providers that these settings describe.
            if name.starts_with("config.providers.") {
                return Ok(());
            }
            let is_confluents = name.starts_with("confluent.");
            let is_plug_ins =
                ["confluent.", "ldap.", "oauth."].iter().any(|it| name.starts_with(it));
            if is_plug_ins && looks_like_security(&name, text) {
                return Err(SettingError::Security { name });
            }
            if !is_confluents && !definitions::is_unlisted(&name) {
                return Err(unknown(name));
            }
            if name == "zookeeper.connect" {
                self.zookeeper_connect = Some(text.to_owned());
            }
            self.ignored.push(name);
            return Ok(());
        };
        let parsed = definition.parse(&definition.normalize_case(text));
        let is_given = !text.is_empty() || definition.name == HOST_CHECK;
        if definitions::is_security(definition) && definition.doc.is_some() && is_given {
            let value = parsed.map_err(SettingError::invalid)?;
            if !definitions::is_supported_as(definition, &name) || is_plug_in(definition, text) {
                return Err(SettingError::Security { name });
            }
            if name == definition.name && definition.kind != Kind::Password {
                self.values.insert(definition.name, value.clone());
            }
            self.security.0.insert(name, value);
            return Ok(());
        }
        if definitions::is_security(definition) {
            let is_default = parsed.is_ok_and(|it| Some(it) == definition.default_value());
            if !text.is_empty() && !is_default && !is_safe_to_ignore(definition, text) {
                return Err(SettingError::Security { name });
            }
            self.ignored.push(name);
            return Ok(());
        }
        let value = parsed.map_err(SettingError::invalid)?;
        // A limit of 0 with overrides makes a list of the only hosts that may connect.
        let is_allow_list =
            definition.name == "max.connections.per.ip" && value == Value::Number(0);
        if is_allow_list || definitions::is_ignored_zero_limit(&name, text) {
            return Err(SettingError::Security { name });
        }
        let is_broker_wide = name == definition.name;
        if is_broker_wide {
            self.values.insert(definition.name, value);
        }
        if !is_broker_wide || definition.doc.is_none() {
            self.ignored.push(name);
        }
        Ok(())
    }

    /// Gives `node.id` and `broker.id` the same value, and returns it.
    pub fn unify_node_id(&mut self) -> Result<i32, SettingError> {
        let id = |name| self.get(name).and_then(Value::as_number).filter(|id| *id >= 0);
        let id = match (id("node.id"), id("broker.id")) {
            (Some(node), Some(broker)) if node != broker => {
                return Err(SettingError::Invalid(format!(
                    "node.id ({node}) and broker.id ({broker}) must be set to the same value"
                )));
            }
            (node, broker) => node.or(broker).unwrap_or_else(|| self.number("node.id")),
        };
        self.values.extend(["node.id", "broker.id"].map(|name| (name, Value::Number(id))));
        Ok(self.number("node.id"))
    }

    /// Drops the secrets, and lists the security settings for which `is_unused` is true as ignored.
    pub fn drop_security_config(&mut self, is_unused: impl Fn(&str) -> bool) {
        let names = std::mem::take(&mut self.security).0.into_keys();
        self.ignored.extend(names.filter(|name| is_unused(name)));
    }

    pub fn ignored(&self) -> &[String] {
        &self.ignored
    }

    /// Returns the value that was given, if any.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.values.get(name)
    }

    /// Returns the text that was given, if any.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_text()
    }

    /// Returns the value that was given, or else the default.
    pub fn effective(&self, name: &str) -> Option<Value> {
        self.get(name).cloned().or_else(|| definitions::broker_setting(name)?.default_value())
    }

    pub fn flag(&self, name: &str) -> bool {
        self.effective(name) == Some(Value::Boolean(true))
    }

    /// This call panics unless the definition of `name` has a default, and a range that `T` can
    /// hold.
    pub fn number<T: TryFrom<i64>>(&self, name: &str) -> T {
        let number = self.effective(name).and_then(|value| T::try_from(value.as_number()?).ok());
        number.unwrap_or_else(|| panic!("the table does not fit the field for {name}"))
    }

    pub fn millis(&self, name: &str) -> Duration {
        Duration::from_millis(self.number(name))
    }

    /// Returns a group timer in milliseconds. It returns `None` for an unset heartbeat interval,
    /// which has no fixed value.
    pub fn timer(&self, name: &str) -> Option<i64> {
        (name != HEARTBEAT_INTERVAL || self.get(name).is_some()).then(|| self.number(name))
    }
}

fn unknown(name: String) -> SettingError {
    match definitions::topic_setting(&name) {
        Some(Definition { name, inherits: [(broker_name, _), ..], .. }) => {
            SettingError::TopicLevel { name, broker_name }
        }
        _ => SettingError::Unknown { nearest: definitions::nearest_broker_setting(&name), name },
    }
}
