//! Prometheus text: the broker's own counts, and gauges that are read off its state at each scrape.
//!
//! Those that kafka_exporter has go by its names.

use std::time::{Duration, Instant};

use clattering_broker::{Control, LogReport};
use clattering_metadata::CLUSTER_METADATA;
use clattering_protocol::Printable;
use prometheus::{Gauge, GaugeVec, Opts, Registry, Result, TextEncoder};

/// The most that one scrape spends on finding out the lag in seconds.
const DATING_TIME: Duration = Duration::from_secs(2);
const GROUP: &str = "consumergroup";
const PARTITION: [&str; 2] = ["topic", "partition"];
const COMMIT: [&str; 3] = [GROUP, "topic", "partition"];

/// Blocks.
pub(crate) fn scrape(broker: &Control) -> Result<String> {
    let registry = Registry::new();
    add_topics(&registry, broker)?;
    add_groups(&registry, broker)?;
    if let Some(bytes) = broker.free_bytes() {
        let free =
            Gauge::new("clattering_disk_free_bytes", "Room on the data directory's volume.")?;
        free.set(bytes as f64);
        registry.register(Box::new(free))?;
    }
    TextEncoder::new().encode_to_string(&[broker.meters(), registry.gather()].concat())
}

fn gauge(
    registry: &Registry,
    name: &str,
    help: &str,
    labels: &[&str],
) -> Result<impl Fn(&[&str], f64) + use<>> {
    let gauges = GaugeVec::new(Opts::new(name, help), labels)?;
    registry.register(Box::new(gauges.clone()))?;
    Ok(move |labels: &[&str], value| gauges.with_label_values(labels).set(value))
}

fn add_topics(registry: &Registry, broker: &Control) -> Result<()> {
    let partitions =
        gauge(registry, "kafka_topic_partitions", "The partitions of a topic.", &["topic"])?;
    let size = gauge(
        registry,
        "clattering_topic_size_bytes",
        "The size of a topic's segments.",
        &["topic"],
    )?;
    let start = gauge(
        registry,
        "kafka_topic_partition_oldest_offset",
        "The first offset of a partition.",
        &PARTITION,
    )?;
    let end = gauge(
        registry,
        "kafka_topic_partition_current_offset",
        "The offset after its last record.",
        &PARTITION,
    )?;
    let damaged = gauge(
        registry,
        "clattering_partition_damaged",
        "1 for a partition that needs an operator. Others are left out.",
        &PARTITION,
    )?;
    broker.metadata_trouble().inspect(|_| damaged(&[CLUSTER_METADATA, "0"], 1.0));
    for topic in broker.topics() {
        let name = &*topic.metadata.name;
        partitions(&[name], topic.partitions.len() as f64);
        size(&[name], topic.partitions.iter().map(|it| it.bytes as f64).sum());
        for (index, LogReport { view, trouble, .. }) in topic.partitions.iter().enumerate() {
            start(&[name, &index.to_string()], view.log_start.0 as f64);
            end(&[name, &index.to_string()], view.high_watermark.0 as f64);
            trouble.as_ref().inspect(|_| damaged(&[name, &index.to_string()], 1.0));
        }
    }
    Ok(())
}

fn add_groups(registry: &Registry, broker: &Control) -> Result<()> {
    let members =
        gauge(registry, "kafka_consumergroup_members", "The members of a group.", &[GROUP])?;
    let committed =
        gauge(registry, "kafka_consumergroup_current_offset", "A group's commit.", &COMMIT)?;
    let lag =
        gauge(registry, "kafka_consumergroup_lag", "The offsets after a group's commit.", &COMMIT)?;
    let seconds = gauge(
        registry,
        "clattering_consumergroup_lag_seconds",
        "The age of the first record after a commit.",
        &COMMIT,
    )?;
    let deadline = Instant::now() + DATING_TIME;
    for id in broker.group_ids() {
        let Some(mut report) = broker.group(&id) else { continue };
        report.partitions.retain(|_, partition| partition.commit.is_some());
        broker.date_backlog(&mut report, deadline);
        // The format has an escape for a line break, and for no other control character.
        let id =
            Vec::from_iter(id.split('\n').map(|line| Printable::of(line).to_string())).join("\n");
        members(&[&id], report.view.members.len() as f64);
        for ((topic, index), partition) in &report.partitions {
            let labels = [&*id, topic, &index.to_string()];
            partition.commit.inspect(|commit| committed(&labels, commit.offset.0 as f64));
            partition.lag().inspect(|offsets| lag(&labels, *offsets as f64));
            partition.backlog.age().inspect(|age| seconds(&labels, age.as_secs_f64()));
        }
    }
    Ok(())
}
