//! How nodes reach one another: by TCP, with TLS if it is configured. The simulation brings a
//! transport of its own.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use clattering_keystore::names_host;
use clattering_metadata::Address;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub type Stream = Box<dyn Duplex>;

pub trait Transport: Send + Sync {
    fn connect<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, io::Result<Stream>>;
    /// Returns where a connection comes from, and a future that finishes setting it up.
    fn accept(&self)
    -> BoxFuture<'_, io::Result<(String, BoxFuture<'static, io::Result<Stream>>)>>;
}

/// The TLS with which a node both accepts and makes connections.
#[derive(Clone)]
pub struct PeerTls {
    /// This is called for each connection, because the certificate may have been renewed.
    pub current: Arc<dyn Fn() -> BoxFuture<'static, BothEnds> + Send + Sync>,
    /// If this is false, the certificate of a node that dials this one need not name a peer's host.
    pub checks_hosts: bool,
}

type BothEnds = (TlsAcceptor, TlsConnector);

pub struct Tcp {
    listener: Option<TcpListener>,
    tls: Option<PeerTls>,
    /// Under TLS, the certificate of a node that dials this one must name one of these hosts.
    peer_hosts: Arc<[String]>,
}

impl Tcp {
    /// `peers` are the addresses of all nodes. Only their hosts matter.
    pub fn new<'a>(
        listener: TcpListener,
        peers: impl IntoIterator<Item = &'a Address>,
        tls: Option<PeerTls>,
    ) -> Self {
        Self {
            listener: Some(listener),
            tls,
            peer_hosts: peers.into_iter().map(|peer| peer.host.clone()).collect(),
        }
    }

    /// Makes a transport that only makes connections.
    pub fn outgoing(tls: Option<PeerTls>) -> Self {
        Self { listener: None, tls, peer_hosts: Arc::default() }
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener()?.local_addr()
    }

    fn listener(&self) -> io::Result<&TcpListener> {
        self.listener.as_ref().ok_or(io::ErrorKind::NotConnected.into())
    }
}

impl Transport for Tcp {
    fn connect<'a>(
        &'a self,
        Address { host, port }: &'a Address,
    ) -> BoxFuture<'a, io::Result<Stream>> {
        Box::pin(async move {
            let socket = TcpStream::connect((&**host, *port)).await?;
            socket.set_nodelay(true)?;
            let Some(tls) = &self.tls else { return Ok(buffered(socket)) };
            let (_, connector) = (tls.current)().await;
            let name = ServerName::try_from(host.clone()).map_err(io::Error::other)?;
            Ok(Box::new(connector.connect(name, socket).await?) as Stream)
        })
    }

    fn accept(
        &self,
    ) -> BoxFuture<'_, io::Result<(String, BoxFuture<'static, io::Result<Stream>>)>> {
        Box::pin(async move {
            let ((socket, peer), tls) = (self.listener()?.accept().await?, self.tls.clone());
            let peer_hosts = self.peer_hosts.clone();
            let setting_up = async move {
                socket.set_nodelay(true)?;
                let Some(tls) = tls else { return Ok(buffered(socket)) };
                let (acceptor, _) = (tls.current)().await;
                let stream = acceptor.accept(socket).await?;
                // The authority may also sign certificates for clients, which must not pass as nodes.
                let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
                let is_peer =
                    shown.is_some_and(|it| peer_hosts.iter().any(|host| names_host(it, host)));
                if tls.checks_hosts && !is_peer {
                    let problem = "its certificate names none of the hosts in --peers";
                    return Err(io::Error::other(problem));
                }
                Ok(Box::new(stream) as Stream)
            };
            Ok((peer.ip().to_string(), Box::pin(setting_up) as _))
        })
    }
}

/// Adds a buffer, so that a small frame takes one read.
fn buffered(socket: TcpStream) -> Stream {
    Box::new(BufReader::with_capacity(2048, socket))
}
