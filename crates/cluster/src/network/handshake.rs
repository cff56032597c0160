//! The handshake that opens each connection. Both ends prove that they know `cluster.secret`.

use std::io;
use std::num::NonZeroU32;

use clattering_metadata::PeerSettings;
use ring::rand::SystemRandom;
use ring::{hmac, pbkdf2};
use serde::de::DeserializeOwned;

use super::{Stream, receive, send};
use crate::format::decode;

/// The greeting names the version of the messages.
const GREETING: [u8; 8] = *b"CLTPEER1";
const MAX_GREETING_BYTES: usize = 256;
const PROOF_BYTES: usize = 32;
const KEY_ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();

type Nonce = [u8; 16];

pub(crate) struct Handshake {
    /// There is one key for each secret, and there are two secrets during a rotation.
    keys: Vec<hmac::Key>,
}

impl Handshake {
    pub fn new(settings: &PeerSettings) -> Self {
        let secrets = settings.secret.iter().chain(&settings.previous_secret);
        let mut keys = Vec::from_iter(secrets.map(|secret| derive_key(secret)));
        if keys.is_empty() {
            keys.push(hmac::Key::new(hmac::HMAC_SHA256, &[0; PROOF_BYTES]));
        }
        Self { keys }
    }

    /// Runs the part of the end that has made the connection.
    pub async fn initiate(&self, stream: &mut Stream) -> io::Result<()> {
        let own = nonce()?;
        send(&mut **stream, &(GREETING, own), &[]).await?;
        let theirs: Nonce = receive_value(stream).await?;
        // This end sends a proof for each secret, so that the other end needs to know only one
        // of them.
        let proofs = self.keys.iter().map(|key| hmac::sign(key, &challenge("dial", own, theirs)));
        let proofs = Vec::from_iter(proofs.flat_map(|proof| proof.as_ref().to_vec()));
        send(&mut **stream, &proofs, &[]).await?;
        self.verify(&challenge("answer", own, theirs), receive_value(stream).await?).map(drop)
    }

    /// Runs the part of the accepting end, which proves itself only to a peer that has proved
    /// itself.
    pub async fn accept(&self, stream: &mut Stream) -> io::Result<()> {
        let ((greeting, theirs), own): (([u8; 8], Nonce), _) =
            (receive_value(stream).await?, nonce()?);
        if greeting != GREETING {
            return Err(io::Error::other(
                "it is no Clattering node of a version that this one knows",
            ));
        }
        send(&mut **stream, &own, &[]).await?;
        let verdict = self.verify(&challenge("dial", theirs, own), receive_value(stream).await?);
        let proof = verdict.as_ref().map(|key| hmac::sign(key, &challenge("answer", theirs, own)));
        send(&mut **stream, &proof.as_ref().map_or(&[][..], AsRef::as_ref), &[]).await?;
        verdict.map(drop)
    }

    /// Finds the key with which one of `proofs` was made.
    fn verify(&self, challenge: &[u8], proofs: Vec<u8>) -> io::Result<&hmac::Key> {
        let is_proved = |key| {
            proofs.chunks(PROOF_BYTES).any(|proof| hmac::verify(key, challenge, proof).is_ok())
        };
        let key = self.keys.iter().find(|&key| is_proved(key));
        key.ok_or_else(|| io::Error::other("it has another cluster.secret"))
    }
}

async fn receive_value<T: DeserializeOwned>(stream: &mut Stream) -> io::Result<T> {
    decode(&mut receive(&mut **stream, MAX_GREETING_BYTES).await?)
}

fn derive_key(secret: &str) -> hmac::Key {
    let mut key = [0; PROOF_BYTES];
    pbkdf2::derive(
        pbkdf2::PBKDF2_HMAC_SHA256,
        KEY_ITERATIONS,
        &GREETING,
        secret.as_bytes(),
        &mut key,
    );
    hmac::Key::new(hmac::HMAC_SHA256, &key)
}

fn challenge(role: &str, dialler: Nonce, answerer: Nonce) -> Vec<u8> {
    [role.as_bytes(), &dialler, &answerer].concat()
}

fn nonce() -> io::Result<Nonce> {
    let random = ring::rand::generate(&SystemRandom::new());
    Ok(random.map_err(|_| io::Error::other("the system gives no random bytes"))?.expose())
}

/// Returns a new `cluster.secret`, for nodes that are started together.
pub fn new_secret() -> io::Result<String> {
    Ok(format!("{:032x}", u128::from_be_bytes(nonce()?)))
}
