//! Finds the binary under test. It is `CLATTERING_BIN` if that is set, and otherwise this module
//! builds it once for each run.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::process::{CommandError, output_of};

static BINARY: LazyLock<Result<PathBuf, CommandError>> =
    LazyLock::new(|| env::var_os("CLATTERING_BIN").map_or_else(build, |path| Ok(path.into())));

pub(crate) fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this package is inside the checkout")
}

/// Makes a command for the binary, without the developer's own `CLATTERING_*` variables.
pub fn command() -> Command {
    command_through(&[])
}

pub(crate) fn command_through(launcher: &[String]) -> Command {
    let binary = BINARY.as_ref().unwrap_or_else(|error| panic!("the build failed:\n{error}"));
    let mut words = launcher.iter().map(Path::new).chain([&**binary]);
    let mut command = Command::new(words.next().expect("there is the binary"));
    command.args(words);
    remove_variables(&mut command, &["CLATTERING_"]);
    command
}

/// Returns Cargo's `TARGET/PROFILE` directory.
pub(crate) fn profile_dir() -> PathBuf {
    let test = env::current_exe().expect("the test knows its own path");
    test.ancestors().nth(2).expect("a test runs from TARGET/PROFILE/deps").to_owned()
}

fn build() -> Result<PathBuf, CommandError> {
    let profile_dir = profile_dir();
    let target_dir = profile_dir.parent().expect("a test runs from TARGET/PROFILE/deps");
    let profile = profile_dir.file_name().filter(|name| *name != "debug").unwrap_or("dev".as_ref());

    // With `--workspace` and `--examples`, cargo picks the features of `cargo test --workspace`,
    // dev-dependencies included, and so compiles nothing a second time.
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--workspace", "--examples", "--bin", "clattering"]);
    cargo.arg("--target-dir").arg(target_dir).arg("--profile").arg(profile);
    // Cargo sets these for the running test, and build scripts that watch them would run again.
    remove_variables(&mut cargo, &["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"]);
    output_of(cargo.current_dir(checkout()))?;
    Ok(profile_dir.join("clattering"))
}

fn remove_variables(command: &mut Command, prefixes: &[&str]) {
    for (name, _) in env::vars_os() {
        if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
}
