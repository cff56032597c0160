//! Drives the group coordinators: one for each partition of `__consumer_offsets`.

mod shard;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use clattering_coordinator::{
    Assignor, GroupConfig, MigrationPolicy, Request, Response, partition_for,
};
use clattering_metadata::{CONSUMER_OFFSETS, Settings};
use clattering_protocol::{Encodable, ErrorCode};
use clattering_records::TopicId;
use parking_lot::RwLock;

use self::shard::{Answer, Shard};
use crate::api::Call;
use crate::node::Node;
use crate::state_log::StateLog;

const MAX_GATHERED_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct Groups {
    hosted: RwLock<Arc<Hosted>>,
    /// The members of all consumer groups, which share one budget of heartbeats.
    consumer_members: AtomicUsize,
}

#[derive(Default)]
struct Hosted {
    /// `None` until a client first looks for a coordinator, which creates the topic.
    offsets_topic: Option<TopicId>,
    shards: Vec<Arc<Shard>>,
}

impl Groups {
    pub(crate) fn are_hosted(&self) -> bool {
        self.hosted.read().offsets_topic.is_some()
    }

    /// Catches up with the catalog. Calls must not overlap. Blocks while coordinators load.
    pub(crate) fn follow_topics(&self, node: &Arc<Node>) {
        let topics = node.catalog.topics();
        let topic = topics.named(CONSUMER_OFFSETS);
        let offsets_topic = topic.map(|topic| topic.metadata.id);
        let hosted = self.hosted.read().clone();
        if hosted.offsets_topic == offsets_topic {
            return hosted.shards.iter().for_each(|shard| shard.topics_changed(node));
        }
        hosted.shards.iter().for_each(|shard| shard.retire(node));
        let shards = topic.iter().flat_map(|topic| {
            topic.partitions().map(|(index, partition)| {
                let segment_bytes = topic.config.segment_bytes as u64;
                let log = StateLog::new(partition.log.clone(), partition.epoch, segment_bytes);
                Shard::start(node, index, log)
            })
        });
        let hosted = Hosted { offsets_topic, shards: shards.collect() };
        *self.hosted.write() = Arc::new(hosted);
    }

    /// Gives a request to its group's coordinator at once. The result waits for the reply.
    pub(crate) fn submit<'a>(
        &self,
        call: &Call<'a>,
        request: Request,
    ) -> impl Future<Output = Response> + use<'a> {
        let hosted = self.hosted.read().clone();
        let count = i32::try_from(hosted.shards.len()).unwrap_or(i32::MAX);
        let index = request.group_id().map_or(0, |group_id| partition_for(group_id, count));
        let answer = match hosted.shards.get(index as usize) {
            Some(shard) => shard.submit(call, request),
            None => Answer::ready(request.error_response(call.version, ErrorCode::NotCoordinator)),
        };
        answer.response(call.version, &call.client.leaving)
    }

    /// Answers the parts of one request in turn. A short request can name a large group many
    /// times, so once the answers fill a response, the remaining parts are refused.
    pub(crate) async fn ask_each<T: Encodable>(
        &self,
        call: &Call<'_>,
        requests: impl Iterator<Item = Request>,
        unwrap: impl Fn(Response) -> T,
    ) -> Vec<T> {
        let mut answers = Vec::new();
        let mut bytes = 0;
        for request in requests {
            let answer = unwrap(if bytes < MAX_GATHERED_BYTES {
                self.submit(call, request).await
            } else {
                request.error_response(call.version, ErrorCode::MessageTooLarge)
            });
            bytes += size_of::<T>() + answer.compute_size(call.version).unwrap_or(0);
            answers.push(answer);
        }
        answers
    }

    /// Gives a request to every coordinator.
    pub(crate) async fn ask_all(&self, call: &Call<'_>, request: Request) -> Vec<Response> {
        let hosted = self.hosted.read().clone();
        let mut responses = Vec::new();
        for shard in &hosted.shards {
            let answer = shard.submit(call, request.clone());
            responses.push(answer.response(call.version, &call.client.leaving).await);
        }
        responses
    }
}

/// Has every coordinator remove old offsets, once per check interval.
pub(crate) async fn expire_offsets(node: Arc<Node>) {
    loop {
        tokio::time::sleep(node.settings.offsets_retention_check_interval).await;
        let hosted = node.groups.hosted.read().clone();
        for shard in &hosted.shards {
            shard.expire(&node);
            tokio::task::yield_now().await;
        }
    }
}

fn config(settings: &Settings) -> GroupConfig {
    GroupConfig {
        min_session_timeout: settings.group_min_session_timeout,
        max_session_timeout: settings.group_max_session_timeout,
        initial_rebalance_delay: settings.group_initial_rebalance_delay,
        max_size: settings.group_max_size,
        offset_metadata_max_bytes: settings.offset_metadata_max_bytes,
        commit_max_bytes: settings.topic_defaults.max_message_bytes,
        offsets_retention: settings.offsets_retention,
        consumer_session_timeout: settings.group_consumer_session_timeout,
        consumer_heartbeat_interval: settings.group_consumer_heartbeat_interval,
        consumer_max_size: settings.group_consumer_max_size,
        assignors: settings
            .group_consumer_assignors
            .iter()
            .filter_map(|name| Assignor::named(name))
            .collect(),
        migration_policy: MigrationPolicy {
            upgrade: settings.group_consumer_may_upgrade,
            downgrade: settings.group_consumer_may_downgrade,
        },
    }
}
