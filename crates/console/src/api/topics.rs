//! Topics and their records.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::slice;

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use clattering_broker::{Control, LogReport, LogState, NewTopic, TopicReport};
use clattering_metadata::Refusal;
use clattering_protocol::{ErrorCode, Printable};
use clattering_records::{Offset, Record};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::{
    Access, AuthorizedBroker, HttpError, HttpResult, InPath, InQuery, JsonBody, JsonResult,
};

pub(super) const DECODED_RECORDS: &str =
    "/api/topics/{topic}/partitions/{partition}/decoded-records";
const DEFAULT_RECORDS: usize = 50;
const MAX_RECORDS: usize = 500;
const MAX_HEADERS: usize = 20;
const MAX_SHOWN_BYTES: usize = 2048;

pub(super) fn routes() -> Router<Access> {
    let routes = Router::new();
    // The page asks for this route, which `schemas` serves if the registry is built.
    #[cfg(not(feature = "registry"))]
    let routes = routes.route(DECODED_RECORDS, get(records));
    routes
        .route("/api/topics", get(list).post(create))
        .route("/api/topics/{topic}", get(describe))
        .route("/api/topics/{topic}/partitions/{partition}/records", get(records))
}

async fn list(broker: AuthorizedBroker) -> HttpResult {
    broker
        .answer_from_replica(|broker, no_majority| {
            let mut topics = broker.topics();
            if no_majority.is_none() {
                Handle::current().block_on(broker.read_remote_logs(&mut topics));
            }
            Ok(json!({ "topics": Value::from_iter(topics.iter().map(summary)) }))
        })
        .await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Creation {
    topic: String,
    partitions: Option<i32>,
    configs: Option<BTreeMap<String, String>>,
}

async fn create(
    AuthorizedBroker(broker, _): AuthorizedBroker,
    JsonBody(Creation { topic: name, partitions, configs }): JsonBody<Creation>,
) -> JsonResult {
    let topic = NewTopic { name, partitions, configs: configs.into_iter().flatten().collect() };
    broker.create_topic_with(&topic).await.map_err(rejected)?;
    Ok(Json(json!({})))
}

/// A sum is null if one of its partitions is unknown.
fn summary(TopicReport { metadata, partitions }: &TopicReport) -> Value {
    let offsets = |it: LogState| it.view.high_watermark.0 - it.view.log_start.0;
    json!({
        "topic": &*metadata.name,
        "internal": metadata.is_internal(),
        "partition_count": partitions.len(),
        "offset_count": partitions.iter().map(|it| it.log.map(offsets)).sum::<Option<i64>>(),
        "size_bytes": partitions.iter().map(|it| Some(it.log?.bytes)).sum::<Option<u64>>(),
        "troubles": Value::from_iter(partitions.iter().filter_map(|it| Some(it.trouble.as_ref()?.to_string()))),
    })
}

async fn describe(broker: AuthorizedBroker, name: InPath<String>) -> HttpResult {
    let name = name?.0;
    broker
        .answer_from_replica(move |broker, no_majority| {
            let mut report = broker.topic(&name)?;
            if no_majority.is_none() {
                Handle::current().block_on(broker.read_remote_logs(slice::from_mut(&mut report)));
            }
            let partitions = report.partitions.iter().enumerate().map(
                |(index, LogReport { log, leadership, .. })| {
                    json!({
                        "partition": index,
                        "start_offset": log.map(|it| it.view.log_start.0),
                        "end_offset": log.map(|it| it.view.high_watermark.0),
                        "size_bytes": log.map(|it| it.bytes),
                        "leader": leadership.leader.filter(|_| no_majority.is_none()),
                        "replicas": leadership.replicas,
                        "in_sync": no_majority.is_none().then_some(&leadership.in_sync),
                    })
                },
            );
            let mut topic = summary(&report);
            topic["partitions"] = partitions.collect();
            Ok(topic)
        })
        .await
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Window {
    offset: Option<i64>,
    before: Option<i64>,
    limit: Option<usize>,
}

async fn records(
    broker: AuthorizedBroker,
    place: InPath<(String, i32)>,
    window: InQuery<Window>,
) -> HttpResult {
    show_records(broker, place?.0, window?.0, record).await
}

pub(super) async fn show_records(
    broker: AuthorizedBroker,
    place: (String, i32),
    window: Window,
    mut show: impl FnMut(&Record) -> Value + Send + 'static,
) -> HttpResult {
    broker
        .answer_from_replica(move |broker, _| {
            let mut shown = Vec::new();
            read_window(broker, &place, window, |it| shown.push(show(it)))?;
            Ok(json!({ "records": shown }))
        })
        .await
}

/// Visits the records from the given offset, or the last records if no offset is given. Both
/// end before the offset `before`. This call blocks.
pub(super) fn read_window(
    broker: &Control,
    (name, index): &(String, i32),
    Window { offset, before, limit }: Window,
    mut visit: impl FnMut(&Record),
) -> Result<(), HttpError> {
    let (mut left, before) = (check_limit(limit)?, Offset(before.unwrap_or(i64::MAX)));
    let offsets = match offset {
        Some(offset) => Offset(offset)..before,
        None => broker.offsets_of_last(name, *index, before, left)?,
    };
    Ok(broker.read_range(name, *index, offsets, |it| {
        visit(&it);
        left -= 1;
        if left > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?)
}

/// Returns how many records a reply may have.
pub(super) fn check_limit(asked: Option<usize>) -> Result<usize, HttpError> {
    let message = || format!("limit must be 1 to {MAX_RECORDS}");
    Some(asked.unwrap_or(DEFAULT_RECORDS))
        .filter(|it| (1..=MAX_RECORDS).contains(it))
        .ok_or_else(|| HttpError::new(StatusCode::BAD_REQUEST, message()))
}

pub(super) fn record(record: &Record) -> Value {
    let headers = record.headers.iter().take(MAX_HEADERS);
    let headers = headers.map(
        |it| json!({ "key_text": text(&it.key), "value_text": it.value.as_deref().map(text) }),
    );
    json!({
        "offset": record.offset.0,
        "timestamp_ms": record.timestamp.0,
        "key_text": record.key.as_deref().map(text),
        "value_text": record.value.as_deref().map(text),
        "headers": Value::from_iter(headers),
    })
}

pub(super) fn text(bytes: &[u8]) -> String {
    match bytes.split_at_checked(MAX_SHOWN_BYTES).filter(|(_, rest)| !rest.is_empty()) {
        Some((start, _)) => format!("{}… ({} bytes in all)", Printable(start), bytes.len()),
        None => Printable(bytes).to_string(),
    }
}

/// Converts the refusal of a change, for which the client's input may be the cause.
pub(super) fn rejected(refusal: Refusal) -> HttpError {
    use ErrorCode::*;
    let status = match refusal.code {
        TopicAlreadyExists => StatusCode::CONFLICT,
        InvalidTopicException
        | InvalidPartitions
        | InvalidReplicationFactor
        | InvalidConfig
        | InvalidRecord
        | InvalidRequest
        | PolicyViolation => StatusCode::BAD_REQUEST,
        CoordinatorNotAvailable | RequestTimedOut | NotEnoughReplicas => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        _ => return refusal.into(),
    };
    HttpError::new(status, refusal)
}

impl From<Refusal> for HttpError {
    fn from(refusal: Refusal) -> Self {
        use ErrorCode::*;
        let status = match refusal.code {
            UnknownTopicOrPartition => StatusCode::NOT_FOUND,
            LeaderNotAvailable => StatusCode::SERVICE_UNAVAILABLE,
            TopicAuthorizationFailed | GroupAuthorizationFailed | ClusterAuthorizationFailed => {
                StatusCode::FORBIDDEN
            }
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, refusal)
    }
}
