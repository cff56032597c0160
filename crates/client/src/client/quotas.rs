//! Listing and changing quotas.

use std::collections::BTreeMap;

use clattering_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use clattering_protocol::messages::{AlterClientQuotasRequest, DescribeClientQuotasRequest};

use crate::client::{Route, text};
use crate::error::{check_with, only};
use crate::{Client, Result};

/// This says whom a quota is for. It maps `user`, `client-id` or `ip` to a name, or to `None` for the default.
pub type QuotaEntity = BTreeMap<String, Option<String>>;

impl Client {
    /// Lists all quotas, each with its values by their keys.
    pub fn quotas(&mut self) -> Result<BTreeMap<QuotaEntity, BTreeMap<String, f64>>> {
        let request = DescribeClientQuotasRequest::default();
        let reply = self.retry(|client| client.call(Route::Any, &request))?;
        check_with(reply.error_code, &reply.error_message, "the quotas of", self.bootstrap())?;
        let quotas = reply.entries.into_iter().flatten().map(|entry| {
            let entity = entry.entity.iter().map(|it| {
                (it.entity_type.to_string(), it.entity_name.as_ref().map(ToString::to_string))
            });
            let values = entry.values.iter().map(|it| (it.key.to_string(), it.value));
            (entity.collect(), values.collect())
        });
        Ok(quotas.collect())
    }

    /// A value of `None` removes that quota.
    pub fn change_quotas(
        &mut self,
        entity: &QuotaEntity,
        changes: &[(&str, Option<f64>)],
    ) -> Result<()> {
        let entity = entity.iter().map(|(kind, name)| {
            let part = EntityData::default().with_entity_type(text(kind));
            part.with_entity_name(name.as_deref().map(text))
        });
        let changes = changes.iter().map(|(key, value)| {
            let change = OpData::default().with_key(text(key)).with_remove(value.is_none());
            change.with_value(value.unwrap_or_default())
        });
        let entry = EntryData::default().with_entity(entity.collect()).with_ops(changes.collect());
        let request = AlterClientQuotasRequest::default().with_entries(vec![entry]);
        let result = only(self.retry(|client| client.call(Route::Any, &request))?.entries)?;
        check_with(result.error_code, &result.error_message, "the quotas of", self.bootstrap())
    }
}
