//! ListGroups: the groups of this node's coordinators. A client asks every broker.

use std::ops::RangeInclusive;

use clattering_coordinator::Request;
use clattering_metadata::Operation::Describe;
use clattering_metadata::Resource::{Cluster, Group};
use clattering_protocol::messages::{ListGroupsRequest, ListGroupsResponse};

use super::forward::{expect_response, forward_to};
use super::pause_tag;
use crate::api::{Api, Authorized, Call, Gate, top_level_error};

top_level_error!(ListGroupsRequest);

impl Api for ListGroupsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        Ok(gate.amend(|reply, rights| {
            if !rights.allows(Describe, Cluster) {
                reply.groups.retain(|group| rights.allows(Describe, Group(&group.group_id)));
            }
        }))
    }

    async fn handle(call: Call<'_>, request: Self) -> ListGroupsResponse {
        let mut all = ListGroupsResponse::default();
        let coordinators =
            match call.services.groups.coordinators.for_listing(&call.services.peers).await {
                Ok(coordinators) => coordinators,
                Err(error) => return all.with_error_code(error.code()),
            };
        for coordinator in coordinators {
            let response =
                forward_to(&call, Some(coordinator), Request::List(request.clone()), None);
            let part = expect_response!(List, response.await);
            if part.error_code != 0 {
                return part;
            }
            all.groups.extend(part.groups);
        }
        let entries = all.groups.iter_mut().map(|it| (&it.group_id, &mut it.unknown_tagged_fields));
        pause_tag::add(&call, &request.unknown_tagged_fields, entries);
        all
    }
}
