//! The host that clients are told to use must be one that the certificate names.

use clattering_tests::{Broker, Producer, Settings, TIMEOUT, free_address};
use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::Certificates;

/// Returns the hosts in the Metadata that a client gets from `address`.
fn advertised_hosts(address: &str, settings: Settings) -> Vec<String> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", address);
    settings.iter().for_each(|(name, value)| _ = config.set(*name, *value));
    let metadata = config.create::<BaseConsumer>().unwrap().fetch_metadata(None, TIMEOUT).unwrap();
    metadata.brokers().iter().map(|it| it.host().to_owned()).collect()
}

#[test]
fn a_listener_with_a_host_name_advertises_that_name() {
    let address = free_address().replace("127.0.0.1", "localhost");
    let mut broker = Broker::builder().spawn(&address);
    broker.await_ready();
    assert_eq!(advertised_hosts(broker.address(), &[]), ["localhost"]);
}

#[test]
fn a_certificate_for_the_listeners_name_works_with_nothing_advertised() {
    let certificates = Certificates::for_host("localhost");
    let address = free_address().replace("127.0.0.1", "localhost");
    let mut broker = certificates.broker().spawn(&address);
    broker.await_ready();
    let tls = [("security.protocol", "ssl"), ("ssl.ca.location", &*certificates.path("ca"))];
    assert_eq!(advertised_hosts(&address, &tls), ["localhost"]);
    Producer::at(&address, &tls).fill("t", 0, 0..1);
}

#[test]
fn a_tls_listener_without_a_name_advertises_the_name_that_the_client_used() {
    let certificates = Certificates::for_host("localhost");
    let broker = certificates.broker().start();
    let address = broker.address().replace("127.0.0.1", "localhost");
    let tls = [("security.protocol", "ssl"), ("ssl.ca.location", &*certificates.path("ca"))];
    assert_eq!(advertised_hosts(&address, &tls), ["localhost"]);
    Producer::at(&address, &tls).fill("t", 0, 0..1);
}

/// Java's client does not send a host name without a dot in its handshake.
#[cfg(feature = "stock-tools")]
#[test]
fn a_java_client_is_told_the_short_name_of_the_certificate() {
    let certificates = Certificates::for_host("localhost");
    let broker = certificates.broker().start();
    let (file, authority) = (certificates.path("client"), certificates.path("ca"));
    let properties = format!(
        "security.protocol=SSL\nssl.truststore.type=PEM\nssl.truststore.location={authority}\n\
         default.api.timeout.ms=30000"
    );
    std::fs::write(&file, properties).unwrap();
    let address = broker.address().replace("127.0.0.1", "localhost");
    let list = format!("topics --list --bootstrap-server {address} --command-config {file}");
    assert_eq!(clattering_tests::Tool::new(&list).run(), ["t"]);
}
