//! The route that waits for a group, and the one that gives a test's clients their settings.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use clattering_broker::{ClientLibrary, Goal, GroupMember, client_settings};
use clattering_metadata::{Operation, Resource};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::groups::GroupQuery;
use super::{
    Access, AuthorizedBroker, HttpError, InPath, InQuery, JsonBody, JsonResult, LongRequest,
};

const MAX_TIMEOUT: Duration = Duration::from_secs(600);
/// Waits may take only half of the port's connections, so that probes still get an answer.
const MAX_CONCURRENT_WAITS: usize = 64;

#[derive(Clone)]
struct WaitPermits(Arc<Semaphore>);

pub(super) fn routes() -> Router<Access> {
    Router::new()
        .route("/api/groups/{group}/wait", post(wait))
        .route_layer(Extension(WaitPermits(Semaphore::new(MAX_CONCURRENT_WAITS).into())))
        .route("/api/client-settings", get(settings))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wait {
    until: Until,
    members: Option<usize>,
    timeout_ms: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Until {
    Stable,
    CaughtUp,
}

async fn wait(
    State(access): State<Access>,
    AuthorizedBroker(user, queries): AuthorizedBroker,
    Extension(LongRequest(connection)): Extension<LongRequest>,
    Extension(WaitPermits(permits)): Extension<WaitPermits>,
    group: InPath<String>,
    JsonBody(Wait { until, members, timeout_ms }): JsonBody<Wait>,
) -> JsonResult {
    let group = group?.0;
    user.require(Operation::Describe, Resource::Group(&group))?;
    let invalid = |message: &str| Err(HttpError::new(StatusCode::BAD_REQUEST, message));
    let goal = match (until, members) {
        (Until::Stable, Some(count)) => Goal::Stable(count),
        (Until::CaughtUp, None) => Goal::CaughtUp,
        (Until::Stable, None) => return invalid("`stable` needs the number of `members`"),
        (Until::CaughtUp, Some(_)) => return invalid("`caught_up` takes no `members`"),
    };
    let timeout = timeout_ms.map_or(Goal::DEFAULT_TIMEOUT, Duration::from_millis);
    if timeout > MAX_TIMEOUT {
        return invalid(&format!("timeout_ms must be at most {}", MAX_TIMEOUT.as_millis()));
    }
    let _permit = permits.try_acquire().map_err(|_| {
        let message = format!("{MAX_CONCURRENT_WAITS} waits are under way already");
        HttpError::new(StatusCode::TOO_MANY_REQUESTS, message)
    })?;
    let _held = connection.lock().await;
    // Each check looks for a running node anew, so that a wait outlasts a restart.
    let unmet_reason = || async {
        let Some(node) = access.nodes.control() else { return Some(Goal::NO_COORDINATOR.into()) };
        let broker = AuthorizedBroker(node.as_user_of(&user), queries.clone());
        match broker.ask_coordinator(group.clone(), GroupQuery::UnmetReason(goal)).await {
            Ok(reason) => reason.as_str().map(String::from),
            Err(cause) => Some(cause.to_string()),
        }
    };
    let outcome = goal.wait(&group, timeout, unmet_reason).await;
    outcome.map_err(|timed_out| HttpError::new(StatusCode::GATEWAY_TIMEOUT, timed_out))?;
    Ok(Json(json!({})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Client {
    group: Option<String>,
    #[serde(default)]
    protocol: Protocol,
    #[serde(default)]
    client: ClientLibrary,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Protocol {
    #[default]
    Classic,
    Consumer,
}

async fn settings(
    State(Access { nodes, .. }): State<Access>,
    query: InQuery<Client>,
) -> JsonResult {
    let Client { group, protocol, client } = query?.0;
    let member = group.as_deref().map(|group| GroupMember {
        group,
        is_classic: protocol == Protocol::Classic,
        min_session_timeout: nodes.all()[0].settings().group_min_session_timeout,
    });
    let settings = client_settings(&nodes.bootstrap(), client, member);
    Ok(Json(json!({ "settings": Value::from_iter(settings) })))
}
