//! The APIs of groups and their offsets. They only translate: `clattering-coordinator` decides.

mod alter_share_group_offsets;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod delete_groups;
mod delete_share_group_offsets;
mod describe_groups;
mod describe_share_group_offsets;
mod find_coordinator;
pub(super) mod forward;
mod heartbeat;
mod heartbeat_access;
mod join_group;
mod leave_group;
mod list_groups;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod pause_tag;
mod share_group_describe;
mod share_group_heartbeat;
mod share_topics;
mod sync_group;
