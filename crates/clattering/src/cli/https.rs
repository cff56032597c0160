//! Gives `ureq` the TLS that the command line uses for Kafka's protocol.
//!
//! So the same flags say whom to trust, and the name that is expected in the broker's certificate
//! can differ from the address that is dialled.

use std::fmt;
use std::net::TcpStream;
use std::time::Duration;

use clattering_broker::TlsTransport;
use clattering_client::Tls;
use ureq::unversioned::transport::{ConnectionDetails, Connector};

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
        Ok(Some(TlsTransport::new(self.tls.wrap(&self.server, socket)?, details)))
    }
}

impl fmt::Debug for TlsConnector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsConnector").field("server", &self.server).finish_non_exhaustive()
    }
}
