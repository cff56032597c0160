//! The command line. Each failure ends as one line on standard error.

mod acls;
mod allocator;
mod args;
mod check;
mod cluster;
mod configs;
mod consume;
mod controllers;
mod demo;
#[cfg_attr(windows, path = "drill/unsupported.rs")]
mod drill;
mod encoder;
mod fixture;
mod groups;
mod http;
mod https;
mod import;
mod output;
mod passwords;
mod platform;
mod produce;
mod quotas;
mod record_json;
mod registry;
mod schemas;
mod serve;
mod serve_args;
mod server;
mod topics;
mod transactions;
mod users;

use std::env;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::output::ClosedPipe;
use self::serve::ServeCommand;

/// The exit code when the doctor or a drill has found a problem, or a schema is incompatible.
const PROBLEMS_FOUND: u8 = 3;

/// A broker that speaks Kafka's wire protocol, built around consumer groups.
#[derive(Parser)]
#[command(name = "clattering", version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: ServeCommand,
}

#[derive(Subcommand)]
enum Command {
    /// Run a broker (the default)
    Serve(Box<ServeCommand>),
    /// Run a cluster on this machine, or see to the nodes of any
    Cluster(Box<cluster::ClusterArgs>),
    /// Run a broker or a cluster for one test, until standard input closes
    Fixture(Box<fixture::FixtureArgs>),
    /// Run a broker with a group whose members come and go, and tell each rebalance
    Demo(demo::DemoArgs),
    /// Put copies of your consumer through failures, and tell whether it loses records
    Drill(Box<drill::DrillArgs>),
    /// Clean up after a drill, however it ends
    #[command(hide = true)]
    DrillGuard(drill::GuardArgs),
    /// List, create, describe and delete topics, add partitions, and delete records
    Topics(topics::TopicsArgs),
    /// See what groups do and why, and manage them
    Groups(groups::GroupsArgs),
    /// Show and change the settings of topics, groups and brokers
    Configs(configs::ConfigsArgs),
    /// List, create and delete users, and change their passwords
    Users(users::UsersArgs),
    /// List, create and delete ACLs
    Acls(Box<acls::AclsArgs>),
    /// List, set and remove quotas
    Quotas(quotas::QuotasArgs),
    /// List and abort transactions
    Transactions(transactions::TransactionsArgs),
    /// List, show, register, check and compare schemas
    Schemas(schemas::SchemasArgs),
    /// Write each line of standard input as a record
    Produce(produce::ProduceArgs),
    /// Print or search the records of a topic
    Consume(consume::ConsumeArgs),
    /// Copy topics, commits and schemas from a running Kafka, and keep every offset
    Import(Box<import::ImportArgs>),
    /// Verify a stopped broker's data, and repair it if asked to
    Check(check::CheckArgs),
    /// Exit with 0 if the broker is ready, and else with 1
    Health(http::HealthArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

pub fn run() -> ExitCode {
    let matches = ignore_empty_variables(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let matches = matches.subcommand().map_or(&matches, |(_, matches)| matches);
    let outcome = match cli.command.unwrap_or(Command::Serve(Box::new(cli.serve))) {
        Command::Serve(args) => serve::run(*args, matches),
        Command::Cluster(args) => cluster::run(*args, matches),
        Command::Fixture(args) => fixture::run(*args),
        Command::Demo(args) => demo::run(args),
        Command::Drill(args) => drill::run(*args),
        Command::DrillGuard(args) => drill::guard(args),
        Command::Topics(args) => topics::run(args),
        Command::Groups(args) => groups::run(args),
        Command::Configs(args) => configs::run(args),
        Command::Users(args) => users::run(args),
        Command::Acls(args) => acls::run(*args),
        Command::Quotas(args) => quotas::run(args),
        Command::Transactions(args) => transactions::run(args),
        Command::Schemas(args) => schemas::run(args),
        Command::Produce(args) => produce::run(args),
        Command::Consume(args) => consume::run(args),
        Command::Import(args) => import::run(*args),
        Command::Check(args) => check::run(args),
        Command::Health(args) => http::health(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "clattering", &mut script);
            output::print(script)
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) if error.is::<groups::ProblemsFound>() => PROBLEMS_FOUND.into(),
        Err(error) if error.is::<schemas::Incompatible>() => PROBLEMS_FOUND.into(),
        #[cfg(unix)]
        Err(error) if error.is::<drill::BrokenPromise>() => PROBLEMS_FOUND.into(),
        Err(error) => {
            // If standard error is closed, only the exit code reports the failure.
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Compose files and shells often set a variable to nothing to leave it unset.
fn ignore_empty_variables(command: clap::Command) -> clap::Command {
    let command = command.mut_args(|arg| match arg.get_env().and_then(env::var_os) {
        Some(value) if value.is_empty() => arg.env(None),
        _ => arg,
    });
    command.mut_subcommands(ignore_empty_variables)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(command: &clap::Command, path: &str) -> String {
        let shown = command.get_arguments().filter(|arg| !arg.is_hide_set());
        let mut lines = Vec::from_iter(shown.map(|arg| {
            let long = arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default());
            let names = long
                .map(|name| format!("--{name}"))
                .chain(arg.get_short().map(|it| format!("-{it}")));
            let mut words = Vec::from_iter(names);
            if arg.get_action().takes_values() {
                let choices = Vec::from_iter(
                    arg.get_possible_values().iter().map(|it| it.get_name().to_owned()),
                );
                let value =
                    arg.get_value_names().map_or(arg.get_id().to_string(), |it| it[0].to_string());
                words.push(if choices.is_empty() { value } else { choices.join("|") });
                words
                    .extend(arg.get_default_values().iter().map(|it| format!("={}", it.display())));
            }
            words.extend(arg.get_env().map(|it| format!("${}", it.display())));
            format!("    {}\n", words.join(" "))
        }));
        lines.sort();
        let below = command
            .get_subcommands()
            .filter(|it| !it.is_hide_set())
            .map(|it| describe(it, &format!("{path} {}", it.get_name())));
        format!("{path}\n{}{}", lines.concat(), String::from_iter(below))
    }

    /// A line of `flags.txt` may be added, but none may be removed or changed.
    #[test]
    fn the_flags_are_those_that_were_released() {
        expect_test::expect_file!["flags.txt"].assert_eq(&describe(&Cli::command(), "clattering"));
    }
}
