//! Keeps the wanted number of copies running, as a supervisor would.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use anyhow::Context;

use super::DrillArgs;
use super::copy_output::OutputStream;
use super::evidence::CopyId;
use super::unix::ProcessTree;

/// This leaves the broker the time to finish the requests of a slot's last copy.
const RESTART_DELAY: Duration = Duration::from_millis(200);
/// Kubernetes waits as long between SIGTERM and SIGKILL.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(30);
const MAX_UNREAD_IDS: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Running,
    Frozen,
    /// The copy got SIGTERM at this time.
    Leaving(Duration),
    Killed,
    /// The command has exited by itself, and what it had started is being killed.
    Exiting,
    Ended(Duration),
}

struct Instance {
    slot: usize,
    state: State,
    /// This is `None` once the copy has ended.
    processes: Option<ProcessTree>,
    output: [OutputStream; 2],
}

pub struct Copies<'a> {
    pub wanted: usize,
    /// This has the ids that the copies have printed on standard output.
    pub printed_ids: Receiver<(CopyId, usize)>,
    id_sender: SyncSender<(CopyId, usize)>,
    args: &'a DrillArgs,
    addresses: Vec<SocketAddr>,
    all: Vec<Instance>,
}

impl<'a> Copies<'a> {
    pub fn new(args: &'a DrillArgs, addresses: Vec<SocketAddr>) -> Self {
        let (id_sender, printed_ids) = mpsc::sync_channel(MAX_UNREAD_IDS);
        Self {
            wanted: args.copies.into(),
            printed_ids,
            id_sender,
            args,
            addresses,
            all: Vec::new(),
        }
    }

    pub fn states(&self) -> impl DoubleEndedIterator<Item = (CopyId, State)> {
        self.all.iter().enumerate().map(|(index, copy)| (index + 1, copy.state))
    }

    pub fn running(&self) -> impl Iterator<Item = CopyId> {
        self.states().filter(|it| it.1 == State::Running).map(|it| it.0)
    }

    pub fn state(&self, id: CopyId) -> State {
        self.all[id - 1].state
    }

    pub fn in_slot(&self, slot: usize) -> Option<CopyId> {
        self.all.iter().rposition(|copy| copy.slot == slot).map(|index| index + 1)
    }

    pub fn last_output(&self, id: CopyId) -> Vec<String> {
        self.all[id - 1].output.iter().flat_map(OutputStream::last_lines).collect()
    }

    /// Says whether every copy has ended, and all that it printed has been read.
    pub fn have_ended(&self) -> bool {
        let is_read = |copy: &Instance| copy.output.iter().all(OutputStream::has_ended);
        self.all.iter().all(|copy| copy.processes.is_none() && is_read(copy))
    }

    /// Sends a copy the signal that brings it into `state`.
    pub fn set_state(&mut self, id: CopyId, state: State) {
        let copy = &mut self.all[id - 1];
        let Some(processes) = &copy.processes else { return };
        match state {
            State::Running => processes.thaw(),
            State::Frozen => processes.freeze(),
            State::Leaving(_) => processes.terminate(),
            State::Killed | State::Exiting | State::Ended(_) => processes.kill(),
        }
        copy.state = state;
    }

    /// Returns the copies that have just ended. One that exited by itself comes with its exit code.
    pub fn reap(&mut self, now: Duration) -> anyhow::Result<Vec<(CopyId, Option<i32>)>> {
        let mut ended = Vec::new();
        for id in 1..=self.all.len() {
            let copy = &mut self.all[id - 1];
            let Some(processes) = &mut copy.processes else { continue };
            match (processes.exit_code()?, copy.state) {
                (Some(code), state) => {
                    let was_told = matches!(state, State::Leaving(_) | State::Killed);
                    ended.push((id, (!was_told).then_some(code)));
                    (copy.processes, copy.state) = (None, State::Ended(now));
                }
                (None, State::Running) if processes.has_leader_exited() => {
                    self.set_state(id, State::Exiting);
                }
                (None, State::Leaving(since)) if now > since + SHUTDOWN_GRACE => {
                    self.set_state(id, State::Killed);
                }
                _ => {}
            }
        }
        Ok(ended)
    }

    /// Starts a copy if one is missing. A frozen copy gets a stand-in only if it is the only copy.
    pub fn replenish(&mut self, now: Duration) -> anyhow::Result<()> {
        let occupants = Vec::from_iter(self.all.iter().filter(|copy| match copy.state {
            State::Ended(at) => now < at + RESTART_DELAY,
            _ => true,
        }));
        let counted = occupants.iter().filter(|copy| !matches!(copy.state, State::Leaving(_)));
        let is_missing = counted.clone().count() < self.wanted
            || self.wanted > 0 && counted.clone().all(|copy| copy.state == State::Frozen);
        let free =
            (0..self.addresses.len()).find(|slot| occupants.iter().all(|it| it.slot != *slot));
        match free {
            Some(slot) if is_missing => self.start(slot),
            _ => Ok(()),
        }
    }

    fn start(&mut self, slot: usize) -> anyhow::Result<()> {
        let (bootstrap, number) = (self.addresses[slot].to_string(), slot.to_string());
        let fill = |word: &OsString| match word.to_str() {
            Some(word) => word.replace("{bootstrap}", &bootstrap).into(),
            None => word.clone(),
        };
        let command = Vec::from_iter(self.args.command.iter().map(fill));
        let variables = [("KAFKA_BOOTSTRAP_SERVERS", &*bootstrap), ("DRILL_INSTANCE", &number)];
        let (processes, stdout, stderr) =
            ProcessTree::spawn(&command, &variables).context("cannot start a copy")?;
        let (id, sender) = (self.all.len() + 1, self.id_sender.clone());
        // Sending fails only when the drill is over.
        let on_id = move |record| sender.send((id, record)).unwrap_or(());
        let output = [OutputStream::read(stdout, on_id), OutputStream::read(stderr, drop)];
        self.all.push(Instance { slot, state: State::Running, processes: Some(processes), output });
        Ok(())
    }
}
