//! Signals, limits and pipes on Linux and macOS.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Resource, getrlimit, setrlimit};
use signal_hook::consts::{SIGINT, SIGTERM};
use tokio::signal::unix::{SignalKind, signal};

/// Returns a future that ends at Ctrl-C or SIGTERM. Signals count from this call on.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Returns a flag that Ctrl-C or SIGTERM sets. A second signal ends the process at once.
pub fn stop_flag() -> io::Result<Arc<AtomicBool>> {
    let flag = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, flag.clone())?;
        signal_hook::flag::register(signal, flag.clone())?;
    }
    Ok(flag)
}

/// Returns a future that ends at SIGHUP, which a terminal sends when it closes.
pub fn hang_up() -> io::Result<impl Future<Output = ()>> {
    let mut hang_up = signal(SignalKind::hangup())?;
    Ok(async move { _ = hang_up.recv().await })
}

/// Raises the limit as far as the system allows, as the JVM does. If that fails, the broker works
/// within the lower limit.
pub fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    // macOS refuses more than this where the hard limit is unlimited.
    limit.current = limit.current.max(limit.maximum.or(Some(10_240)));
    if let Err(cause) = setrlimit(Resource::Nofile, limit) {
        tracing::debug!("cannot raise the limit on open files: {cause}");
    }
}

/// Returns `None` if there is no limit.
pub fn open_file_limit() -> Option<u64> {
    getrlimit(Resource::Nofile).current
}

/// Linux reports a closed pipe as an error. macOS reports it as a hang-up, and only if some event
/// is asked for.
pub fn is_stdout_closed() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::OUT)];
    let is_polled = poll(&mut watched, Some(&Default::default())).is_ok();
    is_polled && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}
