//! In a share group (KIP-932), several members may read one partition at the same time.
//!
//! Its membership is that of a consumer group without revocation, so a [`ConsumerGroup`] of the
//! kind `Share` keeps its epochs, subscriptions and timers. A member gets its whole target
//! assignment at its next heartbeat. The group commits no offsets, since each share-partition
//! knows for itself which records are done.
//!
//! | Module | Job |
//! |---|---|
//! | `heartbeat` | Handles ShareGroupHeartbeat |
//! | `describe` | Handles ShareGroupDescribe |
//! | `topics` | Lists the partitions in which the group may have state |
//!
//! A share group never expires, and never changes into a group of another kind.

mod describe;
mod heartbeat;
mod topics;

use clattering_metadata::Refusal;
use clattering_protocol::messages::GroupId;
use clattering_protocol::{ErrorCode, owned};

pub(crate) use self::describe::describe;
pub(crate) use self::heartbeat::heartbeat;
pub(crate) use self::topics::handle_topics;
use crate::GroupKind;
use crate::group::consumer::ConsumerGroup;
use crate::group::context::Context;
use crate::group::groups::{Group, Groups};

impl Groups {
    fn find_share(&mut self, id: &GroupId) -> Result<&mut ConsumerGroup, Refusal> {
        let problem = match self.get_mut(id) {
            Some(Group::Share(group)) => return Ok(group),
            Some(_) => "is not a share group",
            None => "not found",
        };
        Err(Refusal::new(ErrorCode::GroupIdNotFound, format!("Group {} {problem}.", **id)))
    }

    fn find_or_create_share(
        &mut self,
        context: &mut Context,
        id: &GroupId,
    ) -> Result<&mut ConsumerGroup, Refusal> {
        if !self.contains(id) {
            let id = GroupId(owned(id));
            let group = ConsumerGroup::create(context, id.clone(), GroupKind::Share);
            self.insert(id, Group::Share(group.into()));
        }
        self.find_share(id)
    }
}
