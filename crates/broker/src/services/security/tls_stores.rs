//! This module turns the key store and the trust store into TLS settings for rustls, and does so
//! again when a file has changed.
//!
//! It looks at the files before each handshake, so an idle broker has no timer for them. It compares
//! their content, which is right however a file was replaced. If the new content cannot be used, as
//! when it is half written, the old certificate stays until the content changes again.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use clattering_keystore::{self as keystore, Store, Trust, certified_key, names_host};
use clattering_metadata::{KeySource, TlsSettings};
use parking_lot::Mutex;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{
    ClientConfig, RootCertStore, ServerConfig, SupportedCipherSuite, version,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::runtime::blocking;

const MAX_STORE_BYTES: u64 = 16 << 20;

pub(super) struct TlsStores {
    settings: TlsSettings,
    /// The certificate must name this host. Otherwise every peer would refuse this node.
    own_host: Option<String>,
    /// The files held this when they were last read. The lock lets one handshake read at a time.
    last_read: tokio::sync::Mutex<Result<Files, String>>,
    loaded: Mutex<LoadedTls>,
}

#[derive(Clone)]
pub(super) struct LoadedTls {
    pub acceptor: TlsAcceptor,
    /// A node connects to its peers with this.
    pub connector: TlsConnector,
    pub certificate: Arc<CertificateDer<'static>>,
}

#[derive(PartialEq)]
struct Files {
    key: Vec<u8>,
    chain: Option<Vec<u8>>,
    authorities: Option<Vec<u8>>,
}

impl TlsStores {
    /// Blocks to read the files. A failure never quotes what they hold.
    pub fn new(settings: &TlsSettings, own_host: Option<&str>) -> io::Result<Arc<Self>> {
        let files = Files::read(settings)?;
        let loaded = Mutex::new(files.load(settings, own_host)?);
        let (settings, own_host) = (settings.clone(), own_host.map(str::to_owned));
        Ok(Arc::new(Self { settings, own_host, last_read: Ok(files).into(), loaded }))
    }

    /// Returns the TLS for a handshake that is about to begin.
    pub async fn current(self: &Arc<Self>) -> LoadedTls {
        let stores = self.clone();
        let mut last_read = self.last_read.lock().await;
        let files = blocking(move || Files::read(&stores.settings)).await;
        let files = files.map_err(|cause| cause.to_string());
        if files != *last_read {
            let stores = self.clone();
            *last_read = blocking(move || {
                stores.reload(&files);
                files
            })
            .await;
        }
        self.last_loaded()
    }

    pub fn last_loaded(&self) -> LoadedTls {
        self.loaded.lock().clone()
    }

    fn reload(&self, files: &Result<Files, String>) {
        let files = files.as_ref().map_err(|cause| io::Error::other(cause.clone()));
        match files.and_then(|it| it.load(&self.settings, self.own_host.as_deref())) {
            Ok(loaded) => {
                *self.loaded.lock() = loaded;
                tracing::info!("reloaded the certificates for {:?}", self.settings.key);
            }
            Err(cause) => tracing::warn!("keeping the old certificates: {cause}"),
        }
    }
}

impl Files {
    fn read(settings: &TlsSettings) -> io::Result<Self> {
        Ok(Self {
            key: read(&settings.key)?,
            chain: settings.chain.as_ref().map(read).transpose()?,
            authorities: settings.client_authorities.as_ref().map(read).transpose()?,
        })
    }

    fn load(&self, settings: &TlsSettings, own_host: Option<&str>) -> io::Result<LoadedTls> {
        let key = self.certified_key(settings)?;
        let certificate = Arc::new(key.cert[0].clone());
        if let Some(host) = own_host.filter(|host| !names_host(&certificate, host)) {
            return Err(fault(&settings.key, format!("its certificate does not name {host}")));
        }
        let provider = Arc::new(provider(settings)?);
        let versions = Vec::from_iter(provider.cipher_suites.iter().map(|it| it.version()));
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions)
            .map_err(io::Error::other)?;
        let client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions)
            .map_err(io::Error::other)?;
        let (server, client) =
            match settings.client_authorities.as_ref().zip(self.authorities.as_ref()) {
                Some((source, bytes)) => {
                    let blame = |cause| blame(source, cause, "ssl.truststore.password");
                    let store = Store::read(bytes, settings.passwords.truststore.as_deref());
                    let trust = store
                        .and_then(Store::certificates)
                        .and_then(|it| Trust::new(it, settings.checks_peer_hosts))
                        .map_err(blame)?;
                    let clients =
                        trust.clone().for_clients(settings.requires_certificate).map_err(blame)?;
                    (
                        server.with_client_cert_verifier(clients),
                        client.dangerous().with_custom_certificate_verifier(trust),
                    )
                }
                None => (
                    server.with_no_client_auth(),
                    client.with_root_certificates(RootCertStore::empty()),
                ),
            };
        let key = Arc::new(SingleCertAndKey::from(key));
        Ok(LoadedTls {
            acceptor: Arc::new(server.with_cert_resolver(key.clone())).into(),
            connector: Arc::new(client.with_client_cert_resolver(key)).into(),
            certificate,
        })
    }

    fn certified_key(&self, settings: &TlsSettings) -> io::Result<Arc<CertifiedKey>> {
        let TlsSettings { key: source, passwords, .. } = settings;
        let store = Store::read(&self.key, passwords.keystore.as_deref())
            .map_err(|cause| blame(source, cause, "ssl.keystore.password"))?;
        let (key, mut chain) = store
            .key(passwords.key.as_deref().or(passwords.keystore.as_deref()))
            .map_err(|cause| blame(source, cause, "ssl.key.password"))?;
        if let Some((source, bytes)) = settings.chain.as_ref().zip(self.chain.as_ref()) {
            let store = Store::read(bytes, passwords.keystore.as_deref());
            chain = store.and_then(Store::certificates).map_err(|cause| fault(source, cause))?;
        }
        certified_key(key, chain).map_err(|cause| fault(source, cause))
    }
}

/// Keeps the cipher suites that the settings allow. A version of TLS without a suite is not offered.
fn provider(settings: &TlsSettings) -> io::Result<CryptoProvider> {
    let is_allowed = |suite: &SupportedCipherSuite| {
        let is_tls13 = suite.version() == &version::TLS13;
        let name = suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_");
        let named = &settings.cipher_suites;
        (if is_tls13 { settings.allows_tls13 } else { settings.allows_tls12 })
            && (named.is_empty() || named.iter().any(|it| it.eq_ignore_ascii_case(&name)))
    };
    let mut provider = keystore::provider();
    provider.cipher_suites.retain(is_allowed);
    if provider.cipher_suites.is_empty() {
        return Err(io::Error::other(
            "ssl.cipher.suites names no suite that the broker has for ssl.enabled.protocols. Add \
             one, such as TLS_AES_256_GCM_SHA384 or TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
        ));
    }
    Ok(provider)
}

fn read(source: &KeySource) -> io::Result<Vec<u8>> {
    match source {
        KeySource::File(path) => {
            let mut bytes = Vec::new();
            let read =
                File::open(path).and_then(|it| it.take(MAX_STORE_BYTES).read_to_end(&mut bytes));
            read.map(|_| bytes).map_err(|cause| fault(source, cause))
        }
        KeySource::Inline { text, .. } => Ok(text.clone().into()),
    }
}

/// Names the setting of the password, but only if the password is the cause.
fn blame(source: &KeySource, cause: keystore::Error, setting: &str) -> io::Error {
    use keystore::Error::{NoKeyPassword, NoStorePassword, WrongKeyPassword, WrongStorePassword};
    match cause {
        NoKeyPassword | NoStorePassword | WrongKeyPassword | WrongStorePassword => {
            fault(source, format!("{cause}; check {setting}"))
        }
        _ => fault(source, cause),
    }
}

fn fault(source: &KeySource, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("{source:?}: {cause}"))
}
