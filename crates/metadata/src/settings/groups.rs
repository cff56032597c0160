//! This module checks the broker's settings for KIP-848 groups.

use clattering_protocol::Quoted;
use indexmap::IndexSet;

use super::{SettingError, StaticConfig, must_not_be_empty};

pub(super) const SESSION_TIMEOUT: &str = "group.consumer.session.timeout.ms";
pub(super) const HEARTBEAT_INTERVAL: &str = "group.consumer.heartbeat.interval.ms";
const ASSIGNORS: &str = "group.consumer.assignors";

/// Checks that each timer is within its bounds.
pub(super) fn check_timers(config: &StaticConfig) -> Result<(), SettingError> {
    let require = |left: &str, relation, right: &str, holds: fn(&i64, &i64) -> bool| match config
        .timer(left)
        .zip(config.timer(right))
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

pub(super) fn assignors(config: &StaticConfig) -> Result<Vec<String>, SettingError> {
    let list = config.effective(ASSIGNORS).map(|list| list.to_string()).unwrap_or_default();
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
