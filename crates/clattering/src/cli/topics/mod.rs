//! `clattering topics`.

mod delete_records;

use std::time::Duration;

use clap::{Args, Subcommand, value_parser};
use clattering_client::{Client, Error, Position};
use clattering_protocol::{Count, ErrorCode, Printable, Quoted};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::args::{self, TopicName};
use super::http::{HttpApi, HttpArg};
use super::output::{Format, Report, Watch, table};
use super::server::{Server, warn_without_majority};

#[derive(Args)]
pub struct TopicsArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    format: Format,
}

#[derive(Subcommand)]
enum Action {
    /// List the topics
    List {
        /// Also list the broker's own
        #[arg(long)]
        internal: bool,
        #[command(flatten)]
        watch: Watch,
    },
    /// Create a topic
    Create {
        #[command(flatten)]
        topic: TopicName,
        /// How many partitions [default: the broker's num.partitions]
        #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
        partitions: Option<i32>,
        /// How many replicas [default: the broker's default.replication.factor]
        #[arg(long, value_name = "N", value_parser = value_parser!(i16).range(1..))]
        replication_factor: Option<i16>,
        /// A setting of the topic; repeat it
        #[arg(long, value_name = "KEY=VALUE", value_parser = args::pair)]
        config: Vec<(String, String)>,
        /// Succeed, and change nothing, if the topic exists
        #[arg(long)]
        if_not_exists: bool,
    },
    /// Add partitions; keys then go to other partitions than before
    Alter {
        #[command(flatten)]
        topic: TopicName,
        /// How many partitions the topic is to have in all
        #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
        partitions: i32,
        /// Succeed if there is no such topic
        #[arg(long)]
        if_exists: bool,
    },
    /// Show a topic's settings and partitions
    Describe {
        #[command(flatten)]
        topic: TopicName,
        #[command(flatten)]
        watch: Watch,
    },
    /// Let the cluster choose the nodes of all a topic's partitions, with a replication factor
    Place {
        #[command(flatten)]
        topic: TopicName,
        /// How many replicas; a cluster keeps at least three
        #[arg(long, value_name = "N", value_parser = value_parser!(i16).range(1..))]
        replication_factor: i16,
        #[command(flatten)]
        http: HttpArg,
    },
    /// Delete a topic and its records
    Delete {
        #[command(flatten)]
        topic: TopicName,
        /// Even if it is one of the broker's own, which hold all commits and transactions
        #[arg(long)]
        internal: bool,
        /// Succeed if there is no such topic
        #[arg(long)]
        if_exists: bool,
    },
    /// Delete the oldest records of a topic; a dry run unless --execute
    DeleteRecords(delete_records::DeleteRecordsArgs),
}

pub fn run(TopicsArgs { action, server, format }: TopicsArgs) -> anyhow::Result<()> {
    match action {
        Action::List { internal, watch } => {
            let mut client = server.connect()?;
            watch.show(&format, || list(&mut client, internal))
        }
        Action::Describe { topic, watch } => {
            let mut client = server.connect()?;
            watch.show(&format, || describe(&mut client, topic.get()))
        }
        Action::Create { topic, partitions, replication_factor, config, if_not_exists } => {
            let (mut client, name) = (server.connect()?, topic.get());
            let report = match client.create_topic(name, partitions, replication_factor, &config) {
                Err(failure) if if_not_exists && failure.is(ErrorCode::TopicAlreadyExists) => {
                    unchanged(name, client.topic(name)?.partitions.len())
                }
                created => {
                    let count = created?;
                    let size = Count(count, "partition");
                    Report {
                        json: json!({ "topic": name, "partition_count": count, "changed": true }),
                        text: format!("Created topic {} with {size}.\n", Quoted(name)),
                    }
                }
            };
            format.show(&report)
        }
        Action::Alter { topic, partitions, if_exists } => {
            let outcome = alter(&mut server.connect()?, topic.get(), partitions);
            format.show(&allow_missing(outcome, topic.get(), if_exists)?)
        }
        Action::Place { topic, replication_factor, http } => {
            format.show(&place(&http.find(&server)?, topic.get(), replication_factor)?)
        }
        Action::Delete { topic, internal, if_exists } => {
            let outcome = delete(&mut server.connect()?, topic.get(), internal);
            format.show(&allow_missing(outcome, topic.get(), if_exists)?)
        }
        Action::DeleteRecords(args) => {
            format.show(&delete_records::run(&mut server.connect()?, &args)?)
        }
    }
}

fn unchanged(name: &str, count: usize) -> Report {
    Report {
        json: json!({ "topic": name, "partition_count": count, "changed": false }),
        text: format!(
            "Topic {} exists already with {}.\n",
            Quoted(name),
            Count(count, "partition")
        ),
    }
}

/// Applies `--if-exists` to the outcome of a command.
fn allow_missing(
    outcome: anyhow::Result<Report>,
    name: &str,
    if_exists: bool,
) -> anyhow::Result<Report> {
    let failure = outcome.as_ref().err().and_then(anyhow::Error::downcast_ref::<Error>);
    if !if_exists || !failure.is_some_and(|it| it.is(ErrorCode::UnknownTopicOrPartition)) {
        return outcome;
    }
    let text = format!("Topic {} does not exist.\n", Quoted(name));
    Ok(Report { json: json!({ "topic": name, "changed": false }), text })
}

fn alter(client: &mut Client, name: &str, count: i32) -> anyhow::Result<Report> {
    let topic = client.topic(name)?;
    anyhow::ensure!(
        !topic.is_internal,
        "topic {} is one of the broker's own, whose keys must stay in their partitions",
        Quoted(name)
    );
    if topic.partitions.len() == count as usize {
        return Ok(unchanged(name, topic.partitions.len()));
    }
    client.create_partitions(name, count)?;
    Ok(Report {
        json: json!({ "topic": name, "partition_count": count, "changed": true }),
        text: format!("Topic {} now has {}.\n", Quoted(name), Count(count, "partition")),
    })
}

fn delete(client: &mut Client, name: &str, may_be_internal: bool) -> anyhow::Result<Report> {
    anyhow::ensure!(
        may_be_internal || !client.topic(name)?.is_internal,
        "topic {} holds the broker's commits or transactions; add --internal to delete them all",
        Quoted(name)
    );
    client.delete_topic(name)?;
    let text = format!("Deleted topic {}.\n", Quoted(name));
    Ok(Report { json: json!({ "topic": name, "changed": true }), text })
}

fn place(api: &HttpApi, name: &str, factor: i16) -> anyhow::Result<Report> {
    let path = format!("/api/topics/{}/place", utf8_percent_encode(name, NON_ALPHANUMERIC));
    let reply = api.post(&path, &json!({ "replication_factor": factor }), Duration::ZERO)?;
    let factor = &reply["replication_factor"];
    let text = format!(
        "Topic {} gets {factor} replicas. `clattering cluster moves` shows the progress.\n",
        Quoted(name)
    );
    Ok(Report { json: json!({ "topic": name, "replication_factor": factor }), text })
}

fn list(client: &mut Client, has_internal: bool) -> anyhow::Result<Report> {
    warn_without_majority(client)?;
    let topics = client.topics()?.into_iter().filter(|topic| has_internal || !topic.is_internal);
    let topics = Value::from_iter(topics.map(|topic| {
        let replicas = topic.partitions.first().map(|first| first.all.len());
        json!({ "topic": topic.name, "partition_count": topic.partitions.len(), "replication_factor": replicas })
    }));
    let text = table(&topics, &["topic", "partition_count", "replication_factor"]);
    Ok(Report { text, json: json!({ "topics": topics }) })
}

fn describe(client: &mut Client, name: &str) -> anyhow::Result<Report> {
    warn_without_majority(client)?;
    let (topic, settings) = (client.topic(name)?, client.own_settings(name)?);
    let all = Vec::from_iter(topic.all_partitions());
    let (starts, ends) =
        (client.offsets(&all, Position::Earliest)?, client.offsets(&all, Position::Latest)?);
    let partitions = Value::from_iter(all.iter().zip(&topic.partitions).map(|(key, replicas)| {
        json!({
            "partition": key.1,
            "leader": replicas.leader,
            "replicas": replicas.all,
            "in_sync": replicas.in_sync,
            "start_offset": starts.get(key).map(|offset| offset.0),
            "end_offset": ends.get(key).map(|offset| offset.0),
        })
    }));
    let mut text = format!(
        "Topic {} has the id {} and {}.\n",
        Quoted(name),
        topic.id,
        Count(all.len(), "partition")
    );
    text.extend(
        settings
            .iter()
            .map(|(key, value)| format!("  {}={}\n", Printable::of(key), Printable::of(value))),
    );
    text += "\n";
    text += &table(
        &partitions,
        &["partition", "leader", "replicas", "in_sync", "start_offset", "end_offset"],
    );
    let json = json!({ "topic": name, "id": topic.id.to_string(), "config": settings, "partitions": partitions });
    Ok(Report { json, text })
}
