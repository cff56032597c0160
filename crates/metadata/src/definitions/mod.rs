//! These tables define every broker, topic and group setting, with its name, type, default and
//! range.
//!
//! The tables are constants, so they cost nothing at start-up. To make a setting take effect, move
//! it from `broker_ignored` to `broker`, describe it, and give it a field in `Settings`.
//!
//! The metadata log is read against these tables, so no setting may be removed or narrowed.

mod broker;
mod broker_ignored;
mod definition;
mod group;
mod security;
#[cfg(test)]
mod tests;
mod topic;
mod value;

pub use definition::{Definition, Kind};
pub use group::{Bounds, GROUP, GROUP_BOUNDS};
use security::{HARMLESS, SECURITY, SECURITY_UNSUPPORTED};
pub use topic::TOPIC;
pub use value::Value;

/// Kafka knows these broker settings outside its own table, or knew them in an earlier version.
const UNLISTED: &[&str] = &[
    "advertised.host.name",
    "advertised.port",
    "auto.include.jmx.reporter",
    "broker.id.generation.enable",
    "control.plane.listener.name",
    "controlled.shutdown.max.retries",
    "controlled.shutdown.retry.backoff.ms",
    "controller.message.queue.size",
    "eligible.leader.replicas.enable",
    "group.coordinator.new.enable",
    "group.share.enable",
    "host.name",
    "inter.broker.protocol.version",
    "leader.imbalance.per.broker.percentage",
    "log.cleanup.interval.mins",
    "log.message.downconversion.enable",
    "log.message.format.version",
    "log.message.timestamp.difference.max.ms",
    "metadata.log.segment.min.bytes",
    "metrics.jmx.exclude",
    "metrics.jmx.include",
    "offsets.commit.required.acks",
    "port",
    "quota.consumer.default",
    "quota.producer.default",
    "replica.lag.max.messages",
    "reserved.broker.max.id",
];

/// These prefixes start more settings of that kind. None of them controls clients' access.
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
    broker::BROKER.iter().chain(broker_ignored::BROKER_IGNORED).chain(security_settings())
}

pub fn broker_setting(name: &str) -> Option<&'static Definition> {
    broker_settings().find(|definition| definition.name == name)
}

/// Finds a broker setting, also when it is written `listener.name.LISTENER.SETTING` or
/// `listener.name.LISTENER.MECHANISM.SETTING`.
pub fn broker_or_listener_setting(name: &str) -> Option<&'static Definition> {
    let Some((_listener, setting)) = split_listener(name) else { return broker_setting(name) };
    broker_setting(setting).or_else(|| {
        let (_mechanism, setting) = setting.split_once('.')?;
        security_settings().find(|definition| definition.name == setting)
    })
}

/// Splits `listener.name.LISTENER.SETTING` into the listener and the setting.
pub fn split_listener(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("listener.name.")?.split_once('.')
}

/// Returns true if a security setting can take effect under `name`. Only the settings of TLS and
/// SASL can have a listener's prefix, and only some of SASL's can have a mechanism's.
pub fn is_supported_as(definition: &Definition, name: &str) -> bool {
    let Some((_listener, setting)) = split_listener(name) else { return true };
    matches!(
        definition.name,
        "sasl.jaas.config" | "connections.max.reauth.ms" | "sasl.server.callback.handler.class"
    ) || setting.starts_with("oauthbearer.sasl.oauthbearer.")
        || setting == definition.name
            && (setting.starts_with("ssl.") || setting.starts_with("sasl."))
}

/// Returns true if a connection limit that has no effect here is 0. In Kafka such a limit keeps
/// clients out, so it must not be ignored.
pub fn is_ignored_zero_limit(name: &str, text: &str) -> bool {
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
    security_settings().any(|setting| setting.name == definition.name)
}

pub fn is_harmless(definition: &Definition) -> bool {
    HARMLESS.iter().any(|start| definition.name.starts_with(start))
}

fn security_settings() -> impl Iterator<Item = &'static Definition> {
    SECURITY.iter().chain(SECURITY_UNSUPPORTED)
}

/// Returns the broker settings that are used if the broker setting `name` is unset, in order of
/// precedence.
pub fn fallbacks(name: &str) -> impl Iterator<Item = &'static Definition> {
    let chains = TOPIC.iter().map(|definition| definition.inherits.iter().map(|it| it.0));
    let weaker = chains.flat_map(move |chain| chain.skip_while(move |it| *it != name).skip(1));
    weaker.filter_map(broker_setting)
}

pub fn topic_setting(name: &str) -> Option<&'static Definition> {
    TOPIC.iter().find(|definition| definition.name == name)
}

/// Returns true if `name` is a real broker setting that the tables leave out.
pub fn is_unlisted(name: &str) -> bool {
    UNLISTED.contains(&name) || UNLISTED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Returns the names of all broker settings, including those that the tables leave out.
pub fn broker_setting_names() -> impl Iterator<Item = &'static str> {
    broker_settings().map(|definition| definition.name).chain(UNLISTED.iter().copied())
}

/// Returns the broker setting that is spelled most like `name`.
pub fn nearest_broker_setting(name: &str) -> &'static str {
    broker_setting_names().min_by_key(|known| strsim::osa_distance(name, known)).unwrap_or_default()
}
