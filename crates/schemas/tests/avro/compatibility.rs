//! These tests cover the verdicts on pairs of schemas, and the lists of changes.

use clattering_schemas::compare;
use serde_json::{Value, json};

use crate::{holding, order, parse};

fn problems(reader: &Value, writer: &Value) -> Vec<String> {
    let found = parse(reader).check_reads(&parse(writer));
    found.iter().map(|problem| format!("{} {}", problem.path, problem.rule)).collect()
}

fn colours(symbols: &[&str]) -> Value {
    json!({"type": "enum", "name": "Colour", "symbols": symbols})
}

#[test]
fn only_the_promotions_of_the_specification_are_allowed() {
    let primitives = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];
    let pairs = primitives.iter().flat_map(|from| primitives.map(|to| (*from, to)));
    let allowed: Vec<_> = pairs
        .filter(|(from, to)| from != to && problems(&json!(to), &json!(from)).is_empty())
        .map(|(from, to)| format!("{from}>{to}"))
        .collect();
    assert_eq!(
        allowed.join(" "),
        "int>long int>float int>double long>float long>double float>double bytes>string string>bytes"
    );
}

#[test]
fn each_rule_is_reported_at_its_field() {
    let fixed = |name: &str, size: u8| json!({"type": "fixed", "name": name, "size": size});
    let array = |items: &str| json!({"type": "array", "items": items});
    let address = |fields| json!(["null", {"type": "record", "name": "Address", "fields": fields}]);
    for (reader, writer, expected) in [
        (array("int"), array("long"), "Order.f[] TYPE_MISMATCH"),
        (json!("int"), json!(["null", "int"]), "Order.f TYPE_MISMATCH"),
        (json!(["null", "int"]), json!("string"), "Order.f MISSING_UNION_BRANCH"),
        (colours(&["RED"]), colours(&["RED", "BLUE"]), "Order.f MISSING_ENUM_SYMBOLS"),
        (fixed("F", 1), fixed("F", 2), "Order.f FIXED_SIZE_MISMATCH"),
        (fixed("F", 1), fixed("G", 1), "Order.f NAME_MISMATCH"),
        (
            address(json!([{"name": "zip", "type": "int"}])),
            address(json!([])),
            "Order.f.zip READER_FIELD_MISSING_DEFAULT_VALUE",
        ),
    ] {
        assert_eq!(problems(&holding(reader), &holding(writer)), [expected]);
    }
}

#[test]
fn a_message_says_what_to_do() {
    let found = parse(holding(colours(&["RED"]))).check_reads(&parse(holding(colours(&["BLUE"]))));
    assert_eq!(
        found[0].to_string(),
        "Order.f: The writer can write BLUE, which the reader's enum lacks. Keep the same symbols \
         in both, or give the reader's enum a default. (MISSING_ENUM_SYMBOLS)"
    );
}

#[test]
fn defaults_and_aliases_make_a_change_compatible() {
    let writer = order(json!([
        {"name": "colour", "type": colours(&["RED", "BLUE"])},
        {"name": "count", "type": "int"},
    ]));
    let mut reader = json!({"type": "record", "name": "shop.Sale", "aliases": [".Order"], "fields": [
        {"name": "colour", "type": {"type": "enum", "name": "Colour", "symbols": ["RED"], "default": "RED"}},
        {"name": "quantity", "aliases": ["count"], "type": ["null", "long"]},
        {"name": "note", "type": "string", "default": ""},
    ]});
    assert_eq!(problems(&reader, &writer), [""; 0]);
    let stored = serde_json::from_str(parse(&reader).text()).unwrap();
    assert_eq!(problems(&stored, &writer), [""; 0]);

    reader["fields"][1]["aliases"] = json!(["count", "colour"]);
    assert_eq!(problems(&reader, &writer), ["Sale.quantity AMBIGUOUS_FIELD_ALIAS"]);
}

#[test]
fn a_recursive_record_is_checked_once() {
    let list = |value: &str| {
        order(
            json!([{"name": "next", "type": ["null", "Order"]}, {"name": "value", "type": value}]),
        )
    };
    assert_eq!(problems(&list("long"), &list("int")), [""; 0]);
    assert_eq!(problems(&list("int"), &list("long")), ["Order.value TYPE_MISMATCH"]);
}

/// Returns a ring of records that all have the same simple name.
fn ring(length: usize) -> Value {
    let mut schema = json!("n0.R");
    for index in (0..length).rev() {
        let fields = json!([{"name": "f", "type": schema}]);
        schema = json!({"type": "record", "name": format!("n{index}.R"), "fields": fields});
    }
    schema
}

#[test]
fn rings_of_different_lengths_do_not_exhaust_the_stack() {
    assert_eq!(problems(&ring(5), &ring(7)), [""; 0]);
    assert_eq!(problems(&ring(31), &ring(32)), ["R TOO_COMPLEX"]);
    assert_eq!(compare(&parse(ring(31)), &parse(ring(32))).len(), 2);
}

#[test]
fn changes_are_listed_by_field() {
    let old = order(json!([
        {"name": "id", "type": "int"},
        {"name": "fax", "type": "string"},
        {"name": "colour", "type": colours(&["RED"])},
        {"name": "count", "type": ["null", "int"], "default": null},
    ]));
    let new = order(json!([
        {"name": "id", "type": {"type": "long"}, "doc": "The key."},
        {"name": "colour", "type": ["null", colours(&["RED", "BLUE"])]},
        {"name": "quantity", "aliases": ["count"], "type": ["null", "int", "string"]},
        {"name": "note", "type": "string", "default": ""},
    ]));
    let changes = compare(&parse(old), &parse(new));
    assert_eq!(
        Vec::from_iter(changes.iter().map(|change| format!("{:?} {change}", change.kind))),
        [
            "Changed Order.id: the type changed from int to long",
            "Changed Order.id: the doc was set to \"The key.\"",
            "Changed Order.colour: the type changed from enum Colour to [null, enum Colour]",
            "Changed Order.colour: the symbol \"BLUE\" was added",
            "Changed Order.quantity: the field was renamed from count",
            "Changed Order.quantity: the union gained the branch string",
            "Changed Order.quantity: the default was removed",
            "Changed Order.quantity: the alias \"count\" was added",
            "Added Order.note: the field was added, with the type string and the default \"\"",
            "Removed Order.fax: the field was removed",
        ]
    );
}
