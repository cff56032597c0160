//! UpdateFeatures (KIP-584). It succeeds only if each feature already has the level that is asked for.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use clattering_metadata::Operation::Alter;
use clattering_metadata::Refusal;
use clattering_metadata::Resource::Cluster;
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::update_features_request::FeatureUpdateKey;
use clattering_protocol::messages::update_features_response::UpdatableFeatureResult;
use clattering_protocol::messages::{UpdateFeaturesRequest, UpdateFeaturesResponse};

use super::features::FEATURES;
use crate::api::{Api, Authorized, Call, Gate, top_level_error};

/// These stand for an upgrade, a safe downgrade and an unsafe downgrade.
const UPGRADE_TYPES: RangeInclusive<i8> = 1..=3;

top_level_error!(UpdateFeaturesRequest);

impl Api for UpdateFeaturesRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Alter, |_| Cluster)
    }

    async fn handle(call: Call<'_>, request: Self) -> UpdateFeaturesResponse {
        // As in Kafka, the last update of a feature counts.
        let updates =
            BTreeMap::from_iter(request.feature_updates.iter().map(|it| (&it.feature, it)));
        if let Err(refusal) = updates.into_values().try_for_each(check) {
            return UpdateFeaturesResponse::default()
                .with_error_code(refusal.code.code())
                .with_error_message(Some(refusal.message.into()));
        }
        let results = request.feature_updates.into_iter().filter(|_| call.version < 2);
        let results = results.map(|it| UpdatableFeatureResult::default().with_feature(it.feature));
        UpdateFeaturesResponse::default().with_error_message(None).with_results(results.collect())
    }
}

fn check(update: &FeatureUpdateKey) -> Result<(), Refusal> {
    let (name, wanted) = (update.feature.as_str(), update.max_version_level);
    let reason = match FEATURES.into_iter().find(|(known, _)| *known == name) {
        _ if !UPGRADE_TYPES.contains(&update.upgrade_type) => "The upgrade type is unknown.".into(),
        None => "The broker does not have this feature.".into(),
        Some((_, level)) if level != wanted => format!("Its level is fixed at {level}."),
        Some(_) => return Ok(()),
    };
    let message = format!("Invalid update version {wanted} for feature {name}. {reason}");
    Err(Refusal::new(ErrorCode::InvalidUpdateVersion, message))
}
