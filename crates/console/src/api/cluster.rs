//! The cluster and its nodes. One node alone is a cluster of one.

use axum::http::StatusCode;
use axum::routing::{delete, get};
use axum::{Json, Router};
use clattering_broker::{Control, NoMajority, NodeReport};
use clattering_metadata::{Operation, Resource};
use serde_json::{Value, json};

use super::{Access, Answer, Failure, InPath, Ready};

pub(super) fn routes() -> Router<Access> {
    Router::new()
        .route("/api/cluster", get(identify))
        .route("/api/nodes", get(list))
        .route("/api/nodes/{id}", delete(remove))
}

async fn identify(Ready(broker, _): Ready) -> Json<Value> {
    Json(json!({ "id": broker.cluster_id(), "version": env!("CARGO_PKG_VERSION") }))
}

async fn list(broker: Ready) -> Answer {
    broker.0.require(Operation::Describe, Resource::Cluster)?;
    let nodes = |broker: &Control, doubt: Option<&NoMajority>| {
        let nodes = broker.nodes().into_iter().map(|node| describe(node, doubt));
        Ok(json!({ "nodes": Value::from_iter(nodes) }))
    };
    broker.answer_from_replica(nodes).await
}

/// Without a majority, all that is known is which nodes answer. The rest is null.
fn describe(node: NodeReport, doubt: Option<&NoMajority>) -> Value {
    let NodeReport { id, address, is_live, leads, in_sync } = node;
    let live = doubt.map_or(Some(is_live), |it| it.answering.contains(&id).then_some(true));
    json!({
        "id": id,
        "address": address.map(|it| it.to_string()),
        "live": live,
        "led_partition_count": doubt.is_none().then_some(leads),
        "in_sync_partition_count": doubt.is_none().then_some(in_sync),
    })
}

async fn remove(Ready(broker, _): Ready, id: InPath<i32>) -> Result<Json<Value>, Failure> {
    broker.require(Operation::Alter, Resource::Cluster)?;
    let removed = broker.remove_node(*id?).await;
    removed.map(|()| Json(json!({}))).map_err(|refusal| Failure::new(StatusCode::CONFLICT, refusal))
}
