//! Reads what a copy prints: finds the records' ids in it, and keeps only its last lines.

use std::collections::{BTreeSet, VecDeque};
use std::io::{ErrorKind, Read};
use std::sync::Arc;
use std::{mem, thread};

use clattering_protocol::Printable;
use parking_lot::Mutex;

use super::workload::{ID_BYTES, ids_in};

const MAX_LINES: usize = 12;
const MAX_LINE_BYTES: usize = 300;
const MAX_IDS_IN_LINE: usize = 10_000;

/// One of a copy's two streams, which a thread reads until it ends.
pub struct OutputStream {
    lines: Arc<Mutex<Lines>>,
    reader: thread::JoinHandle<()>,
}

impl OutputStream {
    pub fn read(
        mut stream: impl Read + Send + 'static,
        mut on_id: impl FnMut(usize) + Send + 'static,
    ) -> Self {
        let lines = Arc::<Mutex<Lines>>::default();
        let shared = lines.clone();
        let reader = thread::spawn(move || {
            let mut buffer = [0; 8192];
            loop {
                match stream.read(&mut buffer) {
                    Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                    // On Linux, a terminal ends with an error.
                    Ok(0) | Err(_) => return,
                    Ok(length) => {
                        let ids = shared.lock().push(&buffer[..length]);
                        ids.into_iter().for_each(&mut on_id);
                    }
                }
            }
        });
        Self { lines, reader }
    }

    pub fn has_ended(&self) -> bool {
        self.reader.is_finished()
    }

    pub fn last_lines(&self) -> Vec<String> {
        self.lines.lock().last()
    }
}

#[derive(Default)]
pub struct Lines {
    finished: VecDeque<Vec<u8>>,
    current: Vec<u8>,
    /// These last bytes may be the start of an id.
    carried: Vec<u8>,
    ids_in_line: BTreeSet<usize>,
}

impl Lines {
    /// Returns the ids that these bytes complete. An id counts once in a line.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<usize> {
        let mut ids = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.carried.extend(piece);
            ids.extend(ids_in(&self.carried).filter(|id| self.ids_in_line.insert(*id)));
            self.carried.drain(..self.carried.len().saturating_sub(ID_BYTES - 1));
            self.current.extend(piece.iter().take(MAX_LINE_BYTES - self.current.len()));
            if piece.ends_with(b"\n") {
                self.finished.push_back(mem::take(&mut self.current));
                self.finished.drain(..self.finished.len().saturating_sub(MAX_LINES));
            }
            if piece.ends_with(b"\n") || self.ids_in_line.len() > MAX_IDS_IN_LINE {
                self.ids_in_line.clear();
            }
        }
        ids
    }

    /// Returns the last lines, with whatever a terminal would act on escaped.
    pub fn last(&self) -> Vec<String> {
        let lines = self.finished.iter().chain([&self.current]).map(|it| it.trim_ascii_end());
        lines.filter(|it| !it.is_empty()).map(|it| Printable(it).to_string()).collect()
    }
}
