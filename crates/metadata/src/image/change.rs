//! Each change to the metadata is stored as one record of the metadata log.
//!
//! A record holds the whole state of the thing that its key names, so the last record of each key
//! is all that a reader needs. Keys are text (`topic/ID`, `group-config/ID`, `broker-config/ID`,
//! `cluster-config`, `producer-ids`, `credential/MECHANISM/USER`, `acl/JSON`, `client-quota/JSON`,
//! `node/ID`, `drain/ID`, `shard/NUMBER`, `shard-state/NUMBER`, `balanced-at`, `deleted-epoch`) and
//! values are JSON.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use clattering_protocol::scram::{Scram, Verifier};
use clattering_records::{ProducerId, TopicId};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{
    Acl, AddressError, Overrides, Placement, QuotaEntity, QuotaRates, Refusal, Registration, Shard,
    ShardState, Topic, check_topic_name, definitions,
};

const TOPIC_PREFIX: &str = "topic/";
const GROUP_PREFIX: &str = "group-config/";
const BROKER_PREFIX: &str = "broker-config/";
const CREDENTIAL_PREFIX: &str = "credential/";
const ACL_PREFIX: &str = "acl/";
const QUOTA_PREFIX: &str = "client-quota/";
const NODE_PREFIX: &str = "node/";
const DRAIN_PREFIX: &str = "drain/";
const SHARD_PREFIX: &str = "shard/";
const SHARD_STATE_PREFIX: &str = "shard-state/";
const BALANCED_AT: &str = "balanced-at";
const DELETED_EPOCH: &str = "deleted-epoch";
const CLUSTER_CONFIG: &str = "cluster-config";
const PRODUCER_IDS: &str = "producer-ids";

/// A change is one step from an [`Image`](crate::Image) to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// This creates a topic, or replaces the topic with that id.
    Topic(Topic),
    TopicDeleted(TopicId),
    /// Every producer id below `next` is claimed.
    ProducerIds {
        next: ProducerId,
    },
    /// This replaces all of a group's settings. They may be empty.
    GroupConfig {
        group_id: Arc<str>,
        overrides: Overrides,
    },
    /// This replaces all of a broker's dynamic settings, or the cluster's if there is no `node_id`.
    /// They may be empty.
    BrokerConfig {
        node_id: Option<i32>,
        overrides: Overrides,
    },
    /// Without a `verifier`, the user can no longer use that mechanism.
    Credential {
        user: Arc<str>,
        scram: Scram,
        verifier: Option<Verifier>,
    },
    Acl {
        acl: Acl,
        exists: bool,
    },
    /// This replaces all of an entity's quotas. They may be empty.
    ClientQuota {
        entity: QuotaEntity,
        rates: QuotaRates,
    },
    /// Without a `registration`, the node has been removed from the cluster.
    Node {
        id: i32,
        registration: Option<Registration>,
    },
    /// A draining node gives up its replicas, and is given no new ones.
    Drain {
        node: i32,
        is_draining: bool,
    },
    /// This creates a data shard, or replaces it. A shard is never deleted.
    Shard {
        number: usize,
        shard: Shard,
    },
    ShardState {
        number: usize,
        state: ShardState,
    },
    /// The partitions were last balanced when the automatic shards had this sum of versions.
    BalancedAt(u64),
    /// No deleted partition had a higher leader epoch. New partitions start at this one, because
    /// librdkafka ignores a topic that has been created again with lower epochs.
    DeletedEpoch(i32),
}

/// This error says that this version cannot read a record of the metadata log.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error(
        "the metadata record {key:?} is of an unknown kind; a newer version may have written it"
    )]
    UnknownKind { key: String },
    #[error("the metadata record {key:?} is malformed: {reason}")]
    Malformed { key: String, reason: String },
}

/// This error says what is wrong with a record of a known kind.
#[derive(Debug, thiserror::Error)]
enum Malformed {
    #[error("its key holds no {0}")]
    Key(&'static str),
    #[error("it has no value")]
    NoValue,
    #[error("its value is no verifier")]
    Verifier,
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Number(#[from] std::num::ParseIntError),
    #[error(transparent)]
    Rate(#[from] std::num::ParseFloatError),
    #[error(transparent)]
    Address(#[from] AddressError),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

#[derive(Deserialize)]
struct TopicValue {
    name: String,
    partitions: i32,
    overrides: BTreeMap<String, String>,
    #[serde(default)]
    placement: Placement,
}

#[derive(Deserialize)]
struct ConfigValue {
    overrides: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct NodeValue {
    listeners: BTreeMap<String, String>,
    rack: Option<String>,
    feature_level: Option<u32>,
    #[serde(default)]
    directory_id: u64,
}

#[derive(Deserialize)]
struct ProducerIdsValue {
    next: i64,
}

/// The salt and the keys are in Base64.
#[derive(Deserialize)]
struct CredentialValue {
    salt: String,
    iterations: u32,
    stored_key: String,
    server_key: String,
}

impl Change {
    /// Returns true if the change can alter the result of
    /// [`Settings::topic_config`](crate::Settings::topic_config) for topics that it does not name.
    pub fn affects_every_topic(&self) -> bool {
        matches!(self, Self::BrokerConfig { .. })
    }

    /// Returns the key and the value of the change's record. A value of `None` is a tombstone.
    pub fn encode(&self) -> (Bytes, Option<Bytes>) {
        let (key, value) = match self {
            Self::Topic(Topic { id, name, partitions, overrides, placement }) => {
                let overrides: BTreeMap<_, _> = overrides.iter().collect();
                let mut value =
                    json!({ "name": **name, "partitions": partitions, "overrides": overrides });
                if !placement.partitions.is_empty() {
                    value["placement"] = json!(placement);
                }
                (format!("{TOPIC_PREFIX}{id}"), Some(value))
            }
            Self::TopicDeleted(id) => (format!("{TOPIC_PREFIX}{id}"), None),
            Self::ProducerIds { next } => (PRODUCER_IDS.into(), Some(json!({ "next": next.0 }))),
            Self::GroupConfig { group_id, overrides } => {
                (format!("{GROUP_PREFIX}{group_id}"), encode_config(overrides))
            }
            Self::BrokerConfig { node_id, overrides } => {
                let key =
                    node_id.map_or(CLUSTER_CONFIG.into(), |id| format!("{BROKER_PREFIX}{id}"));
                (key, encode_config(overrides))
            }
            Self::Credential { user, scram, verifier } => (
                format!("{CREDENTIAL_PREFIX}{}/{user}", scram.name()),
                verifier.as_ref().map(encode_verifier),
            ),
            Self::Acl { acl, exists } => {
                let fields = json!([acl.numbers(), *acl.name, *acl.principal, *acl.host]);
                (format!("{ACL_PREFIX}{fields}"), exists.then(|| json!({})))
            }
            Self::ClientQuota { entity, rates } => {
                (format!("{QUOTA_PREFIX}{}", json!(entity.parts())), encode_rates(rates))
            }
            Self::Node { id, registration } => {
                (format!("{NODE_PREFIX}{id}"), registration.as_ref().map(encode_node))
            }
            Self::Drain { node, is_draining } => {
                (format!("{DRAIN_PREFIX}{node}"), is_draining.then(|| json!({})))
            }
            Self::Shard { number, shard } => {
                (format!("{SHARD_PREFIX}{number}"), Some(json!(shard)))
            }
            Self::ShardState { number, state } => {
                (format!("{SHARD_STATE_PREFIX}{number}"), Some(json!(state)))
            }
            Self::BalancedAt(versions) => (BALANCED_AT.into(), Some(json!(versions))),
            Self::DeletedEpoch(epoch) => (DELETED_EPOCH.into(), Some(json!(epoch))),
        };
        (key.into(), value.map(|value| value.to_string().into()))
    }

    /// Reads what [`Change::encode`] wrote.
    pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, DecodeError> {
        let key = String::from_utf8_lossy(key).into_owned();
        let decoded = if let Some(id) = key.strip_prefix(TOPIC_PREFIX) {
            decode_topic(id, value)
        } else if let Some(id) = key.strip_prefix(GROUP_PREFIX) {
            decode_config(value, Overrides::parse_for_group)
                .map(|overrides| Self::GroupConfig { group_id: id.into(), overrides })
        } else if let Some(id) = key.strip_prefix(BROKER_PREFIX) {
            let id = id.parse().map_err(|_| Malformed::Key("node id"));
            id.and_then(|id| decode_broker(Some(id), value))
        } else if let Some(rest) = key.strip_prefix(CREDENTIAL_PREFIX) {
            decode_credential(rest, value)
        } else if let Some(fields) = key.strip_prefix(ACL_PREFIX) {
            decode_acl(fields).map(|acl| Self::Acl { acl, exists: value.is_some() })
        } else if let Some(entity) = key.strip_prefix(QUOTA_PREFIX) {
            decode_quota(entity, value)
        } else if let Some(id) = key.strip_prefix(NODE_PREFIX) {
            decode_node(id, value)
        } else if let Some(id) = key.strip_prefix(DRAIN_PREFIX) {
            let node = id.parse().map_err(Malformed::from);
            node.map(|node| Self::Drain { node, is_draining: value.is_some() })
        } else if let Some(number) = key.strip_prefix(SHARD_PREFIX) {
            decode_numbered(number, value).map(|(number, shard)| Self::Shard { number, shard })
        } else if let Some(number) = key.strip_prefix(SHARD_STATE_PREFIX) {
            decode_numbered(number, value).map(|(number, state)| Self::ShardState { number, state })
        } else if key == DELETED_EPOCH {
            decode_value(value).map(Self::DeletedEpoch)
        } else if key == BALANCED_AT {
            decode_value(value).map(Self::BalancedAt)
        } else if key == CLUSTER_CONFIG {
            decode_broker(None, value)
        } else if key == PRODUCER_IDS {
            decode_producer_ids(value)
        } else {
            return Err(DecodeError::UnknownKind { key });
        };
        decoded.map_err(|reason| DecodeError::Malformed { key, reason: reason.to_string() })
    }
}

fn encode_config(overrides: &Overrides) -> Option<serde_json::Value> {
    (!overrides.is_empty()).then(|| json!({ "overrides": BTreeMap::from_iter(overrides.iter()) }))
}

fn decode_config(
    value: Option<&[u8]>,
    parse: impl Fn(BTreeMap<String, String>) -> Result<Overrides, Refusal>,
) -> Result<Overrides, Malformed> {
    let Some(value) = value else { return Ok(Overrides::default()) };
    let ConfigValue { overrides } = serde_json::from_slice(value)?;
    Ok(parse(overrides)?)
}

fn decode_broker(node_id: Option<i32>, value: Option<&[u8]>) -> Result<Change, Malformed> {
    // An earlier release stored a name that it did not know with an empty value, which may not be
    // valid now.
    let is_unset = |name: &str, text: &str| {
        text.is_empty()
            && definitions::broker_or_listener_setting(name)
                .is_some_and(|it| it.parse(text).is_err())
    };
    let overrides = decode_config(value, |mut texts| {
        texts.retain(|name, text| !is_unset(name, text));
        Overrides::parse_for_broker(texts)
    })?;
    Ok(Change::BrokerConfig { node_id, overrides })
}

fn decode_topic(id: &str, value: Option<&[u8]>) -> Result<Change, Malformed> {
    let id = TopicId::parse(id).ok_or(Malformed::Key("topic id"))?;
    let Some(value) = value else { return Ok(Change::TopicDeleted(id)) };
    let TopicValue { name, partitions, overrides, placement } = serde_json::from_slice(value)?;
    check_topic_name(&name)?;
    let overrides = Overrides::parse(overrides)?;
    Ok(Change::Topic(Topic { id, name: name.into(), partitions, overrides, placement }))
}

fn decode_value<T: DeserializeOwned>(value: Option<&[u8]>) -> Result<T, Malformed> {
    Ok(serde_json::from_slice(value.ok_or(Malformed::NoValue)?)?)
}

fn decode_numbered<T: DeserializeOwned>(
    number: &str,
    value: Option<&[u8]>,
) -> Result<(usize, T), Malformed> {
    Ok((number.parse()?, decode_value(value)?))
}

fn encode_node(registration: &Registration) -> serde_json::Value {
    let Registration { listeners, rack, feature_level, directory_id } = registration;
    let listeners = BTreeMap::from_iter(listeners.iter().map(|(name, it)| (name, it.to_string())));
    json!({
        "listeners": listeners, "rack": rack, "feature_level": feature_level, "directory_id": directory_id
    })
}

fn decode_node(id: &str, value: Option<&[u8]>) -> Result<Change, Malformed> {
    let id = id.parse()?;
    let Some(value) = value else { return Ok(Change::Node { id, registration: None }) };
    let NodeValue { listeners, rack, feature_level, directory_id } = serde_json::from_slice(value)?;
    let listeners = listeners.into_iter().map(|(name, it)| it.parse().map(|it| (name, it)));
    let listeners = listeners.collect::<Result<_, _>>()?;
    let feature_level = feature_level.unwrap_or(1);
    let registration = Registration { listeners, rack, feature_level, directory_id };
    Ok(Change::Node { id, registration: Some(registration) })
}

fn decode_producer_ids(value: Option<&[u8]>) -> Result<Change, Malformed> {
    let ProducerIdsValue { next } = decode_value(value)?;
    Ok(Change::ProducerIds { next: ProducerId(next) })
}

fn decode_acl(fields: &str) -> Result<Acl, Malformed> {
    let (numbers, name, principal, host): (_, String, String, String) =
        serde_json::from_str(fields)?;
    Acl::new(numbers, &name, &principal, &host).ok_or(Malformed::Key("ACL"))
}

/// Rates are stored as text, because `serde_json` does not always read a float back exactly.
fn encode_rates(rates: &QuotaRates) -> Option<serde_json::Value> {
    let texts = rates.iter().map(|(kind, rate)| (kind.name(), rate.to_string()));
    (!rates.is_empty()).then(|| json!(BTreeMap::from_iter(texts)))
}

fn decode_quota(entity: &str, value: Option<&[u8]>) -> Result<Change, Malformed> {
    let parts: BTreeMap<String, Option<String>> = serde_json::from_str(entity)?;
    let entity =
        QuotaEntity::new(&parts.iter().map(|(it, name)| (&**it, name.as_deref())).collect())?;
    let texts: Option<BTreeMap<String, String>> = value.map(serde_json::from_slice).transpose()?;
    let mut rates = QuotaRates::default();
    for (key, text) in texts.unwrap_or_default() {
        rates.set(&entity, &key, text.parse()?)?;
    }
    Ok(Change::ClientQuota { entity, rates })
}

fn encode_verifier(verifier: &Verifier) -> serde_json::Value {
    let [salt, stored_key, server_key] =
        [&verifier.salt, &verifier.stored_key, &verifier.server_key]
            .map(|it| BASE64_STANDARD.encode(it));
    json!({ "salt": salt, "iterations": verifier.iterations, "stored_key": stored_key, "server_key": server_key })
}

fn decode_credential(key: &str, value: Option<&[u8]>) -> Result<Change, Malformed> {
    let parts = key.split_once('/').and_then(|(scram, user)| Some((Scram::named(scram)?, user)));
    let (scram, user) = parts.ok_or(Malformed::Key("mechanism"))?;
    let decode = |value| {
        let CredentialValue { salt, iterations, stored_key, server_key } =
            serde_json::from_slice(value).ok()?;
        let [salt, stored_key, server_key] =
            [salt, stored_key, server_key].map(|it| BASE64_STANDARD.decode(it).ok());
        Some(Verifier {
            scram,
            salt: salt?,
            iterations,
            stored_key: stored_key?,
            server_key: server_key?,
        })
    };
    let verifier = value.map(|value| decode(value).ok_or(Malformed::Verifier)).transpose()?;
    Ok(Change::Credential { user: user.into(), scram, verifier })
}
