//! Every broker, topic and group setting: names, types, defaults and ranges.
//!
//! The tables are constants, so they cost nothing at start-up. To make a setting take effect, move
//! it from `inert` to `effective`, describe it, and give it a field in `Settings`.
//!
//! The metadata log is read against these tables, so no setting may be removed or narrowed.

mod definition;
mod effective;
mod group;
mod inert;
mod security;
#[cfg(test)]
mod tests;
mod topic;
mod value;

pub use definition::{Definition, Kind};
pub use group::{Bounds, GROUP, GROUP_BOUNDS};
use security::{HARMLESS, HONOURED, SECURITY};
pub use topic::TOPIC;
pub use value::Value;

/// Broker settings that Kafka knows outside its own table, or knew in version 3.
const UNLISTED: &[&str] = &[
    "broker.id.generation.enable",
    "control.plane.listener.name",
    "controlled.shutdown.max.retries",
    "controlled.shutdown.retry.backoff.ms",
    "auto.include.jmx.reporter",
    "eligible.leader.replicas.enable",
    "group.coordinator.new.enable",
    "group.share.enable",
    "inter.broker.protocol.version",
    "leader.imbalance.per.broker.percentage",
    "log.message.downconversion.enable",
    "log.message.format.version",
    "log.message.timestamp.difference.max.ms",
    "metadata.log.segment.min.bytes",
    "metrics.jmx.exclude",
    "metrics.jmx.include",
    "offsets.commit.required.acks",
    "reserved.broker.max.id",
];

/// Families of such settings. None guards a client's way in.
const UNLISTED_PREFIXES: &[&str] = &[
    "config.providers.",
    "kafka.csv.metrics.",
    "metrics.context.",
    "password.encoder.",
    "rlmm.config.",
    "rsm.config.",
    "zookeeper.",
];

pub fn broker_settings() -> impl Iterator<Item = &'static Definition> {
    effective::EFFECTIVE.iter().chain(inert::INERT).chain(guards())
}

pub fn broker_setting(name: &str) -> Option<&'static Definition> {
    broker_settings().find(|definition| definition.name == name)
}

/// Also finds the setting behind `listener.name.LISTENER.SETTING` and
/// `listener.name.LISTENER.MECHANISM.SETTING`.
pub fn broker_or_listener_setting(name: &str) -> Option<&'static Definition> {
    let Some((_listener, setting)) = split_listener(name) else { return broker_setting(name) };
    broker_setting(setting).or_else(|| {
        let (_mechanism, setting) = setting.split_once('.')?;
        guards().find(|definition| definition.name == setting)
    })
}

/// Splits `listener.name.LISTENER.SETTING` into the listener and the setting.
pub fn split_listener(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("listener.name.")?.split_once('.')
}

/// Whether a security setting can take effect under `name`. Only those of TLS and SASL can have a
/// listener's prefix, and only two of them a mechanism's.
pub fn is_read_under(definition: &Definition, name: &str) -> bool {
    let Some((_listener, setting)) = split_listener(name) else { return true };
    matches!(definition.name, "sasl.jaas.config" | "connections.max.reauth.ms")
        || setting == definition.name
            && (setting.starts_with("ssl.") || setting.starts_with("sasl."))
}

/// Whether a connection limit that has no effect here is 0. Kafka keeps clients out by such a limit.
pub fn is_unenforced_ban(name: &str, text: &str) -> bool {
    let is_zero = |count: &str| count.trim().parse() == Ok(0);
    match split_listener(name) {
        Some((_listener, setting)) => setting == "max.connections" && is_zero(text),
        None => {
            name == "max.connections.per.ip.overrides"
                && text.split(',').filter_map(|it| it.rsplit(':').next()).any(is_zero)
        }
    }
}

pub fn is_security(definition: &Definition) -> bool {
    guards().any(|guard| guard.name == definition.name)
}

pub fn is_harmless(definition: &Definition) -> bool {
    HARMLESS.iter().any(|start| definition.name.starts_with(start))
}

fn guards() -> impl Iterator<Item = &'static Definition> {
    HONOURED.iter().chain(SECURITY)
}

/// The broker settings that stand in for the broker setting `name`, strongest first.
pub fn fallbacks(name: &str) -> impl Iterator<Item = &'static Definition> {
    let chains = TOPIC.iter().map(|definition| definition.inherits.iter().map(|it| it.0));
    let weaker = chains.flat_map(move |chain| chain.skip_while(move |it| *it != name).skip(1));
    weaker.filter_map(broker_setting)
}

pub fn topic_setting(name: &str) -> Option<&'static Definition> {
    TOPIC.iter().find(|definition| definition.name == name)
}

/// Whether `name` is a real broker setting that the tables leave out.
pub fn is_unlisted(name: &str) -> bool {
    UNLISTED.contains(&name) || UNLISTED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// The broker setting that is spelled most like `name`.
pub fn nearest_broker_setting(name: &str) -> &'static str {
    let names = broker_settings().map(|definition| definition.name).chain(UNLISTED.iter().copied());
    names.min_by_key(|known| strsim::osa_distance(name, known)).unwrap_or_default()
}
