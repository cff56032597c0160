//! Runs a story so that its seed decides everything that happens.
//!
//! | What could differ between two runs | What fixes it |
//! |---|---|
//! | Election timeouts, the order in `select!`, and the order of hash maps | [`getrandom`] |
//! | A global counter that tokio mixes into its seeds | Each run has a process of its own. |
//! | When disk work runs, and in which order | [`lockstep_runtime`] |
//! | The helper threads that work on many partitions at once | [`IMPOSSIBLE_STACK_BYTES`] |
//! | Timers, and the brokers' wall clock | Both follow tokio's paused clock. |
//!
//! Only Linux replays a story, because other systems get their random bytes from other functions.

use std::fs::File;
use std::io::{self, Read};
use std::process::{self, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Barrier, LazyLock, OnceLock};
use std::time::Duration;
use std::{env, fmt, panic, slice, thread};

use tokio::runtime::{Builder, Runtime};
use tokio::time::Instant;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

/// This variable tells a child process which story to run.
const STORY_VARIABLE: &str = "CLUSTER_STORY";
/// With this variable set, a trace also lists each delivery on the network and each reply.
const TRACE_VARIABLE: &str = "CLUSTER_TRACE";
/// A child process is this test binary, told to run only the test that calls [`run_if_child`].
const CHILD_TEST: &str = "stories::nothing_acknowledged_is_lost_and_the_replicas_agree";
/// With this default for the size of a stack, only the threads that this module sets up can start.
/// The log then does the work of its helper threads on the thread that asks for it.
const IMPOSSIBLE_STACK_BYTES: u64 = 1 << 60;
const STACK_BYTES: usize = 8 << 20;
const FAILED: &str = "the story failed: ";

static SEED: OnceLock<u64> = OnceLock::new();

pub struct Run {
    pub trace: Vec<String>,
    /// This is the message of the panic that ended the story, if one did.
    pub failure: Option<String>,
}

/// Runs the story with this `name` in a child process.
pub fn run(name: &str, seed: u64, is_detailed: bool) -> Run {
    run_in(CHILD_TEST, name, seed, is_detailed)
}

/// Does the same for a story that another `test` gives to [`run_if_child`].
pub fn run_in(test: &str, name: &str, seed: u64, is_detailed: bool) -> Run {
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", test, "--nocapture"])
        .env(STORY_VARIABLE, format!("{name} {seed}"))
        .env("RUST_MIN_STACK", IMPOSSIBLE_STACK_BYTES.to_string())
        .envs(is_detailed.then_some((TRACE_VARIABLE, "1")))
        .output()
        .unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    let failure = log.split_once(FAILED).map(|(_, message)| message.trim().to_owned());
    let has_ended = failure.is_some() || log.ends_with("the story has ended\n");
    assert!(has_ended, "{log}\nthe process for seed {seed} ended with {}", output.status);
    // A broker measures its syncs on the real clock, and warns of a slow one.
    let trace = log.lines().filter(|line| !line.contains("the disk is slow"));
    Run { trace: trace.map(String::from).collect(), failure }
}

/// In a child process, runs `story` with the name and the seed that [`run`] was given, and exits.
pub fn run_if_child(story: impl AsyncFnOnce(&str, u64) + Send + 'static) {
    let Ok(wanted) = env::var(STORY_VARIABLE) else { return };
    let run = move || {
        let (name, seed) = wanted.split_once(' ').unwrap();
        let seed = *SEED.get_or_init(|| seed.parse().unwrap());
        start_trace();
        let runtime = lockstep_runtime();
        match panic::catch_unwind(panic::AssertUnwindSafe(|| runtime.block_on(story(name, seed)))) {
            Ok(()) => eprintln!("the story has ended"),
            Err(panic) => {
                let message = panic.downcast_ref::<String>().map(String::as_str);
                eprintln!("{FAILED}{}", message.or(panic.downcast_ref().copied()).unwrap_or(""));
            }
        }
        // Dropping the runtime would wait for a disk thread that never gets its turn.
        process::exit(0)
    };
    // A thread draws its random keys once, so the story needs a thread that has drawn none yet.
    thread::Builder::new().stack_size(STACK_BYTES).spawn(run).unwrap().join().unwrap()
}

/// Writes the log and every panic to standard error, each with its virtual time.
fn start_trace() {
    static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);
    let time: fn(&mut Writer<'_>) -> fmt::Result = |to| write!(to, "{:.3?}", STARTED.elapsed());
    let own_level = if env::var_os(TRACE_VARIABLE).is_some() { Level::DEBUG } else { Level::INFO };
    let levels = Targets::new()
        .with_default(Level::INFO)
        .with_target("openraft", LevelFilter::OFF)
        .with_target("simulation", own_level);
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(false);
    tracing_subscriber::registry().with(lines.with_timer(time)).with(levels).init();
    panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

/// Returns a runtime on a paused clock, whose tasks and whose disk work take turns.
///
/// Disk work waits until no task can run. One thread then does all of it in order and ends, while
/// the tasks wait.
fn lockstep_runtime() -> Runtime {
    static HAS_DISK_WORK: AtomicBool = AtomicBool::new(false);
    static TURN: Barrier = Barrier::new(2);
    Builder::new_current_thread()
        .enable_all()
        .start_paused(true)
        .max_blocking_threads(1)
        .thread_keep_alive(Duration::ZERO)
        .thread_stack_size(STACK_BYTES)
        // This is the only hook that tokio calls before `spawn_blocking` returns.
        .thread_name_fn(|| {
            HAS_DISK_WORK.store(true, Ordering::SeqCst);
            "disk".into()
        })
        .on_thread_start(|| _ = TURN.wait())
        .on_thread_stop(|| _ = TURN.wait())
        .on_thread_park(|| {
            if HAS_DISK_WORK.swap(false, Ordering::SeqCst) {
                // The first wait lets the disk thread start, and the second lasts until it stops.
                TURN.wait();
                TURN.wait();
            }
        })
        .build()
        .unwrap()
}

/// Replaces the C library's function in this test binary. The standard library, tokio and openraft
/// all seed themselves from it, and in a child process its bytes depend only on the story's seed.
///
/// # Safety
///
/// `buffer` must be valid for writes of `length` bytes.
#[allow(unsafe_code, reason = "neither hash maps nor stable tokio can be given a seed")]
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut u8, length: usize, _flags: u32) -> isize {
    if length > 0 {
        // SAFETY: The caller lends these bytes, and they are initialised before they are borrowed.
        let bytes = unsafe {
            buffer.write_bytes(0, length);
            slice::from_raw_parts_mut(buffer, length)
        };
        match SEED.get() {
            Some(&seed) => fastrand::Rng::with_seed(seed).fill(bytes),
            None => File::open("/dev/urandom").unwrap().read_exact(bytes).unwrap(),
        }
    }
    length as isize
}
