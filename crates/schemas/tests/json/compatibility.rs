//! These tests state the rules of compatibility, mostly as pairs of a narrow and a wide schema.

use serde_json::{Value, json};

use crate::{DRAFT_2020, faults, schema};

/// The wide schema must read the narrow one, and the other direction must have these faults.
#[track_caller]
fn widens(narrow: Value, wide: Value, expected: &str) {
    let (narrow, wide) = (schema(&narrow), schema(&wide));
    assert_eq!(faults(&wide, &narrow), "", "the wide schema reads");
    assert_eq!(faults(&narrow, &wide), expected, "the narrow schema reads");
}

fn of(name: &str) -> Value {
    json!({"type": name})
}

fn open(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn closed(properties: Value) -> Value {
    with(open(properties), "additionalProperties", json!(false))
}

fn with(mut schema: Value, keyword: &str, value: Value) -> Value {
    schema[keyword] = value;
    schema
}

#[test]
fn types_and_enums_may_widen() {
    widens(of("integer"), of("number"), "$ TYPE_NARROWED");
    widens(of("string"), json!({"type": ["null", "string"]}), "$ TYPE_NARROWED");
    widens(of("string"), json!(true), "$ TYPE_NARROWED");
    widens(json!(false), of("string"), "$ TYPE_CHANGED");
    widens(of("string"), with(of("string"), "description", json!("A name.")), "");
    widens(json!({"enum": ["a"]}), json!({"enum": ["b", "a"]}), "$ ENUM_ARRAY_NARROWED");
    widens(json!({"const": 1.0}), json!({"enum": [1, 2]}), "$ ENUM_ARRAY_NARROWED");
    widens(json!({"const": {"a": 1}}), json!({"enum": [{"a": 1}, {}]}), "$ ENUM_ARRAY_NARROWED");
    widens(json!({"enum": ["ab"]}), json!({"type": "string", "pattern": "^a"}), "$ ENUM_ADDED");
    widens(of("boolean"), json!({"enum": [true, false]}), "");
}

#[test]
fn limits_may_loosen() {
    for (keyword, tight, loose, added, tightened) in [
        ("minLength", 2, 1, "MIN_LENGTH_ADDED", "MIN_LENGTH_INCREASED"),
        ("maxLength", 1, 2, "MAX_LENGTH_ADDED", "MAX_LENGTH_DECREASED"),
        ("minItems", 2, 1, "MIN_ITEMS_ADDED", "MIN_ITEMS_INCREASED"),
        ("maxItems", 1, 2, "MAX_ITEMS_ADDED", "MAX_ITEMS_DECREASED"),
        ("minProperties", 2, 1, "MIN_PROPERTIES_ADDED", "MIN_PROPERTIES_INCREASED"),
        ("maxProperties", 1, 2, "MAX_PROPERTIES_ADDED", "MAX_PROPERTIES_DECREASED"),
        ("minimum", 2, 1, "MINIMUM_ADDED", "MINIMUM_INCREASED"),
        ("maximum", i64::MAX - 1, i64::MAX, "MAXIMUM_ADDED", "MAXIMUM_DECREASED"),
        ("exclusiveMinimum", 2, 1, "EXCLUSIVE_MINIMUM_ADDED", "EXCLUSIVE_MINIMUM_INCREASED"),
        ("exclusiveMaximum", 1, 2, "EXCLUSIVE_MAXIMUM_ADDED", "EXCLUSIVE_MAXIMUM_DECREASED"),
        ("multipleOf", 6, 3, "MULTIPLE_OF_ADDED", "MULTIPLE_OF_CHANGED"),
    ] {
        widens(json!({keyword: tight}), json!({}), &format!("$ {added}"));
        widens(json!({keyword: tight}), json!({keyword: loose}), &format!("$ {tightened}"));
    }
    widens(json!({"exclusiveMinimum": 0}), json!({"minimum": 0}), "$ EXCLUSIVE_MINIMUM_INCREASED");
    widens(
        with(of("integer"), "exclusiveMinimum", json!(0)),
        with(of("integer"), "minimum", json!(1)),
        "",
    );
    widens(json!({"multipleOf": 0.3}), json!({"multipleOf": 0.1}), "$ MULTIPLE_OF_CHANGED");
    widens(json!({"uniqueItems": true}), json!({}), "$ UNIQUE_ITEMS_ADDED");
    widens(json!({"pattern": "^a"}), json!({}), "$ PATTERN_ADDED");
    let [a, b] = ["^a", "^b"].map(|pattern| schema(&json!({"pattern": pattern})));
    assert_eq!(faults(&a, &b), "$ PATTERN_CHANGED");
}

#[test]
fn an_open_object_may_lose_a_property_and_a_closed_one_may_gain_one() {
    let (one, two) = (json!({"a": of("string")}), json!({"a": of("string"), "b": of("string")}));
    widens(open(two.clone()), open(one.clone()), "$.b PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL");
    widens(closed(one.clone()), closed(two), "$.b PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL");
    widens(closed(one.clone()), open(one.clone()), "$.* ADDITIONAL_PROPERTIES_REMOVED");
    widens(open(one), open(json!({"a": of("string"), "b": {}})), "");
}

#[test]
fn a_partially_open_object_may_gain_and_lose_what_it_covers() {
    let patterns = json!({"^s_": of("string"), "^i_": of("integer")});
    let partial = |properties| with(closed(properties), "patternProperties", patterns.clone());
    widens(partial(json!({})), partial(json!({"s_name": of("string")})), "");
    let strings = with(closed(json!({})), "patternProperties", json!({"^s_": of("string")}));
    widens(strings.clone(), partial(json!({})), "$.* PATTERN_PROPERTY_REMOVED");
    widens(
        with(strings, "additionalProperties", json!(true)),
        of("object"),
        "$.* PATTERN_PROPERTY_ADDED",
    );

    let numbers = |properties| with(open(properties), "additionalProperties", of("number"));
    widens(numbers(json!({})), of("object"), "$.* ADDITIONAL_PROPERTIES_NARROWED");
    widens(
        numbers(json!({"a": of("integer")})),
        numbers(json!({})),
        "$.a PROPERTY_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL, $.a TYPE_NARROWED",
    );
    widens(
        numbers(json!({})),
        numbers(json!({"a": {}})),
        "$.a PROPERTY_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL, $.a TYPE_NARROWED",
    );
}

#[test]
fn a_newly_required_property_needs_a_default() {
    let requiring = |a| with(closed(json!({"a": a})), "required", json!(["a"]));
    widens(
        requiring(of("string")),
        closed(json!({"a": of("string")})),
        "$.a REQUIRED_ATTRIBUTE_ADDED",
    );
    let empty = schema(&closed(json!({})));
    assert_eq!(faults(&schema(&requiring(of("string"))), &empty), "$.a REQUIRED_PROPERTY_ADDED");
    assert_eq!(faults(&schema(&requiring(json!({"default": ""}))), &empty), "");
    let by_ref = requiring(json!({"$ref": "#/definitions/a"}));
    assert_eq!(
        faults(&schema(&with(by_ref, "definitions", json!({"a": {"default": 1}}))), &empty),
        ""
    );
}

#[test]
fn tuples_have_content_models_too() {
    let tuple =
        |length, is_open| json!({"items": vec![of("string"); length], "additionalItems": is_open});
    widens(json!({"items": of("integer")}), json!({"items": of("number")}), "$[*] TYPE_NARROWED");
    widens(tuple(2, true), tuple(1, true), "$[1] ITEM_ADDED_TO_OPEN_CONTENT_MODEL");
    widens(tuple(1, false), tuple(2, false), "$[1] ITEM_REMOVED_FROM_CLOSED_CONTENT_MODEL");
    widens(tuple(1, false), tuple(1, true), "$[*] ADDITIONAL_ITEMS_REMOVED");
    widens(
        tuple(1, false),
        json!({"$schema": DRAFT_2020, "prefixItems": [of("string")], "items": false}),
        "",
    );
    widens(
        json!({"contains": of("integer")}),
        json!({"contains": of("number")}),
        "$ CONTAINS_NARROWED",
    );
}

#[test]
fn dependencies_and_conditions_may_loosen() {
    let needs = |dependent| json!({"type": "object", "dependencies": {"a": dependent}});
    widens(
        needs(json!(["b", "c"])),
        needs(json!(["b"])),
        "$.a DEPENDENCY_ADDED, $.c REQUIRED_PROPERTY_ADDED",
    );
    widens(
        needs(json!({"maxProperties": 2})),
        of("object"),
        "$.a DEPENDENCY_ADDED, $ MAX_PROPERTIES_ADDED",
    );
    let newer = json!({"$schema": DRAFT_2020, "type": "object", "dependentRequired": {"a": ["b"]}});
    widens(needs(json!(["b"])), newer, "");
    let when = |most| json!({"type": "number", "if": {"minimum": 5}, "then": {"maximum": most}});
    widens(when(8), when(9), "$ CONDITION_NARROWED, $ MAXIMUM_DECREASED");
    widens(json!({"propertyNames": {"maxLength": 3}}), json!({}), "$ PROPERTY_NAMES_NARROWED");
}

#[test]
fn a_union_may_gain_branches() {
    let nullable = |inner| json!({"oneOf": [of("null"), inner]});
    widens(of("string"), nullable(of("string")), "$ TYPE_NARROWED");
    widens(json!({"type": ["string", "null"]}), nullable(of("string")), "");
    widens(json!({"anyOf": [of("string"), of("null")]}), nullable(of("string")), "");
    widens(
        nullable(closed(json!({"a": of("integer")}))),
        nullable(closed(json!({"a": of("number")}))),
        "$.a TYPE_NARROWED",
    );
    let event = |kind, size| {
        with(open(json!({"kind": {"const": kind}, "size": of(size)})), "required", json!(["kind"]))
    };
    let events = json!({"oneOf": [event("a", "integer"), event("b", "integer")]});
    widens(json!({"oneOf": [event("b", "integer")]}), events.clone(), "$ SUM_TYPE_NARROWED");
    widens(
        events,
        json!({"oneOf": [event("b", "number"), event("a", "integer")]}),
        "$.size TYPE_NARROWED",
    );
}

#[test]
fn a_union_of_hundreds_of_changed_branches_is_compared() {
    let events = |size| {
        let event = |index| {
            let mut fields: Value = (0..8).map(|field| (format!("f{field}"), of(size))).collect();
            fields["kind"] = json!({"const": index});
            closed(fields)
        };
        schema(&json!({"oneOf": (0..300).map(event).collect::<Vec<_>>()}))
    };
    assert_eq!(faults(&events("number"), &events("integer")), "");
}

#[test]
fn all_of_and_not_may_ask_for_less() {
    let (short, long) = (json!({"maxLength": 9}), json!({"minLength": 2}));
    widens(json!({"allOf": [short, long]}), json!({"allOf": [short]}), "$ MIN_LENGTH_ADDED");
    widens(json!({"allOf": [short, long]}), json!({"maxLength": 9, "minLength": 2}), "");
    widens(json!({"not": {"enum": [1, 2]}}), json!({"not": {"const": 1}}), "$ NOT_TYPE_EXTENDED");
    widens(of("string"), json!({"not": of("null")}), "$ TYPE_NARROWED");
    let sealed = |properties| json!({"$schema": DRAFT_2020, "allOf": [open(properties)], "unevaluatedProperties": false});
    widens(
        sealed(json!({})),
        sealed(json!({"a": of("string")})),
        "$.a PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL",
    );
}

#[test]
fn recursive_schemas_are_compared_by_what_they_accept() {
    let tree =
        |size, target| open(json!({"children": {"items": {"$ref": target}}, "size": of(size)}));
    let named = |size| json!({"$ref": "#/definitions/t", "definitions": {"t": tree(size, "#/definitions/t")}});
    widens(tree("integer", "#"), named("integer"), "");
    widens(tree("integer", "#"), tree("number", "#"), "$.size TYPE_NARROWED");
    widens(tree("integer", "#"), named("number"), "$.size TYPE_NARROWED");
}

/// While `a` is open, `b` seems to hold. The first branch then fails, and so must `b`.
#[test]
fn what_rested_on_a_failed_assumption_is_checked_again() {
    let version = |size, first| {
        let definitions = json!({
            "a": open(json!({"b": {"$ref": "#/definitions/b"}, "size": of(size)})),
            "b": open(json!({"a": {"$ref": "#/definitions/a"}})),
        });
        let fields = json!({"first": first, "second": {"$ref": "#/definitions/b"}});
        schema(&with(open(fields), "definitions", definitions))
    };
    let a = json!({"$ref": "#/definitions/a"});
    let (reader, writer) =
        (version("integer", json!({"anyOf": [a, of("object")]})), version("number", a));
    assert_eq!(faults(&reader, &writer), "$.second.a.size TYPE_NARROWED");
}

#[test]
fn a_message_says_why_and_what_to_do() {
    let customer = |properties| schema(&open(json!({"customer": open(properties)})));
    let faults = customer(json!({"e-mail": of("string")})).check_reads(&customer(json!({})));
    let message = faults[0].to_string();
    for words in ["$.customer.e-mail: ", "object is open", "\"additionalProperties\": false"] {
        assert!(message.contains(words), "{message}");
    }
    let faults = schema(&json!({"enum": ["a"]})).check_reads(&schema(&json!({"enum": ["a", "b"]})));
    assert!(faults[0].message.starts_with("The writer allows the value \"b\""), "{faults:?}");
}
