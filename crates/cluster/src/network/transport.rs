//! How nodes reach one another: by TCP, with TLS if it is configured. The simulation brings a
//! transport of its own.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use clattering_metadata::Address;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::client::verify_server_name;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::server::ParsedCertificate;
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
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

impl PeerTls {
    /// Fails unless this node's `certificate` names its `host`. Otherwise every peer would refuse
    /// this node, and it would wait for them for ever.
    pub fn new(
        acceptor: TlsAcceptor,
        connector: TlsConnector,
        certificate: &CertificateDer,
        host: &str,
    ) -> io::Result<Self> {
        if !names_host(certificate, host) {
            return Err(io::Error::other(format!("its certificate does not name {host}")));
        }
        Ok(Self { acceptor, connector })
    }
}

pub struct Tcp {
    listener: TcpListener,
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
            listener,
            tls,
            peer_hosts: peers.into_iter().map(|peer| peer.host.clone()).collect(),
        }
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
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
            let Some(PeerTls { connector, .. }) = &self.tls else { return Ok(buffered(socket)) };
            let name = ServerName::try_from(host.clone()).map_err(io::Error::other)?;
            Ok(Box::new(connector.connect(name, socket).await?) as Stream)
        })
    }

    fn accept(
        &self,
    ) -> BoxFuture<'_, io::Result<(String, BoxFuture<'static, io::Result<Stream>>)>> {
        Box::pin(async move {
            let ((socket, peer), tls) = (self.listener.accept().await?, self.tls.clone());
            let peer_hosts = self.peer_hosts.clone();
            let setting_up = async move {
                socket.set_nodelay(true)?;
                let Some(PeerTls { acceptor, .. }) = tls else { return Ok(buffered(socket)) };
                let stream = acceptor.accept(socket).await?;
                // The authority may also sign certificates for clients, which must not pass as nodes.
                let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
                if !shown.is_some_and(|it| peer_hosts.iter().any(|host| names_host(it, host))) {
                    let problem = "its certificate names none of the hosts in --peers";
                    return Err(io::Error::other(problem));
                }
                Ok(Box::new(stream) as Stream)
            };
            Ok((peer.ip().to_string(), Box::pin(setting_up) as _))
        })
    }
}

fn names_host(certificate: &CertificateDer, host: &str) -> bool {
    let parsed = ParsedCertificate::try_from(certificate).ok().zip(ServerName::try_from(host).ok());
    parsed.is_some_and(|(certificate, host)| verify_server_name(&certificate, &host).is_ok())
}

/// Adds a buffer, so that a small frame takes one read.
fn buffered(socket: TcpStream) -> Stream {
    Box::new(BufReader::with_capacity(2048, socket))
}
