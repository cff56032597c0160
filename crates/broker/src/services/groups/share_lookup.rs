//! Asks a group's coordinator, on whichever node it is, whether the group is a share group.

use clattering_metadata::CONSUMER_OFFSETS;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::GroupId;

use super::Groups;
use crate::services::peers::PeerRequest;

impl Groups {
    /// Does [`is_share_group`](Self::is_share_group) on whichever node the coordinator is.
    pub(crate) async fn is_share_group_anywhere(&self, id: &str) -> Result<bool, ErrorCode> {
        let topics = self.coordinators.driver.catalog.topics();
        match topics.coordinating(CONSUMER_OFFSETS, id).map(|(_, lead)| lead.leader) {
            None => Ok(false),
            Some(Some(node)) if node != self.env.id.0 => {
                Box::pin(self.peers.ask(node, PeerRequest::IsShareGroup { id: id.into() })).await
            }
            Some(_) => self.is_share_group(&GroupId(id.to_owned().into())),
        }
    }
}
