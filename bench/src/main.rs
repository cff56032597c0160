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
mod many_groups;
mod ownership;
mod report;
mod rows;
mod samples;
mod small_group;
mod statistics;
mod traffic;
mod turns;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, bail};
use clap::Parser;
use futures_util::future::join_all;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Mutex;

use crate::report::Results;
use crate::rows::{Line, Row, Source};
use crate::turns::Turn;

/// Measures Clattering beside Apache Kafka. docs/performance.md gives the method.
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Args {
    /// The rows to measure [default: all]
    #[arg(value_name = "ROW", ignore_case = true)]
    rows: Vec<Row>,
    /// Measures the main costs of one node, without Kafka, in under five minutes
    #[arg(long, conflicts_with_all = ["rows", "update_docs"])]
    quick: bool,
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
    /// With this flag, the process is the bare server. The bare server leaves the directory empty.
    #[arg(long, hide = true)]
    data_dir: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let args = Args::parse();
    if args.data_dir.is_some() {
        data::serve_frames().await?;
    }
    if !args.bench {
        return Ok(ExitCode::SUCCESS);
    }
    // Returning at a signal drops the run, which stops its brokers and removes their files.
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        is_valid = run(&args) => Ok(if is_valid? { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
    }
}

/// Measures and prints each row, and says whether all runs were valid.
async fn run(args: &Args) -> Result<bool> {
    println!("{}, seed {}.\n\n{}", report::machine()?, args.seed, report::HEADER);
    let (mut results, mut is_valid) = (Results::default(), true);
    for row in Row::selected(if args.quick { &Row::QUICK } else { &args.rows }) {
        let (mut lines, start) = (row.lines(), Instant::now());
        lines.retain(|line| !line.needs_kafka() || !(args.without_kafka || args.quick));
        measure(&lines, args.seed, &mut results).await;
        eprintln!("{row:?} took {} s", start.elapsed().as_secs());
        let table = results.table(&lines);
        print!("{table}");
        if args.update_docs {
            docs_page::update(&table)?;
        }
        is_valid &= results.cover(&lines);
    }
    Ok(is_valid)
}

/// Runs the experiments that the lines of one row need, unless an earlier row has run them.
async fn measure(lines: &[Line], seed: u64, results: &mut Results) {
    let machine = Mutex::default();
    for line in lines {
        // Experiments that take turns run with those that they are compared with. The others run one
        // after another, in the order of their subjects.
        let alone = !line.ours.experiment.takes_turns();
        let is_related =
            |other: &Line| other.sources().any(|it| line.sources().any(|own| own == it));
        let together = lines.iter().filter(|it| alone || is_related(it));
        let sources: BTreeSet<_> =
            together.flat_map(Line::sources).filter(|it| !results.has_run(*it)).collect();
        let runs = sources.iter().map(async |&Source { subject, experiment }| {
            let mut turn = Turn::first(subject, &machine).await;
            eprintln!("{subject}: {experiment}");
            experiment.run(&mut turn, seed).await
        });
        for (source, outcome) in sources.iter().zip(join_all(runs).await) {
            results.add(*source, outcome);
        }
    }
}
