//! A broker setting has layers. Values that were altered at run time override the static config.

use super::{Settings, StaticConfig};
use crate::definitions::{Definition, Value};
use crate::{Image, Overrides};

/// Kafka records this one setting as a default of the whole cluster, set or not (KIP-966).
pub const CLUSTER_WIDE: &str = "min.insync.replicas";

/// A source says where a value comes from. The numbers are those on the wire.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Topic = 1,
    Broker = 2,
    ClusterDefault = 3,
    Static = 4,
    Default = 5,
    Group = 8,
}

#[derive(Clone, Copy)]
pub struct Layers<'a> {
    pub broker: &'a Overrides,
    pub cluster: &'a Overrides,
    pub static_config: &'a StaticConfig,
}

impl<'a> Layers<'a> {
    pub fn new(image: &'a Image, settings: &'a Settings) -> Self {
        Self {
            broker: image.broker_overrides(Some(settings.node_id)),
            cluster: image.broker_overrides(None),
            static_config: &settings.static_config,
        }
    }

    /// Returns the values that are set for `name`, in order of precedence.
    pub fn values(self, name: &str) -> impl Iterator<Item = (Value, Source)> + use<> {
        let recorded = || (name == CLUSTER_WIDE).then(|| self.static_config.effective(name))?;
        [
            (self.broker.get(name).cloned(), Source::Broker),
            (self.cluster.get(name).cloned().or_else(recorded), Source::ClusterDefault),
            (self.static_config.get(name).cloned(), Source::Static),
        ]
        .into_iter()
        .filter_map(|(value, source)| Some((value?, source)))
    }

    /// Returns the value that a topic's or a group's setting inherits from the broker settings that
    /// are set.
    pub fn inherited(self, definition: &Definition) -> Option<(Value, Source)> {
        definition.inherits.iter().find_map(|&(name, unit)| {
            let (value, source) = self.values(name).next()?;
            let value = match (definition.name, value) {
                ("retention.ms", Value::Number(..0)) => Value::Number(-1),
                ("streams.assignor.name", Value::Text(list)) => {
                    Value::Text(list.split(',').take(1).collect())
                }
                (_, Value::Number(count)) => Value::Number(count.saturating_mul(unit)),
                (_, other) => other,
            };
            Some((value, source))
        })
    }
}
