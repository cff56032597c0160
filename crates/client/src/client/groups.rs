//! Listing, describing and deleting groups.

use std::collections::BTreeMap;

use bytes::Bytes;
use clattering_protocol::messages::{
    ConsumerGroupDescribeRequest, DeleteGroupsRequest, DescribeGroupsRequest, ListGroupsRequest,
    ShareGroupDescribeRequest,
};
use clattering_protocol::{ErrorCode, PAUSE_TAG, StrBytes, consumer};

use crate::client::{Route, text};
use crate::error::{check, check_with, only};
use crate::{Client, Error, Partition, Result};

pub(crate) const CONSUMER_PROTOCOL_TYPE: &str = "consumer";

#[derive(Clone, Debug)]
pub struct GroupSummary {
    pub id: String,
    /// The protocol is `classic`, `consumer` or `share`.
    pub protocol: String,
    pub state: String,
    /// These partitions are paused. It is `None` unless the group has a pause.
    pub paused: Option<Vec<Partition>>,
}

#[derive(Clone, Debug)]
pub struct Group {
    pub summary: GroupSummary,
    pub assignor: String,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub member_id: String,
    pub instance_id: Option<String>,
    pub client_id: String,
    pub host: String,
    pub partitions: Vec<Partition>,
}

/// DescribeGroups and ConsumerGroupDescribe give these fields the same names.
macro_rules! member {
    ($described:expr, $instance_id:ident, $partitions:expr) => {
        Member {
            member_id: $described.member_id.to_string(),
            instance_id: $described.$instance_id.as_ref().map(StrBytes::to_string),
            client_id: $described.client_id.to_string(),
            host: $described.client_host.trim_start_matches('/').to_owned(),
            partitions: $partitions,
        }
    };
}

impl Client {
    /// Lists the groups, in the order of their ids.
    pub fn groups(&mut self) -> Result<Vec<GroupSummary>> {
        self.retry(|client| {
            let mut groups = Vec::new();
            for broker in client.broker_ids()? {
                let request =
                    ListGroupsRequest::default().with_unknown_tagged_field(PAUSE_TAG, Bytes::new());
                let reply = client.call(Route::Broker(broker), &request)?;
                check(reply.error_code, "broker", &broker.to_string())?;
                groups.extend(reply.groups.iter().map(|it| {
                    summary(
                        &it.group_id,
                        &it.group_type,
                        &it.group_state,
                        &it.unknown_tagged_fields,
                    )
                }));
            }
            groups.sort_by(|a, b| a.id.cmp(&b.id));
            Ok(groups)
        })
    }

    pub fn group(&mut self, id: &str) -> Result<Group> {
        self.retry(|client| match client.consumer_group(id) {
            Err(failure) if failure.is(ErrorCode::GroupIdNotFound) => {
                client.classic_or_share_group(id)
            }
            outcome => outcome,
        })
    }

    fn classic_or_share_group(&mut self, id: &str) -> Result<Group> {
        match self.classic_group(id) {
            Err(missing) if missing.is(ErrorCode::GroupIdNotFound) => match self.share_group(id) {
                // A broker that lacks the API has no share groups.
                Err(Error::Invalid(_)) => Err(missing),
                outcome => outcome,
            },
            outcome => outcome,
        }
    }

    fn share_group(&mut self, id: &str) -> Result<Group> {
        let request = ShareGroupDescribeRequest::default()
            .with_group_ids(vec![text(id)])
            .with_unknown_tagged_field(PAUSE_TAG, Bytes::new());
        let group = only(self.call(Route::CoordinatorOf(id), &request)?.groups)?;
        check_with(group.error_code, &group.error_message, "group", id)?;
        let members = group.members.iter().map(|member| {
            let topics = member.assignment.topic_partitions.iter();
            Member {
                member_id: member.member_id.to_string(),
                instance_id: None,
                client_id: member.client_id.to_string(),
                host: member.client_host.trim_start_matches('/').to_owned(),
                partitions: topics
                    .flat_map(|it| of_topic(&it.topic_name, &it.partitions))
                    .collect(),
            }
        });
        let summary = summary(id, "share", &group.group_state, &group.unknown_tagged_fields);
        Ok(Group { summary, assignor: group.assignor_name.to_string(), members: members.collect() })
    }

    fn consumer_group(&mut self, id: &str) -> Result<Group> {
        let request = ConsumerGroupDescribeRequest::default()
            .with_group_ids(vec![text(id)])
            .with_unknown_tagged_field(PAUSE_TAG, Bytes::new());
        let group = only(self.call(Route::CoordinatorOf(id), &request)?.groups)?;
        check_with(group.error_code, &group.error_message, "group", id)?;
        let members = group.members.iter().map(|member| {
            let topics = member.assignment.topic_partitions.iter();
            member!(
                member,
                instance_id,
                topics.flat_map(|it| of_topic(&it.topic_name, &it.partitions)).collect()
            )
        });
        let summary = summary(id, "consumer", &group.group_state, &group.unknown_tagged_fields);
        Ok(Group { summary, assignor: group.assignor_name.to_string(), members: members.collect() })
    }

    fn classic_group(&mut self, id: &str) -> Result<Group> {
        let request = DescribeGroupsRequest::default()
            .with_groups(vec![text(id)])
            .with_unknown_tagged_field(PAUSE_TAG, Bytes::new());
        let group = only(self.call(Route::CoordinatorOf(id), &request)?.groups)?;
        check_with(group.error_code, &group.error_message, "group", id)?;
        let has_consumers = group.protocol_type.as_str() == CONSUMER_PROTOCOL_TYPE;
        let members = group.members.iter().map(|member| {
            let partitions = has_consumers.then(|| assigned(&member.member_assignment));
            member!(member, group_instance_id, partitions.unwrap_or_default())
        });
        let summary = summary(id, "classic", &group.group_state, &group.unknown_tagged_fields);
        Ok(Group { summary, assignor: group.protocol_data.to_string(), members: members.collect() })
    }

    pub fn delete_group(&mut self, id: &str) -> Result<()> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![text(id)]);
        self.retry(|client| {
            check(
                only(client.call(Route::CoordinatorOf(id), &request)?.results)?.error_code,
                "group",
                id,
            )
        })
    }
}

/// Decodes the partitions in a classic member's assignment.
pub(crate) fn assigned(assignment: &Bytes) -> Vec<Partition> {
    let topics = consumer::assignment(assignment).unwrap_or_default().assigned_partitions;
    topics.iter().flat_map(|it| of_topic(&it.topic, &it.partitions)).collect()
}

pub(crate) fn of_topic(topic: &str, indexes: &[i32]) -> impl Iterator<Item = Partition> {
    indexes.iter().map(move |index| (topic.to_owned(), *index))
}

fn summary(id: &str, protocol: &str, state: &str, tags: &BTreeMap<i32, Bytes>) -> GroupSummary {
    let paused = tags.get(&PAUSE_TAG).map(assigned);
    GroupSummary { id: id.into(), protocol: protocol.to_lowercase(), state: state.into(), paused }
}
