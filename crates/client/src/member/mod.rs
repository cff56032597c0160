//! Being a member of a group that reads one topic, under either protocol.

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
    /// KIP-848
    Consumer,
}

pub struct Membership {
    group: String,
    protocol: Protocol,
    member_id: StrBytes,
    /// The generation or member epoch, while it belongs to one.
    generation: Option<i32>,
    /// For a classic leader: the partitions that it last shared out, and when it last checked.
    shared_out: Option<(Vec<(String, usize)>, Instant)>,
}

/// What a heartbeat has done to a member's partitions.
pub(crate) enum Change {
    None,
    /// Those that it keeps have been its own all along.
    Adjusted(BTreeSet<Partition>),
    Replaced(BTreeSet<Partition>),
}

impl Membership {
    pub fn new(group: &str, protocol: Protocol) -> Self {
        let (member_id, generation, shared_out) = Default::default();
        Self { group: group.to_owned(), protocol, member_id, generation, shared_out }
    }

    pub(crate) fn group(&self) -> &str {
        &self.group
    }

    /// What a commit must say of its member.
    pub(crate) fn standing(&self) -> (StrBytes, i32) {
        (self.member_id.clone(), self.generation.unwrap_or(0))
    }

    /// Joins or sends a heartbeat. Also returns the time until the next is due.
    pub(crate) fn beat(
        &mut self,
        client: &mut Client,
        topic: &str,
        owned: &BTreeSet<Partition>,
    ) -> Result<(Change, Duration)> {
        client.retry(|client| match self.protocol {
            Protocol::Classic { session_timeout } => {
                self.classic_beat(client, topic, session_timeout)
            }
            Protocol::Consumer => self.consumer_beat(client, topic, owned),
        })
    }

    /// Keeps the session alive and nothing else. The next beat meets whatever this is told.
    pub(crate) fn ping(&mut self, client: &mut Client) {
        let Some(generation) = self.generation else { return };
        let _ = match self.protocol {
            Protocol::Classic { .. } => self.heartbeat(client, generation),
            Protocol::Consumer => self.consumer_ping(client, generation),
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
