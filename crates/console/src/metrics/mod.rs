//! Prometheus text: the broker's own counters, and gauges that are read from its state at each
//! scrape.
//!
//! A metric that kafka_exporter also has goes by the same name. A value that is not known is left
//! out.

mod exposition;
mod placement;
mod quotas;
mod share_groups;

use std::sync::Arc;
use std::time::Duration;

use clattering_broker::{Control, GroupReport, LogReport, NoMajority};
use clattering_metadata::CLUSTER_METADATA;
use clattering_protocol::{Printable, is_hidden};
use indexmap::IndexSet;
use prometheus::TextEncoder;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use self::exposition::Exposition;
use self::share_groups::ShareReading;

/// One scrape spends at most this long on reading timestamps for the lag in seconds.
const LAG_LOOKUP_TIME: Duration = Duration::from_secs(2);
const GROUP: &str = "consumergroup";
const PARTITION: [&str; 2] = ["topic", "partition"];
const COMMIT: [&str; 3] = [GROUP, "topic", "partition"];

/// A group, as its coordinator sees it.
#[derive(Serialize, Deserialize)]
pub(crate) struct GroupReading {
    id: String,
    members: usize,
    commits: Vec<CommitReading>,
    /// A node of an older version sends no such list.
    #[serde(default)]
    paused: Vec<(String, i32)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    shares: Vec<ShareReading>,
}

/// The format has an escape for a line break, and for no other control character.
fn label(text: &str) -> String {
    if !text.contains(is_hidden) {
        return text.to_owned();
    }
    Vec::from_iter(text.split('\n').map(|line| Printable::of(line).to_string())).join("\n")
}

#[derive(Serialize, Deserialize)]
struct CommitReading {
    topic: Arc<str>,
    index: i32,
    offset: i64,
    lag: Option<i64>,
    age: Option<Duration>,
}

/// Renders all metrics, and returns the text in pieces. `unavailable` counts the coordinators whose
/// groups are not among `groups`. This call blocks.
pub(crate) fn scrape(
    broker: &Control,
    mut groups: Vec<GroupReading>,
    unavailable: usize,
    no_majority: Option<NoMajority>,
) -> prometheus::Result<Vec<String>> {
    // Two nodes may list a group that has just moved, and two ids may have the same label.
    groups.iter_mut().for_each(|group| group.id = label(&group.id));
    groups.sort_unstable_by(|a, b| a.id.cmp(&b.id));
    groups.dedup_by(|a, b| a.id == b.id);
    let text = Exposition::default();
    add_topics(&text, broker, no_majority.is_none());
    share_groups::add(&text, &groups);
    add_groups(&text, groups, unavailable);
    placement::add(&text, broker, no_majority.is_none());
    add_replicas(&text, broker, no_majority);
    quotas::add(&text, broker);
    let free =
        text.gauge("clattering_disk_free_bytes", "Room on the data directory's volume.", &[]);
    broker.free_bytes().inspect(|bytes| free(&[], *bytes as f64));
    let counted = TextEncoder::new().encode_to_string(&broker.metrics())?;
    Ok([counted].into_iter().chain(text.finish()).collect())
}

fn add_topics(text: &Exposition, broker: &Control, has_majority: bool) {
    let partitions = text.gauge("kafka_topic_partitions", "The partitions of a topic.", &["topic"]);
    let size =
        text.gauge("clattering_topic_size_bytes", "The size of a topic's segments.", &["topic"]);
    let start = text.gauge(
        "kafka_topic_partition_oldest_offset",
        "The first offset of a partition.",
        &PARTITION,
    );
    let end = text.gauge(
        "kafka_topic_partition_current_offset",
        "The offset after its last record.",
        &PARTITION,
    );
    let damaged = text.gauge(
        "clattering_partition_damaged",
        "1 for a partition that needs an operator. Others are left out.",
        &PARTITION,
    );
    broker.metadata_storage_error().inspect(|_| damaged(&[CLUSTER_METADATA, "0"], 1.0));
    let mut topics = broker.topics();
    if has_majority {
        Handle::current().block_on(broker.read_remote_logs(&mut topics));
    }
    for topic in topics {
        let name = &*topic.metadata.name;
        partitions(&[name], topic.partitions.len() as f64);
        let bytes: Option<u64> = topic.partitions.iter().map(|it| Some(it.log?.bytes)).sum();
        bytes.inspect(|bytes| size(&[name], *bytes as f64));
        for (index, LogReport { log, trouble, .. }) in topic.partitions.iter().enumerate() {
            if let Some(log) = log {
                start(&[name, &index.to_string()], log.view.log_start.0 as f64);
                end(&[name, &index.to_string()], log.view.high_watermark.0 as f64);
            }
            trouble.as_ref().inspect(|_| damaged(&[name, &index.to_string()], 1.0));
        }
    }
}

fn add_replicas(text: &Exposition, broker: &Control, no_majority: Option<NoMajority>) {
    let has_majority = text.gauge(
        "clattering_has_majority",
        "1 while this node is in contact with a majority of its cluster.",
        &[],
    );
    let brokers = text.gauge("kafka_brokers", "The nodes that are known to be alive.", &[]);
    let of_partition = |name, help| text.gauge(name, help, &PARTITION);
    let leader =
        of_partition("kafka_topic_partition_leader", "The id of a partition's leader, or -1.");
    let replicas = of_partition("kafka_topic_partition_replicas", "How many replicas it has.");
    let in_sync =
        of_partition("kafka_topic_partition_in_sync_replica", "How many of them are in sync.");
    let is_short =
        of_partition("kafka_topic_partition_under_replicated_partition", "1 unless all are.");
    let is_preferred = of_partition(
        "kafka_topic_partition_leader_is_preferred",
        "1 if its first replica is its leader.",
    );
    let info = text.gauge("kafka_broker_info", "1 for each live node.", &["id", "address"]);
    let lag = text.gauge(
        "clattering_replica_lag_entries",
        "The committed Raft entries that a replica has yet to store, as the shard's leader knows.",
        &["shard", "node"],
    );
    for replica in broker.replica_lags() {
        lag(&[&replica.shard.to_string(), &replica.node.to_string()], replica.entries as f64);
    }
    has_majority(&[], no_majority.is_none().into());
    let mut live = broker.nodes();
    live.retain(|node| match &no_majority {
        Some(no_majority) => no_majority.answering.contains(&node.id),
        None => node.is_live,
    });
    brokers(&[], live.len() as f64);
    for node in live {
        let own = broker.address().filter(|_| node.id == broker.node_id());
        let address = node.address.as_ref().or(own).map(ToString::to_string);
        info(&[&node.id.to_string(), &address.unwrap_or_default()], 1.0);
    }
    for topic in broker.topics() {
        for (index, LogReport { leadership, .. }) in topic.partitions.iter().enumerate() {
            let labels = [&*topic.metadata.name, &index.to_string()];
            leader(
                &labels,
                leadership.leader.filter(|_| no_majority.is_none()).unwrap_or(-1).into(),
            );
            replicas(&labels, leadership.replicas.len() as f64);
            if no_majority.is_none() {
                is_preferred(
                    &labels,
                    (leadership.leader == leadership.replicas.first().copied()).into(),
                );
                in_sync(&labels, leadership.in_sync.len() as f64);
                is_short(&labels, (leadership.in_sync.len() < leadership.replicas.len()).into());
            }
        }
    }
}

fn add_groups(text: &Exposition, groups: Vec<GroupReading>, unavailable: usize) {
    let missing = text.gauge(
        "clattering_unavailable_group_coordinators",
        "The partitions of __consumer_offsets whose groups this scrape lacks.",
        &[],
    );
    missing(&[], unavailable as f64);
    let members = text.gauge("kafka_consumergroup_members", "The members of a group.", &[GROUP]);
    let committed = text.gauge("kafka_consumergroup_current_offset", "A group's commit.", &COMMIT);
    let lag = text.gauge(
        "kafka_consumergroup_lag",
        "The offsets that a group has yet to finish.",
        &COMMIT,
    );
    let seconds = text.gauge(
        "clattering_consumergroup_lag_seconds",
        "The age of the first record that a group has yet to finish.",
        &COMMIT,
    );
    let paused = text.gauge(
        "clattering_consumergroup_paused",
        "1 for a partition that is paused for a group. Others are left out.",
        &COMMIT,
    );
    let of_topic = |name, help| text.gauge(name, help, &[GROUP, "topic"]);
    let committed_sum =
        of_topic("kafka_consumergroup_current_offset_sum", "The sum of its commits in a topic.");
    let lag_sum = of_topic("kafka_consumergroup_lag_sum", "The sum of its lags in a topic.");
    for group in groups {
        let id = group.id;
        for commits in group.commits.chunk_by(|a, b| a.topic == b.topic) {
            let labels = [&*id, &commits[0].topic];
            committed_sum(&labels, commits.iter().map(|it| it.offset as f64).sum());
            let lags = commits.iter().map(|it| Some(it.lag? as f64));
            lags.sum::<Option<f64>>().inspect(|sum| lag_sum(&labels, *sum));
        }
        for shares in group.shares.chunk_by(|a, b| a.topic == b.topic) {
            lag_sum(&[&id, &shares[0].topic], shares.iter().map(|it| it.lag as f64).sum());
        }
        members(&[&id], group.members as f64);
        for (topic, index) in group.paused {
            paused(&[&id, &topic, &index.to_string()], 1.0);
        }
        for commit in group.commits {
            let labels = [&*id, &commit.topic, &commit.index.to_string()];
            committed(&labels, commit.offset as f64);
            commit.lag.inspect(|count| lag(&labels, *count as f64));
            commit.age.inspect(|age| seconds(&labels, age.as_secs_f64()));
        }
        // A start offset is no commit, and says little about progress, so it has a metric of its own.
        for share in group.shares {
            let labels = [&*id, &share.topic, &share.index.to_string()];
            lag(&labels, share.lag as f64);
            share.age.inspect(|age| seconds(&labels, age.as_secs_f64()));
        }
    }
}

/// Reads the groups that this node coordinates. This call blocks.
pub(crate) fn read_groups(broker: &Control) -> Vec<GroupReading> {
    // The groups share each topic's name.
    let mut names = IndexSet::new();
    let read = |id: String, report: GroupReport| {
        let paused = report.partitions.iter().filter(|(_, it)| it.is_paused);
        let paused = paused.map(|((topic, index), _)| (topic.to_string(), *index)).collect();
        let commits = report.partitions.iter().filter_map(|((topic, index), it)| {
            let (offset, lag, age) = (it.commit?.offset.0, it.lag(), it.backlog.age());
            let (place, _) = names.insert_full(topic.clone());
            Some(CommitReading { topic: names[place].clone(), index: *index, offset, lag, age })
        });
        GroupReading {
            id,
            members: report.view.members.len(),
            commits: commits.collect(),
            paused,
            shares: report.partitions.iter().filter_map(ShareReading::of).collect(),
        }
    };
    Handle::current().block_on(broker.map_groups(Some(LAG_LOOKUP_TIME), read))
}
