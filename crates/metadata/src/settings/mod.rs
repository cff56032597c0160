//! This module reads the broker's settings, and checks them once at start-up.

mod environment;
mod groups;
mod jaas;
mod layers;
mod listeners;
mod oauth;
mod peers;
mod principal_rules;
mod quorum;
mod security;
mod share;
mod static_config;
mod topic_config;
mod unsupported;

use std::path::PathBuf;
use std::time::Duration;

use clattering_protocol::scram::Verifier;
use clattering_protocol::{Printable, Quoted};

use crate::definitions::{self, Value};
use crate::{Address, Image, Overrides, Topic, Users};

pub use environment::Environment;
pub(crate) use static_config::StaticConfig;

pub use layers::Source;
pub(crate) use layers::{CLUSTER_WIDE, Layers};
pub use listeners::ListenerSettings;
pub use oauth::{KeySetLocation, KeySetSettings, OAuthSettings, StorePassword};
pub use peers::PeerSettings;
pub use principal_rules::{PrincipalRules, PrincipalRulesError};
pub use security::{
    AuthorizerSettings, KeySource, Mechanism, SaslSettings, TlsPasswords, TlsSettings,
};
pub use share::{ShareGroupSettings, ShareOffsetReset};
pub use topic_config::TopicConfig;
pub use unsupported::is_stray_property;

pub(crate) const ZERO_RETENTION: &str =
    "log.retention.ms must be unlimited (-1) or, greater than or equal to 1";

/// This error says why the broker cannot start with these settings. Each variant displays as one
/// line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettingError {
    #[error("there is no setting {}; the nearest is {nearest}", Quoted(name))]
    Unknown { name: String, nearest: &'static str },
    #[error("{name} is a topic's setting; the broker's default for it is {broker_name}")]
    TopicLevel { name: &'static str, broker_name: &'static str },
    #[error(
        "{} is about security and cannot be honoured: {}",
        Quoted(name),
        unsupported::cause(name)
    )]
    Security { name: String },
    /// A setting's value asks for Kerberos, a Java plug-in or unchecked tokens.
    #[error("{}", Printable::of(.0))]
    Unsupported(String),
    #[error("{}", Printable::of(.0))]
    Invalid(String),
}

impl SettingError {
    fn invalid(cause: impl std::error::Error) -> Self {
        Self::Invalid(cause.to_string())
    }
}

/// These settings take effect. `docs/configuration.md` describes each under Kafka's name.
#[derive(Clone, Debug)]
pub struct Settings {
    /// This comes from `node.id` or `broker.id`.
    pub node_id: i32,
    /// These are the listeners for clients. There is at least one.
    pub listeners: Vec<ListenerSettings>,
    /// These users were given at start-up. They hide stored users of the same name.
    pub(crate) users: Users,
    /// `None` lets every client do everything.
    pub authorizer: Option<AuthorizerSettings>,
    pub peers: PeerSettings,
    pub cluster_lease: Duration,
    /// This comes from `log.dirs` or `log.dir`, if either is set.
    pub log_dir: Option<PathBuf>,
    pub broker_rack: Option<String>,
    /// `replica.selector.class` lets consumers fetch from a follower in their rack.
    pub selects_replica_by_rack: bool,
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
    /// A rate is measured for quotas in `quota_windows` windows of this length.
    pub quota_window: Duration,
    pub quota_windows: u32,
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
    /// This is `None` unless the user set it. The coordinator then chooses the interval.
    pub group_consumer_heartbeat_interval: Option<Duration>,
    pub group_consumer_max_size: usize,
    /// This lists `uniform`, `range` or both, each once. The first is the default.
    pub group_consumer_assignors: Vec<String>,
    pub group_consumer_may_upgrade: bool,
    pub group_consumer_may_downgrade: bool,
    pub group_share_max_size: usize,
    pub group_share_max_share_sessions: usize,
    /// [`Self::share_group`] adds a group's own settings to these.
    share_group_defaults: ShareGroupSettings,
    pub offsets_retention: Duration,
    pub offsets_retention_check_interval: Duration,
    pub log_initial_task_delay: Duration,
    pub log_retention_check_interval: Duration,
    pub producer_id_expiration: Duration,
    pub(crate) static_config: StaticConfig,
}

impl Settings {
    /// Checks `pairs` of name and value. Of two values for one name the later counts.
    pub fn new<K: AsRef<str>, V: AsRef<str>>(
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Self, SettingError> {
        let mut config = StaticConfig::parse(pairs)?;
        let node_id = config.unify_node_id()?;
        let authorizer = config.security.authorizer()?;
        let listeners = listeners::for_clients(&config)?;
        let peers = PeerSettings::new(&config)?;
        let internal = peers.internal_listeners.iter().filter(|it| it.has_tls).map(|it| &*it.name);
        let in_use = listeners.iter().map(|it| &*it.name).chain(internal);
        let in_use = Vec::from_iter(in_use.chain([peers::PEER_LISTENER]));
        config.drop_security_config(|name| match name {
            "super.users" | "allow.everyone.if.no.acl.found" => authorizer.is_none(),
            "sasl.jaas.config" => true,
            _ if definitions::split_listener(name).is_some_and(|(listener, _)| {
                !in_use.iter().any(|it| it.eq_ignore_ascii_case(listener))
            }) =>
            {
                true
            }
            _ if name.ends_with(oauth::HANDLER) && !name.contains(".oauthbearer.") => true,
            _ if name.contains(".oauthbearer.") => {
                let own = definitions::split_listener(name).map(|(listener, _)| listener);
                let mut with_oauth = listeners.iter().filter(|it| it.sasl.oauth.is_some());
                !with_oauth.any(|it| own.is_none_or(|own| it.name.eq_ignore_ascii_case(own)))
            }
            _ => {
                name.split('.').any(|word| word == "ssl")
                    && listeners.iter().all(|it| it.tls.is_none())
                    && matches!(peers.tls, Ok(None))
            }
        });
        check_retention(&config)?;
        groups::check_bounds(&config)?;
        groups::check_share_assignor(&config)?;
        let migration = config.text("group.consumer.migration.policy").unwrap_or("bidirectional");
        Ok(Self {
            node_id,
            listeners,
            users: Users::default(),
            authorizer,
            peers,
            cluster_lease: config.millis("cluster.lease.ms"),
            log_dir: log_dir(&config)?,
            selects_replica_by_rack: matches!(
                config.text("replica.selector.class"),
                None | Some("" | "org.apache.kafka.common.replica.RackAwareReplicaSelector")
            ),
            broker_rack: config.text("broker.rack").filter(|rack| !rack.is_empty()).map(Into::into),
            num_partitions: config.number("num.partitions"),
            default_replication_factor: config.number("default.replication.factor"),
            replication_factor_lenient: config.flag("replication.factor.lenient"),
            max_partitions: config.number("max.partitions"),
            max_groups: config.number("max.groups"),
            max_coordinator_bytes: config.number("max.coordinator.bytes"),
            max_producers: config.number("max.producers"),
            auto_create_topics_enable: config.flag("auto.create.topics.enable"),
            delete_topic_enable: config.flag("delete.topic.enable"),
            socket_request_max_bytes: config.number("socket.request.max.bytes"),
            queued_max_request_bytes: match config.number::<i64>("queued.max.request.bytes") {
                ..=0 => usize::MAX,
                bytes => bytes.try_into().unwrap_or(usize::MAX),
            },
            connections_max_idle: config
                .effective("connections.max.idle.ms")
                .and_then(|it| it.as_millis()),
            failed_authentication_delay: config.millis("connection.failed.authentication.delay.ms"),
            quota_window: Duration::from_secs(config.number("quota.window.size.seconds")),
            quota_windows: config.number("quota.window.num"),
            fetch_max_bytes: config.number("fetch.max.bytes"),
            max_request_partition_size_limit: config.number("max.request.partition.size.limit"),
            transaction_max_timeout: config.millis("transaction.max.timeout.ms"),
            transactional_id_expiration: config.millis("transactional.id.expiration.ms"),
            log_flush_on_ack: config.flag("log.flush.on.ack"),
            offsets_topic_num_partitions: config.number("offsets.topic.num.partitions"),
            offset_metadata_max_bytes: config.number("offset.metadata.max.bytes"),
            group_min_session_timeout: config.millis("group.min.session.timeout.ms"),
            group_max_session_timeout: config.millis("group.max.session.timeout.ms"),
            group_max_size: config.number("group.max.size"),
            group_initial_rebalance_delay: config.millis("group.initial.rebalance.delay.ms"),
            group_consumer_session_timeout: config.millis(groups::SESSION_TIMEOUT),
            group_consumer_heartbeat_interval: config
                .get(groups::HEARTBEAT_INTERVAL)
                .and_then(Value::as_millis),
            group_consumer_max_size: config.number("group.consumer.max.size"),
            group_consumer_assignors: groups::assignors(&config)?,
            group_consumer_may_upgrade: matches!(migration, "upgrade" | "bidirectional"),
            group_consumer_may_downgrade: matches!(migration, "downgrade" | "bidirectional"),
            group_share_max_size: config.number("group.share.max.size"),
            group_share_max_share_sessions: config.number("group.share.max.share.sessions"),
            share_group_defaults: ShareGroupSettings::of_broker(&config),
            offsets_retention: Duration::from_secs(
                config.number::<u64>("offsets.retention.minutes") * 60,
            ),
            offsets_retention_check_interval: config.millis("offsets.retention.check.interval.ms"),
            log_initial_task_delay: config.millis("log.initial.task.delay.ms"),
            log_scan_interval: config.millis("log.scan.interval.ms"),
            log_retention_check_interval: config.millis("log.retention.check.interval.ms"),
            producer_id_expiration: config.millis("producer.id.expiration.ms"),
            static_config: config,
        })
    }

    /// Adds a user, and makes every listener that had no login require SASL. This call takes
    /// milliseconds, because it hashes the password.
    pub fn add_user(&mut self, name: &str, password: &str) {
        self.users.add(name, password);
        for listener in self.listeners.iter_mut().filter(|it| !it.requires_login()) {
            listener.sasl.is_required = true;
        }
    }

    /// Adds a user for the listeners that have SASL, and leaves the other listeners open.
    pub fn add_sasl_user(&mut self, name: &str, password: &str) {
        self.users.add(name, password);
    }

    /// Returns the SCRAM verifiers that can check the password of the user `name`.
    pub fn verifiers<'a>(
        &'a self,
        image: &'a Image,
        name: &str,
    ) -> impl Iterator<Item = &'a Verifier> + use<'a> {
        if self.users.has(name) { &self.users } else { image.users() }.verifiers(name)
    }

    /// Returns the Kafka settings that were given and have no effect here, in the order given.
    pub fn ignored(&self) -> &[String] {
        self.static_config.ignored()
    }

    /// Returns the effective settings of `topic`.
    pub fn topic_config(&self, image: &Image, topic: &Topic) -> TopicConfig {
        self.topic_config_with(image, &topic.overrides)
    }

    /// Returns the effective settings of a topic that has none of its own.
    pub fn topic_defaults(&self, image: &Image) -> TopicConfig {
        self.topic_config_with(image, &Overrides::default())
    }

    fn topic_config_with(&self, image: &Image, overrides: &Overrides) -> TopicConfig {
        let layers = Layers::new(image, self);
        TopicConfig::new(|name| {
            let definition = definitions::topic_setting(name)?;
            let inherited = || Some(layers.inherited(definition)?.0);
            overrides.get(name).cloned().or_else(inherited).or_else(|| definition.default_value())
        })
    }

    /// Returns false if `log.cleaner.enable` or `log.cleaner.threads` turns compaction off.
    pub fn is_cleaner_enabled(&self, image: &Image) -> bool {
        self.static_config.flag("log.cleaner.enable")
            && self.current(image, "log.cleaner.threads") != Some(Value::Number(0))
    }

    /// Returns `log.cleaner.backoff.ms`, which can be altered while the broker runs.
    pub fn cleaner_backoff(&self, image: &Image) -> Duration {
        self.current(image, "log.cleaner.backoff.ms")
            .and_then(|it| it.as_millis())
            .unwrap_or_default()
    }

    /// Returns the current `log.cleaner.dedupe.buffer.size`, but at least 1 MiB. With room for only
    /// a few keys, compaction would never end.
    pub fn cleaner_memory_bytes(&self, image: &Image) -> usize {
        let bytes =
            self.current(image, "log.cleaner.dedupe.buffer.size").and_then(|it| it.as_number());
        bytes.and_then(|bytes| bytes.try_into().ok()).unwrap_or(0).max(1 << 20)
    }

    /// Returns how many bytes a second this node may copy for moves.
    pub fn move_rate(&self, image: &Image) -> u64 {
        let rate = |name| self.current(image, name)?.as_number()?.try_into().ok();
        let set = rate("follower.replication.throttled.rate");
        set.or_else(|| rate("cluster.move.bytes.per.second")).unwrap_or(u64::MAX).max(1)
    }

    /// Returns the current `cluster.repair.delay.ms`.
    pub fn repair_delay(&self, image: &Image) -> Duration {
        let delay = self.current(image, "cluster.repair.delay.ms");
        delay.and_then(|it| it.as_millis()).unwrap_or(Duration::MAX)
    }

    /// Returns the current `max.connections` and `max.connections.per.ip`.
    pub fn max_connections(&self, image: &Image) -> (usize, usize) {
        let limit = |name| self.current(image, name)?.as_number()?.try_into().ok();
        ["max.connections", "max.connections.per.ip"]
            .map(|name| limit(name).unwrap_or(usize::MAX))
            .into()
    }

    /// Returns the current `max.connection.creation.rate`, or `None` if there is no limit.
    pub fn max_connection_creation_rate(&self, image: &Image) -> Option<u32> {
        let rate = self.current(image, "max.connection.creation.rate")?.as_number()?;
        rate.try_into().ok().filter(|_| rate < i32::MAX.into())
    }

    fn current(&self, image: &Image, name: &str) -> Option<definitions::Value> {
        let set = Layers::new(image, self).values(name).next();
        set.map(|(value, _)| value).or_else(|| self.static_config.effective(name))
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::new::<&str, &str>([]).expect("the defaults are valid")
    }
}

/// Returns the one line that names the settings without effect, if there are any.
pub fn ignored_warning(names: &[String]) -> Option<String> {
    let list = names.join(", ");
    (!names.is_empty())
        .then(|| format!("these settings have no effect here: {}", list.escape_debug()))
}

fn log_dir(config: &StaticConfig) -> Result<Option<PathBuf>, SettingError> {
    let named = |name| Some((name, config.text(name)?));
    match named("log.dirs").or_else(|| named("log.dir")) {
        Some((name, "")) => Err(must_not_be_empty(name)),
        Some((name, list)) if list.contains(',') => Err(SettingError::Invalid(format!(
            "{name} names several directories ({list}), and this broker uses one"
        ))),
        found => Ok(found.map(|(_, directory)| directory.into())),
    }
}

fn check_retention(config: &StaticConfig) -> Result<(), SettingError> {
    let layers =
        Layers { broker: Overrides::none(), cluster: Overrides::none(), static_config: config };
    match definitions::topic_setting("retention.ms").and_then(|it| layers.inherited(it)) {
        Some((Value::Number(0), _)) => Err(SettingError::Invalid(ZERO_RETENTION.to_owned())),
        _ => Ok(()),
    }
}

fn must_not_be_empty(name: &str) -> SettingError {
    SettingError::Invalid(format!("Configuration '{name}' must not be empty."))
}
