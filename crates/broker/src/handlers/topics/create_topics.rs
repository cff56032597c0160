//! CreateTopics: creates topics, or only checks that it could.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;

use clattering_metadata::Operation::{Create, DescribeConfigs};
use clattering_metadata::Resource::{Cluster, Topic};
use clattering_protocol::messages::create_topics_response::CreatableTopicResult;
use clattering_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse, TopicName};

use crate::api::{Api, Authorized, Call, Gate, SelectorKind, by_item, topic_denied};
use crate::handlers::metadata_change::change_metadata;
use crate::services::faults::RequestPart;

by_item!(CreateTopicsRequest: topics => topics,
    |it, result| RequestPart::topic(&it.name), result.name = it.name.clone());

impl Api for CreateTopicsRequest {
    const VERSIONS: RangeInclusive<i16> = 2..=7;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Topic];
    const REFUSED_OVER_QUOTA_SINCE: i16 = 6;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        let gate = gate.amend(|reply, rights| {
            let created = reply.topics.iter_mut().filter(|topic| topic.error_code == 0);
            for topic in created.filter(|it| !rights.allows(DescribeConfigs, Topic(&it.name))) {
                (topic.num_partitions, topic.replication_factor) = (-1, -1);
                (topic.configs, topic.topic_config_error_code) = (Some(Vec::new()), topic_denied());
            }
        });
        if gate.rights.allows(Create, Cluster) {
            return Ok(gate);
        }
        // The handler refuses a repeated name, whoever sends it.
        let mut seen = HashSet::new();
        let names = gate.request.topics.iter().map(|topic| topic.name.as_str());
        let repeated: HashSet<_> =
            names.filter(|name| !seen.insert(*name)).map(String::from).collect();
        gate.require_unless(Create, |it| matches!(it, Topic(name) if repeated.contains(name)))
    }

    fn mutated_topics(&self, _: &Call<'_>) -> BTreeSet<TopicName> {
        self.topics.iter().map(|it| it.name.clone()).collect()
    }

    async fn handle(call: Call<'_>, request: Self) -> CreateTopicsResponse {
        let new_id = |name: &str| call.env.random.topic_id(name);
        let mut response = change_metadata!(call, create_topics(&request, new_id), topics);
        // A topic that was not created has no id, size or settings.
        for result in response.topics.iter_mut().filter(|result| result.num_partitions > 0) {
            if result.error_code != 0 {
                *result = CreatableTopicResult::default()
                    .with_name(result.name.clone())
                    .with_error_code(result.error_code)
                    .with_error_message(result.error_message.take());
            }
        }
        response
    }
}
