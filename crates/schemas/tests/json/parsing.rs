//! These tests cover the stored text, the drafts and references.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::Path;

use clattering_schemas::{Format, Schema};
use serde_json::json;

use crate::{DRAFT_4, DRAFT_2019, DRAFT_2020, accepts, faults, parse, refusal, schema};

#[test]
fn the_stored_text_is_compact_and_keeps_order_and_numbers() {
    let text = "\u{feff}{ \"type\": \"number\",\r\n \"title\": \"old\", \"maximum\": 1.50E+2,\r\n \
        \"enum\": [ 123456789012345678901234567890, {\"b\": [], \"a\": {}} ],\t\
        \"title\": \"caf\\u00e9 \\/ \\\" , \\\\\" }\r\n";
    let schema = Schema::parse(Format::Json, text, &[]).unwrap();
    assert_eq!(
        schema.text(),
        r#"{"type":"number","title":"café / \" , \\","maximum":1.50E+2,"enum":[123456789012345678901234567890,{"b":[],"a":{}}]}"#
    );
    assert_eq!(
        schema.normalized(),
        r#"{"enum":[123456789012345678901234567890,{"a":{},"b":[]}],"maximum":1.50E+2,"title":"café / \" , \\","type":"number"}"#
    );
}

#[test]
fn a_refusal_names_its_cause() {
    let not_json = Schema::parse(Format::Json, "{\"type\": }", &[]).unwrap_err().to_string();
    assert!(not_json.contains("not JSON") && not_json.contains("column 10"), "{not_json}");
    for (schema, words) in [
        (json!("string"), "must be an object"),
        (json!({"properties": {"age": {"type": "int"}}}), "draft 7 at $.properties.age.type"),
        (json!({"required": "name"}), "at $.required"),
        (json!({"pattern": "(a"}), "the pattern \"(a\" is not a valid"),
        (json!({"$ref": "#/definitions/gone"}), "/definitions/gone"),
        (json!({"$ref": "#/title", "title": "x"}), "not a schema"),
        (json!({"$ref": "other.json"}), "\"other.json\", which is not among"),
    ] {
        let refusal = refusal(&schema);
        assert!(refusal.contains(words), "{refusal}");
    }
    let error = parse(&json!({}), &[("a.json", json!(1))]).unwrap_err().to_string();
    assert!(error.starts_with("in the reference \"a.json\""), "{error}");
}

#[test]
fn the_draft_is_7_unless_the_schema_names_another() {
    for (draft, is_2020) in [
        (None, false),
        (Some("http://json-schema.org/schema#"), false),
        (Some("urn:our:own:dialect"), false),
        (Some("http://json-schema.org/draft-06/schema"), false),
        (Some(DRAFT_2019), false),
        (Some(DRAFT_2020), true),
    ] {
        let mut tuple = json!({"prefixItems": [{"type": "string"}]});
        if let Some(draft) = draft {
            tuple["$schema"] = draft.into();
        }
        assert_eq!(accepts(&schema(&tuple), &json!([1])), !is_2020, "{draft:?}");
    }
    let positive = schema(&json!({"$schema": DRAFT_4, "minimum": 0, "exclusiveMinimum": true}));
    assert!(accepts(&positive, &json!(1)) && !accepts(&positive, &json!(0)));
    assert_eq!(faults(&positive, &schema(&json!({"exclusiveMinimum": 0}))), "");
}

#[test]
fn a_ref_finds_a_reference_by_its_name_or_its_id() {
    let plain = json!({"type": "string", "definitions": {"text": {"type": "string"}}});
    let with_id = json!({"$id": "urn:shop:name", "type": "string"});
    let relative_id = json!({"$id": "name.json", "type": "string"});
    for id in
        [None, Some("order.json"), Some("https://shop.invalid/a/order.json#"), Some("urn:order")]
    {
        for (target, name, reference) in [
            ("name.json", "name.json", &plain),
            ("./name.json#/definitions/text", "name.json", &plain),
            ("../common/name.json", "../common/name.json", &plain),
            ("a name", "a name", &plain),
            ("name.json#/definitions/text", "name.json#/definitions/text", &plain),
            ("https://shop.invalid/name.json", "https://shop.invalid/name.json", &plain),
            ("name", "name", &with_id),
            ("urn:shop:name", "name", &with_id),
            ("name.json", "name.json", &relative_id),
        ] {
            let mut order = json!({"properties": {"name": {"$ref": target}}});
            if let Some(id) = id {
                order["$id"] = id.into();
            }
            let parsed = parse(&order, &[(name, reference.clone())])
                .unwrap_or_else(|error| panic!("{order}: {error}"));
            assert!(accepts(&parsed, &json!({"name": "Ada"})), "{order}");
            assert!(!accepts(&parsed, &json!({"name": 1})), "{order}");
            let number = schema(&json!({"properties": {"name": {"type": "number"}}}));
            assert_eq!(faults(&parsed, &number), "$.name TYPE_CHANGED", "{order}");
            assert_eq!(parsed.text(), order.to_string());
        }
    }
}

#[test]
fn a_reference_has_its_own_references_definitions_and_draft() {
    let order = |amount| {
        let line = json!({
            "$schema": DRAFT_2020,
            "prefixItems": [{"$ref": "#/$defs/price"}],
            "$defs": {"price": {"$ref": "money.json"}},
        });
        let references = [("money.json", json!({"type": amount})), ("parts/line.json", line)];
        parse(&json!({"items": {"$ref": "parts/line.json"}}), &references).unwrap()
    };
    let (whole, any) = (order("integer"), order("number"));
    assert!(accepts(&any, &json!([[1.5]])) && !accepts(&whole, &json!([[1.5]])));
    assert_eq!(faults(&any, &whole), "");
    assert_eq!(faults(&whole, &any), "$[*][0] TYPE_NARROWED");
}

#[test]
fn a_ref_finds_anchors_inner_ids_and_meta_schemas() {
    for wants_a_string in [
        json!({"allOf": [{"$ref": "#a"}], "definitions": {"x": {"$id": "#a", "type": "string"}}}),
        json!({"$id": "dir/root.json", "allOf": [{"$ref": "x.json"}], "definitions": {"x": {"$id": "x.json", "type": "string"}}}),
        json!({"$schema": DRAFT_2020, "$ref": "#a", "$defs": {"x": {"$anchor": "a", "type": "string"}}}),
        json!({"$schema": DRAFT_2020, "$dynamicRef": "#a", "$defs": {"x": {"$dynamicAnchor": "a", "type": "string"}}}),
        json!({"$ref": "#/components/a~1b%20c", "components": {"a/b c": {"type": "string"}}}),
        json!({"$ref": "http://json-schema.org/draft-07/schema#/properties/title"}),
    ] {
        let parsed = schema(&wants_a_string);
        assert!(accepts(&parsed, &json!("a")) && !accepts(&parsed, &json!(1)), "{wants_a_string}");
        assert_eq!(faults(&schema(&json!({"type": "string"})), &parsed), "");
    }
    for draft in [DRAFT_4, DRAFT_2019, DRAFT_2020] {
        let meta = json!({"$schema": draft, "properties": {"schema": {"$ref": draft}}});
        assert!(!accepts(&schema(&meta), &json!({"schema": {"not": {"type": 1}}})));
        assert_eq!(faults(&schema(&meta), &schema(&meta)), "");
    }
}

#[test]
fn the_harmless_slips_of_code_generators_are_accepted() {
    let name = "Map<String, Größe[]> 100%";
    for (sloppy, good, bad) in [
        (json!({"$id": "My Order", "type": "string"}), json!("a"), json!(1)),
        (
            json!({"$ref": format!("#/definitions/{name}"), "definitions": {name: {"type": "string"}}}),
            json!("a"),
            json!(1),
        ),
        (json!({"$schema": DRAFT_4, "required": [], "enum": [1, 1]}), json!(1), json!(2)),
        (json!({"required": ["a", "a"]}), json!({"a": 1}), json!({})),
        (json!({"pattern": "^[\\w-\\.]+@[.-\\d]$"}), json!("a-b.c@-"), json!("a,b@1")),
        (
            json!({"patternProperties": {"^{\\p{L}{2}}$": false}}),
            json!({"é": 1}),
            json!({"{éa}": 1}),
        ),
    ] {
        let parsed = schema(&sloppy);
        assert!(accepts(&parsed, &good) && !accepts(&parsed, &bad), "{sloppy}");
        assert_eq!(parsed.text(), sloppy.to_string());
    }
    let copied = |field, kind| json!({"$id": "urn:template", "items": field, "definitions": {"own": {"type": kind}}});
    let reference = copied(json!({"$ref": "#/definitions/own"}), "string");
    let parsed = parse(&copied(json!({"$ref": "line"}), "number"), &[("line", reference)]).unwrap();
    assert!(accepts(&parsed, &json!([["a"]])) && !accepts(&parsed, &json!([[1]])));
}

#[test]
fn a_schema_never_fetches_a_url_or_reads_a_file() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("json-schema-never-read.json");
    std::fs::write(&file, r#"{"type": "string"}"#).unwrap();
    let path = file.display().to_string().replace('\\', "/");

    for target in [
        format!("http://{address}/a"),
        format!("https://{address}/a"),
        format!("file://{path}"),
        path,
    ] {
        refusal(&json!({"$ref": target}));
        refusal(&json!({"$schema": DRAFT_2020, "$dynamicRef": target}));
        refusal(&json!({"$id": format!("{target}.base"), "items": {"$ref": target}}));
        assert!(parse(&json!({"$ref": "a"}), &[("a", json!({"$ref": target}))]).is_err());
        // The file would refuse a number.
        assert!(accepts(&schema(&json!({"$schema": target})), &json!(1)));
        let named = parse(&json!({"$ref": target}), &[(&target, json!({"type": "number"}))]);
        assert!(accepts(&named.unwrap(), &json!(1)));
    }
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
