//! The flags of `serve`, and the settings that they add up to.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::env;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail, ensure};
use clap::builder::BoolishValueParser;
use clap::{ArgMatches, Args};
use clattering_broker::InitialTopic;
use clattering_metadata::{Address, Settings, is_stray_property};
use java_properties::PropertiesIter;
use tracing::level_filters::LevelFilter;

use super::args::ArgError;
use super::http::{Http, parse_host};
use super::passwords::{self, User};
use crate::config_providers::{self, values_mut};
use crate::images::ImageSetup;

/// An item of a list. A blank item, such as one after a trailing separator, is `None`.
type Item<T> = Option<T>;

#[derive(Args)]
pub struct ServeArgs {
    /// Where to listen; port 0 picks a free one [default: localhost:9092]
    #[arg(long, env = "CLATTERING_LISTEN", value_name = "HOST:PORT")]
    listen: Option<Address>,

    /// The address that clients are told to use [default: the one that each client reached]
    #[arg(long, env = "CLATTERING_ADVERTISE", value_name = "HOST:PORT")]
    advertise: Option<Address>,

    /// Where to keep the data [default: ./clattering-data]
    #[arg(long, env = "CLATTERING_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,

    /// Keep the data only until exit, and never sync it
    #[arg(long, env = "CLATTERING_EPHEMERAL")]
    #[arg(value_parser = BoolishValueParser::new())]
    pub ephemeral: bool,

    /// A topic that exists before the broker is ready; repeat it, or separate with commas
    #[arg(long, env = "CLATTERING_TOPIC", value_name = "NAME[:PARTITIONS]")]
    #[arg(value_delimiter = ',', value_parser = parse_topic)]
    topic: Vec<Item<InitialTopic>>,

    /// A setting, by Kafka's name for it; repeat it, or separate with semicolons
    #[arg(long, env = "CLATTERING_SET", value_name = "KEY=VALUE")]
    #[arg(hide_env_values = true)]
    set: Vec<String>,

    /// A Kafka server.properties; the other flags override it
    #[arg(long, env = "CLATTERING_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,

    /// Read KAFKA_* variables and CLUSTER_ID as Kafka's images do; they override --config
    #[arg(long, env = "CLATTERING_KAFKA_ENV", value_parser = BoolishValueParser::new())]
    pub kafka_env: bool,

    /// A user, which makes every client log in; repeat it, or separate with line ends
    #[arg(long, env = "CLATTERING_USER", value_name = "NAME:PASSWORD", hide_env_values = true)]
    user: Vec<String>,

    /// A file with a NAME:PASSWORD on each line, for further users
    #[arg(long, env = "CLATTERING_USER_FILE", value_name = "FILE")]
    user_file: Option<PathBuf>,

    /// This broker's id [default: 1]
    #[arg(long, env = "CLATTERING_NODE_ID", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(i32).range(0..))]
    pub node_id: Option<i32>,

    /// Be a node of a cluster: where the nodes reach one another, this one included
    #[arg(long, env = "CLATTERING_PEERS", value_name = "ID@HOST:PORT,...")]
    #[arg(value_delimiter = ',', value_parser = parse_peer)]
    pub peers: Vec<Item<(i32, Address)>>,

    /// Stop once standard input closes, as it does when the process that started this one is killed
    #[arg(long, hide = true)]
    pub supervised: bool,

    /// Where to serve HTTP, or off [default: 127.0.0.1:9644, or a free port if that is taken]
    #[arg(long, env = "CLATTERING_HTTP", value_name = "HOST:PORT")]
    pub http: Option<Http>,

    /// Where to serve the schema registry alone; the --http address serves it too [default: off]
    #[arg(long, env = "CLATTERING_SCHEMA_REGISTRY", value_name = "HOST:PORT")]
    pub schema_registry: Option<Http>,

    /// A further host name that HTTP answers to; repeat it, or separate with commas
    #[arg(long, env = "CLATTERING_HTTP_ALLOWED_HOSTS", value_name = "NAME")]
    #[arg(value_delimiter = ',', value_parser = parse_host)]
    pub http_allowed_hosts: Vec<Item<String>>,

    /// The listener whose TLS and login HTTP requires too [default: the strictest]
    #[arg(long, env = "CLATTERING_HTTP_LISTENER", value_name = "NAME")]
    pub http_listener: Option<String>,

    /// Let HTTP clients inject faults
    #[arg(long, env = "CLATTERING_FAULTS", value_parser = BoolishValueParser::new())]
    pub faults: bool,

    /// How much to log: off, error, warn, info or debug
    #[arg(long, env = "CLATTERING_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    pub log_level: LevelFilter,
}

/// What the file, the variables and the flags add up to.
pub struct Configuration {
    pub settings: Settings,
    pub cluster_id: Option<String>,
    /// The nodes that `--peers` names.
    pub peers: BTreeMap<i32, Address>,
    /// If there are any, `peers` holds only this node, and these controllers know the others.
    pub controllers: BTreeMap<i32, Address>,
    /// If this broker is itself the only controller, the other brokers register at this address.
    pub controller_listener: Option<Address>,
    /// These topics exist before the broker is ready.
    pub topics: Vec<InitialTopic>,
    /// The settings and variables that have no effect.
    pub ignored: Vec<String>,
}

impl ServeArgs {
    /// Where `--ephemeral` and `--data-dir` are both set, a flag overrules a variable.
    pub fn choose_storage(mut self, matches: &ArgMatches) -> anyhow::Result<Self> {
        if self.ephemeral && self.data_dir.is_some() {
            match matches.value_source("ephemeral").cmp(&matches.value_source("data_dir")) {
                Ordering::Less => self.ephemeral = false,
                Ordering::Greater => self.data_dir = None,
                Ordering::Equal => {
                    bail!("--ephemeral keeps no data, so it cannot go with --data-dir")
                }
            }
        }
        Ok(self)
    }

    fn topics(&self) -> Vec<InitialTopic> {
        self.topic.iter().flatten().cloned().collect()
    }

    pub fn configuration(&self) -> anyhow::Result<Configuration> {
        let mut file = match &self.config {
            Some(path) => read_properties(path).with_context(|| format!("cannot read {path:?}"))?,
            None => Vec::new(),
        };
        let variables = env::vars_os().filter(|_| self.kafka_env).map(|(name, value)| {
            (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned())
        });
        let mut image = ImageSetup::new(variables, Path::new("/"))?;
        let stray = file.extract_if(.., |(name, value)| is_stray_property(name, value));
        let stray = Vec::from_iter(stray.map(|(name, _)| name));
        let flags: Vec<_> =
            self.set.iter().map(|it| parse_settings(it)).collect::<anyhow::Result<_>>()?;
        let ids = self
            .node_id
            .iter()
            .flat_map(|id| ["node.id", "broker.id"].map(|it| (it.into(), id.to_string())));
        let mut flags = Vec::from_iter(flags.into_iter().flatten().chain(ids));
        config_providers::resolve(
            values_mut(&mut file)
                .chain(image.environment.settings_mut())
                .chain(values_mut(&mut flags)),
        )?;
        let given = [image.environment.over(file)?, flags].concat();
        let mut settings = Settings::new(given.iter().cloned())?;
        if let Some(address) = self.advertise.as_ref().filter(|address| !address.is_reachable()) {
            bail!("--advertise: no client can connect to {address}");
        }
        let first = &mut settings.listeners[0];
        first.address = self.listen.clone().unwrap_or(first.address.clone());
        first.advertised = self.advertise.clone().or(first.advertised.take());
        let users = passwords::given(&self.user, self.user_file.as_deref())?;
        if let Err(cause) = image.add_users(&mut settings, &given, !users.is_empty()) {
            // Mending the users is of no use if the cluster cannot be formed, so that is said first.
            if self.peers.iter().all(Option::is_none) {
                settings.described_peers()?;
            }
            return Err(cause);
        }
        for User { name, password } in users {
            settings.add_user(&name, &password);
        }
        let mut peers = BTreeMap::new();
        for (id, address) in self.peers.iter().flatten().cloned() {
            ensure!(!peers.values().any(|it| *it == address), "--peers names {address} twice");
            ensure!(peers.insert(id, address).is_none(), "--peers names node {id} twice");
        }
        settings.log_dir = self.data_dir.clone().or(settings.log_dir);
        let ImageSetup { environment, topics, .. } = image;
        let topics = [self.topics(), topics].concat();
        let ignored = [settings.ignored(), &stray, &environment.ignored].concat();
        Ok(Configuration {
            settings,
            cluster_id: environment.cluster_id,
            peers,
            controllers: BTreeMap::new(),
            controller_listener: None,
            topics,
            ignored,
        })
    }

    /// Gives a node of a local cluster the flags that all its nodes share. Secrets are passed in
    /// environment variables.
    pub fn pass_on(&self, command: &mut Command, secret: &str) {
        let topics = self.topics().into_iter().map(|InitialTopic { name, partitions, .. }| {
            partitions.map_or(name.clone(), |count| format!("{name}:{count}"))
        });
        let hosts = Vec::from_iter(self.http_allowed_hosts.iter().flatten().cloned());
        command
            .env("CLATTERING_SET", format!("cluster.secret={secret};{}", self.set.join(";")))
            .env("CLATTERING_USER", self.user.join("\n"))
            .env("CLATTERING_TOPIC", Vec::from_iter(topics).join(","))
            .env("CLATTERING_USER_FILE", self.user_file.clone().unwrap_or_default())
            .env("CLATTERING_CONFIG", self.config.clone().unwrap_or_default())
            .env("CLATTERING_KAFKA_ENV", self.kafka_env.to_string())
            .env("CLATTERING_HTTP_ALLOWED_HOSTS", hosts.join(","))
            .env("CLATTERING_HTTP_LISTENER", self.http_listener.clone().unwrap_or_default())
            .env("CLATTERING_FAULTS", self.faults.to_string())
            .env("CLATTERING_LOG_LEVEL", self.log_level.to_string());
    }
}

fn read_properties(path: &Path) -> anyhow::Result<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    PropertiesIter::new(BufReader::new(File::open(path)?))
        .read_into(|key, value| pairs.push((key, value)))?;
    Ok(pairs)
}

/// A semicolon ends a setting only before the name of another, because the values of `super.users`
/// and JAAS contain semicolons. The text may hold a password, so no message quotes it.
fn parse_settings(text: &str) -> anyhow::Result<Vec<(String, String)>> {
    let is_name =
        |key: &str| key.trim().chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it));
    let mut settings: Vec<(String, String)> = Vec::new();
    for part in text.split(';').filter(|part| !part.trim().is_empty()) {
        match (part.split_once('=').filter(|(key, _)| is_name(key)), settings.last_mut()) {
            (Some((key, value)), _) => settings.push((key.to_owned(), value.to_owned())),
            (None, Some((_, value))) => *value += &format!(";{part}"),
            (None, None) => bail!("--set: expected KEY=VALUE"),
        }
    }
    Ok(settings)
}

fn parse_peer(text: &str) -> Result<Item<(i32, Address)>, ArgError> {
    if text.trim().is_empty() {
        return Ok(None);
    }
    let peer = text.split_once('@').and_then(|(id, address)| {
        let address = address.parse().ok().filter(Address::is_reachable)?;
        Some((id.trim().parse().ok().filter(|&id| id >= 0)?, address))
    });
    peer.map(Some).ok_or(ArgError::Peer)
}

fn parse_topic(text: &str) -> Result<Item<InitialTopic>, ArgError> {
    let (name, partitions) = match text.split_once(':') {
        Some((name, count)) => {
            let count = count.trim().parse().ok().filter(|&count| count > 0);
            (name, Some(count.ok_or(ArgError::PartitionCount)?))
        }
        None if text.trim().is_empty() => return Ok(None),
        None => (text, None),
    };
    Ok(Some(InitialTopic::new(name.trim(), partitions)))
}
