//! Why a store cannot be used. Each message reads well after the store's name and a colon.

use x509_cert::der;
use x509_cert::der::asn1::ObjectIdentifier;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not a JKS store, a PKCS12 store or a PEM file")]
    UnknownFormat,
    #[error("it is a JCEKS store; convert it with `keytool -importkeystore -deststoretype PKCS12`")]
    Jceks,
    #[error("it is damaged or cut short")]
    Damaged,
    #[error("the store needs a password")]
    NoStorePassword,
    #[error("the store's password is wrong")]
    WrongStorePassword,
    #[error("its private key needs a password")]
    NoKeyPassword,
    #[error("the password of its private key is wrong")]
    WrongKeyPassword,
    #[error(
        "it is protected with the algorithm {0}, which is not supported; export it again with \
         the defaults of a current openssl or keytool"
    )]
    UnsupportedAlgorithm(String),
    #[error("it holds no private key")]
    NoKey,
    #[error("it holds no certificate")]
    NoCertificate,
    #[error(
        "its private key is not RSA with 2048 to 4096 bits, ECDSA with P-256 or P-384, or \
         Ed25519; make a new key, as with `keytool -genkeypair -keyalg RSA`"
    )]
    UnsupportedKey,
    #[error("the private key does not belong to the certificate")]
    KeyMismatch,
}

impl Error {
    pub(crate) fn unsupported(algorithm: ObjectIdentifier) -> Self {
        Self::UnsupportedAlgorithm(algorithm.to_string())
    }
}

impl From<der::Error> for Error {
    fn from(_: der::Error) -> Self {
        Self::Damaged
    }
}

impl From<bytes::TryGetError> for Error {
    fn from(_: bytes::TryGetError) -> Self {
        Self::Damaged
    }
}
