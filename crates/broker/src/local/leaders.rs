//! Finds and moves the leaders of partitions, and with them the coordinators.

use std::sync::Arc;

use super::{LocalError, LocalNode, LocalNodes, poll};
use crate::control::Control;

/// Something that one node of a cluster does at a time.
#[derive(Clone, Debug)]
pub enum Role {
    /// It leads this partition of this topic.
    Leader(String, i32),
    GroupCoordinator(String),
    TransactionCoordinator(String),
}

impl LocalNodes {
    /// Waits until a node that runs has the role, and returns its id.
    pub async fn find(&self, role: Role) -> Result<i32, LocalError> {
        let (topic, index) = self.partition_of(role).await?;
        self.await_leader(&topic, index, None).await
    }

    /// Makes node `to` the preferred one for the role, and waits until it has the role. If `to`
    /// holds the partition, the other partitions of the same shard move too. Otherwise the partition
    /// is first reassigned, with `to` in place of one of its replicas.
    pub async fn assign(&self, role: Role, to: i32) -> Result<(), LocalError> {
        let (node, control) = match self.node(to) {
            Ok(node) => (node.clone(), node.control().ok_or(LocalError::NodeStopped(to))?),
            Err(_) => self.running()?.remove(0),
        };
        if !control.nodes().iter().any(|it| it.id == to) {
            return Err(LocalError::NoSuchNode(to));
        }
        let (topic, index) = self.partition_of(role).await?;
        self.await_leader(&topic, index, None).await?;
        if node.link.get().is_some() {
            self.bring_replica(&node, &control, (&topic, index), to).await?;
            let topic = topic.clone();
            node.spawn(async move { control.prefer_leader(&topic, index, to).await }).await??;
        }
        self.await_leader(&topic, index, Some(to)).await.map(drop)
    }

    /// Returns once node `to` has a replica of the partition, as the running `node` sees it.
    async fn bring_replica(
        &self,
        node: &Arc<LocalNode>,
        control: &Control,
        (topic, index): (&str, i32),
        to: i32,
    ) -> Result<(), LocalError> {
        let leadership = || {
            let partitions = control.topic(topic)?.partitions;
            Ok::<_, LocalError>(partitions.into_iter().nth(index as usize).map(|it| it.leadership))
        };
        let Some(before) = leadership()?.filter(|it| !it.replicas.contains(&to)) else {
            return Ok(());
        };
        // A replica that is out of sync is the first to be given up.
        let mut nodes = before.replicas.clone();
        nodes.sort_by_key(|it| !before.in_sync.contains(it));
        nodes.pop();
        nodes.insert(0, to);
        let (mover, name) = (control.clone(), topic.to_owned());
        node.spawn(async move { mover.reassign(&name, index, Some(&nodes)).await }).await??;
        let has_arrived = || {
            Ok(leadership()?.filter(|it| it.leader.is_some() && it.in_sync.contains(&to)).map(drop))
        };
        poll(&format!("a replica of {topic:?} {index} on node {to}"), has_arrived).await
    }

    async fn partition_of(&self, role: Role) -> Result<(String, i32), LocalError> {
        let (key, is_group) = match role {
            Role::Leader(topic, index) => return Ok((topic, index)),
            Role::GroupCoordinator(group) => (group, true),
            Role::TransactionCoordinator(id) => (id, false),
        };
        let (node, control) = self.running()?.remove(0);
        let found = node.spawn(async move { control.coordinator_partition(&key, is_group).await });
        let (topic, index) = found.await??;
        Ok((topic.to_owned(), index))
    }

    /// Waits until all running nodes agree on the leader.
    async fn await_leader(
        &self,
        topic: &str,
        index: i32,
        wanted: Option<i32>,
    ) -> Result<i32, LocalError> {
        let agreed = || {
            let running = self.running()?;
            let seen = Vec::from_iter(running.iter().map(|it| it.1.leader_of(topic, index)));
            // A node may not have heard of a topic that another node has just created.
            if let Some(Err(missing)) = seen.first().filter(|_| seen.iter().all(Result::is_err)) {
                return Err(missing.clone().into());
            }
            let is_stopped = |id| self.node(id).is_ok_and(|node| node.control().is_none());
            Ok(seen[0].clone().ok().flatten().filter(|&leader| {
                seen.iter().all(|it| *it == Ok(Some(leader)))
                    && !is_stopped(leader)
                    && wanted.is_none_or(|wanted| wanted == leader)
            }))
        };
        poll(&format!("the leader of {topic:?} {index}"), agreed).await
    }
}
