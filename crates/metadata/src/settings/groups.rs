//! The settings of KIP-848 groups: the broker's, and those that one group sets for itself.

use std::time::Duration;

use clattering_protocol::Quoted;
use indexmap::IndexSet;

use super::{Given, SettingError, must_not_be_empty};
use crate::Overrides;
use crate::table::Value;

pub(super) const SESSION_TIMEOUT: &str = "group.consumer.session.timeout.ms";
pub(super) const HEARTBEAT_INTERVAL: &str = "group.consumer.heartbeat.interval.ms";
const ASSIGNORS: &str = "group.consumer.assignors";

/// A group's own settings that take effect. `None` leaves the choice to the broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GroupSettings {
    /// `consumer.session.timeout.ms`.
    pub session_timeout: Option<Duration>,
    /// `consumer.heartbeat.interval.ms`.
    pub heartbeat_interval: Option<Duration>,
}

impl GroupSettings {
    pub(crate) fn new(overrides: &Overrides) -> Self {
        let millis = |name| overrides.get(name).and_then(Value::as_millis);
        Self {
            session_timeout: millis("consumer.session.timeout.ms"),
            heartbeat_interval: millis("consumer.heartbeat.interval.ms"),
        }
    }
}

/// Holds each timer within its bounds.
pub(super) fn check_timers(given: &Given) -> Result<(), SettingError> {
    let require = |left: &str, relation, right: &str, holds: fn(&i64, &i64) -> bool| match given
        .timer(left)
        .zip(given.timer(right))
    {
        Some((value, limit)) if !holds(&value, &limit) => Err(SettingError::Invalid(format!(
            "{left} ({value}) must be {relation} {right} ({limit})"
        ))),
        _ => Ok(()),
    };
    for timer in ["heartbeat.interval.ms", "session.timeout.ms"] {
        let [min, own, max] = ["min.", "", "max."].map(|it| format!("group.consumer.{it}{timer}"));
        require(&max, "greater than or equal to", &min, i64::ge)?;
        require(&own, "greater than or equal to", &min, i64::ge)?;
        require(&own, "less than or equal to", &max, i64::le)?;
    }
    require(HEARTBEAT_INTERVAL, "less than", SESSION_TIMEOUT, i64::lt)
}

pub(super) fn assignors(given: &Given) -> Result<Vec<String>, SettingError> {
    let list = given.effective(ASSIGNORS).map(|list| list.to_string()).unwrap_or_default();
    if list.is_empty() {
        return Err(must_not_be_empty(ASSIGNORS));
    }
    let names = list.split(',').map(|item| match item.to_ascii_lowercase().as_str() {
        "uniform" | "org.apache.kafka.coordinator.group.assignor.uniformassignor" => Ok("uniform"),
        "range" | "org.apache.kafka.coordinator.group.assignor.rangeassignor" => Ok("range"),
        _ => Err(SettingError::Invalid(format!(
            "{ASSIGNORS} names {}, and this broker has only uniform and range",
            Quoted(item)
        ))),
    });
    Ok(names.collect::<Result<IndexSet<_>, _>>()?.into_iter().map(Into::into).collect())
}
