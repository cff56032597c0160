//! Keeps new members out of a share group while its offsets are altered or deleted.
//!
//! Those offsets are stored apart from the group, perhaps on other nodes. Without the fence, a
//! member could join after the group was found empty, and then lose the state that it reads from.

use clattering_coordinator::Request;
use clattering_protocol::messages::GroupId;
use parking_lot::Mutex;

/// This lists a group once for each request that is changing its offsets.
#[derive(Default)]
pub(crate) struct JoinFences(Mutex<Vec<GroupId>>);

/// The group takes new members again once this is dropped.
pub(crate) struct JoinFence<'a> {
    all: &'a JoinFences,
    group_id: GroupId,
}

impl JoinFences {
    /// Call this before asking the coordinator whether the group is empty.
    pub(crate) fn raise(&self, group_id: &GroupId) -> JoinFence<'_> {
        self.0.lock().push(group_id.clone());
        JoinFence { all: self, group_id: group_id.clone() }
    }

    /// The caller must hold the lock of the group's coordinator.
    pub(super) fn stops(&self, request: &Request) -> bool {
        matches!(request, Request::ShareHeartbeat(it)
            if it.member_epoch == 0 && self.is_raised(&it.group_id))
    }

    pub(super) fn is_raised(&self, group_id: &GroupId) -> bool {
        self.0.lock().contains(group_id)
    }
}

impl Drop for JoinFence<'_> {
    fn drop(&mut self) {
        let mut fenced = self.all.0.lock();
        if let Some(place) = fenced.iter().position(|it| *it == self.group_id) {
            fenced.swap_remove(place);
        }
    }
}
