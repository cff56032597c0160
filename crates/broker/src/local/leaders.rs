//! Finds and moves the leaders of partitions, and with them the coordinators.

use super::{LocalError, LocalNodes, poll};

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

    /// Makes node `to` the preferred one for the role, and waits until it has the role. The other
    /// partitions of the same shard move too.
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
            let topic = topic.clone();
            node.spawn(async move { control.prefer_leader(&topic, index, to).await }).await??;
        }
        self.await_leader(&topic, index, Some(to)).await.map(drop)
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
