//! These schemas are built to overflow a stack or to take for ever. A test's thread has 2 MiB.

use clattering_schemas::limits::MAX_NESTING;
use clattering_schemas::{Format, InvalidSchema, Schema};
use serde_json::{Map, Value, json};

use crate::{DRAFT_2019, DRAFT_2020, accepts, faults, refusal, schema};

/// Makes a schema of many definitions, in which `link` wraps each `$ref` to the next.
fn chain(length: usize, link: impl Fn(Value) -> Value, end: Value) -> Value {
    let next = |index: usize| json!({"$ref": format!("#/$defs/{index}")});
    let mut definitions: Map<_, _> =
        (0..length).map(|i| (i.to_string(), link(next(i + 1)))).collect();
    definitions.insert(length.to_string(), end);
    json!({"$schema": DRAFT_2020, "$ref": "#/$defs/0", "$defs": definitions})
}

fn nested(depth: usize, wrap: impl Fn(Value) -> Value, inner: Value) -> Value {
    (0..depth).fold(inner, |inner, _| wrap(inner))
}

#[test]
fn a_ref_cycle_that_stays_on_one_value_is_refused() {
    for cycle in [
        json!({"$ref": "#"}),
        json!({"anyOf": [{"type": "null"}, {"not": {"$ref": "#"}}]}),
        json!({"dependencies": {"a": {"$ref": "#"}}}),
        json!({"$schema": DRAFT_2019, "$recursiveRef": "#", "unevaluatedProperties": false}),
        chain(5, |next| next, json!({"$ref": "#"})),
    ] {
        assert!(refusal(&cycle).contains("leads back to itself"), "{cycle}");
    }
    assert!(refusal(&chain(2_000, |next| next, json!({}))).contains("more than 100 schemas"));
}

#[test]
fn deep_schemas_and_values_fit_the_stack() {
    let text = "{\"not\":".repeat(100_000);
    assert_eq!(Schema::parse(Format::Json, &text, &[]).unwrap_err(), InvalidSchema::TooDeep);

    let deep = |next| nested(MAX_NESTING - 3, |inner| json!({"items": inner}), next);
    let [whole, any] =
        ["integer", "number"].map(|end| schema(&chain(20, deep, json!({"type": end}))));
    assert_eq!(faults(&any, &whole), "");
    assert!(faults(&whole, &any).ends_with("[*] TYPE_NARROWED"));
    let value = nested(MAX_NESTING, |inner| json!([inner]), json!(1));
    assert!(accepts(&whole, &value));

    let again = json!({"type": "array", "items": {"$ref": "#"}, "unevaluatedItems": false});
    let recursive = schema(&chain(45, |next| json!({"allOf": [next], "minItems": 0}), again));
    let error = recursive.encode(&value.to_string(), None).unwrap_err().to_string();
    assert!(error.contains("1 is not of type \"array\""), "{error}");

    let [whole, any] = ["integer", "number"]
        .map(|end| schema(&chain(2_600, |next| json!({"items": next}), json!({"type": end}))));
    assert_eq!(faults(&any, &whole), "$ SCHEMA_TOO_COMPLEX");
    assert!(accepts(&whole, &value));
}

#[test]
fn shared_definitions_are_compared_and_validated_once() {
    let twice = |next: Value| json!({"properties": {"a": next, "b": next}});
    let [whole, any] =
        ["integer", "number"].map(|end| schema(&chain(60, twice, json!({"type": end}))));
    assert_eq!(faults(&any, &whole), "");
    assert_eq!(whole.check_reads(&any).len(), 25);

    for keyword in ["allOf", "anyOf", "oneOf"] {
        for unevaluated in ["title", "unevaluatedProperties"] {
            let link = |next: Value| json!({keyword: [next, next]});
            let mut doubling = chain(32, link, json!({"required": ["a"], "properties": {"a": {}}}));
            doubling[unevaluated] = if unevaluated == "title" { json!("") } else { json!(false) };
            let doubling = schema(&doubling);
            assert!(!accepts(&doubling, &json!({"b": 1})));
            assert_eq!(accepts(&doubling, &json!({"a": 1})), keyword != "oneOf");
        }
    }
}

#[test]
fn many_unions_are_compared_one_by_one_or_given_up() {
    let unions = |most: u32| {
        let union = |index| {
            let branch =
                |side| json!({"required": [format!("{side}{index}")], "maxProperties": most});
            json!({"anyOf": [branch("a"), branch("b")]})
        };
        schema(&json!({"type": "object", "allOf": (0..24).map(union).collect::<Vec<_>>()}))
    };
    assert_eq!(faults(&unions(99), &unions(98)), "");

    // Only the last two unions together prove the reader, and 2^24 cases come before them.
    let either = |a: Value, b: Value| json!({"anyOf": [a, b]});
    let needs = |name: &str| json!({"required": [name]});
    let mut parts =
        vec![either(needs("x"), json!({"maxProperties": 0})), either(needs("y"), needs("z"))];
    parts.extend((0..24).map(|i| either(needs(&format!("a{i}")), needs(&format!("b{i}")))));
    let reader = json!({"anyOf": [{"required": ["x", "y"]}, {"required": ["x", "z"]}, {"maxProperties": 1}]});
    let writer = json!({"type": "object", "allOf": parts});
    assert_eq!(faults(&schema(&reader), &schema(&writer)), "$ SCHEMA_TOO_COMPLEX");
}

#[test]
fn patterns_are_bounded_in_size_and_in_time() {
    for pattern in [
        "(".repeat(2_000) + &")".repeat(2_000),
        "((a{999}b){999}c){999}".to_owned(),
        "a".repeat(5_000),
    ] {
        assert!(refusal(&json!({"pattern": pattern})).starts_with("the pattern"));
    }
    let many: Map<_, _> = (0..1_001).map(|index| (format!("^a{index}"), json!({}))).collect();
    assert!(refusal(&json!({"patternProperties": many})).contains("1001 different patterns"));

    let long: Map<_, _> = (0..20).map(|index| (format!("{index:04000}"), json!({}))).collect();
    assert!(refusal(&json!({"patternProperties": long})).contains("80000 bytes"));

    for wide in ["\\p{Any}", "[\\S]", "[ -\u{10FFFF}]"] {
        let pattern = format!("(?i){}", wide.repeat(65));
        assert!(refusal(&json!({"pattern": pattern})).contains("remove the flag (?i)"));
    }
    assert!(accepts(&schema(&json!({"pattern": "(?i)^[a-z]+@[^@]+$"})), &json!("A@B")));

    let text = "a".repeat(60) + "!";
    for pattern in ["^(a+)+$", "^(a|a?)+\\1$"] {
        let reader = schema(&json!({"pattern": pattern}));
        assert!(!accepts(&reader, &json!(text)));
        assert_ne!(faults(&reader, &schema(&json!({"const": text}))), "");
    }
}

#[test]
fn dynamic_anchors_that_double_at_each_level_are_refused() {
    let mut definitions = Map::new();
    for level in 0..30 {
        for side in ["a", "b"] {
            let next = |side| json!({"$ref": format!("{side}{}", (level + 1) % 30)});
            let definition = json!({
                "$id": format!("{side}{level}"),
                "$dynamicAnchor": format!("n{level}"),
                "prefixItems": [next("a"), next("b"), {"$dynamicRef": format!("#n{level}")}],
            });
            definitions.insert(format!("{side}{level}"), definition);
        }
    }
    let doubling = json!({"$schema": DRAFT_2020, "$ref": "a0", "$defs": definitions});
    assert!(refusal(&doubling).contains("dynamic anchors"));
}

#[test]
fn unions_that_are_evaluated_twice_at_each_level_are_refused() {
    let level =
        |inner| json!({"$schema": DRAFT_2020, "anyOf": [inner], "unevaluatedProperties": false});
    assert!(refusal(&nested(40, level, json!({}))).contains("move the inner ones to $defs"));
    assert!(accepts(&schema(&chain(20, level, json!({}))), &json!({})));
}

#[test]
fn a_long_name_above_many_keywords_is_refused() {
    let many = json!({"allOf": vec![json!({"type": "null"}); 1_000]});
    assert!(refusal(&json!({"properties": {"a".repeat(100_000): many}})).contains("shorten"));
}
