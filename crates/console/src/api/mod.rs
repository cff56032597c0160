//! The routes, and the checks that a request passes before it reaches one.

mod actions;
mod cluster;
mod faults;
mod groups;
pub(crate) mod guard;
mod local;
mod login;
mod past_actions;
mod placement;
mod records;
#[cfg(feature = "registry")]
pub(crate) mod registry;
mod relay;
#[cfg(feature = "registry")]
mod schemas;
mod search;
mod share_groups;
mod topic_configs;
mod topics;
mod wait;

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::{self, Bytes};
use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use clattering_broker::{Control, HttpSecurity, LocalNodes, NoMajority};
use clattering_metadata::{Operation, Resource};
use futures_util::stream;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{Mutex, Semaphore};

use self::guard::AllowedHosts;
pub use self::relay::answer_peer;
use self::relay::{Gathered, PeerQuery};
#[cfg(feature = "registry")]
use self::schemas::add_decoded;
use crate::error::HttpError;
use crate::{metrics, page};

const MAX_BODY_BYTES: usize = 64 << 10;
/// Queries are limited, because they take threads from the pool that the broker's fetches use.
const MAX_CONCURRENT_QUERIES: usize = 2;

/// What HTTP clients can reach.
#[derive(Clone)]
pub struct Access {
    /// A route that names no node uses the first one that runs.
    pub nodes: LocalNodes,
    pub allows_faults: bool,
    pub security: Arc<HttpSecurity>,
    pub hosts: Arc<AllowedHosts>,
}

/// A route that waits on purpose holds this lock, and its connection stays open meanwhile.
#[derive(Clone, Default)]
pub(crate) struct LongRequest(pub Arc<Mutex<()>>);

impl Access {
    pub(crate) fn serving(&self) -> Result<Control, HttpError> {
        self.nodes.control().ok_or_else(not_serving)
    }
}

fn not_serving() -> HttpError {
    HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "the broker is not serving")
}

pub(crate) fn routes(access: Access) -> Router {
    let routes = Router::new();
    #[cfg(feature = "registry")]
    let routes = routes.merge(schemas::routes());
    routes
        .route("/metrics", get(scrape))
        .merge(actions::routes())
        .merge(cluster::routes())
        .merge(faults::routes())
        .merge(groups::routes())
        .merge(local::routes())
        .merge(placement::routes())
        .merge(records::routes())
        .merge(search::routes())
        .merge(topic_configs::routes())
        .merge(topics::routes())
        .merge(wait::routes())
        .merge(page::routes())
        .fallback(async || HttpError::new(StatusCode::NOT_FOUND, "there is no such route"))
        .layer(from_fn_with_state(access.clone(), login::check))
        // Only these routes need no login.
        .route("/health", get(async || "ok\n"))
        .route("/ready", get(ready))
        .method_not_allowed_fallback(async || {
            HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(Extension(Arc::new(Semaphore::new(MAX_CONCURRENT_QUERIES))))
        .with_state(access)
}

/// A node without a majority serves no request, though its ports are open.
async fn ready(State(access): State<Access>) -> Result<&'static str, HttpError> {
    access.serving()?.check_majority().await?;
    Ok("ready\n")
}

async fn scrape(broker: AuthorizedBroker) -> HttpResult {
    broker.0.require(Operation::Describe, Resource::Cluster)?;
    let Gathered { items, unavailable, majority } =
        broker.gather(PeerQuery::GroupGauges, metrics::read_groups).await?;
    let write = move |broker: &Control| {
        metrics::scrape(broker, items, unavailable, majority.err())
            .map_err(|cause| HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, cause))
    };
    let pieces = broker.run_blocking(write).await?;
    let kind = [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    let length = [(CONTENT_LENGTH, pieces.iter().map(String::len).sum::<usize>())];
    let body = body::Body::from_stream(stream::iter(pieces.into_iter().map(Ok::<_, Infallible>)));
    Ok((kind, length, body).into_response())
}

/// Without the registry, no record is decoded.
#[cfg(not(feature = "registry"))]
fn add_decoded(
    _: &AuthorizedBroker,
    _: &str,
    records: Vec<(clattering_records::Record, Value)>,
    _: fn(&[u8]) -> String,
) -> std::future::Ready<Result<Vec<Value>, HttpError>> {
    std::future::ready(Ok(records.into_iter().map(|(_, shown)| shown).collect()))
}

type HttpResult = Result<Response, HttpError>;
type JsonResult = Result<Json<Value>, HttpError>;

/// The broker as the logged-in client may see it, and the semaphore that limits queries.
struct AuthorizedBroker(Control, Arc<Semaphore>);

impl AuthorizedBroker {
    /// Runs work that may block or take long.
    async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Control) -> Result<T, HttpError> + Send + 'static,
    ) -> Result<T, HttpError> {
        let (broker, permit) = (self.0.clone(), self.1.clone().acquire_owned().await);
        let done = tokio::task::spawn_blocking(move || (work(&broker), permit).0).await;
        done.map_err(|cause| HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, cause))?
    }

    async fn answer(
        self,
        work: impl FnOnce(&Control) -> Result<Value, HttpError> + Send + 'static,
    ) -> HttpResult {
        self.run_blocking(|broker| Ok(Json(work(broker)?).into_response())).await
    }

    /// Answers from this node's own replica. If the node has no majority, `work` is told so, the
    /// reply gets a `warning`, and a 404 becomes a 503, because the rest of the cluster may have
    /// the item.
    async fn answer_from_replica(
        self,
        work: impl FnOnce(&Control, Option<&NoMajority>) -> Result<Value, HttpError> + Send + 'static,
    ) -> HttpResult {
        let no_majority = self.0.check_majority().await.err();
        self.answer(move |broker| match (work(broker, no_majority.as_ref()), no_majority) {
            (Ok(mut reply), Some(no_majority)) => {
                reply["warning"] = format!("{no_majority}, so this may be out of date").into();
                Ok(reply)
            }
            (Err(HttpError(StatusCode::NOT_FOUND, _)), Some(no_majority)) => {
                Err(no_majority.into())
            }
            (outcome, _) => outcome,
        })
        .await
    }
}

impl FromRequestParts<Access> for AuthorizedBroker {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, _: &Access) -> Result<Self, HttpError> {
        let control = parts.extensions.get().cloned().zip(parts.extensions.get().cloned());
        control.map(|(control, permits)| Self(control, permits)).ok_or_else(not_serving)
    }
}

/// The parameters in a route's path.
type InPath<T> = Result<axum::extract::Path<T>, PathRejection>;

type InQuery<T> = Result<axum::extract::Query<T>, QueryRejection>;

type Body = Result<Bytes, BytesRejection>;

/// Takes any content type, since `curl -d` and `urllib` both claim to send a form.
fn parse<T: DeserializeOwned>(body: Body) -> Result<T, HttpError> {
    let body = body.map_err(|rejection| HttpError(rejection.status(), rejection.body_text()))?;
    serde_json::from_slice(&body).map_err(|cause| HttpError::new(StatusCode::BAD_REQUEST, cause))
}

/// A body that no HTML form could have sent. An empty body counts as `{}`.
struct JsonBody<T>(T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = HttpError;

    async fn from_request(request: Request, state: &S) -> Result<Self, HttpError> {
        guard::refuse_forms(request.headers())?;
        let body = Bytes::from_request(request, state).await;
        parse(body.map(|it| if it.is_empty() { Bytes::from_static(b"{}") } else { it })).map(Self)
    }
}
