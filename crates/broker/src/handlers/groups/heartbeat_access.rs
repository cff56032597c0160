//! The access rule that ConsumerGroupHeartbeat and ShareGroupHeartbeat have in common.

use clattering_metadata::Operation::{Describe, Read};
use clattering_metadata::Resource::{Group, Topic};
use clattering_protocol::messages::{GroupId, TopicName};

use crate::api::{Api, Authorized, Gate, topic_denied};

/// A member needs Read on its group, and Describe on each topic that it subscribes to by name.
pub(super) fn authorize_member<R: Api>(
    gate: Gate<'_, R>,
    group_id: fn(&R) -> &GroupId,
    topic_names: fn(&R) -> &Option<Vec<TopicName>>,
) -> Authorized<'_, R> {
    let gate = gate.require(Read, |it| Group(group_id(it)))?;
    let mut names = topic_names(&gate.request).iter().flatten();
    let may = names.all(|name| gate.rights.allows_or_logs(Describe, Topic(name)));
    if may { Ok(gate) } else { gate.refuse(topic_denied()) }
}
