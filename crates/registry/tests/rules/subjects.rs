//! Registering, finding, listing and deleting.

use super::*;

#[test]
fn one_schema_has_one_id_and_one_guid_in_every_subject() {
    let mut server = Server::default();
    let ids = [("a", "x"), ("b", "x"), ("c", "y"), ("a", "x")];
    assert_eq!(
        ids.map(|(subject, field)| server.register(subject, record(&[field]))),
        [1, 1, 2, 1]
    );
    assert_eq!(server.ok("GET /subjects/a/versions"), json!([1]));
    assert_eq!(server.ok("GET /schemas/ids/1/subjects"), json!(["a", "b"]));
    let found = server.send("POST /subjects/b", record(&["x"])).unwrap();
    assert_eq!(found, server.ok("GET /subjects/b/versions/-1"));
    let guid = found["guid"].as_str().unwrap();
    assert_eq!(server.ok(&format!("GET /schemas/guids/{guid}")), server.ok("GET /schemas/ids/1"));
    let ids = server.ok(&format!("GET /schemas/guids/{guid}/ids"));
    assert_eq!(ids, json!([{"context": ".", "id": 1}]));
    assert_eq!(server.ok("GET /schemas/ids/2/schema")["fields"][0]["name"], "y");
    assert_eq!(server.ok("GET /schemas?offset=1&limit=1")[0]["subject"], "b");
    assert_eq!(server.ok("GET /subjects?offset=1&limit=-1"), json!(["b", "c"]));
}

#[test]
fn each_mistake_has_confluents_code() {
    let mut server = Server::default();
    server.register("a", record(&["x"]));
    let (none, register) = (json!({}), "POST /subjects/a/versions");
    let long_name = format!("POST /subjects/{}/versions", "s".repeat(513));
    for (request, body, code) in [
        ("GET /subjects/b/versions", none.clone(), 40401),
        ("GET /subjects/a/versions/2", none.clone(), 40402),
        ("GET /subjects/a/versions/0", none.clone(), 42202),
        ("GET /schemas/ids/2", none.clone(), 40403),
        ("GET /schemas/ids/two", none.clone(), 404),
        ("GET /associations/resources/-/t", none.clone(), 404),
        ("PUT /subjects", none.clone(), 405),
        ("GET /subjects?limit=many", none.clone(), 400),
        ("POST /subjects/a", record(&["y"]), 40403),
        ("POST /compatibility/subjects/b/versions/latest", record(&["x"]), 40401),
        ("POST /compatibility/subjects/b/versions/1", record(&["x"]), 40402),
        ("PUT /config", json!({"alias": "x".repeat(1 << 17)}), 413),
        ("POST /subjects/b", record(&["x"]), 40401),
        ("POST /subjects/a%00/versions", record(&["x"]), 42208),
        ("POST /subjects/:.c:/versions", record(&["x"]), 42208),
        (&long_name, record(&["x"]), 42208),
        (register, none.clone(), 42201),
        (register, json!("text"), 422),
        (register, json!({"schema": "{"}), 42201),
        (register, json!({"schema": "x".repeat(2 << 20)}), 42209),
        (register, with(record(&[]), "schemaType", "XML".into()), 422),
        (register, with(record(&[]), "metadata", json!({"x": "x".repeat(1 << 17)})), 42209),
        (register, referrer("none", 1), 42201),
        (register, record(&["x", "y"]), 409),
    ] {
        assert_eq!(server.code(request, body), code, "{request:.60}");
    }
}

#[test]
fn a_permanent_delete_follows_a_soft_one() {
    let mut server = Server::default();
    server.register("a", record(&["x", "y"]));
    server.register("a", record(&["x"]));
    assert_eq!(server.status("DELETE /subjects/a/versions/2?permanent=true"), 40407);
    assert_eq!(server.ok("DELETE /subjects/a/versions/latest"), 2);
    assert_eq!(server.status("DELETE /subjects/a/versions/2"), 40406);
    assert_eq!(server.status("GET /subjects/a/versions/2"), 40402);
    assert_eq!(server.ok("GET /subjects/a/versions/2?deleted=True")["id"], 2);
    assert_eq!(server.ok("GET /subjects/a/versions?deletedOnly=true"), json!([2]));
    assert_eq!(server.status("DELETE /subjects/a?permanent=true"), 40405);
    assert_eq!(server.ok("DELETE /subjects/a"), json!([1]));
    assert_eq!(server.status("DELETE /subjects/a"), 40404);
    assert_eq!(
        [server.ok("GET /subjects"), server.ok("GET /subjects?deleted=true")],
        [json!([]), json!(["a"])]
    );
    assert_eq!(server.status("GET /schemas/ids/1"), 200);

    assert_eq!(server.register("a", record(&["x"])), 2);
    server.compact_and_restart();
    assert_eq!(server.ok("DELETE /subjects/a"), json!([3]));
    assert_eq!(server.ok("DELETE /subjects/a?permanent=true"), json!([1, 2, 3]));
    assert_eq!(server.status("GET /schemas/ids/1"), 40403);
}

#[test]
fn a_version_stays_while_another_refers_to_it() {
    let mut server = Server::default();
    server.register("inner", record(&["x"]));
    let id = server.register("outer", referrer("inner", -1));
    assert_eq!(server.ok("GET /subjects/outer/versions/1")["references"][0]["version"], 1);
    assert_eq!(server.ok("GET /subjects/inner/versions/1/referencedby"), json!([id]));
    assert_eq!(server.status("DELETE /subjects/inner/versions/1"), 42206);
    assert_eq!(server.status("DELETE /subjects/inner"), 42206);
    server.ok("DELETE /subjects/outer");
    server.ok("DELETE /subjects/inner");
    assert_eq!(server.code("POST /subjects/other/versions", referrer("inner", 1)), 42201);
    assert_eq!(server.status("DELETE /subjects/inner?permanent=true"), 42206);
    server.ok("DELETE /subjects/outer?permanent=true");
    server.ok("DELETE /subjects/inner?permanent=true");
}

#[test]
fn each_context_has_its_own_subjects_and_ids() {
    let mut server = Server::default();
    assert_eq!(server.register("a", record(&["x"])), 1);
    assert_eq!(server.register(":.c:a", record(&["y"])), 1);
    let reply = server.send("POST /contexts/c/subjects/b/versions", referrer("a", 1)).unwrap();
    assert_eq!(reply["id"], 2);
    assert_eq!(server.ok("GET /contexts"), json!([".", ".c"]));
    assert_eq!(server.ok("GET /subjects"), json!(["a", ":.c:a", ":.c:b"]));
    assert_eq!(server.ok("GET /contexts/.c/subjects"), json!([":.c:a", ":.c:b"]));
    assert_eq!(server.ok("GET /subjects/:.c:a/versions/1/referencedby"), json!([2]));
    let targets = [
        "/schemas/ids/1/schema?subject=other",
        "/schemas/ids/1/schema?subject=:.c:",
        "/contexts/c/schemas/ids/1/schema",
    ];
    let fields = targets.map(|it| server.ok(&format!("GET {it}"))["fields"][0]["name"].take());
    assert_eq!(fields, ["x", "y", "y"]);
    assert_eq!(
        ["2", "2?subject=b"].map(|it| server.status(&format!("GET /schemas/ids/{it}"))),
        [40403, 200]
    );
    assert_eq!(server.ok("GET /subjects/:.::.c:a/versions/1")["subject"], ":.c:a");
    assert_eq!(server.status("DELETE /contexts/.c"), 42211);
}

#[test]
fn metadata_and_rules_belong_to_a_schemas_identity() {
    let mut server = Server::default();
    let tagged = |major| with(record(&["x"]), "metadata", json!({"properties": {"major": major}}));
    let rules = json!({"domainRules": [{"name": "r", "type": "CEL", "expr": "true"}]});
    let bodies =
        [record(&["x"]), tagged("1"), tagged("2"), json!({ "ruleSet": rules }), tagged("1")];
    assert_eq!(bodies.map(|it| server.register("a", it)), [1, 2, 3, 4, 2]);
    let latest = server.ok("GET /subjects/a/versions/latest");
    assert_eq!((&latest["ruleSet"], &latest["metadata"]), (&rules, &tagged("2")["metadata"]));
    assert_eq!(server.ok("GET /subjects/a/metadata?key=major&value=1")["id"], 2);
    assert_eq!(server.status("GET /subjects/a/metadata?key=major&value=9"), 40403);
    assert_eq!(server.ok("GET /schemas?ruleType=CEL").as_array().unwrap().len(), 1);
}

#[test]
fn a_schemas_own_reference_wins_over_that_of_a_dependency() {
    let mut server = Server::default();
    server.register("inner", record(&["kept", "dropped"]));
    server.register("inner", record(&["kept"]));
    server.register("outer", referrer("inner", 1));
    let schema =
        json!({"type": "record", "name": "Top", "fields": [{"name": "o", "type": "Outer"}]});
    let references = json!([
        {"name": "Outer", "subject": "outer", "version": 1},
        {"name": "R", "subject": "inner", "version": 2},
    ]);
    server.register("top", json!({"schema": schema.to_string(), "references": references}));
    let resolved = server.ok("GET /subjects/top/versions/1/schema?format=resolved").to_string();
    assert!(resolved.contains("kept") && !resolved.contains("dropped"), "{resolved}");
}
