//! A listener's TLS, from its stores to the name of each client.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use clattering_metadata::{PrincipalRules, TlsSettings};
use clattering_protocol::Quoted;
use futures_util::future::{BoxFuture, FutureExt};
use tokio::net::TcpStream;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::server::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use super::Principal;
use super::tls_stores::{LoadedTls, TlsStores};

pub(crate) struct Tls {
    stores: Arc<TlsStores>,
    rules: PrincipalRules,
}

impl Tls {
    /// Blocks to read the files. A failure never quotes what they hold.
    pub(crate) fn new(settings: &TlsSettings) -> io::Result<Self> {
        let stores = TlsStores::new(settings, None)?;
        Ok(Self { stores, rules: settings.principal_rules.clone() })
    }

    /// Does the handshake. It also returns the client's name, if the client has shown a certificate.
    pub(crate) async fn accept(
        &self,
        socket: TcpStream,
    ) -> io::Result<(TlsStream<TcpStream>, Option<Principal>)> {
        let stream = self.stores.current().await.acceptor.accept(socket).await?;
        let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let principal = shown.map(|certificate| self.name_in(certificate)).transpose()?;
        Ok((stream, principal))
    }

    /// Returns the host name that a client connected to, or `None` if it used the address `reached`.
    ///
    /// A client states the name in its handshake, except that Java leaves out a name without a dot. So
    /// if the certificate does not name the address, the client is taken to have used such a name.
    pub(crate) fn host_name(
        &self,
        stream: &TlsStream<TcpStream>,
        reached: IpAddr,
    ) -> Option<String> {
        if let Some(stated) = stream.get_ref().1.server_name() {
            return Some(stated.to_owned());
        }
        let own_names = alternative_names(&self.stores.last_loaded().certificate)?;
        if own_names.contains(&reached.into()) {
            return None;
        }
        let short_names = own_names.iter().filter_map(|name| match name {
            GeneralName::DnsName(name) => Some(name.as_str()).filter(|it| !it.contains(['.', '*'])),
            _ => None,
        });
        let usable = short_names.filter(|name| *name != "localhost" || reached.is_loopback());
        usable.min_by_key(|name| *name != "localhost").map(str::to_owned)
    }

    fn name_in(&self, certificate: &CertificateDer) -> io::Result<Principal> {
        let certificate = Certificate::from_der(certificate).map_err(io::Error::other)?;
        let subject = certificate.tbs_certificate().subject().to_string();
        let name = self.rules.apply(&subject).ok_or_else(|| {
            io::Error::other(format!(
                "none of ssl.principal.mapping.rules fits {}",
                Quoted(&subject)
            ))
        })?;
        Ok(Principal::user(&name))
    }
}

/// Returns a function that gives both ends of mutual TLS between the nodes of a cluster, with the
/// newest certificate. It blocks to read the files, and fails if peers would look for `own_host`
/// in the certificate in vain.
pub fn peer_tls(
    settings: &TlsSettings,
    own_host: &str,
) -> io::Result<impl Fn() -> BoxFuture<'static, (TlsAcceptor, TlsConnector)> + use<>> {
    let stores = TlsStores::new(settings, settings.checks_peer_hosts.then_some(own_host))?;
    Ok(move || {
        let stores = stores.clone();
        async move {
            let LoadedTls { acceptor, connector, .. } = stores.current().await;
            (acceptor, connector)
        }
        .boxed()
    })
}

fn alternative_names(certificate: &CertificateDer) -> Option<Vec<GeneralName>> {
    let certificate = Certificate::from_der(certificate).ok()?;
    let (_, SubjectAltName(names)) = certificate.tbs_certificate().get_extension().ok()??;
    Some(names)
}
