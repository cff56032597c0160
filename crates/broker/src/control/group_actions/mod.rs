//! Actions on a running group: pause, resume, a live reset of offsets, and the skip of one record.
//!
//! The coordinator decides who must give up what. This module checks the rights, waits for the
//! members, and does the I/O that the coordinator cannot do. Each action runs on the node that
//! coordinates the group, and returns only when its records are durable.

mod error;
mod hold;
mod reset;
mod skip;
mod starts;

use std::time::Duration;

use clattering_coordinator::{
    ControlError, GroupControl, HoldId, MemberIdentity, NamedPartition, PartitionChange, Response,
    Scope,
};
use clattering_metadata::Operation::{Describe, Read};
use clattering_metadata::{Refusal, Resource};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::GroupId;
use tokio::time::{Instant, sleep};

pub use self::error::ActionError;
pub use self::reset::ResetTarget;
pub use self::skip::{Skip, SkippedRecord};
use super::Control;
use crate::services::coordinator_driver::PendingReply;
use crate::services::security::Principal;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// After an eviction, the other members get at least this long to finish the rebalance.
const MIN_WAIT_AFTER_EVICTION: Duration = Duration::from_secs(10);
/// An action looks at the group this often while it waits for the members.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Debug)]
pub struct ActionOptions {
    /// The group's history shows this as the one who acted.
    pub actor: String,
    /// If this is set, the action only reports what it would do now.
    pub dry_run: bool,
    /// The members have this long to give up their partitions.
    pub timeout: Duration,
    /// If this is set, the action goes on after the timeout. It removes the members that it is
    /// waiting for, and overrides the offsets of open transactions.
    pub evict: bool,
}

impl Default for ActionOptions {
    fn default() -> Self {
        let actor = Principal::anonymous().as_str().to_owned();
        Self { actor, dry_run: false, timeout: DEFAULT_TIMEOUT, evict: false }
    }
}

#[derive(Clone, Debug, Default)]
pub struct ActionReport {
    pub partitions: Vec<PartitionChange>,
    pub evicted: Vec<MemberIdentity>,
    pub skipped: Option<SkippedRecord>,
    /// These partitions had no commit, and their owners' positions were unknown. They now have their
    /// first offset as the commit.
    pub from_earliest: Vec<NamedPartition>,
}

impl Control {
    /// Takes `scope` from the group's members until it is resumed, and returns once nobody owns it.
    pub async fn pause_group(
        &self,
        group: &str,
        scope: &Scope,
        options: &ActionOptions,
    ) -> Result<ActionReport, ActionError> {
        let partitions = self.permitted_partitions(group, scope)?;
        let mut report = ActionReport { partitions, ..ActionReport::default() };
        if !options.dry_run {
            self.require_feature_level()?;
            self.commit_known_starts(group).await?;
            self.change_group(group, |it| it.pause(scope, &options.actor)).await?;
            let outcome = self.wait_for_members(group, scope, None, options).await;
            // A pause stays in force after a timeout, so it needs these commits then too.
            report.from_earliest =
                self.commit_other_starts(group, report.partitions.clone()).await?;
            report.evicted = outcome?;
            // This waits until the members' last commits and assignments are durable.
            let mut after = self.change_group(group, |it| it.partitions(scope)).await?;
            // The group may have subscribed to another topic meanwhile.
            after.retain(|it| self.may(Describe, Resource::Topic(&it.topic)));
            report.partitions = with_owners(after, &report.partitions);
        }
        Ok(report)
    }

    /// Gives the paused partitions of `scope` back. It does not wait for the members to take them.
    pub async fn resume_group(
        &self,
        group: &str,
        scope: &Scope,
        options: &ActionOptions,
    ) -> Result<ActionReport, ActionError> {
        let mut partitions = self.permitted_partitions(group, scope)?;
        self.inspect_group(group, |it| {
            partitions.retain(|change| it.is_paused(&change.topic, change.partition));
            Ok(())
        })?;
        if !options.dry_run {
            self.commit_known_starts(group).await?;
            self.change_group(group, |it| it.resume(scope, &options.actor)).await?;
        }
        Ok(ActionReport { partitions, ..ActionReport::default() })
    }

    /// Lists the partitions of `scope`, if the viewer could commit the group's offsets for them.
    fn permitted_partitions(
        &self,
        group: &str,
        scope: &Scope,
    ) -> Result<Vec<PartitionChange>, ActionError> {
        self.require(Read, Resource::Group(group))?;
        scope.0.keys().try_for_each(|topic| self.require(Read, Resource::Topic(topic)))?;
        let partitions = self.inspect_group(group, |it| it.partitions(scope))?;
        self.require_read(&partitions)?;
        Ok(partitions)
    }

    /// A node of an older release could not load the records that a pause or a hold writes.
    fn require_feature_level(&self) -> Result<(), Refusal> {
        let outcome = self.services.peers.check_feature_level();
        outcome.map_err(|cause| Refusal::new(ErrorCode::UnsupportedVersion, cause.to_string()))
    }

    fn require_read(&self, partitions: &[PartitionChange]) -> Result<(), Refusal> {
        for same_topic in partitions.chunk_by(|a, b| a.topic == b.topic) {
            let topic = Resource::Topic(&same_topic[0].topic);
            if !self.may(Describe, topic) {
                let message = "the ACLs do not allow you Read on every topic of the group";
                return Err(Refusal::new(ErrorCode::TopicAuthorizationFailed, message));
            }
            self.require(Read, topic)?;
        }
        Ok(())
    }

    /// Waits until nobody owns a partition of `scope`, and returns the members that it has evicted.
    /// With a `hold`, it also waits for the transactions that may still change the offsets.
    async fn wait_for_members(
        &self,
        group: &str,
        scope: &Scope,
        hold: Option<HoldId>,
        options: &ActionOptions,
    ) -> Result<Vec<MemberIdentity>, ActionError> {
        let (mut began, mut timeout, mut evicted) = (Instant::now(), options.timeout, None);
        loop {
            let awaited = self.inspect_group(group, |it| {
                hold.map_or(Ok(()), |id| it.check_hold(id)).map(|()| it.awaited(scope))
            })?;
            let open_transaction =
                awaited.has_open_transaction && hold.is_some() && evicted.is_none();
            if !awaited.has_owner && !open_transaction {
                return Ok(evicted.unwrap_or_default());
            }
            if began.elapsed() < timeout {
                sleep(POLL_INTERVAL).await;
            } else if options.evict && evicted.is_none() {
                evicted = Some(self.change_group(group, |it| Ok(it.evict_awaited(scope))).await?);
                (began, timeout) = (Instant::now(), timeout.max(MIN_WAIT_AFTER_EVICTION));
            } else {
                let (members, stays_paused) = (awaited.members, hold.is_none());
                return Err(ActionError::TimedOut { members, open_transaction, stays_paused });
            }
        }
    }

    /// Runs `act` on the group, and does not wait for the disk.
    fn inspect_group<T>(
        &self,
        group: &str,
        act: impl FnOnce(&mut GroupControl<'_>) -> Result<T, ControlError>,
    ) -> Result<T, ActionError> {
        self.submit_to_group(group, act).map(|(outcome, _)| outcome)
    }

    /// Runs `act` on the group, and waits until all that the coordinator has written is durable.
    async fn change_group<T>(
        &self,
        group: &str,
        act: impl FnOnce(&mut GroupControl<'_>) -> Result<T, ControlError>,
    ) -> Result<T, ActionError> {
        let (outcome, stored) = self.submit_to_group(group, act)?;
        match stored.get(&self.services.env.tasks.stopped).await {
            Some(Ok(_)) => Ok(outcome),
            Some(Err(_)) | None => Err(ActionError::Unconfirmed),
        }
    }

    fn submit_to_group<T>(
        &self,
        group: &str,
        act: impl FnOnce(&mut GroupControl<'_>) -> Result<T, ControlError>,
    ) -> Result<(T, PendingReply<Response>), ActionError> {
        let (coordinators, id) =
            (&self.services.groups.coordinators, GroupId(group.to_owned().into()));
        if self.group_coordinator_count() == 0 {
            return Err(ControlError::NoSuchGroup(id.0).into());
        }
        let is_stopping = self.services.env.tasks.stopping.is_cancelled();
        let coordinator = coordinators.of(group).filter(|_| !is_stopping);
        let mut outcome = Err(ActionError::NotCoordinator);
        let stored = coordinator.ok_or(ActionError::NotCoordinator)?.submit(
            |machine, now, image, ticket| {
                if machine.is_loaded {
                    let control = machine.inner.control(now, image, &id);
                    outcome = control.and_then(|mut it| act(&mut it)).map_err(ActionError::from);
                }
                machine.inner.confirm_writes(ticket);
                None
            },
        );
        Ok((outcome?, stored))
    }
}

/// Gives each partition the owner that it had `before`. Both lists are sorted.
fn with_owners(
    mut partitions: Vec<PartitionChange>,
    before: &[PartitionChange],
) -> Vec<PartitionChange> {
    for change in &mut partitions {
        let key = (&change.topic, change.partition);
        let found = before.binary_search_by_key(&key, |it| (&it.topic, it.partition));
        change.owner = found.ok().and_then(|place| before[place].owner.clone());
    }
    partitions
}
