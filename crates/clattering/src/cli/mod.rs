//! The command line. Each failure ends as one line on standard error.

mod http;
mod serve;
mod serve_args;

use std::env;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::serve_args::ServeArgs;

/// A broker that speaks Kafka's wire protocol, built around consumer groups.
#[derive(Parser)]
#[command(name = "clattering", version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: ServeArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Run a broker (the default)
    Serve(ServeArgs),
    /// Exit with 0 if the broker is ready, and else with 1
    Health(http::HealthArgs),
}

pub fn run() -> ExitCode {
    let matches = ignore_empty_variables(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let matches = matches.subcommand().map_or(&matches, |(_, matches)| matches);
    let outcome = match cli.command.unwrap_or(Command::Serve(cli.serve)) {
        Command::Serve(args) => args.choose_storage(matches).and_then(serve::run),
        Command::Health(args) => http::health(args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // With standard error closed, the exit code is all that can be said.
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
