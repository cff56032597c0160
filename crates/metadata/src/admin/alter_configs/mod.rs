//! This module decides AlterConfigs and IncrementalAlterConfigs.
//!
//! A resource gets all of its edits or none, and its resulting settings are checked together. A
//! request that changes nothing yields no change.

mod broker;
mod edit;
mod group;

use std::collections::HashMap;

use clattering_protocol::messages::{
    AlterConfigsRequest, AlterConfigsResponse, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse, alter_configs_response, incremental_alter_configs_response,
};
use clattering_protocol::{ErrorCode, StrBytes};

use super::config_resource::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC};
use crate::{Change, Image, Overrides, Refusal, Settings, Topic, check_topic_name, definitions};
use edit::{Alteration, Edit};

/// Decides an IncrementalAlterConfigs request.
pub fn incremental_alter_configs(
    image: &Image,
    settings: &Settings,
    request: &IncrementalAlterConfigsRequest,
) -> (Vec<Change>, IncrementalAlterConfigsResponse) {
    let alterations = request.resources.iter().map(|resource| {
        let edits = resource.configs.iter().map(|config| Edit {
            name: &config.name,
            operation: config.config_operation,
            value: config.value.as_deref(),
        });
        let (kind, name) = (resource.resource_type, &resource.resource_name);
        Alteration { kind, name, edits: edits.collect(), replaces: false }
    });
    let (changes, results) = decide(image, settings, alterations.collect(), request.validate_only);
    let responses = request.resources.iter().zip(results).map(|(resource, (code, message))| {
        incremental_alter_configs_response::AlterConfigsResourceResponse::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name.clone())
            .with_error_code(code)
            .with_error_message(message)
    });
    (changes, IncrementalAlterConfigsResponse::default().with_responses(responses.collect()))
}

/// Decides an AlterConfigs request, which replaces all that each resource sets.
pub fn alter_configs(
    image: &Image,
    settings: &Settings,
    request: &AlterConfigsRequest,
) -> (Vec<Change>, AlterConfigsResponse) {
    let alterations = request.resources.iter().map(|resource| {
        let edits = resource.configs.iter().map(|config| Edit {
            name: &config.name,
            operation: edit::SET,
            value: config.value.as_deref(),
        });
        let (kind, name) = (resource.resource_type, &resource.resource_name);
        Alteration { kind, name, edits: edits.collect(), replaces: true }
    });
    let (changes, results) = decide(image, settings, alterations.collect(), request.validate_only);
    let responses = request.resources.iter().zip(results).map(|(resource, (code, message))| {
        alter_configs_response::AlterConfigsResourceResponse::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name.clone())
            .with_error_code(code)
            .with_error_message(message)
    });
    (changes, AlterConfigsResponse::default().with_responses(responses.collect()))
}

/// This is the error code and the message for one resource.
type ResourceResult = (i16, Option<StrBytes>);

fn decide(
    image: &Image,
    settings: &Settings,
    alterations: Vec<Alteration>,
    validate_only: bool,
) -> (Vec<Change>, Vec<ResourceResult>) {
    let mut mentions = HashMap::<_, usize>::new();
    for alteration in &alterations {
        *mentions.entry((alteration.kind, alteration.name)).or_default() += 1;
    }
    // Later resources see earlier ones, so that bounds hold across the request.
    let mut image = image.clone();
    let (mut changes, mut results) = (Vec::new(), Vec::new());
    for alteration in &alterations {
        let outcome = match mentions.get(&(alteration.kind, alteration.name)) {
            Some(1) => alter(&image, settings, alteration),
            _ => Err(Refusal::invalid_request("Each resource must appear at most once.")),
        };
        match outcome {
            Ok(change) => {
                if let Some(change) = change {
                    changes.extend((!validate_only).then(|| change.clone()));
                    image.apply(change);
                }
                results.push((0, None));
            }
            Err(Refusal { code, message }) => {
                results.push((code.code(), (!message.is_empty()).then(|| message.into())));
            }
        }
    }
    (changes, results)
}

fn alter(
    image: &Image,
    settings: &Settings,
    alteration: &Alteration,
) -> Result<Option<Change>, Refusal> {
    alteration.check_well_formed()?;
    match alteration.kind {
        TOPIC => alter_topic(image, alteration),
        GROUP => group::alter(image, settings, alteration),
        BROKER => broker::alter(image, settings, alteration),
        BROKER_LOGGER if !alteration.replaces => {
            broker::check_node_id(settings, alteration.name)?;
            alteration.edits.first().map_or(Ok(None), |Edit { name, .. }| {
                Err(Refusal::invalid_config(format!("Logger {name} does not exist!")))
            })
        }
        CLIENT_METRICS => {
            Err(Refusal::invalid_request("This broker does not collect client metrics."))
        }
        kind => Err(Refusal::invalid_request(format!("Unknown resource type {kind}"))),
    }
}

fn alter_topic(image: &Image, alteration: &Alteration) -> Result<Option<Change>, Refusal> {
    let (name, topic) = (alteration.name, image.topic(alteration.name));
    let current = topic.map_or(Overrides::none(), |topic| &topic.overrides);
    let texts = alteration.apply(current, |edit| {
        definitions::topic_setting(edit.name)
            .and_then(edit::list_default)
            .ok_or_else(|| edit.not_a_list())
    })?;
    if name.is_empty() {
        return Err(Refusal::invalid_request("Default topic resources are not allowed."));
    }
    check_topic_name(name)?;
    let overrides = Overrides::parse(texts)?;
    overrides.check_combination()?;
    let Some(topic) = topic else {
        let message = format!("The topic '{name}' does not exist.");
        return Err(Refusal::new(ErrorCode::UnknownTopicOrPartition, message));
    };
    Ok((overrides != *current).then(|| Change::Topic(Topic { overrides, ..Topic::clone(topic) })))
}
