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
    let copied = broker.0.copied_bytes_by_node().await;
    let nodes = move |broker: &Control, no_majority: Option<&NoMajority>| {
        let describe = |node: NodeReport| describe(&node, copied.get(&node.id), no_majority);
        Ok(json!({ "nodes": Value::from_iter(broker.nodes().into_iter().map(describe)) }))
    };
    broker.answer_from_replica(nodes).await
}

/// A node without a majority knows only which nodes answer it, so most other fields are null.
fn describe(node: &NodeReport, copied: Option<&u64>, no_majority: Option<&NoMajority>) -> Value {
    let answers = |it: &NoMajority| it.answering.contains(&node.id).then_some(true);
    let current = no_majority.is_none().then_some(node);
    json!({
        "id": node.id,
        "address": node.address.as_ref().map(|it| it.to_string()),
        "rack": node.rack,
        "feature_level": node.feature_level,
        "live": no_majority.map_or(Some(node.is_live), answers),
        "draining": current.map(|it| it.is_draining),
        "drained": current.map(|it| it.is_drained),
        "held_partition_count": current.map(|it| it.share.held),
        "led_partition_count": current.map(|it| it.leads),
        "in_sync_partition_count": current.map(|it| it.in_sync),
        "incoming_partition_count": current.map(|it| it.share.incoming),
        "outgoing_partition_count": current.map(|it| it.share.outgoing),
        "copied_bytes": copied,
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
