//! How the nodes of a cluster authenticate one another.

use clattering_tests::{Broker, BrokerBuilder, Process, clattering, free_address, peer};

use super::{ALICE, AUTHORIZER, Certificates, assert_logged};

const SECRET: &str = "cluster.secret";
const PREVIOUS_SECRET: &str = "cluster.previous.secret";

/// Wipes node 3, and restarts it with `change` applied. Node 1 must refuse it for the given cause.
#[track_caller]
fn assert_refused(
    builder: BrokerBuilder,
    change: impl FnOnce(BrokerBuilder) -> BrokerBuilder,
    cause: &str,
) {
    let mut cluster = builder.topic("t", 3).start_cluster();
    let third = cluster.node(3);
    third.kill();
    third.wipe();
    third.reconfigure(change);
    third.respawn();
    assert_logged(&cluster.nodes[0], &format!("refusing a peer at 127.0.0.1: {cause}"));
    assert_eq!(cluster.nodes[2].process().stdout(), [""; 0]);
}

#[test]
fn a_node_with_another_secret_is_refused() {
    let builder = Broker::builder().set("cluster.secret", "hunter2");
    assert_refused(
        builder,
        |it| it.set("cluster.secret", "hunter3"),
        "it has another cluster.secret",
    );
}

#[test]
fn the_secret_is_rotated_one_node_at_a_time() {
    let mut cluster = Broker::builder().topic("t", 3).set(SECRET, "hunter2").start_cluster();
    let passes: [fn(BrokerBuilder) -> BrokerBuilder; 2] = [
        |it| it.set(SECRET, "hunter3").set(PREVIOUS_SECRET, "hunter2"),
        |it| it.set(PREVIOUS_SECRET, ""),
    ];
    for pass in passes {
        for id in 1..=3 {
            cluster.node(id).stop();
            cluster.node(id).reconfigure(pass);
            cluster.node(id).restart();
            cluster.await_balance(id, "t", 3);
        }
    }
    assert!(!cluster.nodes.iter().flat_map(Broker::log).any(|it| it.contains("refusing a peer")));

    cluster.node(3).stop();
    cluster.node(3).reconfigure(|it| it.set(SECRET, "hunter2"));
    cluster.node(3).respawn();
    assert_logged(&cluster.nodes[0], "it has another cluster.secret");
}

#[test]
fn a_user_is_added_one_node_at_a_time() {
    let builder = Broker::builder().set(SECRET, "hunter2").arg("--user").arg(ALICE);
    let mut cluster = builder.start_cluster();
    cluster.node(3).stop();
    cluster.node(3).reconfigure(|it| it.arg("--user=eve:x"));
    cluster.node(3).restart();
    assert!(!cluster.nodes.iter().flat_map(Broker::log).any(|it| it.contains("refusing a peer")));
}

#[test]
fn under_tls_a_node_needs_a_certificate_of_the_clusters_authority() {
    let (ours, theirs) = (Certificates::new(), Certificates::new());
    let keystore = "listener.name.cluster.ssl.keystore.location";
    let builder =
        Broker::builder().set("cluster.tls.enable", "true").set(keystore, &ours.path("broker"));
    let builder = builder.set("ssl.truststore.location", &ours.path("ca"));
    assert_refused(
        builder,
        |it| it.set(keystore, &theirs.path("broker")),
        "invalid peer certificate",
    );
}

#[test]
fn under_tls_a_dialling_node_needs_a_certificate_for_a_peers_host() {
    let certificates = Certificates::for_hosts("127.0.0.1", "127.0.0.2");
    let builder = Broker::builder().set("cluster.tls.enable", "true");
    let builder = builder.set("ssl.truststore.location", &certificates.path("ca"));
    let holding = |name| builder.clone().set("ssl.keystore.location", &certificates.path(name));
    let cluster = holding("broker").start_cluster();

    let peers = [&cluster.peers[..], &[peer(4).replace("127.0.0.1", "127.0.0.2")]].concat();
    let stranger = holding("alice").node(4, &peers).spawn(&free_address());
    assert_logged(&cluster.nodes[0], "its certificate names none of the hosts in --peers");
    assert_eq!(stranger.process().stdout(), [""; 0]);

    let refusal = holding("alice").node(1, &[peer(1)]).spawn(&free_address()).refusal();
    assert!(refusal.ends_with("its certificate does not name 127.0.0.1"), "{refusal}");
}

#[test]
fn kafkas_settings_for_tls_between_brokers_turn_it_on_between_peers() {
    let certificates = Certificates::new();
    let builder = Broker::builder()
        .set("security.inter.broker.protocol", "SSL")
        .set("listener.name.ssl.ssl.keystore.location", &certificates.path("broker"))
        .set("ssl.truststore.location", &certificates.path("ca"));
    assert_refused(builder, |it| it.set("security.inter.broker.protocol", "PLAINTEXT"), "");
}

#[test]
fn a_node_that_guards_against_clients_does_not_start_without_a_secret() {
    let builders = [
        Broker::builder().arg("--user").arg(ALICE),
        Broker::builder().set("listeners", "SASL_PLAINTEXT://127.0.0.1:0"),
        Broker::builder().set("authorizer.class.name", AUTHORIZER),
    ];
    for builder in builders {
        let refusal = builder.node(1, &[peer(1)]).spawn(&free_address()).refusal();
        assert!(refusal.contains("set cluster.secret"), "{refusal}");
    }
}

/// The address is reserved for documentation. A node with no other peer would only try to bind it.
#[test]
fn a_node_beyond_loopback_does_not_start_without_a_secret() {
    let builder = Broker::builder().node(1, &["1@192.0.2.1:9593".to_owned()]);
    let refusal = builder.spawn(&free_address()).refusal();
    assert!(refusal.contains("192.0.2.1:9593 is not on loopback"), "{refusal}");
    assert!(refusal.contains("set cluster.secret"), "{refusal}");
}

#[test]
fn a_local_cluster_with_users_needs_no_secret() {
    let mut command = clattering();
    command.args(["cluster", "--brokers", "3", "--ephemeral", "--user", ALICE]);
    command.args(["--listen", "127.0.0.1:0", "--http", "off"]);
    let mut cluster = Process::spawn("the cluster", &mut command);
    cluster.wait_for_line("ready ");
    assert!(cluster.terminate().success());
}
