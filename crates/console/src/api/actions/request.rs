//! The bodies of the routes that control a group, and their checks.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use clattering_broker::ActionOptions;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::HttpError;

const MAX_TIMEOUT: Duration = Duration::from_secs(600);

/// Each topic with its partitions. No topic means the whole group, and no partition the whole topic.
pub(super) type Topics = Vec<(String, Vec<i32>)>;

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Request {
    Pause(Topics),
    Resume(Topics),
    Reset(Topics, Target),
    Skip { topic: String, partition: i32, offset: Option<i64>, copy_to: Option<String> },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Target {
    Earliest,
    Latest,
    Offset(i64),
    Time(i64),
    ShiftBy(i64),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Options {
    pub dry_run: bool,
    pub evict: bool,
    pub timeout: Duration,
}

pub(super) type Parsed = Result<(Request, Options), HttpError>;

/// Declares a body with the fields that every action takes. Serde's `flatten` would let a mistyped
/// field pass, and a mistyped `dry_run` must not act.
macro_rules! body {
    ($name:ident { $($field:ident: $kind:ty),* }) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct $name {
            $($field: $kind,)*
            dry_run: Option<bool>,
            evict: Option<bool>,
            timeout_ms: Option<u64>,
        }

        impl $name {
            fn options(&self) -> Result<Options, HttpError> {
                let timeout = timeout(self.timeout_ms)?;
                let [dry_run, evict] = [self.dry_run, self.evict].map(|it| it == Some(true));
                Ok(Options { dry_run, evict, timeout })
            }
        }
    };
}

body!(PauseBody { topics: Option<Vec<TopicItem>> });
body!(SkipBody { topic: String, partition: i32, offset: Option<i64>, copy_to: Option<String> });
body!(ResetBody {
    topics: Option<Vec<TopicItem>>,
    to_earliest: Option<bool>,
    to_latest: Option<bool>,
    to_offset: Option<i64>,
    to_timestamp_ms: Option<i64>,
    shift_by: Option<i64>
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a topic and its partitions")]
struct TopicItem {
    topic: String,
    partitions: Option<Vec<i32>>,
}

pub(super) fn pause(body: &[u8]) -> Parsed {
    let body: PauseBody = parse(body)?;
    let options = body.options()?;
    Ok((Request::Pause(topics(body.topics)?), options))
}

pub(super) fn resume(body: &[u8]) -> Parsed {
    let body: PauseBody = parse(body)?;
    let options = body.options()?;
    Ok((Request::Resume(topics(body.topics)?), options))
}

pub(super) fn reset(body: &[u8]) -> Parsed {
    let body: ResetBody = parse(body)?;
    let options = body.options()?;
    let given = [
        (body.to_earliest == Some(true)).then_some(Target::Earliest),
        (body.to_latest == Some(true)).then_some(Target::Latest),
        not_negative("to_offset", body.to_offset)?.map(Target::Offset),
        not_negative("to_timestamp_ms", body.to_timestamp_ms)?.map(Target::Time),
        body.shift_by.map(Target::ShiftBy),
    ];
    let [target] = Vec::from_iter(given.into_iter().flatten())[..] else {
        return Err(bad(
            "give exactly one of to_earliest, to_latest, to_offset, to_timestamp_ms and shift_by",
        ));
    };
    Ok((Request::Reset(topics(body.topics)?, target), options))
}

pub(super) fn skip(body: &[u8]) -> Parsed {
    let body: SkipBody = parse(body)?;
    let options = body.options()?;
    let SkipBody { topic, partition, offset, copy_to, .. } = body;
    let offset = not_negative("offset", offset)?;
    Ok((Request::Skip { topic, partition, offset, copy_to }, options))
}

/// An empty body counts as `{}`.
fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, HttpError> {
    let body = match body.trim_ascii() {
        [] => b"{}",
        body @ [b'{', ..] => body,
        _ => return Err(bad("the body must be a JSON object")),
    };
    Json::from_bytes(body).map(|Json(body)| body).map_err(|rejection| bad(rejection.body_text()))
}

/// An empty list is refused, so that a caller whose search found nothing does not act on everything.
fn topics(items: Option<Vec<TopicItem>>) -> Result<Topics, HttpError> {
    if items.as_ref().is_some_and(Vec::is_empty) {
        return Err(bad("topics is empty; leave it out to mean the whole group"));
    }
    let item = |TopicItem { topic, partitions }| match partitions {
        Some(partitions) if partitions.is_empty() => {
            Err(bad("partitions is empty; leave it out to mean the whole topic"))
        }
        partitions => Ok((topic, partitions.unwrap_or_default())),
    };
    items.into_iter().flatten().map(item).collect()
}

fn timeout(millis: Option<u64>) -> Result<Duration, HttpError> {
    match millis.map_or(ActionOptions::default().timeout, Duration::from_millis) {
        timeout if timeout <= MAX_TIMEOUT => Ok(timeout),
        _ => Err(bad(format!("timeout_ms must be at most {}", MAX_TIMEOUT.as_millis()))),
    }
}

fn not_negative(name: &str, number: Option<i64>) -> Result<Option<i64>, HttpError> {
    match number {
        Some(..0) => Err(bad(format!("{name} must be 0 or more"))),
        number => Ok(number),
    }
}

fn bad(message: impl std::fmt::Display) -> HttpError {
    HttpError::new(StatusCode::BAD_REQUEST, message)
}
