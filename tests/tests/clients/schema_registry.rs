//! The schema registry in the binary: its log, its ports, its logins, and a cluster.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clattering_protocol::messages::CreateAclsRequest;
use clattering_protocol::messages::create_acls_request::AclCreation;
use clattering_test_support::Connection;
use clattering_test_support::requests::delete_records;
use clattering_tests::{Admin, Broker, Http, Settings, TIMEOUT};
use serde_json::{Value, json};

fn schema(name: &str) -> String {
    let schema = json!({"type": "record", "name": name, "fields": []});
    json!({ "schema": schema.to_string() }).to_string()
}

/// Registers a record under a subject of the same name, and returns its id.
#[track_caller]
fn register(http: &Http, name: &str) -> i64 {
    http.json(&format!("POST /subjects/{name}/versions"), &schema(name))["id"].as_i64().unwrap()
}

#[track_caller]
fn name_of(http: &Http, id: i64) -> Value {
    http.json(&format!("GET /schemas/ids/{id}/schema"), "")["name"].take()
}

/// Returns the error code of a request, or 200.
#[track_caller]
fn code(http: &Http, request: &str, headers: Settings, body: &str) -> u64 {
    let (status, reply) = http.send(request, headers, body);
    let reply: Value = serde_json::from_str(&reply).unwrap();
    if status == 200 { 200 } else { reply["error_code"].as_u64().unwrap() }
}

#[test]
fn schemas_and_used_ids_survive_a_kill() {
    let mut broker = Broker::builder().durable().start();
    let http = broker.http();
    assert_eq!(http.json("GET /subjects", ""), json!([]));
    assert_eq!(http.json("GET /api/topics", "")["topics"], json!([]));
    assert_eq!(["A", "B"].map(|it| register(&http, it)), [1, 2]);
    http.json("DELETE /subjects/B", "");
    http.json("DELETE /subjects/B?permanent=true", "");
    broker.kill();
    broker.restart();
    let http = broker.http();
    assert_eq!((name_of(&http, 1), register(&http, "C")), ("A".into(), 3));
}

#[test]
fn the_registry_follows_its_topic() {
    let broker = Broker::builder().arg("--faults").start();
    let http = broker.http();
    let key = r#"{"keytype":"SCHEMA","subject":"theirs","version":1,"magic":1}"#;
    let value = r#"{"subject":"theirs","version":1,"id":7,"schema":"\"int\"","deleted":false}"#;
    let write = |value| {
        let records = json!({"records": [{"key": key, "value": value}]});
        http.json("POST /api/topics/_schemas/records", &records.to_string());
    };
    // The first write creates the topic with the broker's defaults, which include retention.
    write(value);
    assert_eq!(register(&http, "A"), 8);
    write("not JSON");
    assert_eq!(http.json("GET /schemas/ids/7/schema", ""), "int");
    assert_eq!(register(&http, "B"), 9);
    let admin = Admin::new(&broker);
    assert_eq!(admin.watermarks("_schemas", 0).1, 7, "the overwritten version is stored again");

    admin.set_topic_config("_schemas", "retention.ms", "60000");
    assert_eq!(code(&http, "POST /subjects/C/versions", &[], &schema("C")), 50001);
    Connection::open(broker.address()).call(2, &delete_records("_schemas", 7));
    assert_eq!(code(&http, "GET /schemas/ids/8", &[], ""), 40403);
    admin.set_topic_config("_schemas", "cleanup.policy", "compact");
    assert_eq!(code(&http, "POST /subjects/C/versions", &[], &schema("C")), 42205);
    admin.delete_topic("_schemas").unwrap();
    assert_eq!(register(&http, "C"), 1);
    http.json("POST /api/reset", "");
    assert_eq!((register(&http, "D"), name_of(&http, 1)), (1, "D".into()));
}

#[test]
fn three_nodes_agree_on_every_id_and_keep_it_when_the_leader_is_killed() {
    let mut cluster = Broker::builder().durable().start_cluster();
    let nodes = Vec::from_iter(cluster.nodes.iter().map(Broker::http));
    let register_at_once = |nodes: &[Http], round: &str| {
        thread::scope(|scope| {
            let client = |index: usize| {
                let (own, next) = (&nodes[index % nodes.len()], &nodes[(index + 1) % nodes.len()]);
                scope.spawn(move || {
                    Vec::from_iter((0..5).map(|count| {
                        let name = format!("{round}_{index}_{count}");
                        let id = register(own, &name);
                        assert_eq!(
                            next.json(&format!("GET /subjects/{name}/versions/1"), "")["id"],
                            id
                        );
                        (id, name)
                    }))
                })
            };
            let clients = Vec::from_iter((0..6).map(client));
            Vec::from_iter(clients.into_iter().flat_map(|it| it.join().unwrap()))
        })
    };
    let mut names = BTreeMap::from_iter(register_at_once(&nodes, "before"));
    let leader = nodes[0].json("GET /api/topics/_schemas/partitions/0/leader", "")["node"].take();
    let (leader, mut nodes) = (leader.as_i64().unwrap(), nodes);
    cluster.node(leader as i32).kill();
    nodes.remove(leader as usize - 1);
    names.extend(register_at_once(&nodes, "after"));
    assert_eq!(names.len(), 60);
    for (id, name) in names {
        assert!(nodes.iter().all(|node| name_of(node, id) == name));
    }
}

#[test]
fn its_own_port_serves_only_the_registry_and_keeps_other_sites_out() {
    let broker = Broker::builder().arg("--schema-registry=127.0.0.1:0").start();
    let ready = broker.process().wait_for_line("ready ");
    let own = Http(ready.split_once(" schema-registry=http://").unwrap().1.into());
    assert_eq!(name_of(&broker.http(), register(&own, "A")), "A");
    assert_eq!(own.json("GET /", ""), json!({}));
    assert_eq!(code(&own, "GET /api/topics", &[], ""), 404);
    let root = |accept| broker.http().send("GET /", &[("Accept", accept)], "").1;
    assert!(root("text/html,*/*;q=0.8").contains("<html") && root("application/json") == "{}");

    for (header, expected) in [
        (("Host", "schema-registry:8081"), 200),
        (("Content-Type", "application/vnd.schemaregistry.v1+json; charset=utf-8"), 200),
        (("Content-Type", "text/plain"), 415),
        (("Accept", "text/*"), 406),
        (("Origin", "http://site.example"), 403),
        (("Host", "site.example"), 403),
    ] {
        for http in [&own, &broker.http()] {
            let code = code(http, "POST /subjects/B/versions", &[header], &schema("B"));
            assert_eq!(code, expected, "{header:?}");
        }
    }
}

#[test]
fn clients_that_keep_their_connections_make_room_for_others() {
    // With so few descriptors, the port takes 128 connections.
    let launcher = ["sh", "-c", r#"ulimit -n 1024 && exec "$0" "$@""#];
    let broker = Broker::builder().through(&launcher).start();
    let sockets = Vec::from_iter((0..200).map(|_| {
        let mut socket = TcpStream::connect(broker.http().0).unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        socket.write_all(b"GET /schemas/types HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        assert!(socket.read(&mut [0; 1024]).unwrap() > 0);
        socket
    }));
    // Had the later clients waited for the idle timeout, it would have closed this one too.
    let mut kept = &sockets[110];
    kept.write_all(b"GET /schemas/types HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    assert!(kept.read(&mut [0; 1024]).unwrap() > 0);
}

#[test]
fn it_needs_the_brokers_login_and_notices_a_wrong_password_after_a_right_one() {
    let broker = Broker::builder().arg("--user=alice:right").start();
    let ask = |user: &str| {
        let login = format!("Basic {}", BASE64_STANDARD.encode(user));
        code(&broker.http(), "GET /subjects", &[("Authorization", &login)], "")
    };
    assert_eq!(code(&broker.http(), "GET /subjects", &[], ""), 401);
    let users = ["alice:right", "alice:right", "alice:wrong", "bob:right", "alice:right"];
    assert_eq!(users.map(ask), [200, 200, 401, 401, 200]);
}

#[test]
fn the_acls_of_a_topic_govern_its_subjects() {
    let authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
    let builder = Broker::builder().set("authorizer.class.name", authorizer);
    let broker = builder.set("allow.everyone.if.no.acl.found", "true").start();
    let http = broker.http();
    for topic in ["readable", "hidden"] {
        http.json(&format!("POST /subjects/{topic}-value/versions"), &schema(topic));
    }
    let (read, write) = (3, 4);
    let acls = [
        ("readable", "ANONYMOUS", read),
        ("writable", "ANONYMOUS", write),
        ("hidden", "other", read),
        ("_schemas", "other", write),
    ];
    let acls = acls.map(|(topic, user, operation)| {
        let acl = AclCreation::default().with_resource_type(2).with_resource_pattern_type(3);
        acl.with_resource_name(topic.into())
            .with_principal(format!("User:{user}").into())
            .with_host("*".into())
            .with_operation(operation)
            .with_permission_type(3)
    });
    let request = CreateAclsRequest::default().with_creations(acls.into());
    let created = Connection::open(broker.address()).call(3, &request);
    assert!(created.results.iter().all(|it| it.error_code == 0));

    assert_eq!(http.json("GET /subjects", ""), json!(["readable-value"]));
    let requests = [
        "GET /schemas/ids/1",
        "GET /schemas/ids/2",
        "POST /subjects/readable-key/versions",
        "POST /subjects/writable-key/versions",
        "DELETE /subjects/writable-key",
    ];
    assert_eq!(
        requests.map(|it| code(&http, it, &[], &schema("A"))),
        [200, 40301, 40301, 200, 40301]
    );
    let direct = http.send("POST /api/topics/_schemas/records", &[], r#"{"records": [{}]}"#);
    assert_eq!(direct.0, 403);
}
