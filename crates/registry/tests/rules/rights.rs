//! What each right allows.

use Action::*;

use super::*;

#[test]
fn a_user_sees_only_the_subjects_of_topics_that_it_may_describe() {
    let mut server = Server::default();
    server.register("secret-value", record(&["hidden"]));
    server.register("secret-key", record(&["shared"]));
    server.register("open-key", record(&["shared"]));
    server.register("open-value", referrer("secret-value", 1));
    server.register(":.c:open-value", record(&[]));
    server.send("PUT /config/open", json!({"alias": "secret-value"})).unwrap();
    let guid = server.ok("GET /schemas/ids/1")["guid"].take();
    server.grants = Some(vec![(Describe, "open"), (Write, "open")]);

    assert_eq!(server.ok("GET /subjects"), json!(["open-key", "open-value"]));
    assert_eq!(server.ok("GET /contexts"), json!(["."]));
    assert_eq!(server.ok("GET /schemas").as_array().unwrap().len(), 2);
    assert_eq!(server.ok("GET /schemas/ids/2/subjects"), json!(["open-key"]));
    for request in [
        "GET /schemas/ids/1",
        "GET /schemas/ids/1?subject=open-value",
        "GET /schemas/ids/1/versions",
        &format!("GET /schemas/guids/{}", guid.as_str().unwrap()),
        "GET /schemas/ids/3?format=resolved",
        "GET /subjects/secret-value/versions",
        "GET /subjects/absent/versions",
        "GET /subjects/open/versions/1",
        "GET /config/secret-value",
        "POST /compatibility/subjects/secret-value/versions/1",
    ] {
        assert_eq!(server.status(request), 40301, "{request}");
    }
    assert_eq!(server.code("POST /subjects/open-key/versions", referrer("secret-value", 1)), 40301);
}

#[test]
fn each_change_needs_its_own_right() {
    let level = json!({"compatibility": "NONE"});
    for (request, body, needed) in [
        ("POST /subjects/t-value/versions", record(&[]), (Write, "t")),
        ("DELETE /subjects/t-value", json!({}), (Delete, "t")),
        ("DELETE /subjects/t-value/versions/1", json!({}), (Delete, "t")),
        ("PUT /config/t-value", level.clone(), (AlterConfigs, "t")),
        ("PUT /mode/t-value", json!({"mode": "READONLY"}), (AlterConfigs, "t")),
        ("PUT /mode/t-key", json!({"mode": "IMPORT"}), (AlterConfigs, "")),
        ("PUT /config", level.clone(), (AlterConfigs, "")),
        ("PUT /config/:.c:", level.clone(), (AlterConfigs, "")),
        ("DELETE /mode", json!({}), (AlterConfigs, "")),
    ] {
        let mut server = Server::default();
        server.register("t-value", record(&["x"]));
        let all = [Describe, Write, Delete, AlterConfigs]
            .into_iter()
            .flat_map(|it| [(it, "t"), (it, "")]);
        server.grants = Some(all.clone().filter(|it| *it != needed).collect());
        assert_eq!(server.code(request, body.clone()), 40301, "{request}");
        server.grants = Some(all.collect());
        assert_eq!(server.code(request, body), 200, "{request}");
    }
}
