//! Real clients log in with every mechanism, with and without TLS, and with certificates.

mod advertised;
mod commands;
mod http;
mod https;
mod issuer;
#[cfg(feature = "stock-tools")]
mod java;
mod librdkafka;
mod oauth;
mod peers;
mod providers;
mod stores;

use std::fs;

use clattering_tests::{Broker, BrokerBuilder};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
};
use tempfile::TempDir;

const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];
const PASSWORD: &str = "hunter2:=,é";
const ALICE: &str = "alice:hunter2:=,é";
const AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";

/// The PEM files `ca`, `broker` and `alice`. The last two each hold a key and a certificate.
struct Certificates(TempDir);

impl Certificates {
    fn new() -> Self {
        Self::for_host("127.0.0.1")
    }

    fn for_host(host: &str) -> Self {
        Self::for_hosts(host, host)
    }

    /// The certificates of `broker` and `alice` each name only their own host.
    fn for_hosts(brokers: &str, alices: &str) -> Self {
        let params = |name: &str| {
            let host = if name == "alice" { alices } else { brokers };
            let mut params = CertificateParams::new([host.to_owned()]).unwrap();
            params.distinguished_name = DistinguishedName::new();
            params.distinguished_name.push(DnType::OrganizationName, "Birds");
            params.distinguished_name.push(DnType::CommonName, name);
            params
        };
        let (dir, mut authority) = (TempDir::new().unwrap(), params("authority"));
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        fs::write(dir.path().join("ca"), authority.pem()).unwrap();
        for name in ["broker", "alice"] {
            let key = KeyPair::generate().unwrap();
            let certificate = params(name).signed_by(&key, &authority).unwrap();
            fs::write(dir.path().join(name), key.serialize_pem() + &certificate.pem()).unwrap();
        }
        Self(dir)
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    fn broker(&self) -> BrokerBuilder {
        let builder = Broker::builder().topic("t", 1).set("listeners", "SSL://127.0.0.1:0");
        builder.set("ssl.keystore.location", &self.path("broker"))
    }

    /// Only the holder of Alice's certificate may do anything.
    fn mutual_broker(&self) -> Broker {
        let builder = self
            .broker()
            .set("ssl.client.auth", "required")
            .set("ssl.truststore.location", &self.path("ca"));
        builder
            .set("authorizer.class.name", AUTHORIZER)
            .set("super.users", "User:x;User:CN=alice,O=Birds")
            .start()
    }
}

fn with_alice(builder: BrokerBuilder) -> BrokerBuilder {
    builder.arg("--log-level=debug").arg("--user").arg(ALICE)
}

#[track_caller]
fn assert_logged(broker: &Broker, text: &str) {
    let log =
        clattering_tests::wait_until(text, || broker.log().join("\n"), |log| log.contains(text));
    assert!(!log.contains("hunter"), "{log}");
}
