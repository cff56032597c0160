//! This module decides CreateTopics.

use std::collections::{BTreeSet, HashMap};

use clattering_protocol::messages::create_topics_request::CreatableTopic;
use clattering_protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use clattering_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};
use clattering_protocol::{ErrorCode, StrBytes};
use clattering_records::TopicId;

use super::{distinct, new_topic};
use crate::definitions::{self, Definition};
use crate::placement::Draft;
use crate::settings::{Layers, Source};
use crate::{Change, Image, Overrides, Placement, Refusal, Settings, Topic};

/// As a partition count or a replication factor, this asks for the broker's default.
const DEFAULT: i32 = -1;

/// Decides a CreateTopics request. `new_id` is called once for each topic that passes its checks.
pub fn create_topics(
    image: &Image,
    settings: &Settings,
    request: &CreateTopicsRequest,
    new_id: impl FnMut(&str) -> TopicId,
) -> (Vec<Change>, CreateTopicsResponse) {
    let (mut changes, results) = decide(image, settings, request, new_id).unwrap_or_else(|why| {
        (Vec::new(), request.topics.iter().map(|wanted| refused(wanted, why.clone())).collect())
    });
    if request.validate_only {
        changes.clear();
    }
    (changes, CreateTopicsResponse::default().with_topics(results))
}

/// An error refuses the whole request.
fn decide(
    image: &Image,
    settings: &Settings,
    request: &CreateTopicsRequest,
    mut new_id: impl FnMut(&str) -> TopicId,
) -> Result<(Vec<Change>, Vec<CreatableTopicResult>), Refusal> {
    let (candidates, bad_names) = split_off_bad_names(request);
    let asked: i64 = candidates.iter().map(|it| i64::from(partitions(settings, it).max(0))).sum();
    new_topic::check_request_limit(asked, "Excessively large number of partitions per request.")?;

    let (mut changes, mut results) = (Vec::new(), Vec::new());
    let (mut existing, mut records) = (image.partition_count(), 0);
    // This holds the request's new topics, by their names in lower case.
    let (mut accepted, mut shards) = (HashMap::new(), Draft::new(image));
    for wanted in candidates {
        let lowercase = wanted.name.to_ascii_lowercase();
        let outcome = match accepted.get(&lowercase).filter(|_| image.ignores_case()) {
            Some(&other) => Err(new_topic::case_collision(&wanted.name, other)),
            None => check(image, settings, wanted, existing),
        };
        match outcome.and_then(|it| Ok((it, placement(&mut shards, settings, wanted)?))) {
            Ok((overrides, placement)) => {
                accepted.insert(lowercase, wanted.name.as_str());
                let (name, partitions) =
                    (wanted.name.as_str().into(), partitions(settings, wanted));
                let topic =
                    Topic { id: new_id(&wanted.name), name, partitions, overrides, placement };
                existing += i64::from(partitions);
                records += 1 + i64::from(partitions) + topic.overrides.iter().count() as i64;
                results.push(created(image, Layers::new(image, settings), wanted, &topic));
                changes.push(Change::Topic(topic));
            }
            Err(refusal) => results.push(refused(wanted, refusal)),
        }
    }
    new_topic::check_request_limit(
        records,
        "Unable to perform excessively large batch operation.",
    )?;
    results.extend(bad_names);
    changes.splice(0..0, shards.into_changes());
    Ok((changes, results))
}

/// Sets aside repeated and reserved names, which Kafka answers last.
fn split_off_bad_names(
    request: &CreateTopicsRequest,
) -> (Vec<&CreatableTopic>, Vec<CreatableTopicResult>) {
    let (mut candidates, mut results) = (Vec::new(), Vec::new());
    for (wanted, repeated) in distinct(&request.topics, |wanted| wanted.name.clone()) {
        let outcome = if repeated {
            Err(Refusal::new(ErrorCode::InvalidRequest, "Duplicate topic name."))
        } else {
            new_topic::check_not_reserved(&wanted.name)
        };
        match outcome {
            Ok(()) => candidates.push(wanted),
            Err(refusal) => results.push(refused(wanted, refusal)),
        }
    }
    (candidates, results)
}

fn partitions(settings: &Settings, wanted: &CreatableTopic) -> i32 {
    match (wanted.assignments.len(), wanted.num_partitions) {
        (0, DEFAULT) => settings.num_partitions,
        (0, count) => count,
        (assigned, _) => i32::try_from(assigned).unwrap_or(i32::MAX),
    }
}

fn check(
    image: &Image,
    settings: &Settings,
    wanted: &CreatableTopic,
    existing_partitions: i64,
) -> Result<Overrides, Refusal> {
    new_topic::check_name_is_free(image, &wanted.name)?;
    let overrides = overrides(wanted)?;
    if wanted.assignments.is_empty() {
        check_counts(image, settings, wanted)?;
    } else {
        check_assignments(image, settings, wanted)?;
    }
    new_topic::check_capacity(settings, existing_partitions, partitions(settings, wanted))?;
    Ok(overrides)
}

fn placement(
    shards: &mut Draft,
    settings: &Settings,
    wanted: &CreatableTopic,
) -> Result<Placement, Refusal> {
    let mut assignments = Vec::from_iter(&wanted.assignments);
    assignments.sort_by_key(|it| it.partition_index);
    let factor = match (assignments.first(), wanted.replication_factor.into()) {
        (Some(first), _) => first.broker_ids.len() as i32,
        (None, DEFAULT) => settings.default_replication_factor,
        (None, factor) => factor,
    };
    let mut placement = new_topic::unplaced(&shards.image, factor);
    new_topic::assign(shards, &mut placement, assignments.iter().map(|it| &it.broker_ids))?;
    Ok(placement)
}

fn overrides(wanted: &CreatableTopic) -> Result<Overrides, Refusal> {
    let nulls = wanted.configs.iter().filter(|config| config.value.is_none());
    let nulls: Vec<&str> = nulls.map(|config| config.name.as_str()).collect();
    if !nulls.is_empty() {
        let message = format!("Null value not supported for topic configs: {}", nulls.join(","));
        return Err(Refusal::new(ErrorCode::InvalidConfig, message));
    }
    let pairs = wanted.configs.iter().filter_map(|it| Some((&*it.name, it.value.as_deref()?)));
    let overrides = Overrides::parse(pairs)?;
    overrides.check_combination()?;
    Ok(overrides)
}

fn check_counts(
    image: &Image,
    settings: &Settings,
    wanted: &CreatableTopic,
) -> Result<(), Refusal> {
    let factor = match wanted.replication_factor.into() {
        DEFAULT => settings.default_replication_factor,
        factor @ 1.. => factor,
        _ => {
            let message =
                "Replication factor must be larger than 0, or -1 to use the default value.";
            return Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message));
        }
    };
    new_topic::check_partitions(partitions(settings, wanted))?;
    new_topic::check_replication(image, settings, factor)
}

fn check_assignments(
    image: &Image,
    settings: &Settings,
    wanted: &CreatableTopic,
) -> Result<(), Refusal> {
    let factor = i32::from(wanted.replication_factor);
    for (field, value) in [("replication factor", factor), ("numPartitions", wanted.num_partitions)]
    {
        if value != DEFAULT {
            let message = format!(
                "A manual partition assignment was specified, but {field} was not set to -1."
            );
            return Err(Refusal::new(ErrorCode::InvalidRequest, message));
        }
    }
    let invalid = |message| Err(Refusal::new(ErrorCode::InvalidReplicaAssignment, message));
    let mut indexes = BTreeSet::new();
    for assignment in &wanted.assignments {
        let index = assignment.partition_index;
        if !indexes.insert(index) {
            let message =
                format!("Found multiple manual partition assignments for partition {index}");
            return invalid(message);
        }
        new_topic::check_replicas(image, settings, &assignment.broker_ids)?;
    }
    if !indexes.into_iter().eq(0..partitions(settings, wanted)) {
        return invalid("partitions should be a consecutive 0-based integer sequence".to_owned());
    }
    Ok(())
}

fn refused(wanted: &CreatableTopic, refusal: Refusal) -> CreatableTopicResult {
    CreatableTopicResult::default()
        .with_name(wanted.name.clone())
        .with_error_code(refusal.code.code())
        .with_error_message(Some(refusal.message.into()))
}

fn created(
    image: &Image,
    layers: Layers,
    wanted: &CreatableTopic,
    topic: &Topic,
) -> CreatableTopicResult {
    let shown = definitions::TOPIC.iter().filter(|definition| topic.overrides.shows(definition));
    let most = if image.has_placement() { topic.placement.factor } else { usize::MAX };
    CreatableTopicResult::default()
        .with_name(wanted.name.clone())
        .with_topic_id(topic.id.0)
        .with_error_message(None)
        .with_num_partitions(topic.partitions)
        .with_replication_factor(image.broker_count().min(most) as i16)
        .with_configs(Some(shown.map(|it| reported(layers, wanted, it)).collect()))
}

/// Unlike DescribeConfigs, this reply echoes the topic's own values as they were sent.
fn reported(
    layers: Layers,
    wanted: &CreatableTopic,
    definition: &Definition,
) -> CreatableTopicConfigs {
    let own = wanted.configs.iter().rfind(|config| config.name.as_str() == definition.name);
    let (value, source) = match (own, layers.inherited(definition)) {
        (Some(config), _) => (config.value.clone(), Source::Topic),
        (_, Some((value, source))) => (Some(value.to_string().into()), source),
        _ => (definition.default.map(StrBytes::from_static_str), Source::Default),
    };
    CreatableTopicConfigs::default()
        .with_name(definition.name.into())
        .with_value(value)
        .with_config_source(source as i8)
}
