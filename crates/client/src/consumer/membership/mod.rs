//! Membership of a group that reads one topic, under either protocol.

mod classic;
mod consumer;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use clattering_protocol::{ErrorCode, StrBytes};

use crate::{Client, Partition, Result};

const REBALANCE_TIMEOUT_MS: i32 = 300_000;

#[derive(Clone, Copy, Debug)]
pub enum Protocol {
    Classic {
        session_timeout: Duration,
    },
    /// The consumer protocol of KIP-848.
    Consumer,
}

pub struct Membership {
    group: String,
    protocol: Protocol,
    member_id: StrBytes,
    /// The generation or member epoch, or `None` while the member has not joined.
    generation: Option<i32>,
    /// A classic leader keeps the partition counts that it last assigned, and the time at which it
    /// last checked them.
    assigned_counts: Option<(Vec<(String, usize)>, Instant)>,
}

/// What a heartbeat has done to a member's partitions.
pub(crate) enum Change {
    None,
    /// The member has owned the partitions that it keeps without a break, so their positions stay
    /// valid.
    Adjusted(BTreeSet<Partition>),
    Replaced(BTreeSet<Partition>),
}

impl Membership {
    pub fn new(group: &str, protocol: Protocol) -> Self {
        let (member_id, generation, assigned_counts) = Default::default();
        Self { group: group.to_owned(), protocol, member_id, generation, assigned_counts }
    }

    pub(crate) fn group(&self) -> &str {
        &self.group
    }

    /// Returns the member id and the generation that an offset commit must carry.
    pub(crate) fn commit_identity(&self) -> (StrBytes, i32) {
        (self.member_id.clone(), self.generation.unwrap_or(0))
    }

    /// Joins or sends a heartbeat. Also returns the time until the next heartbeat is due.
    pub(crate) fn join_or_heartbeat(
        &mut self,
        client: &mut Client,
        topic: &str,
        owned: &BTreeSet<Partition>,
    ) -> Result<(Change, Duration)> {
        client.retry(|client| match self.protocol {
            Protocol::Classic { session_timeout } => {
                self.classic_join_or_heartbeat(client, topic, session_timeout)
            }
            Protocol::Consumer => self.consumer_join_or_heartbeat(client, topic, owned),
        })
    }

    /// Sends a heartbeat only to keep the session alive. The reply is ignored, because the next
    /// full heartbeat gets the same news.
    pub(crate) fn keep_alive(&mut self, client: &mut Client) {
        let Some(generation) = self.generation else { return };
        let _ = match self.protocol {
            Protocol::Classic { .. } => self.heartbeat(client, generation),
            Protocol::Consumer => self.consumer_keep_alive(client, generation),
        };
    }

    pub(crate) fn leave(&self, client: &mut Client) -> Result<()> {
        let outcome = client.retry(|client| match self.protocol {
            _ if self.member_id.is_empty() => Ok(()),
            Protocol::Classic { .. } => self.classic_leave(client),
            Protocol::Consumer => self.consumer_leave(client),
        });
        outcome.or_else(
            |failure| if failure.is(ErrorCode::UnknownMemberId) { Ok(()) } else { Err(failure) },
        )
    }
}
