//! No partition has two valid owners, and no stale commit is accepted.
//!
//! A client has a *claim* to a partition from when a reply tells it so until it stops consuming.
//! A paused or cut-off client keeps its claims for ever, so rival claims are normal. A claim is
//! *valid* if
//!
//! 1. the coordinator would now accept a commit of the partition, with the member id and the epoch
//!    at which the client was last told that it has it; and
//! 2. no request of the client that lists its partitions without this one has reached the
//!    coordinator since. A late copy of an old request counts: the protocol cannot tell it apart.
//!
//! A commit is *stale* if it carries the epoch of its claim, and another member has received the
//! partition by a later reply.
//!
//! Kafka's protocol allows two more things, so these are not judged. A member's current epoch
//! passes for any partition, even one that it was never given at that epoch. And epochs can start
//! again once a group has been empty, so a member that comes back can meet its old epoch.

use std::collections::BTreeMap;

use clattering_coordinator::{Request, Response};
use clattering_metadata::Image;
use clattering_protocol::StrBytes;

use crate::broker::Broker;
use crate::client::{self, Client};
use crate::coverage::State;
use crate::message::{self, Answer, ClientId, Question, Serial};
use crate::topics::{Partition, Partitions};

#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub member_id: StrBytes,
    pub epoch: i32,
    /// The last reply that listed the partition.
    pub told: Serial,
    /// The classic generation in which a cooperative member is giving the partition up.
    pub revoking_in: Option<i32>,
}

#[derive(Default)]
pub struct Ownership {
    /// When each member was last told that it has each partition, if it heard.
    told: BTreeMap<Partition, BTreeMap<StrBytes, Serial>>,
    /// When a leader last asked for that.
    proposed: BTreeMap<Partition, BTreeMap<StrBytes, Serial>>,
    lists: BTreeMap<ClientId, Vec<(Serial, Partitions)>>,
    /// Each member's last join, and its newest epoch.
    joined: BTreeMap<StrBytes, Serial>,
    epochs: BTreeMap<StrBytes, i32>,
    pub last_empty: Serial,
}

impl Ownership {
    pub fn received(&mut self, serial: Serial, question: &Question, image: &Image) {
        if let Some(listed) = &question.listed {
            self.lists.entry(question.client).or_default().push((serial, listed.clone()));
        }
        match &question.request {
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
    pub fn decided(&mut self, question: &Question, answer: &Answer) -> Option<State> {
        if let Response::ConsumerHeartbeat(reply) = &answer.response {
            self.epochs.extend(reply.member_id.clone().map(|id| (id, reply.member_epoch)));
        }
        let (Request::Commit(commit), Some((partition, claim))) =
            (&question.request, &question.claim)
        else {
            return None;
        };
        if commit.generation_id_or_member_epoch != claim.epoch
            || !partition.exists_in(&answer.image)
            || self.may_meet_its_epoch_again(claim)
        {
            return None;
        }
        let is_accepted = message::error(&answer.response).is_none();
        if is_superseded(&self.told, partition, claim) {
            assert!(!is_accepted, "a stale commit was accepted: {question}, on {claim:?}");
            return Some(State::StaleCommitRefused);
        }
        let is_behind = self.epochs.get(&claim.member_id).is_some_and(|&it| it > claim.epoch);
        (is_accepted && is_behind).then_some(State::CommitAcrossEpochs)
    }

    pub fn heard(&mut self, client: &Client) {
        for (partition, claim) in &client.member.claims {
            self.told.entry(*partition).or_default().insert(claim.member_id.clone(), claim.told);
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
            let mut is_valid =
                |(id, claim): &&(_, &_)| self.is_valid(*id, partition, claim, broker);
            let (newest, older) = claims.split_last().unwrap();
            let valid = older.iter().filter(&mut is_valid).count();
            assert!(
                valid == 0 || valid == 1 && !is_valid(&newest),
                "{partition:?} has two valid owners among {claims:?}"
            );
        }
        !rivals.is_empty()
    }

    fn is_valid(&self, id: ClientId, of: &Partition, claim: &Claim, broker: &mut Broker) -> bool {
        let lists = self.lists.get(&id).into_iter().flatten().rev();
        let mut later_lists = lists.take_while(|(serial, _)| *serial > claim.told);
        // A leader takes a partition away in one generation, and gives it to another in the next.
        // In between, it is still the old owner's.
        let is_in_between =
            !is_superseded(&self.proposed, of, claim) && !is_superseded(&self.told, of, claim);
        let epoch = claim.revoking_in.filter(|_| is_in_between).unwrap_or(claim.epoch);
        later_lists.all(|(_, listed)| listed.contains(of))
            && !self.may_meet_its_epoch_again(claim)
            && broker.would_accept(&claim.member_id, epoch, of)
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
