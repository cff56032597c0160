//! Describing and changing the settings of topics, groups and brokers.

use std::collections::BTreeMap;

use clattering_protocol::messages::describe_configs_request::DescribeConfigsResource;
use clattering_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use clattering_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};

use crate::client::{Route, text};
use crate::error::{check_with, only};
use crate::{Client, Error, Result};

/// DescribeConfigs gives this source for a setting that is set on the topic itself.
const SET_ON_TOPIC: i8 = 1;
const SET: i8 = 0;
const DELETE: i8 = 1;

/// This is something that has settings.
#[derive(Clone, Copy, Debug)]
pub enum ConfigResource<'a> {
    Topic(&'a str),
    Group(&'a str),
    Broker(i32),
    /// These are the values that have been altered for all brokers.
    Cluster,
}

/// This is a setting, with the value that is in force.
#[derive(Clone, Debug)]
pub struct Setting {
    pub name: String,
    /// This is `None` if the setting has no value, or is a secret.
    pub value: Option<String>,
    /// This is Kafka's number for the source of the value.
    pub source: i8,
    /// The value comes from a broker's setting of this other name.
    pub inherited_from: Option<String>,
    pub is_sensitive: bool,
    pub is_read_only: bool,
}

impl ConfigResource<'_> {
    /// Returns the resource's type on the wire, the word for that type, and the resource's name.
    fn parts(self) -> (i8, &'static str, String) {
        match self {
            Self::Topic(name) => (2, "topic", name.to_owned()),
            Self::Group(id) => (32, "group", id.to_owned()),
            Self::Broker(id) => (4, "broker", id.to_string()),
            Self::Cluster => (4, "broker", String::new()),
        }
    }
}

impl Client {
    /// Returns all the settings of a resource, in the order of their names.
    pub fn settings(&mut self, resource: ConfigResource<'_>) -> Result<Vec<Setting>> {
        let ((number, kind, name), route) = (resource.parts(), self.route_to(resource)?);
        let asked = DescribeConfigsResource::default()
            .with_resource_type(number)
            .with_resource_name(text(&name))
            .with_configuration_keys(None);
        let request = DescribeConfigsRequest::default()
            .with_resources(vec![asked])
            .with_include_synonyms(true);
        let result = only(self.retry(|client| client.call(route, &request))?.results)?;
        check_with(result.error_code, &result.error_message, kind, &name)?;
        let mut settings = Vec::from_iter(result.configs.iter().map(|it| {
            let strongest = it.synonyms.first().filter(|synonym| synonym.name != it.name);
            Setting {
                name: it.name.to_string(),
                value: it.value.as_ref().map(ToString::to_string),
                source: it.config_source,
                inherited_from: strongest.map(|synonym| synonym.name.to_string()),
                is_sensitive: it.is_sensitive,
                is_read_only: it.read_only,
            }
        }));
        settings.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(settings)
    }

    /// Returns the settings that are set on the topic itself.
    pub fn own_settings(&mut self, topic: &str) -> Result<BTreeMap<String, String>> {
        let all = self.settings(ConfigResource::Topic(topic))?.into_iter();
        let own = all.filter(|it| it.source == SET_ON_TOPIC);
        Ok(own.map(|it| (it.name, it.value.unwrap_or_default())).collect())
    }

    /// Makes all of the changes, or none. A value of `None` removes the resource's own value.
    pub fn change_settings(
        &mut self,
        resource: ConfigResource<'_>,
        changes: &[(&str, Option<&str>)],
    ) -> Result<()> {
        let ((number, kind, name), route) = (resource.parts(), self.route_to(resource)?);
        let changes = changes.iter().map(|(name, value)| {
            AlterableConfig::default()
                .with_name(text(name))
                .with_config_operation(if value.is_some() { SET } else { DELETE })
                .with_value(value.map(text))
        });
        let changed = AlterConfigsResource::default()
            .with_resource_type(number)
            .with_resource_name(text(&name))
            .with_configs(changes.collect());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![changed]);
        let result = only(self.retry(|client| client.call(route, &request))?.responses)?;
        check_with(result.error_code, &result.error_message, kind, &name)
    }

    /// Only a broker itself knows the settings that it was started with.
    fn route_to(&mut self, resource: ConfigResource<'_>) -> Result<Route<'static>> {
        let ConfigResource::Broker(id) = resource else { return Ok(Route::Any) };
        let live = self.retry(Self::broker_ids)?;
        if !live.contains(&id) {
            return Err(Error::Invalid(format!(
                "broker {id} is not one of the live ones, {live:?}"
            )));
        }
        Ok(Route::Broker(id))
    }
}
