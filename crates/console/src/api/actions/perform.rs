//! Performs an action on the group's coordinator, and puts its result into JSON.

use axum::http::StatusCode;
use clattering_broker::{
    ActionError, ActionOptions, ActionReport, Control, ControlError, ResetTarget, Scope, Skip,
};
use clattering_coordinator::NamedPartition;
use clattering_protocol::ErrorCode;
use clattering_records::{Offset, Timestamp};
use serde_json::{Value, json};

use super::request::{Options, Request, Target, Topics};
use super::{Action, Outcome};
use crate::api::groups::member;
use crate::api::topics::record;
use crate::error::HttpError;

pub(in crate::api) async fn perform(broker: &Control, action: &Action) -> Outcome {
    let Action { group, actor, request, options: Options { dry_run, evict, timeout } } = action;
    let options =
        ActionOptions { actor: actor.clone(), dry_run: *dry_run, evict: *evict, timeout: *timeout };
    let scope = |topics: &Topics| Scope::from_iter(topics.iter().cloned());
    let result = match request.clone() {
        Request::Pause(topics) => broker.pause_group(group, &scope(&topics), &options).await,
        Request::Resume(topics) => broker.resume_group(group, &scope(&topics), &options).await,
        Request::Reset(topics, target) => {
            let target = match target {
                Target::Earliest => ResetTarget::Earliest,
                Target::Latest => ResetTarget::Latest,
                Target::Offset(offset) => ResetTarget::Offset(Offset(offset)),
                Target::Time(millis) => ResetTarget::Time(Timestamp(millis)),
                Target::ShiftBy(shift) => ResetTarget::ShiftBy(shift),
            };
            broker.reset_offsets(group, &scope(&topics), target, &options).await
        }
        Request::Skip { topic, partition, offset, copy_to } => {
            let skip = Skip { topic, partition, expected_offset: offset.map(Offset), copy_to };
            broker.skip_record(group, &skip, &options).await
        }
    };
    match result {
        Ok(report) => {
            Outcome::Reply { status: StatusCode::OK.as_u16(), body: success(action, &report) }
        }
        Err(error) => failure(error),
    }
}

fn success(action: &Action, report: &ActionReport) -> Value {
    let partitions = report.partitions.iter().map(|it| {
        json!({
            "topic": &*it.topic,
            "partition": it.partition,
            "owner": it.owner.as_ref().map(member),
            "old_offset": it.old_offset.map(|offset| offset.0),
            "new_offset": it.new_offset.map(|offset| offset.0),
        })
    });
    let mut body = json!({
        "group": action.group,
        "executed": !action.options.dry_run,
        "evicted": Value::from_iter(report.evicted.iter().map(member)),
    });
    body["partitions"] = partitions.collect();
    let named = |(topic, index): &NamedPartition| json!({ "topic": &**topic, "partition": index });
    body["from_earliest"] = report.from_earliest.iter().map(named).collect();
    if let (Some(skipped), Request::Skip { copy_to, .. }) = (&report.skipped, &action.request) {
        let (partition, offset) = skipped.copy.map(|(index, offset)| (index, offset.0)).unzip();
        let copy = |topic| json!({ "topic": topic, "partition": partition, "offset": offset });
        body["record"] = record(&skipped.record);
        body["copy"] = copy_to.as_ref().map(copy).into();
    }
    body
}

fn failure(error: ActionError) -> Outcome {
    let message = error.to_string();
    let status = match error {
        ActionError::NotCoordinator => return Outcome::NoCoordinator(message),
        ActionError::Unconfirmed => return Outcome::Unconfirmed,
        ActionError::TimedOut { members, open_transaction, stays_paused } => {
            let body = json!({
                "error": message,
                "waiting_for": Value::from_iter(members.iter().map(member)),
                "open_transaction": open_transaction,
                "stays_paused": stays_paused,
            });
            return Outcome::Reply { status: StatusCode::GATEWAY_TIMEOUT.as_u16(), body };
        }
        ActionError::Refused(refusal) => match refusal.code {
            ErrorCode::InvalidTopicException | ErrorCode::InvalidRequest => StatusCode::BAD_REQUEST,
            ErrorCode::KafkaStorageError => StatusCode::INTERNAL_SERVER_ERROR,
            _ => match HttpError::from(refusal).0 {
                StatusCode::INTERNAL_SERVER_ERROR => StatusCode::CONFLICT,
                status => status,
            },
        },
        ActionError::Group(ControlError::NoSuchGroup(_)) => StatusCode::NOT_FOUND,
        ActionError::CopyToSource => StatusCode::BAD_REQUEST,
        _ => StatusCode::CONFLICT,
    };
    HttpError(status, message).into()
}
