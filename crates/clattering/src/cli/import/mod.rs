//! `clattering import` copies topics, commits and schemas from another cluster, with their offsets
//! and ids. It only reads from that cluster.
//!
//! The end of each partition in the destination says where to go on, so a run may be killed at any
//! point. Nothing is changed until every chosen topic has passed its checks.
//!
//! | Module | Its job |
//! |---|---|
//! | `topics` | Chooses the topics, creates them and copies their settings. |
//! | `plan` | Decides which offsets of each partition to copy. |
//! | `compare` | Tells whether the destination's records are the source's. |
//! | `copy` | Copies the batches. |
//! | `groups`, `schemas` | Copy the commits and the schemas. |

mod compare;
mod copy;
mod groups;
mod plan;
mod schemas;
mod topics;

use anyhow::{Context, ensure};
use clap::Args;
use clattering_client::{Client, Offsets, Partition};
use clattering_protocol::{Count, Quoted};
use clattering_records::Timestamp;
use serde_json::{Value, json};

use self::plan::Plan;
use self::schemas::SchemaImport;
use super::args::{pair, time};
use super::http::HttpArg;
use super::output::{Format, Report, table, warn};
use super::registry::Registry;
use super::server::{Server, SourceServer};

const SOURCE: &str = "the source";
const DESTINATION: &str = "the destination";

#[derive(Args)]
pub struct ImportArgs {
    /// Copy only this topic; can be repeated [default: all but the internal ones]
    #[arg(long = "topic", value_name = "TOPIC")]
    topics: Vec<String>,

    /// Copy only this group's commits; can be repeated [default: those of all stopped groups]
    #[arg(long = "group", value_name = "GROUP", conflicts_with = "no_groups")]
    groups: Vec<String>,

    /// Copy no commits
    #[arg(long)]
    no_groups: bool,

    /// Start each new partition at its first record since this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    from_time: Option<Timestamp>,

    /// Give each topic this setting in place of the source's; can be repeated
    #[arg(long = "config", value_name = "KEY=VALUE", value_parser = pair)]
    settings: Vec<(String, String)>,

    /// The replication factor of new topics [default: the destination's]
    #[arg(long, value_name = "N")]
    replication_factor: Option<i16>,

    /// Read the schemas from this registry, with NAME:PASSWORD@ before its host to log in
    /// [default: copy the topic _schemas]
    #[arg(long, env = "CLATTERING_FROM_SCHEMA_REGISTRY_URL")]
    #[arg(value_name = "URL", hide_env_values = true)]
    from_schema_registry: Option<String>,

    /// Copy no schemas
    #[arg(long)]
    no_schemas: bool,

    /// Show what would be copied, and change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    http: HttpArg,
    #[command(flatten)]
    source: SourceServer,
    #[command(flatten)]
    server: Server,
}

/// This holds a client of each cluster.
struct Clients {
    source: Client,
    destination: Client,
}

#[derive(Clone, Copy)]
struct Servers<'a> {
    source: &'a Server,
    destination: &'a Server,
}

impl Servers<'_> {
    fn connect(self) -> anyhow::Result<Clients> {
        Ok(Clients {
            source: self.source.connect().context("the source, whose flags begin with --from")?,
            destination: self.destination.connect().context(DESTINATION)?,
        })
    }
}

pub fn run(args: ImportArgs) -> anyhow::Result<()> {
    let source = args.source.into_server(&args.server);
    let servers = Servers { source: &source, destination: &args.server };
    let clients = &mut servers.connect()?;
    ensure!(
        clients.destination.may_import().context(DESTINATION)?,
        "{} takes no import: it must be a Clattering broker that has this command, and the user \
         needs Alter on the cluster",
        clients.destination.bootstrap()
    );
    let registry_url = args.from_schema_registry.as_deref().filter(|_| !args.no_schemas);
    let schemas = registry_url.map(|url| {
        let from = Registry::at_url(url, &source).context("--from-schema-registry")?;
        SchemaImport::plan(from, Registry::of_broker(&args.http, &args.server)?)
    });
    let schemas = schemas.transpose()?;
    let topics = topics::choose(clients, &args.topics, !args.no_schemas && schemas.is_none())?;
    // The commits are read before the ends, so that the copy reaches every one of them.
    let groups = match args.no_groups {
        true => Vec::new(),
        false => groups::read(&mut clients.source, &args.groups, &topics).context(SOURCE)?,
    };
    let mut plans = plan::make(clients, &topics, args.from_time)?;
    // Asking for commits can create `__consumer_offsets`, which a dry run must not do.
    let earlier = (!args.dry_run).then(|| compare::recorded_targets(&mut clients.destination));
    let earlier = earlier.transpose().context(DESTINATION)?.unwrap_or_default();
    plans.iter().for_each(|plan| plan.warn_of_deleted_records(earlier.get(&plan.partition)));

    if !args.dry_run {
        schemas.iter().try_for_each(SchemaImport::run)?;
        for topic in &topics {
            topics::prepare(clients, topic, args.replication_factor, &args.settings)
                .with_context(|| format!("cannot prepare topic {}", Quoted(&topic.source.name)))?;
        }
        compare::record_targets(&mut clients.destination, &plans).context(DESTINATION)?;
        copy::run(servers, &plans)?;
        compare::check_result(clients, &mut plans)?;
        warn_of_shared_ids(&mut clients.destination, &plans);
    }
    plans.iter().for_each(Plan::warn_of_omissions);
    let groups = groups::copy(&mut clients.destination, groups, &plans, args.dry_run);
    let schemas = schemas.map(|it| it.missing_count());
    args.format.show(&report(&plans, groups.context(DESTINATION)?, schemas, args.dry_run))
}

/// A producer that got its id from the destination before the import may have an imported id.
fn warn_of_shared_ids(client: &mut Client, plans: &[Plan]) {
    let imported = Vec::from_iter(plans.iter().map(|it| it.partition.clone()));
    let mut count_shared = || -> anyhow::Result<usize> {
        let recorded: Offsets = compare::recorded_targets(client)?;
        let topics = client.topics()?.into_iter().filter(|it| !it.is_internal);
        let all = topics.flat_map(|it| Vec::from_iter(it.all_partitions()));
        let own: Vec<Partition> = all.filter(|it| !recorded.contains_key(it)).collect();
        let mut ids = client.producer_ids(&own)?;
        ids.extend(client.transactions()?.iter().map(|it| it.producer_id.0));
        Ok(client.producer_ids(&imported)?.intersection(&ids).count())
    };
    // This is only advice, and the user may lack the rights to the other topics.
    if let Ok(shared @ 1..) = count_shared() {
        warn(format!(
            "{} that the destination gave out earlier also occurs in the imported records; restart \
             its producers, with new transactional ids, before they write to the imported topics",
            Count(shared, "producer id")
        ));
    }
}

fn report(plans: &[Plan], groups: Value, schemas: Option<usize>, is_dry_run: bool) -> Report {
    let partitions = Value::from_iter(plans.iter().map(|plan| {
        json!({
            "topic": plan.partition.0,
            "partition": plan.partition.1,
            "start_offset": plan.start.0,
            "end_offset": plan.target.0,
            "new_offsets": plan.new_offsets(),
            "held_back": plan.held_back(),
        })
    }));
    let fields = ["topic", "partition", "start_offset", "end_offset", "new_offsets"];
    let mut text = table(&partitions, &fields);
    if groups.get(0).is_some() {
        text += &format!("\n{}", table(&groups, &["group", "commit_count", "result"]));
    }
    let offsets = plans.iter().fold(0, |sum, it| it.new_offsets().saturating_add(sum));
    let mut copied = format!("{} in {}", Count(offsets, "offset"), Count(plans.len(), "partition"));
    if let Some(count) = schemas {
        copied += &format!(", and {}", Count(count, "schema version"));
    }
    text += &match is_dry_run {
        true => format!("\nThis would copy {copied}. Nothing was changed.\n"),
        false => format!("\nCopied {copied}. Both sides agree up to these end offsets.\n"),
    };
    let json = json!({
        "dry_run": is_dry_run, "partitions": partitions, "groups": groups, "schema_versions": schemas,
    });
    Report { json, text }
}
