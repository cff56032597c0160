//! `clattering quotas`.

use clap::{Args, Subcommand};
use clattering_client::{Client, QuotaEntity};
use clattering_protocol::Printable;
use serde_json::{Value, json};

use super::args::{self, ArgError};
use super::output::{Format, Report, table};
use super::server::Server;

/// This name stands for the default user, client id or address.
const DEFAULT: &str = "*";

#[derive(Args)]
pub struct QuotasArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    format: Format,
}

#[derive(Subcommand)]
enum Action {
    /// List the quotas
    List,
    /// Set producer_byte_rate, consumer_byte_rate, request_percentage, controller_mutation_rate or connection_creation_rate
    Set {
        #[command(flatten)]
        entity: Entity,
        #[arg(value_name = "KEY=NUMBER", required = true, value_parser = parse_quota)]
        values: Vec<(String, f64)>,
    },
    /// Remove quotas
    Unset {
        #[command(flatten)]
        entity: Entity,
        #[arg(value_name = "KEY", required = true)]
        names: Vec<String>,
    },
}

#[derive(Args)]
#[group(required = true)]
struct Entity {
    /// A user, or * for each user without a quota of its own
    #[arg(long, value_name = "NAME")]
    for_user: Option<String>,
    /// A client id, or * for each client id without a quota of its own
    #[arg(long, value_name = "ID")]
    for_client_id: Option<String>,
    /// An IP address, or * for each address without a quota of its own
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["for_user", "for_client_id"])]
    for_ip: Option<String>,
}

impl Entity {
    fn get(self) -> QuotaEntity {
        // A quota is for a user's name, which is the principal of an ACL without its type.
        let user = self.for_user.map(|it| it.strip_prefix("User:").unwrap_or(&it).to_owned());
        let parts = [("user", user), ("client-id", self.for_client_id), ("ip", self.for_ip)];
        let given = parts.into_iter().filter_map(|(kind, name)| Some((kind.to_owned(), name?)));
        given.map(|(kind, name)| (kind, Some(name).filter(|it| it != DEFAULT))).collect()
    }
}

fn parse_quota(text: &str) -> Result<(String, f64), ArgError> {
    let (key, value) = args::pair(text)?;
    let value = value.trim().parse().ok().filter(|it: &f64| it.is_finite());
    Ok((key, value.ok_or(ArgError::Quota)?))
}

pub fn run(QuotasArgs { action, server, format }: QuotasArgs) -> anyhow::Result<()> {
    let client = &mut server.connect()?;
    let (entity, changes, verb): (_, Vec<_>, _) = match action {
        Action::List => return format.show(&list(client)?),
        Action::Set { entity, values } => {
            (entity, values.into_iter().map(|(key, value)| (key, Some(value))).collect(), "Set")
        }
        Action::Unset { entity, names } => {
            (entity, names.into_iter().map(|key| (key, None)).collect(), "Unset")
        }
    };
    client
        .change_quotas(&entity.get(), &Vec::from_iter(changes.iter().map(|it| (&*it.0, it.1))))?;
    let names = Vec::from_iter(changes.into_iter().map(|it| it.0));
    let text = format!("{verb} {}.\n", Printable::of(&names.join(", ")));
    format.show(&Report { text, json: json!({ "names": names }) })
}

fn list(client: &mut Client) -> anyhow::Result<Report> {
    let mut quotas = Vec::new();
    for (entity, values) in client.quotas()? {
        let name = |kind| entity.get(kind).map(|it| it.as_deref().unwrap_or(DEFAULT));
        quotas.extend(values.into_iter().map(|(key, value)| {
            let value = if value.fract() == 0.0 { json!(value as i64) } else { json!(value) };
            json!({ "user": name("user"), "client_id": name("client-id"), "ip": name("ip"), "quota": key, "value": value })
        }));
    }
    let quotas = Value::from(quotas);
    let text = table(&quotas, &["user", "client_id", "ip", "quota", "value"]);
    Ok(Report { text, json: json!({ "quotas": quotas }) })
}
