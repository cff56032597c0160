//! CreatePartitions: adds partitions to topics.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use clattering_metadata::Operation::Alter;
use clattering_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse, TopicName};

use crate::api::{Api, Authorized, Call, Gate, SelectorKind, by_item};
use crate::handlers::metadata_change::change_metadata;
use crate::services::faults::RequestPart;

by_item!(CreatePartitionsRequest: topics => results,
    |it, result| RequestPart::topic(&it.name), result.name = it.name.clone());

impl Api for CreatePartitionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=3;
    const SELECTORS: &[SelectorKind] = &[SelectorKind::Topic];
    const REFUSED_OVER_QUOTA_SINCE: i16 = 3;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require_of_each(Alter)
    }

    fn mutated_topics(&self, _: &Call<'_>) -> BTreeSet<TopicName> {
        self.topics.iter().map(|it| it.name.clone()).collect()
    }

    async fn handle(call: Call<'_>, request: Self) -> CreatePartitionsResponse {
        change_metadata!(call, create_partitions(&request), results)
    }
}
