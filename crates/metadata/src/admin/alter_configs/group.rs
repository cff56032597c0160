//! This module alters a group's settings. As in Kafka, the group need not exist, and its settings
//! outlive it.

use clattering_protocol::ErrorCode;

use super::edit::Alteration;
use crate::definitions::{self, Bounds, Value};
use crate::settings::StaticConfig;
use crate::{Change, Image, Overrides, Refusal, Settings};

/// At most this many groups may have settings.
const MAX_GROUPS: usize = 10_000;
/// One group's id, names and values may have this many bytes together.
const MAX_BYTES: usize = 4096;

pub fn alter(
    image: &Image,
    settings: &Settings,
    alteration: &Alteration,
) -> Result<Option<Change>, Refusal> {
    let group_id = alteration.name;
    let current = image.group_overrides(group_id);
    // Kafka's APPEND and SUBTRACT refuse every group setting, even a list.
    let texts = alteration.apply(current, |edit| Err(edit.not_a_list()))?;
    if group_id.is_empty() {
        return Err(Refusal::invalid_request("Default group resources are not allowed."));
    }
    let overrides = Overrides::parse_for_group(texts)?;
    if !overrides.is_empty() {
        check_values(&settings.static_config, &overrides)?;
        check_capacity(image, group_id, &overrides)?;
    }
    Ok((overrides != *current)
        .then(|| Change::GroupConfig { group_id: group_id.into(), overrides }))
}

fn check_values(config: &StaticConfig, overrides: &Overrides) -> Result<(), Refusal> {
    definitions::GROUP_BOUNDS
        .iter()
        .try_for_each(|bounds| check_bounds(config, overrides, bounds))?;
    check_streams_assignor(config, overrides)?;
    ["consumer", "share", "streams"]
        .iter()
        .try_for_each(|family| check_timers(config, overrides, family))
}

fn check_bounds(
    config: &StaticConfig,
    overrides: &Overrides,
    bounds: &Bounds,
) -> Result<(), Refusal> {
    let name = bounds.name;
    let Some(value) = overrides.get(name).and_then(Value::as_number) else { return Ok(()) };
    let limits = [bounds.min, bounds.max].map(|limit| limit.map(|name| config.number::<i64>(name)));
    match limits {
        [Some(min), Some(max)] if !(min..=max).contains(&value) => Err(Refusal::invalid_config(
            format!("{name} must be in the range {min} to {max} inclusive."),
        )),
        [Some(min), None] if value < min => {
            Err(Refusal::invalid_config(format!("{name} must be greater than or equal to {min}")))
        }
        [None, Some(max)] if value > max => {
            Err(Refusal::invalid_config(format!("{name} must be less than or equal to {max}")))
        }
        _ => Ok(()),
    }
}

fn check_streams_assignor(config: &StaticConfig, overrides: &Overrides) -> Result<(), Refusal> {
    let name = "streams.assignor.name";
    let known =
        config.effective("group.streams.assignors").map(|it| it.to_string()).unwrap_or_default();
    match overrides.get(name).and_then(Value::as_text) {
        Some(asked) if !known.split(',').any(|assignor| assignor == asked) => {
            Err(Refusal::invalid_config(format!(
                "{name} '{asked}' is not a registered task assignor. Registered assignors are: [{}].",
                known.replace(',', ", ")
            )))
        }
        _ => Ok(()),
    }
}

fn check_timers(config: &StaticConfig, overrides: &Overrides, family: &str) -> Result<(), Refusal> {
    let session = format!("{family}.session.timeout.ms");
    let heartbeat = format!("{family}.heartbeat.interval.ms");
    let millis = |name: &str| match overrides.get(name) {
        Some(own) => own.as_number(),
        None => config.timer(&format!("group.{name}")),
    };
    let sets_either = overrides.get(&session).or(overrides.get(&heartbeat)).is_some();
    match (millis(&session), millis(&heartbeat)) {
        (Some(timeout), Some(interval)) if sets_either && timeout <= interval => {
            Err(Refusal::invalid_config(format!("{session} must be greater than {heartbeat}")))
        }
        _ => Ok(()),
    }
}

fn check_capacity(image: &Image, group_id: &str, overrides: &Overrides) -> Result<(), Refusal> {
    let is_new = image.group_overrides(group_id).is_empty();
    let message = if group_id.len() + overrides.text_bytes() > MAX_BYTES {
        format!("A group's id and configs may take at most {MAX_BYTES} bytes together.")
    } else if is_new && image.configured_groups().len() >= MAX_GROUPS {
        format!(
            "At most {MAX_GROUPS} groups may have configs. Delete those of another group first."
        )
    } else {
        return Ok(());
    };
    Err(Refusal::new(ErrorCode::PolicyViolation, message))
}
