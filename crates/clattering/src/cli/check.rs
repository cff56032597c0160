//! `clattering check`: verifies a stopped broker's data directory, and repairs it if asked to.

use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;
use clattering_log::{DataDir, DiskFs, Finding, Mode, Remedy, Report, check};

use super::output::print;
use super::serve::DEFAULT_DATA_DIR;

const REPLACE: &str = "start this node with an empty data directory, and it copies the others";

#[derive(Args)]
pub struct CheckArgs {
    /// The directory, which no broker may be using
    #[arg(long, env = "CLATTERING_DATA_DIR", value_name = "DIR", default_value = DEFAULT_DATA_DIR)]
    data_dir: PathBuf,

    /// The same
    #[arg(value_name = "DIR")]
    alone: Option<PathBuf>,

    /// Take damaged bytes out of the segments, and keep them in files that end in .removed
    #[arg(long)]
    repair: bool,
}

pub fn run(args: CheckArgs) -> anyhow::Result<()> {
    let dir =
        DataDir::open_existing(DiskFs::durable()?.into_fs(), &args.alone.unwrap_or(args.data_dir))?;
    let is_replica = dir.mode() == Mode::Cluster;
    ensure!(
        !(is_replica && args.repair),
        "a repaired replica would differ from the others: {REPLACE}"
    );
    let Report { partitions, batches, bytes, findings } = check(&dir, args.repair)?;
    let mut text = String::new();
    for Finding { what, remedy } in &findings {
        let outlook = match remedy {
            Remedy::NextStart => "this is no damage, and the next start deals with it".to_owned(),
            Remedy::NeedsRepair | Remedy::None if is_replica => REPLACE.to_owned(),
            Remedy::NeedsRepair => "restore a backup, or give that up with --repair".to_owned(),
            Remedy::Repaired(Some(kept)) => format!("repaired; what was removed is in {kept:?}"),
            Remedy::Repaired(None) => "repaired".to_owned(),
            Remedy::None => "--repair cannot mend this".to_owned(),
        };
        text += &format!("{what}\n  {outlook}\n");
    }
    print(
        text + &format!(
            "checked {batches} batch(es), {bytes} bytes, in {partitions} partition(s)\n"
        ),
    )?;
    let left = findings
        .iter()
        .filter(|it| matches!(it.remedy, Remedy::NeedsRepair | Remedy::None))
        .count();
    ensure!(left == 0, "the data directory has {left} fault(s)");
    Ok(())
}
