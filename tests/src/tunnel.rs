//! A TCP tunnel on loopback that delays both directions, as a distant network does.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

pub struct Tunnel {
    listener: TcpListener,
    accepted: Arc<AtomicUsize>,
}

impl Tunnel {
    /// Binds a port, which a broker can then advertise.
    pub fn bind() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port is free");
        Self { listener, accepted: Arc::default() }
    }

    pub fn address(&self) -> String {
        self.listener.local_addr().expect("it is bound").to_string()
    }

    /// Returns how many connections the tunnel has accepted so far.
    pub fn connections(&self) -> usize {
        self.accepted.load(Ordering::Relaxed)
    }

    /// Forwards connections to `target` for as long as that accepts them.
    pub fn forward_to(&self, target: &str, round_trip: Duration) {
        let listener = self.listener.try_clone().expect("a socket can be cloned");
        let (target, accepted) = (target.to_owned(), self.accepted.clone());
        thread::spawn(move || -> std::io::Result<()> {
            loop {
                let (near, far) = (listener.accept()?.0, TcpStream::connect(&target)?);
                accepted.fetch_add(1, Ordering::Relaxed);
                copy_late(near.try_clone()?, far.try_clone()?, round_trip / 2);
                copy_late(far, near, round_trip / 2);
            }
        });
    }
}

fn copy_late(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    let (sender, chunks) = mpsc::sync_channel(1024);
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(size @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + delay, buffer[..size].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        to.set_nodelay(true)?;
        for (due, chunk) in chunks {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&chunk)?;
        }
        to.shutdown(Shutdown::Write)
    });
}
