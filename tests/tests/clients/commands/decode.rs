//! `produce --subject` and `consume --decode`, on an embedded broker that shows their bytes.

use clattering::{Broker, NewRecord};
use clattering_tests::{Cli, Http};
use serde_json::Value;

use super::schemas::{ORDER, register};

const TEA: &str = r#"{"item":"tea","count":9007199254740993}"#;
/// `TEA` in Avro's binary encoding, after the id 1.
const TEA_BYTES: &[u8] = b"\0\0\0\0\x01\x06tea\x82\x80\x80\x80\x80\x80\x80\x20";
const READ: &str = "consume t --decode --from-beginning";

/// Starts a broker whose subject `t-value` has `ORDER`, with the id 1.
fn start() -> (Broker, Cli) {
    let broker = Broker::builder().topic("t", 1).http().start().unwrap();
    let cli = Cli(broker.bootstrap().into());
    register(&cli, "t-value --format avro", ORDER);
    (broker, cli)
}

fn last_value(broker: &Broker) -> Vec<u8> {
    broker.records("t").unwrap().pop().unwrap().value.unwrap()
}

/// Returns the value of a header that names a subject's first version by its GUID.
fn guid_header(broker: &Broker, subject: &str) -> Vec<u8> {
    let http = Http(broker.http_address().unwrap().to_string());
    let guid = http.json(&format!("GET /subjects/{subject}/versions/1"), "")["guid"].take();
    let guid = u128::from_str_radix(&guid.as_str().unwrap().replace('-', ""), 16).unwrap();
    [&[1], &guid.to_be_bytes()[..]].concat()
}

#[test]
fn references_are_found_in_the_context_of_their_schema() {
    let (broker, cli) = start();
    for (topic, context, symbol) in [("a", ":.test:", "A"), ("b", "", "B")] {
        let unit = format!(r#"{{"type": "enum", "name": "Unit", "symbols": ["{symbol}"]}}"#);
        register(&cli, &format!("{context}unit --format avro"), &unit);
        let subject = format!("{context}{topic}-value");
        let list = format!(r#"{{"type": "array", "items": "Unit", "doc": "{topic}"}}"#);
        register(&cli, &format!("{subject} --format avro --reference Unit=unit"), &list);
        let json = format!(r#"["{symbol}"]"#);
        cli.feed(&format!("produce {topic} --subject {subject}"), &json);
        let header = guid_header(&broker, &subject);
        let record = NewRecord::new([2, 0, 0]).header("__value_schema_id", header);
        broker.produce(topic, [record]).unwrap();
        assert_eq!(cli.run(&format!("consume {topic} --decode --offset 0 -n 2")), [&*json; 2]);
    }
}

#[test]
fn each_format_is_written_as_confluent_frames_it_and_is_read_back() {
    let (broker, cli) = start();
    cli.feed("produce t --subject t-value", &format!("\u{feff}{TEA}\r\n\r\n"));
    assert_eq!(last_value(&broker), TEA_BYTES);

    register(&cli, "unit --format protobuf", "syntax = 'proto3'; message Unit { string u = 1; }");
    let money = "syntax = 'proto3'; import 'unit.proto'; message Money { Unit unit = 1; }";
    register(&cli, "money --format protobuf --reference unit.proto=unit:1", money);
    let bill = "syntax = 'proto3'; import 'money.proto'; message A {} message B { Money m = 1; }";
    register(&cli, "bill --format protobuf --reference money.proto=money", bill);
    let bill = r#"{"m":{"unit":{"u":"p"}}}"#;
    cli.feed("produce t --subject bill --message B", bill);
    assert_eq!(last_value(&broker), b"\0\0\0\0\x04\x02\x02\x0a\x05\x0a\x03\x0a\x01p");

    register(&cli, "note --format json", r#"{"type": "object"}"#);
    cli.feed("produce t --subject note:1", "{\"a\":\"\u{9b}\"}");
    assert_eq!(last_value(&broker), "\0\0\0\0\x05{\"a\":\"\u{9b}\"}".as_bytes());
    let spread = NewRecord::new("\0\0\0\0\x05{\r\n\t\"a\": 1\n}\n");
    broker.produce("t", [spread, NewRecord::tombstone("k")]).unwrap();

    let read = cli.run(&format!("{READ} -n 5"));
    assert_eq!(read, [TEA, bill, r#"{"a":"\u009b"}"#, r#"{"a":1}"#, "null"]);
    let url = broker.schema_registry_url().unwrap();
    let whole = cli.run(&format!("{READ} -n 1 --json --schema-registry {url}")).concat();
    assert!(whole.ends_with(&format!(r#""topic":"t","value":{TEA}}}"#)), "{whole}");
    assert_eq!(whole.parse::<Value>().unwrap()["offset"], 0);
}

#[test]
fn keys_are_decoded_if_they_have_a_schema_and_a_header_can_name_one() {
    let (broker, cli) = start();
    cli.feed("produce t --subject t-value --key-subject t-value -K :", &format!("{TEA}:{TEA}"));
    assert_eq!(broker.records("t").unwrap()[0].key.as_deref(), Some(TEA_BYTES));

    let header = guid_header(&broker, "t-value");
    let bare = NewRecord::new(&TEA_BYTES[5..]).key(&TEA_BYTES[5..]);
    let bare = bare.header("__key_schema_id", &*header).header("__value_schema_id", header);
    let keyed = |key: &[u8]| NewRecord::new(TEA_BYTES).key(key);
    broker.produce("t", [bare, keyed(b"ann"), keyed(&7_i64.to_be_bytes())]).unwrap();
    let lines = [TEA, TEA, "ann", "\0\0\0\0\0\0\0\x07"].map(|key| format!("{key}={TEA}"));
    assert_eq!(cli.run(&format!("{READ} -n 4 -K =")), lines);

    broker.produce("t", [keyed(b"\0\0\0\0\x09")]).unwrap();
    let outcome = cli.attempt("consume t --decode --offset 4 -n 1 -K =", "");
    assert_eq!((outcome.code, outcome.stdout), (Some(0), vec![format!("\0\0\0\0\x09={TEA}")]));
    assert!(outcome.stderr.starts_with("warning: cannot decode the key at offset 4 of t-0"));
}

#[test]
fn a_record_that_cannot_be_decoded_is_named_and_does_not_count_as_read() {
    let (broker, cli) = start();
    let values: [&[u8]; 5] = [TEA_BYTES, b"tea", b"\0\0\0\0\x09", &TEA_BYTES[..7], TEA_BYTES];
    broker.produce("t", values).unwrap();
    let reasons = ["does not begin with a schema id", "schema 9: the registry", "does not fit"];
    let errors = Vec::from_iter((1..).zip(reasons).map(|(offset, reason)| {
        let said = cli.refusal(&format!("consume t --decode --offset {offset}"), "");
        let start = format!("error: cannot decode the value at offset {offset} of t-0: ");
        assert!(said.starts_with(&start) && said.contains(reason), "{said}");
        said
    }));

    for printed in [&[TEA][..], &[]] {
        let outcome = cli.attempt(&format!("{READ} --group g"), "");
        assert_eq!((outcome.code, &outcome.stderr), (Some(1), &errors[0]));
        assert_eq!(outcome.stdout, printed);
        assert_eq!(broker.group("g").unwrap().committed("t", 0), Some(1));
    }

    for printed in [&[TEA, TEA][..], &[]] {
        let outcome = cli.attempt(&format!("{READ} --share --group s"), "");
        assert_eq!((outcome.code, &outcome.stderr), (Some(1), &errors.join("\n")));
        assert_eq!(outcome.stdout, printed);
        assert_eq!(broker.group("s").unwrap().start_offset("t", 0), Some(1));
    }
}

#[test]
fn produce_names_the_line_and_the_field_that_do_not_fit() {
    let (broker, cli) = start();
    let bad = r#"{"item":"jam","count":"two"}"#;
    let said = cli.refusal("produce t --subject t-value", &format!("{TEA}\n\n{bad}\n{TEA}"));
    assert!(said.starts_with("error: stopped after writing 1 record: line 3: "), "{said}");
    assert!(said.contains("count"), "{said}");
    let said = cli.refusal("produce t --key-subject t-value -K =", &format!("{bad}=v"));
    assert!(said.contains("the key of line 1: ") && said.contains("count"), "{said}");
    assert!(cli.refusal("produce t --subject t-value --message M", "").contains("only Protobuf"));
    assert_eq!(cli.attempt("produce t --key-subject t-value", "").code, Some(2));
    assert_eq!(broker.records("t").unwrap().len(), 1);

    assert!(cli.refusal("produce new --subject nothing", "").contains("nothing"));
    assert!(broker.records("new").is_err());
}

#[test]
fn an_embedded_cluster_names_a_registry_on_each_node() {
    assert_eq!(Broker::start().unwrap().schema_registry_url(), None);
    let cluster = Broker::builder().http().start_cluster(2).unwrap();
    let urls = cluster.schema_registry_url().unwrap();
    let (first, second) = urls.split_once(',').unwrap();
    let cli = Cli(cluster.bootstrap().into());
    register(&cli, &format!("s --format avro --schema-registry {first}"), ORDER);
    assert_ne!(first, second);
    assert_eq!(cli.json(&format!("schemas list --schema-registry {second}"))[0]["subject"], "s");
}

#[test]
fn decoded_records_in_json_are_encoded_again() {
    let broker = clattering_tests::Broker::builder().start();
    let cli = broker.cli();
    let schema = r#"{"type": "record", "name": "R", "fields": [{"name": "n", "type": "long"}]}"#;
    cli.feed("schemas register a-value - --format avro", schema);
    let lines = r#"{"key": "k", "value": {"n": 9007199254740993}}
        {"key": "k", "value": null}"#;
    cli.feed("produce a --json --subject a-value", lines);
    let decoded = cli.run("consume a --to-end --json --decode");
    assert!(decoded[0].ends_with(r#""value":{"n":9007199254740993}}"#), "{decoded:?}");
    cli.feed("produce b --json --subject a-value", &decoded.join("\n"));
    let stored = |topic| cli.run(&format!("consume {topic} --to-end --json")).concat();
    assert_eq!(stored("b").replace(r#""topic":"b""#, r#""topic":"a""#), stored("a"));
}
