//! Membership of a share group. Each heartbeat has every field, so a lost reply does no harm.

use std::time::{Duration, Instant};

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::ShareGroupHeartbeatRequest;

use super::session::Identity;
use crate::client::groups::of_topic;
use crate::client::share_offsets::check_share_group;
use crate::client::{Route, text};
use crate::{Client, Partition, Result};

const JOIN_EPOCH: i32 = 0;
const LEAVE_EPOCH: i32 = -1;

pub(super) struct Membership {
    /// Other members may have the same partitions.
    pub partitions: Vec<Partition>,
    pub next_heartbeat: Instant,
    epoch: i32,
}

impl Membership {
    pub fn new() -> Self {
        Self { partitions: Vec::new(), next_heartbeat: Instant::now(), epoch: JOIN_EPOCH }
    }

    /// Joins or sends a heartbeat, if that is due.
    pub fn heartbeat(&mut self, client: &mut Client, member: &Identity) -> Result<()> {
        if Instant::now() < self.next_heartbeat {
            return Ok(());
        }
        let request = request(member, self.epoch)
            .with_subscribed_topic_names(Some(vec![text(&member.topic)]));
        let reply = client.call(Route::CoordinatorOf(&member.group), &request)?;
        match check_share_group(reply.error_code, &reply.error_message, &member.group) {
            Err(it) if it.is(ErrorCode::UnknownMemberId) || it.is(ErrorCode::FencedMemberEpoch) => {
                *self = Self::new();
                return Ok(());
            }
            outcome => outcome?,
        }
        if let Some(assignment) = reply.assignment {
            let ours =
                assignment.topic_partitions.iter().filter(|it| it.topic_id == member.topic_id);
            self.partitions = ours.flat_map(|it| of_topic(&member.topic, &it.partitions)).collect();
        }
        self.epoch = reply.member_epoch;
        self.next_heartbeat =
            Instant::now() + Duration::from_millis(reply.heartbeat_interval_ms.max(1) as u64);
        Ok(())
    }

    pub fn leave(&self, client: &mut Client, member: &Identity) -> Result<()> {
        if self.epoch == JOIN_EPOCH {
            return Ok(());
        }
        let reply =
            client.call(Route::CoordinatorOf(&member.group), &request(member, LEAVE_EPOCH))?;
        match check_share_group(reply.error_code, &reply.error_message, &member.group) {
            Err(it) if it.is(ErrorCode::UnknownMemberId) => Ok(()),
            outcome => outcome,
        }
    }
}

fn request(member: &Identity, epoch: i32) -> ShareGroupHeartbeatRequest {
    ShareGroupHeartbeatRequest::default()
        .with_group_id(text(&member.group))
        .with_member_id(member.member_id.clone())
        .with_member_epoch(epoch)
}
