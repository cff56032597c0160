//! A listener's TLS, from its PEM files to the name of each client.

use std::net::IpAddr;
use std::sync::Arc;
use std::{fs, io};

use clattering_metadata::{Pem, PrincipalRules, TlsSettings};
use clattering_protocol::Quoted;
use tokio::net::TcpStream;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig, version};
use tokio_rustls::server::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use super::Principal;

pub(crate) struct Tls {
    acceptor: TlsAcceptor,
    rules: PrincipalRules,
    /// These are the hosts that this listener's certificate names.
    own_names: Vec<GeneralName>,
}

impl Tls {
    /// Blocks to read the files. A failure never quotes what they hold.
    pub(crate) fn new(settings: &TlsSettings) -> io::Result<Self> {
        #[allow(deprecated, reason = "the post-quantum provider takes minutes to build")]
        let provider = Arc::new(ring::default_provider());
        let versions =
            [(settings.allows_tls12, &version::TLS12), (settings.allows_tls13, &version::TLS13)];
        let versions: Vec<_> = versions.iter().filter(|it| it.0).map(|it| it.1).collect();
        let clients = match &settings.client_authorities {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => {
                let builder = WebPkiClientVerifier::builder_with_provider(
                    authorities(pem)?.into(),
                    provider.clone(),
                );
                let builder = if settings.requires_certificate {
                    builder
                } else {
                    builder.allow_unauthenticated()
                };
                builder.build().map_err(|cause| fault(pem, cause))?
            }
        };
        let chain = certificates(&settings.chain)?;
        let own_names = alternative_names(&chain[0]).unwrap_or_default();
        let config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions)
            .map_err(io::Error::other)?
            .with_client_cert_verifier(clients)
            .with_single_cert(chain, private_key(&settings.key)?)
            .map_err(|cause| fault(&settings.key, cause))?;
        Ok(Self {
            acceptor: Arc::new(config).into(),
            rules: settings.principal_rules.clone(),
            own_names,
        })
    }

    /// Does the handshake. It also returns the client's name, if the client has shown a certificate.
    pub(crate) async fn accept(
        &self,
        socket: TcpStream,
    ) -> io::Result<(TlsStream<TcpStream>, Option<Principal>)> {
        let stream = self.acceptor.accept(socket).await?;
        let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let principal = shown.map(|certificate| self.name_in(certificate)).transpose()?;
        Ok((stream, principal))
    }

    /// Returns the host name that a client connected to, or `None` if it used the address `reached`.
    ///
    /// A client states the name in its handshake, except that Java leaves out a name without a dot. So
    /// if the certificate does not name the address, the client is taken to have used such a name.
    pub(crate) fn host_name<'a>(
        &'a self,
        stream: &'a TlsStream<TcpStream>,
        reached: IpAddr,
    ) -> Option<&'a str> {
        let stated = stream.get_ref().1.server_name();
        if stated.is_some() || self.own_names.contains(&reached.into()) {
            return stated;
        }
        let short_names = self.own_names.iter().filter_map(|name| match name {
            GeneralName::DnsName(name) => Some(name.as_str()).filter(|it| !it.contains(['.', '*'])),
            _ => None,
        });
        let usable = short_names.filter(|name| *name != "localhost" || reached.is_loopback());
        usable.min_by_key(|name| *name != "localhost")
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

/// Returns both ends of mutual TLS between the nodes of a cluster, and this node's own certificate. It
/// blocks to read the files.
pub fn peer_tls(
    settings: &TlsSettings,
) -> io::Result<(TlsAcceptor, TlsConnector, CertificateDer<'static>)> {
    let acceptor = Tls::new(settings)?.acceptor;
    let trusted = settings.client_authorities.as_ref().map(authorities).transpose()?;
    let chain = certificates(&settings.chain)?;
    let own = chain[0].clone();
    let config = ClientConfig::builder_with_provider(acceptor.config().crypto_provider().clone())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(trusted.unwrap_or_else(RootCertStore::empty))
        .with_client_auth_cert(chain, private_key(&settings.key)?)
        .map_err(|cause| fault(&settings.key, cause))?;
    Ok((acceptor, Arc::new(config).into(), own))
}

fn alternative_names(certificate: &CertificateDer) -> Option<Vec<GeneralName>> {
    let certificate = Certificate::from_der(certificate).ok()?;
    let (_, SubjectAltName(names)) = certificate.tbs_certificate().get_extension().ok()??;
    Some(names)
}

fn authorities(pem: &Pem) -> io::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for authority in certificates(pem)? {
        roots.add(authority).map_err(|cause| fault(pem, cause))?;
    }
    Ok(roots)
}

fn private_key(pem: &Pem) -> io::Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(&read(pem)?)
        .map_err(|_| fault(pem, "it holds no unencrypted private key in PEM"))
}

fn certificates(pem: &Pem) -> io::Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(&read(pem)?).collect::<Result<Vec<_>, _>>();
    found
        .ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| fault(pem, "it holds no certificate in PEM"))
}

fn read(pem: &Pem) -> io::Result<Vec<u8>> {
    match pem {
        Pem::File(path) => fs::read(path).map_err(|cause| fault(pem, cause)),
        // A properties file joins the lines of a value.
        Pem::Inline { text, .. } => Ok(text
            .replace("-----BEGIN", "\n-----BEGIN")
            .replace("-----END", "\n-----END")
            .replace("KEY-----", "KEY-----\n")
            .replace("CERTIFICATE-----", "CERTIFICATE-----\n")
            .into()),
    }
}

fn fault(pem: &Pem, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("{pem:?}: {cause}"))
}
