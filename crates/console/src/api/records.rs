//! The routes that write records to a topic, and read its records whole.

use std::ops::ControlFlow;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, FromRequest, Request};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Extension, Json, Router};
use clattering_broker::Control;
use clattering_metadata::{Operation, Refusal, Resource};
use clattering_protocol::Quoted;
use clattering_records::{Offset, Record};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::json;
use tokio::sync::Semaphore;

use super::topics::rejected;
use super::{
    Access, AuthorizedBroker, HttpError, HttpResult, InPath, InQuery, JsonBody, JsonResult,
    add_decoded,
};
use crate::record_json::{RecordJson, whole_record};

const MAX_BODY_BYTES: usize = 16 << 20;
const MAX_RECORDS: usize = 100_000;
/// Further writes wait before their bodies are read, which bounds the memory for bodies.
const MAX_CONCURRENT_WRITES: usize = 4;
/// A page ends with the record that takes it beyond this size.
const PAGE_BYTES: usize = 1 << 20;
/// Each record and each header counts for this much on top of its data.
const OVERHEAD_BYTES: usize = 128;

#[derive(Clone)]
struct WritePermits(Arc<Semaphore>);

pub(super) fn routes() -> Router<Access> {
    Router::new()
        .route("/api/topics/{topic}/records", get(read).post(write))
        .route("/api/topics/{topic}/partitions/{partition}/records/{offset}", get(read_one))
        .route_layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .route_layer(Extension(WritePermits(Semaphore::new(MAX_CONCURRENT_WRITES).into())))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Write {
    #[serde(deserialize_with = "bounded")]
    records: Vec<RecordJson>,
}

/// Stops at [`MAX_RECORDS`], because an empty record takes far more memory than JSON.
fn bounded<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<RecordJson>, D::Error> {
    struct Records;
    impl<'de> de::Visitor<'de> for Records {
        type Value = Vec<RecordJson>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a list of records")
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let mut records = Vec::new();
            while let Some(record) = list.next_element()? {
                if records.len() == MAX_RECORDS {
                    let cause = format!("a request may have at most {MAX_RECORDS} records");
                    return Err(de::Error::custom(cause));
                }
                records.push(record);
            }
            Ok(records)
        }
    }
    input.deserialize_seq(Records)
}

/// Checks all records first, so that a bad one keeps the others from being written.
async fn write(
    AuthorizedBroker(broker, _): AuthorizedBroker,
    Extension(WritePermits(permits)): Extension<WritePermits>,
    topic: InPath<String>,
    request: Request,
) -> JsonResult {
    let topic = topic?.0;
    broker.require(Operation::Write, Resource::Topic(&topic))?;
    let _permit = permits.acquire().await;
    let JsonBody(Write { records: given }) = JsonBody::from_request(request, &()).await?;
    let (count, mut records) = (given.len(), Vec::new());
    for (index, record) in given.into_iter().enumerate() {
        let located =
            |HttpError(status, cause)| HttpError(status, format!("records[{index}]: {cause}"));
        let record = records.push_mut(record.decode().map_err(rejected).map_err(located)?);
        broker.check_record(&topic, record).await.map_err(rejected).map_err(located)?;
        tokio::task::consume_budget().await;
    }
    if count > 0 {
        broker.append(&topic, records).await.map_err(rejected)?;
    }
    Ok(Json(json!({ "count": count })))
}

async fn read_one(broker: AuthorizedBroker, place: InPath<(String, i32, i64)>) -> HttpResult {
    let (topic, partition, offset) = place?.0;
    broker.0.require(Operation::Read, Resource::Topic(&topic))?;
    broker.0.check_majority().await?;
    let name = topic.clone();
    let found = broker.run_blocking(move |broker| {
        let (offsets, mut found) = (Offset(offset)..Offset(offset.saturating_add(1)), None);
        broker.read_range(&name, partition, offsets, |record| {
            let shown = whole_record(partition, &record);
            found = Some((record, shown));
            ControlFlow::Break(())
        })?;
        found.ok_or_else(|| {
            let place = format!("offset {offset} of partition {partition}");
            let message = format!("topic {} has no committed record at {place}", Quoted(&name));
            HttpError::new(StatusCode::NOT_FOUND, message)
        })
    });
    let uncut = |json: &[u8]| String::from_utf8_lossy(json).into_owned();
    let mut shown = add_decoded(&broker, &topic, vec![found.await?], uncut).await?;
    broker.answer(move |_| Ok(shown.pop().into())).await
}

/// Where a page starts.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Position {
    partition: i32,
    offset: i64,
}

async fn read(
    broker: AuthorizedBroker,
    topic: InPath<String>,
    from: InQuery<Position>,
) -> HttpResult {
    let (topic, from) = (topic?.0, from?.0);
    broker.0.require(Operation::Read, Resource::Topic(&topic))?;
    broker.0.check_majority().await?;
    let count = broker.0.topic(&topic)?.metadata.partitions;
    broker.0.leader_of(&topic, from.partition)?;
    for index in from.partition..count {
        broker.0.catch_up(&topic, index).await.map_err(rejected)?;
    }
    broker.answer(move |broker| Ok(page(broker, &topic, from, count)?)).await
}

/// This call blocks.
fn page(
    broker: &Control,
    topic: &str,
    from: Position,
    partition_count: i32,
) -> Result<serde_json::Value, Refusal> {
    let (mut records, mut bytes, mut next) = (Vec::new(), 0, None);
    for partition in from.partition..partition_count {
        let offset = if partition == from.partition { from.offset } else { 0 };
        broker.read(topic, partition, Offset(offset), |record| {
            if bytes >= PAGE_BYTES {
                next = Some(Position { partition, offset: record.offset.0 });
                return ControlFlow::Break(());
            }
            bytes += size(&record);
            records.push(whole_record(partition, &record));
            ControlFlow::Continue(())
        })?;
        if next.is_some() {
            break;
        }
    }
    let mut page = json!({ "next": next });
    page["records"] = records.into();
    Ok(page)
}

fn size(record: &Record) -> usize {
    let pair = |key: Option<&[u8]>, value: Option<&[u8]>| {
        OVERHEAD_BYTES + key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len)
    };
    let headers = record.headers.iter().map(|it| pair(Some(&it.key), it.value.as_deref()));
    pair(record.key.as_deref(), record.value.as_deref()) + headers.sum::<usize>()
}
