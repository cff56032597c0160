//! The `clattering` command.

mod cli;

use std::process::ExitCode;

/// glibc's allocator keeps what each thread has once used, and gives large buffers back too soon.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::run()
}
