//! Asks a group's coordinator, on whichever node it is, where a new share-partition starts.

use clattering_coordinator::ShareKey;
use clattering_metadata::CONSUMER_OFFSETS;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::GroupId;
use clattering_records::TopicId;
use serde::{Deserialize, Serialize};

use super::Groups;
use crate::services::peers::PeerRequest;

#[derive(Serialize, Deserialize)]
pub(crate) enum ShareStart {
    NoShareGroup,
    /// The partition was added to a topic that the group already had.
    LogStart,
    ByOffsetReset,
}

impl Groups {
    pub(crate) async fn share_start(&self, key: &ShareKey) -> Result<ShareStart, ErrorCode> {
        let topics = self.coordinators.driver.catalog.topics();
        let (group, index) = (key.group.to_string(), key.partition);
        match topics.coordinating(CONSUMER_OFFSETS, &group).map(|(_, lead)| lead.leader) {
            None => Ok(ShareStart::NoShareGroup),
            Some(Some(node)) if node != self.env.id.0 => {
                let request =
                    PeerRequest::ShareStart { group, topic: key.topic.0.as_u128(), index };
                Box::pin(self.peers.ask(node, request)).await
            }
            Some(_) => self.own_share_start(group, key.topic, index),
        }
    }

    /// Fails unless this node has loaded the group's coordinator. It also fails while the group's
    /// state is being deleted, so that no new state outlives the group.
    pub(crate) fn own_share_start(
        &self,
        group: String,
        topic: TopicId,
        index: i32,
    ) -> Result<ShareStart, ErrorCode> {
        let id = GroupId(group.into());
        let coordinator = self.coordinators.of(&id).ok_or(ErrorCode::NotCoordinator)?;
        coordinator.operate(|machine, _, _| {
            if self.join_fences.is_raised(&id) {
                Err(ErrorCode::CoordinatorLoadInProgress)
            } else if !machine.inner.is_share_group(&id)? {
                Ok(ShareStart::NoShareGroup)
            } else if machine.inner.is_added_partition(&id, topic, index) {
                Ok(ShareStart::LogStart)
            } else {
                Ok(ShareStart::ByOffsetReset)
            }
        })
    }
}
