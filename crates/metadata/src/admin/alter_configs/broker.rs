//! This module alters the settings of this broker, or the defaults of the cluster.
//!
//! As in Kafka, a bad value is INVALID_REQUEST here, and not INVALID_CONFIG.

use std::collections::BTreeMap;

use clattering_protocol::ErrorCode;

use super::edit::{self, Alteration, DELETE, Edit};
use crate::definitions::{self, Value};
use crate::settings::{CLUSTER_WIDE, StaticConfig, ZERO_RETENTION};
use crate::{Change, Image, Overrides, Refusal, Settings};

/// The names and values of one broker may have this many bytes, and so may those of the cluster.
const MAX_BYTES: usize = 16 * 1024;

pub fn alter(
    image: &Image,
    settings: &Settings,
    alteration: &Alteration,
) -> Result<Option<Change>, Refusal> {
    let node_id = match alteration.name {
        "" => None,
        name => Some(check_node_id(settings, name)?),
    };
    let current = image.broker_overrides(node_id);
    let texts = alteration.apply(current, list_default)?;
    check_names(&texts, node_id)?;
    let overrides = Overrides::parse_for_broker(texts)?;
    check_values(&settings.static_config, &overrides)?;
    check_cluster_wide(alteration, node_id)?;
    if overrides.text_bytes() > MAX_BYTES {
        let message =
            format!("Dynamic broker configs may take at most {MAX_BYTES} bytes together.");
        return Err(Refusal::new(ErrorCode::PolicyViolation, message));
    }
    Ok((overrides != *current).then_some(Change::BrokerConfig { node_id, overrides }))
}

pub fn check_node_id(settings: &Settings, name: &str) -> Result<i32, Refusal> {
    let own = settings.node_id;
    let message = match name.parse::<i32>() {
        Ok(asked) if asked == own => return Ok(own),
        Ok(_) => format!("Unexpected broker id, expected {own}, but received {name}"),
        Err(_) => format!("Node id must be an integer, but it is: {name}"),
    };
    Err(Refusal::invalid_request(message))
}

fn list_default(edit: &Edit) -> Result<&'static str, Refusal> {
    let name = edit.name;
    let definition = definitions::broker_setting(name)
        .ok_or_else(|| Refusal::invalid_config(format!("Unknown config name: {name}")))?;
    edit::list_default(definition).ok_or_else(|| {
        let verb = edit.verb().to_ascii_lowercase();
        Refusal::invalid_config(format!(
            "Config value {verb} is not allowed for config key: {name}"
        ))
    })
}

fn check_names(texts: &BTreeMap<String, String>, node_id: Option<i32>) -> Result<(), Refusal> {
    let names = || texts.keys().map(String::as_str);
    let read_only =
        names().filter(|name| definitions::broker_setting(name).is_some_and(|it| !it.dynamic));
    let read_only = Vec::from_iter(read_only).join(", ");
    if !read_only.is_empty() {
        return Err(Refusal::invalid_request(format!(
            "Cannot update these configs dynamically: [{read_only}]"
        )));
    }
    let is_security = |name: &&str| {
        let definition = definitions::broker_or_listener_setting(name);
        definition.is_some_and(|it| {
            definitions::is_security(it)
                && (!definitions::is_harmless(it) || it.kind == definitions::Kind::Password)
        })
    };
    if let Some(name) = names().find(is_security) {
        return Err(Refusal::invalid_request(format!(
            "{name} is about security, and cannot be altered while the broker runs"
        )));
    }
    if let Some((name, _)) =
        texts.iter().find(|(name, text)| definitions::is_ignored_zero_limit(name, text))
    {
        return Err(Refusal::invalid_request(format!(
            "{name} has no effect here, so a limit of 0 would keep nobody out"
        )));
    }
    let per_broker = "cordoned.log.dirs";
    if node_id.is_none() && texts.contains_key(per_broker) {
        return Err(Refusal::invalid_request(format!(
            "Cannot update these configs at default cluster level, broker id must be specified: \
             [{per_broker}]"
        )));
    }
    Ok(())
}

fn check_values(config: &StaticConfig, overrides: &Overrides) -> Result<(), Refusal> {
    if overrides.get("log.retention.ms") == Some(&Value::Number(0)) {
        return Err(Refusal::invalid_request(format!("requirement failed: {ZERO_RETENTION}")));
    }
    for bounds in definitions::GROUP_BOUNDS {
        let name = format!("group.{}", bounds.name);
        let Some(value) = overrides.get(&name).and_then(Value::as_number) else { continue };
        if let Some(min) = bounds.min.filter(|min| value < config.number(min)) {
            return Err(Refusal::invalid_request(format!(
                "{name} must be greater than or equal to {min}"
            )));
        }
        if let Some(max) = bounds.max.filter(|max| value > config.number(max)) {
            return Err(Refusal::invalid_request(format!(
                "{name} must be less than or equal to {max}"
            )));
        }
    }
    Ok(())
}

/// The cluster always has a value for `min.insync.replicas`, and no broker has its own (KIP-966).
fn check_cluster_wide(alteration: &Alteration, node_id: Option<i32>) -> Result<(), Refusal> {
    let edit = alteration.edits.iter().find(|edit| edit.name == CLUSTER_WIDE);
    let removes = edit.map_or(alteration.replaces, |edit| edit.operation == DELETE);
    let (level, verb) = match node_id {
        Some(_) if edit.is_some() => ("Broker", "altered"),
        None if removes => ("Cluster", "removed"),
        _ => return Ok(()),
    };
    let message = format!("{level}-level {CLUSTER_WIDE} cannot be {verb} while ELR is enabled.");
    Err(Refusal::invalid_config(message))
}
