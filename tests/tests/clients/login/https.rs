//! The HTTP port requires the same TLS and login as the strictest listener. The client here is
//! curl.

use std::process::Command;

use clattering_tests::clattering;

use super::*;

const RECORDS: &str = "/api/topics/t/partitions/0/records";
/// What curl reports as the status when the TLS handshake fails.
const NO_REPLY: u16 = 0;

impl Certificates {
    /// Returns the status of a request over HTTPS.
    pub(super) fn https(&self, broker: &Broker, flags: &[&str]) -> u16 {
        let url = format!("https://{}{RECORDS}", broker.http().0);
        curl(&url, &[&["--cacert", &*self.path("ca")], flags].concat())
    }

    fn requiring_certificates(&self, builder: BrokerBuilder) -> BrokerBuilder {
        builder.set("ssl.client.auth", "required").set("ssl.truststore.location", &self.path("ca"))
    }

    /// Describes a broker whose second listener has TLS, and whose first does not.
    fn mixed_broker(&self) -> BrokerBuilder {
        self.broker().set("listeners", "PLAINTEXT://127.0.0.1:0,SSL://127.0.0.1:0")
    }
}

/// Returns the status of a request without TLS.
fn plain(broker: &Broker, flags: &[&str]) -> u16 {
    curl(&format!("http://{}{RECORDS}", broker.http().0), flags)
}

fn curl(url: &str, flags: &[&str]) -> u16 {
    let mut curl = Command::new("curl");
    curl.args(["--disable", "--silent", "--noproxy", "*", "--max-time", "90"]);
    curl.args(["--output", "/dev/null", "--write-out", "%{http_code}", url]).args(flags);
    let output = curl.output().expect("these tests need curl on the PATH");
    String::from_utf8(output.stdout).unwrap().parse().unwrap()
}

#[test]
fn a_listener_with_tls_leaves_no_way_in_without_it() {
    let certificates = Certificates::new();
    let open = certificates.broker().start();
    assert_eq!((plain(&open, &[]), certificates.https(&open, &[])), (403, 200));

    let guarded = with_alice(certificates.broker()).start();
    // A 401 would make a browser ask for the password, and send it in the clear.
    assert_eq!([plain(&guarded, &[]), plain(&guarded, &["--user", ALICE])], [403; 2]);
    let logins: [&[&str]; 3] = [&[], &["--user", "alice:wrong"], &["--user", ALICE]];
    assert_eq!(logins.map(|flags| certificates.https(&guarded, flags)), [401, 401, 200]);
}

#[test]
fn a_password_does_not_replace_a_certificate() {
    let (certificates, strangers) = (Certificates::new(), Certificates::new());
    let broker = with_alice(certificates.requiring_certificates(certificates.broker())).start();
    assert_eq!(plain(&broker, &["--user", ALICE]), 403);
    assert_eq!(certificates.https(&broker, &["--user", ALICE]), NO_REPLY);
    assert_eq!(certificates.https(&broker, &["--cert", &strangers.path("alice")]), NO_REPLY);
    assert_eq!(certificates.https(&broker, &["--cert", &certificates.path("alice")]), 200);
}

#[test]
fn the_acls_apply_to_the_name_in_a_certificate() {
    let certificates = Certificates::new();
    let broker = certificates.mutual_broker();
    let status = |name| certificates.https(&broker, &["--cert", &certificates.path(name)]);
    assert_eq!(["alice", "broker"].map(status), [200, 403]);
}

#[test]
fn a_listener_that_wants_a_certificate_and_a_password_gets_both() {
    let certificates = Certificates::new();
    let builder = certificates.broker().set("listeners", "SASL_SSL://127.0.0.1:0");
    let builder = builder.set("listener.name.sasl_ssl.ssl.client.auth", "required");
    let broker = with_alice(certificates.requiring_certificates(builder)).start();
    let alice = certificates.path("alice");
    let shown: [&[&str]; 3] =
        [&["--user", ALICE], &["--cert", &alice], &["--cert", &alice, "--user", ALICE]];
    assert_eq!(shown.map(|flags| certificates.https(&broker, flags)), [NO_REPLY, 401, 200]);
}

#[test]
fn the_strictest_listener_counts_unless_another_is_chosen() {
    let certificates = Certificates::new();
    let builder = with_alice(certificates.requiring_certificates(certificates.mixed_broker()));
    let strict = builder.clone().start();
    assert_eq!(plain(&strict, &["--user", ALICE]), 403);
    assert_eq!(certificates.https(&strict, &["--user", ALICE]), NO_REPLY);

    let chosen = builder.clone().arg("--http-listener=plaintext").start();
    assert_eq!([plain(&chosen, &[]), plain(&chosen, &["--user", ALICE])], [401, 200]);
    let refusal = builder.arg("--http-listener=other").spawn("127.0.0.1:0").refusal();
    assert!(refusal.contains(r#"there is no listener "other""#), "{refusal}");
}

#[test]
fn tls_on_one_listener_and_a_password_on_another_add_up() {
    let certificates = Certificates::new();
    let listeners = "SASL_PLAINTEXT://127.0.0.1:0,SSL://127.0.0.1:0";
    let jaas = "listener.name.sasl_plaintext.plain.sasl.jaas.config";
    let builder = certificates.broker().set("listeners", listeners);
    let broker = builder.set(jaas, r#"PlainLoginModule required user_bob="b""#).start();
    assert_eq!(plain(&broker, &["--user", "bob:b"]), 403);
    let logins: [&[&str]; 2] = [&[], &["--user", "bob:b"]];
    assert_eq!(logins.map(|flags| certificates.https(&broker, flags)), [401, 200]);
}

#[test]
fn a_page_that_came_without_tls_is_another_origin() {
    let certificates = Certificates::new();
    let broker = certificates.broker().start();
    let status = |scheme| {
        let origin = format!("Origin: {scheme}://{}", broker.http().0);
        certificates.https(&broker, &["--header", &origin])
    };
    assert_eq!(["https", "http"].map(status), [200, 403]);
}

#[test]
fn the_probes_need_neither_tls_nor_a_certificate() {
    let certificates = Certificates::new();
    let broker = certificates.mutual_broker();
    let address = broker.http().0;
    assert_eq!(["GET /health", "GET /ready"].map(|it| broker.http().send(it, &[], "").0), [200; 2]);
    // The container's health check is given the address that the broker binds.
    for given in [address.replace("127.0.0.1", "0.0.0.0"), format!("https://{address}")] {
        let health = clattering().arg("health").env("CLATTERING_HTTP", given).output().unwrap();
        assert!(health.status.success(), "{health:?}");
    }
}

#[test]
fn https_is_not_promised_without_a_listener_that_has_tls() {
    let mut command = clattering();
    command.args(["--ephemeral", "--listen", "127.0.0.1:0", "--http", "https://127.0.0.1:0"]);
    let mut broker = clattering_tests::Process::spawn("the broker", &mut command);
    assert_eq!(broker.wait().code(), Some(1));
    assert!(broker.stderr().concat().contains("HTTPS needs a listener with TLS"));
}

#[test]
fn the_command_line_shows_its_certificate_to_any_node_of_a_cluster() {
    let certificates = Certificates::new();
    let builder = certificates.requiring_certificates(certificates.broker());
    let builder = builder.set("authorizer.class.name", AUTHORIZER).set("cluster.secret", "s");
    let cluster = builder.set("super.users", "User:CN=alice,O=Birds").start_cluster();
    let flags = |name| {
        format!("--tls-ca {} --tls-identity {}", certificates.path("ca"), certificates.path(name))
    };
    let (cli, alice) = (cluster.nodes[0].cli(), flags("alice"));
    cli.feed(&format!("produce t {alice}"), "v");
    cli.attempt(&format!("consume t --group g --from-beginning --max-messages 1 {alice}"), "");
    // Two of the three nodes relay the request to the group's coordinator.
    for node in &cluster.nodes {
        assert!(node.cli().run(&format!("groups why g {alice}")).concat().contains("joined"));
        let refusal = node.cli().refusal(&format!("groups why g {}", flags("broker")), "");
        assert!(refusal.contains("the ACLs do not allow you"), "{refusal}");
    }
    let why = format!("groups why g --http {}", cluster.nodes[0].http().0);
    assert!(cli.run(&format!("{why} {alice}")).concat().contains("joined"));
    assert!(cli.refusal(&why, "").contains("only by HTTPS"));
    let strangers = Certificates::new();
    let refusal = cli.refusal(&format!("{why} --tls-ca {}", strangers.path("ca")), "");
    assert!(refusal.contains("invalid peer certificate"), "{refusal}");
}

#[test]
fn the_command_line_expects_the_name_of_its_bootstrap_server_in_the_certificate() {
    let certificates = Certificates::for_host("localhost");
    let broker = certificates.broker().start();
    let cli = clattering_tests::Cli(broker.address().replace("127.0.0.1", "localhost"));
    let nodes = format!("cluster nodes --tls-ca {}", certificates.path("ca"));
    let bound = broker.http().0.replace("127.0.0.1", "0.0.0.0");
    for command in [nodes.clone(), format!("{nodes} --http {bound}")] {
        assert_eq!(cli.json(&command)["nodes"][0]["live"], true);
    }
    let refusal = cli.refusal(&format!("{nodes} --http {}", broker.http().0), "");
    assert!(refusal.contains("not valid for name"), "{refusal}");
}
