//! DescribeUserScramCredentials (KIP-554): which users have SCRAM credentials.

use std::ops::RangeInclusive;

use clattering_metadata::Operation::Describe;
use clattering_metadata::Resource::Cluster;
use clattering_protocol::messages::{
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};

use crate::api::{Api, Authorized, Call, ErrorForm, Gate, added};
use crate::services::faults::Selector;

impl Api for DescribeUserScramCredentialsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Describe, |_| Cluster)
    }

    async fn handle(call: Call<'_>, request: Self) -> DescribeUserScramCredentialsResponse {
        clattering_metadata::describe_credentials(
            &call.topics().image,
            &call.env.settings,
            &request,
        )
    }
}

impl ErrorForm for DescribeUserScramCredentialsRequest {
    fn is_named_by(&self, selector: &Selector) -> bool {
        selector.is_everything()
    }

    /// As in Kafka, the results do not name their users.
    fn refusal(&self, _: i16, code: i16) -> DescribeUserScramCredentialsResponse {
        let mut reply = Self::Response::default().with_error_code(code).with_error_message(None);
        for _ in self.users.iter().flatten() {
            let result = added(&mut reply.results);
            (result.error_code, result.error_message) = (code, None);
        }
        reply
    }
}
