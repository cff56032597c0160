//! A `$ref` lets a flat text describe a deep schema, so the limit on a text's nesting does not
//! bound the recursion over a schema. That recursion has limits of its own, and gets a stack
//! that is large enough for them.

use std::{io, panic, thread};

/// The system provides memory only for the part of the stack that is used.
const STACK_BYTES: usize = 128 << 20;

#[derive(Debug, thiserror::Error)]
#[error("cannot start a thread to work on the schema: {0}")]
pub(super) struct NoThread(#[from] io::Error);

pub(super) fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, NoThread> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("json-schema".to_owned());
        let thread = builder.stack_size(STACK_BYTES).spawn_scoped(scope, work)?;
        Ok(thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    })
}
