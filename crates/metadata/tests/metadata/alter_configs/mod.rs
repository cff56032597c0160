//! Edits are written `a=1;-b;+c=1;~d=1`: set, delete, append, subtract. No `=` means null.

mod brokers;
mod groups;
mod topics;

use clattering_metadata::{
    Change, Image, Settings, alter_configs, incremental_alter_configs, list_config_resources,
};
use clattering_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use clattering_protocol::messages::{
    AlterConfigsRequest, IncrementalAlterConfigsRequest, ListConfigResourcesRequest,
    alter_configs_request as legacy,
};

use crate::describe_configs::entry_in;
use crate::{assert_encodes, image, settings, text, topic};

type Target<'a> = (i8, &'a str);

const TOPIC: Target = (2, "t");
const BROKER: Target = (4, "1");
const CLUSTER: Target = (4, "");
const GROUP: Target = (32, "g");
const OK: &str = "0 -";

struct Broker {
    image: Image,
    settings: Settings,
}

fn edit(item: &str) -> AlterableConfig {
    let operation = "-+~?".find(&item[..1]).map_or(0, |at| at as i8 + 1);
    let item = &item[usize::from(operation > 0)..];
    let (name, value) = item.split_once('=').map_or((item, None), |(name, it)| (name, Some(it)));
    AlterableConfig::default()
        .with_name(text(name))
        .with_config_operation(operation)
        .with_value(value.map(text))
}

fn request<'a>(
    resources: impl IntoIterator<Item = (Target<'a>, &'a str)>,
) -> IncrementalAlterConfigsRequest {
    let resources = resources.into_iter().map(|((kind, name), edits)| {
        AlterConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(text(name))
            .with_configs(edits.split_terminator(';').map(edit).collect())
    });
    IncrementalAlterConfigsRequest::default().with_resources(resources.collect())
}

fn verdict(code: i16, message: Option<&str>) -> String {
    format!("{code} {}", message.unwrap_or("-"))
}

impl Broker {
    fn new(line: &str) -> Self {
        Self { image: image([topic(1, "t", "")]), settings: settings(line) }
    }

    /// Applies each change as recovery would read it.
    fn apply(&mut self, changes: &[Change]) {
        for change in changes {
            let (key, value) = change.encode();
            let read = Change::decode(&key, value.as_deref()).unwrap();
            assert_eq!(&read, change);
            self.image.apply(read);
        }
    }

    fn send(&mut self, request: IncrementalAlterConfigsRequest) -> (Vec<Change>, Vec<String>) {
        let (changes, response) = incremental_alter_configs(&self.image, &self.settings, &request);
        assert_encodes(&response, 0..=1);
        self.apply(&changes);
        let asked = request.resources.iter().map(|it| (it.resource_type, &it.resource_name));
        assert!(
            response.responses.iter().map(|it| (it.resource_type, &it.resource_name)).eq(asked)
        );
        let verdicts =
            response.responses.iter().map(|it| verdict(it.error_code, it.error_message.as_deref()));
        (changes, verdicts.collect())
    }

    fn alter(&mut self, target: Target, edits: &str) -> String {
        let (changes, mut verdicts) = self.send(request([(target, edits)]));
        assert!(changes.is_empty() || verdicts == [OK]);
        verdicts.remove(0)
    }

    fn replace(&mut self, (kind, name): Target, edits: &str) -> String {
        let configs = edits
            .split_terminator(';')
            .map(edit)
            .map(|it| legacy::AlterableConfig::default().with_name(it.name).with_value(it.value));
        let resource = legacy::AlterConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(text(name))
            .with_configs(configs.collect());
        let request = AlterConfigsRequest::default().with_resources(vec![resource]);
        let (changes, response) = alter_configs(&self.image, &self.settings, &request);
        assert_encodes(&response, 0..=2);
        self.apply(&changes);
        verdict(response.responses[0].error_code, response.responses[0].error_message.as_deref())
    }

    /// Checks lines of the form `EDITS => CODE MESSAGE`, in order.
    fn expect(&mut self, target: Target, script: &str) {
        for line in script.lines() {
            let (edits, expected) = line.trim().split_once(" => ").unwrap();
            assert_eq!(self.alter(target, edits), expected, "{edits}");
        }
    }

    fn entry(&self, (kind, name): Target, key: &str) -> String {
        entry_in(&self.image, &self.settings, kind, name, key)
    }

    fn list(&self, version: i16, kinds: &[i8]) -> (i16, String) {
        let request = ListConfigResourcesRequest::default().with_resource_types(kinds.into());
        let response = list_config_resources(&self.image, &self.settings, &request, version);
        assert_encodes(&response, version..=version);
        let listed = response
            .config_resources
            .iter()
            .map(|it| format!("{}:{}", it.resource_type, &*it.resource_name));
        (response.error_code, listed.collect::<Vec<_>>().join(" "))
    }
}

#[test]
fn a_repeated_resource_is_refused_each_time_and_the_rest_go_ahead() {
    let resources = [(TOPIC, "segment.ms=1"), (BROKER, "log.roll.ms=1"), (TOPIC, "")];
    let (changes, verdicts) = Broker::new("").send(request(resources));
    let repeated = "42 Each resource must appear at most once.";
    assert_eq!(verdicts, [repeated, OK, repeated]);
    assert_eq!(changes.len(), 1);
}

#[test]
fn only_a_real_change_is_recorded_and_only_a_brokers_affects_every_topic() {
    let resources = [
        (TOPIC, "segment.ms=1"),
        (GROUP, "consumer.session.timeout.ms=50000"),
        (BROKER, "log.roll.ms=1"),
        (CLUSTER, "log.roll.ms=2"),
    ];
    let mut broker = Broker::new("");
    assert_eq!(
        broker.send(request(resources).with_validate_only(true)),
        (vec![], vec![OK.into(); 4])
    );
    let (changes, _) = broker.send(request(resources));
    assert_eq!(
        Vec::from_iter(changes.iter().map(Change::affects_every_topic)),
        [false, false, true, true]
    );
    assert_eq!(broker.send(request(resources)), (vec![], vec![OK.into(); 4]));
}

#[test]
fn each_resource_is_one_record_and_a_tombstone_once_it_sets_nothing() {
    let mut broker = Broker::new("");
    for (target, key, name) in [
        ((32, "a/b"), "group-config/a/b", "consumer.session.timeout.ms"),
        (BROKER, "broker-config/1", "log.roll.ms"),
        (CLUSTER, "cluster-config", "log.roll.ms"),
    ] {
        let mut record = |edits: String| broker.send(request([(target, &*edits)])).0[0].encode();
        let value = format!(r#"{{"overrides":{{"{name}":"50000"}}}}"#);
        assert_eq!(record(format!("{name}=50000")), (key.into(), Some(value.into())));
        assert_eq!(record(format!("-{name}")), (key.into(), None));
    }
    assert_eq!(broker.image, Broker::new("").image);
}

#[test]
fn a_resource_that_cannot_be_altered_says_why() {
    let mut broker = Broker::new("");
    for (target, edits, expected) in [
        ((2, "no"), "", "3 The topic 'no' does not exist."),
        ((2, "no"), "x=1", "40 Unknown topic config name: x"),
        ((2, ""), "", "42 Default topic resources are not allowed."),
        ((2, "."), "", "17 Topic name is invalid: '.' is not allowed"),
        ((32, ""), "", "42 Default group resources are not allowed."),
        ((4, "2"), "", "42 Unexpected broker id, expected 1, but received 2"),
        ((4, "x"), "", "42 Node id must be an integer, but it is: x"),
        ((8, ""), "", "42 Node id must be an integer, but it is: "),
        ((8, "1"), "nope=INFO", "40 Logger nope does not exist!"),
        ((16, "m"), "", "42 This broker does not collect client metrics."),
        ((3, "x"), "", "42 Unknown resource type 3"),
    ] {
        assert_eq!(broker.alter(target, edits), expected);
    }
    assert_eq!(broker.replace((8, "1"), ""), "42 Unknown resource type 8");
}

#[test]
fn resources_are_listed_by_type_and_a_group_only_while_it_sets_something() {
    let mut broker = Broker::new("");
    broker.expect(GROUP, "consumer.session.timeout.ms=50000 => 0 -");
    assert_eq!(broker.list(1, &[]), (0, "32:g 8:1 4:1 2:t".into()));
    assert_eq!(broker.list(1, &[4, 4, 8, 16]), (0, "8:1 4:1".into()));
    assert_eq!(broker.list(1, &[2, 0]), (35, String::new()));
    assert_eq!(broker.list(0, &[]), (0, String::new()));
    assert_eq!(broker.replace(GROUP, ""), OK);
    assert_eq!(broker.list(1, &[32]), (0, String::new()));
}
