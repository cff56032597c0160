//! Signals, limits and pipes on Windows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, process, thread};

use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};

/// The code with which Windows ends a process at Ctrl-C.
const STATUS_CONTROL_C_EXIT: i32 = 0xC000_013A_u32.cast_signed();

/// Returns a future that ends at Ctrl-C or Ctrl-Break, or when the console closes. Signals count
/// from this call on.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate, mut close) = (ctrl_c()?, ctrl_break()?, ctrl_close()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = close.recv() => {}
        }
    })
}

/// Returns a flag that a [`stop_signal`] sets. A second signal ends the process at once.
pub fn stop_flag() -> io::Result<Arc<AtomicBool>> {
    let (flag, signal) = (Arc::<AtomicBool>::default(), stop_signal()?);
    let set = flag.clone();
    thread::spawn(move || {
        pollster::block_on(signal);
        let second = stop_signal();
        set.store(true, Ordering::Relaxed);
        if second.map(pollster::block_on).is_ok() {
            process::exit(STATUS_CONTROL_C_EXIT);
        }
    });
    Ok(flag)
}

/// Returns a future that never ends, since [`stop_signal`] already ends when the console closes.
pub fn hang_up() -> io::Result<impl Future<Output = ()>> {
    Ok(std::future::pending())
}

/// Windows has no such limit.
pub fn raise_open_file_limit() {}

pub fn open_file_limit() -> Option<u64> {
    None
}

/// Windows reports a closed pipe only to the next write.
pub fn is_stdout_closed() -> bool {
    false
}
