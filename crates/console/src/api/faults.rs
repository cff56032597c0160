//! The routes that inject and clear faults.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use clattering_broker::{FaultStatus, Faults};
use clattering_coordinator::InterventionError;
use clattering_metadata::{Operation, Resource};
use serde::Deserialize;
use serde_json::{Value, json};

use super::groups::GroupQuery;
use super::login::LoggedIn;
use super::{
    Access, AuthorizedBroker, Body, HttpError, HttpResult, InPath, JsonResult, not_serving, parse,
};

pub(super) fn routes() -> Router<Access> {
    Router::new()
        .route("/api/faults", get(list).post(add).delete(clear_all_nodes))
        .route("/api/faults/{fault}", delete(clear))
        .route("/api/nodes/{id}/faults", get(list).post(add).delete(clear))
        .route("/api/nodes/{id}/faults/{fault}", delete(clear))
        .route("/api/groups/{group}/evict", post(evict))
        .route("/api/groups/{group}/force-rebalance", post(rebalance))
}

/// A route that takes this needs `--faults`, and Alter on the cluster.
pub(super) struct MayInjectFaults;

impl FromRequestParts<Access> for MayInjectFaults {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, access: &Access) -> Result<Self, HttpError> {
        if !access.allows_faults {
            let message = "start the broker with --faults for this";
            return Err(HttpError::new(StatusCode::FORBIDDEN, message));
        }
        let LoggedIn(user) = parts.extensions.get().ok_or_else(not_serving)?;
        user.require(Operation::Alter, Resource::Cluster)?;
        Ok(Self)
    }
}

/// The faults of the node that the path names, and the id of one of them if the path has it.
struct NodeFaults(Arc<Faults>, Option<u64>);

#[derive(Deserialize)]
struct FaultPath {
    id: Option<i32>,
    fault: Option<u64>,
}

impl FromRequestParts<Access> for NodeFaults {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, access: &Access) -> Result<Self, HttpError> {
        MayInjectFaults::from_request_parts(parts, access).await?;
        let Path(FaultPath { id, fault }) = Path::from_request_parts(parts, access).await?;
        let node = match (id, access.nodes.all()) {
            (Some(id), _) => access.nodes.node(id)?,
            (None, [only]) => only,
            (None, _) => {
                let message = "each node has its own faults; use /api/nodes/ID/faults";
                return Err(HttpError::new(StatusCode::BAD_REQUEST, message));
            }
        };
        Ok(Self(node.faults().clone(), fault))
    }
}

async fn list(NodeFaults(faults, _): NodeFaults) -> Json<Value> {
    Json(json!({ "faults": faults.list() }))
}

async fn add(
    NodeFaults(faults, _): NodeFaults,
    body: Body,
) -> Result<Json<FaultStatus>, HttpError> {
    let added = faults.add(parse(body)?);
    added.map(Json).map_err(|refusal| HttpError::new(StatusCode::BAD_REQUEST, refusal))
}

async fn clear_all_nodes(_: MayInjectFaults, State(access): State<Access>) -> Json<Value> {
    for node in access.nodes.all() {
        node.faults().clear(None);
    }
    Json(json!({}))
}

async fn clear(NodeFaults(faults, id): NodeFaults) -> JsonResult {
    if !faults.clear(id) && id.is_some() {
        return Err(HttpError::new(StatusCode::NOT_FOUND, "no fault has this id"));
    }
    Ok(Json(json!({})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Eviction {
    member: String,
}

async fn evict(
    _: MayInjectFaults,
    broker: AuthorizedBroker,
    group: InPath<String>,
    body: Body,
) -> HttpResult {
    broker
        .about_group(group?.0, GroupQuery::Eviction { member: parse::<Eviction>(body)?.member })
        .await
}

async fn rebalance(
    _: MayInjectFaults,
    broker: AuthorizedBroker,
    group: InPath<String>,
) -> HttpResult {
    broker.about_group(group?.0, GroupQuery::ForcedRebalance).await
}

impl From<InterventionError> for HttpError {
    fn from(refusal: InterventionError) -> Self {
        Self::new(StatusCode::NOT_FOUND, refusal)
    }
}
