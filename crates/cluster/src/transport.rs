//! How nodes reach one another: TCP, with TLS if it is asked for. A simulation brings its own.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use clattering_broker::peer_tls;
use clattering_metadata::{Address, PeerSettings};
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
    /// Gives where a connection comes from, and the rest of its setting up.
    fn accept(&self)
    -> BoxFuture<'_, io::Result<(String, BoxFuture<'static, io::Result<Stream>>)>>;
}

pub struct Tcp {
    listener: TcpListener,
    tls: Option<(TlsAcceptor, TlsConnector)>,
    /// Under TLS, the certificate of a node that dials this one must name one of these hosts.
    peer_hosts: Arc<[String]>,
}

impl Tcp {
    /// `peers` are the addresses of all nodes. Only their hosts matter.
    pub async fn bind(
        address: &Address,
        peers: impl IntoIterator<Item = &Address>,
        settings: &PeerSettings,
    ) -> io::Result<Self> {
        let peer_hosts = peers.into_iter().map(|peer| peer.host.clone()).collect();
        let tls = match settings.tls.clone().map_err(io::Error::other)? {
            Some(tls) => {
                let (acceptor, connector, own) = peer_tls(&tls)?;
                // Every peer would refuse this node, and it would wait for them for ever.
                if !names_host(&own, &address.host) {
                    let fault = format!("its certificate does not name {}", address.host);
                    return Err(io::Error::other(fault));
                }
                Some((acceptor, connector))
            }
            None => None,
        };
        let listener = clattering_broker::listen_on_host(&address.host, address.port).await?;
        Ok(Self { listener, tls, peer_hosts })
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
            let Some((_, connector)) = &self.tls else { return Ok(buffered(socket)) };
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
                let Some((acceptor, _)) = tls else { return Ok(buffered(socket)) };
                let stream = acceptor.accept(socket).await?;
                // The authority may also sign certificates for clients, which must not pass as nodes.
                let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
                if !shown.is_some_and(|it| peer_hosts.iter().any(|host| names_host(it, host))) {
                    let fault = "its certificate names none of the hosts in --peers";
                    return Err(io::Error::other(fault));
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

/// So that a small frame takes one read.
fn buffered(socket: TcpStream) -> Stream {
    Box::new(BufReader::with_capacity(2048, socket))
}
