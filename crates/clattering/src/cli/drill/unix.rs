//! Everything in the drill that depends on Unix: signals, process groups and pseudo-terminals.
//!
//! Each copy, and the broker's directory, has a guard. A guard is this binary, run in a process group
//! of its own, with a socket to the drill as its standard input. The socket closes however the drill
//! ends, even by SIGKILL, and the guard then kills its copy or removes its directory.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{self, Child, ChildStderr, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use anyhow::Context;
use clap::Args;
use nix::pty::{Winsize, openpty};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::process::{
    Pid, Signal, WaitOptions, getpid, kill_process_group, test_kill_process,
    test_kill_process_group, wait,
};
use tempfile::TempDir;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// As in a shell, a process that a signal has ended has this code plus the signal's number.
const SIGNALLED: i32 = 128;
/// The terminal is so wide that no logging library breaks an id across lines.
const TERMINAL: Winsize = Winsize { ws_row: 50, ws_col: 2000, ws_xpixel: 0, ws_ypixel: 0 };

/// The drill's side of a guard. Dropping it waits until the guard has cleaned up.
struct Guard {
    child: Child,
    socket: UnixStream,
}

impl Guard {
    fn spawn(configure: impl FnOnce(&mut Command) -> &mut Command) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let mut command = Command::new(env::current_exe()?);
        command.arg("drill-guard").process_group(0).stdin(OwnedFd::from(theirs));
        Ok(Self { child: configure(&mut command).spawn()?, socket })
    }

    fn release(&self) {
        // This fails only if the guard has gone already.
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.release();
        let _ = self.child.wait();
    }
}

pub struct GuardedDirectory {
    directory: TempDir,
    _guard: Guard,
}

impl GuardedDirectory {
    pub fn new() -> io::Result<Self> {
        let directory = TempDir::with_prefix("clattering-drill-")?;
        let guard = Guard::spawn(|it| {
            it.arg("--remove").arg(directory.path()).stdout(Stdio::null()).stderr(Stdio::null())
        })?;
        Ok(Self { directory, _guard: guard })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }
}

/// A command and all that it has started. Dropping it kills them.
pub struct ProcessTree {
    guard: Guard,
    /// This is the command's own process. It is `None` if the command could not start.
    leader: Option<Pid>,
}

impl ProcessTree {
    /// Starts a command, and also returns its standard output and standard error. Its standard output
    /// is a terminal, so that the command writes each line at once and a kill loses none.
    pub fn spawn(
        command: &[OsString],
        variables: &[(&str, &str)],
    ) -> io::Result<(Self, File, ChildStderr)> {
        let terminal = openpty(&TERMINAL, None)?;
        fcntl_setfd(&terminal.master, FdFlags::CLOEXEC)?;
        fcntl_setfd(&terminal.slave, FdFlags::CLOEXEC)?;
        let mut guard = Guard::spawn(|it| {
            it.arg("--").args(command).env("TERM", "dumb").envs(variables.iter().copied());
            it.stdout(terminal.slave).stderr(Stdio::piped())
        })?;
        let stderr = guard.child.stderr.take().expect("standard error is piped");
        let mut pid = [0; 4];
        let leader = guard.socket.read_exact(&mut pid).ok();
        let leader = leader.and_then(|()| Pid::from_raw(i32::from_ne_bytes(pid)));
        Ok((Self { guard, leader }, terminal.master.into(), stderr))
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
        self.guard.release();
    }

    pub fn has_leader_exited(&self) -> bool {
        self.leader.is_none_or(|leader| test_kill_process(leader) == Err(Errno::SRCH))
    }

    /// Returns the command's exit code, once every process has ended.
    pub fn exit_code(&mut self) -> io::Result<Option<i32>> {
        let status = self.guard.child.try_wait()?;
        Ok(status.map(|it| it.code().unwrap_or(SIGNALLED + it.signal().unwrap_or(0))))
    }

    fn signal(&self, signal: Signal) {
        if let Some(leader) = self.leader {
            signal_tree(Pid::from_child(&self.guard.child), leader, signal);
        }
    }
}

/// Signals the leader's process group, and any other group that the guard's descendants have made.
fn signal_tree(guard: Pid, leader: Pid, signal: Signal) {
    // A signal fails only if its group has just ended.
    let _ = kill_process_group(leader, signal);
    let others = descendants_groups(guard.as_raw_pid()).into_iter().filter_map(Pid::from_raw);
    for group in others.filter(|group| ![guard, leader].contains(group)) {
        let _ = kill_process_group(group, signal);
    }
}

/// Finds nothing on a system that has no `/proc`.
fn descendants_groups(ancestor: i32) -> BTreeSet<i32> {
    let describe = |entry: fs::DirEntry| -> Option<[i32; 3]> {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let mut fields = after_name.split_whitespace().skip(1);
        Some([pid, fields.next()?.parse().ok()?, fields.next()?.parse().ok()?])
    };
    let mut all =
        Vec::from_iter(fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(describe));
    let (mut parents, mut groups) = (vec![ancestor], BTreeSet::new());
    while let Some(next) = parents.pop() {
        for [pid, _, group] in all.extract_if(.., |[_, parent, _]| *parent == next) {
            parents.push(pid);
            groups.insert(group);
        }
    }
    groups
}

#[derive(Args)]
pub struct GuardArgs {
    #[arg(long, hide = true)]
    remove: Option<PathBuf>,
    #[arg(last = true, hide = true)]
    command: Vec<OsString>,
}

/// Runs as a guard. A copy's guard exits with its command's code, once no descendant is left.
pub fn guard(args: GuardArgs) -> anyhow::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.local_addr().context("only `clattering drill` runs this command")?;
    let Some((program, arguments)) = args.command.split_first() else {
        wait_for_release(socket);
        return Ok(args.remove.map_or(Ok(()), fs::remove_dir_all)?);
    };
    // Orphans then become the guard's children, so not even a daemon gets away.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(getpid()))?;
    let spawned =
        Command::new(program).args(arguments).process_group(0).stdin(Stdio::null()).spawn();
    let leader = Pid::from_child(&spawned.with_context(|| format!("cannot run {program:?}"))?);
    // If the drill has gone, the thread below notices.
    let _ = socket.write_all(&leader.as_raw_pid().to_ne_bytes());
    thread::spawn(move || {
        wait_for_release(socket);
        loop {
            signal_tree(getpid(), leader, Signal::KILL);
            thread::sleep(POLL_INTERVAL);
        }
    });
    let mut code = 1;
    while let Ok(Some((pid, status))) = rustix::io::retry_on_intr(|| wait(WaitOptions::empty())) {
        if pid == leader {
            code = status
                .exit_status()
                .unwrap_or(SIGNALLED + status.terminating_signal().unwrap_or(0));
        }
    }
    // Elsewhere than on Linux, orphans are not the guard's children.
    while test_kill_process_group(leader).is_ok() {
        thread::sleep(POLL_INTERVAL);
    }
    process::exit(code)
}

fn wait_for_release(mut socket: UnixStream) {
    // An error also means that the drill has gone.
    let _ = io::copy(&mut socket, &mut io::sink());
}
