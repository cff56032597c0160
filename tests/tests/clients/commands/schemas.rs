//! `clattering schemas`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use clattering_tests::{Broker, Cli};
use serde_json::json;
use tempfile::TempDir;

pub const ORDER: &str = r#"{"type": "record", "name": "Order", "fields": [
    {"name": "item", "type": "string"}, {"name": "count", "type": "long"}]}"#;

/// Registers a schema from standard input. `arguments` has the subject and the format.
pub fn register(cli: &Cli, arguments: &str, schema: &str) {
    cli.feed(&format!("schemas register {arguments} -"), schema);
}

fn order_with(field: &str) -> String {
    ORDER.replace("]}", &format!(", {field}]}}"))
}

fn save(dir: &TempDir, name: &str, bytes: impl AsRef<[u8]>) -> String {
    let path = dir.path().join(name);
    fs::write(&path, bytes).unwrap();
    path.to_str().unwrap().to_owned()
}

#[test]
fn a_file_gives_the_same_schema_however_it_was_saved() {
    let (broker, dir) = (Broker::builder().start(), TempDir::new().unwrap());
    let cli = broker.cli();
    let schemas = [
        ("avsc", "AVRO", ORDER),
        ("proto", "PROTOBUF", "syntax = \"proto3\";\n// An order.\nmessage Order {\n}\n"),
        ("json", "JSON", "{\n\"type\": \"object\"\n}\n"),
    ];
    for (id, (extension, format, text)) in (1..).zip(schemas) {
        let windows = format!("\u{feff}\r\n{}", text.replace('\n', "\r\n"));
        let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
        let added = json!({ "subject": extension, "version": 1, "id": id });
        for file in [
            save(&dir, &format!("a.{extension}"), text),
            save(&dir, &format!("B.{}", extension.to_uppercase()), &windows),
            save(&dir, "c.txt", utf16) + " --format " + format,
        ] {
            assert_eq!(cli.json(&format!("schemas register {extension} {file}")), added);
        }
        assert_eq!(cli.json(&format!("schemas show --id {id}"))["format"], format);
        let shown = cli.run(&format!("schemas show {extension}")).join("\n");
        let file = save(&dir, &format!("shown.{extension}"), shown);
        assert_eq!(cli.json(&format!("schemas register {extension} {file}")), added);
    }
    assert_eq!(
        cli.run("schemas list"),
        [
            "SUBJECT  VERSION  ID  FORMAT",
            "avsc     1        1   AVRO",
            "json     1        3   JSON",
            "proto    1        2   PROTOBUF",
        ]
    );
    for (file, reason) in [
        (save(&dir, "d.txt", ORDER), "so give --format"),
        (save(&dir, "empty.avsc", "\r\n"), "it is empty"),
        (save(&dir, "latin.avsc", b"\"\xe9\""), "it is not UTF-8"),
        (save(&dir, "broken.avsc", "{"), "broken.avsc\" as AVRO: "),
    ] {
        for command in ["register", "check"] {
            let said = cli.refusal(&format!("schemas {command} s {file}"), "");
            assert!(said.contains(reason), "{said}");
        }
    }
}

#[test]
fn an_incompatible_schema_exits_with_3_and_names_its_field() {
    let broker = Broker::builder().start();
    let cli = broker.cli();
    let check = "schemas check a/b?c --format avro -";
    assert!(cli.feed(check, ORDER)[0].contains("has no version yet"));
    register(&cli, "a/b?c --format avro", ORDER);

    let required = order_with(r#"{"name": "price", "type": "int"}"#);
    for command in [check, "schemas register a/b?c --format avro -"] {
        let outcome = cli.attempt(command, &required);
        assert!(outcome.code == Some(3) && outcome.stdout[1].contains("price"), "{outcome:?}");
        let outcome = cli.attempt(&format!("{command} --json"), &required);
        assert!(outcome.code == Some(3) && outcome.stdout[0].contains(r#""compatible":false"#));
    }
    let (_, closed) = std::io::pipe().unwrap();
    let dir = TempDir::new().unwrap();
    let file = save(&dir, "a.avsc", required);
    let mut unread = cli.command(&format!("schemas check a/b?c {file}"));
    assert_eq!(unread.stdout(closed).status().unwrap().code(), Some(3));
    assert!(cli.refusal("schemas compare a/b?c", "").contains("no version before version 1"));

    let optional = order_with(r#"{"name": "price", "type": "int", "default": 0}"#);
    assert_eq!(cli.feed(check, &optional), [r#"The schema is compatible with "a/b?c"."#]);
    assert_eq!(cli.run("schemas list a/b?c").len(), 2);
    register(&cli, "a/b?c --format avro", &optional);
    assert_eq!(cli.run("schemas list a/b?c").len(), 3);
    assert!(!cli.run("schemas show a/b?c 1").concat().contains("price"));
    for (versions, kind) in [("", "added"), (" 2 1", "removed")] {
        let changes = &cli.json(&format!("schemas compare a/b?c{versions}"))["changes"];
        assert_eq!([&changes[0]["path"], &changes[0]["kind"]], ["Order.price", kind]);
    }
    assert!(cli.run("schemas compare a/b?c 2 latest")[0].starts_with("No field changed"));
    assert!(cli.refusal("schemas show nothing", "").contains("nothing"));
}

#[test]
fn another_registry_gets_only_the_login_in_its_url() {
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = other.local_addr().unwrap();
    // No broker is needed for another registry.
    let cli = Cli("127.0.0.1:0".into());
    for (login, sent) in [("", None), ("ann:a%2F@b@", Some("Basic YW5uOmEvQGI="))] {
        let url = format!("http://{login}{address}/under/");
        let mut show = cli.spawn(&format!("schemas show s --user bob:b --schema-registry {url}"));
        let (mut socket, _) = other.accept().unwrap();
        let lines = BufReader::new(&socket).lines().map(Result::unwrap);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        assert_eq!(head[0], "GET /under/subjects/s/versions/latest HTTP/1.1");
        assert_eq!(head.iter().find_map(|line| line.strip_prefix("authorization: ")), sent);
        let body = r#"{"error_code": 40101, "message": "\u001b[31mno"}"#;
        write!(socket, "HTTP/1.1 401 No\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        assert_eq!(show.wait().code(), Some(1));
        assert_eq!(show.stderr(), [r"error: \u{1b}[31mno"]);
    }
    for url in ["ftp://ann:hunter2@127.0.0.1", "http://ann:hunter2@", "http://127.0.0.1:99999"] {
        let said = cli.refusal(&format!("schemas list --schema-registry {url}"), "");
        assert!(said.contains("expected a URL") && !said.contains("hunter2"), "{said}");
    }
}
