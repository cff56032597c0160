//! Records, events and log lines all name a group member in the same way.

use std::fmt;

use clattering_protocol::{Quoted, StrBytes};

/// These are the names by which people know a member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberIdentity {
    pub member_id: StrBytes,
    /// Only a static member has an instance id (KIP-345).
    pub instance_id: Option<StrBytes>,
    pub client_id: StrBytes,
    /// The host is in Kafka's spelling, such as `/127.0.0.1`.
    pub client_host: StrBytes,
}

impl fmt::Display for MemberIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "member {} (", Quoted(&self.member_id))?;
        if let Some(instance_id) = &self.instance_id {
            write!(f, "instance {}, ", Quoted(instance_id))?;
        }
        let host = self.client_host.trim_start_matches('/').escape_debug();
        write!(f, "client {} at {host})", Quoted(&self.client_id))
    }
}
