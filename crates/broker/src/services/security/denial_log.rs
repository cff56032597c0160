//! The log of denials, which a client that keeps asking cannot fill.

use std::mem;

use clattering_metadata::{AclSubject, Operation, Resource};
use clattering_protocol::Quoted;
use clattering_records::Timestamp;
use parking_lot::Mutex;

const WINDOW_MS: i64 = 10_000;
const LINES_PER_WINDOW: u64 = 10;

#[derive(Default)]
pub(crate) struct DenialLog(Mutex<Window>);

#[derive(Default)]
struct Window {
    end_ms: i64,
    lines: u64,
    unlogged: u64,
}

impl DenialLog {
    pub(crate) fn note(
        &self,
        now: Timestamp,
        who: &AclSubject,
        operation: Operation,
        resource: Resource<'_>,
    ) {
        let Some(unlogged) = self.0.lock().take_line(now) else { return };
        if unlogged > 0 {
            tracing::info!("{unlogged} more denials were not logged");
        }
        let (kind, name) = resource.parts();
        let (principal, name) = (Quoted(&who.principal), Quoted(name));
        tracing::info!("denied {operation:?} on {kind:?} {name} to {principal} at {}", who.host);
    }
}

impl Window {
    /// If there is room for a line, returns how many denials were not logged since the last line.
    fn take_line(&mut self, now: Timestamp) -> Option<u64> {
        if now.0 >= self.end_ms {
            (self.end_ms, self.lines) = (now.0.saturating_add(WINDOW_MS), 0);
        }
        if self.lines == LINES_PER_WINDOW {
            self.unlogged += 1;
            return None;
        }
        self.lines += 1;
        Some(mem::take(&mut self.unlogged))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_gets_a_few_lines_and_is_then_counted() {
        let mut window = Window::default();
        assert_eq!((0..1000).filter_map(|ms| window.take_line(Timestamp(ms))).count(), 10);
        assert_eq!(window.take_line(Timestamp(WINDOW_MS)), Some(990));
    }
}
