//! Measures Clattering and Apache Kafka in turn, and prints the comparison as Markdown.
//!
//! A [`Row`] names the figures that it shows, and an [`Experiment`] yields figures from one running
//! broker. Only the experiments that the chosen rows need are run. A missed target is a result;
//! only a run that proves nothing, because one of its checks failed, makes the exit status 1.

mod admin;
mod broker;
mod commits;
mod data;
mod docs_page;
mod embedded;
mod experiment;
mod large_group;
mod ownership;
mod report;
mod rows;
mod samples;
mod small_group;
mod traffic;

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use crate::broker::{SCRATCH, Subject};
use crate::experiment::{Environment, Experiment};
use crate::report::Results;
use crate::rows::Row;
use crate::samples::Metric;

/// Measures Clattering beside Apache Kafka. docs/performance.md gives the method.
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Args {
    /// The rows to measure [default: all]
    #[arg(value_name = "ROW", ignore_case = true)]
    rows: Vec<Row>,
    /// Seeds the phases of heartbeats and the moments of joins
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Leaves Kafka out, as for a profile
    #[arg(long, conflicts_with = "update_docs")]
    without_kafka: bool,
    /// Puts the lines into docs/performance.md, and draws its chart anew
    #[arg(long)]
    update_docs: bool,
    /// `cargo bench` passes this, and `cargo test --all-targets` does not.
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let args = Args::parse();
    if !args.bench {
        return Ok(ExitCode::SUCCESS);
    }
    let lines = rows::lines(&args.rows);
    let mut plan: BTreeMap<Subject, BTreeSet<Experiment>> = BTreeMap::new();
    for source in lines.iter().flat_map(rows::Line::sources) {
        plan.entry(source.subject).or_default().insert(source.experiment);
    }
    plan.retain(|subject, _| !(args.without_kafka && subject.is_kafka()));

    // Returning at a signal drops the run, which stops its broker and removes its files.
    let mut terminate = signal(SignalKind::terminate())?;
    let results = tokio::select! {
        results = run(plan, args.seed) => results?,
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
    };
    println!("{}, seed {}.\n", report::machine()?, args.seed);
    let table = results.table(&lines);
    print!("{table}");
    if args.update_docs {
        docs_page::update(&table)?;
    }
    Ok(if results.cover(&lines) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn run(plan: BTreeMap<Subject, BTreeSet<Experiment>>, seed: u64) -> Result<Results> {
    // The files are removed only at the end, so that no broker shares the disk with the removal of
    // another's files.
    let files = TempDir::with_prefix_in("bench-", SCRATCH)?;
    let mut results = Results::default();
    for (subject, experiments) in plan {
        eprintln!("{subject}");
        let mut environment = Environment::new(subject, files.path(), seed);
        for experiment in experiments {
            eprintln!("  {experiment}");
            let top_rate = results.median(Subject::Kafka, Experiment::Latency, Metric::TopRate);
            match experiment.run(&mut environment, top_rate).await {
                Ok(samples) => results.add(subject, experiment, samples),
                Err(error) => eprintln!("    invalid: {error:#}"),
            }
        }
    }
    Ok(results)
}
