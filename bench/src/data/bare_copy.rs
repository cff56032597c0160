//! The least work that any broker must do: one thread takes blocks from a socket, writes them
//! without a sync, and sends the file back by `sendfile`.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use nix::time::ClockId;

use super::bulk::COPY_SAMPLES;
use super::{GIGABYTE, prime_memory, sample};
use crate::broker::SCRATCH;
use crate::samples::{Metric, Samples};
use crate::turns::Turn;

const BLOCK_BYTES: usize = 1 << 20;
const BLOCKS: usize = GIGABYTE.div_ceil(BLOCK_BYTES);

pub async fn bare_copy(turn: &mut Turn<'_>) -> Result<Samples> {
    let pass = async |_: &mut ()| Ok(vec![(Metric::Cpu, pass()?.as_secs_f64() * 1e3)]);
    sample(turn, &mut (), 0, COPY_SAMPLES, pass).await
}

fn pass() -> Result<Duration> {
    prime_memory(GIGABYTE)?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut client = TcpStream::connect(listener.local_addr()?)?;
    let socket = listener.accept()?.0;
    let server = thread::spawn(move || serve(socket));
    let (mut sent, mut returned) = (vec![0; BLOCK_BYTES], vec![0; BLOCK_BYTES]);
    fastrand::fill(&mut sent);
    (0..BLOCKS).try_for_each(|_| client.write_all(&sent))?;
    client.shutdown(Shutdown::Write)?;
    for _ in 0..BLOCKS {
        client.read_exact(&mut returned)?;
        ensure!(returned == sent, "another block came back");
    }
    server.join().map_err(|_| anyhow!("the copy failed"))?
}

/// Returns this thread's CPU time.
fn serve(mut socket: TcpStream) -> Result<Duration> {
    let (mut file, mut block) = (tempfile::tempfile_in(SCRATCH)?, vec![0; BLOCK_BYTES]);
    for _ in 0..BLOCKS {
        socket.read_exact(&mut block)?;
        file.write_all(&block)?;
    }
    let mut position = 0;
    while position < (BLOCKS * BLOCK_BYTES) as u64 {
        send(&socket, &file, &mut position)?;
    }
    Ok(ClockId::CLOCK_THREAD_CPUTIME_ID.now()?.into())
}

#[cfg(target_os = "linux")]
fn send(socket: &TcpStream, file: &std::fs::File, position: &mut u64) -> Result<usize> {
    Ok(rustix::fs::sendfile(socket, file, Some(position), BLOCK_BYTES)?)
}

#[cfg(not(target_os = "linux"))]
fn send(_: &TcpStream, _: &std::fs::File, _: &mut u64) -> Result<usize> {
    anyhow::bail!("the bare copy needs Linux")
}
