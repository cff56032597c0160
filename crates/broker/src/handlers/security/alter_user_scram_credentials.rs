//! AlterUserScramCredentials (KIP-554): sets and removes users' SCRAM credentials.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use clattering_metadata::Operation::Alter;
use clattering_metadata::Resource::Cluster;
use clattering_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
};

use crate::api::{Api, Authorized, Call, ErrorForm, Gate, added};
use crate::handlers::metadata_change::change_metadata;
use crate::services::faults::Selector;

impl Api for AlterUserScramCredentialsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;

    fn authorize(gate: Gate<'_, Self>) -> Authorized<'_, Self> {
        gate.require(Alter, |_| Cluster)
    }

    async fn handle(call: Call<'_>, request: Self) -> AlterUserScramCredentialsResponse {
        change_metadata!(call, alter_credentials(&request), results)
    }
}

impl ErrorForm for AlterUserScramCredentialsRequest {
    fn is_named_by(&self, selector: &Selector) -> bool {
        selector.is_everything()
    }

    fn refusal(&self, _: i16, code: i16) -> AlterUserScramCredentialsResponse {
        let mut reply = AlterUserScramCredentialsResponse::default();
        let deleted = self.deletions.iter().map(|it| &it.name);
        for user in BTreeSet::from_iter(deleted.chain(self.upsertions.iter().map(|it| &it.name))) {
            let result = added(&mut reply.results);
            (result.user, result.error_code) = (user.clone(), code);
        }
        reply
    }
}
