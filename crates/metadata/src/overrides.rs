//! The settings that one topic sets for itself.
//!
//! Every entry is a known topic setting with a valid, already parsed value.

use std::collections::BTreeMap;

use clattering_protocol::ErrorCode;

use crate::Refusal;
use crate::table::{self, Definition, Value};

/// A topic's own settings, by their topic-level names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overrides(BTreeMap<&'static str, Value>);

impl Overrides {
    /// Checks names, then values, as Kafka does. Of two values for one name the later counts.
    pub fn parse<K: AsRef<str>, V: AsRef<str>>(
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self, Refusal> {
        let mut given = BTreeMap::new();
        for (name, text) in pairs {
            let name = name.as_ref();
            let definition = table::topic_setting(name)
                .ok_or_else(|| invalid_config(format!("Unknown topic config name: {name}")))?;
            given.insert(definition.name, (definition, text));
        }
        let values = given.into_iter().map(|(name, (definition, text))| {
            Ok((name, definition.parse(text.as_ref()).map_err(invalid_config)?))
        });
        values.collect::<Result<_, _>>().map(Self)
    }

    /// The names in order, each with its value as Kafka prints it.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.0.iter().map(|(name, value)| (*name, value.to_string()))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// Whether a description of the topic lists this setting.
    pub(crate) fn shows(&self, definition: &Definition) -> bool {
        !definition.hidden || self.0.contains_key(definition.name)
    }

    /// Refuses values that are valid alone but cannot be honoured.
    pub(crate) fn check_together(&self) -> Result<(), Refusal> {
        let number = |name| self.get(name).and_then(Value::as_number);
        if let (Some(min), Some(max)) =
            (number("min.compaction.lag.ms"), number("max.compaction.lag.ms"))
            && min > max
        {
            return Err(invalid_config(format!(
                "conflict topic config setting min.compaction.lag.ms ({min}) > \
                 max.compaction.lag.ms ({max})"
            )));
        }
        if self.get("remote.storage.enable") == Some(&Value::Boolean(true)) {
            return Err(invalid_config(
                "Tiered Storage functionality is disabled in the broker. Topic cannot be \
                 configured with remote log storage.",
            ));
        }
        Ok(())
    }
}

fn invalid_config(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::InvalidConfig, message)
}
