//! `clattering transactions`.

use anyhow::{Context, bail, ensure};
use clap::{Args, Subcommand, value_parser};
use clattering_client::{Client, OpenTransaction, Partition, Transaction};
use clattering_protocol::Quoted;
use serde_json::{Value, json};

use super::args::{TopicScope, parse_partition, parse_scope, partitions_of};
use super::output::{Format, Report, Watch, each, table};
use super::server::Server;

#[derive(Args)]
pub struct TransactionsArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    format: Format,
}

#[derive(Subcommand)]
enum Action {
    /// List the transactional ids, each with its latest transaction
    List {
        /// Only those whose transaction is open
        #[arg(long, conflicts_with = "topic")]
        open: bool,
        /// Instead list the transactions that hold up this topic's readers, even those that no coordinator knows
        #[arg(long, value_name = "TOPIC[:PARTITIONS]", value_parser = parse_scope)]
        topic: Option<TopicScope>,
        #[command(flatten)]
        watch: Watch,
    },
    /// Abort an open transaction, and fence its producer
    Abort {
        /// The transactional id
        #[arg(required_unless_present = "topic", conflicts_with = "topic")]
        id: Option<String>,
        /// The partition of a transaction that no coordinator knows (orders:2)
        #[arg(long, value_name = "TOPIC:PARTITION", value_parser = parse_partition)]
        #[arg(requires = "start_offset")]
        topic: Option<Partition>,
        /// The offset at which it starts there
        #[arg(long, value_name = "OFFSET", value_parser = value_parser!(i64).range(0..))]
        #[arg(requires = "topic", conflicts_with = "id")]
        start_offset: Option<i64>,
    },
}

pub fn run(TransactionsArgs { action, server, format }: TransactionsArgs) -> anyhow::Result<()> {
    let client = &mut server.connect()?;
    match action {
        Action::List { open, topic: None, watch } => watch.show(&format, || list(client, open)),
        Action::List { topic: Some(topic), watch, .. } => {
            watch.show(&format, || list_in(client, &topic))
        }
        Action::Abort { topic: Some(partition), start_offset: Some(offset), .. } => {
            format.show(&abort_hanging(client, partition, offset)?)
        }
        Action::Abort { id, .. } => format.show(&abort(client, &id.unwrap_or_default())?),
    }
}

fn list(client: &mut Client, only_open: bool) -> anyhow::Result<Report> {
    let all = client.transactions()?.into_iter().filter(|it| it.is_open() || !only_open);
    let all = Value::from_iter(all.map(|it| {
        let partitions = it.partitions.iter().map(|it| json!({ "topic": it.0, "partition": it.1 }));
        json!({
            "transactional_id": it.id,
            "state": it.state,
            "producer_id": it.producer_id.0,
            "producer_epoch": it.producer_epoch.0,
            "timeout_ms": it.timeout_ms,
            "start_timestamp_ms": it.started.map(|it| it.0),
            "partitions": Value::from_iter(partitions),
        })
    }));
    let rows = each(&all).cloned().map(|mut row| {
        let started = row["start_timestamp_ms"].as_i64();
        let started = started.and_then(|it| jiff::Timestamp::from_millisecond(it).ok());
        row["started"] = started.map(|it| format!("{it:.0}")).into();
        let name = |it: &Value| Some(format!("{}-{}", it["topic"].as_str()?, it["partition"]));
        let names = Vec::from_iter(each(&row["partitions"]).filter_map(name));
        row["partitions"] = names.join(",").into();
        row
    });
    let fields =
        ["transactional_id", "state", "producer_id", "timeout_ms", "started", "partitions"];
    Ok(Report { text: table(&rows.collect(), &fields), json: json!({ "transactions": all }) })
}

/// Lists the open transactions in partitions, each with the id whose coordinator will end it. The
/// partitions are asked before and after the coordinators, so that a transaction that begins or ends
/// meanwhile is not taken for a hanging one.
fn with_ids(
    client: &mut Client,
    partitions: &[Partition],
) -> anyhow::Result<Vec<(OpenTransaction, Option<String>)>> {
    let (before, known) = (client.open_transactions(partitions)?, client.transactions()?);
    let mut open = client.open_transactions(partitions)?;
    open.retain(|it| {
        before
            .iter()
            .any(|old| (&old.partition, old.start_offset) == (&it.partition, it.start_offset))
    });
    let id = |open: &OpenTransaction| {
        let is_its = |it: &&Transaction| it.is_open() && it.producer_id == open.producer_id;
        known.iter().find(is_its).map(|it| it.id.clone())
    };
    Ok(open.into_iter().map(|it| (it.clone(), id(&it))).collect())
}

fn list_in(client: &mut Client, topic: &TopicScope) -> anyhow::Result<Report> {
    let partitions = partitions_of(client, std::slice::from_ref(topic))?;
    let open = Value::from_iter(with_ids(client, &partitions)?.into_iter().map(|(it, id)| {
        json!({
            "topic": it.partition.0,
            "partition": it.partition.1,
            "start_offset": it.start_offset.0,
            "producer_id": it.producer_id.0,
            "transactional_id": id,
        })
    }));
    let fields = ["topic", "partition", "start_offset", "producer_id", "transactional_id"];
    Ok(Report { text: table(&open, &fields), json: json!({ "transactions": open }) })
}

fn abort(client: &mut Client, id: &str) -> anyhow::Result<Report> {
    let (found, name) = (client.transaction(id)?, Quoted(id));
    ensure!(found.state == "Ongoing", "{name} has no transaction to abort; it is {}", found.state);
    client.fence(&found)?;
    let text = format!("Fenced the producer of {name}, which aborts its open transaction.\n");
    Ok(Report { text, json: json!({ "transactional_id": id }) })
}

fn abort_hanging(client: &mut Client, partition: Partition, offset: i64) -> anyhow::Result<Report> {
    let place = format!("offset {offset} of {}-{}", partition.0, partition.1);
    let mut open = with_ids(client, std::slice::from_ref(&partition))?.into_iter();
    let found = open.find(|(it, _)| it.start_offset.0 == offset);
    let (open, id) = found.with_context(|| format!("no open transaction starts at {place}"))?;
    if let Some(id) = id {
        // Its producer could still commit the records in its other partitions.
        bail!(
            "that transaction belongs to {}; abort it by that id, in all its partitions",
            Quoted(&id)
        );
    }
    client.write_abort_marker(&open)?;
    let json = json!({ "topic": partition.0, "partition": partition.1, "start_offset": offset });
    Ok(Report { text: format!("Aborted the transaction that starts at {place}.\n"), json })
}
