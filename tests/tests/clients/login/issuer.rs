//! A small OAuth issuer on loopback. It serves a key set, and a token to any client that asks.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use clattering_tests::TIMEOUT;
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

pub const ISSUER: &str = "https://issuer.test";

pub struct Key {
    id: &'static str,
    pair: Pair,
}

enum Pair {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
}

impl Key {
    /// `ring` cannot make an RSA key, so this is always the same one.
    pub fn rsa(id: &'static str) -> Self {
        let pem = include_bytes!("issuer-test-key.pem");
        let key = PrivateKeyDer::from_pem_slice(pem).unwrap();
        Self { id, pair: Pair::Rsa(RsaKeyPair::from_pkcs8(key.secret_der()).unwrap()) }
    }

    pub fn ecdsa(id: &'static str) -> Self {
        let (algorithm, random) =
            (&signature::ECDSA_P256_SHA256_FIXED_SIGNING, SystemRandom::new());
        let key = EcdsaKeyPair::generate_pkcs8(algorithm, &random).unwrap();
        let pair = EcdsaKeyPair::from_pkcs8(algorithm, key.as_ref(), &random).unwrap();
        Self { id, pair: Pair::Ecdsa(pair) }
    }

    pub fn ed25519(id: &'static str) -> Self {
        let key = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).unwrap();
        Self { id, pair: Pair::Ed25519(Ed25519KeyPair::from_pkcs8(key.as_ref()).unwrap()) }
    }

    /// Returns the public key as an item of a key set.
    pub fn public(&self) -> Value {
        match &self.pair {
            Pair::Rsa(pair) => {
                let public = signature::RsaPublicKeyComponents::<Vec<u8>>::from(pair.public());
                // Some issuers put a zero before the modulus.
                let modulus = encode([&[0], &*public.n].concat());
                json!({"kid": self.id, "kty": "RSA", "n": modulus, "e": encode(public.e)})
            }
            Pair::Ecdsa(pair) => {
                let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
                json!({"kid": self.id, "kty": "EC", "crv": "P-256", "x": encode(x), "y": encode(y)})
            }
            Pair::Ed25519(pair) => {
                let x = encode(pair.public_key());
                json!({"kid": self.id, "kty": "OKP", "crv": "Ed25519", "x": x})
            }
        }
    }

    /// Returns a token that is valid but for `changes` to its claims.
    pub fn token(&self, changes: Value) -> String {
        let algorithm = match self.pair {
            Pair::Rsa(_) => "RS256",
            Pair::Ecdsa(_) => "ES256",
            Pair::Ed25519(_) => "EdDSA",
        };
        self.sign(json!({"alg": algorithm, "kid": self.id}), changes)
    }

    pub fn sign(&self, header: Value, changes: Value) -> String {
        let random = SystemRandom::new();
        let is_pss = header["alg"] == "PS384";
        token(header, changes, |message| match &self.pair {
            Pair::Rsa(pair) => {
                let padding: &dyn signature::RsaEncoding =
                    if is_pss { &signature::RSA_PSS_SHA384 } else { &signature::RSA_PKCS1_SHA256 };
                let mut signed = vec![0; pair.public().modulus_len()];
                pair.sign(padding, &random, message, &mut signed).unwrap();
                signed
            }
            Pair::Ecdsa(pair) => pair.sign(&random, message).unwrap().as_ref().to_vec(),
            Pair::Ed25519(pair) => pair.sign(message).as_ref().to_vec(),
        })
    }
}

/// Returns a token for Alice that lasts an hour. A null in `changes` removes that claim.
pub fn token(header: Value, changes: Value, sign: impl FnOnce(&[u8]) -> Vec<u8>) -> String {
    let mut claims =
        json!({"sub": "alice", "iss": ISSUER, "aud": "kafka", "iat": now(), "exp": now() + 3600});
    let claims_by_name = claims.as_object_mut().unwrap();
    claims_by_name.extend(changes.as_object().unwrap().clone());
    claims_by_name.retain(|_, value| !value.is_null());
    let message = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
    format!("{message}.{}", encode(sign(message.as_bytes())))
}

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub struct Issuer {
    address: SocketAddr,
    scheme: &'static str,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// Without keys, the issuer answers 503.
    pub keys: Option<Vec<Value>>,
    pub token: String,
    pub key_set_requests: usize,
    is_stopped: bool,
}

impl Issuer {
    pub fn start(key: &Key) -> Self {
        Self::serve(key, None)
    }

    /// `pem` is a file with the server's key and certificate.
    pub fn start_with_tls(key: &Key, pem: &str) -> Self {
        let chain = vec![CertificateDer::from_pem_file(pem).unwrap()];
        let provider = clattering_keystore::provider();
        let config = ServerConfig::builder_with_provider(provider.into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(chain, PrivateKeyDer::from_pem_file(pem).unwrap());
        Self::serve(key, Some(config.unwrap().into()))
    }

    fn serve(key: &Key, tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (keys, token) = (Some(vec![key.public()]), key.token(json!({})));
        let state = Arc::new(Mutex::new(State { keys, token, ..State::default() }));
        let scheme = if tls.is_some() { "https" } else { "http" };
        let issuer = Self { address: listener.local_addr().unwrap(), scheme, state: state.clone() };
        std::thread::spawn(move || {
            let sockets = listener.incoming().flatten();
            for socket in sockets.take_while(|_| !state.lock().unwrap().is_stopped) {
                socket.set_read_timeout(Some(TIMEOUT)).unwrap();
                // A client may hang up, as the broker does if it does not trust the certificate.
                let _ = match tls.clone().map(|it| ServerConnection::new(it).unwrap()) {
                    Some(connection) => answer(StreamOwned::new(connection, socket), &state),
                    None => answer(socket, &state),
                };
            }
        });
        issuer
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.address)
    }

    /// The issuer answers no request while the guard is held.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for Issuer {
    fn drop(&mut self) {
        if let Ok(mut state) = self.state.lock() {
            state.is_stopped = true;
        }
        // This wakes the thread, so that it ends.
        let _ = TcpStream::connect(self.address);
    }
}

fn answer(stream: impl Read + Write, state: &Mutex<State>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut head = String::new();
    while stream.read_line(&mut head)? > "\r\n".len() {}
    let head = head.to_ascii_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    stream.read_exact(&mut vec![0; length.unwrap_or(0)])?;
    let mut state = state.lock().unwrap();
    let body = if head.starts_with("post /token ") {
        Some(json!({"access_token": state.token, "token_type": "Bearer"}))
    } else {
        state.key_set_requests += 1;
        state.keys.as_ref().map(|keys| json!({"keys": keys}))
    };
    let status = if body.is_some() { "200 OK" } else { "503 Service Unavailable" };
    let body = body.unwrap_or_default().to_string();
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}", body.len());
    stream.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
    stream.get_mut().flush()
}
