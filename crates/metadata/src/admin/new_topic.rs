//! Every new topic or partition passes these checks, whichever API asked for it.

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::BrokerId;
use clattering_records::TopicId;

use crate::image::topic::is_internal;
use crate::placement::{Draft, MIN_REPLICAS};
use crate::{
    CLUSTER_METADATA, CONSUMER_OFFSETS, Image, Overrides, Placement, Refusal, SHARE_GROUP_STATE,
    Settings, TRANSACTION_STATE, Topic, check_topic_name,
};

/// Kafka allows one request this many partitions, and this many metadata records.
const MAX_PER_REQUEST: i64 = 10_000;
const MAX_DIRECTORY_NAME_BYTES: usize = 255;

/// Plans a topic that is asked for by name alone, or with a partition count. An internal topic
/// gets the count and the settings that Kafka gives it.
pub fn plan_topic(
    image: &Image,
    settings: &Settings,
    name: &str,
    partitions: Option<i32>,
    id: TopicId,
) -> Result<Topic, Refusal> {
    check_not_reserved(name)?;
    check_name_is_free(image, name)?;
    let (usual_partitions, overrides) = match name {
        CONSUMER_OFFSETS => (settings.offsets_topic_num_partitions, offsets_overrides(settings)?),
        TRANSACTION_STATE => (
            settings.static_config.number("transaction.state.log.num.partitions"),
            transaction_overrides(settings)?,
        ),
        SHARE_GROUP_STATE => (1, Overrides::parse([("cleanup.policy", "compact")])?),
        _ => (settings.num_partitions, Overrides::default()),
    };
    let partitions = partitions.unwrap_or(usual_partitions);
    check_partitions(partitions)?;
    check_directory_names(name, partitions)?;
    if !is_internal(name) {
        check_replication(image, settings, settings.default_replication_factor)?;
        check_capacity(settings, image.partition_count(), partitions)?;
    }
    let factor = settings.static_config.number(match name {
        CONSUMER_OFFSETS => "offsets.topic.replication.factor",
        TRANSACTION_STATE => "transaction.state.log.replication.factor",
        _ => "default.replication.factor",
    });
    Ok(Topic { id, name: name.into(), partitions, overrides, placement: unplaced(image, factor) })
}

/// Returns the placement of a new topic that asks for `factor` replicas. Its partitions get their shards
/// from [`complete`](crate::placement::complete).
pub(super) fn unplaced(image: &Image, factor: i32) -> Placement {
    if !image.has_placement() {
        return Placement::default();
    }
    let factor = (factor.max(0) as usize).min(image.broker_count()).max(MIN_REPLICAS);
    Placement { factor, ..Placement::default() }
}

/// Places a topic's next partitions on the nodes that a user has listed for each.
pub(super) fn assign<'a>(
    draft: &mut Draft,
    placement: &mut Placement,
    lists: impl Iterator<Item = &'a Vec<BrokerId>>,
) -> Result<(), Refusal> {
    if draft.image.has_placement() {
        let mut trial = draft.clone();
        for list in lists {
            placement.push(trial.manual_shard(&Vec::from_iter(list.iter().map(|it| it.0)))?);
        }
        *draft = trial;
    }
    Ok(())
}

fn offsets_overrides(settings: &Settings) -> Result<Overrides, Refusal> {
    let segment_bytes =
        settings.static_config.number::<i64>("offsets.topic.segment.bytes").to_string();
    Overrides::parse([
        ("cleanup.policy", "compact"),
        ("compression.type", "producer"),
        ("segment.bytes", &segment_bytes),
    ])
}

fn transaction_overrides(settings: &Settings) -> Result<Overrides, Refusal> {
    let segment_bytes = settings.static_config.number::<i64>("transaction.state.log.segment.bytes");
    Overrides::parse([
        ("cleanup.policy", "compact"),
        ("compression.type", "uncompressed"),
        ("min.insync.replicas", "1"),
        ("segment.bytes", &segment_bytes.to_string()),
        ("unclean.leader.election.enable", "false"),
    ])
}

pub(super) fn check_not_reserved(name: &str) -> Result<(), Refusal> {
    if name == CLUSTER_METADATA {
        let message = format!("Creation of internal topic {name} is prohibited.");
        return Err(Refusal::new(ErrorCode::InvalidRequest, message));
    }
    Ok(())
}

pub(super) fn check_name_is_free(image: &Image, name: &str) -> Result<(), Refusal> {
    check_topic_name(name)?;
    if image.topic(name).is_some() {
        let message = format!("Topic '{name}' already exists.");
        return Err(Refusal::new(ErrorCode::TopicAlreadyExists, message));
    }
    if let Some(other) = image.name_in_other_case(name).filter(|_| image.ignores_case()) {
        return Err(case_collision(name, other));
    }
    match image.colliding_name(name) {
        // A user's topic must not be able to keep an internal one from being created.
        Some(existing) if !is_internal(name) => Err(Refusal::new(
            ErrorCode::InvalidTopicException,
            format!("Topic '{name}' collides with existing topic: {existing}"),
        )),
        _ => Ok(()),
    }
}

pub(super) fn case_collision(name: &str, other: &str) -> Refusal {
    let message = format!(
        "Topic '{name}' collides with topic {other}: the names differ only in letter case, and not \
         every broker's file system is known to tell them apart."
    );
    Refusal::new(ErrorCode::InvalidTopicException, message)
}

/// Refuses a partition count at which the last partition's directory could not be made.
pub(super) fn check_directory_names(name: &str, partitions: i32) -> Result<(), Refusal> {
    if format!("{name}-{}", partitions - 1).len() > MAX_DIRECTORY_NAME_BYTES {
        let message = format!(
            "A topic with a name of {} characters cannot have {partitions} partitions, as the name \
             of a partition's directory is limited to {MAX_DIRECTORY_NAME_BYTES} characters.",
            name.len()
        );
        return Err(Refusal::new(ErrorCode::InvalidPartitions, message));
    }
    Ok(())
}

pub(super) fn check_partitions(partitions: i32) -> Result<(), Refusal> {
    if partitions < 1 {
        let message = "Number of partitions was set to an invalid non-positive value.";
        return Err(Refusal::new(ErrorCode::InvalidPartitions, message));
    }
    Ok(())
}

pub(super) fn check_replication(
    image: &Image,
    settings: &Settings,
    factor: i32,
) -> Result<(), Refusal> {
    let brokers = image.broker_count();
    if factor as usize > brokers && !settings.replication_factor_lenient {
        let message = format!(
            "Unable to replicate the partition {factor} time(s): The target replication factor of \
             {factor} cannot be reached because only {brokers} broker(s) are registered or some \
             brokers have all their log directories cordoned. Start the broker with \
             replication.factor.lenient=true to accept it."
        );
        return Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message));
    }
    Ok(())
}

pub(super) fn check_capacity(
    settings: &Settings,
    existing: i64,
    wanted: i32,
) -> Result<(), Refusal> {
    let limit = settings.max_partitions;
    if existing + i64::from(wanted) > limit {
        let message = format!(
            "Unable to add {wanted} partition(s) to the {existing} that exist: max.partitions is \
             {limit}."
        );
        return Err(Refusal::new(ErrorCode::PolicyViolation, message));
    }
    Ok(())
}

pub(super) fn check_request_limit(count: i64, message: &str) -> Result<(), Refusal> {
    if count > MAX_PER_REQUEST {
        return Err(Refusal::new(ErrorCode::PolicyViolation, message));
    }
    Ok(())
}

/// Checks that a list of replicas is not empty, and names registered brokers, each of them once.
pub fn check_replicas(
    image: &Image,
    settings: &Settings,
    replicas: &[BrokerId],
) -> Result<(), Refusal> {
    replica_problem(|id| id == settings.node_id || image.node(id).is_some(), replicas).map_or(
        Ok(()),
        |problem| {
            let message = format!("The manual partition assignment includes {problem}.");
            Err(Refusal::new(ErrorCode::InvalidReplicaAssignment, message))
        },
    )
}

fn replica_problem(is_known: impl Fn(i32) -> bool, replicas: &[BrokerId]) -> Option<String> {
    let mut ids: Vec<i32> = replicas.iter().map(|id| id.0).collect();
    ids.sort_unstable();
    let problem = |(place, &id): (usize, &i32)| {
        if !is_known(id) {
            return Some(format!("broker {id}, but no such broker is registered"));
        }
        (place > 0 && ids[place - 1] == id).then(|| format!("the broker {id} more than once"))
    };
    let empty = ids.is_empty().then(|| "an empty replica list".to_owned());
    ids.iter().enumerate().find_map(problem).or(empty)
}
