//! The client's side of TLS.

use std::fmt::Display;
use std::io;
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::{Error, Result};

#[derive(Clone)]
pub struct Tls(Arc<ClientConfig>);

impl Tls {
    /// Trusts the certificates in `authorities`, or else the system's. `identity` holds this
    /// client's key and certificates. Both are PEM files.
    pub fn new(authorities: Option<&Path>, identity: Option<&Path>) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        let system = || Ok(rustls_native_certs::load_native_certs().certs);
        roots.add_parsable_certificates(authorities.map_or_else(system, certificates)?);
        #[allow(deprecated, reason = "the post-quantum provider takes minutes to build")]
        let provider = rustls::crypto::ring::default_provider();
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions();
        let builder = builder
            .map_err(|cause| Error::Invalid(cause.to_string()))?
            .with_root_certificates(roots);
        let Some(path) = identity else { return Ok(Self(builder.with_no_client_auth().into())) };
        let chain = certificates(path)?;
        let key = PrivateKeyDer::from_pem_file(path)
            .map_err(|_| fault(path, "it holds no unencrypted private key in PEM"))?;
        Ok(Self(
            builder.with_client_auth_cert(chain, key).map_err(|cause| fault(path, cause))?.into(),
        ))
    }

    /// The server's certificate must name the host of `address`, which is `HOST:PORT`.
    pub fn wrap(
        &self,
        address: &str,
        socket: TcpStream,
    ) -> io::Result<StreamOwned<ClientConnection, TcpStream>> {
        let host =
            address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(StreamOwned::new(
            ClientConnection::new(self.0.clone(), name).map_err(io::Error::other)?,
            socket,
        ))
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let text = std::fs::read(path).map_err(|cause| fault(path, cause))?;
    let found = CertificateDer::pem_slice_iter(&text).collect::<Result<Vec<_>, _>>().ok();
    found.filter(|all| !all.is_empty()).ok_or_else(|| fault(path, "it holds no certificate in PEM"))
}

fn fault(path: &Path, cause: impl Display) -> Error {
    Error::Invalid(format!("{path:?}: {cause}"))
}
