//! The route that searches a topic. A client repeats its request with each reply's cursor.

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Json, Router};
use clattering_broker::{Search, SearchCursor, SearchStep, TopicReport};
use clattering_metadata::{Operation, Resource};
use clattering_protocol::Quoted;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

use super::topics::{check_limit, record, text};
use super::{Access, AuthorizedBroker, HttpError, HttpResult, InPath, InQuery, add_decoded};

/// Searches take turns, so together they use one core and leave a thread for the other queries.
#[derive(Clone)]
struct SearchPermit(Arc<Semaphore>);

pub(super) fn routes() -> Router<Access> {
    Router::new()
        .route("/api/topics/{topic}/search", get(search))
        .route_layer(Extension(SearchPermit(Semaphore::new(1).into())))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Parameters {
    key: Option<String>,
    header: Option<String>,
    text: Option<String>,
    from_timestamp_ms: Option<i64>,
    to_timestamp_ms: Option<i64>,
    partition: Option<i32>,
    limit: Option<usize>,
    cursor: Option<String>,
}

impl Parameters {
    fn check(self, partition_count: i32) -> Result<(Search, SearchCursor), HttpError> {
        let Self { key, header, text, from_timestamp_ms, to_timestamp_ms, .. } = self;
        let invalid = |cause: &str| HttpError::new(StatusCode::BAD_REQUEST, cause);
        if from_timestamp_ms.zip(to_timestamp_ms).is_some_and(|(from, to)| from > to) {
            return Err(invalid("the time to search ends before it starts"));
        }
        let partitions = self.partition.map_or(0..partition_count, |it| it..it.saturating_add(1));
        let cursor = match self.cursor {
            None => SearchCursor { partition: partitions.start, offsets: None },
            Some(given) => {
                parse_cursor(&given).filter(|it| partitions.contains(&it.partition)).ok_or_else(
                    || invalid(&format!("{} is no cursor of this search", Quoted(&given))),
                )?
            }
        };
        let limit = check_limit(self.limit)?;
        let search =
            Search { key, header, text, from_timestamp_ms, to_timestamp_ms, partitions, limit };
        Ok((search, cursor))
    }
}

async fn search(
    broker: AuthorizedBroker,
    Extension(SearchPermit(permit)): Extension<SearchPermit>,
    topic: InPath<String>,
    parameters: InQuery<Parameters>,
) -> HttpResult {
    let (topic, parameters) = (topic?.0, parameters?.0);
    broker.0.require(Operation::Read, Resource::Topic(&topic))?;
    broker.0.check_majority().await?;
    let mut report = broker.0.topic(&topic)?;
    let (search, from) = parameters.check(report.metadata.partitions)?;
    let (name, partitions) = (topic.clone(), search.partitions.clone());
    // The permit goes with the work, which does not stop if the client leaves.
    let permit = permit.acquire_owned().await;
    let step = broker.run_blocking(move |it| Ok((it.search(&name, &search, &from), permit).0?));
    let SearchStep { matches, scanned_bytes, next } = step.await?;
    let progress = match &next {
        Some(next) => {
            broker.0.read_remote_logs(slice::from_mut(&mut report)).await;
            progress(&report, partitions, next)
        }
        None => 1.0,
    };
    let shown = broker.run_blocking(move |_| {
        Ok(Vec::from_iter(matches.into_iter().map(|(partition, found)| {
            let mut shown = record(&found);
            shown["partition"] = partition.into();
            (found, shown)
        })))
    });
    let records = add_decoded(&broker, &topic, shown.await?, text).await?;
    let cursor = next.as_ref().map(format_cursor);
    let mut reply =
        json!({ "cursor": cursor, "progress": progress, "scanned_bytes": scanned_bytes });
    reply["records"] = records.into();
    Ok(Json(reply).into_response())
}

/// Returns the share of the partitions' offsets that lie before the cursor.
fn progress(report: &TopicReport, partitions: Range<i32>, cursor: &SearchCursor) -> f64 {
    let (mut passed, mut total) = (0.0, 0.0);
    for (index, partition) in (0..).zip(&report.partitions) {
        let Some(log) = partition.log.filter(|_| partitions.contains(&index)) else { continue };
        let (start, end) = (log.view.log_start.0, log.view.high_watermark.0);
        let position = match &cursor.offsets {
            _ if index < cursor.partition => end,
            Some(offsets) if index == cursor.partition => offsets.start.min(end).max(start),
            _ => start,
        };
        passed += (position - start) as f64;
        total += (end - start) as f64;
    }
    if total > 0.0 { passed / total } else { 0.0 }
}

fn format_cursor(SearchCursor { partition, offsets }: &SearchCursor) -> String {
    match offsets {
        Some(offsets) => format!("{partition}-{}-{}", offsets.start, offsets.end),
        None => partition.to_string(),
    }
}

fn parse_cursor(text: &str) -> Option<SearchCursor> {
    let (partition, offsets) = match Vec::from_iter(text.split('-'))[..] {
        [partition] => (partition, None),
        [partition, start, end] => (partition, Some(start.parse().ok()?..end.parse().ok()?)),
        _ => return None,
    };
    Some(SearchCursor { partition: partition.parse().ok()?, offsets })
}
