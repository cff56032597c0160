//! This module decides CreatePartitions.

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::create_partitions_request::CreatePartitionsTopic as Wanted;
use clattering_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use clattering_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::{distinct, new_topic};
use crate::placement::Draft;
use crate::{Change, Image, Refusal, Settings, Topic};

/// Decides a CreatePartitions request.
pub fn create_partitions(
    image: &Image,
    settings: &Settings,
    request: &CreatePartitionsRequest,
) -> (Vec<Change>, CreatePartitionsResponse) {
    let (mut changes, results) = decide(image, settings, request).unwrap_or_else(|why| {
        (Vec::new(), request.topics.iter().map(|wanted| refused(wanted, why.clone())).collect())
    });
    if request.validate_only {
        changes.clear();
    }
    (changes, CreatePartitionsResponse::default().with_results(results))
}

/// An error refuses the whole request.
fn decide(
    image: &Image,
    settings: &Settings,
    request: &CreatePartitionsRequest,
) -> Result<(Vec<Change>, Vec<CreatePartitionsTopicResult>), Refusal> {
    let (repeated, candidates): (Vec<_>, Vec<_>) =
        distinct(&request.topics, |wanted| wanted.name.clone())
            .partition(|(_, repeated)| *repeated);
    let added = candidates.iter().filter_map(|(wanted, _)| {
        Some(wanted.count.saturating_sub(image.topic(&wanted.name)?.partitions).max(0))
    });
    let message = "Excessively large number of additional partitions per request.";
    new_topic::check_request_limit(added.map(i64::from).sum(), message)?;

    let duplicate = || Refusal::invalid_request("Duplicate topic name.");
    let mut results: Vec<_> = repeated.iter().map(|(it, _)| refused(it, duplicate())).collect();
    let (mut changes, mut existing) = (Vec::new(), image.partition_count());
    let mut shards = Draft::new(image);
    for (wanted, _) in candidates {
        let Some(topic) = image.topic(&wanted.name) else {
            results.push(result(wanted).with_error_code(ErrorCode::UnknownTopicOrPartition.code()));
            continue;
        };
        let mut grown = Topic { partitions: wanted.count, ..Topic::clone(topic) };
        let lists = wanted.assignments.iter().flatten().map(|it| &it.broker_ids);
        match check(image, settings, topic, wanted, existing)
            .and_then(|()| new_topic::assign(&mut shards, &mut grown.placement, lists))
        {
            Ok(()) => {
                existing += i64::from(wanted.count - topic.partitions);
                changes.push(Change::Topic(grown));
                results.push(result(wanted));
            }
            Err(refusal) => results.push(refused(wanted, refusal)),
        }
    }
    changes.splice(0..0, shards.into_changes());
    Ok((changes, results))
}

fn check(
    image: &Image,
    settings: &Settings,
    topic: &Topic,
    wanted: &Wanted,
    existing: i64,
) -> Result<(), Refusal> {
    let (name, has, count) = (&topic.name, topic.partitions, wanted.count);
    if count <= has {
        let message = if count == has {
            format!("Topic already has {has} partition(s).")
        } else {
            format!(
                "The topic {name} currently has {has} partition(s); {count} would not be an increase."
            )
        };
        return Err(Refusal::new(ErrorCode::InvalidPartitions, message));
    }
    if topic.is_internal() {
        return Err(Refusal::invalid_request(format!(
            "Partitions cannot be added to the internal topic {name}: its partition count decides \
             where each group or transaction is stored."
        )));
    }
    let added = count - has;
    if let Some(assignments) = &wanted.assignments {
        let given = assignments.len();
        if usize::try_from(added) != Ok(given) {
            let message = format!(
                "Attempted to add {added} additional partition(s), but only {given} assignment(s) \
                 were specified."
            );
            return Err(Refusal::new(ErrorCode::InvalidReplicaAssignment, message));
        }
        assignments
            .iter()
            .try_for_each(|it| new_topic::check_replicas(image, settings, &it.broker_ids))?;
    }
    new_topic::check_capacity(settings, existing, added)?;
    new_topic::check_directory_names(name, count)
}

fn result(wanted: &Wanted) -> CreatePartitionsTopicResult {
    CreatePartitionsTopicResult::default().with_name(wanted.name.clone())
}

fn refused(wanted: &Wanted, refusal: Refusal) -> CreatePartitionsTopicResult {
    result(wanted)
        .with_error_code(refusal.code.code())
        .with_error_message(Some(refusal.message.into()))
}
