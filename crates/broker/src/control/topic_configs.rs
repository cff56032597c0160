//! Shows and changes a topic's settings, with the rights and the rules of Kafka's APIs for them.

use clattering_metadata::Operation::{AlterConfigs, DescribeConfigs};
use clattering_metadata::{Image, Refusal, Resource, describe_configs, incremental_alter_configs};
use clattering_protocol::ErrorCode;
use clattering_protocol::messages::describe_configs_request::DescribeConfigsResource;
use clattering_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use clattering_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use clattering_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};

use super::Control;

/// These are the numbers on the wire for a topic as a resource, and for two operations on a setting.
const TOPIC: i8 = 2;
const SET: i8 = 0;
const DELETE: i8 = 1;

impl Control {
    pub fn topic_configs(&self, name: &str) -> Result<Vec<DescribeConfigsResourceResult>, Refusal> {
        self.require(DescribeConfigs, Resource::Topic(name))?;
        self.hosted(name)?;
        let resource = DescribeConfigsResource::default()
            .with_resource_type(TOPIC)
            .with_resource_name(name.to_owned().into())
            .with_configuration_keys(None);
        let request = DescribeConfigsRequest::default()
            .with_resources(vec![resource])
            .with_include_documentation(true);
        let response = describe_configs(&self.image(), &self.services.env.settings, &request);
        Ok(response.results.into_iter().flat_map(|it| it.configs).collect())
    }

    /// Makes all the changes or none. A setting without a value goes back to what it inherits.
    pub async fn alter_topic_configs(
        &self,
        name: &str,
        changes: Vec<(String, Option<String>)>,
        dry_run: bool,
    ) -> Result<(), Refusal> {
        self.require(AlterConfigs, Resource::Topic(name))?;
        self.hosted(name)?;
        let configs = changes.into_iter().map(|(name, value)| {
            AlterableConfig::default()
                .with_name(name.into())
                .with_config_operation(if value.is_some() { SET } else { DELETE })
                .with_value(value.map(Into::into))
        });
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC)
            .with_resource_name(name.to_owned().into())
            .with_configs(configs.collect());
        let request = IncrementalAlterConfigsRequest::default()
            .with_resources(vec![resource])
            .with_validate_only(dry_run);
        let settings = &self.services.env.settings;
        let decide = |image: &Image| incremental_alter_configs(image, settings, &request);
        let (stored, response) = self.services.metadata.change(decide).await;
        let refusal = response.responses.iter().find_map(|it| {
            let code = ErrorCode::try_from_code(it.error_code)?;
            Some(Refusal::new(code, it.error_message.as_deref().unwrap_or_default()))
        });
        refusal.map_or(stored, Err)
    }
}
