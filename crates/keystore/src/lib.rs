//! This crate reads the key stores and trust stores of Kafka set-ups, and checks certificates
//! against them. It does no I/O, and no error quotes a key or a password.
//!
//! A store's content tells its format, as Java reads a JKS store and a PKCS12 store under either
//! type.
//!
//! | Module | Its job |
//! |---|---|
//! | `store` | Picks the key, the chain or the trusted certificates from a store of any format. |
//! | `jks`, `pkcs12`, `pem` | Each reads one format. |
//! | `encryption` | Decrypts what a password protects. |
//! | `trust` | Checks the certificate of the other end of a connection. |

mod contents;
mod encryption;
mod error;
mod jks;
mod pem;
mod pkcs12;
mod store;
mod trust;

pub use error::Error;
pub use store::{Store, certified_key};
pub use trust::{ClientVerifier, Trust, names_host};

/// Returns the cryptography that every TLS connection uses.
pub fn provider() -> rustls::crypto::CryptoProvider {
    #[allow(deprecated, reason = "the post-quantum provider takes minutes to build")]
    rustls::crypto::ring::default_provider()
}
