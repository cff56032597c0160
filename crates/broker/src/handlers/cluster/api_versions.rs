//! ApiVersions: which APIs and versions are served.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bytes::Bytes;
use clattering_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use clattering_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};
use clattering_protocol::{
    COMMAND_LINE_SOFTWARE, ErrorCode, HTTP_ADDRESS_TAG, NO_MAJORITY_TAG, ServedApi,
};

use super::features::{FEATURES, METADATA_VERSION};
use crate::api::{Api, Authorized, Call, Gate, Scheduling, top_level_error};
use crate::handlers::APIS;

top_level_error!(ApiVersionsRequest);

impl Api for ApiVersionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    const SCHEDULING: Scheduling = Scheduling::SmallReply;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        Ok(gate)
    }

    async fn handle(call: Call<'_>, request: Self) -> ApiVersionsResponse {
        let software = [&request.client_software_name, &request.client_software_version];
        let refusal =
            |error: ErrorCode| ApiVersionsResponse::default().with_error_code(error.code());
        let expects_node = request.node_id != -1;
        if call.version >= 3 && !software.iter().all(|text| is_software_label(text))
            || request.cluster_id.is_some() != expects_node
        {
            return refusal(ErrorCode::InvalidRequest);
        }
        // The client's metadata is stale if another node now has this address (KIP-1242).
        if request
            .cluster_id
            .is_some_and(|id| id != call.env.cluster_id || request.node_id != call.env.id.0)
        {
            return refusal(ErrorCode::RebootstrapRequired);
        }
        let supported = FEATURES.map(|(name, level)| {
            let lowest = if name == METADATA_VERSION { level } else { 0 };
            SupportedFeatureKey::default()
                .with_name(name.into())
                .with_min_version(lowest)
                .with_max_version(level)
        });
        // Older versions cannot carry a lowest level of 0.
        let supported = supported.into_iter().filter(|it| call.version >= 4 || it.min_version > 0);
        let finalized = FEATURES.map(|(name, level)| {
            FinalizedFeatureKey::default()
                .with_name(name.into())
                .with_min_version_level(level)
                .with_max_version_level(level)
        });
        let advertised = APIS.iter().filter_map(|api| {
            let (mut served, allowed) =
                (versions(*api), call.services.faults.versions(api.key, &call.client_id));
            served.min_version = served.min_version.max(*allowed.start());
            served.max_version = served.max_version.min(*allowed.end());
            (served.min_version <= served.max_version).then_some(served)
        });
        let tags = match request.client_software_name.as_str() {
            COMMAND_LINE_SOFTWARE => command_line_tags(&call).await,
            _ => BTreeMap::new(),
        };
        ApiVersionsResponse::default()
            .with_unknown_tagged_fields(tags)
            .with_api_keys(advertised.collect())
            .with_supported_features(supported.collect())
            .with_finalized_features(finalized.into())
            .with_finalized_features_epoch(0)
    }
}

/// Returns what our own command line needs to know, and Kafka's protocol has no field for.
async fn command_line_tags(Call { services, .. }: &Call<'_>) -> BTreeMap<i32, Bytes> {
    let http = services.env.http_address.map(|it| (HTTP_ADDRESS_TAG, it.to_string().into()));
    let no_majority = services.peers.check_majority().await.err();
    http.into_iter().chain(no_majority.map(|it| (NO_MAJORITY_TAG, it.to_string().into()))).collect()
}

/// Answers a version newer than ours. The answer goes out as v0, which every client can read.
pub(crate) fn unsupported_version(api: ServedApi) -> ApiVersionsResponse {
    ApiVersionsResponse::default()
        .with_error_code(ErrorCode::UnsupportedVersion.code())
        .with_api_keys(vec![versions(api)])
}

fn versions(api: ServedApi) -> ApiVersion {
    ApiVersion::default()
        .with_api_key(api.key as i16)
        .with_min_version(api.advertised_min_version())
        .with_max_version(api.max_version)
}

/// KIP-511 allows letters and digits, with dots and hyphens between them.
fn is_software_label(text: &str) -> bool {
    let is_alphanumeric = |letter: char| letter.is_ascii_alphanumeric();
    text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|letter| is_alphanumeric(letter) || matches!(letter, '.' | '-'))
}
