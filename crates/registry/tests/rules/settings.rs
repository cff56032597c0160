//! Configs, compatibility levels and modes.

use super::*;

#[test]
fn each_level_checks_its_directions_and_versions() {
    // A reader can lack a field of the writer, but cannot need one that the writer lacks.
    let proposals = [&["b"][..], &["b", "c"], &["a", "b", "c"], &["z"]];
    for (level, expected) in [
        ("NONE", [true, true, true, true]),
        ("BACKWARD", [true, true, false, false]),
        ("BACKWARD_TRANSITIVE", [true, false, false, false]),
        ("FORWARD", [false, true, true, false]),
        ("FORWARD_TRANSITIVE", [false, false, true, false]),
        ("FULL", [false, true, false, false]),
        ("FULL_TRANSITIVE", [false, false, false, false]),
    ] {
        let verdicts = proposals.map(|fields| {
            let mut server = Server::default();
            server.send("PUT /config", json!({"compatibility": "none"})).unwrap();
            server.register("s", record(&["a", "b"]));
            server.register("s", record(&["c", "b"]));
            server.send("PUT /config/s", json!({ "compatibility": level })).unwrap();
            let checked = server.send("POST /compatibility/subjects/s/versions", record(fields));
            let is_taken = server.code("POST /subjects/s/versions", record(fields)) == 200;
            assert_eq!(checked.unwrap(), json!({ "is_compatible": is_taken }));
            is_taken
        });
        assert_eq!(verdicts, expected, "{level}");
    }
}

#[test]
fn a_refusal_names_the_field_and_the_version() {
    let mut server = Server::default();
    server.register("s", record(&["a"]));
    let check = "POST /compatibility/subjects/s/versions/latest?verbose=true";
    let reply = server.send(check, record(&["a", "added"])).unwrap();
    let message = reply["messages"][0].as_str().unwrap();
    assert!(message.contains("added") && message.contains("version 1"), "{message}");
    let refusal = server.send("POST /subjects/s/versions", record(&["a", "added"])).unwrap_err();
    assert!(refusal.message.contains(message));
}

#[test]
fn a_config_comes_from_the_narrowest_scope_that_sets_it() {
    let mut server = Server::default();
    assert_eq!(server.ok("GET /config"), json!({"compatibilityLevel": "BACKWARD"}));
    assert_eq!(server.status("GET /config/:.c:s"), 40408);
    assert_eq!(server.code("PUT /config", json!({"compatibility": "SIDEWAYS"})), 42203);
    for (scope, level) in [("", "FULL"), ("/:.c:", "NONE"), ("/:.c:s", "FORWARD")] {
        let body = json!({ "compatibility": level });
        assert_eq!(server.send(&format!("PUT /config{scope}"), body.clone()).unwrap(), body);
        assert_eq!(
            server.ok("GET /config/:.c:s?defaultToGlobal=true")["compatibilityLevel"],
            level
        );
    }
    server.send("PUT /config/:.c:s", json!({"normalize": true})).unwrap();
    server.compact_and_restart();
    let both = json!({"compatibilityLevel": "FORWARD", "normalize": true});
    assert_eq!(server.ok("DELETE /contexts/c/config/s"), both);
    assert_eq!(server.ok("GET /config/:.c:s?defaultToGlobal=true")["compatibilityLevel"], "NONE");
}

#[test]
fn normalizing_makes_two_spellings_one_schema() {
    let mut server = Server::default();
    let [one, other] = [r#""a":1,"b":2"#, r#""b":2,"a":1"#].map(
        |it| json!({ "schema": format!(r#"{{"type":"record","name":"R","fields":[],{it}}}"#) }),
    );
    server.register("s", other);
    assert_eq!(server.send("POST /subjects/s?normalize=true", one.clone()).unwrap()["id"], 1);
    server.send("PUT /config/s", json!({"normalize": true})).unwrap();
    assert_eq!(server.register("s", one), 1);
}

#[test]
fn an_alias_leads_to_its_subject() {
    let mut server = Server::default();
    server.send("PUT /config/short", json!({"alias": "long"})).unwrap();
    server.register("short", record(&["x"]));
    assert_eq!(server.ok("GET /subjects"), json!(["long"]));
    assert_eq!(server.ok("GET /subjects/short/versions/1")["subject"], "long");
}

#[test]
fn a_config_can_add_metadata_and_divide_versions_into_groups() {
    let mut server = Server::default();
    let properties = |it| json!({ "properties": it });
    let config = json!({
        "compatibilityGroup": "major",
        "defaultMetadata": properties(json!({"major": "1", "team": "a"})),
        "overrideMetadata": properties(json!({"owner": "b"})),
    });
    server.send("PUT /config/s", config).unwrap();
    server.register("s", record(&["x"]));
    assert_eq!(server.code("POST /subjects/s/versions", record(&["y"])), 409);
    server.register(
        "s",
        with(record(&["y"]), "metadata", properties(json!({"major": "2", "owner": "c"}))),
    );
    let expected = properties(json!({"major": "2", "team": "a", "owner": "b"}));
    assert_eq!(server.ok("GET /subjects/s/versions/2")["metadata"], expected);
}

#[test]
fn read_only_mode_refuses_every_change() {
    let mut server = Server::default();
    server.register("s", record(&["x"]));
    assert_eq!(server.code("PUT /mode", json!({"mode": "OTHER"})), 42204);
    server.send("PUT /mode", json!({"mode": "READONLY"})).unwrap();
    assert_eq!(server.register("s", record(&["x"])), 1);
    assert_eq!(server.code("POST /subjects/s/versions", record(&[])), 42205);
    assert_eq!(server.code("PUT /config/s", json!({"compatibility": "NONE"})), 42205);
    assert_eq!(
        ["DELETE /subjects/s", "DELETE /subjects/s/versions/1"].map(|it| server.status(it)),
        [42205; 2]
    );
    assert_eq!(server.status("GET /mode/s"), 40409);
    server.send("PUT /mode/s", json!({"mode": "READWRITE"})).unwrap();
    assert_eq!(server.register("s", record(&[])), 2);
    server.send("PUT /mode", json!({"mode": "READONLY_OVERRIDE"})).unwrap();
    assert_eq!(server.status("DELETE /subjects/s"), 42205);
}

#[test]
fn an_import_keeps_its_ids_and_replaces_nothing() {
    let mut server = Server::default();
    let given = |field, id: i32, version: i32| {
        with(with(record(&[field]), "id", id.into()), "version", version.into())
    };
    let (register, import) = ("POST /subjects/s/versions", json!({"mode": "IMPORT"}));
    server.register("s", record(&["x"]));
    assert_eq!(server.code(register, given("y", 70, 7)), 42205);
    assert_eq!(server.code("PUT /mode", import.clone()), 42205);
    assert_eq!(server.code("PUT /mode/empty", import.clone()), 200);
    assert_eq!(server.code("PUT /mode?force=true", import), 200);
    assert_eq!(
        [server.register("s", given("y", 70, 7)), server.register("s", given("y", 70, 7))],
        [70; 2]
    );
    for refused in [record(&["z"]), given("z", 70, 8), given("z", 71, 7)] {
        assert_eq!(server.code(register, refused), 42205);
    }
    server.ok("DELETE /mode");
    assert_eq!(server.register("s", record(&[])), 71);
    assert_eq!(server.ok("GET /subjects/s/versions"), json!([1, 7, 8]));

    server.register("empty", given("last", i32::MAX, 1));
    assert_eq!(server.code("POST /subjects/t/versions", record(&["more"])), 42205);
}
