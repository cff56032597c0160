//! Several brokers in this process that replicate to one another.

use std::fmt;
use std::time::{Duration, Instant};

use clattering_broker::{ActionError, Control, LocalError, LocalNodes, Role};
use clattering_cluster::{MAX_NODES, new_secret};

use super::panic_alarm::in_drop;
use super::{ActionReport, Broker, Builder, Error, ErrorKind, GroupAction, Until, actions, wait};
use crate::cluster_link;

/// An action looks this long for the group's new coordinator.
const TIMEOUT: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(5);

/// Brokers with the ids 1, 2 and so on, each with a replica of every partition. Dropping it stops
/// them.
///
/// ```
/// let cluster = clattering::Broker::builder().topic("orders", 3).start_cluster(3)?;
/// cluster.move_leader("orders", 0, 2)?;
/// cluster.node(2)?.stop()?;
/// assert_ne!(cluster.leader("orders", 0)?.id(), 2);
/// # Ok::<(), clattering::Error>(())
/// ```
pub struct Cluster {
    local: LocalNodes,
    nodes: Vec<Broker>,
    bootstrap: String,
}

impl Builder {
    /// Starts a cluster, and returns once all `brokers` serve. With a [`data_dir`](Self::data_dir),
    /// each broker has its own directory in it. With a [`port`](Self::port), the brokers take the
    /// ports from that one on.
    pub fn start_cluster(self, brokers: usize) -> Result<Cluster, Error> {
        if !(1..=MAX_NODES).contains(&brokers) {
            return Err(Error::setup(format!("a cluster has 1 to {MAX_NODES} brokers")));
        }
        let secret = new_secret().map_err(Error::setup)?;
        let prepare = |id: i32| self.for_node(id)?.set("cluster.secret", &secret).prepare();
        let nodes: Vec<_> = (1..=brokers as i32).map(prepare).collect::<Result<_, _>>()?;
        let local = LocalNodes::new(nodes.iter().map(|it| it.node().clone()), None);
        let mut cluster = Cluster { local, nodes, bootstrap: String::new() };
        let local = cluster.local.clone();
        let connect = async move { cluster_link::connect(local.all()).await };
        cluster.nodes[0].runtime.run(connect).map_err(Error::setup)?;
        cluster.run(|nodes| async move { nodes.launch().await })?;
        cluster.nodes.iter_mut().for_each(Broker::note_bootstrap);
        cluster.bootstrap = Vec::from_iter(cluster.nodes.iter().map(Broker::bootstrap)).join(",");
        Ok(cluster)
    }
}

impl Cluster {
    /// Returns every broker's `HOST:PORT`, for a client's `bootstrap.servers`.
    pub fn bootstrap(&self) -> &str {
        &self.bootstrap
    }

    /// Returns every broker's [registry URL](Broker::schema_registry_url) with commas between them,
    /// so that a serializer can go on when one broker stops.
    #[cfg(feature = "registry")]
    pub fn schema_registry_url(&self) -> Option<String> {
        let urls: Option<Vec<_>> = self.nodes.iter().map(Broker::schema_registry_url).collect();
        urls.map(|urls| urls.join(","))
    }

    /// Returns the brokers in the order of their ids. Any running broker can write and read
    /// records.
    pub fn nodes(&self) -> &[Broker] {
        &self.nodes
    }

    pub fn node(&self, id: i32) -> Result<&Broker, Error> {
        let found = self.nodes.iter().find(|node| node.id() == id);
        found.ok_or_else(|| Error::not_found(format!("there is no node {id}")))
    }

    /// Starts the stopped brokers. They start in parallel, because each waits for a majority.
    pub fn start_stopped(&self) -> Result<(), Error> {
        self.run(|nodes| async move { nodes.start().await })
    }

    /// Works like [`Broker::reset`], for all brokers.
    pub fn reset(&self) -> Result<(), Error> {
        self.run(|nodes| async move { nodes.reset().await })
    }

    /// Works like [`Broker::advance_clock`], for all brokers.
    pub fn advance_clock(&self, by: Duration) -> Result<(), Error> {
        self.run(|nodes| async move { nodes.advance_clock(by).await })
    }

    /// Waits until the partition has a leader that runs.
    pub fn leader(&self, topic: &str, partition: i32) -> Result<&Broker, Error> {
        self.find(Role::Leader(topic.into(), partition))
    }

    /// Makes broker `to` the partition's preferred leader, and waits until it leads. If `to` holds the
    /// partition, the other partitions of the same shard move too. Otherwise the partition is first
    /// reassigned, with `to` in place of one of its replicas.
    pub fn move_leader(&self, topic: &str, partition: i32, to: i32) -> Result<(), Error> {
        self.assign(Role::Leader(topic.into(), partition), to)
    }

    /// Returns the broker that coordinates a group, and so can describe it and act on it.
    pub fn coordinator(&self, group: &str) -> Result<&Broker, Error> {
        self.find(Role::GroupCoordinator(group.into()))
    }

    pub fn move_coordinator(&self, group: &str, to: i32) -> Result<(), Error> {
        self.assign(Role::GroupCoordinator(group.into()), to)
    }

    pub fn move_transaction_coordinator(
        &self,
        transactional_id: &str,
        to: i32,
    ) -> Result<(), Error> {
        self.assign(Role::TransactionCoordinator(transactional_id.into()), to)
    }

    /// Works like [`Broker::wait`], and follows the group if its coordinator moves.
    pub fn wait(&self, until: Until) -> Result<(), Error> {
        self.nodes[0].runtime.run(wait::watch(self.local.clone(), until))
    }

    /// Works like [`wait`](Self::wait), for async tests.
    pub async fn wait_async(&self, until: Until) -> Result<(), Error> {
        self.nodes[0].runtime.spawn(wait::watch(self.local.clone(), until)).await
    }

    /// Works like [`Broker::apply`], at whichever broker coordinates the group. If the coordinator
    /// moves meanwhile, the action follows it, unless that could move offsets twice.
    pub fn apply(&self, action: GroupAction) -> Result<ActionReport, Error> {
        pollster::block_on(tokio::task::unconstrained(self.apply_async(action)))
    }

    /// Works like [`apply`](Self::apply), for async tests.
    pub async fn apply_async(&self, action: GroupAction) -> Result<ActionReport, Error> {
        action.check()?;
        let mut first_failure = None;
        loop {
            let running = self.running()?;
            let coordinator = running
                .iter()
                .find(|(node, it)| it.coordinator_of(&action.group) == Some(node.id()));
            let outcome = match coordinator {
                Some((node, it)) => node.runtime.spawn(action.clone().perform(it.clone())).await,
                None => Err(ActionError::NotCoordinator),
            };
            let has_time = first_failure.get_or_insert_with(Instant::now).elapsed() < TIMEOUT;
            match outcome {
                Err(error) if has_time && action.can_retry_after(&error) => {}
                outcome => return outcome.map_err(actions::failure),
            }
            // The timer must be made on a runtime, and the caller may have none.
            self.nodes[0].runtime.spawn(async { tokio::time::sleep(PAUSE).await }).await;
        }
    }

    fn running(&self) -> Result<Vec<(&Broker, Control)>, Error> {
        let running =
            Vec::from_iter(self.nodes.iter().filter_map(|it| Some((it, it.control().ok()?))));
        if running.is_empty() {
            Err(Error::new(ErrorKind::Stopped, "every broker is stopped"))
        } else {
            Ok(running)
        }
    }

    fn find(&self, role: Role) -> Result<&Broker, Error> {
        self.node(self.run(|nodes| async move { nodes.find(role).await })?)
    }

    fn assign(&self, role: Role, to: i32) -> Result<(), Error> {
        self.run(|nodes| async move { nodes.assign(role, to).await })
    }

    /// Blocks until `act` has ended, and passes on a panic of any broker.
    fn run<T: Send + 'static, F: Future<Output = Result<T, LocalError>> + Send + 'static>(
        &self,
        act: impl FnOnce(LocalNodes) -> F,
    ) -> Result<T, Error> {
        let outcome = self.nodes[0].runtime.run(act(self.local.clone()));
        self.nodes.iter().for_each(|node| node.runtime.alarm.check());
        outcome.map_err(Error::of_node)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        in_drop(|| _ = self.run(|nodes| async move { nodes.close().await }));
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").field("nodes", &self.nodes).finish_non_exhaustive()
    }
}
