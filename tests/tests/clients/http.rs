//! The HTTP port: probes, its guards, and faults.

use std::net::TcpListener;

use clattering_tests::{Broker, Process, clattering};

#[test]
fn the_probes_and_the_health_command_follow_the_broker() {
    let mut broker = Broker::builder().start();
    assert_eq!(broker.http().send("GET /health", &[], ""), (200, "ok\n".into()));
    assert_eq!(broker.http().send("GET /ready", &[], ""), (200, "ready\n".into()));
    let address = broker.http().0.clone();
    let health = || clattering().arg("health").env("CLATTERING_HTTP", &address).output().unwrap();
    assert!(health().status.success());
    broker.stop();
    assert_eq!(health().status.code(), Some(1));
}

#[test]
fn a_broker_that_does_not_serve_is_alive_and_not_ready() {
    let broker = clattering::Broker::builder().http().start().unwrap();
    let http = clattering_tests::Http(broker.http_address().unwrap().to_string());
    broker.stop().unwrap();
    assert_eq!(
        (http.send("GET /health", &[], "").0, http.send("GET /ready", &[], "").0),
        (200, 503)
    );
    broker.restart().unwrap();
    assert_eq!(http.send("GET /ready", &[], "").0, 200);
}

#[test]
fn a_taken_default_port_is_avoided_and_a_taken_chosen_one_is_an_error() {
    let serve = |more: &[&str]| {
        let mut command = clattering();
        Process::spawn(
            "a broker",
            command.args(["--ephemeral", "--listen", "127.0.0.1:0"]).args(more),
        )
    };
    let mut brokers = [serve(&[]), serve(&[])];
    let ready = brokers.each_ref().map(|it| it.wait_for_line("ready "));
    let [first, second] = ready.each_ref().map(|line| http_address(line));
    assert_ne!(first, second);
    assert!(brokers.iter_mut().all(|broker| broker.terminate().success()));

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut refused = serve(&["--http", &taken.local_addr().unwrap().to_string()]);
    assert_eq!(refused.wait().code(), Some(1));
    assert!(refused.stderr()[0].contains("cannot serve HTTP on 127.0.0.1:"));
}

#[test]
fn other_origins_and_foreign_host_names_are_refused() {
    let broker = Broker::builder().arg("--faults").start();
    let own = format!("http://{}", broker.http().0);
    let cases: [(&[_], u16); 11] = [
        (&[("Origin", &*own)], 200),
        (&[("Host", "LocalHost:1")], 200),
        (&[("Host", "[::1]:1")], 200),
        (&[("Sec-Fetch-Site", "same-origin")], 200),
        (&[("Origin", "http://site.example")], 403),
        (&[("Origin", "http://127.0.0.1:1")], 403),
        (&[("Origin", "null")], 403),
        (&[("Sec-Fetch-Site", "cross-site")], 403),
        (&[("Sec-Fetch-Site", "same-site"), ("Sec-Fetch-Dest", "document")], 403),
        (&[("Host", "site.example"), ("Origin", "http://site.example")], 403),
        (&[("Host", "localhost.site.example")], 403),
    ];
    for (headers, status) in cases {
        assert_eq!(broker.http().send("DELETE /api/faults", headers, "").0, status, "{headers:?}");
    }
}

fn http_address(ready_line: &str) -> &str {
    ready_line.split(' ').find_map(|it| it.strip_prefix("http=")).unwrap()
}

/// Starts a broker with `flags`, and sends it `request` under each of `hosts`.
fn statuses_by_host<const N: usize>(flags: &[&str], request: &str, hosts: [&str; N]) -> [u16; N] {
    let mut command = clattering();
    command.args(["--ephemeral", "--listen", "127.0.0.1:0"]).args(flags);
    let mut broker = Process::spawn("the broker", &mut command);
    let ready = broker.wait_for_line("ready ");
    let http = clattering_tests::Http(http_address(&ready).into());
    let statuses = hosts.map(|host| http.send(request, &[("Host", host)], "").0);
    assert!(broker.terminate().success());
    statuses
}

#[test]
fn a_host_name_that_a_web_page_could_rebind_is_refused_on_every_interface() {
    // The second is the address in the container image.
    for bound in ["127.0.0.1:0", "0.0.0.0:0"] {
        let flags = ["--http", bound, "--advertise", "Kafka.Example:9092"];
        let foreign = ["site.example:9644", "site.example.", "kafka.example.site.example", "a b"];
        assert_eq!(statuses_by_host(&flags, "GET /api/topics", foreign), [403; 4], "{bound}");
        let own = ["10.1.2.3:9644", "[fd00::1]", "broker-1:9644", "localhost", "kafka.example.:1"];
        assert_eq!(statuses_by_host(&flags, "GET /api/topics", own), [200; 5], "{bound}");
    }
}

#[test]
fn the_probes_answer_to_any_host_name() {
    for probe in ["GET /health", "GET /ready"] {
        assert_eq!(statuses_by_host(&["--http", "127.0.0.1:0"], probe, ["site.example"]), [200]);
    }
}

#[test]
fn further_host_names_can_be_allowed() {
    let flags = ["--http", "127.0.0.1:0", "--http-allowed-hosts", " One.Example , two.example:80,"];
    let hosts = ["one.example:9644", "TWO.example", "www.one.example"];
    assert_eq!(statuses_by_host(&flags, "GET /", hosts), [200, 200, 403]);
    let refused = clattering().args(["--http-allowed-hosts", "*.example"]).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("expected a host name"));
}

#[test]
fn faults_are_off_by_default() {
    let broker = Broker::builder().start();
    for request in [
        "POST /api/faults",
        "DELETE /api/faults",
        "POST /api/groups/g/evict",
        "POST /api/groups/g/force-rebalance",
    ] {
        let (status, body) = broker.http().send(request, &[], "{}");
        assert!(status == 403 && body.contains("--faults"), "{request} gave {status} {body}");
    }
}

#[test]
fn a_bad_fault_is_refused_with_its_cause() {
    let broker = Broker::builder().arg("--faults").start();
    let cases = [
        (r#"{"api": "Prodce", "disconnect": true}"#, "choose from Produce, Fetch, "),
        (r#"{"error": "OOPS"}"#, "OFFSET_OUT_OF_RANGE, CORRUPT_MESSAGE"),
        (r#"{"eror": "NONE"}"#, "unknown field `eror`, expected one of `api`"),
        (r#"{"api": "Produce", "group": "g", "delay_ms": 1}"#, "cannot be chosen by group"),
        (r#"{"api": "Produce"}"#, "a fault is one of"),
        ("{", "EOF while parsing"),
    ];
    for (fault, cause) in cases {
        let (status, body) = broker.http().send("POST /api/faults", &[], fault);
        assert!(status == 400 && body.contains(cause), "{fault} gave {status} {body}");
    }
    assert_eq!(broker.http().json("GET /api/faults", "")["faults"], serde_json::json!([]));
}

#[test]
fn one_fault_can_be_cleared_by_its_id() {
    let broker = Broker::builder().arg("--faults").start();
    let [first, second] =
        [1, 2].map(|_| broker.http().json("POST /api/faults", r#"{"delay_ms": 1}"#));
    let clear = format!("DELETE /api/faults/{}", first["id"]);
    broker.http().json(&clear, "");
    assert_eq!(broker.http().json("GET /api/faults", "")["faults"], serde_json::json!([second]));
    assert_eq!(broker.http().send(&clear, &[], "").0, 404);
}

#[test]
#[cfg(feature = "stock-tools")]
fn the_pytest_example_passes() {
    clattering_tests::pytest("../examples/pytest");
}
