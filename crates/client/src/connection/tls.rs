//! The client's side of TLS.

use std::fmt::Display;
use std::io;
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;

use clattering_keystore::{self as keystore, Store, Trust, certified_key};
use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::{Error, Result};

#[derive(Clone)]
pub struct Tls(Arc<ClientConfig>);

/// This names a JKS store, a PKCS12 store or a PEM file.
#[derive(Clone, Copy)]
pub struct StoreFile<'a> {
    pub path: &'a Path,
    pub password: Option<&'a str>,
}

impl Tls {
    /// Trusts the certificates in `authorities`, or else the system's. `identity` holds this
    /// client's key and certificates. `key_password` is needed if it differs from that store's.
    pub fn new(
        authorities: Option<StoreFile>,
        identity: Option<StoreFile>,
        key_password: Option<&str>,
    ) -> Result<Self> {
        let builder = ClientConfig::builder_with_provider(keystore::provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|cause| Error::Invalid(cause.to_string()))?;
        let builder = if let Some(file) = authorities {
            let trust = file.read(|store| Trust::new(store.certificates()?, true))?;
            builder.dangerous().with_custom_certificate_verifier(trust)
        } else {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            builder.with_root_certificates(roots)
        };
        let Some(file) = identity else { return Ok(Self(builder.with_no_client_auth().into())) };
        let key = file.read(|store| {
            let (key, chain) = store.key(key_password.or(file.password))?;
            certified_key(key, chain)
        })?;
        Ok(Self(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))).into()))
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

impl StoreFile<'_> {
    fn read<T>(
        self,
        take: impl FnOnce(Store) -> std::result::Result<T, keystore::Error>,
    ) -> Result<T> {
        let bytes = std::fs::read(self.path).map_err(|cause| fault(self.path, cause))?;
        Store::read(&bytes, self.password).and_then(take).map_err(|cause| fault(self.path, cause))
    }
}

fn fault(path: &Path, cause: impl Display) -> Error {
    Error::Invalid(format!("{path:?}: {cause}"))
}
