//! The routes that inject and clear faults.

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

use super::groups::GroupQuery;
use super::{Access, AuthorizedBroker, Body, HttpError, HttpResult, InPath, parse};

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
    AuthorizedBroker(broker, _): AuthorizedBroker,
    request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    if !access.allows_faults {
        return Err(HttpError::new(
            StatusCode::FORBIDDEN,
            "start the broker with --faults for this",
        ));
    }
    broker.require(Operation::Alter, Resource::Cluster)?;
    Ok(next.run(request).await)
}

async fn list(AuthorizedBroker(broker, _): AuthorizedBroker) -> Json<Value> {
    Json(json!({ "faults": broker.faults().list() }))
}

async fn add(
    AuthorizedBroker(broker, _): AuthorizedBroker,
    body: Body,
) -> Result<Json<FaultStatus>, HttpError> {
    let added = broker.faults().add(parse(body)?);
    added.map(Json).map_err(|refusal| HttpError::new(StatusCode::BAD_REQUEST, refusal))
}

async fn clear_all(AuthorizedBroker(broker, _): AuthorizedBroker) -> Json<Value> {
    broker.faults().clear(None);
    Json(json!({}))
}

async fn clear(
    AuthorizedBroker(broker, _): AuthorizedBroker,
    id: InPath<u64>,
) -> Result<Json<Value>, HttpError> {
    if !broker.faults().clear(Some(*id?)) {
        return Err(HttpError::new(StatusCode::NOT_FOUND, "no fault has this id"));
    }
    Ok(Json(json!({})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Eviction {
    member: String,
}

async fn evict(broker: AuthorizedBroker, group: InPath<String>, body: Body) -> HttpResult {
    broker
        .about_group(group?.0, GroupQuery::Eviction { member: parse::<Eviction>(body)?.member })
        .await
}

async fn rebalance(broker: AuthorizedBroker, group: InPath<String>) -> HttpResult {
    broker.about_group(group?.0, GroupQuery::ForcedRebalance).await
}

impl From<InterventionError> for HttpError {
    fn from(refusal: InterventionError) -> Self {
        Self::new(StatusCode::NOT_FOUND, refusal)
    }
}
