//! A store of any format, and what TLS needs from it.

use std::sync::Arc;

use rustls::InconsistentKeys;
use rustls::pki_types::CertificateDer;
use rustls::sign::{CertifiedKey, SigningKey};
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

use crate::contents::{Contents, KeyEntry};
use crate::{Error, jks, pem, pkcs12, provider};

const JCEKS_MAGIC: [u8; 4] = [0xce; 4];

type Chain = Vec<CertificateDer<'static>>;

pub struct Store(Contents);

impl Store {
    /// A PEM file has no password of its own, so `password` does not matter for it.
    pub fn read(file: &[u8], password: Option<&str>) -> Result<Self, Error> {
        let text = String::from_utf8_lossy(file);
        let contents = if file.starts_with(&jks::MAGIC) {
            jks::read(file, password)
        } else if file.starts_with(&JCEKS_MAGIC) {
            Err(Error::Jceks)
        } else if pkcs12::is_store(file) {
            pkcs12::read(file, password)
        } else if text.contains(pem::BEGIN) {
            pem::read(&text)
        } else {
            Err(Error::UnknownFormat)
        };
        contents.map(Self)
    }

    /// Returns the first key that `password` opens and that TLS can sign with, and its chain. The
    /// chain is empty for a PEM file that holds only a key.
    pub fn key(&self, password: Option<&str>) -> Result<(Arc<dyn SigningKey>, Chain), Error> {
        let mut first_failure = None;
        for KeyEntry { key, chain } in &self.0.entries {
            let load = |der| provider().key_provider.load_private_key(der);
            match key.open(password).and_then(|it| load(it).map_err(|_| Error::UnsupportedKey)) {
                Ok(key) => return Ok((key, chain.clone())),
                Err(cause) => _ = first_failure.get_or_insert(cause),
            }
        }
        Err(first_failure.unwrap_or(Error::NoKey))
    }

    /// Returns the trusted certificates, or all certificates of a PEM file in their order. As in
    /// Java, a key's own certificate is trusted, and the rest of its chain is not.
    pub fn certificates(self) -> Result<Chain, Error> {
        let Contents { entries, mut certificates } = self.0;
        for own in entries.into_iter().filter_map(|entry| entry.chain.into_iter().next()) {
            if !certificates.contains(&own) {
                certificates.push(own);
            }
        }
        if certificates.is_empty() { Err(Error::NoCertificate) } else { Ok(certificates) }
    }
}

/// Checks that `key` belongs to the first certificate of `chain`.
pub fn certified_key(key: Arc<dyn SigningKey>, chain: Chain) -> Result<Arc<CertifiedKey>, Error> {
    let certified = CertifiedKey::new(chain, key);
    let own = certified.cert.first().ok_or(Error::NoCertificate)?;
    let is_match = match certified.keys_match() {
        Ok(()) | Err(rustls::Error::InconsistentKeys(InconsistentKeys::Unknown)) => true,
        Err(rustls::Error::InconsistentKeys(_)) => false,
        // rustls cannot parse a certificate of version 1, which `openssl x509 -req` makes.
        Err(_) => {
            let public = Certificate::from_der(own)?;
            let public = public.tbs_certificate().subject_public_key_info().to_der()?;
            certified.key.public_key().is_none_or(|it| *it == *public)
        }
    };
    if is_match { Ok(Arc::new(certified)) } else { Err(Error::KeyMismatch) }
}
