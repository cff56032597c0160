//! What a test asks a broker from outside any group: topics, offsets, groups and whole logs.

use std::collections::BTreeMap;

use rdkafka::admin::{
    AdminClient, AdminOptions, ConfigEntry, NewPartitions, NewTopic, ResourceSpecifier,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use crate::broker::client_config;
use crate::{Broker, Record, TIMEOUT, wait_until};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupDescription {
    pub state: String,
    pub protocol_type: String,
    pub protocol: String,
    /// The members, in the order of their client ids.
    pub members: Vec<MemberDescription>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MemberDescription {
    pub client_id: String,
    pub member_id: String,
    pub host: String,
}

pub struct Admin {
    address: String,
    client: AdminClient<DefaultClientContext>,
}

impl Admin {
    pub fn new(broker: &Broker) -> Self {
        Self::at(broker.address())
    }

    pub fn at(address: &str) -> Self {
        let client = client_config(address, &[]).create().expect("the settings are valid");
        Self { address: address.to_owned(), client }
    }

    pub fn create_topic(&self, topic: &NewTopic) -> Result<(), RDKafkaErrorCode> {
        let results = pollster::block_on(self.client.create_topics([topic], &options()));
        only(results).map(drop).map_err(|(_, code)| code)
    }

    pub fn delete_topic(&self, topic: &str) -> Result<(), RDKafkaErrorCode> {
        let results = pollster::block_on(self.client.delete_topics(&[topic], &options()));
        only(results).map(drop).map_err(|(_, code)| code)
    }

    /// Replaces all the settings of a topic with this one.
    pub fn set_topic_config(&self, topic: &str, key: &str, value: &str) {
        let change =
            rdkafka::admin::AlterConfig::new(ResourceSpecifier::Topic(topic)).set(key, value);
        only(pollster::block_on(self.client.alter_configs([&change], &options())))
            .expect("it is valid");
    }

    pub fn delete_group(&self, group: &str) -> Result<(), RDKafkaErrorCode> {
        let results = pollster::block_on(self.client.delete_groups(&[group], &options()));
        only(results).map(drop).map_err(|(_, code)| code)
    }

    /// Raises a topic's number of partitions to `count`.
    pub fn add_partitions(&self, topic: &str, count: usize) -> Result<(), RDKafkaErrorCode> {
        let request = NewPartitions::new(topic, count);
        let results = pollster::block_on(self.client.create_partitions([&request], &options()));
        only(results).map(drop).map_err(|(_, code)| code)
    }

    /// Commits an offset for each partition of `topic`, from outside a group that has no members.
    pub fn commit(&self, group: &str, topic: &str, offset: i64) {
        let mut offsets = self.all_partitions(topic);
        offsets.set_all_offsets(Offset::Offset(offset)).unwrap();
        self.consumer(group).commit(&offsets, CommitMode::Sync).expect("the commit is accepted");
    }

    /// Returns every setting of a topic or a broker, by name.
    pub fn configs(&self, resource: ResourceSpecifier) -> BTreeMap<String, ConfigEntry> {
        let results = pollster::block_on(self.client.describe_configs([&resource], &options()));
        let entries = only(results).expect("the resource exists").entries;
        entries.into_iter().map(|entry| (entry.name.clone(), entry)).collect()
    }

    /// Returns a topic's number of partitions, if the topic exists. The call never creates the
    /// topic.
    pub fn partition_count(&self, topic: &str) -> Option<usize> {
        let metadata = self.client.inner().fetch_metadata(None, TIMEOUT).expect("metadata arrives");
        let found = metadata.topics().iter().find(|candidate| candidate.name() == topic);
        found.map(|topic| topic.partitions().len())
    }

    /// Returns a partition's first offset, and the offset after its last record.
    pub fn watermarks(&self, topic: &str, partition: i32) -> (i64, i64) {
        self.client.inner().fetch_watermarks(topic, partition, TIMEOUT).expect("offsets arrive")
    }

    /// Returns the first offset at or after `timestamp_ms`, or `Offset::End` if there is none.
    pub fn offset_for_time(&self, topic: &str, partition: i32, timestamp_ms: i64) -> Offset {
        let mut query = TopicPartitionList::new();
        query.add_partition_offset(topic, partition, Offset::Offset(timestamp_ms)).unwrap();
        let consumer = self.consumer("admin");
        consumer.offsets_for_times(query, TIMEOUT).expect("offsets arrive").elements()[0].offset()
    }

    /// Returns a group's committed offset for each partition of `topic`.
    pub fn committed(&self, group: &str, topic: &str) -> Vec<Option<i64>> {
        let query = self.all_partitions(topic);
        let reply = self.consumer(group).committed_offsets(query, TIMEOUT).expect("offsets arrive");
        let offsets = reply.elements().into_iter().map(|item| {
            item.error().expect("the partition's offset can be fetched");
            item.offset().to_raw().filter(|offset| *offset >= 0)
        });
        offsets.collect()
    }

    /// Describes a classic group, if the broker lists it.
    pub fn group(&self, group: &str) -> Option<GroupDescription> {
        let list = self.client.inner().fetch_group_list(None, TIMEOUT).expect("groups arrive");
        let info = list.groups().iter().find(|info| info.name() == group)?;
        let members = info.members().iter().map(|member| MemberDescription {
            client_id: member.client_id().to_owned(),
            member_id: member.id().to_owned(),
            host: member.client_host().to_owned(),
        });
        let mut members: Vec<_> = members.collect();
        members.sort();
        Some(GroupDescription {
            state: info.state().to_owned(),
            protocol_type: info.protocol_type().to_owned(),
            protocol: info.protocol().to_owned(),
            members,
        })
    }

    /// Waits until a classic group is stable with `size` members.
    #[track_caller]
    pub fn wait_for_stable(&self, group: &str, size: usize) -> GroupDescription {
        let settled =
            |seen: &GroupDescription| seen.state == "Stable" && seen.members.len() == size;
        let what = format!("group {group} to be stable with {size} members");
        wait_until(&what, || self.group(group), |seen| seen.as_ref().is_some_and(settled)).unwrap()
    }

    /// Returns every record of a topic, ordered by partition and then by arrival.
    pub fn read_all(&self, topic: &str) -> Vec<Record> {
        let mut assignment = self.all_partitions(topic);
        assignment.set_all_offsets(Offset::Beginning).unwrap();
        let consumer = self.consumer("admin");
        consumer.assign(&assignment).expect("the assignment is valid");

        let mut records = Vec::new();
        let mut finished = vec![false; assignment.count()];
        // A cluster may still list a node that is down, and librdkafka goes on with another.
        let is_news = |polled: &Option<_>| {
            use RDKafkaErrorCode::BrokerTransportFailure;
            !matches!(polled, Some(Err(KafkaError::MessageConsumption(BrokerTransportFailure))))
        };
        while finished.contains(&false) {
            let polled = wait_until("a node to read from", || consumer.poll(TIMEOUT), is_news);
            match polled.expect("a record or the end of a partition arrives") {
                Ok(message) => records.push(Record::from(message)),
                Err(KafkaError::PartitionEOF(partition)) => finished[partition as usize] = true,
                Err(error) => panic!("reading {topic}: {error}"),
            }
        }
        records.sort_by_key(|record| record.partition);
        records
    }

    fn all_partitions(&self, topic: &str) -> TopicPartitionList {
        let count = self.partition_count(topic).expect("the topic exists");
        let mut list = TopicPartitionList::new();
        list.add_partition_range(topic, 0, count as i32 - 1);
        list
    }

    /// Makes a consumer that does not join `group`, and commits only when told to.
    fn consumer(&self, group: &str) -> BaseConsumer {
        let settings = [
            ("group.id", group),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("fetch.wait.max.ms", "10"),
            ("check.crcs", "true"),
        ];
        client_config(&self.address, &settings).create().expect("the settings are valid")
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT))
}

/// Takes the result for a request's only item.
fn only<T>(results: Result<Vec<T>, KafkaError>) -> T {
    let mut results = results.expect("the broker answers");
    assert_eq!(results.len(), 1, "one item was asked for");
    results.remove(0)
}
