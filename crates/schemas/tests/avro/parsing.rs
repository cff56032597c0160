//! These tests cover which schemas are valid, and the text that is stored for them.

use clattering_schemas::limits::{MAX_REFERENCES, MAX_SCHEMA_BYTES};
use clattering_schemas::{Format, InvalidSchema, Schema, Source};
use serde_json::{Value, json};

use crate::generator::Generator;
use crate::{holding, order, parse};

fn refusal(schema: impl ToString) -> InvalidSchema {
    Schema::parse(Format::Avro, &schema.to_string(), &[]).unwrap_err()
}

#[test]
fn clients_that_spell_a_schema_differently_store_one_text() {
    let stored = r#"{"type":"record","name":"Order","namespace":"shop","doc":"d","fields":[{"name":"a","type":"string"},{"name":"b","type":["null","Order"],"default":null}]}"#;
    let respelled = "\u{feff}{ // This is a comment.\r\n\"doc\": \"d\", \"name\": \"shop.Order\", \"fields\": [
        {\"type\": {\"type\": \"string\"}, \"order\": \"ascending\", \"name\": \"a\", \"aliases\": []},
        {\"default\": null, \"name\": \"b\", \"type\": [\"null\", \"shop.Order\"]}], \"type\": \"record\"}\r\n";
    assert_eq!(parse(respelled).text(), stored);
    assert_eq!(parse(stored).text(), stored);
}

#[test]
fn properties_keep_their_order_until_they_are_normalized() {
    let text = r#"{"type":"fixed","name":"F","size":4,"z":{"b":1.0E10,"a":"\u001F"},"logicalType":"decimal","aliases":["Y","X"]}"#;
    let schema = parse(text);
    assert_eq!(schema.text(), text);
    assert_eq!(
        schema.normalized(),
        r#"{"type":"fixed","name":"F","size":4,"logicalType":"decimal","z":{"a":"\u001F","b":1.0E10},"aliases":["X","Y"]}"#
    );
}

#[test]
fn schemas_that_registries_hold_are_accepted() {
    for schema in [
        order(json!([{"name": "größe", "type": "string", "default": null}])),
        json!({"type": "record", "name": "Value", "namespace": "my-server.db", "fields": []}),
        json!({"type": "bytes", "logicalType": "decimal", "precision": -1}),
        order(json!([
            {"name": "used", "type": "Later"},
            {"name": "defined", "type": {"type": "fixed", "name": "Later", "size": 1}},
            {"name": "again", "type": {"type": "fixed", "name": "Later", "size": 1}},
        ])),
    ] {
        let stored = parse(schema);
        assert_eq!(parse(stored.text()).text(), stored.text());
    }
}

#[test]
fn a_refusal_names_the_place_and_the_rule() {
    let fixed = |size: i32| json!({"type": "fixed", "name": "F", "size": size});
    for (schema, expected) in [
        (holding(json!("Missing")), "the type \"Missing\" is not defined"),
        (holding(json!(["int", {"type": "int"}])), "Order.f: the union has the type \"int\" twice"),
        (holding(json!([["int"]])), "Order.f: a union cannot hold another union"),
        (holding(json!({"type": "array"})), "Order.f: \"items\" is missing"),
        (holding(fixed(-1)), "Order.f: -1 is not a size in bytes"),
        (holding(json!([fixed(1), holding(fixed(2))])), "has two different definitions"),
        (
            holding(json!({"type": "enum", "name": "E", "symbols": ["A", "A"]})),
            "Order.f: Duplicate",
        ),
        (order(json!([{"name": "a-b", "type": "int"}])), "Order: Invalid field name a-b"),
        (order(json!([{"name": "a", "type": "int"}, {"name": "a", "type": "int"}])), "Duplicate"),
        (json!({"type": "record", "name": "1st", "fields": []}), "\"1st\" is not a valid name"),
        (json!({"type": "record", "name": "a b.C", "fields": []}), "not a valid namespace"),
        (json!({"type": "fixed", "name": "x".repeat(501), "size": 1}), "more than 500 bytes"),
        (json!(7), "7 is not a type"),
    ] {
        let message = refusal(schema).to_string();
        assert!(message.contains(expected), "{message}");
    }
    assert!(refusal("\"int\" /* open").to_string().starts_with("the schema is not JSON"));
}

#[test]
fn a_reference_is_stored_by_name_and_resolved_on_request() {
    let country = r#"{"type":"enum","name":"Country","namespace":"geo","symbols":["NZ"]}"#;
    let address = r#"{"type":"record","name":"Address","namespace":"geo","fields":[{"name":"country","type":"Country"}]}"#;
    let references =
        [Source { name: "country.avsc", text: country }, Source { name: "a", text: address }];
    let schema = Schema::parse(Format::Avro, r#"["null", "geo.Address"]"#, &references).unwrap();
    assert_eq!(schema.text(), r#"["null","geo.Address"]"#);
    assert_eq!(schema.decode(&[2, 0]).unwrap(), r#"{"country":"NZ"}"#);
    assert_eq!(parse(schema.formatted("resolved")).decode(&[2, 0]), schema.decode(&[2, 0]));

    let error = Schema::parse(Format::Avro, "\"int\"", &references[1..]).unwrap_err().to_string();
    assert!(error.starts_with("in the reference \"a\": the type \"geo.Country\""), "{error}");
}

#[test]
fn a_schema_whose_stored_text_cannot_be_parsed_is_refused() {
    let inner =
        json!({"type": "record", "name": "a.Inner", "fields": [{"name": "f", "type": "Order"}]});
    let message = refusal(json!([holding(json!("a.Inner")), inner])).to_string();
    assert!(message.starts_with("the type \"a.Order\" is not defined"), "{message}");
}

/// Returns a record that holds the one with the number before it.
fn link(number: usize) -> Value {
    let inner = if number == 0 { "int".to_owned() } else { format!("R{}", number - 1) };
    json!({"type": "record", "name": format!("R{number}"), "fields": [{"name": "f", "type": inner}]})
}

#[test]
fn nesting_is_limited_however_it_comes_about() {
    let arrays = |n| format!("{}\"int\"{}", r#"{"type":"array","items":"#.repeat(n), "}".repeat(n));
    assert_eq!(parse(arrays(100)).text(), arrays(100));
    assert_eq!(refusal(arrays(101)), InvalidSchema::TooDeep);
    assert_eq!(refusal(format!("/* \" */{}", "[".repeat(100_000))), InvalidSchema::TooDeep);
    assert_eq!(refusal(Value::from_iter((0..2000).rev().map(link))), InvalidSchema::TooDeep);

    let texts: Vec<_> = (0..MAX_REFERENCES).map(|number| link(number).to_string()).collect();
    let chain: Vec<_> = texts.iter().map(|text| Source { name: "link", text }).collect();
    let error = Schema::parse(Format::Avro, &link(MAX_REFERENCES).to_string(), &chain).unwrap_err();
    assert_eq!(error, InvalidSchema::TooDeep);
}

#[test]
fn a_schema_whose_stored_text_would_be_too_large_is_refused() {
    let text = format!(r#"{{"type":"int","x":[{}1]}}"#, "1e6,".repeat(MAX_SCHEMA_BYTES / 9));
    assert!(text.len() < MAX_SCHEMA_BYTES);
    assert!(matches!(refusal(text), InvalidSchema::TooLarge(_)));
}

#[test]
fn the_stored_text_is_stable_and_the_normalized_text_ignores_spelling() {
    for seed in 0..200 {
        let mut generator = Generator::new(seed);
        let schema = generator.root();
        let (one, other) = (parse(generator.spell(&schema)), parse(generator.spell(&schema)));
        assert_eq!(parse(one.text()).text(), one.text(), "seed {seed}");
        assert_eq!(one.normalized(), other.normalized(), "seed {seed}");
        assert_eq!(one.check_reads(&other), [], "seed {seed}");
        assert_eq!(clattering_schemas::compare(&one, &other), [], "seed {seed}");
    }
}
