//! A fault as its user writes it, and the checked form that requests are matched with.

use std::time::Duration;

use clattering_protocol::messages::ApiKey;
use clattering_protocol::{Quoted, error_name};
use serde::{Deserialize, Serialize};

use super::Selector;

const MAX_DELAY_MS: u64 = 3_600_000;
/// Kafka's codes lie well within this.
const ERROR_CODES: std::ops::Range<i16> = -1..256;

/// `docs/testing.md` describes each field.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct FaultSpec {
    pub api: Option<String>,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub group: Option<String>,
    pub client_id: Option<String>,
    pub error: Option<ErrorName>,
    pub disconnect: bool,
    pub delay_ms: Option<u64>,
    pub min_version: Option<i16>,
    pub max_version: Option<i16>,
    pub when: When,
    pub count: Option<u64>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(untagged, expecting = "an error is a name, such as NOT_ENOUGH_REPLICAS, or a code")]
pub enum ErrorName {
    Name(String),
    Code(i16),
}

/// A fault comes either before the request takes effect, or after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum When {
    #[default]
    Before,
    After,
}

/// This is why a fault was refused. Each displays as one line.
#[derive(Debug, thiserror::Error)]
pub enum FaultError {
    #[error("there is no {kind} {}; choose from {}", Quoted(name), choices.join(", "))]
    Unknown { kind: &'static str, name: String, choices: Vec<String> },
    #[error("a {api:?} request cannot be chosen by {field}")]
    NotChosenBy { api: ApiKey, field: &'static str },
    #[error("{0}")]
    Invalid(&'static str),
    #[error("there are {0} faults already; clear some")]
    TooMany(usize),
}

pub(crate) struct Fault {
    api: Option<ApiKey>,
    client_id: Option<String>,
    pub selector: Selector,
    pub effect: Effect,
    pub delay: Duration,
    pub when: When,
}

#[derive(Clone, Copy)]
pub(crate) enum Effect {
    Delay,
    /// With 0 the request is served, and so a later fault is put off.
    Error(i16),
    Disconnect,
    /// This narrows the versions that ApiVersions gives for the API.
    Versions(i16, i16),
}

impl Fault {
    /// Checks a fault. `api` is the one that `spec` names.
    pub fn new(spec: &FaultSpec, api: Option<ApiKey>) -> Result<Self, FaultError> {
        let error = spec.error.as_ref().map(error_code).transpose()?;
        let has_versions = spec.min_version.or(spec.max_version).is_some();
        let selector = Selector::new(spec.group.clone(), spec.topic.clone(), spec.partition);
        let invalid = |message| Err(FaultError::Invalid(message));
        let effect = match (error, spec.disconnect, has_versions) {
            _ if spec.count == Some(0) => return invalid("count must be 1 or more"),
            _ if spec.delay_ms > Some(MAX_DELAY_MS) => {
                return invalid("a delay is at most an hour");
            }
            _ if spec.partition.is_some_and(|index| index < 0 || spec.topic.is_none()) => {
                return invalid("a partition is 0 or more, and needs its topic");
            }
            (Some(code), false, false) => Effect::Error(code),
            (None, true, false) => Effect::Disconnect,
            (None, false, false) if spec.delay_ms.is_some() => Effect::Delay,
            (None, false, true) => {
                if api.is_none() || spec.delay_ms.is_some() || !selector.is_everything() {
                    return invalid("versions need an API, and take no delay, topic or group");
                }
                Effect::Versions(
                    spec.min_version.unwrap_or(0),
                    spec.max_version.unwrap_or(i16::MAX),
                )
            }
            _ => {
                return invalid(
                    "a fault is one of an error, a disconnect and a range of versions, or a delay",
                );
            }
        };

        let delay = Duration::from_millis(spec.delay_ms.unwrap_or(0));
        Ok(Self {
            api,
            client_id: spec.client_id.clone(),
            selector,
            effect,
            delay,
            when: spec.when,
        })
    }

    pub fn applies_to(&self, api: i16, client_id: &str) -> bool {
        self.api.is_none_or(|wanted| wanted as i16 == api)
            && self.client_id.as_ref().is_none_or(|wanted| wanted == client_id)
    }
}

fn error_code(error: &ErrorName) -> Result<i16, FaultError> {
    let names: Vec<_> = ERROR_CODES.filter_map(|code| Some((error_name(code)?, code))).collect();
    match error {
        ErrorName::Code(code) if error_name(*code).is_some() => Ok(*code),
        ErrorName::Code(code) => choose("error", &code.to_string(), names),
        ErrorName::Name(name) => choose("error", name, names),
    }
}

/// Letter case, spaces and underscores do not matter.
pub(crate) fn choose<T>(
    kind: &'static str,
    name: &str,
    mut known: Vec<(String, T)>,
) -> Result<T, FaultError> {
    let plain = |text: &str| text.replace(['_', ' '], "").to_lowercase();
    match known.iter().position(|(known, _)| plain(known) == plain(name)) {
        Some(place) => Ok(known.swap_remove(place).1),
        None => {
            let choices = known.into_iter().map(|(known, _)| known).collect();
            Err(FaultError::Unknown { kind, name: name.to_owned(), choices })
        }
    }
}
