//! The APIs that describe, create, grow, move and delete topics.

mod alter_partition_reassignments;
mod create_partitions;
mod create_topics;
mod delete_topics;
mod describe_topic_partitions;
mod elect_leaders;
mod list_partition_reassignments;
mod metadata;

use clattering_metadata::check_topic_name;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::TopicName;
use uuid::Uuid;

use crate::services::faults::RequestPart;

/// This message goes with an error that an ACL or a fault has caused.
const REFUSED: &str = "The request was refused.";

fn named(name: Option<&TopicName>, id: Uuid) -> RequestPart<'_> {
    name.map(|name| RequestPart::topic(name)).unwrap_or_default().with_id(id)
}

/// The error for a name that no topic has.
fn absence(name: &TopicName) -> ErrorCode {
    check_topic_name(name)
        .map_or_else(|refusal| refusal.code, |()| ErrorCode::UnknownTopicOrPartition)
}
