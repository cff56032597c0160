//! This module pauses and resumes partitions, and keeps pauses in step with the topics.

use clattering_metadata::Image;

use super::{ControlError, GroupControl, requested, stored_actor};
use crate::group::context::Context;
use crate::group::groups::Groups;
use crate::{ActionKind, Cause, CauseKind, Pause, Scope};

impl GroupControl<'_> {
    /// Adds `scope` to the pause. The pause has taken effect once nobody is
    /// [`awaited`](Self::awaited).
    pub fn pause(&mut self, scope: &Scope, actor: &str) -> Result<(), ControlError> {
        self.change_pause(scope, actor, ActionKind::Pause)
    }

    /// Takes `scope` out of the pause. The rest of the pause stays.
    pub fn resume(&mut self, scope: &Scope, actor: &str) -> Result<(), ControlError> {
        self.change_pause(scope, actor, ActionKind::Resume)
    }

    pub fn is_paused(&self, topic: &str, index: i32) -> bool {
        self.context.store().pause(&self.id).is_some_and(|pause| pause.covers(topic, index))
    }

    fn change_pause(
        &mut self,
        scope: &Scope,
        actor: &str,
        kind: ActionKind,
    ) -> Result<(), ControlError> {
        self.check_scope(scope)?;
        let (actor, since) = (stored_actor(actor), self.context.wall_time());
        let old = match self.context.store().pause(&self.id) {
            Some(old) => Pause { actor: actor.clone(), since, ..old.clone() },
            None => Pause::new(actor.clone(), since),
        };
        let mut new = old.clone();
        new.set(scope, kind == ActionKind::Pause, self.image);
        if new != old {
            self.context.set_pause(&self.id, Some(new));
            let action = self.context.action(&self.id, actor.clone(), kind, scope.clone());
            self.context.report_action(action);
            self.reassign(requested(kind, &actor));
        }
        Ok(())
    }
}

/// Drops deleted topics from the pauses, and ends the holds that name one. Then it rebalances each
/// group whose assignment withholds the wrong partitions, as it may after a restart.
pub(crate) fn follow_topics(groups: &mut Groups, context: &mut Context, image: &Image) {
    let mut affected = context.store().withholding_groups().clone();
    affected.extend(context.holds.keys().cloned());
    context.holds.retain(|_, hold| hold.pause.deleted_topic(image).is_none());
    for id in affected {
        let mut kind = CauseKind::ActionInterrupted;
        if let Some(pause) = context.store().pause(&id)
            && let Some(name) = pause.deleted_topic(image)
        {
            kind = CauseKind::TopicDeleted(name);
            context.set_pause(&id, Some(pause.without_deleted_topics(image)));
        }
        if let Some(group) = groups.get_mut(&id) {
            group.reassign_if_needed(context, image, Cause::without_member(kind));
        }
    }
}
