//! Looks at what only one node of a cluster knows, as a coordinator does of its groups.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use clattering_broker::{Control, NoMajority};
use clattering_coordinator::NamedPartition;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::groups::{self, Aspect};
use super::{Answer, Failure, Ready};
use crate::metrics;

/// How long a list waits for a coordinator that one node is handing to another.
const MOVE_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Look {
    GroupSummaries,
    GroupGauges,
    Group(String, Aspect),
    Transaction(String, i32),
}

/// One node's part of a list that has an item for each group.
#[derive(Deserialize)]
struct Part {
    /// The partitions of `__consumer_offsets` whose groups are all among the items.
    coordinators: BTreeSet<i32>,
    items: Vec<Value>,
}

/// The parts that the nodes have given.
pub(super) struct Gathered {
    pub items: Vec<Value>,
    /// The number of partitions of `__consumer_offsets` that no node has answered for.
    pub unavailable: usize,
    pub majority: Result<(), NoMajority>,
}

type Relayed = Result<Value, (u16, String)>;

/// Blocks.
fn see(broker: &Control, look: Look) -> Result<Value, Failure> {
    match look {
        Look::GroupSummaries => Ok(part(broker, groups::summaries)),
        Look::GroupGauges => Ok(part(broker, |broker| json!(metrics::read_groups(broker)))),
        Look::Group(id, aspect) => groups::see(broker, &id, aspect),
        Look::Transaction(topic, index) => {
            let open = broker.oldest_transaction(&(topic.into(), index));
            Ok(json!(open.map(|it| (it.id.to_string(), it.age, it.timeout))))
        }
    }
}

/// This node's [`Part`]. A coordinator that comes or goes while `list` runs is not counted. Blocks.
fn part(broker: &Control, list: fn(&Control) -> Value) -> Value {
    let before = broker.loaded_group_coordinators();
    let items = list(broker);
    let mut part = json!({ "coordinators": &before & &broker.loaded_group_coordinators() });
    part["items"] = items;
    part
}

/// The broker's [`Relay`](clattering_broker::Relay).
pub fn answer_peer(broker: &Control, body: &[u8]) -> Vec<u8> {
    let look =
        serde_json::from_slice(body).map_err(|cause| Failure::new(StatusCode::BAD_GATEWAY, cause));
    let seen = look.and_then(|look| see(broker, look));
    json!(seen.map_err(|Failure(status, message)| (status.as_u16(), message))).to_string().into()
}

async fn ask(broker: &Control, node: i32, look: &Look) -> Result<Value, Failure> {
    let answer = broker.relay(node, json!(look).to_string().into()).await;
    let relayed = answer.and_then(|answer| serde_json::from_slice::<Relayed>(&answer).ok());
    let silence =
        || Failure::new(StatusCode::SERVICE_UNAVAILABLE, format!("node {node} did not answer"));
    relayed.ok_or_else(silence)?.map_err(|(status, message)| {
        Failure(StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), message)
    })
}

/// What each of the other live nodes sees, or why it did not say.
async fn ask_peers(broker: &Control, look: &Look) -> Vec<Result<Value, Failure>> {
    join_all(broker.live_peers().into_iter().map(|node| ask(broker, node, look))).await
}

/// The id, the age and the timeout of the transaction that holds a partition back. It fails if no
/// node names one, but a node that may coordinate it has not answered. Blocks.
pub(crate) fn oldest_transaction(
    broker: &Control,
    (topic, index): &NamedPartition,
) -> Result<Option<(String, Duration, Duration)>, Failure> {
    let look = Look::Transaction(topic.to_string(), *index);
    let parse = |seen: &Value| Deserialize::deserialize(seen).ok();
    if let Some(own) = parse(&see(broker, look.clone())?) {
        return Ok(Some(own));
    }
    let answers = Handle::current().block_on(ask_peers(broker, &look));
    match answers.iter().flatten().find_map(parse) {
        Some(theirs) => Ok(Some(theirs)),
        None => answers.into_iter().find_map(Result::err).map_or(Ok(None), Err),
    }
}

pub(super) fn no_coordinator() -> Failure {
    Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the group has no coordinator just now")
}

impl Ready {
    pub(super) async fn about_group(self, id: String, aspect: Aspect) -> Answer {
        self.0.check_majority().await?;
        let node = self.0.coordinator_of(&id).ok_or_else(no_coordinator)?;
        let look = Look::Group(id, aspect);
        if node == self.0.node_id() {
            return self.answer(|broker| see(broker, look)).await;
        }
        let _turn = self.1.acquire().await;
        Ok(Json(ask(&self.0, node, &look).await?).into_response())
    }

    /// Joins the lists of all nodes. It waits a moment for coordinators that are moving.
    pub(super) async fn gather(&self, look: Look) -> Result<Gathered, Failure> {
        let deadline = Instant::now() + MOVE_TIME;
        loop {
            let gathered = self.gather_once(look.clone()).await?;
            let is_final = gathered.unavailable == 0 || gathered.majority.is_err();
            if is_final || Instant::now() >= deadline {
                return Ok(gathered);
            }
            tokio::time::sleep(MOVE_TIME / 5).await;
        }
    }

    async fn gather_once(&self, look: Look) -> Result<Gathered, Failure> {
        let majority = self.0.check_majority().await;
        let mut unavailable = BTreeSet::from_iter(0..self.0.group_coordinator_count());
        let mut items = Vec::new();
        if majority.is_ok() {
            // A look takes a thread on the other nodes too.
            let turn = self.1.acquire().await;
            let theirs = ask_peers(&self.0, &look).await;
            drop(turn);
            let own = self.look(|broker| see(broker, look)).await?;
            let answers = theirs.into_iter().flatten().chain([own]);
            for part in answers.filter_map(|it| serde_json::from_value::<Part>(it).ok()) {
                unavailable = &unavailable - &part.coordinators;
                items.extend(part.items);
            }
        }
        Ok(Gathered { items, unavailable: unavailable.len(), majority })
    }
}
