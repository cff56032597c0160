//! `clattering cluster` runs a local cluster, and manages the nodes of any cluster.

mod drain;
mod local;
mod nodes;

use std::path::PathBuf;

use clap::{ArgMatches, Args, Subcommand};
use clattering_cluster::MAX_NODES;
use clattering_log::DiskFs;

use self::drain::DrainArgs;
use super::http::HttpArg;
use super::output::{Format, Watch, print};
use super::serve::DEFAULT_DATA_DIR;
use super::serve_args::ServeArgs;
use super::server::Server;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
#[command(mut_arg("node_id", |it| it.hide(true)), mut_arg("peers", |it| it.hide(true)))]
pub struct ClusterArgs {
    #[command(subcommand)]
    action: Option<Action>,

    /// How many to run. They take the ports from --listen, --http and --schema-registry on, and directories in --data-dir
    #[arg(long, env = "CLATTERING_BROKERS", value_name = "COUNT", default_value = "3")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MAX_NODES as i64))]
    brokers: u16,

    #[command(flatten)]
    serve: ServeArgs,
}

#[derive(Subcommand)]
enum Action {
    /// Show a cluster's nodes, and how many partitions each holds, leads, receives and gives up
    Nodes {
        #[command(flatten)]
        watch: Watch,
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        http: HttpArg,
        #[command(flatten)]
        server: Server,
    },
    /// List the partitions that are moving between nodes
    Moves {
        /// Only those of this topic
        #[arg(long)]
        topic: Option<String>,
        #[command(flatten)]
        watch: Watch,
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        http: HttpArg,
        #[command(flatten)]
        server: Server,
    },
    /// Move every replica off a node, so that it can be removed
    Drain(DrainArgs),
    /// Take a node that has stopped out of its cluster, for good
    Remove {
        /// The node's id
        id: i32,
        #[command(flatten)]
        http: HttpArg,
        #[command(flatten)]
        server: Server,
    },
    /// Make a stopped broker's data the start of a cluster, for good
    Seed {
        /// The directory, which no broker may be using
        #[arg(long, env = "CLATTERING_DATA_DIR", value_name = "DIR", default_value = DEFAULT_DATA_DIR)]
        data_dir: PathBuf,
    },
}

pub fn run(
    ClusterArgs { action, brokers, serve }: ClusterArgs,
    matches: &ArgMatches,
) -> anyhow::Result<()> {
    match action {
        None => local::run(brokers, serve.choose_storage(matches)?),
        Some(Action::Nodes { watch, format, http, server }) => {
            let api = http.find(&server)?;
            watch.show(&format, || nodes::nodes(&api))
        }
        Some(Action::Moves { topic, watch, format, http, server }) => {
            let api = http.find(&server)?;
            watch.show(&format, || nodes::moves(&api, topic.as_deref()))
        }
        Some(Action::Drain(args)) => drain::run(args),
        Some(Action::Remove { id, http, server }) => {
            http.find(&server)?.delete(&format!("/api/nodes/{id}"))?;
            print(format!("Removed node {id}.\n"))
        }
        Some(Action::Seed { data_dir }) => {
            let id = clattering_cluster::seed(DiskFs::durable()?.into_fs(), &data_dir)?;
            print(format!(
                "Start it with --node-id {id} and --peers, and the other nodes with no data.\n"
            ))
        }
    }
}
