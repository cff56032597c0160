//! Faults on demand.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use clattering_broker::FaultStatus;
use clattering_coordinator::InterventionError;
use clattering_metadata::{Operation, Resource};
use serde::Deserialize;
use serde_json::{Value, json};

use super::groups::Aspect;
use super::{Access, Answer, Body, Failure, InPath, Ready, parse};

pub(super) fn routes(access: &Access) -> Router<Access> {
    Router::new()
        .route("/api/faults", get(list).post(add).delete(clear_all))
        .route("/api/faults/{id}", delete(clear))
        .route("/api/groups/{group}/evict", post(evict))
        .route("/api/groups/{group}/force-rebalance", post(rebalance))
        .route_layer(from_fn_with_state(access.clone(), admit))
}

async fn admit(
    State(access): State<Access>,
    Ready(broker, _): Ready,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    if !access.allows_faults {
        return Err(Failure::new(StatusCode::FORBIDDEN, "start the broker with --faults for this"));
    }
    broker.require(Operation::Alter, Resource::Cluster)?;
    Ok(next.run(request).await)
}

async fn list(Ready(broker, _): Ready) -> Json<Value> {
    Json(json!({ "faults": broker.faults().list() }))
}

async fn add(Ready(broker, _): Ready, body: Body) -> Result<Json<FaultStatus>, Failure> {
    let added = broker.faults().add(parse(body)?);
    added.map(Json).map_err(|refusal| Failure::new(StatusCode::BAD_REQUEST, refusal))
}

async fn clear_all(Ready(broker, _): Ready) -> Json<Value> {
    broker.faults().clear(None);
    Json(json!({}))
}

async fn clear(Ready(broker, _): Ready, id: InPath<u64>) -> Result<Json<Value>, Failure> {
    if !broker.faults().clear(Some(*id?)) {
        return Err(Failure::new(StatusCode::NOT_FOUND, "no fault has this id"));
    }
    Ok(Json(json!({})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Eviction {
    member: String,
}

async fn evict(broker: Ready, group: InPath<String>, body: Body) -> Answer {
    broker.about_group(group?.0, Aspect::Eviction { member: parse::<Eviction>(body)?.member }).await
}

async fn rebalance(broker: Ready, group: InPath<String>) -> Answer {
    broker.about_group(group?.0, Aspect::ForcedRebalance).await
}

impl From<InterventionError> for Failure {
    fn from(refusal: InterventionError) -> Self {
        Self::new(StatusCode::NOT_FOUND, refusal)
    }
}
