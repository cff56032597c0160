//! `clattering schemas`.

mod read;
mod register;

use clap::{Args, Subcommand};

use self::register::Candidate;
use super::output::{ClosedPipe, Format};
use super::registry::{RegistryArgs, Version};
use super::server::Server;

#[derive(Args)]
pub struct SchemasArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    registry: RegistryArgs,
    #[command(flatten)]
    server: Server,
}

#[derive(Subcommand)]
enum Action {
    /// List the subjects with their latest versions, or all versions of one subject
    List {
        /// The subject whose versions to list
        subject: Option<String>,
    },
    /// Print a schema
    Show {
        /// The subject, such as orders-value
        #[arg(required_unless_present = "id")]
        subject: Option<String>,
        /// The version's number
        #[arg(default_value = "latest")]
        version: Version,
        /// Print the schema that has this id
        #[arg(long, value_name = "N", conflicts_with = "subject")]
        id: Option<i32>,
    },
    /// Add a file as a subject's next version; exit with 3 if it is incompatible
    Register(Candidate),
    /// Tell whether a file is compatible with a subject; exit with 3 if it is not
    Check(Candidate),
    /// Tell what changed between two versions of a subject
    Compare {
        /// The subject, such as orders-value
        subject: String,
        /// The old version [default: the one before the new version]
        old: Option<Version>,
        /// The new version
        #[arg(default_value = "latest")]
        new: Version,
    },
}

/// The schema breaks its subject's compatibility level, and the reasons are already printed.
#[derive(Debug, thiserror::Error)]
#[error("the schema is incompatible")]
pub struct Incompatible;

pub fn run(SchemasArgs { action, format, registry, server }: SchemasArgs) -> anyhow::Result<()> {
    let registry = registry.find(&server)?;
    let report = match action {
        Action::List { subject: None } => read::subjects(&registry),
        Action::List { subject: Some(subject) } => read::versions(&registry, &subject),
        Action::Show { id: Some(id), .. } => read::show_id(&registry, id),
        Action::Show { subject, version, .. } => {
            read::show(&registry, &subject.unwrap_or_default(), version)
        }
        Action::Register(candidate) => register::register(&registry, &candidate),
        Action::Check(candidate) => register::check(&registry, &candidate),
        Action::Compare { subject, old, new } => read::compare(&registry, &subject, old, new),
    }?;
    match format.show(&report) {
        Err(failure) if !failure.is::<ClosedPipe>() => Err(failure),
        _ if report.json["compatible"] == false => Err(Incompatible.into()),
        _ => Ok(()),
    }
}
