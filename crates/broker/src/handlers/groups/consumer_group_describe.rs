//! ConsumerGroupDescribe (KIP-848): the state, the members and the assignments of consumer groups.

use std::ops::RangeInclusive;

use clattering_coordinator::Request;
use clattering_metadata::Operation::Describe;
use clattering_metadata::Resource::{Group, Topic};
use clattering_protocol::messages::consumer_group_describe_response::DescribedGroup;
use clattering_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};

use super::forward::{expect_response, forward_each};
use super::pause_tag;
use crate::api::{Api, Authorized, Call, Gate, SelectorKind, by_item, topic_denied};
use crate::services::faults::RequestPart;

by_item!(ConsumerGroupDescribeRequest: group_ids => groups,
    |id, result| RequestPart::group(id), result.group_id = id.clone());

impl Api for ConsumerGroupDescribeRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        Ok(gate.require_of_each(Describe)?.amend(|reply, rights| {
            for group in &mut reply.groups {
                rights.narrow(&mut group.authorized_operations, Group(&group.group_id));
                let assignments =
                    group.members.iter().flat_map(|it| [&it.assignment, &it.target_assignment]);
                let sees_all = assignments
                    .flat_map(|assignment| &assignment.topic_partitions)
                    .all(|topic| rights.allows_or_logs(Describe, Topic(&topic.topic_name)));
                if !sees_all {
                    let message = "The group has a topic that this client may not describe.";
                    *group = DescribedGroup::default()
                        .with_group_id(group.group_id.clone())
                        .with_error_code(topic_denied())
                        .with_error_message(Some(message.into()));
                }
            }
        }))
    }

    async fn handle(call: Call<'_>, request: Self) -> ConsumerGroupDescribeResponse {
        let include_authorized_operations = request.include_authorized_operations;
        let describe =
            |group_id| Request::DescribeConsumer { group_id, include_authorized_operations };
        let requests = request.group_ids.into_iter().map(describe);
        let unwrap = |response| expect_response!(DescribeConsumer, response);
        let mut groups = forward_each(&call, requests, unwrap).await;
        let entries = groups.iter_mut().map(|it| (&it.group_id, &mut it.unknown_tagged_fields));
        pause_tag::add(&call, &request.unknown_tagged_fields, entries);
        ConsumerGroupDescribeResponse::default().with_groups(groups)
    }
}
