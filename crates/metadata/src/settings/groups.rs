//! This module checks the broker's settings for KIP-848 groups and share groups.

use clattering_protocol::Quoted;
use indexmap::IndexSet;

use super::{SettingError, StaticConfig, must_not_be_empty};

pub(super) const SESSION_TIMEOUT: &str = "group.consumer.session.timeout.ms";
pub(super) const HEARTBEAT_INTERVAL: &str = "group.consumer.heartbeat.interval.ms";
const ASSIGNORS: &str = "group.consumer.assignors";

/// Checks that each setting that has bounds is within them.
pub(super) fn check_bounds(config: &StaticConfig) -> Result<(), SettingError> {
    let require = |left: &str, relation, right: &str, holds: fn(&i64, &i64) -> bool| match config
        .timer(left)
        .zip(config.timer(right))
    {
        Some((value, limit)) if !holds(&value, &limit) => Err(SettingError::Invalid(format!(
            "{left} ({value}) must be {relation} {right} ({limit})"
        ))),
        _ => Ok(()),
    };
    for (family, setting) in [
        ("consumer", "heartbeat.interval.ms"),
        ("consumer", "session.timeout.ms"),
        ("share", "heartbeat.interval.ms"),
        ("share", "session.timeout.ms"),
        ("share", "record.lock.duration.ms"),
        ("share", "delivery.count.limit"),
        ("share", "partition.max.record.locks"),
    ] {
        let [min, own, max] =
            ["min.", "", "max."].map(|it| format!("group.{family}.{it}{setting}"));
        require(&max, "greater than or equal to", &min, i64::ge)?;
        require(&own, "greater than or equal to", &min, i64::ge)?;
        require(&own, "less than or equal to", &max, i64::le)?;
    }
    require(HEARTBEAT_INTERVAL, "less than", SESSION_TIMEOUT, i64::lt)?;
    let [interval, timeout] =
        ["group.share.heartbeat.interval.ms", "group.share.session.timeout.ms"];
    require(interval, "less than", timeout, i64::lt)?;
    let [sessions, size] = ["group.share.max.share.sessions", "group.share.max.size"];
    require(sessions, "greater than or equal to", size, i64::ge)
}

pub(super) fn check_share_assignor(config: &StaticConfig) -> Result<(), SettingError> {
    let name = config.text("group.share.assignors").unwrap_or("simple");
    match name.to_ascii_lowercase().as_str() {
        "simple" | "org.apache.kafka.coordinator.group.assignor.simpleassignor" => Ok(()),
        _ => Err(SettingError::Invalid(format!(
            "group.share.assignors names {}, and this broker has only simple",
            Quoted(name)
        ))),
    }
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
