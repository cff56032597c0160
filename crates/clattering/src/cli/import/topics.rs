//! Chooses the topics of an import, creates them, and gives them the source's settings.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use clattering_client::{ConfigResource, Topic};
use clattering_protocol::Quoted;

use super::{Clients, DESTINATION, SOURCE};
use crate::cli::output::warn;

/// Confluent's registry and ours both store their schemas in this topic, in the same form.
pub const SCHEMAS: &str = "_schemas";

/// These settings decide which records a topic takes and keeps. They are copied even if they are
/// the source's defaults, or else the destination's defaults could delete imported records.
const COPIED_DEFAULTS: [&str; 8] = [
    "cleanup.policy",
    "compression.type",
    "delete.retention.ms",
    "max.message.bytes",
    "message.timestamp.type",
    "min.compaction.lag.ms",
    "retention.bytes",
    "retention.ms",
];

/// Settings with these prefixes describe the source's own brokers, its tiered storage, or a test.
const NOT_COPIED: [&str; 5] =
    ["follower.replication.", "internal.", "leader.replication.", "local.retention.", "remote."];

pub struct ChosenTopic {
    pub source: Topic,
    /// The destination has this many of the topic's partitions already.
    pub existing_partitions: usize,
}

/// Returns the topics in the order of their names. With no name, it chooses all that are not internal.
pub fn choose(
    clients: &mut Clients,
    names: &[String],
    with_schemas: bool,
) -> anyhow::Result<Vec<ChosenTopic>> {
    let mut topics = clients.source.topics().context(SOURCE)?;
    let existing = clients.destination.topics().context(DESTINATION)?;
    let ids = BTreeSet::from_iter(existing.iter().map(|it| it.id));
    ensure!(
        !topics.iter().any(|it| ids.contains(&it.id))
            || clients.source.cluster_id()? != clients.destination.cluster_id()?,
        "the source and the destination are the same cluster; name the destination with \
         --bootstrap-server"
    );
    for name in names {
        let topic = clients.source.topic(name).context(SOURCE)?;
        ensure!(!topic.is_internal, "topic {} is internal, and cannot be imported", Quoted(name));
    }
    topics.retain(|it| match it.name.as_str() {
        _ if names.contains(&it.name) => true,
        SCHEMAS => with_schemas,
        name => names.is_empty() && !it.is_internal && !name.starts_with("__"),
    });
    let counts = BTreeMap::from_iter(existing.iter().map(|it| (&it.name, it.partitions.len())));
    let chosen = topics.into_iter().map(|source| {
        let existing_partitions = counts.get(&source.name).copied().unwrap_or(0);
        ensure!(
            existing_partitions <= source.partitions.len(),
            "topic {} has {existing_partitions} partitions in the destination and {} in the source, \
             so keys would go to other partitions; delete it in the destination",
            Quoted(&source.name),
            source.partitions.len()
        );
        Ok(ChosenTopic { source, existing_partitions })
    });
    chosen.collect()
}

/// Makes the destination's topic like the source's, apart from `overrides`.
pub fn prepare(
    Clients { source, destination }: &mut Clients,
    topic: &ChosenTopic,
    replication_factor: Option<i16>,
    overrides: &[(String, String)],
) -> anyhow::Result<()> {
    let (name, count) = (topic.source.name.as_str(), topic.source.partitions.len());
    let resource = ConfigResource::Topic(name);
    let own = source.own_settings(name).context(SOURCE)?;
    let settings = source.settings(resource).context(SOURCE)?.into_iter();
    let defaults = settings.filter(|it| COPIED_DEFAULTS.contains(&it.name.as_str()));
    let mut wanted = BTreeMap::from_iter(defaults.filter_map(|it| Some((it.name, it.value?))));

    if topic.existing_partitions == 0 {
        destination.create_topic(name, Some(count as i32), replication_factor, &[])?;
    } else if topic.existing_partitions < count {
        destination.create_partitions(name, count as i32)?;
    }
    destination.await_partitions(name, count)?;
    let present = destination.settings(resource)?.into_iter();
    let present = BTreeMap::from_iter(present.map(|it| (it.name, it.value)));
    wanted.retain(|key, value| present.get(key).is_some_and(|it| it.as_ref() != Some(value)));
    for (key, value) in own {
        if NOT_COPIED.iter().any(|prefix| key.starts_with(prefix)) {
            continue;
        }
        if !present.contains_key(&key) {
            warn(format!(
                "topic {} has the unknown setting {key}, which is left out",
                Quoted(name)
            ));
        } else {
            wanted.insert(key, value);
        }
    }
    // The registry refuses writes if retention applies to its topic.
    wanted.extend(overrides.iter().filter(|_| name != SCHEMAS).cloned());
    let changes = Vec::from_iter(wanted.iter().map(|(key, value)| (&**key, Some(&**value))));
    if !changes.is_empty() {
        destination.change_settings(resource, &changes)?;
    }
    Ok(())
}
