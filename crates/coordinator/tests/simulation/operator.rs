//! An operator pauses and resumes the group, and moves its offsets, as the broker's `Control` does.
//!
//! - From when a pause has returned until it is resumed, no client has a valid claim to a paused
//!   partition, and no client is given one.
//! - No commit undoes a move, unless its member has been given the partition since.

use std::collections::BTreeMap;

use clattering_coordinator::{ActionKind, BatchNumber, HoldId, OffsetMove, Request, Scope};
use clattering_records::Offset;

use crate::coverage::State;
use crate::message::{self, COMMIT_VERSION, Millis, RequestMessage, Serial};
use crate::offsets;
use crate::topics::{NAMES, Partition, Partitions, partitions_of};
use crate::world::World;

const ACTOR: &str = "operator";
const LONGEST_WAIT: Millis = 8_000;

#[derive(Default)]
pub struct Operator {
    task: Option<Task>,
    /// The pause of each of these partitions returned at this point.
    pub paused: BTreeMap<Partition, Serial>,
    /// The offsets of these partitions have been moved, though a restart may have undone that.
    pub moved: Partitions,
    /// The last move that has returned took effect at this point.
    pub confirmed_moves: BTreeMap<Partition, Serial>,
}

struct Task {
    scope: Scope,
    /// A pause has no hold.
    hold: Option<HoldId>,
    step: Step,
}

enum Step {
    /// At this time the operator evicts the members that it waits for, or gives up.
    Members(Millis),
    /// The action on these partitions returns when this batch is durable.
    Disk(BatchNumber, Vec<Partition>, Serial),
}

impl Operator {
    /// A restart fails the action that is under way.
    pub fn note_restart(&mut self) {
        self.task = None;
    }
}

impl World {
    pub fn operate(&mut self) {
        if self.operator.task.is_some() {
            return;
        }
        let scope = self.random_scope();
        let hold = match self.random.u8(..5) {
            0 => {
                self.trace(format_args!("the operator resumes {scope}"));
                self.operator.paused.retain(|it, _| !scope.covers(it.topic, it.index));
                self.broker.control(|it| it.resume(&scope, ACTOR));
                return;
            }
            1 | 2 => self.broker.control(|it| it.pause(&scope, ACTOR).map(|()| None)),
            _ => self.broker.control(|it| it.hold(&scope, ACTOR, ActionKind::Reset).map(Some)),
        };
        self.trace(format_args!("the operator takes {scope}: {hold:?}"));
        let step = Step::Members(self.now + self.random.i64(0..LONGEST_WAIT));
        self.operator.task = hold.map(|hold| Task { scope, hold, step });
    }

    fn random_scope(&mut self) -> Scope {
        let name = NAMES[self.random.usize(..2)];
        match self.random.u8(..4) {
            0 => Scope::default(),
            1 => Scope::from_iter([(name, Vec::new())]),
            _ => Scope::from_iter([(name, vec![self.random.i32(0..2)])]),
        }
    }

    /// Takes the action that is under way as far as it can go now.
    pub fn continue_action(&mut self) {
        let Some(mut task) = self.operator.task.take() else { return };
        let next = match task.step {
            Step::Members(deadline) => self.wait_for_members(&task, deadline),
            Step::Disk(batch, partitions, serial) if self.broker.log.is_durable(batch) => {
                return self.finish_action(task.hold.is_some(), partitions, serial);
            }
            waiting @ Step::Disk(..) => Some(waiting),
        };
        if let Some(step) = next {
            task.step = step;
            self.operator.task = Some(task);
        }
    }

    fn wait_for_members(&mut self, task: &Task, deadline: Millis) -> Option<Step> {
        let Task { scope, hold, .. } = task;
        let awaited = self.broker.control(|it| {
            hold.map_or(Ok(()), |id| it.check_hold(id)).map(|()| it.awaited(scope))
        })?;
        if !awaited.has_owner {
            return self.take_effect(task);
        }
        if self.now < deadline {
            return Some(Step::Members(deadline));
        }
        if self.random.bool() {
            let evicted = self.broker.control(|it| Ok(it.evict_awaited(scope)));
            self.trace(format_args!("the operator evicts {evicted:?}"));
            return Some(Step::Members(self.now + LONGEST_WAIT));
        }
        self.trace(format_args!("the operator gives up"));
        let id = (*hold)?;
        self.reached.extend([State::HoldReleased]);
        self.broker.control(|it| {
            it.release(id);
            Ok(())
        });
        None
    }

    fn take_effect(&mut self, Task { scope, hold, .. }: &Task) -> Option<Step> {
        let all = NAMES.iter().flat_map(|name| partitions_of(name, &self.broker.image));
        let mut partitions: Vec<_> = all.filter(|it| scope.covers(it.topic, it.index)).collect();
        let serial = self.broker.next_serial();
        match hold {
            Some(id) => self.move_offsets(*id, &partitions, serial)?,
            // A topic that was deleted meanwhile has taken its pause with it.
            None => partitions.retain(|it| self.broker.is_paused(it)),
        }
        Some(Step::Disk(self.broker.log.last_batch(), partitions, serial))
    }

    fn move_offsets(&mut self, id: HoldId, partitions: &[Partition], serial: Serial) -> Option<()> {
        let (commits, to) = (offsets::fetch(&mut self.broker), serial as i64);
        let moves = partitions.iter().map(|it| OffsetMove {
            partition: (it.topic.into(), it.index),
            from: commits.get(it).copied().map(Offset),
            to: Offset(to),
        });
        let moves: Vec<_> = moves.collect();
        assert!(self.broker.control(|it| it.move_offsets(id, &moves, None))?, "nothing moved");
        self.trace(format_args!("the operator moves {partitions:?} to {to}"));
        for partition in partitions {
            self.offsets.accept(serial, *partition, to);
            self.operator.moved.insert(*partition);
        }
        self.commit_late(partitions, to);
        Some(())
    }

    /// Some applications commit every position that they have ever had, at their current epoch.
    fn commit_late(&mut self, partitions: &[Partition], moved_to: i64) {
        let is_subscribed = |it: &&Partition| self.broker.is_subscribed(it);
        let subscribed: Vec<_> = partitions.iter().filter(is_subscribed).collect();
        let Some(partition) = self.random.choice(subscribed) else { return };
        let members: Vec<_> =
            self.clients.values().map(|it| (it.member.id.clone(), it.member.epoch)).collect();
        for (id, epoch) in members {
            let request = Request::Commit(message::commit(&id, epoch, partition, 0));
            let (client, version) = (self.next_number(), COMMIT_VERSION);
            let sent =
                RequestMessage { client, number: 1, version, request, listed: None, claim: None };
            self.broker.receive(sent);
        }
        let offset = offsets::fetch(&mut self.broker)[partition];
        assert_eq!(offset, moved_to, "a moved offset was undone in {partition:?}");
    }

    fn finish_action(&mut self, is_move: bool, partitions: Vec<Partition>, serial: Serial) {
        self.trace(format_args!("the action on {partitions:?} returns"));
        let state = if is_move { State::OffsetsMoved } else { State::PauseReturned };
        self.reached.extend((!self.clients.is_empty()).then_some(state));
        for partition in partitions {
            if is_move {
                self.offsets.acknowledge(serial, partition);
                self.operator.confirmed_moves.insert(partition, serial);
            } else {
                self.operator.paused.insert(partition, serial);
            }
        }
        self.check_ownership();
    }
}
