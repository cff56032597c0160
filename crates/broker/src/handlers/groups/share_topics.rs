//! What the APIs of a share group's offsets have in common.

use clattering_coordinator::{Request, ShareTopics, ShareTopicsAction};
use clattering_metadata::Refusal;
use clattering_protocol::messages::GroupId;
use clattering_protocol::{ErrorCode, StrBytes};

use super::forward::{expect_response, forward};
use crate::api::Call;

pub(super) const NO_SUCH_PARTITION: &str = "This server does not host this topic-partition.";
pub(super) const TOPIC_DENIED: &str = "Topic authorization failed.";
const GROUP_DENIED: &str = "Group authorization failed.";

/// Asks the group's coordinator for the partitions in which the group may have state.
pub(super) async fn share_topics(
    call: &Call<'_>,
    group_id: &GroupId,
    action: ShareTopicsAction,
) -> Result<ShareTopics, Refusal> {
    let request = Request::ShareTopics { group_id: group_id.clone(), action };
    expect_response!(ShareTopics, forward(call, request).await)
}

/// Fails unless the group is a share group without members.
pub(super) async fn topics_of_empty_group(
    call: &Call<'_>,
    group_id: &GroupId,
) -> Result<ShareTopics, Refusal> {
    share_topics(call, group_id, ShareTopicsAction::Remove(Vec::new())).await
}

/// Clients retry this error, whatever has kept a partition's leader from storing the change.
pub(super) fn not_stored(cause: ErrorCode) -> Refusal {
    let message = format!("The state of a share-partition was not stored: {cause}");
    Refusal::new(ErrorCode::CoordinatorNotAvailable, message)
}

/// Returns the message that goes with the refusal of a whole group.
pub(super) fn denial_message(code: i16) -> Option<StrBytes> {
    (code == ErrorCode::GroupAuthorizationFailed.code()).then(|| GROUP_DENIED.into())
}
