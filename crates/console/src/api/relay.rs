//! Relays queries to the node that can answer them, such as a group's coordinator.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use clattering_broker::{Control, NoMajority, ThrottledFetcher};
use clattering_coordinator::NamedPartition;
use futures_util::future::{BoxFuture, join_all};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use super::actions::{self, Action};
use super::groups::{self, GroupQuery};
use super::{AuthorizedBroker, HttpError, HttpResult};
use crate::doctor::OpenTransaction;
use crate::metrics;

/// A list waits this long for a coordinator that is moving from one node to another.
const MOVE_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum PeerQuery {
    GroupSummaries,
    GroupGauges,
    Group(String, GroupQuery),
    Transaction(String, i32),
    ThrottledFetchers,
}

/// What one node sends to another.
#[derive(Serialize, Deserialize)]
enum PeerMessage {
    Action(Action),
    #[cfg(feature = "registry")]
    Registry(crate::registry::SentRequest),
    #[serde(untagged)]
    Query(PeerQuery),
}

/// One node's part of a list that has an item for each group.
#[derive(Serialize, Deserialize)]
struct Part<T> {
    /// The partitions of `__consumer_offsets` whose groups are all among the items.
    coordinators: BTreeSet<i32>,
    items: Vec<T>,
}

/// The list that the nodes' parts add up to.
pub(super) struct Gathered<T> {
    pub items: Vec<T>,
    /// The number of partitions of `__consumer_offsets` that no node has answered for.
    pub unavailable: usize,
    pub majority: Result<(), NoMajority>,
}

type Relayed<T> = Result<T, (u16, String)>;

/// Returns the encoded answer to another node's query. This call blocks.
fn answer_query(broker: &Control, query: PeerQuery) -> Vec<u8> {
    match query {
        PeerQuery::GroupSummaries => encode(Ok(part(broker, groups::summaries))),
        PeerQuery::GroupGauges => encode(Ok(part(broker, metrics::read_groups))),
        PeerQuery::Group(id, query) => encode(groups::answer_locally(broker, &id, query)),
        PeerQuery::ThrottledFetchers => encode(Ok(broker.throttled_fetchers())),
        PeerQuery::Transaction(topic, index) => {
            encode(own_oldest_transaction(broker, &(topic.into(), index)))
        }
    }
}

/// Asks only this node's transaction coordinators. This call blocks.
fn own_oldest_transaction(
    broker: &Control,
    partition: &NamedPartition,
) -> Result<Value, HttpError> {
    let open = broker.oldest_transaction(partition)?;
    Ok(json!(open.map(|it| (it.id.to_string(), it.age, it.timeout))))
}

/// Returns this node's [`Part`]. A coordinator that comes or goes while `list` runs is not counted.
/// This call blocks.
fn part<T>(broker: &Control, list: fn(&Control) -> Vec<T>) -> Part<T> {
    let before = broker.loaded_group_coordinators();
    let items = list(broker);
    Part { coordinators: &before & &broker.loaded_group_coordinators(), items }
}

fn encode<T: Serialize>(answer: Result<T, HttpError>) -> Vec<u8> {
    let answer: Relayed<T> =
        answer.map_err(|HttpError(status, message)| (status.as_u16(), message));
    serde_json::to_vec(&answer).expect("the keys of an answer's maps are strings")
}

/// Answers a message that another node has relayed. This is the broker's
/// [`Relay`](clattering_broker::Relay).
pub fn answer_peer(broker: Control, body: Vec<u8>) -> BoxFuture<'static, Vec<u8>> {
    Box::pin(async move {
        let seen = match serde_json::from_slice(&body) {
            // An action waits for members, so it must not hold a thread.
            Ok(PeerMessage::Action(action)) => Ok(json!(actions::perform(&broker, &action).await)),
            #[cfg(feature = "registry")]
            Ok(PeerMessage::Registry(write)) => {
                Ok(json!(crate::registry::answer_relayed(&broker, write).await))
            }
            Ok(PeerMessage::Query(query)) => {
                match spawn_blocking(move || answer_query(&broker, query)).await {
                    Ok(encoded) => return encoded,
                    Err(cause) => Err(HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, cause)),
                }
            }
            Err(cause) => Err(HttpError::new(StatusCode::BAD_GATEWAY, cause)),
        };
        encode(seen)
    })
}

/// Returns `None` if the node does not answer.
async fn send<T: DeserializeOwned>(
    broker: &Control,
    node: i32,
    message: PeerMessage,
    extra_time: Duration,
) -> Option<Result<T, HttpError>> {
    let answer = broker.relay(node, json!(message).to_string().into(), extra_time).await?;
    Some(serde_json::from_slice::<Relayed<T>>(&answer).ok()?.map_err(|(status, message)| {
        HttpError(StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), message)
    }))
}

async fn ask<T: DeserializeOwned>(
    broker: &Control,
    node: i32,
    query: &PeerQuery,
) -> Result<T, HttpError> {
    let silence =
        || HttpError::new(StatusCode::SERVICE_UNAVAILABLE, format!("node {node} did not answer"));
    send(broker, node, PeerMessage::Query(query.clone()), Duration::ZERO)
        .await
        .ok_or_else(silence)?
}

/// Has a node perform an action. Returns `None` if the node does not answer.
pub(super) async fn send_action(
    broker: &Control,
    node: i32,
    action: &Action,
) -> Option<Result<Value, HttpError>> {
    send(broker, node, PeerMessage::Action(action.clone()), action.max_duration()).await
}

/// Returns the answer of each of the other live nodes, or the reason why it gave none.
async fn ask_peers<T: DeserializeOwned>(
    broker: &Control,
    query: &PeerQuery,
) -> Vec<Result<T, HttpError>> {
    join_all(broker.live_peers().into_iter().map(|node| ask(broker, node, query))).await
}

/// Finds the transaction that holds back a partition's last stable offset. The call fails if no
/// node names one and some node has not answered. This call blocks.
pub(super) fn oldest_transaction(
    broker: &Control,
    partition @ (topic, index): &NamedPartition,
) -> Result<Option<OpenTransaction>, HttpError> {
    let query = PeerQuery::Transaction(topic.to_string(), *index);
    let parse = |seen: &Value| Deserialize::deserialize(seen).ok();
    if let Some(own) = parse(&own_oldest_transaction(broker, partition)?) {
        return Ok(Some(own));
    }
    let answers = Handle::current().block_on(ask_peers::<Value>(broker, &query));
    match answers.iter().flatten().find_map(parse) {
        Some(theirs) => Ok(Some(theirs)),
        None => answers.into_iter().find_map(Result::err).map_or(Ok(None), Err),
    }
}

/// Lists the consumers that any node which answers has throttled lately. This call blocks.
pub(super) fn throttled_fetchers(broker: &Control) -> Vec<ThrottledFetcher> {
    if !broker.has_quotas() {
        return Vec::new();
    }
    let asked = ask_peers::<Vec<_>>(broker, &PeerQuery::ThrottledFetchers);
    Handle::current()
        .block_on(asked)
        .into_iter()
        .flatten()
        .flatten()
        .chain(broker.throttled_fetchers())
        .collect()
}

pub(super) fn no_coordinator() -> HttpError {
    HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "the group has no coordinator just now")
}

impl AuthorizedBroker {
    pub(super) async fn about_group(self, id: String, query: GroupQuery) -> HttpResult {
        Ok(Json(self.ask_coordinator(id, query).await?).into_response())
    }

    pub(super) async fn ask_coordinator(
        &self,
        id: String,
        query: GroupQuery,
    ) -> Result<Value, HttpError> {
        self.0.check_majority().await?;
        let node = self.0.coordinator_of(&id).ok_or_else(no_coordinator)?;
        if node == self.0.node_id() {
            return self
                .run_blocking(move |broker| groups::answer_locally(broker, &id, query))
                .await;
        }
        let query = PeerQuery::Group(id, query);
        let _permit = self.1.acquire().await;
        ask(&self.0, node, &query).await
    }

    /// Joins the lists of all nodes. The others answer `query` with their own `list`. It waits a moment
    /// for coordinators that are moving.
    pub(super) async fn gather<T: DeserializeOwned + Send + 'static>(
        &self,
        query: PeerQuery,
        list: fn(&Control) -> Vec<T>,
    ) -> Result<Gathered<T>, HttpError> {
        let deadline = Instant::now() + MOVE_TIME;
        loop {
            let gathered = self.gather_once(&query, list).await?;
            let is_final = gathered.unavailable == 0 || gathered.majority.is_err();
            if is_final || Instant::now() >= deadline {
                return Ok(gathered);
            }
            tokio::time::sleep(MOVE_TIME / 5).await;
        }
    }

    async fn gather_once<T: DeserializeOwned + Send + 'static>(
        &self,
        query: &PeerQuery,
        list: fn(&Control) -> Vec<T>,
    ) -> Result<Gathered<T>, HttpError> {
        let majority = self.0.check_majority().await;
        let mut unavailable = BTreeSet::from_iter(0..self.0.group_coordinator_count());
        let mut items = Vec::new();
        if majority.is_ok() {
            // A query takes a thread on the other nodes too.
            let permit = self.1.acquire().await;
            let theirs = ask_peers::<Part<T>>(&self.0, query).await;
            drop(permit);
            let own = self.run_blocking(move |broker| Ok(part(broker, list))).await?;
            (unavailable, items) = (&unavailable - &own.coordinators, own.items);
            for part in theirs.into_iter().flatten() {
                unavailable = &unavailable - &part.coordinators;
                items.extend(part.items);
            }
        }
        Ok(Gathered { items, unavailable: unavailable.len(), majority })
    }
}
