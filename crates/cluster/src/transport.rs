//! How nodes reach one another: TCP, with TLS if it is asked for. A simulation brings its own.

use std::io;
use std::net::SocketAddr;

use clattering_broker::{Boxed, peer_tls};
use clattering_metadata::{Address, PeerSettings};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub type Stream = Box<dyn Duplex>;

pub trait Transport: Send + Sync {
    fn connect<'a>(&'a self, address: &'a Address) -> Boxed<'a, io::Result<Stream>>;
    /// Gives where a connection comes from, and the rest of its setting up.
    fn accept(&self) -> Boxed<'_, io::Result<(String, Boxed<'static, io::Result<Stream>>)>>;
}

pub struct Tcp {
    listener: TcpListener,
    tls: Option<(TlsAcceptor, TlsConnector)>,
}

impl Tcp {
    pub async fn bind(address: &Address, settings: &PeerSettings) -> io::Result<Self> {
        let tls = settings.tls.as_ref().map(peer_tls).transpose()?;
        let listener = clattering_broker::listen_on_host(&address.host, address.port).await?;
        let bound = listener.local_addr()?;
        if settings.secret.is_none() && tls.is_none() && !bound.ip().to_canonical().is_loopback() {
            tracing::warn!(
                "{bound} is open to any peer beyond this machine; cluster.secret closes it"
            );
        }
        Ok(Self { listener, tls })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

impl Transport for Tcp {
    fn connect<'a>(&'a self, Address { host, port }: &'a Address) -> Boxed<'a, io::Result<Stream>> {
        Box::pin(async move {
            let socket = TcpStream::connect((&**host, *port)).await?;
            socket.set_nodelay(true)?;
            let Some((_, connector)) = &self.tls else { return Ok(buffered(socket)) };
            let name = ServerName::try_from(host.clone()).map_err(io::Error::other)?;
            Ok(Box::new(connector.connect(name, socket).await?) as Stream)
        })
    }

    fn accept(&self) -> Boxed<'_, io::Result<(String, Boxed<'static, io::Result<Stream>>)>> {
        Box::pin(async move {
            let ((socket, peer), tls) = (self.listener.accept().await?, self.tls.clone());
            let setting_up = async move {
                socket.set_nodelay(true)?;
                let Some((acceptor, _)) = tls else { return Ok(buffered(socket)) };
                Ok(Box::new(acceptor.accept(socket).await?) as Stream)
            };
            Ok((peer.ip().to_string(), Box::pin(setting_up) as _))
        })
    }
}

/// So that a small frame takes one read.
fn buffered(socket: TcpStream) -> Stream {
    Box::new(BufReader::with_capacity(2048, socket))
}
