//! DescribeGroups: the state and the members of classic groups.

use std::ops::RangeInclusive;

use clattering_coordinator::Request;
use clattering_metadata::Operation::Describe;
use clattering_metadata::Resource::Group;
use clattering_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use super::forward::{expect_response, forward_each};
use super::pause_tag;
use crate::api::{Api, Authorized, Call, Gate, SelectorKind, by_item};
use crate::services::faults::RequestPart;

by_item!(DescribeGroupsRequest: groups => groups,
    |id, result| RequestPart::group(id), result.group_id = id.clone());

impl Api for DescribeGroupsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=6;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        Ok(gate.require_of_each(Describe)?.amend(|reply, rights| {
            for group in &mut reply.groups {
                rights.narrow(&mut group.authorized_operations, Group(&group.group_id));
            }
        }))
    }

    async fn handle(call: Call<'_>, request: Self) -> DescribeGroupsResponse {
        let include_authorized_operations = request.include_authorized_operations;
        let requests = request.groups.into_iter();
        let requests =
            requests.map(|group_id| Request::Describe { group_id, include_authorized_operations });
        let mut groups = forward_each(&call, requests, |it| expect_response!(Describe, it)).await;
        let entries = groups.iter_mut().map(|it| (&it.group_id, &mut it.unknown_tagged_fields));
        pause_tag::add(&call, &request.unknown_tagged_fields, entries);
        DescribeGroupsResponse::default().with_groups(groups)
    }
}
