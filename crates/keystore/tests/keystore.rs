//! These tests read what keytool and openssl wrote. `tests/stores/generate` made the files.

use std::fs;

use clattering_keystore::{Error, Store, Trust, certified_key, names_host};
use rustls::CertificateError;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::ClientCertVerifier;

const STORE: Option<&str> = Some("store-secret");
const KEY: Option<&str> = Some("key-secret");
const WRONG: Option<&str> = Some("wrong");
const PKCS12: [&str; 4] =
    ["openssl.p12", "openssl-legacy.p12", "keytool.p12", "keytool-legacy.p12"];
const PEM: [&str; 5] =
    ["pkcs8-aes.pem", "pkcs8-3des.pem", "pkcs8-des.pem", "openssl-aes.pem", "openssl-3des.pem"];

fn file(name: &str) -> Vec<u8> {
    fs::read(format!("{}/../../tests/stores/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn store(name: &str) -> Store {
    Store::read(&file(name), STORE).unwrap()
}

fn certificate(name: &str) -> CertificateDer<'static> {
    store(name).certificates().unwrap().remove(0)
}

#[test]
fn every_format_gives_the_same_key_and_chain() {
    let own_password = PEM.into_iter().chain(["keytool.jks"]).map(|name| (name, KEY));
    for (name, password) in own_password.chain(PKCS12.map(|name| (name, STORE))) {
        let (key, chain) = store(name).key(password).expect(name);
        assert_eq!(chain, ["broker.crt", "ca.crt"].map(certificate), "{name}");
        certified_key(key, chain).expect(name);
    }
}

#[test]
fn pem_text_reads_the_same_with_any_line_ends() {
    for name in ["pkcs8-aes.pem", "openssl-aes.pem"] {
        for line_end in ["\r\n", " "] {
            let text = String::from_utf8(file(name)).unwrap().replace('\n', line_end);
            let (key, chain) = Store::read(text.as_bytes(), None).unwrap().key(KEY).unwrap();
            certified_key(key, chain).unwrap();
        }
    }
}

#[test]
fn a_wrong_password_is_blamed_on_that_password() {
    for name in ["keytool.jks", "openssl.p12", "openssl-legacy.p12"] {
        assert_eq!(Store::read(&file(name), WRONG).err(), Some(Error::WrongStorePassword));
        assert_eq!(store(name).key(WRONG).err(), Some(Error::WrongKeyPassword), "{name}");
    }
    for name in PEM {
        assert_eq!(store(name).key(WRONG).err(), Some(Error::WrongKeyPassword), "{name}");
        assert_eq!(store(name).key(None).err(), Some(Error::NoKeyPassword), "{name}");
    }
    assert_eq!(Store::read(&file("openssl.p12"), None).err(), Some(Error::NoStorePassword));
}

#[test]
fn nothing_else_is_blamed_on_a_password() {
    for name in ["keytool.jks", "openssl.p12"] {
        let whole = file(name);
        for length in 0..whole.len() {
            let cause = Store::read(&whole[..length], STORE).err();
            assert!(
                matches!(cause, Some(Error::Damaged | Error::UnknownFormat)),
                "{name} {length}"
            );
        }
    }
    assert_eq!(store("dsa.jks").key(STORE).err(), Some(Error::UnsupportedKey));
    assert_eq!(store("openssl-trust.p12").key(STORE).err(), Some(Error::NoKey));
    let (alices, _) = store("alice.pem").key(None).unwrap();
    let mixed = certified_key(alices, vec![certificate("broker.crt")]);
    assert_eq!(mixed.err(), Some(Error::KeyMismatch));
}

#[test]
fn a_store_trusts_its_entries_and_not_the_rest_of_a_chain() {
    let [authority, broker] = ["ca.crt", "broker.crt"].map(certificate);
    for name in ["keytool-trust.p12", "openssl-trust.p12"] {
        assert_eq!(store(name).certificates().unwrap(), std::slice::from_ref(&authority));
    }
    assert_eq!(store("openssl.p12").certificates().unwrap(), std::slice::from_ref(&broker));
    let unchecked = Store::read(&file("keytool.jks"), None).unwrap();
    assert_eq!(unchecked.certificates().unwrap(), [authority, broker]);
}

#[test]
fn a_certificate_of_version_1_needs_a_true_signature_and_must_not_have_expired() {
    let verify = |trusted, shown| {
        let clients =
            Trust::new(vec![certificate(trusted)], true).unwrap().for_clients(true).unwrap();
        clients.verify_client_cert(&certificate(shown), &[], UnixTime::now()).err()
    };
    assert_eq!(verify("ca.crt", "alice.pem"), None);
    assert_eq!(verify("alice.pem", "alice.pem"), None);
    assert_eq!(verify("ca.crt", "forged.pem"), Some(CertificateError::UnknownIssuer.into()));
    assert_eq!(verify("broker.crt", "alice.pem"), Some(CertificateError::UnknownIssuer.into()));
    assert_eq!(verify("ca.crt", "expired.pem"), Some(CertificateError::Expired.into()));
    assert_eq!(verify("expired.pem", "expired.pem"), Some(CertificateError::Expired.into()));
}

#[test]
fn a_common_name_stands_for_that_host_alone() {
    let (trust, broker) =
        (Trust::new(vec![certificate("ca.crt")], true).unwrap(), certificate("broker.crt"));
    for (host, is_named) in [("LocalHost", true), ("other", false), ("127.0.0.1", false)] {
        let name = host.try_into().unwrap();
        let verdict = trust.verify_server_cert(&broker, &[], &name, &[], UnixTime::now());
        assert_eq!([verdict.is_ok(), names_host(&broker, host)], [is_named; 2], "{host}");
    }
}
