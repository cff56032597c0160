//! The arithmetic of SCRAM (RFC 5802), for both the client and the broker.

use std::fmt;
use std::num::NonZeroU32;

use ring::rand::{SecureRandom, SystemRandom};
use ring::{digest, hmac, pbkdf2};
use subtle::ConstantTimeEq;

/// Kafka's bounds on the iterations of a credential.
pub const ITERATIONS: std::ops::RangeInclusive<u32> = 4096..=16_384;

/// A SCRAM mechanism. The numbers are those of the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scram {
    Sha256 = 1,
    Sha512 = 2,
}

impl Scram {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sha256 => "SCRAM-SHA-256",
            Self::Sha512 => "SCRAM-SHA-512",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }

    pub fn numbered(number: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|it| *it as i8 == number)
    }

    /// Derives the salted password, which takes milliseconds on purpose. As in Kafka, the password
    /// is not normalised.
    pub fn salt_password(self, password: &[u8], salt: &[u8], iterations: u32) -> Vec<u8> {
        let algorithm = match self {
            Self::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
            Self::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
        };
        let mut salted = vec![0; self.hmac().digest_algorithm().output_len()];
        let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
        pbkdf2::derive(algorithm, iterations, salt, password, &mut salted);
        salted
    }

    /// Computes the proof by which a client shows that it knows `salted_password`.
    pub fn proof(self, salted_password: &[u8], transcript: &[u8]) -> Vec<u8> {
        let client_key = self.sign(salted_password, b"Client Key");
        xor(&client_key, &self.sign(&self.hash(&client_key), transcript))
    }

    fn hmac(self) -> hmac::Algorithm {
        match self {
            Self::Sha256 => hmac::HMAC_SHA256,
            Self::Sha512 => hmac::HMAC_SHA512,
        }
    }

    fn sign(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.hmac(), key), message).as_ref().to_vec()
    }

    fn hash(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.hmac().digest_algorithm(), bytes).as_ref().to_vec()
    }
}

/// A stored credential. It is enough to check a password, but not enough to log in.
#[derive(Clone, PartialEq, Eq)]
pub struct Verifier {
    pub scram: Scram,
    pub salt: Vec<u8>,
    pub iterations: u32,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

impl Verifier {
    /// Makes a verifier with a new random salt.
    pub fn of_password(scram: Scram, password: &str) -> Self {
        let (salt, iterations) = (random_bytes(), *ITERATIONS.start());
        let salted = scram.salt_password(password.as_bytes(), &salt, iterations);
        Self::of_salted_password(scram, &salted, &salt, iterations)
    }

    pub fn of_salted_password(scram: Scram, salted: &[u8], salt: &[u8], iterations: u32) -> Self {
        let stored_key = scram.hash(&scram.sign(salted, b"Client Key"));
        let server_key = scram.sign(salted, b"Server Key");
        Self { scram, salt: salt.to_vec(), iterations, stored_key, server_key }
    }

    /// Checks a plain password, which takes milliseconds.
    pub fn accepts_password(&self, password: &[u8]) -> bool {
        let salted = self.scram.salt_password(password, &self.salt, self.iterations);
        self.is_client_key(&self.scram.sign(&salted, b"Client Key"))
    }

    pub fn accepts_proof(&self, proof: &[u8], transcript: &[u8]) -> bool {
        let signature = self.scram.sign(&self.stored_key, transcript);
        proof.len() == signature.len() && self.is_client_key(&xor(proof, &signature))
    }

    /// Computes the signature by which the broker shows that it has this verifier.
    pub fn signature(&self, transcript: &[u8]) -> Vec<u8> {
        self.scram.sign(&self.server_key, transcript)
    }

    fn is_client_key(&self, key: &[u8]) -> bool {
        self.scram.hash(key).ct_eq(&self.stored_key).into()
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").field("scram", &self.scram).finish_non_exhaustive()
    }
}

/// Salts and nonces come from the system, because the broker's seeded generator would make them
/// guessable.
pub fn random_bytes() -> [u8; 24] {
    let mut bytes = [0; 24];
    SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

fn xor(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter().zip(right).map(|(left, right)| left ^ right).collect()
}
