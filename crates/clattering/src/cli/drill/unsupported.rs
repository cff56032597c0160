//! Takes the place of the whole drill on Windows, which cannot freeze or signal a process group.

use std::ffi::OsString;

use anyhow::bail;
use clap::Args;

pub use self::{DrillArgs as GuardArgs, run as guard};

/// Any arguments are accepted, so that the refusal is the only error that the user sees.
#[derive(Args)]
pub struct DrillArgs {
    #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
    _arguments: Vec<OsString>,
}

pub fn run(_args: DrillArgs) -> anyhow::Result<()> {
    bail!("the drill needs Unix's signals, so it does not run on Windows: use Linux, WSL or macOS")
}
