//! Tells an embedded broker that one of its threads or tasks has panicked.
//!
//! tokio and openraft catch the panics of their tasks and carry on, so only a panic hook sees them all.
//! The hook calls the one that was there before it, and ignores threads that belong to no broker.

use std::cell::OnceCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once, OnceLock};
use std::thread;

use tokio::sync::Notify;

thread_local! {
    static ALARM: OnceCell<Arc<PanicAlarm>> = const { OnceCell::new() };
}

#[derive(Default)]
pub(super) struct PanicAlarm {
    /// The message and the place of the first panic.
    cause: OnceLock<String>,
    raised: Notify,
}

impl PanicAlarm {
    /// Makes any later panic on the current thread raise this alarm.
    pub fn watch_this_thread(self: &Arc<Self>) {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                report(panic);
                if let Ok(Some(alarm)) = ALARM.try_with(|alarm| alarm.get().cloned()) {
                    alarm.cause.get_or_init(|| panic.to_string());
                    alarm.raised.notify_one();
                }
            }));
        });
        ALARM.with(|alarm| _ = alarm.set(self.clone()));
    }

    /// Waits until the alarm is raised. Only one task may wait.
    pub async fn raised(&self) {
        self.raised.notified().await;
    }

    /// Passes the broker's panic on to the caller, if there was one.
    pub fn check(&self) {
        if let Some(cause) = self.cause.get() {
            panic!("the embedded broker has stopped, because it {cause}");
        }
    }
}

/// Runs the work of a `drop`. A second panic would abort the process, so a panic in `work` is
/// passed on only if the thread is not unwinding already.
pub(super) fn in_drop(work: impl FnOnce()) {
    if let Err(panic) = panic::catch_unwind(AssertUnwindSafe(work))
        && !thread::panicking()
    {
        panic::resume_unwind(panic);
    }
}
