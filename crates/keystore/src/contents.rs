//! What a store holds, whatever its format.

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

#[derive(Default)]
pub(crate) struct Contents {
    pub entries: Vec<KeyEntry>,
    /// These certificates are entries of their own. In a PEM file, every certificate is.
    pub certificates: Vec<CertificateDer<'static>>,
}

pub(crate) struct KeyEntry {
    pub key: Key,
    /// The key's own certificate comes first.
    pub chain: Vec<CertificateDer<'static>>,
}

/// A key stays encrypted until it is needed, so a trust store needs no key's password.
pub(crate) enum Key {
    Plain(PrivateKeyDer<'static>),
    /// This is PKCS #8's `EncryptedPrivateKeyInfo`, which all three formats use.
    Encrypted(Vec<u8>),
    /// This is OpenSSL's older PEM form. `cipher` is the value of its `DEK-Info` header.
    OpenSsl {
        cipher: String,
        data: Vec<u8>,
    },
}
