//! The broker's settings as they stand: those that were altered while it ran, over those given.

use super::{Given, Settings};
use crate::table::{Definition, Value};
use crate::{Image, Overrides};

/// Kafka records this one setting as a default of the whole cluster, set or not (KIP-966).
pub const CLUSTER_WIDE: &str = "min.insync.replicas";

/// Where a value comes from. The numbers are those of the wire.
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
    pub given: &'a Given,
}

impl<'a> Layers<'a> {
    pub fn new(image: &'a Image, settings: &'a Settings) -> Self {
        Self {
            broker: image.broker_overrides(Some(settings.node_id)),
            cluster: image.broker_overrides(None),
            given: &settings.given,
        }
    }

    /// The values that are set for `name`, strongest first.
    pub fn values(self, name: &str) -> impl Iterator<Item = (Value, Source)> + use<> {
        let recorded = || (name == CLUSTER_WIDE).then(|| self.given.effective(name))?;
        [
            (self.broker.get(name).cloned(), Source::Broker),
            (self.cluster.get(name).cloned().or_else(recorded), Source::ClusterDefault),
            (self.given.get(name).cloned(), Source::Static),
        ]
        .into_iter()
        .filter_map(|(value, source)| Some((value?, source)))
    }

    /// What a topic's or a group's setting takes from the broker settings that are set.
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
