//! The cluster and its nodes. One node alone is a cluster of one.

use axum::http::StatusCode;
use axum::routing::{delete, get};
use axum::{Json, Router};
use clattering_broker::{Control, NodeReport};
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
    let describe = |NodeReport { id, address, is_live, leads, in_sync }| {
        let address = address.map(|it| it.to_string());
        json!({ "id": id, "address": address, "live": is_live, "led_partition_count": leads, "in_sync_partition_count": in_sync })
    };
    let nodes = move |broker: &Control| Value::from_iter(broker.nodes().into_iter().map(describe));
    broker.answer(move |broker| Ok(json!({ "nodes": nodes(broker) }))).await
}

async fn remove(Ready(broker, _): Ready, id: InPath<i32>) -> Result<Json<Value>, Failure> {
    broker.require(Operation::Alter, Resource::Cluster)?;
    let removed = broker.remove_node(*id?).await;
    removed.map(|()| Json(json!({}))).map_err(|refusal| Failure::new(StatusCode::CONFLICT, refusal))
}
