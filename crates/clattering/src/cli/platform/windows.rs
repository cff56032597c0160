//! Signals, limits and pipes on Windows.

use std::io;

use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};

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
