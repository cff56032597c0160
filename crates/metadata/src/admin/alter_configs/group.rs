//! Altering a group's settings. As in Kafka the group need not exist, and they outlive it.

use clattering_protocol::ErrorCode;

use super::edit::Alteration;
use crate::settings::Given;
use crate::table::{self, Bounds, Value};
use crate::{Change, Image, Overrides, Refusal, Settings};

/// The most groups that set something.
const MAX_GROUPS: usize = 10_000;
/// The most bytes in one group's id, names and values together.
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
        check_values(&settings.given, &overrides).map_err(Refusal::invalid_config)?;
        check_room(image, group_id, &overrides)?;
    }
    Ok((overrides != *current)
        .then(|| Change::GroupConfig { group_id: group_id.into(), overrides }))
}

fn check_values(given: &Given, overrides: &Overrides) -> Result<(), String> {
    table::GROUP_BOUNDS.iter().try_for_each(|bounds| check_bounds(given, overrides, bounds))?;
    check_streams_assignor(given, overrides)?;
    ["consumer", "share", "streams"]
        .iter()
        .try_for_each(|family| check_timers(given, overrides, family))
}

fn check_bounds(given: &Given, overrides: &Overrides, bounds: &Bounds) -> Result<(), String> {
    let name = bounds.name;
    let Some(value) = overrides.get(name).and_then(Value::as_number) else { return Ok(()) };
    let limits = [bounds.min, bounds.max].map(|limit| limit.map(|name| given.number::<i64>(name)));
    match limits {
        [Some(min), Some(max)] if !(min..=max).contains(&value) => {
            Err(format!("{name} must be in the range {min} to {max} inclusive."))
        }
        [Some(min), None] if value < min => {
            Err(format!("{name} must be greater than or equal to {min}"))
        }
        [None, Some(max)] if value > max => {
            Err(format!("{name} must be less than or equal to {max}"))
        }
        _ => Ok(()),
    }
}

fn check_streams_assignor(given: &Given, overrides: &Overrides) -> Result<(), String> {
    let name = "streams.assignor.name";
    let known =
        given.effective("group.streams.assignors").map(|it| it.to_string()).unwrap_or_default();
    match overrides.get(name).and_then(Value::as_text) {
        Some(asked) if !known.split(',').any(|assignor| assignor == asked) => Err(format!(
            "{name} '{asked}' is not a registered task assignor. Registered assignors are: [{}].",
            known.replace(',', ", ")
        )),
        _ => Ok(()),
    }
}

fn check_timers(given: &Given, overrides: &Overrides, family: &str) -> Result<(), String> {
    let session = format!("{family}.session.timeout.ms");
    let heartbeat = format!("{family}.heartbeat.interval.ms");
    let millis = |name: &str| match overrides.get(name) {
        Some(own) => own.as_number(),
        None => given.timer(&format!("group.{name}")),
    };
    let sets_either = overrides.get(&session).or(overrides.get(&heartbeat)).is_some();
    match (millis(&session), millis(&heartbeat)) {
        (Some(timeout), Some(interval)) if sets_either && timeout <= interval => {
            Err(format!("{session} must be greater than {heartbeat}"))
        }
        _ => Ok(()),
    }
}

fn check_room(image: &Image, group_id: &str, overrides: &Overrides) -> Result<(), Refusal> {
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
