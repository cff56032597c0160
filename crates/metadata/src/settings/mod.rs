//! The broker's settings, checked once at start-up.

mod address;
mod environment;
mod given;
mod groups;
mod jaas;
mod layers;
mod listeners;
mod peers;
mod principal_rules;
mod quorum;
mod security;
mod topic_config;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use clattering_protocol::scram::Verifier;
use clattering_protocol::{Printable, Quoted};

use crate::table::{self, Value};
use crate::{Image, Overrides, Topic, Users};
pub use address::{Address, AddressError};
pub use environment::Environment;
pub(crate) use given::Given;
pub use groups::GroupSettings;
pub(crate) use layers::{CLUSTER_WIDE, Layers, Source};
pub use listeners::ListenerSettings;
pub use peers::PeerSettings;
pub use principal_rules::PrincipalRules;
pub use security::{AuthorizerSettings, Mechanism, Pem, SaslSettings, TlsSettings};
pub use topic_config::TopicConfig;

pub(crate) const ZERO_RETENTION: &str =
    "log.retention.ms must be unlimited (-1) or, greater than or equal to 1";

/// Why the broker cannot start with these settings. Each displays as one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettingError {
    #[error("there is no setting {}; the nearest is {nearest}", Quoted(name))]
    Unknown { name: String, nearest: &'static str },
    #[error("{name} is a topic's setting; the broker's default for it is {broker_name}")]
    TopicLevel { name: &'static str, broker_name: &'static str },
    #[error(
        "{} is about security and cannot be honoured; docs/security.md has the settings that can",
        Quoted(name)
    )]
    Security { name: String },
    #[error("{}", Printable::of(.0))]
    Invalid(String),
}

/// The settings that take effect. `docs/configuration.md` describes each under Kafka's name.
#[derive(Clone, Debug)]
pub struct Settings {
    /// `node.id`, or `broker.id`.
    pub node_id: i32,
    /// Those for clients, of which there is at least one.
    pub listeners: Vec<ListenerSettings>,
    /// Those given at the start. They hide stored users of the same name.
    pub(crate) users: Users,
    /// `None` lets every client do everything.
    pub authorizer: Option<AuthorizerSettings>,
    pub peers: PeerSettings,
    pub cluster_lease: Duration,
    /// `log.dirs` or `log.dir`, if either is set.
    pub log_dir: Option<PathBuf>,
    pub broker_rack: Option<String>,
    pub num_partitions: i32,
    pub default_replication_factor: i32,
    pub replication_factor_lenient: bool,
    pub max_partitions: i64,
    pub max_groups: usize,
    pub max_coordinator_bytes: usize,
    pub max_producers: usize,
    pub log_scan_interval: Duration,
    pub auto_create_topics_enable: bool,
    pub delete_topic_enable: bool,
    pub socket_request_max_bytes: usize,
    pub queued_max_request_bytes: usize,
    pub connections_max_idle: Option<Duration>,
    pub failed_authentication_delay: Duration,
    pub fetch_max_bytes: usize,
    pub max_request_partition_size_limit: usize,
    pub log_flush_on_ack: bool,
    pub transaction_max_timeout: Duration,
    pub transactional_id_expiration: Duration,
    pub offsets_topic_num_partitions: i32,
    pub offset_metadata_max_bytes: usize,
    pub group_min_session_timeout: Duration,
    pub group_max_session_timeout: Duration,
    pub group_max_size: usize,
    pub group_initial_rebalance_delay: Duration,
    pub group_consumer_session_timeout: Duration,
    /// `None` unless it was given, which leaves the interval to the coordinator.
    pub group_consumer_heartbeat_interval: Option<Duration>,
    pub group_consumer_max_size: usize,
    /// `uniform`, `range` or both, each once. The first is the default.
    pub group_consumer_assignors: Vec<String>,
    pub group_consumer_may_upgrade: bool,
    pub group_consumer_may_downgrade: bool,
    pub offsets_retention: Duration,
    pub offsets_retention_check_interval: Duration,
    pub log_initial_task_delay: Duration,
    pub log_retention_check_interval: Duration,
    pub producer_id_expiration: Duration,
    pub(crate) given: Given,
}

impl Settings {
    /// Checks `pairs` of name and value. Of two values for one name the later counts.
    pub fn new<K: AsRef<str>, V: AsRef<str>>(
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self, SettingError> {
        let mut given = Given::parse(pairs)?;
        let node_id = given.unify_node_id()?;
        quorum::check_roles(&given)?;
        let listeners = listeners::for_clients(&given)?;
        let authorizer = given.guards.authorizer()?;
        let peers = PeerSettings::new(&given)?;
        let internal = peers.internal_listeners.iter().filter(|it| it.has_tls).map(|it| &*it.name);
        let in_use = listeners.iter().map(|it| &*it.name).chain(internal);
        let in_use = Vec::from_iter(in_use.chain([peers::PEER_LISTENER]));
        given.drop_guards(|name| match name {
            "super.users" | "allow.everyone.if.no.acl.found" => authorizer.is_none(),
            "sasl.jaas.config" => true,
            _ if table::split_listener(name).is_some_and(|(listener, _)| {
                !in_use.iter().any(|it| it.eq_ignore_ascii_case(listener))
            }) =>
            {
                true
            }
            _ => {
                name.split('.').any(|word| word == "ssl")
                    && listeners.iter().all(|it| it.tls.is_none())
                    && matches!(peers.tls, Ok(None))
            }
        });
        check_retention(&given)?;
        groups::check_timers(&given)?;
        let migration = given.text("group.consumer.migration.policy").unwrap_or("bidirectional");
        Ok(Self {
            node_id,
            listeners,
            users: Users::default(),
            authorizer,
            peers,
            cluster_lease: given.millis("cluster.lease.ms"),
            log_dir: log_dir(&given)?,
            broker_rack: given.text("broker.rack").filter(|rack| !rack.is_empty()).map(Into::into),
            num_partitions: given.number("num.partitions"),
            default_replication_factor: given.number("default.replication.factor"),
            replication_factor_lenient: given.flag("replication.factor.lenient"),
            max_partitions: given.number("max.partitions"),
            max_groups: given.number("max.groups"),
            max_coordinator_bytes: given.number("max.coordinator.bytes"),
            max_producers: given.number("max.producers"),
            auto_create_topics_enable: given.flag("auto.create.topics.enable"),
            delete_topic_enable: given.flag("delete.topic.enable"),
            socket_request_max_bytes: given.number("socket.request.max.bytes"),
            queued_max_request_bytes: match given.number::<i64>("queued.max.request.bytes") {
                ..=0 => usize::MAX,
                bytes => bytes.try_into().unwrap_or(usize::MAX),
            },
            connections_max_idle: given
                .effective("connections.max.idle.ms")
                .and_then(|it| it.as_millis()),
            failed_authentication_delay: given.millis("connection.failed.authentication.delay.ms"),
            fetch_max_bytes: given.number("fetch.max.bytes"),
            max_request_partition_size_limit: given.number("max.request.partition.size.limit"),
            transaction_max_timeout: given.millis("transaction.max.timeout.ms"),
            transactional_id_expiration: given.millis("transactional.id.expiration.ms"),
            log_flush_on_ack: given.flag("log.flush.on.ack"),
            offsets_topic_num_partitions: given.number("offsets.topic.num.partitions"),
            offset_metadata_max_bytes: given.number("offset.metadata.max.bytes"),
            group_min_session_timeout: given.millis("group.min.session.timeout.ms"),
            group_max_session_timeout: given.millis("group.max.session.timeout.ms"),
            group_max_size: given.number("group.max.size"),
            group_initial_rebalance_delay: given.millis("group.initial.rebalance.delay.ms"),
            group_consumer_session_timeout: given.millis(groups::SESSION_TIMEOUT),
            group_consumer_heartbeat_interval: given
                .get(groups::HEARTBEAT_INTERVAL)
                .and_then(Value::as_millis),
            group_consumer_max_size: given.number("group.consumer.max.size"),
            group_consumer_assignors: groups::assignors(&given)?,
            group_consumer_may_upgrade: matches!(migration, "upgrade" | "bidirectional"),
            group_consumer_may_downgrade: matches!(migration, "downgrade" | "bidirectional"),
            offsets_retention: Duration::from_secs(
                given.number::<u64>("offsets.retention.minutes") * 60,
            ),
            offsets_retention_check_interval: given.millis("offsets.retention.check.interval.ms"),
            log_initial_task_delay: given.millis("log.initial.task.delay.ms"),
            log_scan_interval: given.millis("log.scan.interval.ms"),
            log_retention_check_interval: given.millis("log.retention.check.interval.ms"),
            producer_id_expiration: given.millis("producer.id.expiration.ms"),
            given,
        })
    }

    /// The nodes of the cluster that Kafka's settings describe, or none for a broker that runs alone.
    /// Fails if the settings imply other brokers and do not name them.
    pub fn described_peers(&self) -> Result<BTreeMap<i32, Address>, SettingError> {
        quorum::described_peers(&self.given, self.node_id)
    }

    /// Adds a user, and makes every listener that had no login require SASL. Takes milliseconds.
    pub fn add_user(&mut self, name: &str, password: &str) {
        self.users.add(name, password);
        for listener in self.listeners.iter_mut().filter(|it| !it.requires_login()) {
            listener.sasl.is_required = true;
        }
    }

    /// What can check the password of the user `name`.
    pub fn verifiers<'a>(
        &'a self,
        image: &'a Image,
        name: &str,
    ) -> impl Iterator<Item = &'a Verifier> + use<'a> {
        if self.users.has(name) { &self.users } else { image.users() }.verifiers(name)
    }

    /// The real Kafka settings that were given and have no effect here, in the order given.
    pub fn ignored(&self) -> &[String] {
        self.given.ignored()
    }

    /// The effective settings of `topic`.
    pub fn topic_config(&self, image: &Image, topic: &Topic) -> TopicConfig {
        self.under(image, &topic.overrides)
    }

    /// What a topic without settings of its own gets.
    pub fn topic_defaults(&self, image: &Image) -> TopicConfig {
        self.under(image, &Overrides::default())
    }

    fn under(&self, image: &Image, overrides: &Overrides) -> TopicConfig {
        let layers = Layers::new(image, self);
        TopicConfig::new(|name| {
            let definition = table::topic_setting(name)?;
            let inherited = || Some(layers.inherited(definition)?.0);
            overrides.get(name).cloned().or_else(inherited).or_else(|| definition.default_value())
        })
    }

    /// False if `log.cleaner.enable` or `log.cleaner.threads` turns compaction off.
    pub fn is_cleaner_enabled(&self, image: &Image) -> bool {
        self.given.flag("log.cleaner.enable")
            && self.current(image, "log.cleaner.threads") != Some(Value::Number(0))
    }

    /// `log.cleaner.backoff.ms`, which can be altered while the broker runs.
    pub fn cleaner_backoff(&self, image: &Image) -> Duration {
        self.current(image, "log.cleaner.backoff.ms")
            .and_then(|it| it.as_millis())
            .unwrap_or_default()
    }

    /// `log.cleaner.dedupe.buffer.size`, which can be too. With room for few keys, compaction would never end.
    pub fn cleaner_memory_bytes(&self, image: &Image) -> usize {
        let bytes =
            self.current(image, "log.cleaner.dedupe.buffer.size").and_then(|it| it.as_number());
        bytes.and_then(|bytes| bytes.try_into().ok()).unwrap_or(0).max(1 << 20)
    }

    /// `max.connections` and `max.connections.per.ip`, which can be too.
    pub fn max_connections(&self, image: &Image) -> (usize, usize) {
        let limit = |name| self.current(image, name)?.as_number()?.try_into().ok();
        ["max.connections", "max.connections.per.ip"]
            .map(|name| limit(name).unwrap_or(usize::MAX))
            .into()
    }

    fn current(&self, image: &Image, name: &str) -> Option<table::Value> {
        let set = Layers::new(image, self).values(name).next();
        set.map(|(value, _)| value).or_else(|| self.given.effective(name))
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::new::<&str, &str>([]).expect("the defaults are valid")
    }
}

/// The one line that names the settings without effect, if there are any.
pub fn ignored_warning(names: &[String]) -> Option<String> {
    let list = names.join(", ");
    (!names.is_empty())
        .then(|| format!("these settings have no effect here: {}", list.escape_debug()))
}

fn log_dir(given: &Given) -> Result<Option<PathBuf>, SettingError> {
    let named = |name| Some((name, given.text(name)?));
    match named("log.dirs").or_else(|| named("log.dir")) {
        Some((name, "")) => Err(must_not_be_empty(name)),
        Some((name, list)) if list.contains(',') => Err(SettingError::Invalid(format!(
            "{name} names several directories ({list}), and this broker uses one"
        ))),
        found => Ok(found.map(|(_, directory)| directory.into())),
    }
}

fn check_retention(given: &Given) -> Result<(), SettingError> {
    let layers = Layers { broker: Overrides::none(), cluster: Overrides::none(), given };
    match table::topic_setting("retention.ms").and_then(|it| layers.inherited(it)) {
        Some((Value::Number(0), _)) => Err(SettingError::Invalid(ZERO_RETENTION.to_owned())),
        _ => Ok(()),
    }
}

fn must_not_be_empty(name: &str) -> SettingError {
    SettingError::Invalid(format!("Configuration '{name}' must not be empty."))
}
