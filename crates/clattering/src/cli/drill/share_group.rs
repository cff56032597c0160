//! What the drill does differently for an application that joins a share group.
//!
//! An acknowledgement takes the place of a commit, and the group's start offsets take the place of
//! its committed offsets. Members share partitions and revoke nothing.

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use clattering_broker::{RecordRange, ShareActivity};

use super::copies::State;
use super::director::Director;
use super::evidence::{Acknowledgement, CopyId, Event, EventKind, Ranges};
use super::observation::{Moment, Tracker};

impl Tracker<'_> {
    pub fn note_share(
        &mut self,
        (at, copy): (Duration, CopyId),
        is_leaving: bool,
        member_id: &str,
        activity: &ShareActivity,
    ) -> Option<Moment> {
        let topic = self.args.input.topic.as_str();
        let of_input = |ranges: &[RecordRange]| -> Ranges {
            ranges.iter().filter(|it| *it.0.0 == *topic).map(|it| (it.0.1, it.1.clone())).collect()
        };
        let view = self.copies.entry(copy).or_default();
        // A share consumer fetches only when its application polls.
        view.last_work = at;
        let member = view.members.entry(member_id.to_owned()).or_default();
        match activity {
            ShareActivity::Joining => None,
            ShareActivity::Assigned(partitions) => {
                let assigned = partitions.iter().filter(|it| *it.0 == *topic).map(|it| it.1);
                let before = mem::replace(&mut member.partitions, assigned.collect());
                member.unread = &member.partitions - &before;
                None
            }
            ShareActivity::Fetching => {
                member.unread.clear();
                None
            }
            ShareActivity::Acquired(ranges) => {
                let ranges = Some(of_input(ranges)).filter(|it| !it.is_empty())?;
                for (partition, range) in &ranges {
                    let position = self.positions.entry(*partition).or_default();
                    *position = range.end.max(*position);
                }
                self.events.push(Event { at, copy, kind: EventKind::Acquisition(ranges) });
                Some(Moment::Fetched)
            }
            ShareActivity::Acknowledging => Some(Moment::Committing { ends_transaction: false }),
            ShareActivity::Acknowledged { accepted, rejected } => {
                let (accepted, rejected) = (of_input(accepted), of_input(rejected));
                let all = Some([&accepted[..], &rejected].concat()).filter(|it| !it.is_empty())?;
                let acknowledgement = Acknowledgement { accepted, rejected, is_leaving };
                self.events.push(Event {
                    at,
                    copy,
                    kind: EventKind::Acknowledgement(acknowledgement),
                });
                Some(Moment::Committed(all))
            }
        }
    }
}

impl Director<'_> {
    /// Replaces the consumer group that the drill has prepared, while the first join waits.
    pub(super) fn switch_to_share_group(&mut self) -> anyhow::Result<()> {
        let (client, group) = (&mut self.broker.client, &self.args.group);
        client.delete_group(group)?;
        // These are settings of the broker, for which the application is not to blame.
        let settings = [
            ("share.auto.offset.reset", Some("earliest")),
            ("share.delivery.count.limit", Some("10")),
        ];
        client.change_settings(clattering_client::ConfigResource::Group(group), &settings)?;
        self.tracker.is_share_group = true;
        self.plan.fit_share_group();
        self.say("the application uses a share group, in which no partition is revoked");
        Ok(())
    }

    pub(super) fn read_start_offsets(&mut self) -> anyhow::Result<()> {
        let topic = &self.args.input.topic;
        let count = self.broker.control.topic(topic)?.partitions.len() as i32;
        let partitions = Vec::from_iter((0..count).map(|index| (topic.clone(), index)));
        let starts = self.broker.client.start_offsets(&self.args.group, &partitions)?;
        let start_of = |it| starts.get(it).map_or(0, |offset| offset.0);
        self.tracker.committed = partitions.iter().map(|it| (it.1, start_of(it))).collect();
        Ok(())
    }

    pub(super) fn has_unassigned_share_partitions(&self) -> bool {
        let views = self.copies.running().filter_map(|copy| self.tracker.copies.get(&copy));
        let members = views.flat_map(|view| view.members.values());
        let assigned = BTreeSet::from_iter(members.flat_map(|it| &it.partitions));
        let topic = self.broker.control.topic(&self.args.input.topic);
        !topic.is_ok_and(|it| it.partitions.len() == assigned.len())
    }

    /// Says whether all the wanted copies run and fetch, and every partition has one of them.
    pub(super) fn is_share_group_settled(&self) -> bool {
        let is_fetching = |copy| {
            let mut members =
                self.tracker.copies.get(&copy).into_iter().flat_map(|it| it.members.values());
            members.any(|it| !it.partitions.is_empty() && it.unread.is_empty())
        };
        let present =
            self.copies.states().filter(|it| matches!(it.1, State::Running | State::Frozen));
        present.count() >= self.copies.wanted
            && self.copies.running().all(is_fetching)
            && !self.has_unassigned_share_partitions()
    }

    /// Does at once what the session timeout and the lock timeout would do to a silent copy.
    pub(super) fn expire_share_members(&mut self, copy: CopyId) {
        let (control, group) = (&self.broker.control, &self.args.group);
        for id in mem::take(&mut self.tracker.copies.entry(copy).or_default().members).keys() {
            // These calls fail only if the member has gone already, or if the broker is loading.
            let _ = self.broker.block_on(async { control.evict(group, id) });
            let _ = self.broker.block_on(control.release_records(group, id));
        }
    }
}
