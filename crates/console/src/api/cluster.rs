//! The cluster and its nodes. One node alone is a cluster of one.

use axum::http::StatusCode;
use axum::routing::{delete, get};
use axum::{Json, Router};
use clattering_broker::{Control, NoMajority, NodeReport};
use clattering_metadata::{Operation, Resource};
use serde_json::{Value, json};

use super::{Access, AuthorizedBroker, HttpError, HttpResult, InPath};

pub(super) fn routes() -> Router<Access> {
    Router::new()
        .route("/api/cluster", get(identify))
        .route("/api/nodes", get(list))
        .route("/api/nodes/{id}", delete(remove))
}

async fn identify(AuthorizedBroker(broker, _): AuthorizedBroker) -> Json<Value> {
    Json(json!({ "id": broker.cluster_id(), "version": env!("CARGO_PKG_VERSION") }))
}

async fn list(broker: AuthorizedBroker) -> HttpResult {
    broker.0.require(Operation::Describe, Resource::Cluster)?;
    let nodes = |broker: &Control, no_majority: Option<&NoMajority>| {
        let nodes = broker.nodes().into_iter().map(|node| describe(node, no_majority));
        Ok(json!({ "nodes": Value::from_iter(nodes) }))
    };
    broker.answer_from_replica(nodes).await
}

/// A node without a majority knows only which nodes answer it, so the other fields are null.
fn describe(node: NodeReport, no_majority: Option<&NoMajority>) -> Value {
    let NodeReport { id, address, is_live, leads, in_sync } = node;
    let live = no_majority.map_or(Some(is_live), |it| it.answering.contains(&id).then_some(true));
    json!({
        "id": id,
        "address": address.map(|it| it.to_string()),
        "live": live,
        "led_partition_count": no_majority.is_none().then_some(leads),
        "in_sync_partition_count": no_majority.is_none().then_some(in_sync),
    })
}

async fn remove(
    AuthorizedBroker(broker, _): AuthorizedBroker,
    id: InPath<i32>,
) -> Result<Json<Value>, HttpError> {
    broker.require(Operation::Alter, Resource::Cluster)?;
    let removed = broker.remove_node(*id?).await;
    removed
        .map(|()| Json(json!({})))
        .map_err(|refusal| HttpError::new(StatusCode::CONFLICT, refusal))
}
