//! DescribeConfigs.
//!
//! A setting's synonyms are the values that compete for it, strongest first; the first gives its
//! source. As in Kafka, a setting in another unit (`log.retention.hours`) supplies a topic's value
//! without being listed as a synonym or a source.

use clattering_protocol::messages::describe_configs_request::DescribeConfigsResource as Resource;
use clattering_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult as Entry, DescribeConfigsResult,
    DescribeConfigsSynonym as Synonym,
};
use clattering_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use clattering_protocol::{ErrorCode, StrBytes};

use super::{CLUSTER_WIDE, Source};
use crate::settings::Given;
use crate::table::{self, Definition, Kind, Value};
use crate::{Image, Overrides, Refusal, Settings, check_topic_name};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const BROKER_LOGGER: i8 = 8;
const CLIENT_METRICS: i8 = 16;
const GROUP: i8 = 32;

/// A few bytes of request ask for kilobytes of reply. So one reply holds no more entries than a
/// description of every topic would, plus this many.
const SPARE_ENTRIES: usize = 100_000;

/// Answers a DescribeConfigs request.
pub fn describe_configs(
    image: &Image,
    settings: &Settings,
    request: &DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    let has_unknown_type = request.resources.iter().any(|resource| {
        !matches!(resource.resource_type, TOPIC | BROKER | BROKER_LOGGER | CLIENT_METRICS | GROUP)
    });
    let mut room = SPARE_ENTRIES + image.topics().len() * table::TOPIC.len();
    let results = request.resources.iter().map(|resource| {
        let outcome = if has_unknown_type {
            Err(invalid(
                "This most likely occurs because of a request being malformed by the client \
                 library or the message was sent to an incompatible broker. See the broker logs \
                 for more details.",
            ))
        } else if room == 0 {
            let message = "The request asks for too many configs at once.";
            Err(Refusal::new(ErrorCode::PolicyViolation, message))
        } else {
            Query { request, resource, settings }.entries(image)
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

/// The question about one resource.
struct Query<'a> {
    request: &'a DescribeConfigsRequest,
    resource: &'a Resource,
    settings: &'a Settings,
}

impl Query<'_> {
    fn entries(&self, image: &Image) -> Result<Vec<Entry>, Refusal> {
        match (self.resource.resource_type, self.resource.resource_name.as_str()) {
            (TOPIC, name) => {
                check_topic_name(name)?;
                let unknown = || Refusal::new(ErrorCode::UnknownTopicOrPartition, "");
                Ok(self.topic(&image.topic(name).ok_or_else(unknown)?.overrides))
            }
            (BROKER, "") => Ok(self.cluster_defaults()),
            (BROKER, id) => self.check_broker(id, " or empty string,").map(|()| self.broker()),
            (BROKER_LOGGER, "") => Err(invalid("Broker id must not be empty")),
            (BROKER_LOGGER, id) => self.check_broker(id, "").map(|()| Vec::new()),
            (CLIENT_METRICS, "") => {
                Err(invalid("Client metrics subscription name must not be empty"))
            }
            (GROUP, "") => Err(invalid("Group name must not be empty")),
            // Groups and client metrics have no settings of their own.
            _ => Ok(Vec::new()),
        }
    }

    fn check_broker(&self, id: &str, alternative: &str) -> Result<(), Refusal> {
        let own = self.settings.node_id;
        match id.parse::<i32>() {
            Ok(asked) if asked == own => Ok(()),
            Ok(_) => Err(invalid(format!(
                "Unexpected broker id, expected {own}{alternative} but received {id}"
            ))),
            Err(_) => Err(invalid(format!("Broker id must be an integer, but it is: {id}"))),
        }
    }

    fn topic(&self, overrides: &Overrides) -> Vec<Entry> {
        let given = &self.settings.given;
        let shown = table::TOPIC.iter().filter(|it| overrides.shows(it) && self.asks_for(it));
        let entries = shown.map(|definition| {
            let own = overrides.get(definition.name);
            let mut synonyms =
                Vec::from_iter(own.map(|it| synonym(definition, text(it), Source::Topic)));
            let behind = definition.inherits.first().and_then(|it| table::broker_setting(it.0));
            synonyms.extend(behind.into_iter().flat_map(|it| broker_synonyms(given, it)));
            let value = own.cloned().or_else(|| given.inherited(definition));
            self.entry(definition, value.as_ref(), synonyms)
        });
        entries.collect()
    }

    fn broker(&self) -> Vec<Entry> {
        let given = &self.settings.given;
        let shown = table::broker_settings()
            .filter(|it| self.asks_for(it) && (!it.hidden || given.get(it.name).is_some()));
        let entries = shown.map(|definition| {
            let synonyms = broker_synonyms(given, definition).collect();
            self.entry(definition, given.get(definition.name), synonyms)
                .with_read_only(!definition.dynamic)
        });
        entries.collect()
    }

    fn cluster_defaults(&self) -> Vec<Entry> {
        let given = &self.settings.given;
        let shown = table::broker_setting(CLUSTER_WIDE).filter(|it| self.asks_for(it));
        Vec::from_iter(shown.map(|definition| {
            let synonyms = broker_synonyms(given, definition).take(1).collect();
            self.entry(definition, given.get(definition.name), synonyms)
        }))
    }

    fn asks_for(&self, definition: &Definition) -> bool {
        let keys = self.resource.configuration_keys.as_deref().unwrap_or_default();
        keys.is_empty() || keys.iter().any(|key| key.as_str() == definition.name)
    }

    /// Without a `value`, the entry has the default.
    fn entry(
        &self,
        definition: &Definition,
        value: Option<&Value>,
        synonyms: Vec<Synonym>,
    ) -> Entry {
        let documentation = definition.doc.filter(|_| self.request.include_documentation);
        Entry::default()
            .with_name(definition.name.into())
            .with_value(value.map(text).or(definition.default.map(Into::into)))
            .with_config_source(synonyms.first().map_or(Source::Default as i8, |it| it.source))
            .with_is_sensitive(definition.kind == Kind::Password)
            .with_config_type(definition.kind as i8)
            .with_documentation(documentation.map(Into::into))
            .with_synonyms(if self.request.include_synonyms { synonyms } else { Vec::new() })
    }
}

fn broker_synonyms(given: &Given, definition: &Definition) -> impl Iterator<Item = Synonym> {
    let set = given.get(definition.name).map(text);
    let default = definition.default.map(StrBytes::from_static_str);
    let cluster_wide = set.clone().or(default.clone()).filter(|_| definition.name == CLUSTER_WIDE);
    [(cluster_wide, Source::ClusterDefault), (set, Source::Static), (default, Source::Default)]
        .into_iter()
        .filter_map(|(value, source)| Some(synonym(definition, value?, source)))
}

fn synonym(definition: &Definition, value: StrBytes, source: Source) -> Synonym {
    Synonym::default()
        .with_name(definition.name.into())
        .with_value(Some(value))
        .with_source(source as i8)
}

fn text(value: &Value) -> StrBytes {
    value.to_string().into()
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, message)
}
