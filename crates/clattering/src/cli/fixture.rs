//! `clattering fixture`: the broker or the cluster of one test, which a test package starts.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::{Args, Command, FromArgMatches};
use clattering_broker::TEST_SETTINGS;
use clattering_cluster::{MAX_NODES, new_secret};

use super::serve;
use super::serve_args::ServeArgs;

/// No variable is read, so that a test runs alike in every shell.
#[derive(Args)]
pub struct FixtureArgs {
    /// How many to run; several make a cluster
    #[arg(long, value_name = "COUNT", default_value = "1")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MAX_NODES as i64))]
    brokers: u16,

    /// The first broker's port, which the others' ports follow; 0 picks free ones
    #[arg(long, value_name = "PORT", default_value = "0")]
    port: u16,

    /// A topic that exists before the broker is ready; repeat it, or separate with commas
    #[arg(long, value_name = "NAME[:PARTITIONS]")]
    topic: Vec<String>,

    /// A setting, by Kafka's name for it; repeat it, or separate with semicolons
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,

    /// A Kafka server.properties; the other flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// A user, which makes every client log in; repeat it for more
    #[arg(long, value_name = "NAME:PASSWORD")]
    user: Vec<String>,

    /// A file of JSON lines, with the topics and records to start with
    #[arg(long, value_name = "FILE")]
    seed: Option<PathBuf>,

    /// Where to serve HTTP, or off
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0")]
    http: String,

    /// Where to serve the schema registry alone; the --http address serves it too
    #[arg(long, value_name = "HOST:PORT", default_value = "off")]
    schema_registry: String,

    /// How much to log: off, error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "warn")]
    log_level: String,
}

pub fn run(fixture: FixtureArgs) -> anyhow::Result<()> {
    let secret = (fixture.brokers > 1).then(new_secret).transpose()?;
    let nodes = (1..=fixture.brokers).map(|id| fixture.serve_args(id, secret.as_deref()));
    let nodes: Vec<_> = nodes.collect::<anyhow::Result<_>>()?;
    serve::start_logging(&nodes[0]);
    let configurations: Vec<_> =
        nodes.iter().map(ServeArgs::configuration).collect::<anyhow::Result<_>>()?;
    ensure!(
        configurations[0].settings.described_peers()?.is_empty(),
        "controller.quorum.voters names several nodes; --brokers starts a cluster"
    );
    serve::run_nodes(&nodes[0], fixture.seed.as_deref(), &configurations)
}

impl FixtureArgs {
    /// Returns the flags of `serve` that these stand for, on one node.
    fn serve_args(&self, id: u16, secret: Option<&str>) -> anyhow::Result<ServeArgs> {
        let port = if self.port == 0 { Some(0) } else { self.port.checked_add(id - 1) };
        let port = port.context("the ports would go beyond 65535")?;
        let mut flags = vec![
            format!("--node-id={id}"),
            format!("--listen=127.0.0.1:{port}"),
            format!("--http={}", self.http),
            format!("--schema-registry={}", self.schema_registry),
            format!("--log-level={}", self.log_level),
        ];
        flags.extend(["--ephemeral", "--faults", "--supervised"].map(String::from));
        flags.extend(TEST_SETTINGS.map(|(name, value)| format!("--set={name}={value}")));
        flags.extend(secret.map(|secret| format!("--set=cluster.secret={secret}")));
        for (name, values) in [("topic", &self.topic), ("set", &self.set), ("user", &self.user)] {
            flags.extend(values.iter().map(|value| format!("--{name}={value}")));
        }
        let config = self.config.iter().flat_map(|path| ["--config".into(), path.into()]);
        let command = ServeArgs::augment_args(Command::new("clattering fixture"));
        let command = command.no_binary_name(true).mut_args(|arg| arg.env(None));
        let matches = command.get_matches_from(flags.into_iter().map(OsString::from).chain(config));
        Ok(ServeArgs::from_arg_matches(&matches)?)
    }
}
