//! This module answers ListConfigResources (KIP-1142).

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::list_config_resources_response::ConfigResource;
use clattering_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::config_resource::{BROKER, BROKER_LOGGER, GROUP, TOPIC, is_known};
use crate::{Image, Settings};

/// Answers a ListConfigResources request. A group is listed if it sets something.
pub fn list_config_resources(
    image: &Image,
    settings: &Settings,
    request: &ListConfigResourcesRequest,
    version: i16,
) -> ListConfigResourcesResponse {
    let (response, asked) = (ListConfigResourcesResponse::default(), &request.resource_types);
    if version == 0 {
        // Version 0 lists only subscriptions to client metrics, and there are none.
        return response;
    }
    if !asked.iter().copied().all(is_known) {
        return response.with_error_code(ErrorCode::UnsupportedVersion.code());
    }
    let names = |kind| match kind {
        GROUP => image.configured_groups().map(str::to_owned).collect(),
        TOPIC => image.topics().map(|topic| topic.name.to_string()).collect(),
        _ if image.nodes().len() > 0 => image.nodes().map(|(id, _)| id.to_string()).collect(),
        _ => vec![settings.node_id.to_string()],
    };
    let kinds = [GROUP, BROKER_LOGGER, BROKER, TOPIC].into_iter();
    let resources =
        kinds.filter(|kind| asked.is_empty() || asked.contains(kind)).flat_map(|kind| {
            names(kind).into_iter().map(move |name| {
                ConfigResource::default().with_resource_type(kind).with_resource_name(name.into())
            })
        });
    response.with_config_resources(resources.collect())
}
