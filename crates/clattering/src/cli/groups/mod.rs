//! `clattering groups`.

mod control;
mod delete;
mod describe;
pub mod explain;
mod reset;

use std::num::NonZeroUsize;

use clap::{Args, Subcommand};

use super::args::GroupId;
use super::http::HttpArg;
use super::output::{ClosedPipe, Format, Watch, each};
use super::server::Server;

#[derive(Args)]
pub struct GroupsArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    format: Format,
}

#[derive(Subcommand)]
enum Action {
    /// List the groups
    List(Watch),
    /// Show a group's members, commits and lag
    Describe {
        #[command(flatten)]
        group: GroupId,
        #[command(flatten)]
        watch: Watch,
    },
    /// Tell why a group rebalanced, what that waited for, and what moved
    Why {
        #[command(flatten)]
        group: GroupId,
        /// Only the last so many rebalances
        #[arg(long, value_name = "N", default_value = "20")]
        last: NonZeroUsize,
        #[command(flatten)]
        http: HttpArg,
        #[command(flatten)]
        watch: Watch,
    },
    /// Name what is wrong with a group, and how to mend it; exit with 3 if anything is
    Doctor {
        #[command(flatten)]
        group: GroupId,
        /// How long a partition may stand still; an open transaction gets a third of it
        #[arg(long, value_name = "SECONDS", default_value_t = 30)]
        patience_seconds: u64,
        #[command(flatten)]
        http: HttpArg,
        #[command(flatten)]
        watch: Watch,
    },
    /// Stop a running group from reading, until it is resumed
    Pause(control::PauseArgs),
    /// Let a paused group read again
    Resume(control::PauseArgs),
    /// Move a group's commits, or copy another's, with --live while it runs; a dry run unless --execute
    ResetOffsets(reset::ResetArgs),
    /// Step over the next record of a partition; a dry run unless --execute
    Skip(control::SkipArgs),
    /// Delete a group that has no members, and its commits
    Delete(delete::DeleteArgs),
    /// Delete a group's commits in one topic
    DeleteOffsets(delete::DeleteOffsetsArgs),
}

/// The doctor has found a problem, and has already printed it.
#[derive(Debug, thiserror::Error)]
#[error("the doctor has findings")]
pub struct ProblemsFound;

pub fn run(GroupsArgs { action, server, format }: GroupsArgs) -> anyhow::Result<()> {
    match action {
        Action::List(watch) => {
            let mut client = server.connect()?;
            watch.show(&format, || describe::list(&mut client))
        }
        Action::Describe { group, watch } => {
            let mut client = server.connect()?;
            watch.show(&format, || describe::describe(&mut client, group.get()))
        }
        Action::Why { group, last, http, watch } => {
            let api = http.find(&server)?;
            watch.show(&format, || explain::why(&api, group.get(), last.get()))
        }
        Action::Doctor { group, patience_seconds, http, watch } => {
            let api = http.find(&server)?;
            let mut has_problems = false;
            let shown = watch.show(&format, || {
                let report = explain::doctor(&api, group.get(), patience_seconds)?;
                has_problems = each(&report.json["findings"]).next().is_some();
                Ok(report)
            });
            match shown {
                Err(failure) if !failure.is::<ClosedPipe>() => Err(failure),
                _ if has_problems => Err(ProblemsFound.into()),
                _ => Ok(()),
            }
        }
        Action::Pause(args) => format.show(&control::pause(&server, &args)?),
        Action::Resume(args) => format.show(&control::resume(&server, &args)?),
        Action::ResetOffsets(args) => format.show(&reset::run(&server, &args)?),
        Action::Skip(args) => format.show(&control::skip(&server, &args)?),
        Action::Delete(args) => format.show(&delete::group(&mut server.connect()?, &args)?),
        Action::DeleteOffsets(args) => {
            format.show(&delete::offsets(&mut server.connect()?, &args)?)
        }
    }
}
