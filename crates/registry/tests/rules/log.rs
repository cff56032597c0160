//! The records in `_schemas`: compaction, and records that this registry did not write.

use super::*;

fn key(subject: &str, version: i32) -> Vec<u8> {
    format!(r#"{{"keytype":"SCHEMA","subject":"{subject}","version":{version},"magic":1}}"#).into()
}

/// Returns the first version of a subject, as another registry would store it.
fn foreign(subject: &str, id: i32, body: Value) -> RawRecord {
    let value =
        with(with(with(body, "subject", subject.into()), "version", 1.into()), "id", id.into());
    (key(subject, 1), Some(value.to_string().into()))
}

#[test]
fn keys_have_confluents_form() {
    let mut server = Server::default();
    server.register("s", record(&[]));
    server.send("PUT /config", json!({"compatibility": "FULL"})).unwrap();
    assert_eq!(server.log[0].0, key("s", 1));
    let config = br#"{"keytype":"CONFIG","subject":null,"magic":0}"#.to_vec();
    assert_eq!(server.log[2], (config, Some(br#"{"compatibilityLevel":"FULL"}"#.into())));
}

#[test]
fn no_id_is_given_twice_after_compaction() {
    let mut server = Server::default();
    server.register(":.c:own", record(&["x"]));
    server.append((key(":.c:own", 1), None));
    server.append(foreign("theirs", 9, record(&["x"])));
    server.ok("DELETE /subjects/theirs");
    server.ok("DELETE /subjects/theirs?permanent=true");
    server.compact_and_restart();
    assert_eq!(server.ok("GET /subjects?deleted=true"), json!([]));
    assert_eq!(["s", ":.c:s"].map(|it| server.register(it, record(&["y"]))), [10, 2]);
}

#[test]
fn another_registrys_text_is_served_as_it_is_and_found_again() {
    let mut server = Server::default();
    assert!(server.append(foreign("s", 5, json!({"schema": r#"{ "type": "string" }"#}))));
    assert!(server.append(foreign("broken", 6, json!({"schema": "{"}))));
    assert_eq!(server.register("s", json!({"schema": r#""string""#})), 5);
    assert_eq!(server.ok("GET /schemas/ids/6")["schema"], "{");
    assert_eq!(server.code("POST /subjects/broken/versions", record(&[])), 409);
}

#[test]
fn a_cycle_of_references_ends() {
    let mut server = Server::default();
    server.append(foreign("a", 1, referrer("b", 1)));
    server.append(foreign("b", 2, referrer("a", 1)));
    assert_eq!(server.status("GET /schemas/ids/1?format=resolved"), 42201);
}

#[test]
fn a_bad_record_changes_no_schema_and_frees_no_id() {
    let mut server = Server::default();
    server.register("s", record(&["x"]));
    let before = server.ok("GET /schemas");
    assert!(!server.state.replay(None, Some(b"no key")));
    for record in [
        (b"\xff".into(), Some(b"\xff".into())),
        (key("s", -1), Some(b"{}".into())),
        (key("s", 1), Some(b"not JSON".into())),
        (key("s", 2), Some(br#"{"id": 40, "schemaType": "XML"}"#.into())),
        foreign("thief", 1, record(&["y"])),
    ] {
        assert!(!server.append(record));
    }
    assert_eq!(server.ok("GET /schemas"), before);

    for _ in ["s", "thief"] {
        assert!(server.append(server.state.repair().unwrap()));
    }
    assert!(server.state.repair().is_none());
    let reply = server.send("POST /subjects/s/versions", record(&[])).unwrap();
    assert_eq!([&reply["id"], &reply["version"]], [41, 3]);
    server.compact_and_restart();
    assert_eq!(server.ok("GET /schemas?limit=1"), before);
}

#[test]
fn nothing_is_confirmed_that_a_replay_would_skip() {
    // serde_json gives this key a special meaning if it comes first, as it does after sorting.
    let special = r#"{"properties": {"z": "1", "$serde_json::private::RawValue": "x"}}"#;
    let deep = format!("{}1{}", r#"{"a":"#.repeat(127), "}".repeat(127));
    let server = Server::default();
    let registry =
        Registry { state: &server.state, parser: &server.parser, rights: &server, cluster_id: "c" };
    for metadata in [special, &deep] {
        let body = format!(r#"{{"schema": "\"int\"", "metadata": {metadata}}}"#);
        let request = Request::parse("POST", "/subjects/s/versions", body).unwrap();
        assert_eq!(registry.answer(&request).unwrap_err().status(), 422);
    }
}

#[test]
fn a_topic_that_has_lost_its_highest_id_gives_no_new_one() {
    let mut server = Server { state: State::trimmed(), ..Server::default() };
    assert_eq!(server.code("POST /subjects/s/versions", record(&[])), 42205);
    server.send("PUT /mode/old", json!({"mode": "IMPORT"})).unwrap();
    server.register("old", with(record(&["x"]), "id", 50.into()));
    assert_eq!(server.register("s", record(&[])), 51);
}

#[test]
fn a_list_that_is_too_large_must_be_paged() {
    let mut server = Server::default();
    for id in 1..=17 {
        server.append(foreign(&format!("s{id}"), id, json!({ "schema": " ".repeat(1 << 20) })));
    }
    assert!(server.send("GET /schemas", json!({})).unwrap_err().message.contains("limit=16"));
    assert_eq!(server.status("GET /schemas?offset=16&limit=16"), 200);
}
