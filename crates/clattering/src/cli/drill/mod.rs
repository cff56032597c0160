//! `clattering drill`: puts copies of a user's consumer through failures, and judges what they did.
//!
//! `plan` chooses the blows. `director` and `blows` deal them, using `broker`, `copies`, `workload`
//! and `observation`, and gather the `evidence`. `verdict`, `causes` and `story` are pure functions
//! of that evidence, and `report` formats their result. `share_group` has what differs for a share
//! group. Only `unix` knows the operating system.

mod args;
mod blows;
mod broker;
mod causes;
mod copies;
mod copy_output;
mod director;
mod evidence;
mod observation;
mod plan;
mod report;
mod share_group;
mod story;
#[cfg(test)]
mod tests;
mod unix;
mod verdict;
mod workload;

use std::fs::File;
use std::io::Write;

use anyhow::{Context, bail};

pub use self::args::DrillArgs;
use self::director::Director;
use self::plan::Plan;
use self::report::Summary;
pub use self::unix::{GuardArgs, guard};
use self::verdict::Outcome;
use super::output::{ClosedPipe, Report};

/// The report has said how the promise was broken, so only the exit code remains.
#[derive(Debug, thiserror::Error)]
#[error("the application broke its promise")]
pub struct BrokenPromise;

pub fn run(args: DrillArgs) -> anyhow::Result<()> {
    args.check()?;
    // The file is emptied first, so that a drill that dies leaves no earlier drill's verdict.
    let junit = args.junit.as_ref().map(|path| {
        File::create(path).with_context(|| format!("cannot create {}", path.display()))
    });
    let junit = junit.transpose()?;
    let mut plan = Plan::new(args.seed.unwrap_or_else(|| fastrand::u64(..1_000_000)), &args.skip);
    let evidence = Director::start(&args, &mut plan)?.run();
    let verdict = verdict::judge(&evidence, args.expect);
    let summary = Summary::new(&args, &plan, &evidence, &verdict);
    if let Some(mut file) = junit {
        file.write_all(summary.junit().as_bytes()).context("cannot write the JUnit report")?;
    }
    match args.format.show(&Report { json: summary.json(), text: summary.text() }) {
        // The exit code gives the verdict even if nobody reads the report.
        Err(error) if !error.is::<ClosedPipe>() => return Err(error),
        _ => {}
    }
    match verdict.outcome {
        Outcome::Passed => Ok(()),
        Outcome::Failed => Err(BrokenPromise.into()),
        Outcome::Incomplete(reason) => bail!(reason),
    }
}
