//! DeleteGroups: removes groups that have no members, with their offsets.

use std::ops::RangeInclusive;

use clattering_coordinator::Request;
use clattering_metadata::Operation::Delete;
use clattering_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};
use indexmap::IndexSet;

use super::forward::{expect_response, forward};
use crate::api::{Api, Authorized, Call, Gate, SelectorKind, by_item};
use crate::services::faults::RequestPart;

by_item!(DeleteGroupsRequest: groups_names => results,
    |id, result| RequestPart::group(id), result.group_id = id.clone());

impl Api for DeleteGroupsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=3;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Group];

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require_of_each(Delete)
    }

    async fn handle(call: Call<'_>, request: Self) -> DeleteGroupsResponse {
        let distinct: IndexSet<_> = request.groups_names.into_iter().collect();
        // All are submitted before any is awaited, so that they share syncs.
        let submit = |group_id| forward(&call, Request::Delete(group_id));
        let deletions: Vec<_> = distinct.into_iter().map(submit).collect();
        let mut response = DeleteGroupsResponse::default();
        for deletion in deletions {
            response.results.push(expect_response!(Delete, deletion.await));
        }
        response
    }
}
