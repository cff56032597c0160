//! A member of a share group, whose acknowledgements must follow its partition wherever that moves.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clattering_protocol::Request;
use clattering_protocol::messages::ShareFetchRequest;
use clattering_test_support::share_requests::share_join;
use clattering_test_support::share_worker::{ACCEPT, share_acknowledge, share_fetch};
use clattering_test_support::{AsyncConnection, Encoded};
use futures_util::FutureExt;
use tokio::io::DuplexStream;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::client::Client;
use crate::load::pass_on_panic;
use crate::requests::{GROUP, list_offsets, metadata, set_config};
use crate::world::{World, until};

const TOPIC: &str = "plain";
/// Partition 0 begins in the first shard, which keeps old share state and so could hide its loss.
const PARTITION: i32 = 1;
const GROUP_ID: &str = "sharers";
const PAUSE: Duration = Duration::from_millis(300);
const BACKOFF: Duration = Duration::from_millis(40);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Offsets {
    delivered: BTreeSet<i64>,
    /// The broker has confirmed that these are accepted.
    accepted: BTreeSet<i64>,
}

pub struct ShareConsumer {
    world: World,
    offsets: Arc<Mutex<Offsets>>,
    task: JoinHandle<()>,
}

impl ShareConsumer {
    pub async fn start(world: &World) -> Self {
        let mut client = Client::new(world);
        // With this, a partition that has lost its state delivers its first records again.
        let earliest = set_config(GROUP, GROUP_ID, "share.auto.offset.reset", "earliest");
        client.write(1, &earliest, |it| it.responses[0].error_code).await;
        client.write(1, &share_join(GROUP_ID, "founder", TOPIC), |it| it.error_code).await;
        let found = client.ask(12, &metadata(&[TOPIC]), |it| it.topics[0].error_code).await;
        let fetch = share_fetch(GROUP_ID, "member", found.topics[0].topic_id, PARTITION);
        let offsets = Arc::<Mutex<Offsets>>::default();
        let task = tokio::spawn(consume(world.clone(), fetch, offsets.clone()));
        Self { world: world.clone(), offsets, task }
    }

    pub async fn await_progress(&mut self) {
        let before = self.offsets.lock().unwrap().accepted.len();
        self.until("the share group to go on", |it| it.accepted.len() > before).await;
    }

    /// Checks that every record is delivered. Nobody may be writing any more.
    pub async fn finish(mut self) {
        let (mut client, mut request) = (Client::new(&self.world), list_offsets(TOPIC, -1));
        request.topics[0].partitions[0].partition_index = PARTITION;
        let reply = client.ask(5, &request, |it| it.topics[0].partitions[0].error_code).await;
        let end = reply.topics[0].partitions[0].offset;
        let has_all = |it: &Offsets| it.delivered.iter().copied().eq(0..end);
        self.until("the share group to get every record", has_all).await;
        self.task.abort();
    }

    async fn until(&mut self, what: &str, condition: impl Fn(&Offsets) -> bool) {
        until(what, || {
            (&mut self.task).now_or_never().into_iter().for_each(pass_on_panic);
            condition(&self.offsets.lock().unwrap())
        })
        .await;
    }
}

async fn consume(world: World, fetch: ShareFetchRequest, offsets: Arc<Mutex<Offsets>>) {
    let mut turn = 0;
    loop {
        let nodes = world.nodes();
        let session = accept_records(&world, nodes[turn % nodes.len()], &fetch, &offsets);
        if let Ok(Some(())) = timeout(REQUEST_TIMEOUT, session).await {
            sleep(PAUSE).await;
        } else {
            turn += 1;
            sleep(BACKOFF).await;
        }
    }
}

/// Opens a share session on one node, and accepts what it delivers. Returns `None` after an error.
async fn accept_records(
    world: &World,
    node: i32,
    fetch: &ShareFetchRequest,
    offsets: &Mutex<Offsets>,
) -> Option<()> {
    let (stream, dead) = world.connect(node)?;
    let mut connection = AsyncConnection::new(stream);
    let reply = call(&mut connection, fetch).await.filter(|_| !dead.is_cancelled())?;
    let partition = reply.responses.first()?.partitions.first().filter(|it| it.error_code == 0)?;
    for (epoch, range) in (1..).zip(&partition.acquired_records) {
        let (first, last) = (range.first_offset, range.last_offset);
        let again = offsets.lock().unwrap().accepted.range(first..=last).next().copied();
        assert_eq!(again, None, "an accepted record came back from node {node}");
        offsets.lock().unwrap().delivered.extend(first..=last);
        let accept = share_acknowledge(fetch, first, last, ACCEPT).with_share_session_epoch(epoch);
        let reply = call(&mut connection, &accept).await.filter(|_| !dead.is_cancelled())?;
        reply.responses.first()?.partitions.first().filter(|it| it.error_code == 0)?;
        offsets.lock().unwrap().accepted.extend(first..=last);
    }
    Some(())
}

async fn call<R: Request>(
    connection: &mut AsyncConnection<DuplexStream>,
    request: &R,
) -> Option<R::Response> {
    let request = Encoded::new(2, request, 0).unwrap();
    connection.send(&request).await.ok()?;
    Some(request.decode_reply(connection.receive_frame().await.ok()?).unwrap())
}
