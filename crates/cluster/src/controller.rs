//! Lets brokers find one another through separate controllers, as Kafka's brokers do.
//!
//! A controller keeps only the list of the brokers that have registered with it. The brokers
//! replicate the metadata themselves, so they need a controller only when they start.
//!
//! Each controller lists the brokers in the order in which they first registered. Only the first
//! broker on the first controller's list may found the cluster, so two brokers that name the same
//! controllers never found one each. Running brokers keep registering, so that this also holds after
//! a controller has lost its list.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use clattering_log::{DataDir, create_dirs};
use clattering_metadata::Address;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, StartError};
use crate::format::{Envelope, Member, PeerRequest, decode};
use crate::network::{Peers, Response, Transport, accept_peers, response};
use crate::options::{Controllers, MAX_NODES, NodeOptions};
use crate::storage::Disk;

const BROKERS_FILE: &str = "brokers";
const RETRY: Duration = Duration::from_millis(100);
const REGISTER_INTERVAL: Duration = Duration::from_secs(1);
/// A wait is logged once it is longer than a start usually takes.
const QUIET_WAIT: Duration = Duration::from_secs(5);

/// A node whose `process.roles` is only `controller`, or a broker that is also the only controller.
pub struct Controller {
    peers: Arc<Peers>,
    disk: Disk,
    brokers: Mutex<Vec<Member>>,
    /// By this time every running broker is on the list. No broker gets an answer earlier.
    complete_at: Instant,
}

impl Controller {
    /// Reads the list of brokers from the data directory. This call blocks.
    pub fn open(options: NodeOptions, transport: Arc<dyn Transport>) -> Result<Self, StartError> {
        let disk = Disk::new(options.fs, options.data_dir, CancellationToken::new());
        create_dirs(&*disk.fs, &disk.dir)?;
        let stored = disk.load(BROKERS_FILE)?;
        let wait = if stored.is_some() { Duration::ZERO } else { REGISTER_INTERVAL * 2 };
        let (brokers, complete_at) =
            (Mutex::new(stored.unwrap_or_default()), Instant::now() + wait);
        let peers = Arc::new(Peers::new(&options.settings, BTreeMap::new(), transport));
        Ok(Self { peers, disk, brokers, complete_at })
    }

    /// Answers brokers until the future is dropped.
    pub async fn serve(self) {
        let (peers, controller) = (self.peers.clone(), Arc::new(self));
        accept_peers(peers, move |frame| controller.clone().respond(frame)).await;
    }

    async fn respond(self: Arc<Self>, mut frame: Bytes) -> Response {
        let (_, PeerRequest::Register(broker)): (Envelope, _) = decode(&mut frame)? else {
            return Err(Error::OnlyController);
        };
        let controller = self.clone();
        let register = move |disk: &Disk| {
            let brokers = &mut *controller.brokers.lock();
            let next = with_broker(brokers.clone(), broker);
            if next != *brokers {
                disk.save(BROKERS_FILE, &next)?;
                *brokers = next;
            }
            Ok::<_, Error>(())
        };
        self.disk.run(register).await?;
        sleep_until(self.complete_at).await;
        response(self.brokers.lock().clone())
    }
}

/// Adds a broker to the list, or updates its address. A controller is not told when a broker is
/// removed, so a full list forgets its second broker. The first must stay, as the founder.
pub(crate) fn with_broker(mut brokers: Vec<Member>, broker: Member) -> Vec<Member> {
    match brokers.iter_mut().find(|it| it.node == broker.node) {
        Some(known) => *known = broker,
        None => brokers.push(broker),
    }
    if brokers.len() > MAX_NODES {
        brokers.remove(1);
    }
    brokers
}

/// What the controllers have told a broker.
pub(crate) struct Registration {
    pub brokers: BTreeMap<i32, Address>,
    /// This broker may found the cluster. It is unknown unless every controller has answered.
    pub founder: Option<i32>,
}

/// Registers this broker. A broker without data waits for every controller, so that it learns of
/// every broker that may have data. Any other broker waits for one. The broker then keeps
/// registering until `stopped` is cancelled.
pub(crate) async fn register(
    options: &NodeOptions,
    own: &Address,
    Controllers { addresses, transport }: Controllers,
    stopped: &CancellationToken,
) -> io::Result<Registration> {
    let (fs, dir) = (options.fs.clone(), options.data_dir.clone());
    let has_data = move || DataDir::open_existing(fs, &dir).is_ok();
    let has_data = tokio::task::spawn_blocking(has_data).await?;
    let peers = Arc::new(Peers::new(&options.settings, addresses, transport));
    let own = Member { node: peers.own_id, address: own.to_string() };
    let started = Instant::now();
    loop {
        let (mut lists, mut causes) = (Vec::new(), Vec::new());
        for answer in join_all(peers.addresses.keys().map(|&id| ask(&peers, id, &own))).await {
            match answer {
                Ok(list) => lists.push(list),
                Err(cause) => causes.push(cause),
            }
        }
        if causes.is_empty() || (has_data && !lists.is_empty()) {
            for &id in peers.addresses.keys() {
                let task = keep_registering(peers.clone(), id, own.clone());
                tokio::spawn(stopped.clone().run_until_cancelled_owned(task));
            }
            let first = lists.iter().flatten().next().filter(|_| causes.is_empty());
            let brokers = lists.iter().flatten();
            let brokers = brokers.filter_map(|it| Some((it.node, it.address.parse().ok()?)));
            return Ok(Registration {
                founder: first.map(|it| it.node),
                brokers: brokers.collect(),
            });
        }
        if started.elapsed() > QUIET_WAIT {
            peers.warn_rate_limited(format_args!(
                "waiting for the controllers ({}); a node that is both a broker and the only \
                 voter answers only if it has had cluster.secret since its first start",
                causes.join("; ")
            ));
        }
        sleep(RETRY).await;
    }
}

async fn keep_registering(peers: Arc<Peers>, controller: i32, own: Member) {
    loop {
        sleep(REGISTER_INTERVAL).await;
        // A running broker does not need its controllers, so a failure is of no concern.
        let _ = ask(&peers, controller, &own).await;
    }
}

/// Registers with one controller, and returns its list or a line for the log.
async fn ask(peers: &Arc<Peers>, controller: i32, own: &Member) -> Result<Vec<Member>, String> {
    let controller = peers.member(controller).unwrap_or_default();
    let (request, time_limit) = (PeerRequest::Register(own.clone()), REGISTER_INTERVAL * 3);
    let listed = peers.ask(&controller, &request, time_limit).await;
    listed.map_err(|cause| format!("{}: {cause}", controller.address))
}
