//! The handshake that opens each connection. Both ends prove that they know `cluster.secret`.
//!
//! Each end also states the feature levels at which it can work, and the two ranges must overlap. The
//! greeting never changes. A later version adds fields to the end of a message, where earlier
//! versions ignore them.

use std::io;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
use clattering_metadata::{FEATURE_LEVEL, PeerSettings};
use ring::rand::SystemRandom;
use ring::{hmac, pbkdf2};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Stream, receive, send};
use crate::format::decode;

const GREETING: [u8; 8] = *b"CLTPEER1";
/// This is the lowest feature level at which this version can work. A node that states no levels has it.
const FIRST_LEVEL: u32 = 1;
const THIS_NODE: &str = "this node";
const THAT_NODE: &str = "that node";
const MAX_GREETING_BYTES: usize = 256;
const PROOF_BYTES: usize = 32;
const KEY_ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();

type Nonce = [u8; 16];

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Levels {
    /// A node of a cluster cannot go below the level that the cluster has reached.
    lowest: u32,
    highest: u32,
}

/// Two nodes have no feature level in common.
#[derive(Debug, thiserror::Error)]
#[error(
    "the cluster needs feature level {needed}, and {node} has only level {highest}; upgrade {node}"
)]
pub(crate) struct LevelTooLow {
    node: &'static str,
    needed: u32,
    highest: u32,
}

impl LevelTooLow {
    /// Words the error for the peer's log.
    pub fn for_peer(&self) -> Self {
        Self { node: if self.node == THIS_NODE { THAT_NODE } else { THIS_NODE }, ..*self }
    }
}

impl Levels {
    /// Reads what follows the nonce in a message.
    fn from_rest(mut rest: Bytes) -> io::Result<Self> {
        if rest.is_empty() {
            Ok(Self { lowest: FIRST_LEVEL, highest: FIRST_LEVEL })
        } else {
            decode(&mut rest)
        }
    }

    /// The error is worded for the log of the node that has these levels.
    fn check(self, peer: Self) -> Result<(), LevelTooLow> {
        if self.highest < peer.lowest {
            Err(LevelTooLow { node: THIS_NODE, needed: peer.lowest, highest: self.highest })
        } else if peer.highest < self.lowest {
            Err(LevelTooLow { node: THAT_NODE, needed: self.lowest, highest: peer.highest })
        } else {
            Ok(())
        }
    }
}

pub(crate) struct Handshake {
    /// There is one key for each secret, and there are two secrets during a rotation.
    keys: Vec<hmac::Key>,
    lowest_level: AtomicU32,
}

impl Handshake {
    pub fn new(settings: &PeerSettings) -> Self {
        let secrets = settings.secret.iter().chain(&settings.previous_secret);
        let mut keys = Vec::from_iter(secrets.map(|secret| derive_key(secret)));
        if keys.is_empty() {
            keys.push(hmac::Key::new(hmac::HMAC_SHA256, &[0; PROOF_BYTES]));
        }
        Self { keys, lowest_level: FIRST_LEVEL.into() }
    }

    /// From now on, refuses the peers whose versions lack the `level` that the cluster has reached.
    pub fn require_level(&self, level: u32) {
        self.lowest_level.fetch_max(level, Ordering::Relaxed);
    }

    fn levels(&self) -> Levels {
        Levels { lowest: self.lowest_level.load(Ordering::Relaxed), highest: FEATURE_LEVEL }
    }

    /// Runs the part of the end that has made the connection.
    pub async fn initiate(&self, stream: &mut Stream) -> io::Result<()> {
        let (own, levels) = (nonce()?, self.levels());
        send(&mut **stream, &(GREETING, own, levels), &[]).await?;
        let mut answer = receive(&mut **stream, MAX_GREETING_BYTES).await?;
        let theirs: Nonce = decode(&mut answer)?;
        // This end sends a proof for each secret, so that the other end needs to know only one
        // of them.
        let proofs = self.keys.iter().map(|key| hmac::sign(key, &challenge("dial", own, theirs)));
        let proofs = Vec::from_iter(proofs.flat_map(|proof| proof.as_ref().to_vec()));
        send(&mut **stream, &proofs, &[]).await?;
        self.verify(&challenge("answer", own, theirs), receive_value(stream).await?)?;
        levels.check(Levels::from_rest(answer)?).map_err(io::Error::other)
    }

    /// Runs the part of the accepting end, which proves itself only to a peer that has proved
    /// itself. The inner result says whether the two can work together.
    pub async fn accept(&self, stream: &mut Stream) -> io::Result<Result<(), LevelTooLow>> {
        let mut opening = receive(&mut **stream, MAX_GREETING_BYTES).await?;
        let (greeting, theirs): ([u8; 8], Nonce) = decode(&mut opening)?;
        if greeting != GREETING {
            return Err(io::Error::other("it is no Clattering node"));
        }
        let (own, levels) = (nonce()?, self.levels());
        send(&mut **stream, &(own, levels), &[]).await?;
        let verdict = self.verify(&challenge("dial", theirs, own), receive_value(stream).await?);
        let proof = verdict.as_ref().map(|key| hmac::sign(key, &challenge("answer", theirs, own)));
        send(&mut **stream, &proof.as_ref().map_or(&[][..], AsRef::as_ref), &[]).await?;
        verdict?;
        Ok(levels.check(Levels::from_rest(opening)?))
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

#[cfg(test)]
mod tests {
    use super::*;

    fn handshake(lowest_level: u32) -> Handshake {
        let keys = vec![hmac::Key::new(hmac::HMAC_SHA256, b"secret")];
        Handshake { keys, lowest_level: lowest_level.into() }
    }

    /// Dials `node` as another version would, with `rest` after the nonce. Returns the node's refusal,
    /// worded for itself and for the dialler.
    async fn dial(node: &Handshake, rest: &[u8]) -> Option<(String, String)> {
        let (mut near, far) = tokio::io::duplex(1024);
        let accept = async { node.accept(&mut (Box::new(far) as Stream)).await };
        let dial = async {
            let own = [7; 16];
            send(&mut near, &(GREETING, own), &[Bytes::copy_from_slice(rest)]).await?;
            let theirs = decode(&mut receive(&mut near, MAX_GREETING_BYTES).await?)?;
            let proof = hmac::sign(&node.keys[0], &challenge("dial", own, theirs));
            send(&mut near, &proof.as_ref(), &[]).await?;
            receive(&mut near, MAX_GREETING_BYTES).await
        };
        let (accepted, _) = tokio::try_join!(accept, dial).unwrap();
        accepted.err().map(|it| (it.to_string(), it.for_peer().to_string()))
    }

    #[tokio::test]
    async fn peers_of_earlier_and_later_versions_are_accepted_if_the_levels_overlap() {
        let later_version = [1, 9, 42, 42];
        assert_eq!(dial(&handshake(1), &[]).await, None);
        assert_eq!(dial(&handshake(2), &later_version).await, None);

        let (logged, told) = dial(&handshake(2), &[]).await.unwrap();
        let message =
            "the cluster needs feature level 2, and this node has only level 1; upgrade this node";
        assert_eq!((logged, told.as_str()), (message.replace("this", "that"), message));
    }

    #[tokio::test]
    async fn a_node_learns_that_its_own_version_is_too_old() {
        let (near, far) = tokio::io::duplex(1024);
        let (old, cluster) = (handshake(1), handshake(FEATURE_LEVEL + 1));
        let initiate = async { old.initiate(&mut (Box::new(near) as Stream)).await };
        let accept = async { cluster.accept(&mut (Box::new(far) as Stream)).await };
        let (initiated, accepted) = tokio::join!(initiate, accept);
        assert!(initiated.unwrap_err().to_string().ends_with("upgrade this node"));
        assert!(accepted.unwrap().unwrap_err().to_string().ends_with("upgrade that node"));
    }
}
