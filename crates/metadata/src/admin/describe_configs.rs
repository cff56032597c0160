//! This module answers DescribeConfigs.
//!
//! A setting's synonyms are all the values that could apply to it, in order of precedence. The
//! first synonym gives the setting's source. As in Kafka, a setting in another unit
//! (`log.retention.hours`) supplies a topic's value without being a synonym or a source, unless the
//! setting in milliseconds is set too.

use std::collections::BTreeSet;

use clattering_protocol::ErrorCode;
use clattering_protocol::messages::describe_configs_request::DescribeConfigsResource as Resource;
use clattering_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult as Entry, DescribeConfigsResult,
    DescribeConfigsSynonym as Synonym,
};
use clattering_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use indexmap::IndexSet;

use super::config_resource::{self, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC};
use crate::definitions::{self, Definition, Kind};
use crate::settings::{CLUSTER_WIDE, Layers, Source};
use crate::{Image, Overrides, Refusal, Settings, check_topic_name};

/// A few bytes of request can ask for kilobytes of reply. So a reply holds at most as many entries
/// as a description of every topic, plus this many.
const SPARE_ENTRIES: usize = 100_000;

/// Answers a DescribeConfigs request.
pub fn describe_configs(
    image: &Image,
    settings: &Settings,
    request: &DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    let has_unknown_type =
        !request.resources.iter().all(|it| config_resource::is_known(it.resource_type));
    let layers = Layers::new(image, settings);
    let mut room = SPARE_ENTRIES + image.topics().len() * definitions::TOPIC.len();
    let results = request.resources.iter().map(|resource| {
        let outcome = if has_unknown_type {
            Err(Refusal::invalid_request(
                "This most likely occurs because of a request being malformed by the client \
                 library or the message was sent to an incompatible broker. See the broker logs \
                 for more details.",
            ))
        } else if room == 0 {
            let message = "The request asks for too many configs at once.";
            Err(Refusal::new(ErrorCode::PolicyViolation, message))
        } else {
            Query { request, resource, settings, layers }.entries(image)
        };
        room = room.saturating_sub(outcome.as_ref().map_or(0, Vec::len));
        result(resource, outcome)
    });
    DescribeConfigsResponse::default().with_results(results.collect())
}

fn result(resource: &Resource, outcome: Result<Vec<Entry>, Refusal>) -> DescribeConfigsResult {
    let result = DescribeConfigsResult::default()
        .with_resource_type(resource.resource_type)
        .with_resource_name(resource.resource_name.clone());
    match outcome {
        Ok(entries) => result.with_configs(entries),
        Err(Refusal { code, message }) => {
            result.with_error_code(code.code()).with_error_message(Some(message.into()))
        }
    }
}

/// A query asks for the settings of one resource.
struct Query<'a> {
    request: &'a DescribeConfigsRequest,
    resource: &'a Resource,
    settings: &'a Settings,
    layers: Layers<'a>,
}

impl Query<'_> {
    fn entries(&self, image: &Image) -> Result<Vec<Entry>, Refusal> {
        match (self.resource.resource_type, self.resource.resource_name.as_str()) {
            (TOPIC, name) => {
                check_topic_name(name)?;
                let unknown = || Refusal::new(ErrorCode::UnknownTopicOrPartition, "");
                let topic = image.topic(name).ok_or_else(unknown)?;
                Ok(self.inheriting(definitions::TOPIC, &topic.overrides, Source::Topic))
            }
            (BROKER, "") => Ok(self.cluster_defaults()),
            (BROKER, id) => self.check_broker(id, " or empty string,").map(|()| self.broker()),
            (BROKER_LOGGER, "") => Err(Refusal::invalid_request("Broker id must not be empty")),
            (BROKER_LOGGER, id) => self.check_broker(id, "").map(|()| Vec::new()),
            (CLIENT_METRICS, "") => {
                Err(Refusal::invalid_request("Client metrics subscription name must not be empty"))
            }
            (GROUP, "") => Err(Refusal::invalid_request("Group name must not be empty")),
            (GROUP, id) => {
                Ok(self.inheriting(definitions::GROUP, image.group_overrides(id), Source::Group))
            }
            // There is no subscription to client metrics.
            _ => Ok(Vec::new()),
        }
    }

    fn check_broker(&self, id: &str, alternative: &str) -> Result<(), Refusal> {
        let own = self.settings.node_id;
        match id.parse::<i32>() {
            Ok(asked) if asked == own => Ok(()),
            Ok(_) => Err(Refusal::invalid_request(format!(
                "Unexpected broker id, expected {own}{alternative} but received {id}"
            ))),
            Err(_) => Err(Refusal::invalid_request(format!(
                "Broker id must be an integer, but it is: {id}"
            ))),
        }
    }

    /// Returns the entries of a topic or a group, whose own values have `source`.
    fn inheriting(
        &self,
        definitions: &[Definition],
        overrides: &Overrides,
        source: Source,
    ) -> Vec<Entry> {
        let shown = definitions.iter().filter(|it| overrides.shows(it) && self.asks_for(it.name));
        let entries = shown.map(|definition| {
            let own = overrides.get(definition.name);
            let mut synonyms = Vec::from_iter(own.map(|it| synonym(definition.name, it, source)));
            match definition.inherits.first() {
                Some((behind, _)) => synonyms.extend(self.broker_synonyms(behind)),
                None if source == Source::Group => synonyms.extend(default_synonym(definition)),
                None => {}
            }
            let value = own.cloned().or_else(|| Some(self.layers.inherited(definition)?.0));
            let value =
                value.map(|it| it.to_string().into()).or(definition.default.map(Into::into));
            self.entry(definition, synonyms).with_value(value)
        });
        entries.collect()
    }

    fn broker(&self) -> Vec<Entry> {
        let Layers { broker, cluster, static_config } = self.layers;
        let usual = definitions::broker_settings()
            .filter(|it| !it.hidden || static_config.get(it.name).is_some());
        let mut names: IndexSet<&str> = usual.map(|definition| definition.name).collect();
        names.extend(broker.names().chain(cluster.names()));
        let shown = names.into_iter().filter(|name| self.asks_for(name));
        shown.map(|name| self.broker_entry(name, self.broker_synonyms(name))).collect()
    }

    fn cluster_defaults(&self) -> Vec<Entry> {
        let names: BTreeSet<_> = self.layers.cluster.names().chain([CLUSTER_WIDE]).collect();
        let entries = names.into_iter().filter(|name| self.asks_for(name)).map(|name| {
            let values = self.layers.values(name).filter(|it| it.1 == Source::ClusterDefault);
            self.broker_entry(
                name,
                values.map(|(value, source)| synonym(name, value, source)).collect(),
            )
        });
        entries.collect()
    }

    /// The entry has the value of its first synonym. The value of an unknown setting is hidden,
    /// because it may be a secret.
    fn broker_entry(&self, name: &str, mut synonyms: Vec<Synonym>) -> Entry {
        let entry = match definitions::broker_or_listener_setting(name) {
            Some(definition) => {
                let value = synonyms.first().and_then(|strongest| strongest.value.clone());
                let read_only = !definition.dynamic || definition.name != name;
                self.entry(definition, synonyms).with_value(value).with_read_only(read_only)
            }
            None => {
                synonyms.iter_mut().for_each(|synonym| synonym.value = None);
                self.sourced(synonyms).with_is_sensitive(true).with_read_only(true)
            }
        };
        entry.with_name(name.to_owned().into())
    }

    /// A setting without a value has no synonyms, even if it has a fallback.
    fn broker_synonyms(&self, name: &str) -> Vec<Synonym> {
        let mut synonyms = self.values_of(name);
        if !synonyms.is_empty() {
            let broker_wide =
                definitions::broker_or_listener_setting(name).filter(|it| it.name != name);
            let weaker = broker_wide.into_iter().chain(definitions::fallbacks(name));
            synonyms.extend(weaker.flat_map(|definition| self.values_of(definition.name)));
        }
        synonyms
    }

    fn values_of(&self, name: &str) -> Vec<Synonym> {
        let set = self.layers.values(name).map(|(value, source)| synonym(name, value, source));
        // Kafka has no default for the id, which is always set.
        let definition = definitions::broker_setting(name).filter(|_| name != "node.id");
        set.chain(definition.and_then(default_synonym)).collect()
    }

    fn asks_for(&self, name: &str) -> bool {
        let keys = self.resource.configuration_keys.as_deref().unwrap_or_default();
        keys.is_empty() || keys.iter().any(|key| key.as_str() == name)
    }

    fn entry(&self, definition: &Definition, synonyms: Vec<Synonym>) -> Entry {
        let documentation = definition.doc.filter(|_| self.request.include_documentation);
        self.sourced(synonyms)
            .with_name(definition.name.into())
            .with_is_sensitive(definition.kind == Kind::Password)
            .with_config_type(definition.kind as i8)
            .with_documentation(documentation.map(Into::into))
    }

    fn sourced(&self, synonyms: Vec<Synonym>) -> Entry {
        Entry::default()
            .with_value(None)
            .with_documentation(None)
            .with_config_source(synonyms.first().map_or(Source::Default as i8, |it| it.source))
            .with_synonyms(if self.request.include_synonyms { synonyms } else { Vec::new() })
    }
}

fn default_synonym(definition: &Definition) -> Option<Synonym> {
    Some(synonym(definition.name, definition.default?, Source::Default))
}

fn synonym(name: &str, value: impl ToString, source: Source) -> Synonym {
    Synonym::default()
        .with_name(name.to_owned().into())
        .with_value(Some(value.to_string().into()))
        .with_source(source as i8)
}
