//! The binary's allocator, and the task that makes it return freed memory to the system.
//!
//! By itself, mimalloc returns memory only in the course of later allocations, and only a page's own
//! thread can tell that the page is empty. So a broker that fell idle would stay near its peak.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::sleep;

/// glibc's allocator keeps the small blocks that each thread has once used, and gives large buffers
/// back too soon. mimalloc does neither.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUND_INTERVAL: Duration = Duration::from_secs(15);

/// This counts the rounds. Each worker thread collects once in each.
static ROUND: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static COLLECTED_ROUND: Cell<usize> = const { Cell::new(0) };
}

/// The runtime must call this on each worker thread that is about to sleep.
pub fn collect_if_due() {
    let round = ROUND.load(Relaxed);
    if COLLECTED_ROUND.replace(round) != round {
        // SAFETY: The function has no precondition.
        #[allow(unsafe_code, reason = "no crate wraps this call safely")]
        unsafe {
            libmimalloc_sys::mi_collect(true);
        }
    }
}

/// Starts a round at intervals.
pub async fn return_freed_memory() {
    loop {
        sleep(ROUND_INTERVAL).await;
        ROUND.fetch_add(1, Relaxed);
        // Tokio cannot wake a certain worker, but each that finds a task wakes another.
        for _ in 0..Handle::current().metrics().num_workers() {
            tokio::spawn(async { collect_if_due() });
        }
    }
}
