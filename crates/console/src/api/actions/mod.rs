//! The routes that pause a running group, resume it, move its offsets and skip a record.
//!
//! Any node takes them, and sends them to the group's coordinator. If the coordinator moves, the node
//! tries again, unless that could move offsets twice.

mod perform;
mod request;

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, post};
use axum::{Extension, Json, Router};
use clattering_broker::{ActionError, Control};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

pub(super) use self::perform::perform;
use self::request::{Options, Parsed, Request};
use super::relay::{no_coordinator, send_action};
use super::{Access, AuthorizedBroker, Body, HttpError, InPath, LongRequest, guard};

/// Further actions wait, so that waiting actions cannot use up the requests to other nodes.
const MAX_CONCURRENT_ACTIONS: usize = 16;
/// An action looks this long for the group's new coordinator.
const FAILOVER_TIME: Duration = Duration::from_secs(20);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Action {
    group: String,
    actor: String,
    request: Request,
    options: Options,
}

/// How one attempt at an action has ended.
#[derive(Serialize, Deserialize)]
pub(super) enum Outcome {
    Reply {
        status: u16,
        body: Value,
    },
    /// Nothing was done, for this reason.
    NoCoordinator(String),
    /// The action may or may not have happened.
    Unconfirmed,
}

impl Action {
    /// After an eviction, an action waits a second time, for the members that remain.
    pub(super) fn max_duration(&self) -> Duration {
        if self.options.dry_run { Duration::ZERO } else { self.options.timeout * 2 + FAILOVER_TIME }
    }

    /// Even a reset to a fixed offset is not idempotent, since the members read on in between.
    fn is_idempotent(&self) -> bool {
        self.options.dry_run || matches!(self.request, Request::Pause(_) | Request::Resume(_))
    }
}

impl From<HttpError> for Outcome {
    fn from(HttpError(status, message): HttpError) -> Self {
        Self::Reply { status: status.as_u16(), body: json!({ "error": message }) }
    }
}

pub(super) fn routes() -> Router<Access> {
    let permits = Arc::new(Semaphore::new(MAX_CONCURRENT_ACTIONS));
    Router::new()
        .route("/api/groups/{group}/pause", route(request::pause, &permits))
        .route("/api/groups/{group}/resume", route(request::resume, &permits))
        .route("/api/groups/{group}/reset-offsets", route(request::reset, &permits))
        .route("/api/groups/{group}/skip", route(request::skip, &permits))
}

fn route(parse: fn(&[u8]) -> Parsed, permits: &Arc<Semaphore>) -> MethodRouter<Access> {
    let permits = permits.clone();
    post(
        move |AuthorizedBroker(broker, _): AuthorizedBroker,
              Extension(LongRequest(connection)): Extension<LongRequest>,
              group: InPath<String>,
              headers: HeaderMap,
              body: Body| async move {
            guard::refuse_forms(&headers)?;
            let body = body.map_err(|it| HttpError(it.status(), it.body_text()))?;
            let (request, options) = parse(&body)?;
            let action =
                Action { group: group?.0, actor: broker.principal().to_owned(), request, options };
            let _held = (connection.lock().await, permits.acquire().await);
            let (status, body) = follow_coordinator(&broker, &action).await;
            Ok::<_, HttpError>((status, Json(body)).into_response())
        },
    )
}

async fn follow_coordinator(broker: &Control, action: &Action) -> (StatusCode, Value) {
    let mut first_failure = None;
    loop {
        let outcome = attempt(broker, action).await;
        let has_time = first_failure.get_or_insert_with(Instant::now).elapsed() < FAILOVER_TIME;
        match outcome {
            Outcome::Reply { status, body } => {
                return (StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), body);
            }
            Outcome::NoCoordinator(reason) if !has_time => {
                return (StatusCode::SERVICE_UNAVAILABLE, json!({ "error": reason }));
            }
            Outcome::Unconfirmed if !has_time || !action.is_idempotent() => {
                let error = ActionError::Unconfirmed.to_string();
                return (StatusCode::BAD_GATEWAY, json!({ "error": error, "unconfirmed": true }));
            }
            _ => tokio::time::sleep(RETRY_INTERVAL).await,
        }
    }
}

async fn attempt(broker: &Control, action: &Action) -> Outcome {
    if let Err(no_majority) = broker.check_majority().await {
        return Outcome::NoCoordinator(no_majority.to_string());
    }
    let Some(node) = broker.coordinator_of(&action.group) else {
        return Outcome::NoCoordinator(no_coordinator().1);
    };
    if node == broker.node_id() {
        return perform(broker, action).await;
    }
    // A node that has just died still counts as the coordinator. A dry run finds that out while it
    // is still safe to try again.
    if !action.is_idempotent() {
        let options = Options { dry_run: true, ..action.options };
        let dry_run = Action { options, ..action.clone() };
        if let failure @ Outcome::NoCoordinator(_) = relay(broker, node, &dry_run).await {
            return failure;
        }
    }
    relay(broker, node, action).await
}

async fn relay(broker: &Control, node: i32, action: &Action) -> Outcome {
    match send_action(broker, node, action).await {
        Some(Ok(outcome)) => serde_json::from_value(outcome).unwrap_or(Outcome::Unconfirmed),
        Some(Err(cause)) => {
            let message =
                format!("node {node} coordinates the group, and may run an older version: {cause}");
            HttpError::new(StatusCode::CONFLICT, message).into()
        }
        None if action.options.dry_run => {
            Outcome::NoCoordinator(format!("node {node} did not answer"))
        }
        None => Outcome::Unconfirmed,
    }
}
