//! libFuzzer's entry. `FUZZ_TARGET` picks the target, whose seeds are put in `FUZZ_CORPUS`.

#![no_main]

mod batches;
mod frames;
mod recovery;
mod settings;
mod stored;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

/// It panics at a fault.
type Run = fn(&[u8]);

static TARGET: LazyLock<Run> = LazyLock::new(|| {
    let (run, seeds): (Run, _) = match env::var("FUZZ_TARGET").as_deref() {
        Ok("batches") => (batches::run, batches::seeds()),
        Ok("frames") => (frames::run, frames::seeds()),
        Ok("recovery") => (recovery::run, recovery::seeds()),
        Ok("settings") => (settings::run, settings::seeds()),
        Ok("stored") => (stored::run, stored::seeds()),
        other => panic!("FUZZ_TARGET: {other:?}"),
    };
    if let Some(corpus) = env::var_os("FUZZ_CORPUS").map(PathBuf::from) {
        for (number, seed) in seeds.iter().enumerate() {
            fs::write(corpus.join(format!("seed-{number}")), seed).expect("the corpus is writable");
        }
    }
    run
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&TARGET); }, |input: &[u8]| TARGET(input));
