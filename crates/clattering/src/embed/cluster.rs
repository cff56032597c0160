//! Several brokers in this process that replicate to one another.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use clattering_broker::{ActionError, Control, Listeners, Options};
use clattering_cluster::{MAX_NODES, PeerOptions, new_secret};
use clattering_metadata::Address;

use super::panic_alarm::in_drop;
use super::{ActionReport, Broker, Builder, Error, ErrorKind, GroupAction, Until, actions, wait};
use crate::cluster_node;

/// A call waits this long for a majority to form, or for a leader to move.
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
#[derive(Debug)]
pub struct Cluster {
    nodes: Vec<Broker>,
    bootstrap: String,
}

impl Builder {
    /// Starts a cluster, and returns once all `brokers` serve. With a [`data_dir`](Self::data_dir),
    /// each broker has its own directory in it.
    pub fn start_cluster(self, brokers: usize) -> Result<Cluster, Error> {
        if !(1..=MAX_NODES).contains(&brokers) {
            return Err(Error::setup(format!("a cluster has 1 to {MAX_NODES} brokers")));
        }
        let secret = new_secret().map_err(Error::setup)?;
        let prepare = |id: i32| self.for_node(id).set("cluster.secret", &secret).prepare();
        let nodes: Vec<_> = (1..=brokers as i32).map(prepare).collect::<Result<_, _>>()?;
        let (mut peers, mut transports) = (BTreeMap::new(), Vec::new());
        for node in &nodes {
            let (mut address, settings) =
                (Address { host: "127.0.0.1".into(), port: 0 }, node.settings().peers);
            let any_port = address.clone();
            let transport = node
                .runtime
                .run(async move { cluster_node::bind(&any_port, [&any_port], &settings).await });
            let transport = transport.map_err(Error::setup)?;
            address.port = transport.address().map_err(Error::setup)?.port();
            peers.insert(node.id(), address);
            transports.push(transport);
        }
        let join = |(node, transport): (Broker, _)| {
            node.with_peers(PeerOptions::new(peers.clone(), transport))
        };
        let nodes: Vec<_> =
            in_parallel(nodes.into_iter().zip(transports).map(join), Broker::launch)?;
        let bootstrap = Vec::from_iter(nodes.iter().map(Broker::bootstrap)).join(",");
        Ok(Cluster { nodes, bootstrap })
    }
}

/// Starts one node, and gives up if no majority forms.
pub(super) async fn start_node(
    listeners: Listeners,
    options: Options,
    peering: PeerOptions,
) -> Result<clattering_broker::Broker, Error> {
    let started = tokio::time::timeout(TIMEOUT, cluster_node::start(listeners, options, peering));
    let alone = |_| {
        Error::setup(
            "no majority of the cluster runs; Cluster::start_stopped starts several together",
        )
    };
    started.await.map_err(alone)?.map_err(Error::setup)
}

impl Cluster {
    /// Returns every broker's `HOST:PORT`, for a client's `bootstrap.servers`.
    pub fn bootstrap(&self) -> &str {
        &self.bootstrap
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
        in_parallel(self.nodes.iter().filter(|node| node.control().is_err()), Broker::restart)
            .map(drop)
    }

    /// Waits until the partition has a leader that runs.
    pub fn leader(&self, topic: &str, partition: i32) -> Result<&Broker, Error> {
        self.await_leader(topic, partition, |_| true)
    }

    /// Makes broker `to` the partition's preferred leader, and waits until it leads. The other
    /// partitions of the same shard move too.
    pub fn move_leader(&self, topic: &str, partition: i32, to: i32) -> Result<(), Error> {
        let (node, name) = (self.node(to)?, topic.to_owned());
        let control = node.control()?;
        self.leader(topic, partition)?;
        node.runtime
            .run(async move { control.prefer_leader(&name, partition, to).await })
            .map_err(Error::of)?;
        self.await_leader(topic, partition, |leader| leader == to).map(drop)
    }

    /// Returns the broker that coordinates a group, and so can describe it and act on it.
    pub fn coordinator(&self, group: &str) -> Result<&Broker, Error> {
        let (topic, partition) = self.coordinator_partition(group, true)?;
        self.leader(topic, partition)
    }

    pub fn move_coordinator(&self, group: &str, to: i32) -> Result<(), Error> {
        let (topic, partition) = self.coordinator_partition(group, true)?;
        self.move_leader(topic, partition, to)
    }

    pub fn move_transaction_coordinator(
        &self,
        transactional_id: &str,
        to: i32,
    ) -> Result<(), Error> {
        let (topic, partition) = self.coordinator_partition(transactional_id, false)?;
        self.move_leader(topic, partition, to)
    }

    /// Works like [`Broker::wait`], and follows the group if its coordinator moves.
    pub fn wait(&self, until: Until) -> Result<(), Error> {
        self.nodes[0].runtime.run(wait::watch(&self.nodes, until))
    }

    /// Works like [`wait`](Self::wait), for async tests.
    pub async fn wait_async(&self, until: Until) -> Result<(), Error> {
        self.nodes[0].runtime.spawn(wait::watch(&self.nodes, until)).await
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

    fn coordinator_partition(
        &self,
        key: &str,
        is_group: bool,
    ) -> Result<(&'static str, i32), Error> {
        let ((node, control), key) = (self.running()?.remove(0), key.to_owned());
        node.runtime
            .run(async move { control.coordinator_partition(&key, is_group).await })
            .map_err(Error::of)
    }

    /// Waits until all running brokers agree on the leader.
    fn await_leader(
        &self,
        topic: &str,
        partition: i32,
        accept: impl Fn(i32) -> bool,
    ) -> Result<&Broker, Error> {
        let began = Instant::now();
        while began.elapsed() < TIMEOUT {
            let running = self.running()?;
            let seen = running.iter().map(|(_, control)| control.leader_of(topic, partition));
            let seen: Vec<_> = seen.collect::<Result<_, _>>().map_err(Error::of)?;
            let is_named = |node: &&Broker| seen.iter().all(|leader| *leader == Some(node.id()));
            if let Some(leader) =
                running.iter().map(|it| it.0).find(is_named).filter(|it| accept(it.id()))
            {
                return Ok(leader);
            }
            thread::sleep(PAUSE);
        }
        Err(Error::new(
            ErrorKind::TimedOut,
            format!("waited {TIMEOUT:?} for the leader of {topic:?} {partition}"),
        ))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // The brokers stop in parallel. If they stopped one by one, each would first hand its
        // partitions to the next.
        in_drop(|| _ = in_parallel(std::mem::take(&mut self.nodes), |node| node.stop()));
    }
}

fn in_parallel<T: Send, U: Send>(
    items: impl IntoIterator<Item = T>,
    act: fn(T) -> Result<U, Error>,
) -> Result<Vec<U>, Error> {
    thread::scope(|scope| {
        let threads = Vec::from_iter(items.into_iter().map(|item| scope.spawn(move || act(item))));
        let outcomes = threads
            .into_iter()
            .map(|it| it.join().unwrap_or_else(|it| std::panic::resume_unwind(it)));
        Vec::from_iter(outcomes).into_iter().collect()
    })
}
