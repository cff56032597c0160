//! No partition has two valid owners, and no stale commit is accepted.
//!
//! A client has a *claim* to a partition from when a reply tells it so until it stops consuming.
//! A paused or cut-off client keeps its claims for ever, so rival claims are normal. A claim is
//! *valid* if
//!
//! 1. the coordinator would now accept the client's commit of the partition; and
//! 2. no request of the client that lists its partitions without this one has reached the
//!    coordinator since. A late copy of an old request counts: the protocol cannot tell it apart.
//!
//! That commit carries the client's current epoch, with one exception. A classic member that has
//! missed a round, or was removed, can join again and so get an epoch that passes for partitions
//! that have long moved on. Its claims to those count at the epoch at which it was given them.
//!
//! A commit is *stale* if it carries the epoch of its claim, and another member has received the
//! partition by a later reply.
//!
//! Kafka itself accepts such a commit in three cases, so these are not judged:
//!
//! - A member's current epoch passes for any partition. That matters when it has given one up and
//!   has been kept at its epoch, to give up more.
//! - Epochs can start again once a group has been empty, so a member that joins again can meet its
//!   old epoch.
//! - A static member that joins again inherits its partitions as held since an old epoch.

use std::collections::{BTreeMap, BTreeSet};

use clattering_coordinator::{Request, Response};
use clattering_metadata::Image;
use clattering_protocol::StrBytes;

use crate::broker::Broker;
use crate::client::{self, Client};
use crate::coverage::State;
use crate::message::{self, ClientId, ReplyMessage, RequestMessage, Serial};
use crate::topics::{Partition, Partitions};

#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub member_id: StrBytes,
    pub epoch: i32,
    /// This is the last reply that listed the partition.
    pub told: Serial,
    /// A cooperative member is giving the partition up in this classic generation.
    pub revoking_in: Option<i32>,
}

#[derive(Default)]
pub struct Ownership {
    /// This says when each member was last told that it has each partition, if it received that
    /// reply.
    told: BTreeMap<Partition, BTreeMap<StrBytes, Serial>>,
    /// This says when a leader last sent that assignment.
    proposed: BTreeMap<Partition, BTreeMap<StrBytes, Serial>>,
    /// Their clients kept these claims after another member had received the partition.
    outlived: BTreeSet<(Serial, Partition)>,
    lists: BTreeMap<ClientId, Vec<(Serial, Partitions)>>,
    /// This holds each member's last join, and its last join as a static member of the consumer
    /// protocol.
    joined: BTreeMap<StrBytes, Serial>,
    inherited: BTreeMap<StrBytes, Serial>,
    /// This holds each member's lists of owned partitions, with the epochs that they were answered
    /// with.
    answered: BTreeMap<StrBytes, Vec<(Serial, i32, Partitions)>>,
    pub last_empty: Serial,
}

impl Ownership {
    pub fn received(&mut self, serial: Serial, sent: &RequestMessage, image: &Image) {
        if let Some(listed) = &sent.listed {
            self.lists.entry(sent.client).or_default().push((serial, listed.clone()));
        }
        match &sent.request {
            Request::Join(join) => drop(self.joined.insert(join.member_id.clone(), serial)),
            Request::ConsumerHeartbeat(beat) if beat.member_epoch == 0 => {
                self.joined.insert(beat.member_id.clone(), serial);
            }
            Request::Sync(sync) => {
                for share in &sync.assignments {
                    for partition in client::assigned_by_name(&share.assignment, image) {
                        let members = self.proposed.entry(partition).or_default();
                        members.insert(share.member_id.clone(), serial);
                    }
                }
            }
            _ => {}
        }
    }

    /// Judges a commit.
    pub fn decided(&mut self, sent: &RequestMessage, answer: &ReplyMessage) -> Option<State> {
        let is_accepted = message::error(&answer.response).is_none();
        if is_accepted {
            self.note_epoch(sent, answer);
        }
        let (partition, claim) = self.judged_claim(sent, answer)?;
        if is_superseded(&self.told, partition, claim) {
            assert!(!is_accepted, "a stale commit was accepted: {sent}, on {claim:?}");
            return Some(State::StaleCommitRefused);
        }
        let is_behind = self.answers_since(claim).any(|(epoch, _)| epoch > claim.epoch);
        (is_accepted && is_behind).then_some(State::CommitAcrossEpochs)
    }

    /// Returns the claim behind a commit, unless the commit is one of those that are not judged.
    pub fn judged_claim<'a>(
        &self,
        sent: &'a RequestMessage,
        answer: &ReplyMessage,
    ) -> Option<(&'a Partition, &'a Claim)> {
        let (Request::Commit(commit), Some((partition, claim))) = (&sent.request, &sent.claim)
        else {
            return None;
        };
        if commit.generation_id_or_member_epoch != claim.epoch
            || !partition.exists_in(&answer.image)
            || self.may_meet_its_epoch_again(claim)
            || self.inherited.get(&claim.member_id) > Some(&claim.told)
            || self
                .answers_since(claim)
                .any(|(at, listed)| at == claim.epoch && !listed.contains(partition))
        {
            return None;
        }
        Some((partition, claim))
    }

    fn note_epoch(&mut self, sent: &RequestMessage, answer: &ReplyMessage) {
        let (member_id, epoch) = match (&sent.request, &answer.response) {
            (_, Response::Join(reply)) => (&reply.member_id, reply.generation_id),
            (Request::ConsumerHeartbeat(beat), Response::ConsumerHeartbeat(reply)) => {
                if beat.member_epoch == 0 && beat.instance_id.is_some() {
                    self.inherited.insert(beat.member_id.clone(), answer.serial);
                }
                (&beat.member_id, reply.member_epoch)
            }
            _ => return,
        };
        let answered = sent.listed.clone().map(|listed| (answer.serial, epoch, listed));
        self.answered.entry(member_id.clone()).or_default().extend(answered);
    }

    fn answers_since(&self, claim: &Claim) -> impl Iterator<Item = (i32, &Partitions)> {
        let answers = self.answered.get(&claim.member_id).into_iter().flatten().rev();
        answers.take_while(|it| it.0 > claim.told).map(|(_, epoch, listed)| (*epoch, listed))
    }

    pub fn heard(&mut self, client: &Client) {
        for (partition, claim) in &client.member.claims {
            self.told.entry(*partition).or_default().insert(claim.member_id.clone(), claim.told);
            if is_superseded(&self.told, partition, claim) {
                self.outlived.insert((claim.told, *partition));
            }
        }
    }

    /// Returns whether there were rival claims to judge.
    pub fn check(&self, clients: &BTreeMap<ClientId, Client>, broker: &mut Broker) -> bool {
        let mut rivals = BTreeMap::<&Partition, Vec<(ClientId, &Claim)>>::new();
        for (id, client) in clients {
            for (partition, claim) in &client.member.claims {
                rivals.entry(partition).or_default().push((*id, claim));
            }
        }
        rivals.retain(|partition, claims| claims.len() > 1 && partition.exists_in(&broker.image));
        for (partition, claims) in &mut rivals {
            // Asking for a valid claim renews a classic session, so the newest is asked only if
            // it has a valid rival.
            claims.sort_by_key(|(_, claim)| claim.told);
            let mut is_valid = |&&(id, _): &&(ClientId, &Claim)| {
                self.has_valid_claim(id, &clients[&id], partition, broker)
            };
            let (newest, older) = claims.split_last().unwrap();
            let valid = older.iter().filter(&mut is_valid).count();
            assert!(
                valid == 0 || valid == 1 && !is_valid(&newest),
                "{partition:?} has two valid owners among {claims:?}"
            );
        }
        !rivals.is_empty()
    }

    /// Checks the partitions whose pause has returned, each with the point at which it took effect.
    pub fn check_paused(
        &self,
        paused: &BTreeMap<Partition, Serial>,
        clients: &BTreeMap<ClientId, Client>,
        broker: &mut Broker,
    ) {
        for (id, client) in clients {
            for (partition, claim) in &client.member.claims {
                let Some(since) = paused.get(partition) else { continue };
                assert!(
                    !partition.exists_in(&broker.image)
                        || claim.told < *since
                            && !self.has_valid_claim(*id, client, partition, broker),
                    "a paused partition is owned: {partition:?}, on {claim:?}"
                );
            }
        }
    }

    fn has_valid_claim(
        &self,
        id: ClientId,
        client: &Client,
        partition: &Partition,
        broker: &mut Broker,
    ) -> bool {
        let claim = &client.member.claims[partition];
        !self.has_disowned(id, partition, claim)
            && !self.may_meet_its_epoch_again(claim)
            && broker.would_accept(
                &claim.member_id,
                self.epoch_of(client, partition, claim),
                partition,
            )
    }

    fn epoch_of(&self, client: &Client, partition: &Partition, claim: &Claim) -> i32 {
        if !client.is_classic() {
            return client.member.epoch;
        }
        let has_moved_on = is_superseded(&self.proposed, partition, claim)
            || self.outlived.contains(&(claim.told, *partition));
        claim.revoking_in.filter(|_| !has_moved_on).unwrap_or(claim.epoch)
    }

    fn has_disowned(&self, id: ClientId, partition: &Partition, claim: &Claim) -> bool {
        let lists = self.lists.get(&id).into_iter().flatten().rev();
        let mut later_lists = lists.take_while(|(serial, _)| *serial > claim.told);
        later_lists.any(|(_, listed)| !listed.contains(partition))
    }

    fn may_meet_its_epoch_again(&self, claim: &Claim) -> bool {
        self.last_empty >= claim.told && self.joined.get(&claim.member_id) > Some(&claim.told)
    }
}

fn is_superseded(
    grants: &BTreeMap<Partition, BTreeMap<StrBytes, Serial>>,
    partition: &Partition,
    claim: &Claim,
) -> bool {
    let mut grants = grants.get(partition).into_iter().flatten();
    grants.any(|(member_id, serial)| *member_id != claim.member_id && *serial > claim.told)
}
