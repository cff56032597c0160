//! DeleteGroups: removes groups that have no members, with their offsets.

use std::ops::RangeInclusive;

use clattering_coordinator::Request;
use clattering_metadata::Operation::Delete;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::delete_groups_response::DeletableGroupResult;
use clattering_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse, GroupId};
use futures_util::StreamExt;
use indexmap::IndexSet;

use super::forward::{expect_response, forward};
use super::share_topics::{not_stored, topics_of_empty_group};
use crate::api::{Api, Authorized, Call, Gate, SelectorKind, by_item};
use crate::services::faults::RequestPart;

/// This many deletions are under way at a time, so that they share syncs.
const CONCURRENT_DELETIONS: usize = 1024;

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
        let deletions = futures_util::stream::iter(distinct).map(|id| delete(&call, id));
        let results = deletions.buffered(CONCURRENT_DELETIONS).collect().await;
        DeleteGroupsResponse::default().with_results(results)
    }
}

/// A share group goes only after its state. So a crash in between leaves a group that can be deleted
/// again, and never state that a new group of that name would inherit.
async fn delete(call: &Call<'_>, id: GroupId) -> DeletableGroupResult {
    let _fence = call.services.groups.join_fences.raise(&id);
    let outcome = match call.services.groups.is_share_group(&id) {
        Ok(true) => Box::pin(delete_share_state(call, &id)).await,
        other => other.map(drop),
    };
    match outcome {
        Ok(()) => expect_response!(Delete, forward(call, Request::Delete(id)).await),
        Err(error) => {
            DeletableGroupResult::default().with_group_id(id).with_error_code(error.code())
        }
    }
}

async fn delete_share_state(call: &Call<'_>, id: &GroupId) -> Result<(), ErrorCode> {
    topics_of_empty_group(call, id).await.map_err(|refusal| refusal.code)?;
    call.services.share_partitions.delete(id, None).await.map_err(|cause| not_stored(cause).code)
}
