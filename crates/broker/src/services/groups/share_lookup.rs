//! Asks a group's coordinator, on whichever node it is, whether the group is a share group.

use clattering_metadata::CONSUMER_OFFSETS;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::GroupId;

use super::Groups;
use crate::services::peers::PeerRequest;

impl Groups {
    pub(crate) async fn is_share_group(&self, id: &str) -> Result<bool, ErrorCode> {
        let topics = self.coordinators.driver.catalog.topics();
        match topics.coordinating(CONSUMER_OFFSETS, id).map(|(_, lead)| lead.leader) {
            None => Ok(false),
            Some(Some(node)) if node != self.env.id.0 => {
                Box::pin(self.peers.ask(node, PeerRequest::IsShareGroup { id: id.into() })).await
            }
            Some(_) => self.is_own_share_group(id),
        }
    }

    /// Fails unless this node serves the group's coordinator.
    pub(crate) fn is_own_share_group(&self, id: &str) -> Result<bool, ErrorCode> {
        let coordinator = self.coordinators.of(id).ok_or(ErrorCode::NotCoordinator)?;
        let id = GroupId(id.to_owned().into());
        coordinator.operate(|machine, _, image| {
            let groups = &machine.inner;
            if groups.is_share_group(&id) {
                return Ok(true);
            }
            let is_loaded = groups.is_unknown_group(&id) || groups.inspect(image, &id).is_some();
            is_loaded.then_some(false).ok_or(ErrorCode::CoordinatorLoadInProgress)
        })
    }
}
