//! Overrides are the settings that one topic, one group, one broker or the cluster has for itself.
//!
//! Every value is valid for its setting and already parsed, and none is a secret.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Refusal;
use crate::definitions::{self, Definition, Value};

/// These are a resource's own settings, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overrides(BTreeMap<Box<str>, Value>);

impl Overrides {
    /// Reads a topic's settings. Of two values for one name the later counts.
    pub fn parse<K: AsRef<str>, V: AsRef<str>>(
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self, Refusal> {
        Self::parse_from(definitions::TOPIC, "topic", pairs)
    }

    /// Reads a group's settings, without checking them against the broker's bounds.
    pub fn parse_for_group<K: AsRef<str>, V: AsRef<str>>(
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self, Refusal> {
        Self::parse_from(definitions::GROUP, "group", pairs)
    }

    /// Kafka accepts any name for a broker, since it may belong to a plug-in, and never shows its
    /// value. That value may be a secret and nothing here reads it, so only the name is kept.
    pub(crate) fn parse_for_broker(texts: BTreeMap<String, String>) -> Result<Self, Refusal> {
        let values = texts.into_iter().map(|(name, text)| {
            let value = match definitions::broker_or_listener_setting(&name) {
                Some(definition) => definition.parse(&text).map_err(Refusal::invalid_request)?,
                None => Value::Text(String::new()),
            };
            Ok((name.into(), value))
        });
        values.collect::<Result<_, _>>().map(Self)
    }

    /// Checks names, then values, as Kafka does.
    fn parse_from<K: AsRef<str>, V: AsRef<str>>(
        definitions: &[Definition],
        kind: &str,
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self, Refusal> {
        let mut given = BTreeMap::new();
        for (name, text) in pairs {
            let name = name.as_ref();
            let definition = definitions.iter().find(|it| it.name == name).ok_or_else(|| {
                Refusal::invalid_config(format!("Unknown {kind} config name: {name}"))
            })?;
            given.insert(definition.name, (definition, text));
        }
        let values = given.into_iter().map(|(name, (definition, text))| {
            Ok((name.into(), definition.parse(text.as_ref()).map_err(Refusal::invalid_config)?))
        });
        values.collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn none() -> &'static Self {
        static NONE: Overrides = Overrides(BTreeMap::new());
        &NONE
    }

    /// Returns the names in order, each with its value as Kafka prints it.
    pub fn iter(&self) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().map(|(name, value)| (&**name, value.to_string()))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(|name| &**name)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the length of all names and values together.
    pub(crate) fn text_bytes(&self) -> usize {
        self.iter().map(|(name, text)| name.len() + text.len()).sum()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// Returns true if a description of the resource lists this setting.
    pub(crate) fn shows(&self, definition: &Definition) -> bool {
        !definition.hidden || self.0.contains_key(definition.name)
    }

    /// Refuses topic settings that are valid alone but cannot be honoured.
    pub(crate) fn check_combination(&self) -> Result<(), Refusal> {
        let number = |name| self.get(name).and_then(Value::as_number);
        if let (Some(min), Some(max)) =
            (number("min.compaction.lag.ms"), number("max.compaction.lag.ms"))
            && min > max
        {
            return Err(Refusal::invalid_config(format!(
                "conflict topic config setting min.compaction.lag.ms ({min}) > \
                 max.compaction.lag.ms ({max})"
            )));
        }
        if self.get("remote.storage.enable") == Some(&Value::Boolean(true)) {
            return Err(Refusal::invalid_config(
                "Tiered Storage functionality is disabled in the broker. Topic cannot be \
                 configured with remote log storage.",
            ));
        }
        Ok(())
    }
}

/// These are the settings of one group that take effect. `None` leaves the choice to the broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GroupSettings {
    /// `consumer.session.timeout.ms`.
    pub session_timeout: Option<Duration>,
    /// `consumer.heartbeat.interval.ms`.
    pub heartbeat_interval: Option<Duration>,
}

impl GroupSettings {
    pub(crate) fn new(overrides: &Overrides) -> Self {
        let millis = |name| overrides.get(name).and_then(Value::as_millis);
        Self {
            session_timeout: millis("consumer.session.timeout.ms"),
            heartbeat_interval: millis("consumer.heartbeat.interval.ms"),
        }
    }
}
