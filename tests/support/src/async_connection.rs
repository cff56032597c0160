//! The benchmarks time this connection, so it copies no reply and reuses its buffer.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::protocol::Request;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::encoded::Encoded;

/// Only a call to a broker that hangs waits this long.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);
const READ_BYTES: usize = 4096;

pub struct AsyncConnection<S = TcpStream> {
    stream: S,
    received: BytesMut,
    correlation_id: i32,
}

impl AsyncConnection {
    pub async fn open(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address).await.context("connecting")?;
        stream.set_nodelay(true)?;
        Ok(Self::new(stream))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncConnection<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, received: BytesMut::new(), correlation_id: 0 }
    }

    pub async fn call<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response> {
        self.correlation_id += 1;
        let request = Encoded::new(version, request, self.correlation_id)?;
        let exchange = async {
            self.send(&request).await?;
            self.receive(&request).await
        };
        let reply = timeout(CALL_TIMEOUT, exchange).await?;
        reply.with_context(|| format!("no reply to API {}", R::KEY))
    }

    pub async fn send<R>(&mut self, request: &Encoded<R>) -> io::Result<()> {
        self.stream.write_all(&request.bytes).await
    }

    pub async fn receive<R: Request>(&mut self, request: &Encoded<R>) -> Result<R::Response> {
        request.decode_reply(self.receive_frame().await?)
    }

    pub async fn receive_frame(&mut self) -> io::Result<Bytes> {
        self.fill(4).await?;
        let size = self.received.get_u32() as usize;
        self.fill(size).await?;
        Ok(self.received.split_to(size).freeze())
    }

    async fn fill(&mut self, size: usize) -> io::Result<()> {
        while self.received.len() < size {
            self.received.reserve((size - self.received.len()).max(READ_BYTES));
            if self.stream.read_buf(&mut self.received).await? == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the broker hung up"));
            }
        }
        Ok(())
    }
}
