//! `clattering configs`: the settings of topics, groups and brokers.

use anyhow::ensure;
use clap::{Args, Subcommand};
use clattering_client::{Client, ConfigResource};
use clattering_metadata::Source;
use clattering_protocol::{Printable, Quoted};
use serde_json::{Value, json};

use super::args;
use super::output::{Format, Report, each, table};
use super::server::{Server, warn_without_majority};

#[derive(Args)]
pub struct ConfigsArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    format: Format,
}

#[derive(Subcommand)]
enum Action {
    /// Show the values that are in force, and where each comes from
    Describe {
        #[command(flatten)]
        owner: Owner,
        /// Only these settings
        #[arg(value_name = "KEY")]
        names: Vec<String>,
        /// Leave out the settings that have their default
        #[arg(long)]
        changed: bool,
    },
    /// Change settings
    Set {
        #[command(flatten)]
        owner: Owner,
        #[arg(value_name = "KEY=VALUE", required = true, value_parser = args::pair)]
        values: Vec<(String, String)>,
    },
    /// Remove values, so that the inherited ones apply again
    Unset {
        #[command(flatten)]
        owner: Owner,
        #[arg(value_name = "KEY", required = true)]
        names: Vec<String>,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Owner {
    /// Those of a topic
    #[arg(long, value_name = "TOPIC")]
    topic: Option<String>,
    /// Those of a group
    #[arg(long, value_name = "GROUP")]
    group: Option<String>,
    /// Those of one broker
    #[arg(long, value_name = "ID")]
    broker: Option<i32>,
    /// Those that are set for all brokers while they run
    #[arg(long)]
    cluster: bool,
}

impl Owner {
    /// Returns the resource, and its name in a sentence.
    fn get(&self) -> (ConfigResource<'_>, String) {
        match (&self.topic, &self.group, self.broker) {
            (Some(name), ..) => (ConfigResource::Topic(name), format!("topic {}", Quoted(name))),
            (_, Some(id), _) => (ConfigResource::Group(id), format!("group {}", Quoted(id))),
            (.., Some(id)) => (ConfigResource::Broker(id), format!("broker {id}")),
            _ => (ConfigResource::Cluster, "the cluster".to_owned()),
        }
    }
}

pub fn run(ConfigsArgs { action, server, format }: ConfigsArgs) -> anyhow::Result<()> {
    let client = &mut server.connect()?;
    format.show(&match action {
        Action::Describe { owner, names, changed } => describe(client, &owner, &names, changed)?,
        Action::Set { owner, values } => {
            let changes = values.iter().map(|(name, value)| (&**name, Some(&**value)));
            change(client, &owner, &Vec::from_iter(changes), "Set")?
        }
        Action::Unset { owner, names } => {
            // The broker takes the removal of a value that it does not have, and so would hide a typing mistake.
            check_known(client, &owner, &names)?;
            change(client, &owner, &Vec::from_iter(names.iter().map(|it| (&**it, None))), "Unset")?
        }
    })
}

fn check_known(client: &mut Client, owner: &Owner, names: &[String]) -> anyhow::Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let mut settings = client.settings(owner.get().0)?;
    // The cluster lists only the values that are set, and a broker lists all that can be.
    if owner.cluster
        && let Some(&id) = client.broker_ids()?.first()
    {
        settings.extend(client.settings(ConfigResource::Broker(id))?);
    }
    for name in names {
        let is_known = settings.iter().any(|it| it.name == *name);
        ensure!(is_known, "{} has no setting {}", owner.get().1, Quoted(name));
    }
    Ok(())
}

fn describe(
    client: &mut Client,
    owner: &Owner,
    names: &[String],
    only_changed: bool,
) -> anyhow::Result<Report> {
    warn_without_majority(client)?;
    check_known(client, owner, names)?;
    let mut settings = client.settings(owner.get().0)?;
    settings.retain(|it| names.is_empty() || names.contains(&it.name));
    settings.retain(|it| !only_changed || it.source != Source::Default as i8);
    let settings = Value::from_iter(settings.iter().map(|it| {
        json!({
            "name": it.name,
            "value": it.value,
            "source": source_name(it.source),
            "inherited_from": it.inherited_from,
            "sensitive": it.is_sensitive,
            "read_only": it.is_read_only,
        })
    }));
    let rows = each(&settings).cloned().map(|mut it| {
        if it["sensitive"] == true && it["source"] != "default" {
            it["value"] = "(hidden)".into();
        }
        it
    });
    let text = table(&rows.collect(), &["name", "source", "inherited_from", "value"]);
    Ok(Report { text, json: json!({ "configs": settings }) })
}

fn source_name(number: i8) -> &'static str {
    let names = [
        (Source::Topic, "topic"),
        (Source::Group, "group"),
        (Source::Broker, "broker"),
        (Source::ClusterDefault, "cluster"),
        (Source::Static, "static"),
        (Source::Default, "default"),
    ];
    names.into_iter().find(|it| it.0 as i8 == number).map_or("unknown", |it| it.1)
}

/// The report leaves the values out, because one may be a secret.
fn change(
    client: &mut Client,
    owner: &Owner,
    changes: &[(&str, Option<&str>)],
    verb: &str,
) -> anyhow::Result<Report> {
    let (resource, owner) = owner.get();
    client.change_settings(resource, changes)?;
    let names = Vec::from_iter(changes.iter().map(|it| it.0));
    let text = format!("{verb} {} for {owner}.\n", Printable::of(&names.join(", ")));
    Ok(Report { text, json: json!({ "names": names }) })
}
