//! How the nodes of a cluster know one another.

use clattering_tests::{Broker, BrokerBuilder, free_address, peer};

use super::{ALICE, Certificates, assert_logged};

/// Wipes node 3, and starts it as `change` says. Node 1 must turn it away for that cause.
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
fn without_a_secret_peers_need_the_same_users() {
    let builder = Broker::builder().arg("--user").arg(ALICE);
    assert_refused(
        builder,
        |it| it.arg("--user=eve:x"),
        "it has another cluster.secret, or other users",
    );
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
fn a_node_whose_clients_must_log_in_does_not_start_without_a_secret() {
    let builder = Broker::builder().set("listeners", "SASL_PLAINTEXT://127.0.0.1:0");
    let refusal = builder.node(1, &[peer(1)]).spawn(&free_address()).refusal();
    assert_eq!(refusal, "error: clients must log in, so peers must too: set cluster.secret");
}
