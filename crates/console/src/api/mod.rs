//! The routes. Every failure is JSON: `{"error": "..."}`.

mod cluster;
mod faults;
mod groups;
mod relay;
mod topics;

use std::fmt::{self, Display};
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use clattering_broker::{Control, HttpSecurity, NoMajority};
use clattering_metadata::{Operation, Resource};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};

pub use self::relay::answer_peer;
pub(crate) use self::relay::oldest_transaction;
use self::relay::{Gathered, Look};
use crate::{AllowedHosts, login, metrics, page};

const MAX_BODY_BYTES: usize = 64 << 10;
/// Looking at the broker takes threads from the pool that its fetches use.
const MAX_LOOKS: usize = 2;

/// What HTTP clients can reach.
#[derive(Clone)]
pub struct Access {
    /// `None` while the broker recovers, and once it stops.
    pub broker: watch::Receiver<Option<Control>>,
    pub allows_faults: bool,
    pub security: Arc<HttpSecurity>,
    pub hosts: Arc<AllowedHosts>,
}

impl Access {
    pub(crate) fn serving(&self) -> Result<Control, Failure> {
        self.broker.borrow().clone().ok_or_else(not_serving)
    }
}

fn not_serving() -> Failure {
    Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the broker is not serving")
}

pub(crate) fn routes(access: Access) -> Router {
    Router::new()
        .route("/metrics", get(scrape))
        .merge(cluster::routes())
        .merge(faults::routes(&access))
        .merge(groups::routes())
        .merge(topics::routes())
        .merge(page::routes())
        .fallback(async || Failure::new(StatusCode::NOT_FOUND, "there is no such route"))
        .layer(from_fn_with_state(access.clone(), login::check))
        // Only these are open to all.
        .route("/health", get(async || "ok\n"))
        .route("/ready", get(ready))
        .method_not_allowed_fallback(async || {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(Extension(Arc::new(Semaphore::new(MAX_LOOKS))))
        .with_state(access)
}

/// A node without a majority serves no request, though its ports are open.
async fn ready(State(access): State<Access>) -> Result<&'static str, Failure> {
    access.serving()?.check_majority().await?;
    Ok("ready\n")
}

async fn scrape(broker: Ready) -> Answer {
    broker.0.require(Operation::Describe, Resource::Cluster)?;
    let Gathered { items, unavailable, majority } = broker.gather(Look::GroupGauges).await?;
    let write = move |broker: &Control| {
        let failure = |cause| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, cause);
        let kind = [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
        let groups = serde_json::from_value(items.into());
        let groups = groups.map_err(|cause| Failure::new(StatusCode::BAD_GATEWAY, cause))?;
        let text = metrics::scrape(broker, groups, unavailable, majority.err());
        Ok((kind, text.map_err(failure)?).into_response())
    };
    broker.look(write).await
}

type Answer = Result<Response, Failure>;

/// The broker, as the client that has passed `login` may see it.
struct Ready(Control, Arc<Semaphore>);

impl Ready {
    /// Runs work that may block or take long.
    async fn look<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Control) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let (broker, turn) = (self.0.clone(), self.1.clone().acquire_owned().await);
        let done = tokio::task::spawn_blocking(move || (work(&broker), turn).0).await;
        done.map_err(|cause| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, cause))?
    }

    async fn answer(
        self,
        work: impl FnOnce(&Control) -> Result<Value, Failure> + Send + 'static,
    ) -> Answer {
        self.look(|broker| Ok(Json(work(broker)?).into_response())).await
    }

    /// Answers from this node's own replica. Without a majority, `work` is told so, the reply gets
    /// a `warning`, and what is missing here is not said to be missing from the cluster.
    async fn answer_from_replica(
        self,
        work: impl FnOnce(&Control, Option<&NoMajority>) -> Result<Value, Failure> + Send + 'static,
    ) -> Answer {
        let doubt = self.0.check_majority().await.err();
        self.answer(move |broker| match (work(broker, doubt.as_ref()), doubt) {
            (Ok(mut reply), Some(doubt)) => {
                reply["warning"] = format!("{doubt}, so this may be out of date").into();
                Ok(reply)
            }
            (Err(Failure(StatusCode::NOT_FOUND, _)), Some(doubt)) => Err(doubt.into()),
            (outcome, _) => outcome,
        })
        .await
    }
}

impl FromRequestParts<Access> for Ready {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &Access) -> Result<Self, Failure> {
        let control = parts.extensions.get().cloned().zip(parts.extensions.get().cloned());
        control.map(|(control, turns)| Self(control, turns)).ok_or_else(not_serving)
    }
}

pub(crate) struct Failure(StatusCode, String);

impl Failure {
    pub(crate) fn new(status: StatusCode, message: impl Display) -> Self {
        Self(status, message.to_string())
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

impl From<NoMajority> for Failure {
    fn from(doubt: NoMajority) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, doubt)
    }
}

impl From<PathRejection> for Failure {
    fn from(rejection: PathRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

/// The parameters in a route's path.
type InPath<T> = Result<axum::extract::Path<T>, PathRejection>;

impl From<QueryRejection> for Failure {
    fn from(rejection: QueryRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

type InQuery<T> = Result<axum::extract::Query<T>, QueryRejection>;

type Body = Result<Bytes, BytesRejection>;

/// Takes any content type, since `curl -d` and `urllib` both claim to send a form.
fn parse<T: DeserializeOwned>(body: Body) -> Result<T, Failure> {
    let body = body.map_err(|rejection| Failure(rejection.status(), rejection.body_text()))?;
    serde_json::from_slice(&body).map_err(|cause| Failure::new(StatusCode::BAD_REQUEST, cause))
}
