//! Tracks which member of a group owns each partition, and so tells when the group has settled.
//!
//! A member reports a loss before it tells the broker, and a gain after the broker tells it. A gain
//! of a partition that has an owner therefore means two owners at once. That makes the run invalid
//! once the group has formed. Until then it is only printed, because it happens with librdkafka
//! under KIP-848, on either broker, when members join faster than the group settles.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::admin::TIMEOUT;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MemberId(pub usize);

#[derive(Clone)]
pub struct Ownership(watch::Sender<State>);

struct State {
    members: BTreeMap<MemberId, MemberState>,
    enrolled: usize,
    owners: Vec<Vec<Owner>>,
    has_formed: bool,
    changed_at: Instant,
    fault: Option<String>,
}

#[derive(Default)]
struct MemberState {
    partitions: usize,
    /// The generation or epoch at which the member has nothing more to tell the broker.
    resting_at: Option<i32>,
}

#[derive(Clone, Copy)]
struct Owner {
    member: MemberId,
    has_read: bool,
}

impl Ownership {
    pub fn new(partitions: usize) -> Self {
        Self(watch::Sender::new(State {
            members: BTreeMap::new(),
            enrolled: 0,
            owners: vec![Vec::new(); partitions],
            has_formed: false,
            changed_at: Instant::now(),
            fault: None,
        }))
    }

    /// Adds a member. The group does not count as settled until this member has its share.
    pub fn add_member(&self) -> MemberId {
        let member = MemberId(self.0.borrow().enrolled);
        self.change(|state| {
            state.enrolled += 1;
            state.members.insert(member, MemberState::default());
        });
        member
    }

    /// Marks a member as leaving. The group does not count as settled until the others have its
    /// share.
    pub fn dismiss(&self, member: MemberId) {
        self.change(|state| _ = state.members.remove(&member));
    }

    pub fn gain(&self, member: MemberId, partitions: impl IntoIterator<Item = usize>) {
        self.change(|state| partitions.into_iter().for_each(|number| state.gain(member, number)));
    }

    pub fn lose(&self, member: MemberId, partitions: impl IntoIterator<Item = usize>) {
        self.change(|state| partitions.into_iter().for_each(|number| state.lose(member, number)));
    }

    /// Records the member's epoch, which is `None` during an exchange that changes its assignment.
    pub fn rest(&self, member: MemberId, epoch: Option<i32>) {
        self.change(|state| {
            state.members.entry(member).and_modify(|holding| holding.resting_at = epoch);
        });
    }

    pub fn read(&self, member: MemberId, partition: usize) {
        self.0.send_if_modified(|state| {
            let mut owners = state.owners.get_mut(partition).into_iter().flatten();
            let first_read = owners.find(|owner| owner.member == member && !owner.has_read);
            first_read.map(|owner| owner.has_read = true).is_some()
        });
    }

    pub fn invalidate(&self, member: MemberId, fault: &str) {
        self.change(|state| state.invalidate(member, fault));
    }

    /// Waits until the group has settled, and returns the time of the report that made it so.
    pub async fn settled(&self) -> Result<Instant> {
        self.wait("settle", State::is_settled).await
    }

    /// Waits until the group has settled and each partition's owner has had a record from it.
    /// Returns the time at which the group last changed.
    pub async fn flowing(&self) -> Result<Instant> {
        let all_read = |state: &State| state.owners.iter().flatten().all(|owner| owner.has_read);
        self.wait("read every partition", |state| state.is_settled() && all_read(state)).await
    }

    /// Fails if the group has changed since it settled `at`.
    pub fn confirm(&self, at: Instant) -> Result<()> {
        if self.0.borrow().last_change()? != at {
            bail!("the group changed again after it had settled");
        }
        Ok(())
    }

    async fn wait(&self, what: &str, is_done: impl Fn(&State) -> bool) -> Result<Instant> {
        let mut changes = self.0.subscribe();
        let done = changes.wait_for(|state| state.fault.is_some() || is_done(state));
        let state = timeout(TIMEOUT, done).await;
        state.with_context(|| format!("the group did not {what}"))??.last_change()
    }

    fn change(&self, apply: impl FnOnce(&mut State)) {
        self.0.send_modify(|state| {
            apply(state);
            state.changed_at = Instant::now();
            state.has_formed = state.has_formed || state.is_settled();
        });
    }
}

impl State {
    fn gain(&mut self, member: MemberId, partition: usize) {
        let Some(owners) = self.owners.get_mut(partition) else {
            return self
                .invalidate(member, &format!("got partition {partition}, which does not exist"));
        };
        let rival = owners.first().map(|owner| owner.member.0);
        owners.push(Owner { member, has_read: false });
        self.members.entry(member).and_modify(|holding| holding.partitions += 1);
        if let Some(rival) = rival {
            let overlap = format!("got partition {partition} while member {rival} owned it");
            if self.has_formed {
                self.invalidate(member, &overlap);
            } else {
                eprintln!("    while the group formed, member {} {overlap}", member.0);
            }
        }
    }

    fn lose(&mut self, member: MemberId, partition: usize) {
        let removed = self.owners.get_mut(partition).and_then(|owners| {
            let place = owners.iter().position(|owner| owner.member == member)?;
            Some(owners.remove(place))
        });
        if removed.is_none() {
            return self
                .invalidate(member, &format!("lost partition {partition}, which it lacked"));
        }
        self.members.entry(member).and_modify(|holding| holding.partitions -= 1);
    }

    fn is_settled(&self) -> bool {
        let Some(epoch) = self.members.values().next_back().and_then(|newest| newest.resting_at)
        else {
            return false;
        };
        let (partitions, members) = (self.owners.len(), self.members.len());
        let fair = partitions / members..=partitions.div_ceil(members);
        let holdings = || self.members.values();
        holdings().all(|held| held.resting_at == Some(epoch) && fair.contains(&held.partitions))
            && holdings().map(|held| held.partitions).sum::<usize>() == partitions
            && self.owners.iter().all(|owners| owners.len() == 1)
    }

    fn last_change(&self) -> Result<Instant> {
        match &self.fault {
            Some(fault) => bail!("{fault}"),
            None => Ok(self.changed_at),
        }
    }

    fn invalidate(&mut self, member: MemberId, fault: &str) {
        self.fault.get_or_insert_with(|| format!("member {}: {fault}", member.0));
    }
}
