//! The routes that stop, restart and reset the brokers of this process, and move their clock and
//! their leaders.

use std::time::Duration;

use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::{get, post};
use axum::{Json, Router};
use clattering_broker::{LocalError, LocalNodes, Role};
use clattering_metadata::{Operation, Resource};
use serde::Deserialize;
use serde_json::{Value, json};

use super::faults::MayInjectFaults;
use super::topics::rejected;
use super::{Access, AuthorizedBroker, HttpError, InPath, JsonBody, JsonResult, LongRequest};

pub(super) fn routes() -> Router<Access> {
    Router::new()
        .route("/api/stop", post(stop))
        .route("/api/start", post(start))
        .route("/api/restart", post(restart))
        .route("/api/nodes/{id}/stop", post(stop_node))
        .route("/api/nodes/{id}/restart", post(restart_node))
        .route("/api/reset", post(reset))
        .route("/api/clock", get(show_clock))
        .route("/api/clock/advance", post(advance_clock))
        .route("/api/topics/{topic}/partitions/{partition}/leader", get(find).post(assign))
        .route("/api/groups/{group}/coordinator", get(find).post(assign))
        .route("/api/transactions/{transaction}/coordinator", get(find).post(assign))
}

/// The nodes, for a client that may make them fail.
struct Operator(LocalNodes, LongRequest);

impl FromRequestParts<Access> for Operator {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, access: &Access) -> Result<Self, HttpError> {
        MayInjectFaults::from_request_parts(parts, access).await?;
        Ok(Self(access.nodes.clone(), parts.extensions.get().cloned().unwrap_or_default()))
    }
}

impl Operator {
    /// Runs the change as a task of its own, so that a client that leaves cannot cut it short.
    async fn change<F: Future<Output = Result<(), LocalError>> + Send + 'static>(
        &self,
        change: impl FnOnce(LocalNodes) -> F,
    ) -> JsonResult {
        let _held = self.1.0.lock().await;
        tokio::spawn(change(self.0.clone())).await.unwrap_or(Err(LocalError::Closed))?;
        Ok(Json(json!({})))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoFields {}

async fn stop(operator: Operator, _: JsonBody<NoFields>) -> JsonResult {
    operator.change(|nodes| async move { nodes.stop().await }).await
}

async fn start(operator: Operator, _: JsonBody<NoFields>) -> JsonResult {
    operator.change(|nodes| async move { nodes.start().await }).await
}

async fn restart(operator: Operator, _: JsonBody<NoFields>) -> JsonResult {
    let restart = |nodes: LocalNodes| async move {
        nodes.stop().await?;
        nodes.start().await
    };
    operator.change(restart).await
}

async fn stop_node(operator: Operator, id: InPath<i32>, _: JsonBody<NoFields>) -> JsonResult {
    let id = id?.0;
    operator.change(|nodes| async move { nodes.stop_node(id).await }).await
}

async fn restart_node(operator: Operator, id: InPath<i32>, _: JsonBody<NoFields>) -> JsonResult {
    let id = id?.0;
    operator.change(|nodes| async move { nodes.restart_node(id).await }).await
}

async fn reset(operator: Operator, _: JsonBody<NoFields>) -> JsonResult {
    operator.change(|nodes| async move { nodes.reset().await }).await
}

async fn show_clock(State(access): State<Access>) -> Json<Value> {
    clock(&access.nodes)
}

fn clock(nodes: &LocalNodes) -> Json<Value> {
    Json(json!({ "now_ms": nodes.wall_time().0, "ahead_ms": nodes.clock_ahead().as_millis() }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Advance {
    ms: u64,
}

async fn advance_clock(operator: Operator, JsonBody(advance): JsonBody<Advance>) -> JsonResult {
    let by = Duration::from_millis(advance.ms);
    let advanced = operator.change(|nodes| async move { nodes.advance_clock(by).await }).await;
    advanced.map(|_| clock(&operator.0))
}

/// The path of a route that names a [`Role`].
#[derive(Deserialize)]
struct RolePath {
    #[serde(default)]
    topic: String,
    #[serde(default)]
    partition: i32,
    group: Option<String>,
    transaction: Option<String>,
}

impl RolePath {
    /// Returns the role, if the client may describe what it is about.
    fn authorize(self, AuthorizedBroker(broker, _): &AuthorizedBroker) -> Result<Role, HttpError> {
        let role = (self.group.map(Role::GroupCoordinator))
            .or(self.transaction.map(Role::TransactionCoordinator))
            .unwrap_or(Role::Leader(self.topic, self.partition));
        let resource = match &role {
            Role::Leader(topic, _) => Resource::Topic(topic),
            Role::GroupCoordinator(group) => Resource::Group(group),
            Role::TransactionCoordinator(id) => Resource::TransactionalId(id),
        };
        broker.require(Operation::Describe, resource)?;
        Ok(role)
    }
}

async fn find(
    State(access): State<Access>,
    broker: AuthorizedBroker,
    path: InPath<RolePath>,
) -> JsonResult {
    let role = path?.0.authorize(&broker)?;
    Ok(Json(json!({ "node": access.nodes.find(role).await? })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Target {
    node: i32,
}

async fn assign(
    operator: Operator,
    broker: AuthorizedBroker,
    path: InPath<RolePath>,
    JsonBody(Target { node }): JsonBody<Target>,
) -> JsonResult {
    let role = path?.0.authorize(&broker)?;
    let _held = operator.1.0.lock().await;
    operator.0.assign(role, node).await?;
    Ok(Json(json!({ "node": node })))
}

impl From<LocalError> for HttpError {
    fn from(error: LocalError) -> Self {
        use LocalError::*;
        let status = match error {
            Refused(refusal) => return rejected(refusal),
            Durable => {
                let message = "this destroys data; start the broker with --ephemeral for it";
                return Self::new(StatusCode::FORBIDDEN, message);
            }
            NoSuchNode(_) => StatusCode::NOT_FOUND,
            TooFarAhead => StatusCode::BAD_REQUEST,
            PartOfCluster | NodeStopped(_) => StatusCode::CONFLICT,
            Stopped | Closed => StatusCode::SERVICE_UNAVAILABLE,
            NoMajority | TimedOut(_) => StatusCode::GATEWAY_TIMEOUT,
            Start(_) | Stop(_) | Remove(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}
