//! Groups: their members and lag, their rebalances, and the doctor's findings.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use clattering_broker::{Backlog, Control, Goal, GroupReport};
use clattering_coordinator::{Event, GroupKind, MemberIdentity, Move, Rebalance};
use clattering_metadata::{Operation, Resource};
use clattering_protocol::{Count, Quoted};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::relay::{Gathered, PeerQuery, no_coordinator, oldest_transaction};
use super::{
    Access, AuthorizedBroker, HttpError, HttpResult, InPath, InQuery, past_actions, share_groups,
};
use crate::{doctor, explain, words};

/// One request spends at most this long on reading timestamps for the lag in seconds.
const LAG_LOOKUP_TIME: Duration = Duration::from_secs(1);
const DEFAULT_PATIENCE_SECONDS: u64 = 30;

pub(super) fn routes() -> Router<Access> {
    Router::new()
        .route("/api/groups", get(list))
        .route("/api/groups/{group}", get(describe))
        .route("/api/groups/{group}/rebalances", get(rebalances))
        .route("/api/groups/{group}/doctor", get(examine))
}

/// What a group's coordinator is asked for.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum GroupQuery {
    Description,
    Rebalances(Window),
    Findings { patience: Duration },
    Eviction { member: String },
    ForcedRebalance,
    UnmetReason(Goal),
}

/// Answers a query about a group that this node coordinates. This call blocks.
pub(super) fn answer_locally(
    broker: &Control,
    id: &str,
    query: GroupQuery,
) -> Result<Value, HttpError> {
    if !broker.coordinates(id) {
        return Err(no_coordinator());
    }
    match query {
        GroupQuery::Description => description(broker, id),
        GroupQuery::Rebalances(Window { last, max_moved }) => {
            let (report, all) = (find(broker, id)?, broker.group_history(id).rebalances);
            let newest = all.iter().skip(all.len().saturating_sub(last.unwrap_or(usize::MAX)));
            Ok(newest.map(|it| rebalance(&report, it, max_moved.unwrap_or(usize::MAX))).collect())
        }
        GroupQuery::Findings { patience } => {
            broker.require(Operation::Describe, Resource::Group(id))?;
            Ok(json!(match find_with_lag_seconds(broker, id) {
                Ok(report) => {
                    let throttled = super::relay::throttled_fetchers(broker);
                    doctor::examine(broker, id, &report, patience, oldest_transaction, &throttled)
                }
                Err(missing) => doctor::examine_absent(broker, id).ok_or(missing)?,
            }))
        }
        GroupQuery::Eviction { member } => {
            let evicted = broker.evict(id, &member)?;
            Ok(json!({ "evicted": Vec::from_iter(evicted.iter().map(|it| it.member_id.as_str())) }))
        }
        GroupQuery::ForcedRebalance => Ok(broker.force_rebalance(id).map(|()| json!({}))?),
        GroupQuery::UnmetReason(goal) => {
            broker.require(Operation::Describe, Resource::Group(id))?;
            Ok(Handle::current().block_on(broker.unmet_reason(id, goal)).into())
        }
    }
}

fn find(broker: &Control, id: &str) -> Result<GroupReport, HttpError> {
    broker.require(Operation::Describe, Resource::Group(id))?;
    let missing =
        || HttpError::new(StatusCode::NOT_FOUND, format!("there is no group {}", Quoted(id)));
    broker.group(id).ok_or_else(missing)
}

fn find_with_lag_seconds(broker: &Control, id: &str) -> Result<GroupReport, HttpError> {
    let mut report = find(broker, id)?;
    Handle::current().block_on(async {
        broker.complete_report(id, &mut report).await;
        let partitions = report.partitions.iter_mut().collect();
        broker.date_backlog(partitions, Instant::now() + LAG_LOOKUP_TIME).await;
    });
    Ok(report)
}

/// An incomplete list is sent with an error status and under another key, so that nobody takes it
/// for the whole list.
async fn list(broker: AuthorizedBroker) -> HttpResult {
    let Gathered { items: mut groups, unavailable, majority } =
        broker.gather(PeerQuery::GroupSummaries, summaries).await?;
    groups.sort_by(|a, b| a["group"].as_str().cmp(&b["group"].as_str()));
    groups.dedup_by(|a, b| a["group"] == b["group"]);
    let cause = match majority {
        Ok(()) if unavailable == 0 => return Ok(Json(json!({ "groups": groups })).into_response()),
        Ok(()) => format!(
            "the coordinator is unavailable for {} of __consumer_offsets",
            Count(unavailable, "partition")
        ),
        Err(no_majority) => no_majority.to_string(),
    };
    let error = format!("the list of groups is incomplete: {cause}");
    let reply = json!({ "error": error, "known_groups": groups });
    Ok((StatusCode::SERVICE_UNAVAILABLE, Json(reply)).into_response())
}

/// Summarises the groups that this node coordinates. This call blocks.
pub(super) fn summaries(broker: &Control) -> Vec<Value> {
    Handle::current().block_on(broker.map_groups(None, |id, report| summary(&id, &report)))
}

fn summary(id: &str, report: &GroupReport) -> Value {
    let view = &report.view;
    let mut summary = json!({
        "group": id,
        "protocol": protocol(view.kind),
        "state": view.state.as_str(),
        "generation": view.generation,
        "assignor": view.assignor.as_deref(),
        "member_count": view.members.len(),
        "lag": report.lag(),
        "paused": view.pause.is_some(),
        "paused_partition_count": report.partitions.values().filter(|it| it.is_paused).count(),
    });
    if report.share.is_some() {
        summary["in_flight_count"] = report.in_flight_count().into();
    }
    summary
}

async fn describe(broker: AuthorizedBroker, id: InPath<String>) -> HttpResult {
    broker.about_group(id?.0, GroupQuery::Description).await
}

fn description(broker: &Control, id: &str) -> Result<Value, HttpError> {
    let report = find_with_lag_seconds(broker, id)?;
    let members = &report.view.members;
    let partitions = report.partitions.iter().map(|((topic, index), it)| {
        json!({
            "topic": &**topic,
            "partition": index,
            "member_id": it.owner.map(|place| members[place].identity.member_id.as_str()),
            "committed_offset": it.commit.map(|commit| commit.offset.0),
            "end_offset": it.end().map(|end| end.0),
            "lag": it.lag(),
            "paused": it.is_paused,
            "lag_seconds": it.lag().and(seconds(it.backlog)),
        })
    });
    let members = members.iter().map(|it| {
        let visible = it.partitions.iter().filter(|key| report.partitions.contains_key(key));
        let assigned = BTreeSet::from_iter(visible).into_iter();
        let assigned =
            assigned.map(|(topic, index)| json!({ "topic": &**topic, "partition": index }));
        let topics = Value::from_iter(it.topics.iter().map(|it| &**it));
        merge(
            member(&it.identity),
            json!({ "topics": topics, "partitions": Value::from_iter(assigned) }),
        )
    });
    let history = broker.group_history(id);
    let under_way = history.under_way.map(|it| rebalance(&report, &it, 0));
    let pause = report.view.pause.as_ref().map(
        |it| json!({ "scope": it.to_string(), "actor": &*it.actor, "timestamp_ms": it.since.0 }),
    );
    let details = json!({
        "pause": pause,
        "waiting_for": Value::from_iter(report.view.awaited.iter().map(|it| member(&it.member))),
        "lag_seconds": report.backlog().and_then(seconds),
        "members": Value::from_iter(members),
        "rebalancing": under_way,
        "actions": past_actions::list(broker, history.actions),
    });
    let mut group = merge(summary(id, &report), details);
    group["partitions"] = partitions.collect();
    share_groups::add_fields(&mut group, &report, broker.wall_time());
    Ok(group)
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Window {
    /// Limits the reply to this many of the newest rebalances.
    last: Option<usize>,
    max_moved: Option<usize>,
}

async fn rebalances(
    broker: AuthorizedBroker,
    id: InPath<String>,
    window: InQuery<Window>,
) -> HttpResult {
    broker.about_group(id?.0, GroupQuery::Rebalances(window?.0)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DoctorParameters {
    patience_seconds: Option<u64>,
}

async fn examine(
    broker: AuthorizedBroker,
    id: InPath<String>,
    query: InQuery<DoctorParameters>,
) -> HttpResult {
    let (id, seconds) = (id?.0, query?.patience_seconds.unwrap_or(DEFAULT_PATIENCE_SECONDS));
    broker.about_group(id, GroupQuery::Findings { patience: Duration::from_secs(seconds) }).await
}

fn rebalance(report: &GroupReport, rebalance: &Rebalance, max_moved: usize) -> Value {
    let Event { kind, generation, progress, cause, dropped, timing, .. } = &rebalance.event;
    let (age, millis) = (report.now - rebalance.began, |span: Duration| span.as_millis() as u64);
    let anonymous = json!({ "member_id": null, "client_id": null, "instance_id": null, "host": null, "label": null });
    let explanation = json!({
        "kind": cause.kind.name(),
        "inferred": cause.inferred_from.is_some(),
        "topic": cause.kind.topic(),
        "reason": cause.reason.as_deref(),
    });
    let phases = timing
        .phases
        .iter()
        .map(|(name, took)| json!({ "name": name, "duration_ms": millis(*took) }));
    let moved = rebalance.moved.iter().take(max_moved).map(|Move { partition, from, to }| {
        let [from, to] = [from, to].map(|end| end.as_deref().map(member));
        json!({ "topic": &*partition.0, "partition": partition.1, "from": from, "to": to })
    });
    let awaited = if progress.took().is_none() { &report.view.awaited[..] } else { &[] };
    let details = [explain::details(rebalance), doctor::waits(awaited)].concat();
    let waiting_for =
        awaited.iter().map(|it| merge(member(&it.member), json!({ "step": it.step.name() })));
    let mut item = json!({
        "id": rebalance.id,
        "protocol": protocol(*kind),
        "generation": generation,
        "start_timestamp_ms": rebalance.began_wall.0,
        "duration_ms": millis(progress.took().unwrap_or(age)),
        "outcome": progress.name(),
        "cause": merge(cause.member.as_ref().map_or(anonymous, member), explanation),
        "phases": Value::from_iter(phases),
        "slowest": timing.slowest.as_ref().map(|(it, wait)| merge(member(it), json!({ "duration_ms": millis(*wait) }))),
        "dropped": Value::from_iter(dropped.iter().map(|(it, _)| member(it))),
        "moved_count": rebalance.moved_count(),
        "summary": explain::cause(cause),
        "details": details,
        "waiting_for": Value::from_iter(waiting_for),
    });
    item["moved"] = moved.collect();
    item
}

pub(super) fn member(member: &MemberIdentity) -> Value {
    json!({
        "member_id": member.member_id.as_str(),
        "client_id": member.client_id.as_str(),
        "instance_id": member.instance_id.as_deref(),
        "host": words::host(member),
        "label": words::label(member),
    })
}

/// Merges the fields of two JSON objects.
fn merge(mut first: Value, second: Value) -> Value {
    if let (Value::Object(first), Value::Object(second)) = (&mut first, second) {
        first.extend(second);
    }
    first
}

fn protocol(kind: GroupKind) -> &'static str {
    match kind {
        GroupKind::Classic => "classic",
        GroupKind::Consumer => "consumer",
        GroupKind::Share => "share",
    }
}

fn seconds(backlog: Backlog) -> Option<f64> {
    backlog.age().map(|age| age.as_millis() as f64 / 1000.0)
}
