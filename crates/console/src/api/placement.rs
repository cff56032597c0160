//! The routes that show the moving partitions, drain a node, and place a topic again.

use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use clattering_broker::Control;
use clattering_metadata::placement::{MIN_REPLICAS, PartitionMove};
use clattering_metadata::{Operation, Refusal, Resource};
use clattering_protocol::ErrorCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::topics::rejected;
use super::{
    Access, AuthorizedBroker, HttpError, HttpResult, InPath, InQuery, JsonBody, JsonResult,
};

pub(super) fn routes() -> Router<Access> {
    Router::new()
        .route("/api/moves", get(list_moves))
        .route("/api/nodes/{id}/drain", post(drain).delete(cancel_drain))
        .route("/api/topics/{topic}/place", post(place))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Filter {
    topic: Option<String>,
}

async fn list_moves(broker: AuthorizedBroker, filter: InQuery<Filter>) -> HttpResult {
    let topic = filter?.0.topic;
    broker
        .answer_from_replica(move |broker, _| {
            let topics = match topic {
                Some(topic) => vec![(topic.as_str().into(), broker.moves_of(&topic)?)],
                None => broker.moves(),
            };
            let moves = topics.iter().flat_map(|(name, it)| it.iter().map(|it| describe(name, it)));
            Ok(json!({ "moves": Value::from_iter(moves) }))
        })
        .await
}

fn describe(topic: &str, PartitionMove { index, from, to, is_requested }: &PartitionMove) -> Value {
    json!({ "topic": topic, "partition": index, "from": from, "to": to, "requested": is_requested })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoOptions {}

async fn drain(
    AuthorizedBroker(broker, _): AuthorizedBroker,
    id: InPath<i32>,
    _: JsonBody<NoOptions>,
) -> JsonResult {
    set_draining(broker, id, true).await
}

async fn cancel_drain(
    AuthorizedBroker(broker, _): AuthorizedBroker,
    id: InPath<i32>,
) -> JsonResult {
    set_draining(broker, id, false).await
}

async fn set_draining(broker: Control, id: InPath<i32>, is_draining: bool) -> JsonResult {
    broker.require(Operation::Alter, Resource::Cluster)?;
    broker.drain_node(*id?, is_draining).await.map_err(refused)?;
    Ok(Json(json!({})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Placing {
    replication_factor: usize,
}

async fn place(
    AuthorizedBroker(broker, _): AuthorizedBroker,
    topic: InPath<String>,
    JsonBody(Placing { replication_factor }): JsonBody<Placing>,
) -> JsonResult {
    broker.require(Operation::Alter, Resource::Cluster)?;
    broker.set_replication_factor(&topic?, replication_factor).await.map_err(refused)?;
    Ok(Json(json!({ "replication_factor": replication_factor.max(MIN_REPLICAS) })))
}

/// A request that the cluster's present nodes cannot satisfy is a conflict.
fn refused(refusal: Refusal) -> HttpError {
    match refusal.code {
        ErrorCode::InvalidRequest => HttpError::new(StatusCode::CONFLICT, refusal),
        _ => rejected(refusal),
    }
}
