//! Gives `ureq` the TLS that the command line uses for Kafka's protocol.
//!
//! So the same flags say whom to trust, and the name that is expected in the broker's certificate
//! can differ from the address that is dialled.

use std::fmt;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use clattering_client::Tls;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport,
};

pub struct TlsConnector {
    pub tls: Tls,
    /// The server as `HOST:PORT`. Its certificate must name that host.
    pub server: String,
    /// The timeout applies to connecting, and to each read and write.
    pub timeout: Duration,
}

impl Connector for TlsConnector {
    type Out = TlsTransport;

    fn connect(
        &self,
        details: &ConnectionDetails,
        _: Option<()>,
    ) -> Result<Option<TlsTransport>, ureq::Error> {
        let mut socket = Err(ureq::Error::HostNotFound);
        for address in &details.addrs {
            socket = socket.or_else(|_| Ok(TcpStream::connect_timeout(address, self.timeout)?));
        }
        let socket = socket?;
        socket.set_read_timeout(Some(self.timeout))?;
        socket.set_write_timeout(Some(self.timeout))?;
        let config = details.config;
        Ok(Some(TlsTransport {
            stream: Box::new(self.tls.wrap(&self.server, socket)?),
            buffers: LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size()),
        }))
    }
}

trait Stream: Read + Write + Send + Sync {}
impl<T: Read + Write + Send + Sync> Stream for T {}

pub struct TlsTransport {
    stream: Box<dyn Stream>,
    buffers: LazyBuffers,
}

impl Transport for TlsTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.write_all(&self.buffers.output()[..amount])?;
        Ok(self.stream.flush()?)
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, ureq::Error> {
        let amount = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    /// `ureq` asks this only before it reuses a connection, and the command line reuses none.
    fn is_open(&mut self) -> bool {
        false
    }

    fn is_tls(&self) -> bool {
        true
    }
}

impl fmt::Debug for TlsConnector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsConnector").field("server", &self.server).finish_non_exhaustive()
    }
}

impl fmt::Debug for TlsTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsTransport").finish_non_exhaustive()
    }
}
