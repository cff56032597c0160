//! The memory that all connections together may hold in requests and replies.
//!
//! Each connection has a small allowance of its own, so heartbeats never wait. Beyond that it waits
//! for room, or for the one overdraft, which lets a single request run to its end outside the budget:
//! half-read requests could otherwise fill it and wait for each other. A connection that holds memory
//! and makes no progress is closed as soon as another wants it.
//!
//! Most replies are counted only once they exist. Requests that wait for a slow disk can fill the budget
//! for long, so replies always have room for a quarter of it, even on top of those requests.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedMutexGuard};
use tokio::time::{Instant, sleep, sleep_until};

pub(crate) const ALLOWANCE_BYTES: usize = 32 << 10;
/// A connection that holds more than this leaves the last quarter of the budget to the others.
const ORDINARY_BYTES: usize = 4 << 20;
/// A connection may hold memory without progress for this long, when others want it.
pub(crate) const STALL: Duration = Duration::from_secs(2);
/// A waiter asks again at this interval, since another connection may stall only later.
const ASKING_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Budget {
    limit: usize,
    used: AtomicUsize,
    /// Unsent replies take this much beyond their connections' allowances.
    unsent: AtomicUsize,
    freed: Notify,
    wanted: Notify,
    overdraft: Arc<tokio::sync::Mutex<()>>,
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Arc<Self> {
        let (used, unsent, freed, wanted, overdraft) = Default::default();
        Arc::new(Self { limit, used, unsent, freed, wanted, overdraft })
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(SeqCst)
    }

    fn free(&self) -> usize {
        self.limit.saturating_sub(self.used())
    }

    /// Returns how full the budget may get for the sake of a connection that would then hold `charge`.
    fn ceiling(&self, charge: usize) -> usize {
        if charge > ORDINARY_BYTES { self.limit - self.limit / 4 } else { self.limit }
    }
}

/// An account is one connection's share of the budget. Dropping it frees that share.
pub(crate) struct Account {
    budget: Arc<Budget>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    levels: Levels,
    /// The budget counts this much of the levels, which is all that the overdraft does not cover.
    counted: usize,
    /// This is the connection's part of [`Budget::unsent`].
    unsent: usize,
    overdraft: Option<OwnedMutexGuard<()>>,
    is_waiting: bool,
}

#[derive(Clone, Copy, Default)]
struct Levels {
    /// The connection's requests and unsent replies take this much.
    held: usize,
    /// A handler has taken this much for the reply that it is making.
    reserved: usize,
}

impl Levels {
    fn charge(self) -> usize {
        (self.held + self.reserved).saturating_sub(ALLOWANCE_BYTES)
    }
}

impl Account {
    pub(crate) fn new(budget: &Arc<Budget>) -> Arc<Self> {
        Arc::new(Self { budget: budget.clone(), state: Mutex::default() })
    }

    /// Records what the connection holds, whether or not there is room, and how much of that is in
    /// `unsent` replies. Says whether that, or the overdraft, is anything that others could want.
    pub(crate) fn hold(&self, held: usize, unsent: usize) -> bool {
        let state = &mut *self.state.lock();
        let unsent = unsent.saturating_sub(ALLOWANCE_BYTES);
        if unsent != state.unsent {
            self.budget.unsent.fetch_add(unsent, SeqCst);
            self.budget.unsent.fetch_sub(mem::replace(&mut state.unsent, unsent), SeqCst);
        }
        self.set(state, Levels { held, ..state.levels }, true);
        state.levels.charge() > 0 || state.overdraft.is_some()
    }

    pub(crate) fn try_hold_more(&self, bytes: usize) -> bool {
        let state = &mut *self.state.lock();
        self.set(state, Levels { held: state.levels.held + bytes, ..state.levels }, false)
    }

    /// Reserves memory, if there is room, until [`release`](Self::release) is called.
    pub(crate) fn try_reserve(&self, bytes: usize) -> bool {
        let state = &mut *self.state.lock();
        self.set(state, Levels { reserved: state.levels.reserved + bytes, ..state.levels }, false)
    }

    /// Gives up what was reserved, or counts `kept` of it as held.
    pub(crate) fn release(&self, kept: usize) {
        let state = &mut *self.state.lock();
        self.set(state, Levels { held: state.levels.held + kept, reserved: 0 }, true);
    }

    /// A handler calls this before it waits. It gives up what was reserved, and also the overdraft
    /// unless the request itself needs that.
    pub(crate) fn give_back(&self) {
        self.release(0);
        self.end_unused_overdraft();
    }

    fn set(&self, state: &mut State, new: Levels, regardless: bool) -> bool {
        let Budget { used, freed, .. } = &*self.budget;
        let before = state.counted;
        let after = if state.overdraft.is_some() { new.charge().min(before) } else { new.charge() };
        if after < before {
            used.fetch_sub(before - after, SeqCst);
            freed.notify_waiters();
        } else if after > before {
            let ceiling = if regardless { usize::MAX } else { self.budget.ceiling(after) };
            let add = |used: usize| Some(used + after - before).filter(|sum| *sum <= ceiling);
            if used.fetch_update(SeqCst, SeqCst, add).is_err() {
                return false;
            }
        }
        (state.levels, state.counted) = (new, after);
        true
    }

    /// Returns the most that one reply should take, so that there is always something left for the
    /// next.
    pub(crate) fn share(&self) -> usize {
        let Budget { limit, .. } = *self.budget;
        let beyond_ordinary = self.budget.free().saturating_sub(limit / 4);
        (self.budget.free().min(beyond_ordinary.max(ORDINARY_BYTES)) / 2).max(ALLOWANCE_BYTES)
    }

    /// Says that a reply has been cut to its share.
    pub(crate) fn note_shortage(&self) {
        if self.budget.free() < self.budget.limit / 2 {
            self.budget.wanted.notify_waiters();
        }
    }

    pub(crate) fn is_exhausted(&self) -> bool {
        self.budget.free() == 0
    }

    /// Says whether a request whose reply may be large can start although the budget is exhausted.
    pub(crate) fn has_room_for_replies(&self) -> bool {
        self.budget.unsent.load(SeqCst) < self.budget.limit / 4
    }

    pub(crate) fn is_overdrawn(&self) -> bool {
        self.state.lock().overdraft.is_some()
    }

    pub(crate) fn end_overdraft(&self) {
        self.state.lock().overdraft = None;
    }

    /// Ends the overdraft if the connection is within its allowance, and says whether it is.
    pub(crate) fn end_unused_overdraft(&self) -> bool {
        let state = &mut *self.state.lock();
        let is_unused = state.levels.charge() == 0;
        state.overdraft.take_if(|_| is_unused);
        is_unused
    }

    /// Waits until the budget has `bytes` free, or this account has the overdraft. The caller must
    /// go on polling it, or the overdraft would be kept from others.
    pub(crate) async fn room(&self, bytes: usize) {
        struct Waiting<'a>(&'a Account);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.state.lock().is_waiting = false;
            }
        }

        if self.is_overdrawn() {
            return;
        }
        let budget = &self.budget;
        let ceiling = {
            let mut state = self.state.lock();
            state.is_waiting = true;
            budget.ceiling(state.counted + bytes)
        };
        let _waiting = Waiting(self);
        let room = async {
            loop {
                let freed = budget.freed.notified();
                if budget.used() + bytes.max(1) <= ceiling {
                    return;
                }
                budget.wanted.notify_waiters();
                tokio::select! {
                    () = freed => {}
                    () = sleep(ASKING_INTERVAL) => {}
                }
            }
        };
        tokio::select! {
            biased;
            () = room => {}
            overdraft = budget.overdraft.clone().lock_owned() => {
                self.state.lock().overdraft = Some(overdraft);
            }
        }
    }

    /// Ends when others want memory, and this connection has made no progress of late.
    pub(crate) async fn stalled(&self, last_progress: Instant) {
        sleep_until(last_progress + STALL).await;
        loop {
            self.budget.wanted.notified().await;
            if !self.state.lock().is_waiting {
                return;
            }
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let state = &mut *self.state.lock();
        self.budget.unsent.fetch_sub(state.unsent, SeqCst);
        self.set(state, Levels::default(), true);
    }
}
