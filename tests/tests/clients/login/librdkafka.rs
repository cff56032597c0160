use std::time::{Duration, Instant};

use clattering_tests::{Broker, Producer, Settings};

use super::*;

fn sasl<'a>(protocol: &'a str, mechanism: &'a str, password: &'a str) -> Vec<(&'a str, &'a str)> {
    vec![
        ("security.protocol", protocol),
        ("sasl.mechanism", mechanism),
        ("sasl.username", "alice"),
        ("sasl.password", password),
    ]
}

fn assert_refused(broker: &Broker, settings: Settings, reason: &str) {
    let producer = Producer::with(broker, settings);
    let _never_delivered = producer.queue(rdkafka::producer::FutureRecord::to("t").payload("v"));
    assert_logged(broker, reason);
}

#[test]
fn each_mechanism_admits_the_right_password_alone_with_and_without_tls() {
    let certificates = Certificates::new();
    let authority = certificates.path("ca");
    for (protocol, builder) in
        [("sasl_plaintext", Broker::builder().topic("t", 1)), ("sasl_ssl", certificates.broker())]
    {
        let broker = with_alice(builder).start();
        let settings = |mechanism, password| {
            [sasl(protocol, mechanism, password), vec![("ssl.ca.location", &*authority)]].concat()
        };
        let reasons =
            ["Invalid username or password", "mechanism SCRAM-SHA-256", "mechanism SCRAM-SHA-512"];
        for (offset, (mechanism, reason)) in (0..).zip(MECHANISMS.into_iter().zip(reasons)) {
            assert_refused(&broker, &settings(mechanism, "hunter3"), reason);
            Producer::with(&broker, &settings(mechanism, PASSWORD)).fill(
                "t",
                0,
                offset..offset + 1,
            );
        }
    }
}

#[test]
fn a_certificate_names_its_client_and_one_from_elsewhere_is_refused() {
    let (certificates, elsewhere) = (Certificates::new(), Certificates::new());
    let broker = certificates.mutual_broker();
    let (authority, own, foreign) =
        (certificates.path("ca"), certificates.path("alice"), elsewhere.path("alice"));
    let tls = [("security.protocol", "ssl"), ("ssl.ca.location", &*authority)];
    let showing = |file| {
        [&tls[..], &[("ssl.key.location", file), ("ssl.certificate.location", file)]].concat()
    };
    assert_refused(&broker, &tls, "no certificates");
    assert_refused(&broker, &showing(&*foreign), "invalid peer certificate");
    let brokers_own = certificates.path("broker");
    assert_refused(&broker, &showing(&*brokers_own), r#"to "User:CN=broker,O=Birds""#);
    Producer::with(&broker, &showing(&*own)).fill("t", 0, 0..1);
}

#[test]
fn a_login_is_renewed_on_its_connection() {
    let broker = with_alice(Broker::builder().topic("t", 1))
        .set("connections.max.reauth.ms", "2000")
        .start();
    let producer = Producer::with(&broker, &sasl("sasl_plaintext", "SCRAM-SHA-512", PASSWORD));
    let started = Instant::now();
    for offset in (0..).take_while(|_| started.elapsed() < Duration::from_secs(5)) {
        producer.fill("t", 0, offset..offset + 1);
    }
    // A slow client may miss one renewal, but a broker that accepted no renewal would expire two
    // logins.
    assert!(broker.log().iter().filter(|line| line.contains("has expired")).count() < 2);
}
