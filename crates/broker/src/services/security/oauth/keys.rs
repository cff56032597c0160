//! Reads the public keys of a JSON Web Key Set (RFC 7517).

use std::io;

use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header};
use serde_json::Value;

/// A token without a key id is checked against every key, so their number is limited.
const MAX_KEYS: usize = 200;

pub(super) struct PublicKey {
    id: Option<String>,
    /// These suit the key's type and curve. A key that names its algorithm has only that one.
    algorithms: Vec<Algorithm>,
    pub decoding_key: DecodingKey,
}

/// Returns the keys that can check signatures. As RFC 7517 asks, it skips the others.
pub(super) fn parse(document: &[u8]) -> io::Result<Vec<PublicKey>> {
    let document = serde_json::from_slice::<Value>(document).unwrap_or_default();
    let listed = document.get("keys").and_then(Value::as_array);
    let listed = listed.ok_or_else(|| io::Error::other("it is not a JSON Web Key Set"))?;
    if listed.len() > MAX_KEYS {
        return Err(io::Error::other(format!("it has more than {MAX_KEYS} keys")));
    }
    Ok(listed.iter().filter_map(PublicKey::new).collect())
}

impl PublicKey {
    fn new(json: &Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(json.clone()).ok()?;
        let (usage, operations) = (&jwk.common.public_key_use, &jwk.common.key_operations);
        if usage.as_ref().is_some_and(|it| *it != PublicKeyUse::Signature)
            || operations.as_ref().is_some_and(|it| !it.contains(&KeyOperations::Verify))
        {
            return None;
        }
        let mut algorithms = match &jwk.algorithm {
            AlgorithmParameters::RSA(_) => AlgorithmFamily::Rsa.algorithms().to_vec(),
            AlgorithmParameters::EllipticCurve(key) => match key.curve {
                EllipticCurve::P256 => vec![Algorithm::ES256],
                EllipticCurve::P384 => vec![Algorithm::ES384],
                _ => return None,
            },
            AlgorithmParameters::OctetKeyPair(key) if key.curve == EllipticCurve::Ed25519 => {
                vec![Algorithm::EdDSA]
            }
            // Whoever can read the key set could sign tokens with a shared secret in it.
            _ => return None,
        };
        if let Some(name) = json.get("alg") {
            let named: Algorithm = name.as_str()?.parse().ok()?;
            algorithms.retain(|it| *it == named);
        }
        let decoding_key = DecodingKey::from_jwk(&jwk).ok()?;
        Some(Self { id: jwk.common.key_id, algorithms, decoding_key })
    }

    /// Returns true if a token with this header may have been signed with this key.
    pub(super) fn fits(&self, header: &Header) -> bool {
        self.algorithms.contains(&header.alg) && (header.kid.is_none() || header.kid == self.id)
    }
}
